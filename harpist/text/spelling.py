"""Spellings of one thing: a word's normal form, and ids or labels such as 7.0 and 7."""

import re
import unicodedata
from collections.abc import Iterable

_NUMBER = re.compile(r"\+?0*(\d+)(?:[.,]0*)?")
_SHOWN_LENGTH = 60
_OPTIONAL = re.compile(
    r"[\u0640\u064b-\u0652\u0656-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed]"  # Arabic.
    r"|[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7]"  # Hebrew points.
    r"|(?<=[\u0430-\u045f])\u0301"  # Stress in Cyrillic.
    r"|(?<=i)\u0307"  # What lower case leaves of the dot of a Turkish capital.
)
_CAPITAL_I = re.compile(rb"(<[^<>]{0,2000}>|&\w{1,10};)|I")
_DOTLESS_I = "\u0131".encode()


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


def folded(text: str) -> str:
    """Like `normalised`, but also drop the marks that writers of a script may leave out."""
    if text.isascii():
        return text.lower()
    text = _OPTIONAL.sub("", normalised(text))
    # NFKC splits the Thai and Lao vowel AM, and dictionaries know only the whole one.
    return text.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")


def with_dotless_i(text: bytes) -> bytes:
    """Put each I outside tags and entities in Turkish lower case."""
    text = text.replace("I\u0307".encode(), b"i")
    return _CAPITAL_I.sub(lambda found: found[1] or _DOTLESS_I, text)
