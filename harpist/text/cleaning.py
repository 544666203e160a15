"""From a piece of text between two spaces to the words that it holds."""

import functools
import html
import unicodedata
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from harpist.errors import UserError
from harpist.io.storage.file import File
from harpist.runtime.result import Result
from harpist.text.options import CorpusOptions
from harpist.text.stop_words import ENGLISH

MAX_WORD_LETTERS = 100  # Anything longer is encoded data.
_PUNCTUATION = b'.,;:!?"()[]*-'  # Around one word, these cannot make it a tag, a URL or an address.


@dataclass(frozen=True)
class Cleaning:
    """All that decides a text's words. A model stores it, with the stop words spelled out."""

    tokenized: bool
    stop_words: list[str]
    min_length: int
    keep_digits: bool
    stem: str | None
    lemmas: str | None
    spacy_model: str

    @staticmethod
    def of(options: CorpusOptions) -> "Cleaning":
        stopped = {"english": ENGLISH, "none": frozenset[str]()}.get(options.stop_words)
        if stopped is None:
            lines = read_lines(options.stop_words, "--stop-words")
            stopped = frozenset(" ".join(lines).replace(",", " ").split())
        given = {field.name: getattr(options, field.name) for field in fields(Cleaning)}
        given["stop_words"] = sorted({*map(_folded, stopped.union(options.extra_stop_words or ()))})
        given["stem"] = None if options.stem == "none" else options.stem
        return Cleaning(**given)

    @staticmethod
    def saved_in(result: Result) -> "Cleaning | None":
        """The cleaning that a result stored, or None if it was made from ready counts."""
        return Cleaning(**result["pipeline"]) if result["pipeline"] else None

    def stems(self, words: list[str]) -> list[str]:
        return self._stemmer.stemWords(words) if self.stem else words

    def words(self, piece: bytes) -> list[str]:
        """Before stemming. The piece's ASCII letters must be in lower case already."""
        bare = piece if self.tokenized or b"www." in piece else piece.strip(_PUNCTUATION)
        if bare.isalpha():  # In ASCII, as most are.
            found = [bare.decode()]
        else:
            text = _folded(decoded(piece) if self.tokenized else html.unescape(decoded(piece)))
            found = (
                text.split()
                if self.tokenized
                else _pattern("word").findall(_pattern("noise").sub(" ", text))
            )
            found = [word for word in found if self._is_wordlike(word)]
        return [word for word in found if word not in self._stopped and self._fits(word)]

    def _is_wordlike(self, word: str) -> bool:
        has_digits = any(map(str.isnumeric, word)) and not word.isalpha()
        return any(map(str.isalnum, word)) and (self.keep_digits or not has_digits)

    def _fits(self, word: str) -> bool:
        # One Chinese, Japanese or Korean character may be a whole word.
        is_long_enough = (
            len(word) >= self.min_length or unicodedata.east_asian_width(word[0]) == "W"
        )
        return is_long_enough and len(word) <= MAX_WORD_LETTERS

    @functools.cached_property
    def _stopped(self) -> frozenset[str]:
        return frozenset(self.stop_words)

    @functools.cached_property
    def _stemmer(self) -> Any:
        import Stemmer

        try:
            return Stemmer.Stemmer(self.stem, 0)  # No cache: each distinct word comes once.
        except KeyError:
            known = ", ".join(Stemmer.algorithms())
            raise UserError(f"--stem must be one of {known}, not {self.stem!r}") from None


def decoded(raw: bytes) -> str:
    """UTF-8 or else Windows-1252, which holds Latin-1. Each piece decides for itself."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")


def read_lines(path: Path | str, flag: str) -> list[str]:
    try:
        with File.at(path).open() as stream:
            raw = stream.read()
    except UserError as error:
        raise UserError(f"{flag}: {error}") from error
    if raw.startswith((b"\xff\xfe", b"\xfe\xff")):
        raw = raw.decode("utf-16", errors="replace").encode()
    return [
        decoded(line).strip() for line in raw.removeprefix(b"\xef\xbb\xbf").rstrip().splitlines()
    ]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().replace("\u00ad", "")  # A soft hyphen.


@functools.cache
def _pattern(name: str) -> Any:
    import regex  # Python's own takes the vowel signs of Hindi for the ends of words.

    patterns = {
        "word": r"[\p{L}\p{N}](?:[\p{L}\p{M}\p{N}]|[_\u200c\u200d](?=[\p{L}\p{M}\p{N}]))*",
        # A tag that was escaped, a URL, a mail address, a negated verb, a clitic.
        "noise": r"</?[a-z]+/?>|(?:(?<![a-z])[a-z]{2,9}://|\bwww\.)\S*|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+"
        r"|\b[a-z]{2,6}n['\u2019]t\b|(?<=\w)['\u2019](?:s|d|m|re|ve|ll)\b",
    }
    return regex.compile(patterns[name])
