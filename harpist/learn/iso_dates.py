"""Thins out a column's dates without making a Python string of each, where only the ends matter."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harpist.learn.dates import date_seconds

if TYPE_CHECKING:
    from harpist.io.data.names import Names

__all__ = ["without_inner_dates"]

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d.:+Z-]*)?")


def without_inner_dates(names: Names) -> tuple[list[str], np.ndarray]:
    """List a column's texts, but of many ISO dates of one shape only the first and the last.

    Args:
        names: The texts that this worker has read.

    Returns:
        Those that may be the earliest or the latest date, or no date, and the rows of each.
    """
    cells, is_listed = names.encoder.cells(), np.ones(len(names), bool)
    if len(names) and (length := np.sort(cells.lengths)[len(names) // 2]):
        places = np.flatnonzero(cells.lengths == length)
        letters = sliding_window_view(cells.data, length)[cells.bounds[places, 0]]
        shapes = letters * (letters - np.uint8(ord("0")) > 9)  # Without their digits.
        is_alike = shapes.view(f"V{length}")[:, 0] == shapes.view(f"V{length}")[0, 0]
        alike = letters.view(f"S{length}")[is_alike, 0]  # These sort as their dates do.
        ends = places[is_alike][[alike.argmin(), alike.argmax()]]
        texts = cells.take(ends).texts()
        if _ISO.fullmatch(texts[0]) and not np.isnan(date_seconds(texts)).any():
            is_listed[places[is_alike]], is_listed[ends] = False, True
    return cells.take(np.flatnonzero(is_listed)).texts(), names.counts[is_listed]
