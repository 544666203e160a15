"""What the report of `moments` adds to the common sections."""

import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from harpist import Frame, Result
from harpist.report import (
    Correlations,
    Section,
    conclusion,
    counted,
    joined,
    left_out,
    percent,
    rounded,
    table,
)

_SHOWN = ("column", "count", "missing", "minimum", "mean", "maximum")
_SCRIPT = Path(__file__).with_suffix(".js")
_NEXT = "To compare groups of rows, pass `--by` with the column that tells them apart."


def sections(result: Result) -> list[Section]:
    """Return the columns' statistics and distributions, or those of each group."""
    moments = result["moments"]
    keys = moments.columns[: moments.columns.index("column")]
    found = _of_groups(result, keys) if keys else _of_columns(result)
    if "text_columns" in result:
        texts = result["text_columns"]
        spelled = Frame({name.replace("_", " "): texts[name] for name in texts.columns})
        found.append(table("Text columns", spelled))
    return found


def _of_columns(result: Result) -> list[Section]:
    """Return a table that also draws each column's range, the histograms and the correlations."""
    moments = result["moments"]
    shown = {name: moments[name] for name in _SHOWN} | {
        "deviation": moments["standard_deviation"],
        "variance": moments["variance"],
    }
    found = [replace(table("Columns", Frame(shown)), kind="ranges", script=_SCRIPT)]
    if quantiles := _quantiles(moments):
        found.append(table("Quantiles", Frame({"column": moments["column"], **quantiles})))
    size = f"The table has {counted(result['rows'], 'row')}, with {_gaps(moments)}."
    if "preview" not in result:
        return [conclusion(size, _NEXT), *found]
    preview = result["preview"]
    names = moments["column"][: len(preview["columns"])].tolist()
    about = ""
    if preview["rows"] < result.metrics["rows"]:
        about = f"Estimated from a random sample of {preview['rows']:,} rows."
    matrix = np.array(preview["correlations"], float)
    correlations = Correlations(names[: len(matrix)], matrix)

    def cut(count: int) -> str:
        rest = left_out(count, len(moments), "columns")
        return f"{about} {rest and f'{rest} Choose others with `--columns`.'}".strip()

    data = {"columns": list(zip(names, preview["columns"], strict=True))}
    warning = _stand_ins(result, names)
    return [
        conclusion(size, *(warning or [correlations.sentence(), _NEXT])),
        *found,
        Section("histograms", "Distributions", data, _SCRIPT, cut(len(names))),
        *correlations.sections(cut(len(matrix))),
    ]


def _of_groups(result: Result, keys: list[str]) -> list[Section]:
    """Return each group's statistics, and name the column whose mean differs most among them."""
    moments = result["moments"]
    shown = {name: moments[name] for name in (*keys, "column", "count", "mean")}
    more = {"deviation": moments["standard_deviation"], **_quantiles(moments)}
    shown |= {name + " " * (name in keys): values for name, values in more.items()}
    size = (
        f"The table has {counted(result['rows'], 'row')} in {counted(result['groups'], 'group')} "
        f"by {joined(keys, 3)}, with {_gaps(moments)}."
    )
    opening = conclusion(size, _widest_gap(moments, keys))
    return [opening, table("Groups", Frame(shown), labels=len(keys))]


def _quantiles(moments: Frame) -> dict[str, np.ndarray]:
    """Give the columns such as q0.5 the names that people use."""
    after = moments.columns[moments.columns.index("column") :]
    shares = {name: float(name[1:]) for name in after if name.startswith("q")}
    return {
        "median" if share == 0.5 else f"{100 * share:.13g}% quantile": moments[name]
        for name, share in shares.items()
    }


def _gaps(moments: Frame) -> str:
    """Count the columns of numbers, and say how complete they are."""
    names, places = np.unique(moments["column"], return_inverse=True)
    missing, counts = (np.bincount(places, moments[name]) for name in ("missing", "count"))
    columns = f"numbers in {counted(len(names), 'column')}"
    if not missing.any():
        return f"{columns} and no empty cell among them"
    worst, cells = missing.argmax(), missing + counts
    return (
        f"{columns}; {percent(missing.sum() / cells.sum())} of their cells are empty, most in "
        f"{joined([names[worst]], 1)} ({percent(missing[worst] / cells[worst])})"
    )


def _widest_gap(moments: Frame, keys: list[str]) -> str:
    """Name the column of whose variance the groups explain most, and its outermost groups."""
    rows = moments[(moments["count"] > 0) & np.isfinite(moments["mean"])]
    names, places = np.unique(rows["column"], return_inverse=True)
    counts, means = rows["count"], rows["mean"]
    with np.errstate(all="ignore"):
        overall = np.bincount(places, counts * means) / np.bincount(places, counts)
        between = np.bincount(places, counts * (means - overall[places]) ** 2)
        within = np.bincount(places, (counts - 1) * np.nan_to_num(rows["variance"]))
        shares = np.nan_to_num(between / (between + within))
    if not (shares > 1e-9).any():
        return "The groups do not differ in any column's mean."
    rows = rows[places == shares.argmax()]

    def outermost(row: np.intp) -> str:
        group = ", ".join(joined([rows[key][row]], 1) or "blank" for key in keys)
        return f"{rounded(rows['mean'][row])} ({group})"

    low, high = outermost(rows["mean"].argmin()), outermost(rows["mean"].argmax())
    return (
        f"They differ most in {joined([names[shares.argmax()]], 1)}, and explain "
        f"{percent(shares.max())} of its variance: its mean runs from {low} to {high}."
    )


def _stand_ins(result: Result, names: list[str]) -> list[str]:
    """Name the numbers that may stand for a missing value, and the flag that leaves them out."""
    columns = zip(names, result["preview"]["columns"], strict=True)
    found = {name: each["stand_in"][0] for name, each in columns if each and each["stand_in"]}
    if not found:
        return []
    values = [f"{value:.15g}" for value, _ in Counter(found.values()).most_common()]
    flag = "--missing=" + ",".join([*(result.options.get("missing") or ()), *values])
    return [
        f"{joined(values, 4)} may stand for a missing value in {joined([*found], 3)}, but "
        f"{'each' if len(values) > 1 else 'it'} counts as a number in every figure on this page.",
        f"If it means missing, run the job again with `{shlex.quote(flag)}`.",
    ]
