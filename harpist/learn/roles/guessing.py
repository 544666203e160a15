"""Guesses a column's role from its name, its type and its first cells."""

import re
from collections.abc import Sequence
from itertools import filterfalse, pairwise
from typing import Literal, NamedTuple

import numpy as np

from harpist.io.data.columns import Kind
from harpist.io.parsing.numbers import Notation
from harpist.learn.dates import date_seconds, is_duration
from harpist.learn.roles.names import Meaning, meaning_of

Role = Literal[
    "number", "duration", "category", "date", "text", "id", "target", "weight", "ignored"
]

FEWEST_ROWS = 20  # In fewer, cells may all differ by chance.
_NEARLY_ALL = 0.9
_PROSE_WORDS = 4  # In a cell, on average.
_FEW_VALUES = 12

_WHOLE = re.compile(r" *(-?\d+)(?:\.0+)? *|\d\.\d+e\+\d\d", re.ASCII)
_PADDED = re.compile(r"0\d\d+")  # Two digits may be an hour or a month.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]")  # Thai, Lao, kana and Han.
# Dates that a reader takes for numbers or texts: 20240131, 05/2024, 2024Q2, 2024-W18, and Chinese.
_OTHER_DATE = re.compile(
    r"(19|20)\d\d(\d{4}|[- ]?[QW]\d\d?|\u5e74.+)|\d\d?/(19|20)\d\d", re.IGNORECASE
)


class Guess(NamedTuple):
    """A role, and why the column has it."""

    role: Role
    reason: str


PLAIN_CATEGORY = Guess("category", "it holds text")


def by_type(kind: Kind) -> Guess:
    """Give the role that a column has if nothing is detected."""
    if kind in ("number", "blank"):
        return Guess("number", "it holds numbers")
    return Guess("category", "it holds true and false") if kind == "boolean" else PLAIN_CATEGORY


def guessed(name: str, kind: Kind, cells: Sequence[str], is_first: bool, may_be_id: bool) -> Guess:
    """Give the likeliest role. `cells` are the first that are not missing."""
    meaning = meaning_of(name)
    is_code = meaning in (Meaning.ID, Meaning.CODE, Meaning.POSTCODE)
    if kind == "date" or (cells and meaning is not Meaning.ID and _are_other_dates(cells)):
        return Guess("date", "it holds dates")
    if kind == "duration" or (kind == "text" and cells and all(map(is_duration, cells))):
        return Guess("duration", "it holds durations, which count in seconds")
    if kind == "boolean" or not cells:
        return by_type(kind)
    if kind == "number" and not all(map(_WHOLE.fullmatch, cells)):
        if not _are_codes_among_numbers(cells, is_code):
            return by_type(kind)
        kind = "text"
    if kind == "text" and _is_prose(cells):
        return Guess("text", "it holds prose, which is read as words")
    if may_be_id and (reason := _why_id(meaning, kind, cells, is_first)):
        return Guess("id", reason)
    if kind == "number" and is_code:
        return Guess("category", "it is named like a code")
    if kind == "number" and meaning is not Meaning.AMOUNT and any(map(_PADDED.fullmatch, cells)):
        return Guess("category", "it holds codes with leading zeros")
    return by_type(kind)


def _why_id(meaning: Meaning, kind: Kind, cells: Sequence[str], is_first: bool) -> str:
    """Say why a column of whole numbers or short texts is the rows' id, or nothing if it is not."""
    distinct, are_many = len({*cells}), len(cells) >= FEWEST_ROWS
    if distinct < _NEARLY_ALL * len(cells) or meaning is Meaning.POSTCODE:
        return ""
    if meaning is Meaning.ID or (are_many and meaning in (Meaning.CODE, Meaning.MAYBE_ID)):
        return "it is named like an id, and its values differ"
    if not (is_first and are_many and distinct == len(cells)):
        return ""
    if kind == "text":
        return "it comes first, and its values all differ"
    numbers = [int(float(cell)) for cell in cells]
    low, high = min(numbers), max(numbers)
    if meaning is Meaning.AMOUNT or 1500 <= low <= high <= 2200:  # They may be years.
        return ""
    is_rising = 10_000 <= low <= high < 1.5 * low < 1e9 and all(a < b for a, b in pairwise(numbers))
    return "it counts the rows" * (is_rising or high - low == len(numbers) - 1)


def _are_codes_among_numbers(cells: Sequence[str], is_named_code: bool) -> bool:
    """Whether the cells that are no numbers, such as C536050 or 3+, are too usual to be slips."""
    distinct, texts = {*cells}, set()
    for cell in filterfalse(_WHOLE.fullmatch, distinct):
        if Notation().plain(cell) or Notation(",").plain(cell):
            return False  # Codes have no decimals.
        texts.add(cell)
    codes = [cell for cell in cells if cell in texts and any(map(str.isdigit, cell))]
    is_usual = len(codes) >= max(5, len(cells) / 20)  # A word such as "unknown" is for --missing.
    return (is_named_code and bool(texts)) or (
        is_usual and (len(distinct) <= _FEW_VALUES or len(texts) > _FEW_VALUES)
    )


def _is_prose(cells: Sequence[str]) -> bool:
    """Whether most cells differ and have several words. Without spaces, two letters are a word."""
    some = cells[:200]
    words = sum(len(cell.split()) + len(_UNSPACED.findall(cell)) / 2 for cell in some) / len(some)
    return words >= _PROSE_WORDS and len(cells) >= 10 and 2 * len({*cells}) > len(cells)


def _are_other_dates(cells: Sequence[str]) -> bool:
    """Whether all are dates in one of the spellings that only a learner looks for."""
    return all(map(_OTHER_DATE.fullmatch, cells)) and not np.isnan(date_seconds(cells)).any()
