"""What the report of `mf` adds to the common sections."""

import numpy as np

from harpist import Result
from harpist.report import Section, bars

_BARS = 25


def sections(result: Result) -> list[Section]:
    """Return a bar chart of the items whose biases are furthest from zero."""
    items = result["items"]
    items = items[np.argsort(-np.abs(items["bias"]), kind="stable")[:_BARS]]
    return [bars("The items with the largest biases", items["id"], items["bias"])]
