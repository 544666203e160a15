"""A result in the form that pyLDAvis takes."""

import numpy as np

from harpist import Result


def pyldavis_arrays(result: Result) -> dict[str, np.ndarray | list[str]]:
    """Convert a topic model to the arguments of `pyLDAvis.prepare`.

    Also pass that function `sort_topics=False, start_index=0`, or it renumbers the topics.

    Args:
        result: A result of `harpist lda`.

    Returns:
        `topic_term_dists`, `doc_topic_dists`, `doc_lengths`, `vocab` and `term_frequency`. Empty
        and held-out documents are left out.
    """
    topic_word, doc_topic = result["topic_word"].toarray(), result["doc_topic"].toarray()
    doc_topic = doc_topic[doc_topic.any(axis=1)]
    return {
        "topic_term_dists": _normalised(topic_word + result.metrics["beta"]),
        "doc_topic_dists": _normalised(doc_topic + result["alpha"]),
        "doc_lengths": doc_topic.sum(axis=1),
        "vocab": result["vocabulary"],
        "term_frequency": topic_word.sum(axis=0),
    }


def _normalised(rows: np.ndarray) -> np.ndarray:
    """Scale each row to sum to 1."""
    return rows / rows.sum(axis=1, keepdims=True)
