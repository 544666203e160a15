"""What the report of `linear` adds to the common sections."""

import numpy as np

from harpist import Result, report
from harpist.report import Section, bars

_BARS = 25


def sections(result: Result) -> list[Section]:
    """Return a bar chart of the largest coefficients, and any confusion matrix and comparison."""
    table = result["coefficients"]
    table = table[np.argsort(-np.abs(table["scaled"]), kind="stable")[:_BARS]]
    names = table["feature"]
    for kind in {"class", "target"}.intersection(table.columns):
        names = [f"{name} ({label})" for name, label in zip(names, table[kind], strict=True)]
    title = "The largest coefficients: sized as scaled, labelled in your units"
    found = [bars(title, names, table["scaled"], table["coefficient"])]
    for name, heading in {"confusion": "Confusion matrix", "comparison": "Penalties"}.items():
        found += [report.table(heading, result[name])] if name in result else []
    return found
