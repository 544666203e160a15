"""Counts new texts as a model's own were, in one process and a few at a time."""

import re
import threading
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, vstack

from harpist.errors import UserError
from harpist.text.cleaning import Cleaning
from harpist.text.counts.passes import renumbered
from harpist.text.options import CorpusOptions
from harpist.text.splitting.counter import WordCounter
from harpist.text.terms import Terms

_REMEMBERED = 1 << 18  # Past so many words or pieces of text, all are forgotten.
# A word that is new takes 500 bytes while it is looked at, so only so many letters are at a time.
_LETTERS = 1 << 19
_PART = re.compile(rf".{{1,{_LETTERS}}}(?!\S)|.{{{_LETTERS}}}", re.DOTALL)


def counter_for(cleaning: Cleaning | None, vocabulary: list[str]) -> WordCounter:
    """Make a counter with a model's rules. A model of ready counts has none, and drops nothing."""
    if cleaning is None and all(word.isdigit() for word in vocabulary):
        raise UserError("the model knows its words only by number, so it needs counts, not text")
    plain = CorpusOptions(language="none", stop_words="none", min_length=1, keep_digits=True)
    # Such a vocabulary was spelled by someone else, and may well hold optional marks.
    rules = cleaning or replace(Cleaning.of(plain), folds_spellings=False)
    return WordCounter(rules, keeps_order=bool(rules.phrases))


class KnownWords:
    """Turns texts into counts over a vocabulary, and remembers what became of each word.

    `with_unknown` adds a last column, for the words that pass the cleaning but are not known.
    """

    def __init__(
        self, vocabulary: list[str], cleaning: Cleaning | None, with_unknown: bool = False
    ) -> None:
        self._counter = counter_for(cleaning, vocabulary)
        self._width = len(vocabulary) + with_unknown
        self._ids: dict[str | None, int] = {w: n for n, w in reversed(list(enumerate(vocabulary)))}
        self._ids[None], self._unknown = -1, len(vocabulary) if with_unknown else -1
        self._places, self._lock = np.empty(0, np.int32), threading.Lock()

    def __call__(self, texts: list[str]) -> csr_array:
        """Return a row of counts for each text."""
        if not texts:
            return csr_array((0, self._width), dtype=np.int32)
        if sum(map(len, texts)) <= _LETTERS:
            return self._counted(texts)
        if len(texts) == 1:
            parts = (self._counted([part[0]]) for part in _PART.finditer(texts[0]))
            return sum(parts, csr_array((1, self._width), dtype=np.int32))
        half = len(texts) // 2
        return vstack([self(texts[:half]), self(texts[half:])], "csr")

    def _counted(self, texts: list[str]) -> csr_array:
        """Count a few texts."""
        with self._lock:
            rules = self._counter.cleaning
            if rules.phrases or self._counter.remembered > _REMEMBERED:
                self._counter.forget()
                self._places = self._places[:0]
            counts = self._counter([text.encode(errors="replace") for text in texts])
            words = self._counter.words[len(self._places) :]
            if rules.phrases:  # What becomes of a word depends on its neighbours.
                counts, terms = Terms(words, rules, in_order=True).counts(counts, rules.phrases)
                return renumbered(counts, self._places_of(terms), self._width)
            if words:
                self._places = np.append(self._places, self._places_of(Terms(words, rules).terms))
            counts = renumbered(counts, self._places, self._width)
        if rules.stem:
            counts.sum_duplicates()
        return counts

    def _places_of(self, terms: list[str] | list[str | None]) -> np.ndarray:
        """Find each term's column, or -1 if it is not counted."""
        return np.array([self._ids.get(term, self._unknown) for term in terms], np.int32)
