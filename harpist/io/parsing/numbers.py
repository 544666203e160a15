"""How numbers are written. Only `Notation.read` needs Numba, so a loaded model can use the rest."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from harpist.io.parsing.records import Records

MISSING = frozenset(
    ["", "?", "\\N", "#N/A", "<NA>", "-nan", "None", "NaN", "Null", "NAN"]
    + [form for word in ("NA", "N/A", "NULL") for form in (word, word.lower())]
    + ["nan"]
)
# These are missing only among numbers. Among texts, each is a text like any other.
NOT_AVAILABLE = frozenset(
    form
    for word in ("n.a.", "n.a", "n. a.", "n/a", "n.d.", "n/d", "k.a.")
    for form in (word, word.upper(), word.capitalize(), word[0] + word[1:].upper())
)
BOOLEANS = {"true": "1", "false": "0"}
UNIT = re.compile(r"%|(?:US|[ACR]|AU|CA|NZ|HK)?\$|[\u00a3\u00a5\u20a0-\u20bf]")

_SPACES = " \t\u00a0\u202f"
_WITH_UNIT = re.compile(
    rf"(?P<sign>[-+]?)(?!%)(?:{UNIT.pattern})\s*(?P<after>[-+]?[\d.,].*)"
    rf"|(?P<before>.*[\d.,])\s*(?:{UNIT.pattern})"
)


@dataclass(frozen=True)
class Notation:
    """How a file writes its numbers: the decimal mark, and the spellings of a missing value."""

    point: str = "."
    missing: frozenset[str] = MISSING

    @property
    def missing_numbers(self) -> list[float]:
        """The numbers that stand for a missing value, such as -999."""
        return _missing_forms(self)[1]

    def is_missing(self, cell: str) -> bool:
        """Say whether a cell spells a missing value."""
        cell = cell.strip(_SPACES)
        return cell in self.missing or cell in NOT_AVAILABLE

    def plain(self, cell: str) -> str | None:
        """Rewrite a number as a programming language would, or return None if it is not one.

        A currency or per cent sign is dropped, and TRUE and FALSE are 1 and 0.
        """
        cell = cell.strip(_SPACES).replace("\u2212", "-")
        if not _grammar(self.point).fullmatch(number := _without_unit(cell)):
            return BOOLEANS.get(cell.lower())
        return number.translate(_to_plain(self.point)).lstrip("+")

    def read(
        self, records: Records, firsts: np.ndarray, columns: ArrayLike = (0,)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read the numbers in the fields firsts[r] + columns[c], with NaN for missing ones.

        Also returns the flat positions of the cells that are not numbers.
        """
        return self.read_with_units(records, firsts, columns)[:2]

    def read_with_units(
        self, records: Records, firsts: np.ndarray, columns: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Like `read`, but also return each number's `unit_of`, or None if no number has one."""
        from harpist.io.parsing.decimals import read_fields

        columns, units = np.asarray(columns, np.intp), None
        words, sentinels = _missing_forms(self)
        values, unread = read_fields(records, firsts, columns, self.point, words)
        if len(unread):
            rows, places = np.divmod(unread, len(columns))
            cells = records.texts(firsts[rows] + columns[places])
            plain = {c: "nan" if self.is_missing(c) else self.plain(c) for c in {*cells}}
            values.flat[unread] = [float(plain[cell] or "nan") for cell in cells]
            if signs := {c: sign for c in plain if plain[c] and (sign := unit_of(c))}:
                units = np.zeros(values.shape, "U3")
                units.flat[unread] = [signs.get(cell, "") for cell in cells]
            unread = unread[[plain[cell] is None for cell in cells]]
        for sentinel in sentinels:
            values[values == sentinel] = np.nan
        return values, unread, units


def unit_of(number: str) -> str:
    """Return the per cent or currency sign of a cell that holds a number, or "" if it has none."""
    return sign[0] if (sign := UNIT.search(number)) else ""


def _without_unit(cell: str) -> str:
    """Drop the currency or per cent sign beside a number. Brackets around both mean a minus."""
    if not UNIT.search(cell):
        return cell
    is_bracketed = cell[0] + cell[-1] == "()"
    if not (found := _WITH_UNIT.fullmatch(cell[1:-1] if is_bracketed else cell)):
        return cell
    return "-" * is_bracketed + (found["before"] or found["sign"] + found["after"])


@functools.cache
def _grammar(point: str) -> re.Pattern[str]:
    """Compile the pattern of a number that has this decimal mark."""
    mark, point = "," if point == "." else r"\.", re.escape(point)
    grouped = rf"[1-9]\d{{0,2}}(({mark}\d{{3}})+|(['\u2019 \u00a0\u202f]\d{{3}})+)"
    number = rf"((\d+|{grouped})({point}\d*)?|{point}\d+)(e[+-]?\d+)?"
    return re.compile(rf"[+-]?({number}|inf|infinity)", re.ASCII | re.IGNORECASE)


@functools.cache
def _to_plain(point: str) -> dict[int, str | None]:
    """Make the table for `str.translate` that drops grouping marks and writes a decimal point."""
    return {**dict.fromkeys(map(ord, ",.'\u2019" + _SPACES)), ord(point): "."}


@functools.cache
def _missing_forms(notation: Notation) -> tuple[np.ndarray, list[float]]:
    """Return the short spellings of missing as words for the kernel, and those that are numbers."""
    spellings = [text.encode() for text in sorted(notation.missing)]
    words = [int.from_bytes(raw, "little") for raw in spellings if 0 < len(raw) <= 8]
    texts = [text for text in notation.missing if text.lower() not in BOOLEANS]
    numbers = [notation.plain(t) or Notation().plain(t) for t in texts if not UNIT.search(t)]
    return np.array(words, np.uint64), [float(number) for number in numbers if number]
