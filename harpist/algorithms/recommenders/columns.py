"""Finds the columns of a log that hold its times, its kinds of event and its items' names."""

import re
from collections.abc import Sequence

from harpist import UserError
from harpist.learn.pairs.log import Log
from harpist.text import quoted

NONE = "none"  # As a flag's value, it takes no column.

# These match a column's name in lower case, without its spaces and signs.
_THING = (
    "(item|prod(uct)?|sku|stock(?=.)|article|movie|film|book|song|track|artist|album|game|video)"
)
ITEM_IDS = [rf"{_THING}(id|no|nr|number|code|key|ref)?|isbn|asin|ean|upc", "id|code"]
ITEM_NAMES = [rf"{_THING}(name|title)", rf"title|{_THING}?desc(ription)?", f"name|{_THING}"]
_EVENTS = ["(event|action|behaviou?r|interaction|activity)(type|name|kind)?"]
_TIME = re.compile(".*(time|date|stamp|epoch|created).*|ts|.*edat")
_SURELY_TIME = re.compile(".*(timestamp|datetime).*|unix.*|ts|time|date")
_OF_NO_EVENT = re.compile(".*(birth|dob|signup|regist|join|since|releas|publish|launch|expir).*")
_AFTER_EVENT = re.compile(".*(ship|deliver|dispatch|updat|modif|due|paid).*")
# A count of seconds, or of their thousandths, from 1970 to some time between 1995 and 2033.
_EPOCH = re.compile(r"([89]\d{8}|1\d{9})(\d{3}){0,3}(\.\d*)?")
_DAY = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?")
_SERIAL = re.compile(r"[345]\d{4}([.,]\d*)?")  # A spreadsheet's count of days.


def named_like(
    patterns: Sequence[str], names: Sequence[str], among: Sequence[int] | None = None
) -> int | None:
    """Find the column whose name fits the earliest of some patterns."""
    columns = range(len(names)) if among is None else among
    fits = (c for pattern in patterns for c in columns if re.fullmatch(pattern, _key(names[c])))
    return next(fits, None)


def event_column(log: Log, given: str | None) -> int | None:
    """Find the column that says what kind of event a row is."""
    if given:
        return _given(log, given, "--event-column", log.others)
    return named_like(_EVENTS, log.columns, log.others)


def time_column(log: Log, given: str | None) -> int | None:
    """Find the column of the events' times. Without a header, it may be the supposed weights."""
    is_guess = log.rating is not None and not (log.has_header or log.options.rating_column)
    free = [*log.others, log.rating] if is_guess and log.rating is not None else log.others
    if given:
        return _given(log, given, "--time-column", free)
    free = [column for column in free if not _OF_NO_EVENT.fullmatch(_key(log.columns[column]))]
    free.sort(key=lambda column: bool(_AFTER_EVENT.fullmatch(_key(log.columns[column]))))
    kinds = zip(free, log.kinds(free), strict=True)
    return next((c for c, kind in kinds if kind == "date" or _counts_time(log, c, kind)), None)


def _counts_time(log: Log, column: int, kind: str) -> bool:
    """Say whether a column of numbers holds moments, and not lengths such as a watch time."""
    key = _key(log.columns[column])
    if kind != "number" or (log.has_header and not _TIME.fullmatch(key)):
        return False
    if _SURELY_TIME.fullmatch(key):
        return True
    forms = [_EPOCH, _DAY, _SERIAL] if key.endswith("date") else [_EPOCH, _DAY]
    cells = log.sample(column)
    return bool(cells) and any(all(map(form.fullmatch, cells)) for form in forms)


def _given(log: Log, name: str, flag: str, free: Sequence[int]) -> int | None:
    """Find the column that a flag names, which must have no other role."""
    if name == NONE and NONE not in log.columns:
        return None
    if (column := log.find(name, flag)) not in free:
        raise UserError(
            f"{flag}: column {quoted(log.columns[column])} already holds the users, the items or "
            "the weights. See --user-column, --item-column and --rating-column."
        )
    return column


def _key(name: str) -> str:
    """Write a column's name in lower case, without its spaces and signs."""
    return re.sub(r"[\W_]+", "", name).lower()
