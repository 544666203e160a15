"""Guesses a column's role from its name, its type and its first cells."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from harpist.io.data.columns import Kind
from harpist.learn.dates import date_seconds, is_duration
from harpist.learn.spelling import spelled

Role = Literal[
    "number", "duration", "category", "date", "text", "id", "target", "weight", "ignored"
]

FEWEST_ROWS = 20  # In fewer, cells may all differ by chance.
_NEARLY_ALL = 0.9
_PROSE_WORDS = 4  # In a cell, on average.

_THINGS = (
    "account|case|client|cust|customer|emp|employee|invoice|item|member|order|passenger|patient|"
    "person|product|record|row|serial|session|student|ticket|transaction|user"
)
# These match a name's words, in lower case and joined by spaces.
_ID = re.compile(rf"(.* )?(id|uuid|guid|identifier)|id .*|({_THINGS})id")
_MAY_BE_ID = re.compile(
    rf"(.* )?(no|nr|num|number|key|code|ref|#)|(row )?(index|idx)|({_THINGS}|phone)(no|number)?"
)
_POSTCODE = re.compile(r"(.* )?(zip|plz|(zip|post|postal) ?code)")
_DATE = re.compile(r"(.* )?(date|day)( .*)?")
_AMOUNT = re.compile(
    r"[a-z]\d*|(.* )?(age|amount|cost|count|cycle|date|day|depth|distance|dose|epoch|hour|input|"
    r"iteration|length|level|minute|month|period|price|quantity|quarter|rank|round|score|second|"
    r"size|step|temperature|time|value|week|weight|year|feature)s?( .*)?"
)
_PADDED = re.compile(r"0\d\d+")  # Two digits may be an hour or a month.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]")  # Thai, Lao, kana and Han.


class Guess(NamedTuple):
    """A role, and why the column has it."""

    role: Role
    reason: str


def by_type(kind: Kind) -> Guess:
    """Give the role that a column has if nothing is detected."""
    if kind in ("number", "blank"):
        return Guess("number", "it holds numbers")
    return Guess("category", "it holds true and false" if kind == "boolean" else "it holds text")


def guessed(name: str, kind: Kind, cells: Sequence[str], is_first: bool, may_be_id: bool) -> Guess:
    """Give the likeliest role. `cells` are the first that are not missing."""
    words = words_of(name)
    if kind == "date":
        return Guess("date", "it holds dates")
    if kind == "duration" or (kind == "text" and cells and all(map(is_duration, cells))):
        return Guess("duration", "it holds durations, which count in seconds")
    if kind == "boolean" or not cells:
        return by_type(kind)
    if kind == "number" and not all(spelled(cell).isdecimal() for cell in cells):
        return by_type(kind)
    if kind == "text" and _is_prose(cells):
        return Guess("text", "it holds prose, which is read as words")
    if kind == "number" and _DATE.fullmatch(words) and _are_compact_dates(cells):
        return Guess("date", "it holds dates")
    if may_be_id and (reason := _why_id(words, kind, cells, is_first)):
        return Guess("id", reason)
    if kind == "number" and (_ID.fullmatch(words) or _POSTCODE.fullmatch(words)):
        return Guess("category", "it is named like a code")
    if kind == "number" and any(map(_PADDED.fullmatch, cells)):
        return Guess("category", "it holds codes with leading zeros")
    return by_type(kind)


def is_named_id(name: str) -> bool:
    """Say whether a column's name calls it an id."""
    return bool(_ID.fullmatch(words_of(name)))


def words_of(name: str) -> str:
    """Split a name such as CustomerID or customer_id into words in lower case."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _why_id(words: str, kind: Kind, cells: Sequence[str], is_first: bool) -> str:
    """Say why a column of whole numbers or short texts is the rows' id, or nothing if it is not."""
    distinct = len({*cells})
    if distinct < _NEARLY_ALL * len(cells) or _POSTCODE.fullmatch(words):
        return ""
    if _ID.fullmatch(words) or (len(cells) >= FEWEST_ROWS and _MAY_BE_ID.fullmatch(words)):
        return "it is named like an id, and its values differ"
    if not is_first or distinct < max(len(cells), FEWEST_ROWS):
        return ""
    if kind == "text":
        return "it comes first, and its values all differ"
    numbers = [int(spelled(cell)) for cell in cells]
    are_years = min(numbers) >= 1500 and max(numbers) <= 2200
    is_count = max(numbers) - min(numbers) == len(numbers) - 1
    return "it counts the rows" * (is_count and not are_years and not _AMOUNT.fullmatch(words))


def _is_prose(cells: Sequence[str]) -> bool:
    """Whether most cells differ and have several words. Without spaces, two letters are a word."""
    some = cells[:200]
    words = sum(len(cell.split()) + len(_UNSPACED.findall(cell)) / 2 for cell in some) / len(some)
    return words >= _PROSE_WORDS and len(cells) >= 10 and 2 * len({*cells}) > len(cells)


def _are_compact_dates(cells: Sequence[str]) -> bool:
    """Whether these are all dates like 20240131."""
    return all(len(cell) == 8 for cell in cells) and not np.isnan(date_seconds(cells)).any()
