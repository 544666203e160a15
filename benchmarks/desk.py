"""A desk's jobs: finding similar documents, doubting strange ones, and clustering skewed ones."""

from statistics import mean

import numpy as np
import pandas
from flocking import k_means, labelled, reduced
from harness import CORES, row, run_parts
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score as nmi

import harpist
from harpist.learn.doubts import gathered_doubts

UNTUNED = "agnews", "tweets", "german", "chinese"  # The cut was tuned on subsets of the others.
SIZE = 1000  # The most documents in each half of a skewed collection.


def new_texts() -> None:
    """Train on nine tenths of a collection, and ask about the rest and about business news."""
    strangers = labelled("r52")["text"][:1000].tolist()
    with harpist.Session(CORES, quiet=True) as session, gathered_doubts():
        for name in ("stackoverflow", "20news"):
            frame = labelled(name)
            new, old = frame[::10], frame.drop(frame.index[::10])
            known, wanted = old["label"].to_numpy(), new["label"].to_numpy()
            peer = TfidfVectorizer(sublinear_tf=True, min_df=2, stop_words="english")
            rows = peer.fit_transform(old["text"])
            exact = mean(
                (
                    known[(peer.transform(new["text"]) @ rows.T).toarray().argmax(1)] == wanted
                ).tolist()
            )
            data = {"text": old["text"].tolist()}
            # The topics have no part in the search, so a few sweeps will do.
            for plugin, options in {"lda": {"iterations": 10}, "flock": {}}.items():
                model = session.run(plugin, data, **options).model
                found = model.similar(new["text"].tolist(), top=1)
                ours = np.sum(known[found["id"]] == wanted[found["query"]]) / len(new)
                work = f"The nearest document has the query's label: `{plugin}`, {name}"
                row(work, f"{ours:.3f}", f"exact TF-IDF {exact:.3f}", f"{ours - exact:+.3f}")
            own, other = (np.mean(model.predict(t) < 0) for t in (new["text"].tolist(), strangers))
            row(f"In cluster -1: `flock`, {name}", f"{other:.0%} of r52", f"{own:.1%} of its own")


def one_class(frame: pandas.DataFrame) -> pandas.DataFrame:
    """Take the largest class, and as many documents of the next seven."""
    classes = frame["label"].value_counts().index
    largest, others = frame[frame["label"] == classes[0]][:SIZE], frame["label"].isin(classes[1:8])
    return pandas.concat([largest, frame[others].sample(frac=1, random_state=0)[: len(largest)]])


def with_earnings(frame: pandas.DataFrame) -> pandas.DataFrame:
    """Add as many of Reuters' reports of earnings, which follow a template, to seven classes."""
    reuters, subjects = labelled("r52"), seven_classes(frame)
    return pandas.concat([subjects, reuters[reuters["label"] == "earn"][: len(subjects)]])


def with_alerts(frame: pandas.DataFrame) -> pandas.DataFrame:
    """Add as many made-up alerts, of twelve fixed words and five drawn ones, to seven classes."""
    subjects, random = seven_classes(frame), np.random.default_rng(0)
    words = ["".join(letters) + "x" for letters in random.choice([*"bcdfghjk"], (400, 7))]
    slots = np.split(words[12:], [4, 14, 54, 154])
    alerts = [" ".join([*words[:12], *map(random.choice, slots)]) for _ in range(len(subjects))]
    return pandas.concat([subjects, pandas.DataFrame({"text": alerts, "label": "alert"})])


def seven_classes(frame: pandas.DataFrame) -> pandas.DataFrame:
    """Sample the documents of the seven largest classes."""
    is_chosen = frame["label"].isin(frame["label"].value_counts().index[:7])
    return frame[is_chosen].sample(frac=1, random_state=0)[:SIZE]


SKEWS = {"one class": one_class, "earnings": with_earnings, "alerts": with_alerts}


def skewed() -> None:
    """Score the clusters where half of the documents are of one kind."""
    gains = []
    with harpist.Session(CORES, quiet=True) as session:
        for name in UNTUNED:
            whole = labelled(name)
            for kind, skew in SKEWS.items():
                frame = skew(whole)
                result = session.run("flock", {"text": frame["text"].tolist()})
                ours = nmi(frame["label"], result["documents"]["cluster"])
                theirs = k_means(reduced(name, frame), frame["label"])
                gains.append(ours - theirs)
                found = f"{ours:.3f} in {result.metrics['clusters']} clusters"
                work = f"NMI on {name}, half {kind}, {frame['label'].nunique()} classes"
                row(work, found, f"k-means {theirs:.3f}", f"{gains[-1]:+.3f}")
    row("Mean of those", "", "", f"{mean(gains):+.3f}")


if __name__ == "__main__":
    run_parts([new_texts, skewed], [], "scikit-learn", "numba")
