"""The corpora of the text benchmarks. Counts are LDA-C files in which every word occurs."""

import csv
import gzip
from pathlib import Path

import numpy as np
from harness import PUBLIC, generated, sized
from scipy.sparse import coo_array, csr_array

import harpist


def counts(name: str) -> Path:
    """Return the named corpus's file of counts."""

    def counted(file: str) -> csr_array:
        return harpist.run("corpus", texts(file), quiet=True)["counts"]

    makers = {
        "AP": lambda: counted("ap.ldac.gz"),
        "20 newsgroups": lambda: counted("20news.csv.gz"),
        "5M generated tokens": lambda: planted(25_000),
        "15M generated tokens": lambda: planted(75_000),
        "tiny": lambda: planted(20),
    }
    make = sized(makers[name], lambda: planted(100, 2000, 10))
    return generated(f"{name.replace(' ', '-')}.ldac", lambda path: _write(path, make()))


def texts(file: str) -> Path:
    """Return the path of a public corpus."""
    return PUBLIC / "text" / file


def planted(documents: int, words: int = 50_000, topics: int = 200) -> csr_array:
    """Draw counts from LDA itself, with Zipf's law over words and about 200 tokens a document."""
    random = np.random.default_rng(0)
    lengths = np.maximum(10, random.gamma(3, 67.5, documents).astype(int))
    by_topic = random.multinomial(lengths, random.dirichlet(np.full(topics, 0.03), documents))
    rows, columns = [], []
    for topic in range(topics):
        weights = random.gamma(0.1, size=words) / (np.arange(words) + 30)
        rows.append(np.repeat(np.arange(documents, dtype=np.int32), by_topic[:, topic]))
        columns.append(random.choice(words, len(rows[-1]), p=weights / weights.sum()))
    places = np.concatenate(rows), np.concatenate(columns)
    return coo_array((np.ones(len(places[0]), np.int32), places)).tocsr()


def raw_text(documents: int) -> Path:
    """Return a CSV file of texts, each of which joins halves of two random newsgroup posts."""

    def write(path: Path) -> None:
        csv.field_size_limit(1 << 24)
        with gzip.open(texts("20news.csv.gz"), "rt", newline="") as file:
            posts = [row["text"] for row in csv.DictReader(file)]
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "text"])
            for id, pair in enumerate(np.random.default_rng(0).choice(len(posts), (documents, 2))):
                first, second = (posts[post] for post in pair)
                writer.writerow([id, f"{first[: len(first) // 2]} {second[len(second) // 2 :]}"])

    return generated(f"posts-{documents}.csv", write)


def _write(path: Path, matrix: csr_array) -> None:
    """Write counts in LDA-C format, without empty documents or unused words."""
    matrix = matrix[matrix.sum(axis=1) > 0][:, matrix.sum(axis=0) > 0]
    matrix.sort_indices()
    with path.open("w") as file:
        for start, stop in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True):
            pairs = map(
                "{}:{}".format,
                matrix.indices[start:stop].tolist(),
                matrix.data[start:stop].tolist(),
            )
            print(stop - start, *pairs, file=file)
