"""Reads cells as numbers: with the kernel first, and with pyarrow for whatever that leaves."""

import functools
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from harpist.io.parsing.decimal_lanes import LANES
from harpist.io.parsing.decimals import read_numbers
from harpist.io.parsing.records import Records
from harpist.kernels import kernel
from harpist.kernels.words import at, put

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
        if not _grammar(self.point).fullmatch(cell):
            if not UNIT.search(cell):
                return BOOLEANS.get(cell.lower())
            if not _grammar(self.point).fullmatch(cell := _without_unit(cell)):
                return None
        return cell.translate(_to_plain(self.point)).lstrip("+")

    def read(
        self, records: Records, firsts: np.ndarray, columns: ArrayLike = (0,)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read the numbers in the fields firsts[r] + columns[c], with NaN for missing ones.

        Also returns the flat positions of the cells that are not numbers.
        """
        columns = np.asarray(columns, np.intp)
        bounds = records.bounds.view(np.uint64).reshape(-1)
        is_all = len(firsts) * len(columns) == len(bounds) and (np.diff(columns) == 1).all()
        if not is_all:
            bounds, every = np.empty(len(firsts) * len(columns), np.uint64), bounds
            _pick(every, firsts.astype(np.int32, copy=False), columns, bounds)
        room, unread = np.empty(len(bounds) + LANES), np.empty(len(bounds), np.int32)
        words, sentinels = _missing_forms(self)
        count = read_numbers(records.data, bounds, ord(self.point), words, room, unread)
        values = room[: len(bounds)].reshape(len(firsts), len(columns))
        unread = unread[:count]
        if count:
            rows, places = np.divmod(unread, len(columns))
            cells = records.texts(firsts[rows] + columns[places])
            plain = ["nan" if self.is_missing(cell) else self.plain(cell) for cell in cells]
            values.flat[unread] = _read_with_arrow([text or "nan" for text in plain])
            unread = unread[[text is None for text in plain]]
        for sentinel in sentinels:
            values[values == sentinel] = np.nan
        return values, unread


@kernel
def _pick(bounds: np.ndarray, firsts: np.ndarray, columns: np.ndarray, picked: np.ndarray) -> None:
    """Copy the bounds of the fields firsts[r] + columns[c], row after row."""
    for row, first in enumerate(firsts):
        for place, column in enumerate(columns):
            put(picked, row * len(columns) + place, at(bounds, first + column))


def _without_unit(cell: str) -> str:
    """Drop the currency or per cent sign beside a number. Brackets around both mean a minus."""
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


def _read_with_arrow(texts: list[str]) -> np.ndarray:
    """Convert plainly written numbers to the nearest doubles."""
    import pyarrow as pa

    # From buffers, because `pa.array` would import pandas.
    offsets = np.cumsum([0, *map(len, texts)])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer("".join(texts).encode())]
    doubles = pa.Array.from_buffers(pa.large_string(), len(texts), buffers).cast(pa.float64())
    return np.frombuffer(doubles.buffers()[1], np.float64, len(texts))
