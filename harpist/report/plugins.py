"""The sections that the built-in plugins' reports have besides the common ones."""

import base64
from collections.abc import Callable
from typing import Any

import numpy as np

from harpist.io.frame import Frame
from harpist.io.result import Result

Section = dict[str, Any]  # Its `kind` names the function of report.js that draws it.

_ROWS, _TOPICS, _WORDS, _BARS = 5000, 500, 20_000, 25


def _table(title: str, frame: Frame, most: int = _ROWS) -> Section:
    title += f" (the first {most:,} of {len(frame):,})" * (len(frame) > most)
    return {
        "kind": "table",
        "title": title,
        "columns": frame.columns,
        "rows": list(zip(*(frame[name][:most] for name in frame), strict=True)),
    }


def _moments(result: Result) -> list[Section]:
    moments = result["moments"]
    shown = {
        name: moments[name] for name in ("column", "count", "missing", "minimum", "mean", "maximum")
    }
    return [
        _table("Columns", Frame(shown | {"deviation": moments["standard_deviation"]}))
        | {"has_ranges": True}
    ]


def _lda(result: Result) -> list[Section]:
    summary, words, documents = result["topic_summary"], result["topics"], result["top_documents"]
    topics = [
        {
            "share": summary["share"][topic],
            "coherence": summary["coherence_npmi"][topic],
            "words": _pairs(words[words["topic"] == topic][:20], "word"),
            "documents": _pairs(documents[documents["topic"] == topic][:10], "id"),
        }
        for topic in range(min(_TOPICS, len(summary)))
    ]
    counts, vocabulary, index = result["topic_word"][:_TOPICS].T.tocsr(), result["vocabulary"], []
    for word in np.argsort(-counts.sum(axis=1), kind="stable")[:_WORDS].tolist():
        cells = slice(*counts.indptr[word : word + 2])
        best = np.argsort(-counts.data[cells], kind="stable")[:5]
        index.append((vocabulary[word], counts.indices[cells][best], counts.data[cells][best]))
    title = "Topics" + f" (the largest {_TOPICS} of {len(summary):,})" * (len(summary) > _TOPICS)
    compared = (
        [_table("Numbers of topics compared", result["comparison"])]
        if "comparison" in result
        else []
    )
    return [*compared, {"kind": "topics", "title": title, "topics": topics, "index": index}]


def _linear(result: Result) -> list[Section]:
    table = result["coefficients"]
    table = table[np.argsort(-np.abs(table["scaled"]), kind="stable")[:_BARS]]
    names = table["feature"]
    if "class" in table.columns:
        names = [
            f"{feature} ({label})" for feature, label in zip(names, table["class"], strict=True)
        ]
    return [
        {
            "kind": "bars",
            "title": "The largest coefficients: sized as scaled, labelled in your units",
            "bars": list(zip(names, table["scaled"], table["coefficient"], strict=True)),
        }
    ]


def _mf(result: Result) -> list[Section]:
    items = result["items"]
    items = items[np.argsort(-np.abs(items["bias"]), kind="stable")[:_BARS]]
    return [
        {
            "kind": "bars",
            "title": "The items with the largest biases",
            "bars": list(zip(items["id"], items["bias"], items["bias"], strict=True)),
        }
    ]


def _flock(result: Result) -> list[Section]:
    clusters, birds = result["clusters"][:_TOPICS], result["flight_documents"]
    places = (result["flight"] / result.metrics["sky"] * 65_535).clip(0, 65_535).astype("<u2")
    names = clusters["terms" if "terms" in clusters.columns else "typical"]
    flight = {
        "places": base64.b64encode(places.tobytes()),
        "generations": result["flight_generations"],
    }
    title = "The flight" + f" of {len(birds):,} of the documents" * (
        len(birds) < result.metrics["document_count"]
    )
    return [
        {
            "kind": "flight",
            "title": title,
            **flight,
            "ids": birds["id"],
            "members": birds["cluster"],
            "clusters": list(zip(clusters["size"], names, strict=True)),
        }
    ]


def _pairs(frame: Frame, name: str) -> list[Any]:
    return list(zip(frame[name], frame["weight"], strict=True))


OWN_SECTIONS: dict[str, Callable[[Result], list[Section]]] = {
    "moments": _moments,
    "lda": _lda,
    "linear": _linear,
    "mf": _mf,
    "flock": _flock,
}
