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


def labelled(name: str) -> pandas.DataFrame:
    """Read a public corpus with labels or, in a smoke run, 300 of its documents."""
    frame = pandas.read_csv(texts(f"{name}.csv.gz"), keep_default_na=False, dtype=str)
    return sized(frame, frame.sample(300, random_state=0))[["text", "label"]]


def k_means(vectors: np.ndarray, labels: pandas.Series) -> float:
    """Score k-means on unit vectors, when it is told the number of classes."""
    models = (KMeans(labels.nunique(), random_state=seed) for seed in SEEDS)
    return mean(nmi(labels, model.fit_predict(normalize(vectors))) for model in models)


def flocked(frame: pandas.DataFrame, seeds: range = SEEDS, **options: Any) -> tuple[float, float]:
    """Return the mean NMI and number of clusters. Only the labelled documents are scored."""
    data = frame.drop(columns="label")
    runs = [harpist.run("flock", data, seed=s, workers=CORES, quiet=True, **options) for s in seeds]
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
        split = SPLITS.get(name, ENGLISH)
        weights = TfidfVectorizer(sublinear_tf=True, min_df=2, **split).fit_transform(frame["text"])
        theirs = k_means(TruncatedSVD(100, random_state=0).fit_transform(weights), frame["label"])
        ours, clusters = flocked(frame)
        repeats, still = flocked(with_repeats(frame))[0], flocked(frame, range(1), generations=0)[0]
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

    encoder = Encoder("Xenova/all-MiniLM-L6-v2", CORES)
    for name in ("agnews", "stackoverflow", "tweets"):
        frame = labelled(name)
        vectors = encoder(frame["text"].tolist())
        table = pandas.DataFrame(vectors).rename(columns="v{}".format)
        ours, clusters = flocked(table.assign(label=frame["label"].to_numpy()))
        theirs = k_means(vectors, frame["label"])
        found = f"{ours:.3f} in {clusters:.0f} clusters"
        row(f"NMI on {name}, embedded", found, f"k-means {theirs:.3f}", f"{ours - theirs:+.3f}")


if __name__ == "__main__":
    run_parts([quality, embedded], [], "scikit-learn", "numba")
