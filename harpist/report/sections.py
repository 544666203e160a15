"""The sections that every result's report has."""

from typing import Any

from harpist.io.result import Result
from harpist.report.plugins import OWN_SECTIONS, Section

_POINTS, _CURVES, _WORKERS = 1000, 12, 256


def sections_of(result: Result) -> list[Section]:
    about = {
        "Harpist": result.version,
        "seed": result.seed,
        "workers": result.workers,
        "threads": result.threads,
    }
    inputs = [entry.get("path") or entry["plugin"] for entry in result.inputs]
    about |= {"input": ", ".join(inputs[:3]) + f" and {len(inputs) - 3:,} more" * (len(inputs) > 3)}
    options = {name: str(value) for name, value in result.options.items() if value is not None}
    return [
        {"kind": "figures", "pairs": list(result.metrics.items())[:40]},
        *OWN_SECTIONS.get(result.plugin, lambda _: [])(result),
        *_curves(result.history),
        _time(result),
        {
            "kind": "facts",
            "title": "The job",
            "pairs": [*about.items(), *options.items()],
            "notes": result.notes[:50],
        },
    ]


def _curves(history: list[dict[str, Any]]) -> list[Section]:
    """Training and test values of one measure share a chart, and so do a job's loops."""
    charts: dict[str, dict[str, list[Any]]] = {}
    for place, row in enumerate(history, 1):
        loop = f"loop {row['loop']}" if "loop" in row else ""
        loop = f"{row['topics']} topics" if "topics" in row else loop
        for name in (name for name in row if name not in ("step", "loop", "topics")):
            measure = name.removeprefix("train_").removeprefix("test_").removeprefix("held_out_")
            charts.setdefault(measure, {}).setdefault(loop or name, []).append(
                (row.get("step", place), row[name])
            )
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
    return [{"kind": "curves", "title": "Convergence", "charts": found}] if found else []


def _time(result: Result) -> Section:
    def seconds(worker: dict[str, Any]) -> list[float]:
        spent = worker | {"communicate": worker["communicate"] - worker["wait"]}
        return [spent[p] for p in ("load", "compile", "compute", "communicate", "wait", "write")]

    workers = [(f"{w['rank']} on {w['host']}", seconds(w)) for w in result.profile[:_WORKERS]]
    phases = ["loading", "compiling", "computing", "sending", "waiting", "writing"]
    return {
        "kind": "time",
        "title": f"Each worker's time, of {result.timings['total']:.3g} s in all",
        "phases": phases,
        "workers": workers,
    }
