"""From the words that were counted to the terms that are kept: dropping, stemming and joining."""

from collections import Counter
from collections.abc import Sequence
from itertools import repeat

import numpy as np
from scipy.sparse import csr_array

from harpist.text import phrases
from harpist.text.cleaning import Cleaning
from harpist.text.counts.passes import renumbered, sort_rows

StemCounts = Counter[tuple[str, str]]  # For each stem and word, how often the word gave that stem.


class Terms:
    """What the cleaning rules make of each word that a counter met.

    Attributes:
        terms: For each word its stem or itself, or None if it is dropped.
        dropped: For each rule that dropped words, the positions of those.
    """

    def __init__(self, words: list[str], cleaning: Cleaning, in_order: bool = False) -> None:
        self._words = words
        self._may_repeat = in_order  # A row of a counter that keeps order repeats its columns.
        self.dropped: dict[str, list[int]] = {}
        kept: list[int] = []
        for position, rule in enumerate(map(cleaning.rule_against, words)):
            (self.dropped.setdefault(rule, []) if rule else kept).append(position)
        self.terms: list[str | None] = [None] * len(words)
        for position, stem in zip(kept, cleaning.stems([words[n] for n in kept]), strict=True):
            self.terms[position] = stem or words[position]

    def origins(self, occurrences: np.ndarray) -> StemCounts:
        """Count how often each word gave its stem."""
        found = zip(self.terms, self._words, occurrences.tolist(), strict=True)
        return Counter({(stem, word): count for stem, word, count in found if stem})

    def counts(
        self, counted: csr_array, joined: Sequence[str] = (), threads: int = 1
    ) -> tuple[csr_array, list[str]]:
        """Turn a counter's rows into counts of terms, and return those with each column's term."""
        terms = self.terms
        if joined:
            counted, terms = phrases.joined(counted, terms, joined)
        distinct = list(dict.fromkeys(filter(None, terms)))
        counts = renumbered(counted, places_in(distinct, terms), len(distinct), threads)
        if self._may_repeat or len(distinct) < len(terms) - terms.count(None):
            sort_rows(counts, threads)
            counts.sum_duplicates()
        return counts, distinct


def places_in(vocabulary: Sequence[str], words: Sequence[str | None]) -> np.ndarray:
    """Find each word's first place in a vocabulary, or -1."""
    ids: dict[str | None, int] = dict(
        zip(vocabulary[::-1], range(len(vocabulary))[::-1], strict=True)
    )
    return np.fromiter(map(ids.get, words, repeat(-1)), np.int32, len(words))
