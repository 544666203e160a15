"""What the report of `linear` adds to the common sections."""

import numpy as np

from harpist import Result
from harpist.report import Section, bars

_BARS = 25


def sections(result: Result) -> list[Section]:
    """Return a bar chart of the largest coefficients."""
    table = result["coefficients"]
    table = table[np.argsort(-np.abs(table["scaled"]), kind="stable")[:_BARS]]
    names = table["feature"]
    if "class" in table.columns:
        names = [f"{name} ({label})" for name, label in zip(names, table["class"], strict=True)]
    title = "The largest coefficients: sized as scaled, labelled in your units"
    return [bars(title, names, table["scaled"], table["coefficient"])]
