"""The rules by which earlier releases found the words of a text.

Rules 1 are those of 0.1.0, which stripped all between < and >. Rules 2, of 0.2.0, told tags from
other text. Both kept optional marks, knew no Turkish capitals, and had nouns among the stop words.
"""

from collections.abc import Mapping
from typing import Any

_BEFORE_3 = {"folds_spellings": False}
_SWITCHES = {1: _BEFORE_3 | {"strips_only_tags": False}, 2: _BEFORE_3}


def rules_of_run(options: Mapping[str, Any]) -> int:
    """Find the --text-rules of a run from its stored options. --language came with rules 2."""
    return options.get("text_rules", 2 if "language" in options else 1)


def switches_of(rules: int) -> dict[str, bool]:
    """Return the fields of `Cleaning` in which earlier rules differ from today's."""
    return _SWITCHES.get(rules, {})


def stops_nouns(rules: int) -> bool:
    """Say whether the lists of Stopwords ISO apply whole, with their nouns."""
    return rules < 3


def upgraded_cleaning(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Give stored rules the fields that they lack, with the values that they were made with."""
    return {**_SWITCHES[1], "splits_by_language": False, "languages": [], "phrases": [], **stored}
