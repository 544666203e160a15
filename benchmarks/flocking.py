"""Flocking's quality beside k-means. The part `embedded` needs the extra `embed`."""

from statistics import mean
from typing import Any

import numpy as np
import pandas
from corpora import texts
from harness import CORES, row, run_parts, sized
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.preprocessing import normalize
from stopwordsiso import stopwords

import harpist

COLLECTIONS = "bbc", "20news", "agnews", "stackoverflow", "tweets", "r52", "german", "chinese"
ENGLISH = {"stop_words": "english"}
SPLITS = {
    "german": {"stop_words": sorted(stopwords("de"))},
    "chinese": {"analyzer": "char", "ngram_range": (1, 2)},
}
SEEDS = range(sized(3, 1))
EMBEDDED = 4000  # Of each collection's documents.


def labelled(name: str) -> pandas.DataFrame:
    """Read a public corpus with labels or, in a smoke run, 300 of its documents."""
    frame = pandas.read_csv(texts(f"{name}.csv.gz"), keep_default_na=False, dtype=str)
    return sized(frame, frame.sample(300, random_state=0))[["text", "label"]]


def k_means(vectors: np.ndarray, labels: pandas.Series) -> float:
    """Score k-means on unit vectors, when it is told the number of classes."""
    models = (KMeans(labels.nunique(), random_state=seed) for seed in SEEDS)
    return mean(nmi(labels, model.fit_predict(normalize(vectors))) for model in models)


def reduced(name: str, frame: pandas.DataFrame) -> np.ndarray:
    """Make the vectors that k-means gets: TF-IDF, reduced to 100 dimensions."""
    peer = TfidfVectorizer(sublinear_tf=True, min_df=2, **SPLITS.get(name, ENGLISH))
    weights = peer.fit_transform(frame["text"])
    return TruncatedSVD(min(100, weights.shape[1]), random_state=0).fit_transform(weights)


def flocked(
    session: harpist.Session, frame: pandas.DataFrame, seeds: range = SEEDS, **options: Any
) -> tuple[float, float]:
    """Return the mean NMI and number of clusters. Only the labelled documents are scored."""
    runs = [session.run("flock", frame.drop(columns="label"), seed=s, **options) for s in seeds]
    is_known = (frame["label"] != "").to_numpy()
    scores = [nmi(frame["label"][is_known], run["documents"]["cluster"][is_known]) for run in runs]
    return mean(scores), mean(run.metrics["clusters"] for run in runs)


def with_repeats(frame: pandas.DataFrame) -> pandas.DataFrame:
    """Add 5% of copies of one advertisement, each with its own number."""
    offer = "Buy cheap watches online today, free shipping and a lifetime warranty! Call 555 {}"
    copies = [offer.format(n) for n in range(len(frame) // 20)]
    return pandas.concat([frame, pandas.DataFrame({"text": copies, "label": ""})])


def quality() -> None:
    """Score the clusters against the labels, which `flock` never sees."""
    gains = []
    for name in COLLECTIONS:
        frame = labelled(name)
        theirs = k_means(reduced(name, frame), frame["label"])
        with harpist.Session(CORES, quiet=True) as session:
            ours, clusters = flocked(session, frame)
            repeats, _ = flocked(session, with_repeats(frame), SEEDS[:1])
            still, _ = flocked(session, frame, SEEDS[:1], generations=0)
        gains.append(ours - theirs)
        row(
            f"NMI on {name}, {frame['label'].nunique()} classes",
            f"{ours:.3f} in {clusters:.0f} clusters; with repeats {repeats:.3f}; "
            f"zero generations {still:.3f}",
            f"k-means {theirs:.3f}",
            f"{gains[-1]:+.3f}",
        )
    row("Mean of those", "", "", f"{mean(gains):+.3f}")


def embedded() -> None:
    """Score the clusters of a sentence model's vectors, which are made once for both sides."""
    from harpist.algorithms.flocking.space.sentences import Encoder

    encoder = Encoder.named("Xenova/all-MiniLM-L6-v2", CORES)
    for name in ("agnews", "stackoverflow", "tweets"):
        frame = labelled(name).sample(frac=1, random_state=0)[:EMBEDDED]
        vectors = encoder(frame["text"].tolist())
        table = pandas.DataFrame(vectors).rename(columns="v{}".format)
        with harpist.Session(CORES, quiet=True) as session:
            ours, clusters = flocked(session, table.assign(label=frame["label"].to_numpy()))
        theirs = k_means(vectors, frame["label"])
        found = f"{ours:.3f} in {clusters:.0f} clusters"
        row(f"NMI on {name}, embedded", found, f"k-means {theirs:.3f}", f"{ours - theirs:+.3f}")


if __name__ == "__main__":
    run_parts([quality, embedded], [], "scikit-learn", "numba")
