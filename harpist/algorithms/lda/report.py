"""What the report of `lda` adds to the common sections."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from harpist import Frame, Result
from harpist.algorithms.lda.settings import warm_up_of
from harpist.report import Section, mark, table

_TOPICS, _WORDS, _COUNTS = 500, 20_000, 400_000

METRICS = {
    "log_likelihood": "per token; higher fits the training text better",
    "coherence_npmi": "how much a topic's top words occur together, from -1 to 1",
    "coherence_umass": "another such score; nearer to 0 is better",
    "perplexity": "surprise at held-out words; lower is better",
    "beta": "each word's prior weight in a topic",
    "topic_count": "the topics of the model that was kept",
}


def sections(result: Result) -> list[Section]:
    """Return the comparison of topic counts, if any, and the topics' words and documents."""
    summary, words, documents = result["topic_summary"], result["topics"], result["top_documents"]
    spelled = dict(zip(result["vocabulary"], result.get("spellings", ()), strict=False))
    known = result.get("excerpts", {"id": (), "excerpt": ()})
    excerpts = dict(zip(known["id"], known["excerpt"], strict=True))
    topics = [
        {
            "share": summary["share"][topic],
            "coherence": summary["coherence_npmi"][topic],
            "words": [
                (spelled.get(word, word), weight)
                for word, weight in _weighted(words[words["topic"] == topic][:20], "word")
            ],
            "documents": [
                (id, weight, excerpts.get(id, ""))
                for id, weight in _weighted(documents[documents["topic"] == topic][:10], "id")
            ],
        }
        for topic in range(min(_TOPICS, len(summary)))
    ]
    title = "Topics" + f" (the largest {_TOPICS} of {len(summary):,})" * (len(summary) > _TOPICS)
    data = {
        "topics": topics,
        "index": _word_index(result),
        "is_stemmed": bool((result["pipeline"] or {}).get("stem")),
    }
    found = [Section("topics", title, data, Path(__file__).with_suffix(".js"))]
    if "comparison" in result:
        why = (
            f"The model of {len(summary):,} topics was kept, as it has the highest NPMI coherence. "
            "Perplexity does not decide, because it nearly always favours more topics."
        )
        found.insert(
            0, replace(table("Numbers of topics compared", result["comparison"]), about=why)
        )
    if warm_up := warm_up_of(result.options.get("warm_up", 0), result.options["iterations"]):
        found.append(mark("the warm-up ends", warm_up))
    return found


def _word_index(result: Result) -> list[tuple[str, str, np.ndarray, np.ndarray]]:
    """List each frequent word and its stem, with all the topics that have it and their counts."""
    counts, stems, index = result["topic_word"][:_TOPICS].T.tocsr(), result["vocabulary"], []
    words, frequent = (
        result.get("spellings", stems),
        np.argsort(-counts.sum(axis=1), kind="stable")[:_WORDS],
    )
    for word in frequent[np.diff(counts.indptr)[frequent].cumsum() <= _COUNTS].tolist():
        cells = slice(*counts.indptr[word : word + 2])
        best = np.argsort(-counts.data[cells], kind="stable")
        index.append(
            (words[word], stems[word], counts.indices[cells][best], counts.data[cells][best])
        )
    return index


def _weighted(frame: Frame, name: str) -> list[tuple[str, float]]:
    """Pair each cell of a column with its row's weight."""
    return list(zip(frame[name], frame["weight"], strict=True))
