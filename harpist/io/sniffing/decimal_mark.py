"""Decides whether a file's numbers have decimal points or decimal commas."""

import re
from itertools import zip_longest

from harpist.errors import UserError, printable
from harpist.io.parsing.numbers import MISSING, Notation
from harpist.io.sniffing.header import Rows, is_number

_POINT, _COMMA = Notation("."), Notation(",")
_ADVICE = "Pass --decimal , or --decimal . to say which is the decimal mark."
_SMALL_WHOLE = re.compile(r"\D*[1-9]\d{0,2}\D*")


class _Column:
    """The sampled numbers of one column, sorted by which decimal mark explains them."""

    def __init__(self, position: int, cells: tuple[str, ...]) -> None:
        has_name = not is_number(cells[0])
        self.name = printable(cells[0]) if has_name else f"column_{position + 1}"
        given = [cell for cell in cells[has_name:] if cell not in MISSING]
        numbers = [cell for cell in given if is_number(cell)]
        self.numbers = numbers if 2 * len(numbers) >= len(given) else []
        marked = [cell for cell in self.numbers if "," in cell or "." in cell]
        self.commas = [cell for cell in marked if _POINT.plain(cell) is None]  # 1,5 or 1.000.000
        self.points = [cell for cell in marked if _COMMA.plain(cell) is None]
        either = [cell for cell in marked if _POINT.plain(cell) and _COMMA.plain(cell)]
        self.doubtful = [cell for cell in either if _POINT.plain(cell) != _COMMA.plain(cell)]
        self.dotted = [cell for cell in self.doubtful if "." in cell]  # 1.250

    @property
    def suggests_thousands(self) -> bool:
        """Whether it has both 12.500 and 987, which no one way of writing fractions gives."""
        has_padding = any((_POINT.plain(cell) or "").endswith("0") for cell in self.dotted)
        return has_padding and any(map(_SMALL_WHOLE.fullmatch, self.numbers))


def decimal_mark(rows: Rows, separator: str, usual: str | None) -> str:
    """Decide by the cells that only one mark explains: 1,5 but not 1,500.

    `usual` is the mark of the input's first file, which settles any doubt.
    """
    cells = [cell for row in rows for cell in row]
    if not any(is_number(cell) for cell in cells if "," in cell):  # The usual case, done quickly.
        dotted = [cell for cell in cells if "." in cell]
        if any(_POINT.plain(cell) and not _COMMA.plain(cell) for cell in dotted):
            return "."
        if not dotted:
            return usual or "."
    columns = [_Column(*each) for each in enumerate(zip_longest(*rows, fillvalue=""))]
    commas, points = sum(len(c.commas) for c in columns), sum(len(c.points) for c in columns)
    if commas > points:
        if separator != ";" and usual != ",":
            _require_clear_commas(columns)
        return ","
    if points or usual:
        return "." if points else usual or "."
    for column in columns:
        for cell in column.doubtful[:1]:
            if separator == ";" or (separator != "," if "," in cell else column.suggests_thousands):
                raise UserError(
                    f"{printable(cell)}, in column '{column.name}', could be a fraction or have "
                    f"grouped thousands. {_ADVICE}"
                )
    return "."


def _require_clear_commas(columns: list[_Column]) -> None:
    """Refuse to let a few odd cells turn another column's 1.250 into 1250."""
    if any(2 * sum("," in cell for cell in c.commas) > len(c.numbers) for c in columns):
        return
    odd = next(column for column in columns if column.commas)
    for column in columns:
        if column.dotted and not column.commas:
            raise UserError(
                f"column '{odd.name}' holds '{printable(odd.commas[0])}', which needs decimal "
                f"commas, but then {printable(column.dotted[0])} in column '{column.name}' has "
                f"grouped thousands. {_ADVICE}"
            )
