"""What the report of `lda` adds to the common sections."""

from pathlib import Path

import numpy as np

from harpist import Frame, Result
from harpist.report import Section, table

_TOPICS, _WORDS = 500, 20_000


def sections(result: Result) -> list[Section]:
    """Return the comparison of topic counts, if any, and the topics' words and documents."""
    summary, words, documents = result["topic_summary"], result["topics"], result["top_documents"]
    topics = [
        {
            "share": summary["share"][topic],
            "coherence": summary["coherence_npmi"][topic],
            "words": _weighted(words[words["topic"] == topic][:20], "word"),
            "documents": _weighted(documents[documents["topic"] == topic][:10], "id"),
        }
        for topic in range(min(_TOPICS, len(summary)))
    ]
    title = "Topics" + f" (the largest {_TOPICS} of {len(summary):,})" * (len(summary) > _TOPICS)
    data = {"topics": topics, "index": _word_index(result)}
    found = [Section("topics", title, data, Path(__file__).with_suffix(".js"))]
    if "comparison" in result:
        found.insert(0, table("Numbers of topics compared", result["comparison"]))
    return found


def _word_index(result: Result) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """List each frequent word, with the five topics that have it most and their counts."""
    counts, vocabulary, index = result["topic_word"][:_TOPICS].T.tocsr(), result["vocabulary"], []
    for word in np.argsort(-counts.sum(axis=1), kind="stable")[:_WORDS].tolist():
        cells = slice(*counts.indptr[word : word + 2])
        best = np.argsort(-counts.data[cells], kind="stable")[:5]
        index.append((vocabulary[word], counts.indices[cells][best], counts.data[cells][best]))
    return index


def _weighted(frame: Frame, name: str) -> list[tuple[str, float]]:
    """Pair each cell of a column with its row's weight."""
    return list(zip(frame[name], frame["weight"], strict=True))
