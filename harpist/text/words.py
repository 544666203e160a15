"""From a piece of text between two spaces to the words that it holds."""

from __future__ import annotations

import functools
import html
import unicodedata
from typing import TYPE_CHECKING

from harpist.io.storage.encoding import decoded
from harpist.text.cleaning import Cleaning, normalised
from harpist.text.markup import HTML_NAMES

if TYPE_CHECKING:
    from regex import Pattern

MAX_WORD_LETTERS = 100  # Anything longer is encoded data.
_PUNCTUATION = b'.,;:!?"()[]*-'  # Around one word, these cannot make it a tag, a URL or an address.


class WordFinder:
    """Applies the cleaning rules, apart from stemming, to one piece of text at a time."""

    def __init__(self, cleaning: Cleaning) -> None:
        self._tokenized, self._keep_digits = cleaning.tokenized, cleaning.keep_digits
        self._min_length, self._stop_words = cleaning.min_length, frozenset(cleaning.stop_words)
        self._tags = HTML_NAMES if cleaning.strips_only_tags else "[a-z]+"

    def words(self, piece: bytes) -> list[str]:
        """Return the piece's words. Its ASCII letters must be in lower case already."""
        bare = piece if self._tokenized or b"www." in piece else piece.strip(_PUNCTUATION)
        if bare.isalpha():  # In ASCII, as most are.
            found = [bare.decode()]
        else:
            text = normalised(decoded(piece) if self._tokenized else html.unescape(decoded(piece)))
            found = (
                text.split()
                if self._tokenized
                else _pattern("word").findall(_pattern("noise", self._tags).sub(" ", text))
            )
            found = [word for word in found if self._is_wordlike(word)]
        return [
            word
            for word in found
            if word not in self._stop_words and self._has_allowed_length(word)
        ]

    def _is_wordlike(self, word: str) -> bool:
        """Tell whether it has a letter or digit, and digits only if those are kept."""
        has_digits = any(map(str.isnumeric, word)) and not word.isalpha()
        return any(map(str.isalnum, word)) and (self._keep_digits or not has_digits)

    def _has_allowed_length(self, word: str) -> bool:
        """Tell whether the word is neither too short nor too long."""
        # One Chinese, Japanese or Korean character may be a whole word.
        is_long_enough = (
            len(word) >= self._min_length or unicodedata.east_asian_width(word[0]) == "W"
        )
        return is_long_enough and len(word) <= MAX_WORD_LETTERS


@functools.cache
def _pattern(name: str, tags: str = "") -> Pattern:
    """Compile the pattern for a word, or for the noise that is removed first, with these tags."""
    import regex  # Python's own takes the vowel signs of Hindi for the ends of words.

    patterns = {
        "word": r"[\p{L}\p{N}](?:[\p{L}\p{M}\p{N}]|[_\u200c\u200d](?=[\p{L}\p{M}\p{N}]))*",
        # A tag that was escaped, a URL, a mail address, a negated verb, a clitic.
        "noise": rf"</[a-z]+/?>|<(?:{tags})/?>"
        r"|(?:(?<![a-z])[a-z]{2,9}://|\bwww\.)\S*|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+"
        r"|\b[a-z]{2,6}n['\u2019]t\b|(?<=\w)['\u2019](?:s|d|m|re|ve|ll)\b",
    }
    return regex.compile(patterns[name])
