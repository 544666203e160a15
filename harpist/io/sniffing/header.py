"""Finds where a table starts among a file's first rows, and whether a header names its columns."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, pairwise

from harpist.errors import UserError, listing, printable
from harpist.io.data.columns import name_key
from harpist.io.options import DialectOptions
from harpist.io.parsing.numbers import Notation

Rows = list[list[str]]

_POINT, _COMMA = Notation("."), Notation(",")
_PLAIN = re.compile(r"-?[0-9]+\.?[0-9]*")  # Most numbers, which need no closer look.
_YEARS = range(1700, 2201)
_UNIT = re.compile(
    r"\[.*\]|\(.*\)|(?!#)\S{0,8}[°%‰µμ/²³$€£¥Ω]\S{0,8}|-|deg ?[CF]?|sec|min|hrs?|days?|years?"
    r"|pp[mb]|rpm|psi|lbs?|oz|ft|in|mph|pcs|EUR|USD|GBP"
    r"|[GMkhdcmun]?([smglLtVAWJNKCFh]|Pa|Hz|Wh|bar|mol)"
)
_DOUBT = "could be a header or a row of data. Say which with --header or --no-header."


@functools.lru_cache(1 << 14)  # Detection asks about the same cells again and again.
def is_number(cell: str) -> bool:
    """Say whether a cell is a number, with either decimal mark."""
    return bool(_PLAIN.fullmatch(cell) or _POINT.plain(cell) or _COMMA.plain(cell))


def shape_of(cell: str) -> str:
    """Replace each run of digits by one 9, so that cells of one pattern compare equal."""
    return re.sub(r"\d+", "9", cell)


def table_width(names: list[str] | None, body: Rows) -> int:
    """Count a table's columns. Trailing separators add none."""
    if names:
        return max(_filled_width(row) for row in [names, *body] if len(row) == len(names))
    usual = _commonest([len(row) for row in body])
    return max((_filled_width(row) for row in body if len(row) == usual), default=0)


def find_header(
    rows: Rows,
    missing: Collection[str],
    options: DialectOptions,
    known: Sequence[str],
    prose: int | None = None,
) -> tuple[int, bool]:
    """Find the table's first row, and whether it is a header. A header has the `known` names.

    `prose` is the position of a column of documents, if that is known.
    """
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
    first, body = rows[top], rows[top + 1 :]
    if not _is_header(first, body, missing):
        return top, False
    has_numbers = numeric_columns([row[:200] for row in body[:20]], missing)
    return top, bool(has_numbers) or not _is_like_text_rows(first, body[:200], prose)


def two_row_header(
    rows: Rows, missing: Collection[str], options: DialectOptions, line: int
) -> tuple[list[str], str] | None:
    """Name a table's columns by its first two rows and say how, unless the second is data.

    `line` is the number by which the user knows the second row.
    """
    if options.header is False or len(rows) < 3 or len(rows[0]) != len(rows[1]):
        return None
    upper, lower = rows[:2]
    if all(map(is_number, lower[-3:])):  # The usual case, done quickly.
        return None
    numeric = [column for column in numeric_columns(rows[2:], missing) if column < len(lower)]
    above = [lower[column] for column in numeric if lower[column] not in missing]
    if not above or any(map(is_number, above)):
        return None
    filled, are_several = [*filter(None, lower)], len({*above}) > 1
    units = [cell for cell in filled if _UNIT.fullmatch(cell)]
    is_clear = len(units) == len(filled) or (are_several and 2 * len(units) > len(filled))
    if is_clear and {*units} != {"-"}:
        return upper, f"a row of units skipped ({listing(above, 3)})"
    fills_a_gap = any(name and not group for group, name in zip(upper[1:], lower[1:], strict=True))
    if (fills_a_gap and all(lower)) or (are_several and len({*upper} - {""}) < len(upper)):
        groups: Iterable[str] = accumulate(upper, lambda before, group: group or before)
        pairs = zip(groups, lower, strict=True)
        return [" ".join(filter(None, dict.fromkeys(pair))) for pair in pairs], "names in two rows"
    if are_several and options.bad_values == "error":
        raise UserError(
            f"row {line} ({listing(above, 3)}) looks like a second header row, or a row of units. "
            f"To name the columns by it, pass --skip-lines {line - 1}; if it is data, see "
            "--missing and --bad-values."
        )
    return None


def lacks_row_names(names: list[str], body: Rows, is_quoted: bool) -> bool:
    """Say whether a header names every column but a first one of row names, as R writes it."""
    if not body or table_width(None, body) != len(names) + 1 or any(map(is_number, names)):
        return False
    labels = [row[0] for row in body]
    are_counted = labels == [str(number + 1) for number in range(len(labels))]
    are_names = are_counted or not any(map(is_number, labels))
    return len(set(labels)) == len(labels) and (is_quoted or (are_names and len(names) > 1))


def _is_like_text_rows(first: list[str], body: Rows, prose: int | None) -> bool:
    """Say whether the first row of a table without numbers resembles the rows below it."""
    body = [row for row in body if len(row) >= len(first) and row != first]
    repeats = sum(
        any(shape_of(cell) == shape_of(row[column]) for row in body)
        for column, cell in enumerate(first[:200])
        if cell
    )
    if prose is None or prose >= len(first):
        return 2 * repeats > len(first[:200])
    words = len(first[prose].split())
    usual = sorted(len(row[prose].split()) for row in body or [first])[len(body) // 2]
    if repeats and (words > 1 or usual <= 1 or repeats > 1):
        return True
    if words < 3 or (words < 5 and 2 * words < usual):
        return False
    if first[prose].endswith(("?", ":")):  # A survey names its columns by its questions.
        raise UserError(f"the row with '{printable(first[prose])}' {_DOUBT}")
    return True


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
            numeric = numeric_columns(rows[below + 1 :], missing)
            return bool(numeric) and _is_header(rows[below], rows[below + 1 :], missing)
    return False


def _is_header(first: list[str], body: Rows, missing: Collection[str]) -> bool:
    """Say whether the first row names the columns of the rows below it."""
    numeric = [column for column in numeric_columns(body, missing) if column < len(first)]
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
    is_falling = len(labels) > 2 and _counts_up(labels, -1)
    are_years = all(n in _YEARS for n in labels) and (_counts_up(labels, None) or is_falling)
    if len(numbers) < len(above):
        return (are_years or _counts_up(labels, 1)) and len(labels) > 1
    if are_years and len(labels) > 1:
        return _years_are_names(labels, below)
    has_fractions = any("." in cell for row in below[:1] for cell in row)
    return len(labels) > 1 and labels[0] == 0 and _counts_up(labels, 1) and has_fractions


def _years_are_names(years: list[int], below: Rows) -> bool:
    """Say whether a first row of years is a header, although rows below may hold years too."""
    alike = [
        [int(cell) for cell in row]
        for row in below
        if all(cell.isdecimal() and int(cell) in _YEARS for cell in row)
    ]
    step = years[1] - years[0]
    if not alike or step not in (-1, 1, 5, 10) or not _counts_up(years, step):
        return not alike
    if any(_counts_up(row, step) for row in alike):
        return False
    if len(years) > 2 and len(alike) < len(below):
        return True
    raise UserError(f"the row that starts with {years[0]} and {years[1]} {_DOUBT}")


def numeric_columns(body: Rows, missing: Collection[str]) -> list[int]:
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
