"""Puts a page together from a plugin's own sections and those that every result has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harpist.errors import counted
from harpist.io.data.frame import Frame
from harpist.io.results.entries import FileEntry, returned_shape
from harpist.io.results.folder import ResultFolder
from harpist.report.curves import curves, trend
from harpist.report.facts import facts, source_of, times
from harpist.report.sections import Section, conclusion, table
from harpist.report.words import joined, left_out, rounded

_CARDS, _FIRST_FILES, _FIRST_ROWS, _FIRST_COLUMNS = 60, 3, 20, 30
_PARTS = {
    "train": "on the training data",
    "test": "on the test data",
    "holdout": "on rows that were held out",
    "baseline": "by a guess that is the same for all rows",
}
_USUAL_METRICS = {  # Those of `Corpus.sizes`, and the commonest other.
    "document_count": "the documents that were read",
    "empty_documents": "those left without a word",
    "tokens": "the words that were kept, with repeats",
    "words": "the different words that were kept",
    "rows": "the rows that were read",
    "holdout_rows": "the rows that were held out",
}


class Declared(NamedTuple):
    """What a plugin says about its report."""

    sections: Sequence[Section] | None  # None if it has no report of its own.
    curves_by: str | None
    title: str | None
    metrics: Mapping[str, str]


def title_of(result: ResultFolder, declared: Declared) -> str:
    """What the result is, and of which input if that was no data in memory."""
    what, source = declared.title or f"A result of {result.plugin}", source_of(result)
    return f"{what}: {source}" if source else what


def sections_of(result: ResultFolder, declared: Declared) -> list[Section]:
    """All of a page's sections: the conclusion, the metrics, the plugin's own, and the job."""
    own = first_rows(result) if declared.sections is None else declared.sections
    opening = [each for each in own if each.kind == "conclusion"]
    cards = [(n, value, meaning_of(n, declared.metrics)) for n, value in result.metrics.items()]
    cut = left_out(_CARDS, len(cards), "metrics")
    return [
        *(opening or [_general_conclusion(result, declared.curves_by)]),
        Section("figures", "", {"pairs": cards[:_CARDS]}, about=cut),
        *(each for each in own if each.kind not in ("conclusion", "mark", "kept_run")),
        *curves(result, declared.curves_by, own),
        times(result),
        facts(result),
    ]


def meaning_of(metric: str, phrases: Mapping[str, str]) -> str:
    """Explain a metric, perhaps as another one on some of the data."""
    part, _, rest = metric.partition("_")
    if metric not in {*phrases, *_USUAL_METRICS} and rest in phrases and part in _PARTS:
        return f"{phrases[rest]}, {_PARTS[part]}"
    return phrases.get(metric) or _USUAL_METRICS.get(metric, "")


def first_rows(result: ResultFolder) -> list[Section]:
    """Show how a result's tables and matrices begin, as for a plugin with no report of its own.

    Args:
        result: The result.

    Returns:
        A table for each of the first three.
    """
    found: list[Section] = []
    files = [file for file, entry in _files(result).items() if _is_tabular(entry)]
    for file in files[:_FIRST_FILES]:
        entry = _files(result)[file]
        count = returned_shape(entry)[0]
        rows = result.take(file, np.arange(min(_FIRST_ROWS, count)))
        if entry["kind"] == "array":
            width = rows.shape[1]
            rows = {str(n): column for n, column in enumerate(rows.T[:_FIRST_COLUMNS], 1)}
        else:
            width = len(rows.columns)
        if names := list(rows)[:_FIRST_COLUMNS]:
            about = [
                left_out(_FIRST_ROWS, count, "rows"),
                left_out(_FIRST_COLUMNS, width, "columns"),
                left_out(_FIRST_FILES, len(files), "tables") * (not found),
            ]
            frame = Frame({name: rows[name] for name in names})
            start = table(f"The first rows of {file}", frame, labels=len(names))
            found.append(replace(start, about=" ".join(filter(None, about))))
    return found


def _files(result: ResultFolder) -> dict[str, FileEntry]:
    """Each file's entry, by the file's name."""
    return dict(result.manifest["files"])


def _is_tabular(entry: FileEntry) -> bool:
    """Whether a file is a table or a dense matrix."""
    is_matrix = entry["kind"] == "array" and len(entry.get("shape", ())) == 2
    return is_matrix or entry["kind"] == "table"


def _general_conclusion(result: ResultFolder, curves_by: str | None) -> Section:
    """What can be said of any result: its files, its first metrics, and where its curve ends."""
    files = [
        f"{file} ({counted(returned_shape(entry)[0], 'row')})" if _is_tabular(entry) else file
        for file, entry in _files(result).items()
    ]
    metrics = [f"{name.replace('_', ' ')} = {rounded(v)}" for name, v in result.metrics.items()]
    seconds = rounded(result.timings["total"])
    return conclusion(
        f"The job took {seconds} s and wrote {joined(files, 3) or 'no file'}.",
        f"It ended with {joined(metrics, 4)}." * bool(metrics),
        trend(result, curves_by),
    )
