"""The rules that decide which words a text has."""

from __future__ import annotations

import functools
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from harpist.errors import UserError
from harpist.io.migrations import text as earlier
from harpist.io.storage.encoding import whole_text
from harpist.io.storage.file import File
from harpist.runtime.result import Result
from harpist.text.languages import NAMES, codes_in, given_languages, stop_words_of
from harpist.text.options import CorpusOptions
from harpist.text.spelling import folded, normalised, with_dotless_i

if TYPE_CHECKING:
    from Stemmer import Stemmer

_NAME_WITH_DIGITS = re.compile(r"[^\W\d_]{1,10}\d{1,4}[^\W\d_]{0,4}|[1-9][dg]")  # mp3, log4j, 3d
_BORROWED = frozenset(["the", "of", "and"])  # English names bring these into every language.


@dataclass(frozen=True)
class Cleaning:
    """The cleaning options, as a model stores them: with its stop words listed in full."""

    tokenized: bool
    stop_words: list[str]
    min_length: int
    keep_digits: bool | None
    stem: str | None
    lemmas: str | None
    spacy_model: str
    splits_by_language: bool  # Whether scripts without spaces are split, and C++ is a word.
    languages: list[str]
    phrases: list[str]  # Each is two words, and a space between.
    strips_only_tags: bool = True  # Otherwise whatever lies between < and > is stripped.
    folds_spellings: bool = True  # Whether optional marks go, and Turkish has its own capitals.

    @staticmethod
    def of(options: CorpusOptions, languages: Sequence[str] = ()) -> Cleaning:
        """Take the rules from the user's options, for a collection in these `languages`."""
        languages = given_languages(options.language) or list(languages)
        stop_words = _stop_words(options, languages).union(options.extra_stop_words or ())
        cleaning = Cleaning(
            options.tokenized,
            [],
            options.min_length,
            options.keep_digits,
            _stemmer_name(options.stem, languages),
            options.lemmas,
            options.spacy_model,
            splits_by_language=options.language.lower() != "none",
            languages=languages,
            phrases=[],
            **earlier.switches_of(options.text_rules),
        )
        cleaning.stems([])  # An unknown stemmer is better refused before reading.
        spelled = (cleaning.spelled(cleaning.cased(word.encode()).decode()) for word in stop_words)
        return replace(cleaning, stop_words=sorted({*spelled}))

    @staticmethod
    def saved_in(result: Result) -> Cleaning | None:
        """Return the rules that a result stored, or None if it was made from ready counts."""
        stored = result["pipeline"]
        return Cleaning(**earlier.upgraded_cleaning(stored)) if stored else None

    @property
    def is_turkish(self) -> bool:
        """Whether the lower case of I is the dotless one."""
        return self.folds_spellings and self.languages[:1] == ["tr"]

    def cased(self, text: bytes) -> bytes:
        """Put those capitals in lower case for which the usual way would be wrong."""
        return with_dotless_i(text) if self.is_turkish else text

    def spelled(self, text: str) -> str:
        """Give a text the one spelling in which words are compared."""
        return folded(text) if self.folds_spellings else normalised(text)

    def rule_against(self, word: str) -> str | None:
        """Name the rule that drops a word, or return None if it is kept."""
        if word in self._stop_words:
            return "as stop words"
        if not (word.isalpha() or self.keep_digits) and any(map(str.isnumeric, word)):
            is_name = self.keep_digits is None and _NAME_WITH_DIGITS.fullmatch(word)
            if not is_name:
                return "for holding digits (--keep-digits)"
        # One Chinese, Japanese or Korean character may be a whole word.
        if len(word) < self.min_length and unicodedata.east_asian_width(word[0]) != "W":
            return f"by --min-length {self.min_length}"
        return None

    @functools.cached_property
    def _stop_words(self) -> frozenset[str]:
        """The stop words, as a set."""
        return frozenset(self.stop_words)

    def stems(self, words: list[str]) -> list[str]:
        """Return each word's stem, or the words themselves if there is no stemming."""
        return self._stemmer.stemWords(words) if self.stem else words

    @functools.cached_property
    def _stemmer(self) -> Stemmer:
        """The Snowball stemmer that `stem` names."""
        import Stemmer

        try:
            return Stemmer.Stemmer(self.stem, 0)  # No cache: each distinct word comes once.
        except KeyError:
            known = ", ".join(Stemmer.algorithms())
            raise UserError(f"--stem must be one of {known}, not {self.stem!r}") from None


def _stop_words(options: CorpusOptions, languages: list[str]) -> frozenset[str]:
    """Find the words that --stop-words names. A file wins over a language of its name."""
    name = options.stop_words
    if name in ("auto", "english", "none"):
        codes: list[str] | None = {"auto": languages or ["en"], "english": ["en"]}.get(name, [])
    else:
        codes = None if os.path.isfile(name) else codes_in(name)
    if codes is not None:
        borrowed = _BORROWED if name == "auto" else frozenset()
        with_nouns = earlier.stops_nouns(options.text_rules)
        return borrowed.union(*(stop_words_of(code, with_nouns) for code in codes))
    try:
        lines = read_lines(name, "--stop-words", options.encoding)
    except UserError as error:
        known = f". Nor is it a language: {', '.join(sorted(NAMES.values()))}." * name.isalpha()
        raise UserError(f"{error}{known}") from error
    return frozenset(" ".join(lines).replace(",", " ").split())


def _stemmer_name(name: str | None, languages: list[str]) -> str | None:
    """Resolve --stem. For auto, it is the stemmer of the first language, if that has one."""
    if name != "auto":
        return None if name == "none" else name
    import Stemmer

    language = NAMES[languages[0] if languages else "en"].replace("english", "porter")
    return language if language in Stemmer.algorithms() else None


def read_lines(path: Path | str, flag: str, encoding: str | None = None) -> list[str]:
    """Read a user's list of words or ids, which has one on each line.

    Args:
        path: The file's path or URL.
        flag: The flag that named the file, for errors.
        encoding: The user's `--encoding`. It applies only if the file is not UTF-8.

    Returns:
        The lines, without white space at their ends.
    """
    try:
        with File.at(path).open() as stream:
            raw = stream.read()
    except UserError as error:
        raise UserError(f"{flag}: {error}") from error
    lines = (
        whole_text(raw, encoding, f"{flag}: {path}").encode().rstrip().splitlines()
    )  # Only at CR and LF.
    return [line.decode().strip() for line in lines]
