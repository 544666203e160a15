"""Reads dates and durations that are written as text."""

import calendar
import functools
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from typing import Literal

import numpy as np

from harpist.errors import UserError, printable

__all__ = [
    "Order",
    "date_order",
    "date_seconds",
    "duration_seconds",
    "is_duration",
    "telling_dates",
]

Order = Literal["dmy", "mdy"]
"""Whether the day or the month comes first in a date like 01/02/2024."""

DAY = 86_400
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = {name[:3].lower(): number for number, name in enumerate(calendar.month_name) if name}
_CLOCK = re.compile(
    r"(?:T|,?\s+)(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:\.\d+)?))?\s*(?:([ap])\.?m\b\.?)?[-+\w:/ ]*$",
    re.IGNORECASE,
)
_ZEROS = str.maketrans("123456789", "0" * 9)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", re.IGNORECASE)
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](?:\d\d){1,2}(?!\d)")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?![\d.]*\s*[AaPp]).*)?")
_PERIOD = re.compile(r"(\d{4})[- ]?([QqWw])(\d\d?)")
_DURATION = re.compile(r"(?:(-?\d+) days?,? ?\+?)?(?:(-?)(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?)?")
_ISO_DURATION = re.compile(r"(-?)P(?:(-?\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?")


def date_order(texts: Iterable[str], column: str) -> Order | None:
    """Tell from a column's dates whether the day or the month comes first.

    It raises `UserError` if they could be swapped, or if the dates disagree.

    Args:
        texts: The column's distinct cells.
        column: Its name, for the message.

    Returns:
        The order, or None if no date depends on it.
    """
    pairs = {
        (int(m[1]), int(m[2])): text for text in texts if (m := _YEAR_LAST.match(text.strip()))
    }
    day_first = min((text for (first, _), text in pairs.items() if first > 12), default=None)
    month_first = min((text for (_, second), text in pairs.items() if second > 12), default=None)
    if day_first and month_first:
        raise UserError(
            f"column {column!r} has the day first in '{printable(day_first)}', but the month "
            f"first in '{printable(month_first)}'. Write its dates in one way, or see --exclude."
        )
    if day_first or month_first:
        return "dmy" if day_first else "mdy"
    if swappable := [text for (first, second), text in pairs.items() if first != second]:
        raise UserError(
            f"in column {column!r}, day and month could be swapped, as in "
            f"'{printable(min(swappable))}'. Pass --date-order dmy or --date-order mdy."
        )
    return None


def telling_dates(texts: Iterable[str]) -> set[str]:
    """Pick the few cells that `date_order` needs, so that workers can join theirs.

    Args:
        texts: A column's distinct cells.

    Returns:
        One for each day and month that come before their year.
    """
    texts = list(texts)
    if not any(_YEAR_LAST.match(shape.strip()) for shape in _shapes(texts)):
        return set()
    return {*{m.groups(): m[0] for text in texts if (m := _YEAR_LAST.match(text.strip()))}.values()}


def date_seconds(texts: Sequence[str], order: Order | None = None) -> np.ndarray:
    """Read dates, with or without a time of day. A time zone is ignored: the local time counts.

    Args:
        texts: The cells.
        order: Whether the day or the month comes first, where the year comes last.

    Returns:
        The seconds since 1970 began. NaN for a cell that is no date, or that needs an `order`.
    """
    with suppress(ValueError):  # One impossible day sends all the slow way.
        if all(not text or _ISO.fullmatch(text) for text in _shapes(texts)):
            # Casting an array of bytes is faster, but NumPy then crashes on an impossible day.
            moments = np.array([text[:19] for text in texts], "datetime64[s]")
            return np.where(np.isnat(moments), np.nan, moments.astype(float))
    return np.array([_moment(text.strip(), order) for text in texts], float)


def is_duration(text: str) -> bool:
    """Say whether a cell is a length of time as programs write it.

    Args:
        text: A cell, such as `1:30`, `1:30:00`, `2 days 01:30:00` or `PT90M`.

    Returns:
        Whether it is one. A bare number is not.
    """
    return len(text) > 2 and bool(_DURATION.fullmatch(text) or _ISO_DURATION.fullmatch(text))


def duration_seconds(texts: Sequence[str]) -> np.ndarray:
    """Read lengths of time.

    Args:
        texts: Cells that `is_duration` accepts, or numbers of seconds.

    Returns:
        The seconds, with NaN for any other cell.
    """
    return np.array([_length(text.strip()) for text in texts], float)


def _shapes(texts: Sequence[str]) -> Iterable[str]:
    """List the distinct texts once every digit is 0. A pattern is then tried on only a few."""
    shapes = "\n".join(texts).translate(_ZEROS).split("\n")
    return {*shapes} if len(shapes) == len(texts) else texts


def _moment(text: str, order: Order | None) -> float:
    """Read one date and its time of day."""
    if not (clock := _CLOCK.search(text)):
        return _day(text, order) * DAY
    hour, half = int(clock[1]), (clock[4] or "").lower()
    hour = hour % 12 + 12 * (half == "p") if half else hour
    time = 3600 * hour + 60 * int(clock[2]) + int(float(clock[3] or 0))
    return _day(text[: clock.start()], order) * DAY + time if time <= DAY else np.nan


@functools.lru_cache(1 << 16)
def _day(text: str, order: Order | None) -> float:
    """Count the days from 1970 to a date. A month, a quarter or a week is its first day."""
    if period := _PERIOD.fullmatch(text):
        year, number = int(period[1]), int(period[3])
        with suppress(ValueError):
            if period[2] in "Ww":
                return date.fromisocalendar(year, number, 1).toordinal() - _EPOCH
        text = f"{year}-{3 * number - 2 if period[2] in 'Qq' else 0}"
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    text = re.sub(r"^(\d\d?)/(\d{4})$", r"\2-\1", text)
    parts = re.findall(r"\d+|[a-z]+", _WEEKDAY.sub("", text).lower())
    numbers = [part for part in parts if part.isdecimal()]
    months = [_MONTHS.get(part[:3], 0) for part in parts if not part.isdecimal()]
    if len(months) > 1 or len(parts) not in (2, 3):
        return np.nan
    if len(numbers[0]) == 4:
        year, *rest = map(int, numbers)
        month, day = [*months, *rest, 1][:2]
    elif months:
        (year, day), month = [*map(int, numbers[::-1]), 1][:2], months[0]
    elif len(parts) == 3:
        day, month, year = map(int, numbers)
        if order is None and day != month and max(day, month) <= 12:
            return np.nan
        day, month = (month, day) if order == "mdy" or (not order and month > 12) else (day, month)
    else:
        return np.nan
    year += 0 if year >= 100 else 2000 if year < 69 else 1900  # As C and Python read two digits.
    try:
        return date(year, month, day).toordinal() - _EPOCH
    except (ValueError, OverflowError):
        return np.nan


def _length(text: str) -> float:
    """Read one duration."""
    try:
        if not is_duration(text):
            return float(text) if np.isfinite(float(text)) else np.nan
        if found := _DURATION.fullmatch(text):
            days, sign, *clock = found.groups("0")
        elif found := _ISO_DURATION.fullmatch(text):
            sign, days, *clock = found.groups("0")
        hours, minutes, seconds = map(float, clock)
    except ValueError:
        return np.nan
    return (int(days) * DAY + 3600 * hours + 60 * minutes + seconds) * (-1 if sign == "-" else 1)
