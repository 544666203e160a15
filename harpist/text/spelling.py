"""Spellings of one thing: a word's normal form, and ids or labels such as 7.0 and 7."""

import re
import unicodedata
from collections.abc import Iterable

_NUMBER = re.compile(r"\+?0*(\d+)(?:[.,]0*)?")
_SHOWN_LENGTH = 60


def respelled(unknown: Iterable[str], known: Iterable[str]) -> tuple[str, str] | None:
    """Find an unknown text and a known one that differ only in spelling.

    Letter case, outer spaces, quotes and full stops, and a whole number's idle zeros do not count.

    Args:
        unknown: Ids or labels that a model has not seen.
        known: Those that it has.

    Returns:
        The first such pair in order, or None.
    """
    suspects = {_plain(text): text for text in sorted(unknown, reverse=True)}
    pairs = ((suspects[key], text) for text in known if (key := _plain(text)) in suspects)
    return min(pairs, default=None)


def quoted(text: object) -> str:
    """Spell an id or a label for a message, cut short if it is long.

    Args:
        text: The id or label.

    Returns:
        Its `repr`.
    """
    is_long = isinstance(text, str) and len(text) > _SHOWN_LENGTH
    return repr(f"{str(text)[:_SHOWN_LENGTH]}..." if is_long else text)


def _plain(text: str) -> str:
    """Drop letter case, outer spaces, quotes and full stops, and a whole number's idle zeros."""
    text = text.strip(" \t\u00a0\"'").rstrip(".").casefold()
    return number[1] if len(text) <= _SHOWN_LENGTH and (number := _NUMBER.fullmatch(text)) else text


def normalised(text: str) -> str:
    """Put text in Unicode's form NFKC and in lower case, without soft hyphens."""
    return unicodedata.normalize("NFKC", text).lower().replace("\u00ad", "")  # A soft hyphen.
