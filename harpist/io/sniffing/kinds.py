"""Recognises columns of dates, of TRUE and FALSE, and of row labels by their first cells."""

import re
from collections.abc import Sequence

from harpist.io.parsing.numbers import BOOLEANS
from harpist.io.sniffing.header import is_number

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?:[12]\d{3}[-/.][01]?\d[-/.][0-3]?\d|[12]\d{3}[-/][01]\d"
    r"|[0-3]?\d[-/.][0-3]?\d[-/.](?:[12]\d)?\d\d"
    rf"|(?:[0-3]?\d\.?[- /]?)?{_MONTH}[- /]?(?:[0-3]?\d,? )?(?:[12]\d)?\d\d)"
    r"(?:(?:T|,? )\d\d?[:.]\d\d.{0,25})?",
    re.IGNORECASE,
)


def is_date(cell: str) -> bool:
    """Say whether a cell is a date in one of the usual forms, perhaps with a time."""
    return _DATE.fullmatch(cell) is not None


def are_dates(cells: Sequence[str]) -> bool:
    """Say whether most of the first cells are dates."""
    return 2 * sum(map(is_date, cells[:50])) > len(cells[:50])


def are_booleans(cells: Sequence[str]) -> bool:
    """Say whether most of the first cells are TRUE or FALSE."""
    return 2 * sum(cell.lower() in BOOLEANS for cell in cells[:50]) > len(cells[:50])


def are_row_labels(name: str, cells: Sequence[str]) -> bool:
    """Say whether a first column is pandas' index or R's row names: unnamed, and no measure."""
    if name not in ("", "Unnamed: 0") or not all(cells):
        return False
    if all(cell.isdecimal() for cell in cells) and cells[0] == "0":
        return True  # Even with repeats, which joining two frames gives.
    is_label = (cell.isdecimal() or not is_number(cell) for cell in cells)
    return len(set(cells)) == len(cells) and all(is_label)
