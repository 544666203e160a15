"""What the report of `lda` adds to the common sections."""

from pathlib import Path

import numpy as np

from harpist import Frame, Result
from harpist.algorithms.lda.settings import MAX_TOPICS, warm_up_of
from harpist.report import (
    Section,
    comparison,
    conclusion,
    counted,
    group_sections,
    kept_run,
    late_change,
    left_out,
    mark,
    percent,
    to_compare,
)

_TOPICS, _WORDS, _COUNTS = 500, 20_000, 400_000
_SETTLED = (
    0.002  # The share by which the likelihood may still rise in the last tenth of the sweeps.
)
_COHERENT = 0.05  # A topic of a lower NPMI has top words that meet little more than by chance.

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
    data = {
        "topics": topics,
        "index": _word_index(result),
        "word_count": len(result["vocabulary"]),
        "is_exact": "word_forms" in result or not (result["pipeline"] or {}).get("stem"),
    }
    about = "Choose a topic to see its words and documents. "
    about += left_out(_TOPICS, len(summary), "topics")
    tops = words[np.arange(len(words)) - words["topic"].searchsorted(words["topic"]) < 3]
    names = [""] * len(summary)
    for topic, word in zip(tops["topic"].tolist(), tops["word"].tolist(), strict=True):
        names[topic] = f"{names[topic]} {spelled.get(word, word)}".lstrip()
    found = [
        _conclusion(result),
        Section("topics", "Topics", data, Path(__file__).with_suffix(".js"), about.rstrip()),
        *group_sections(result, "topic", names),
    ]
    if "comparison" in result:
        why = (
            "has the highest NPMI coherence. Perplexity does not decide, because it nearly always "
            "favours more topics"
        )
        found.insert(1, comparison(result["comparison"], "coherence_npmi", why, highest=True))
        found.append(kept_run(topics=len(summary)))
    if warm_up := warm_up_of(result.options.get("warm_up", 0), result.options["iterations"]):
        found.append(mark("the warm-up ends", warm_up))
    return found


def _conclusion(result: Result) -> Section:
    """Say how coherent the topics are, whether the sampler converged, and what to try."""
    summary, sweeps = result["topic_summary"], result.options["iterations"]
    count, weak = len(summary), int((~(summary["coherence_npmi"] >= _COHERENT)).sum())
    quality = (
        f"The model has {counted(count, 'topic')}, with a mean coherence (NPMI) of "
        f"{result.metrics['coherence_npmi']:.2f}, where words that meet by chance score 0; "
        f"{f'{weak:,} of them' if weak else 'none'} fell below {_COHERENT}."
    )
    rows = [row for row in result.history if row.get("topics", count) == count]
    change = late_change([row["log_likelihood"] for row in rows])
    is_rising = change > _SETTLED and rows[-1]["step"] == sweeps
    tried = result["comparison"]["topics"].tolist() if "comparison" in result else []
    if np.isnan(change):
        ending = "There were too few sweeps to tell whether the sampler has converged."
    elif is_rising:
        ending = (
            f"The likelihood was still rising at sweep {sweeps:,}, lately by {percent(change)}."
        )
    else:
        ending = f"Training had levelled off by sweep {rows[-1]['step']:,}."
    if is_rising or np.isnan(change):
        advice = f"Try `--iterations {max(2 * sweeps, 200)}`."
    elif weak > count / 2:
        advice = "Most are weak, so add texts, or drop empty words with `--stop-words`."
    else:
        advice = to_compare("--topics", count, tried, min(MAX_TOPICS, result["document_count"]))
    return conclusion(quality, ending, advice or "For new texts, run `harpist lda-infer`.")


def _word_index(result: Result) -> list[tuple[str, bytes, np.ndarray, np.ndarray]]:
    """List each frequent word and its forms, with all the topics that have it and their counts."""
    counts, index = result["topic_word"][:_TOPICS].T.tocsr(), []
    words, forms = result.get("spellings", result["vocabulary"]), result.get("word_forms")
    frequent = np.argsort(-counts.sum(axis=1), kind="stable")[:_WORDS]
    for word in frequent[np.diff(counts.indptr)[frequent].cumsum() <= _COUNTS].tolist():
        cells = slice(*counts.indptr[word : word + 2])
        best = np.argsort(-counts.data[cells], kind="stable")
        lines = forms[word].replace(" ", "\n") if forms else words[word].lower()
        topics, sizes = counts.indices[cells][best], counts.data[cells][best]
        index.append((words[word], lines.encode(errors="replace"), topics, sizes))
    return index


def _weighted(frame: Frame, name: str) -> list[tuple[str, float]]:
    """Pair each cell of a column with its row's weight."""
    return list(zip(frame[name], frame["weight"], strict=True))
