"""From a piece of text between two spaces to the words that it holds."""

from __future__ import annotations

import functools
import html
import re
from typing import TYPE_CHECKING

from harpist.text.cleaning import Cleaning
from harpist.text.splitting.kernels import MAX_WORD_LETTERS
from harpist.text.splitting.markup import HTML_NAMES

if TYPE_CHECKING:
    from regex import Pattern

# Thai, Lao, Burmese, Khmer, the kana and the Chinese characters.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


class WordFinder:
    """Splits one piece of text at a time into words, before any is dropped or stemmed."""

    def __init__(self, cleaning: Cleaning) -> None:
        self._tokenized, self._by_language = cleaning.tokenized, cleaning.splits_by_language
        self._spelled = cleaning.spelled
        self._tags = HTML_NAMES if cleaning.strips_only_tags else "[a-z]+"

    def words(self, piece: bytes) -> list[str]:
        """Return the piece's words. `split_plain_pieces` must find the same in a plain one."""
        if self._tokenized:
            found = [w for w in self._spelled(piece.decode()).split() if any(map(str.isalnum, w))]
        else:
            text = _pattern("noise", self._tags).sub(
                " ", self._spelled(html.unescape(piece.decode()))
            )
            found = _pattern("name" if self._by_language else "word").findall(text)
            if self._by_language and _UNSPACED.search(text):
                found = [word for run in found for word in _segments(run)]
        return [word for word in found if len(word) <= MAX_WORD_LETTERS]


def _segments(run: str) -> list[str]:
    """Split a run of letters by ICU's dictionaries, if its script has no spaces."""
    from icu4py.breakers import WordBreaker

    if not _UNSPACED.search(run):
        return [run]
    return [word for word in WordBreaker(run, "en") if any(map(str.isalnum, word))]


@functools.cache
def _pattern(name: str, tags: str = "") -> Pattern:
    """Compile the pattern for a word, or for the noise that is removed first, with these tags."""
    import regex  # Python's own takes the vowel signs of Hindi for the ends of words.

    word = r"[\p{L}\p{N}](?:[\p{L}\p{M}\p{N}]|[_\u200c\u200d](?=[\p{L}\p{M}\p{N}]))*"
    patterns = {
        "word": word,
        "name": rf"[a-z]{{1,10}}\+\+(?![a-z+])|[a-z]#(?![a-z#])|{word}",  # Also c++ and c#.
        # A tag that was escaped, a URL, a mail address, a negated verb, a clitic.
        "noise": rf"</[a-z]+/?>|<(?:{tags})/?>"
        r"|(?:(?<![a-z])[a-z]{2,9}://|\bwww\.)\S*|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+"
        r"|\b[a-z]{2,6}n['\u2019]t\b|(?<=\w)['\u2019](?:s|d|m|re|ve|ll)\b",
    }
    return regex.compile(patterns[name])
