"""The sections that every result's report has."""

from collections.abc import Sequence

from harpist.io.results.folder import ResultFolder
from harpist.report.sections import Section

_POINTS, _CURVES, _WORKERS = 1000, 12, 256
_PHASES = {
    "load": "loading",
    "compile": "compiling",
    "compute": "computing",
    "communicate": "sending",
    "wait": "waiting",
    "write": "writing",
}


def sections_of(
    result: ResultFolder, own: Sequence[Section], curves_by: str | None
) -> list[Section]:
    """All of a page's sections, with the plugin's `own` after the metrics."""
    metrics = Section("figures", "", {"pairs": list(result.metrics.items())[:40]})
    return [metrics, *own, *_curves(result.history, curves_by), _time(result), _facts(result)]


def _curves(history: list[dict[str, float]], curves_by: str | None) -> list[Section]:
    """Chart the history. Training and test values share a chart, and so do a job's loops."""
    charts: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for place, row in enumerate(history, 1):
        loop = f"loop {row['loop']}" if "loop" in row else ""
        loop = f"{row[curves_by]} {curves_by}" if curves_by in row else loop
        for name in (name for name in row if name not in ("step", "loop", curves_by)):
            measure = name.removeprefix("train_").removeprefix("test_").removeprefix("held_out_")
            points = charts.setdefault(measure, {}).setdefault(loop or name, [])
            points.append((row.get("step", place), row[name]))
    found = [
        {
            "title": measure,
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
    inputs = [entry.get("path") or entry["plugin"] for entry in result.inputs]
    about = {
        "Harpist": result.version,
        "seed": result.seed,
        "workers": result.workers,
        "threads": result.threads,
        "input": ", ".join(inputs[:3]) + f" and {len(inputs) - 3:,} more" * (len(inputs) > 3),
    }
    options = {name: str(value) for name, value in result.options.items() if value is not None}
    pairs = [*about.items(), *options.items()]
    return Section("facts", "The job", {"pairs": pairs, "notes": result.notes[:50]})
