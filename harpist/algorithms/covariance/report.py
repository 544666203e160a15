"""What the reports of `covariance` and `pca` add to the common sections."""

from dataclasses import replace

import numpy as np

from harpist import Result
from harpist.report import (
    Chart,
    Correlations,
    Section,
    bars,
    charts,
    conclusion,
    counted,
    joined,
    left_out,
    percent,
)

_SHARES, _COMPONENTS, _LOADINGS = 50, 4, 12
_ENOUGH, _MOSTLY = 0.9, 0.8  # Of the variance; of a component.


def covariance_sections(result: Result) -> list[Section]:
    """Return a map, and the pairs of columns that are most strongly correlated."""
    frame = result["correlation"]
    names, *columns = (frame[name] for name in frame.columns)
    correlations = Correlations(names, matrix := np.column_stack(columns))
    size = f"The table has {result['rows']:,} rows, and numbers in {counted(len(names), 'column')}"
    if constant := names[np.isnan(matrix.diagonal())].tolist():
        size += f"; nothing varies in {joined(constant, 3)}"
    strongest = correlations.sentence()
    advice = "To see how few directions hold most of the variance, run `harpist pca`."
    opening = conclusion(
        f"{size}.", strongest or "No two columns have a correlation.", advice * bool(strongest)
    )
    return [opening, *correlations.sections()]


def pca_sections(result: Result) -> list[Section]:
    """Return the components' shares of the variance, and the first ones' largest loadings."""
    shares, names = result["variances"]["share"], result["columns"]["column"]
    totals, labels = shares.cumsum(), [f"Component {n + 1}" for n in range(len(shares))]
    texts = [f"{percent(a)} ({percent(b)})" for a, b in zip(shares, totals, strict=True)]
    chart = bars("Shares of the variance", labels[:_SHARES], shares[:_SHARES], texts[:_SHARES])
    about = f"The running total is in brackets. {left_out(_SHARES, len(shares), 'components')}"
    running = {"running total": np.c_[np.arange(len(shares) + 1), 100 * np.r_[0, totals]]}
    found = [
        _pca_conclusion(result, totals),
        replace(chart, about=about.rstrip()),
        charts("The running total", [Chart("Per cent of the variance, by components", running)]),
    ]
    for number, loadings in enumerate(result["components"][:_COMPONENTS]):
        best = np.argsort(-abs(loadings), kind="stable")[:_LOADINGS]
        chart = bars(f"{labels[number]}: the largest loadings", names[best], loadings[best])
        about = left_out(_LOADINGS, len(names), "columns")
        if number + 1 == _COMPONENTS < len(shares):
            about += f" The loadings of all {len(shares):,} components are in components.npy."
        found.append(replace(chart, about=about.lstrip()))
    return found


def _pca_conclusion(result: Result, totals: np.ndarray) -> Section:
    """Say how much the components hold, what leads the first, and what to try."""
    names, first, count = result["columns"]["column"], abs(result["components"][0]), len(totals)
    quality = f"The first component holds {percent(totals[0])} of the variance"
    if count > 1:
        quality += f", and all {count:,} hold {percent(totals[-1])}"
    if len(names) > 1:
        quality += f"; an average one of the {len(names):,} columns holds {percent(1 / len(names))}"
    order = np.argsort(-first, kind="stable")[:3]
    leaders = joined(names[order[first[order] >= first.max() / 2]].tolist(), 3)
    is_one_column = first.max() ** 2 > _MOSTLY and totals[0] > min(_MOSTLY, 2 / len(names))
    if is_one_column and len(names) > 1 and not result.options["scale"]:
        advice = "That column varies most in its own units; if the units differ, pass `--scale`."
    elif totals[-1] >= _ENOUGH:
        needed = int(totals.searchsorted(_ENOUGH)) + 1
        advice = f"To keep {percent(_ENOUGH)} of the variance, `--components {needed}` is enough."
    else:
        more = min(2 * count, len(names), int(result.metrics["rows"]) - 1)
        advice = f"To keep more of the variance, try `--components {more}`."
    return conclusion(f"{quality}.", f"The first is led by {leaders}.", advice)
