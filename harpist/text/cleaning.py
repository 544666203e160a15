"""The rules that decide which words a text has."""

from __future__ import annotations

import functools
import unicodedata
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

from harpist.errors import UserError
from harpist.io.storage.encoding import whole_text
from harpist.io.storage.file import File
from harpist.runtime.result import Result
from harpist.text.options import CorpusOptions
from harpist.text.stop_words import ENGLISH

if TYPE_CHECKING:
    from Stemmer import Stemmer


@dataclass(frozen=True)
class Cleaning:
    """The cleaning options, as a model stores them: with its stop words listed in full."""

    tokenized: bool
    stop_words: list[str]
    min_length: int
    keep_digits: bool
    stem: str | None
    lemmas: str | None
    spacy_model: str
    # The rules that 0.1.0 stored lack this, and strip whatever lies between < and >.
    strips_only_tags: bool = False

    @staticmethod
    def of(options: CorpusOptions) -> Cleaning:
        """Take the rules from the user's options, reading any file of stop words."""
        stop_words = {"english": ENGLISH, "none": frozenset[str]()}.get(options.stop_words)
        if stop_words is None:
            lines = read_lines(options.stop_words, "--stop-words", options.encoding)
            stop_words = frozenset(" ".join(lines).replace(",", " ").split())
        names = [field.name for field in fields(Cleaning) if field.name != "strips_only_tags"]
        given = {name: getattr(options, name) for name in names}
        given["stop_words"] = sorted(
            {*map(normalised, stop_words.union(options.extra_stop_words or ()))}
        )
        given["stem"] = None if options.stem == "none" else options.stem
        return Cleaning(**given, strips_only_tags=True)

    @staticmethod
    def saved_in(result: Result) -> Cleaning | None:
        """Return the rules that a result stored, or None if it was made from ready counts."""
        return Cleaning(**result["pipeline"]) if result["pipeline"] else None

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
    lines = whole_text(raw, encoding).encode().rstrip().splitlines()  # Only at CR and LF.
    return [line.decode().strip() for line in lines]


def normalised(text: str) -> str:
    """Put text in Unicode's form NFKC and in lower case, without soft hyphens."""
    return unicodedata.normalize("NFKC", text).lower().replace("\u00ad", "")  # A soft hyphen.
