"""The curves of a result's history."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from harpist.io.results.folder import ResultFolder
from harpist.report.sections import Chart, Section, charts
from harpist.report.words import left_out, percent, rounded

_POINTS, _CHARTS, _LINES = 1000, 12, 12
_LATE_SHARE = 0.1

_Row = Mapping[str, float]
_Lines = dict[str, list[tuple[float, float]]]


def late_change(values: Sequence[float]) -> float:
    """Measure how far a curve still moved at its end, to tell whether it has converged.

    Args:
        values: The curve's values, at even steps.

    Returns:
        The change over the last tenth of the steps, as a share of the largest of those values. It
        is negative for a fall, and NaN for fewer than two values.
    """
    late = values[-1 - math.ceil(_LATE_SHARE * len(values)) :]
    return (late[-1] - late[0]) / (max(map(abs, late)) or 1) if len(late) > 1 else math.nan


def curves(result: ResultFolder, curves_by: str | None, own: Sequence[Section]) -> list[Section]:
    """Chart the history, following the marks and the kept run among a plugin's `own` sections."""
    marks = [(each.data["step"], each.title) for each in own if each.kind == "mark"]
    kept = [pair for each in own if each.kind == "kept_run" for pair in each.data.items()]
    rows = [row for row in result.history if all(({"loop": 1} | row).get(k) == v for k, v in kept)]
    measures = _measures(rows, curves_by)

    def has_card(measure: str) -> bool:
        return any(name.endswith(measure) for name in result.metrics)

    found = []
    for measure in sorted(measures, key=lambda name: not has_card(name))[:_CHARTS]:
        lines = {}
        for name, points in list(measures[measure].items())[-_LINES:]:  # Later loops are final.
            # A card has the finished model's figure, which need not be that of the last step.
            label = name if has_card(measure) else f"{name}: ends at {rounded(points[-1][1])}"
            lines[label] = points[:: -(1 + len(points) // _POINTS)][::-1]
        cut = left_out(_LINES, len(measures[measure]), "curves")
        caption = f"{measure.replace('_', ' ')}, by step"
        found.append(Chart(caption, lines, marks, cut and f"These are the last ones. {cut}"))
    runs = len({row.get("loop", 1) for row in result.history})
    shown = len({row.get("loop", 1) for row in rows})
    about = [
        f"This is the run that was kept. {left_out(shown, runs, 'runs')}" * (shown < runs),
        left_out(_CHARTS, len(measures), "charts"),
    ]
    section = charts("Convergence", found)
    return [replace(section, kind="curves", about=" ".join(about).strip())] if found else []


def trend(result: ResultFolder, curves_by: str | None) -> str:
    """Say where the first measure of the last loop began and ended, or nothing without a curve."""
    last = result.history[-1].get("loop") if result.history else None
    rows = [row for row in result.history if row.get("loop") == last]
    for lines in _measures(rows, curves_by).values():
        name, points = next(iter(lines.items()))
        if len(values := [value for _, value in points if math.isfinite(value)]) > 1:
            return (
                f"By step {points[-1][0]:,}, {name} had gone from {rounded(values[0])} to "
                f"{rounded(values[-1])}, and in the last tenth it moved by "
                f"{percent(abs(late_change(values)))}."
            )
    return ""


def _measures(rows: Sequence[_Row], curves_by: str | None) -> dict[str, _Lines]:
    """Each measure's lines. Training and test values share a measure, and so do a job's loops."""
    found: dict[str, _Lines] = {}
    runs = [
        f"{row[curves_by]} {curves_by}"
        if curves_by and curves_by in row
        else f"loop {row.get('loop', 1)}"
        for row in rows
    ]
    has_runs = len(set(runs)) > 1
    for place, (row, run) in enumerate(zip(rows, runs, strict=True), 1):
        for name in (name for name in row if name not in ("step", "loop", curves_by)):
            measure = re.sub("^(train|test|held_out|holdout|baseline)_", "", name)
            label = name.replace("_", " ") + f", {run}" * has_runs
            points = found.setdefault(measure, {}).setdefault(label, [])
            points.append((row.get("step", place), row[name]))
    return found
