"""The sections that every result's report has."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from harpist.io.data.frame import Frame
from harpist.io.results.entries import returned_shape
from harpist.io.results.folder import ResultFolder
from harpist.report.sections import Section, table

_POINTS, _CURVES, _WORKERS = 1000, 12, 256
_FIRST_FILES, _FIRST_ROWS, _FIRST_COLUMNS = 3, 20, 30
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
_PHASES = {
    "load": "loading",
    "compile": "compiling",
    "compute": "computing",
    "communicate": "sending",
    "wait": "waiting",
    "write": "writing",
}


class Declared(NamedTuple):
    """What a plugin says about its report."""

    sections: Sequence[Section] | None  # None if it has no report of its own.
    curves_by: str | None
    title: str | None
    metrics: Mapping[str, str]


def title_of(result: ResultFolder, declared: Declared) -> str:
    """What the result is, and of which input if that was no data in memory."""
    is_from_memory = result.manifest.get("command", "") is None
    entries = [e for e in result.inputs if "path" in e and "crc32" not in e and not is_from_memory]
    paths = [e["path"] for e in entries if e.get("input") == result.inputs[0].get("input")]
    try:
        source = os.path.basename(os.path.commonpath(paths))
    except ValueError:  # There are none, or they lie in different storages.
        source = ""
    what = declared.title or f"A result of {result.plugin}"
    return f"{what}: {source}" if source else what


def sections_of(result: ResultFolder, declared: Declared) -> list[Section]:
    """All of a page's sections, with the plugin's own after the metrics."""
    own = _first_rows(result) if declared.sections is None else declared.sections
    marks = [(each.data["step"], each.title) for each in own if each.kind == "mark"]
    cards = [(n, value, _meaning(n, declared.metrics)) for n, value in result.metrics.items()]
    return [
        *(each for each in own if each.kind == "conclusion"),
        Section("figures", "", {"pairs": cards[:40]}),
        *(each for each in own if each.kind not in ("mark", "kept_run", "conclusion")),
        *_curves(result, declared.curves_by, marks),
        _time(result),
        _facts(result),
    ]


def _meaning(metric: str, phrases: Mapping[str, str]) -> str:
    """Explain a metric, perhaps as another one on some of the data."""
    part, _, rest = metric.partition("_")
    if metric not in {*phrases, *_USUAL_METRICS} and rest in phrases and part in _PARTS:
        return f"{phrases[rest]}, {_PARTS[part]}"
    return phrases.get(metric) or _USUAL_METRICS.get(metric, "")


def _first_rows(result: ResultFolder) -> list[Section]:
    """The start of the first few tables and matrices."""
    found = []
    for file, entry in result.manifest["files"].items():
        if entry["kind"] != "table" and (entry["kind"], len(entry.get("shape", ()))) != (
            "array",
            2,
        ):
            continue
        shape = returned_shape(entry)
        rows = result.take(file, np.arange(min(_FIRST_ROWS, shape[0])))
        if entry["kind"] == "array":
            rows = {str(n): column for n, column in enumerate(rows.T[:_FIRST_COLUMNS], 1)}
        if names := list(rows)[:_FIRST_COLUMNS]:
            title = f"The first rows of {file}, which has {shape[0]:,}"
            found.append(table(title, Frame({name: rows[name] for name in names})))
        if len(found) == _FIRST_FILES:
            break
    return found


def _curves(result: ResultFolder, curves_by: str | None, marks: Sequence[object]) -> list[Section]:
    """Chart the history. Training and test values share a chart, and so do a job's loops."""
    charts: dict[str, dict[str, list[tuple[float, float]]]] = {}
    has_loops = any("loop" in row for row in result.history)
    for place, row in enumerate(result.history, 1):
        loop = f"loop {row.get('loop', 1)}" if has_loops else ""
        loop = f"{row[curves_by]} {curves_by}" if curves_by in row else loop
        for name in (name for name in row if name not in ("step", "loop", curves_by)):
            measure = re.sub("^(train|test|held_out|holdout|baseline)_", "", name)
            points = charts.setdefault(measure, {}).setdefault(loop or name, [])
            points.append((row.get("step", place), row[name]))
    found = [
        {
            "title": measure,
            "marks": marks,
            # A card has the finished model's figure, which need not be that of the last step.
            "has_card": any(name.endswith(measure) for name in result.metrics),
            "lines": [
                (name, points[:: -(1 + len(points) // _POINTS)][::-1])
                for name, points in list(lines.items())[:_CURVES]
            ],
        }
        for measure, lines in list(charts.items())[:_CURVES]
    ]
    return [Section("curves", "Convergence", {"charts": found})] if found else []


def _time(result: ResultFolder) -> Section:
    """A bar for each worker, cut into its phases."""
    workers = []
    for worker in result.profile[:_WORKERS]:
        spent = worker | {"communicate": worker["communicate"] - worker["wait"]}
        workers.append((f"{worker['rank']} on {worker['host']}", [spent[p] for p in _PHASES]))
    title = f"Each worker's time, of {result.timings['total']:.3g} s in all"
    return Section("time", title, {"phases": list(_PHASES.values()), "workers": workers})


def _facts(result: ResultFolder) -> Section:
    """The job's inputs, options and notes."""
    inputs: dict[str, list[str]] = {}
    for entry in result.inputs:
        name = "data in memory" if "crc32" in entry else entry.get("path") or entry["plugin"]
        inputs.setdefault(entry.get("input", "plugin"), []).append(name)
    about = {
        "Harpist": result.version,
        "seed": result.seed,
        "workers": result.workers,
        "threads": result.threads,
        **{
            f"input ({name})": ", ".join(paths[:3])
            + f" and {len(paths) - 3:,} more" * (len(paths) > 3)
            for name, paths in inputs.items()
        },
    }
    command = (result.manifest.get("command") or "").encode(errors="replace")  # So it is never cut.
    options = {name: str(value) for name, value in result.options.items() if value is not None}
    pairs = [*about.items(), *options.items()]
    return Section(
        "facts", "The job", {"command": command, "pairs": pairs, "notes": result.notes[:50]}
    )
