"""What a column's name says about it."""

import re
from enum import Enum, auto

_PEOPLE = "account|client|cust|customer|emp|employee|member|passenger|patient|person|student|user"
_THINGS = (
    f"{_PEOPLE}|case|contract|invoice|item|loan|order|phone|policy|product|record|row|serial|"
    "session|ticket|transaction"
)
_AMOUNTS = (
    "age|amount|balance|cost|count|cycle|date|day|depth|distance|dose|epoch|feature|hour|income|"
    "input|iteration|length|level|minute|month|per|period|population|price|quantity|quarter|rank|"
    "revenue|round|salary|sale|score|second|size|step|temperature|time|timestamp|total|ts|value|"
    "volume|week|weight|year"
)
_NO_IDS = "a?cid|aid|[a-z]*(paid|valid|oid|rid|uid|mid|pid|gid|lid|said|laid|bid|vid)|kid"

# These match a name's words, in lower case and joined by spaces.
_AMOUNT = re.compile(rf"[a-z]\d*|(.* )?({_AMOUNTS})s?( .*)?")
_ENDS_IN_ID = re.compile(r"(?!.* per )(.* )?(id|uuid|guid|identifier)\d*")
_HAS_ID = re.compile(rf"(.* )?id( .*)?|({_THINGS})id|(?!({_NO_IDS})$)[a-z]+id")
_POSTCODE = re.compile(r"(.* )?(zip\d?|plz|postal|(zip|post|postal) ?code)")
_CODE = re.compile(
    rf"(.* )?(no|nr|key|code|ref|sku|ssn|isbn|#)|({_THINGS}) ?(no|num|number)|.*nummer"
)
_MAY_BE_ID = re.compile(rf"(.* )?number|(row )?(index|idx)|{_THINGS}")
_PERSON = re.compile(rf"(.* )?({_PEOPLE}) ?(id|no|nr|key|code|number)?")


class Meaning(Enum):
    """What a name calls its column."""

    ID = auto()  # An id if its values differ, and otherwise a code.
    CODE = auto()  # The same, but only many cells can show that they differ.
    POSTCODE = auto()  # A code, however much they differ.
    MAYBE_ID = auto()  # An id if many cells differ, and otherwise nothing.
    AMOUNT = auto()  # Never an id or a code.
    NOTHING = auto()


def meaning_of(name: str) -> Meaning:
    """Tell what a name such as CustomerID, zip or sales_num calls its column."""
    words = _words_of(name)
    patterns = [
        (_ENDS_IN_ID, Meaning.ID),
        (_AMOUNT, Meaning.AMOUNT),
        (_HAS_ID, Meaning.ID),
        (_POSTCODE, Meaning.POSTCODE),
        (_CODE, Meaning.CODE),
        (_MAY_BE_ID, Meaning.MAYBE_ID),
    ]
    return next((meaning for it, meaning in patterns if it.fullmatch(words)), Meaning.NOTHING)


def names_a_person(name: str) -> bool:
    """Say whether a column tells whose row it is, as customer_id does."""
    return bool(_PERSON.fullmatch(_words_of(name)))


def _words_of(name: str) -> str:
    """Split a name into words in lower case."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
