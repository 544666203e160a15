"""Recognises a header of two rows: names above their units, or groups above names."""

import re
from collections.abc import Collection, Iterable
from itertools import accumulate

from harpist.errors import UserError, listing
from harpist.io.options import DialectOptions
from harpist.io.sniffing.header import Rows, is_number, numeric_columns

_UNIT = re.compile(
    r"\[.*\]|\(.*\)|(?!#)\S{0,8}[°%‰µμ/²³$€£¥Ω]\S{0,8}|-|deg ?[CF]?|sec|min|hrs?|days?|years?"
    r"|pp[mb]|rpm|psi|lbs?|oz|ft|in|mph|pcs|EUR|USD|GBP"
    r"|[GMkhdcmun]?([smglLtVAWJNKCFh]|Pa|Hz|Wh|bar|mol)"
)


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
