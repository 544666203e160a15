"""Which columns of a log hold its users, its items and their ratings."""

import re
from collections.abc import Callable, Iterable, Sequence

from harpist.errors import UserError, listing
from harpist.io.data.columns import Kind, find_column
from harpist.io.migrations.ratings import named_and_free
from harpist.io.options import RatingOptions

KindsOf = Callable[[Sequence[int]], list[Kind]]

_ID = r"( ?(id|no|nr|num|number|code|key|ref|idx|index|uuid|hash|name|title))*"
_QUALIFIER = r"(\w+ (?=.*id$))?"  # As in parent_product_id.
# Patterns of `_words`, from the clearest down.
_ROLES = {
    "user": [
        r"(user|customer|client|reviewer|member|visitor|u) ?(id|name)?",
        rf"{_QUALIFIER}(user|cust(omer)?|client|member|visitor|account|buyer|shopper|guest|person"
        rf"|subscriber|listener|viewer|reader|player|student|household|critic|rater|profile){_ID}",
        rf"session{_ID}",
    ],
    "item": [
        r"(item|movie|film|product|book|song|track|artist|game|i) ?(id)?|isbn|asin",
        rf"{_QUALIFIER}(item|prod(uct)?|sku|stock(?= ?\w)|article|isbn|asin|ean|upc|movie|film|book"
        r"|song|track|artist|album|game|video|show|anime|joke|page|content|course|recipe|business"
        rf"|place|restaurant|hotel|listing|app){_ID}",
    ],
    "rating": [
        r"rating|score|stars|overall|rate|value",
        r"\w+ (rating|score|stars)",
        r"weight|confidence|strength|quantity|qty|units|count|cnt|n|freq(uency)?|times"
        r"|((n|num|total) )?(play|listen|view|click|visit|purchase)(s| ?count)",
    ],
}
# What a log holds besides: neither ids of users or items, nor ratings.
_NO_ROLE = re.compile(
    rf"(.* )?(date|time|datetime|timestamp|ts|day|month|year|price|cost|amount|total|revenue)( .*)?"
    rf"|.* at|(invoice|order|transaction|receipt|basket|line|row|event|review){_ID}"
    r"|id|index|unnamed 0|index level \d+|column 1"
)
_NUMBERED = re.compile(r"(column_)?\d+")
_WITHOUT_RATINGS = " For clicks or purchases, which have no ratings, there is the plugin als."
NUMERIC = "number", "boolean"


def find_roles(
    names: Sequence[str],
    options: RatingOptions,
    has_header: bool,
    needs_values: bool,
    kinds: KindsOf,
) -> dict[str, int]:
    """Find the column of each role. Only without a header are they taken in order."""
    flags = {role: getattr(options, f"{role}_column") for role in _ROLES}
    if flags["rating"] == "none" and "none" not in names:
        if needs_values:
            raise UserError(f"--rating-column none: this job needs ratings.{_WITHOUT_RATINGS}")
        del flags["rating"]
    found = {r: find_column(flag, names, f"--{r}-column") for r, flag in flags.items() if flag}
    if len(set(found.values())) < len(found):
        raise UserError("--user-column, --item-column and --rating-column must all differ")
    free = [column for column in range(len(names)) if column not in found.values()]
    if has_header and options.by_position:
        found, free = named_and_free(names, found)
        found = {role: column for role, column in found.items() if role in flags}
    roles = [role for role in flags if role not in found]
    if has_header and not options.by_position and not all(map(_NUMBERED.fullmatch, names)):
        found |= _by_names(names, free, roles, needs_values, kinds)
    else:
        found |= zip(roles, free, strict=False)
        is_optional = "rating" in roles and "rating" in found and not needs_values
        if is_optional and kinds([found["rating"]])[0] not in NUMERIC:
            del found["rating"]
    if lacking := [role for role in [*_ROLES][: 2 + needs_values] if role not in found]:
        problem = "no column left" if len(found) == len(names) else "no column clearly meant"
        advice = " and ".join(f"--{role}-column" for role in lacking)
        raise UserError(
            f"there is {problem} for the {' or the '.join(lacking)}, among {listing(names)}. "
            f"Pass {advice}.{_WITHOUT_RATINGS * (lacking == ['rating'])}"
        )
    return found


def named_roles(names: Sequence[str], options: RatingOptions) -> set[str]:
    """Find which of user, item and rating have a column that a flag or its own name marks."""
    named = {role for role in _ROLES if _named(role, names, range(len(names))) is not None}
    return named | {role for role in _ROLES if getattr(options, f"{role}_column")}


def _named(role: str, names: Sequence[str], among: Iterable[int]) -> int | None:
    """Find the column whose name says most clearly that it has a role."""
    words = {column: _words(names[column]) for column in among}
    fits = (c for pattern in _ROLES[role] for c in words if re.fullmatch(pattern, words[c]))
    return next(fits, None)


def _words(name: str) -> str:
    """Write a name such as StockCode or stock_code as words in lower case."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def has_no_role(name: str) -> bool:
    """Say whether a column is named like a time, a price or an order's number."""
    return _NO_ROLE.fullmatch(_words(name)) is not None


def _by_names(
    names: Sequence[str], free: list[int], roles: list[str], needs_values: bool, kinds: KindsOf
) -> dict[str, int]:
    """Fill some roles from the `free` columns: by name, or with the only one that could be it."""
    found = {}
    for role in roles:
        if (column := _named(role, names, free)) is not None:
            found[role] = free.pop(free.index(column))
    ids = [role for role in roles if role != "rating" and role not in found]
    lacks_rating = needs_values and "rating" in roles and "rating" not in found
    if not (ids or lacks_rating):
        return found
    # A second name for a role, as an item's title is, says what a column is not.
    free = [column for column in free if not named_roles([names[column]], RatingOptions())]
    free = [column for column in free if not has_no_role(names[column])]
    kind = dict(zip(free, kinds(free), strict=True))
    numeric = [c for c in free if kind[c] in NUMERIC and not _words(names[c]).endswith(" id")]
    if lacks_rating and len(numeric) == 1:
        found["rating"] = numeric[0]
    left = [c for c in free if kind[c] in ("number", "text") and c != found.get("rating")]
    return found | ({ids[0]: left[0]} if len(ids) == len(left) == 1 else {})
