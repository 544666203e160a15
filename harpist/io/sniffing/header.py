"""Finds where a table starts among a file's first rows, and whether a header names its columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

from harpist.io.data.columns import name_key
from harpist.io.options import DialectOptions
from harpist.io.parsing.numbers import Notation

Rows = list[list[str]]

_POINT, _COMMA = Notation("."), Notation(",")
_YEARS = range(1700, 2201)


def is_number(cell: str) -> bool:
    """Say whether a cell is a number, with either decimal mark."""
    return _POINT.plain(cell) is not None or _COMMA.plain(cell) is not None


def table_width(names: list[str] | None, body: Rows) -> int:
    """Count a table's columns. Trailing separators add none."""
    if names:
        return max(_filled_width(row) for row in [names, *body] if len(row) == len(names))
    usual = _commonest([len(row) for row in body])
    return max((_filled_width(row) for row in body if len(row) == usual), default=0)


def find_header(
    rows: Rows, missing: Collection[str], options: DialectOptions, known: Sequence[str]
) -> tuple[int, bool]:
    """Find the table's first row, and whether it is a header. A header has the `known` names."""
    if not any(map(any, rows)):
        return len(rows), False
    if known and options.header is not False:
        keys = {name_key(name) for name in known if name and not name.isdigit()}
        for top, row in enumerate(rows[:100]):
            if keys and keys <= set(map(name_key, row)):
                return top, True
    top = 0 if options.skip_lines is not None else _below_titles(rows, missing)
    if options.header is not None:
        return top, options.header
    return top, _is_header(rows[top], rows[top + 1 :], missing)


def _below_titles(rows: Rows, missing: Collection[str]) -> int:
    """Find the first row that is no title: neither narrower than the table nor mostly blank."""
    filled = [row for row in rows if any(row)]
    usual = _commonest([len(row) for row in filled])
    width = max(_filled_width(row) for row in filled if len(row) == usual)
    for top, row in enumerate(rows):
        if not any(row):
            continue
        if len(row) < width or _filled_width(row) > usual:
            # A row that starts like data is a ragged row, and must be reported as one.
            if is_number(row[0]) or (len(row) > 1 and top + 1 == len(rows)):
                return top
        elif sum(map(bool, row)) > max(1, width // 4) or not _header_follows(rows, top, missing):
            return top
    return 0


def _header_follows(rows: Rows, top: int, missing: Collection[str]) -> bool:
    """Say whether a fuller row soon after row `top` is a header."""
    cells = sum(map(bool, rows[top]))
    if any(map(is_number, rows[top][:1])):
        return False
    for below in range(top + 1, min(len(rows) - 1, top + 50)):
        if sum(map(bool, rows[below])) > max(cells, len(rows[below]) // 4):
            numeric = _numeric_columns(rows[below + 1 :], missing)
            return bool(numeric) and _is_header(rows[below], rows[below + 1 :], missing)
    return False


def _is_header(first: list[str], body: Rows, missing: Collection[str]) -> bool:
    """Say whether the first row names the columns of the rows below it."""
    numeric = [column for column in _numeric_columns(body, missing) if column < len(first)]
    above = [first[column] for column in numeric if first[column] not in missing]
    if not numeric:
        return not any(map(is_number, first)) and any(cell not in missing for cell in first)
    numbers = [cell for cell in above if is_number(cell)]
    if not numbers:
        return bool(above)
    if not all(cell.isascii() and cell.isdigit() for cell in numbers):
        return False
    # Whole numbers name columns when they count up and the rows below do no such thing.
    labels = [int(cell) for cell in numbers]
    below = [[row[column] for column in numeric if column < len(row)] for row in body[:20]]
    are_years = all(label in _YEARS for label in labels) and _counts_up(labels, None)
    if len(numbers) < len(above):
        return (are_years or _counts_up(labels, 1)) and len(labels) > 1
    if are_years and len(labels) > 1:
        return not any(all(c.isdigit() and int(c) in _YEARS for c in row) for row in below)
    has_fractions = any("." in cell for row in below[:1] for cell in row)
    return len(labels) > 1 and labels[0] == 0 and _counts_up(labels, 1) and has_fractions


def _numeric_columns(body: Rows, missing: Collection[str]) -> list[int]:
    """Find the columns that have at least as many numbers as texts in the first rows."""
    numbers_less_texts: Counter[int] = Counter()
    for row in body[: max(20, 2_000 // max(1, len(body[0])))] if body else ():
        for column, cell in enumerate(row):
            if cell not in missing:
                numbers_less_texts[column] += 1 if is_number(cell) else -1
    return sorted(column for column, excess in numbers_less_texts.items() if excess >= 0)


def _counts_up(labels: list[int], step: int | None) -> bool:
    """Say whether numbers rise by `step`, or by any amounts if that is None."""
    return all(b - a == step if step else b > a for a, b in pairwise(labels))


def _filled_width(row: list[str]) -> int:
    """Return a row's width without its trailing blanks."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell), 0)


def _commonest(widths: list[int]) -> int:
    """Return the commonest width, or 0 if there are none."""
    return Counter(widths).most_common(1)[0][0] if widths else 0
