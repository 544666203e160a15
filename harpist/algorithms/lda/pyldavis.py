"""A result in the form that pyLDAvis takes."""

from typing import Any

import numpy as np

from harpist import Result


def pyldavis_arrays(result: Result) -> dict[str, Any]:
    """The five arguments of `pyLDAvis.prepare`, for the documents that were trained on.

    Also pass it `sort_topics=False, start_index=0`, or it numbers the topics differently.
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
    return rows / rows.sum(axis=1, keepdims=True)
