"""Counts the words of texts. Python sees each distinct piece of text once; kernels do the rest."""

from array import array
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from harpist.kernels.interner import Interner
from harpist.text.cleaning import Cleaning
from harpist.text.splitting.kernels import count_words, split_pieces
from harpist.text.splitting.markup import without_false_tags
from harpist.text.splitting.words import WordFinder

_MOST_PIECES = 1 << 21  # The cache is emptied past this, as URLs and the like are ever new.


class WordCounter:
    """Turns texts into counts, caching the words of each piece of text between two spaces.

    It counts all words, as what to drop may depend on them. If it `keeps_order`, a row has an entry
    of 1 for each token in turn.
    """

    def __init__(self, cleaning: Cleaning, keeps_order: bool = False) -> None:
        self._keeps_order = keeps_order
        self.words: dict[str, int] = {}  # Each word's column, in the order that they were met.
        self.cleaning, self._lemmatizer = cleaning, None
        self._finder = WordFinder(cleaning)
        self._forget_pieces()
        if cleaning.lemmas:
            from harpist.text.splitting.lemmas import Lemmatizer

            self._lemmatizer = Lemmatizer(
                cleaning.spacy_model, nouns_only=cleaning.lemmas == "nouns"
            )

    def __call__(self, texts: list[bytes]) -> csr_array:
        """Return a row of counts for each text, with a column for each word met so far."""
        if self.cleaning.strips_only_tags and not self.cleaning.tokenized:
            texts = list(map(without_false_tags, texts))
        if self._lemmatizer:
            texts = self._lemmatizer(texts)
        if self.cleaning.is_turkish:
            texts = list(map(self.cleaning.cased, texts))
        data = np.frombuffer(bytearray(b" ").join([*texts, b" " * 8]), np.uint8)
        ends = np.cumsum([len(text) + 1 for text in texts]) - 1
        bounds = np.empty((len(data) // 2, 2), np.int32)
        firsts = np.empty(len(texts) + 1, np.int64)
        split_pieces(data, ends, not self.cleaning.tokenized, bounds, firsts)
        pieces = self._number(data, bounds[: firsts[-1]])

        starts = np.frombuffer(self._starts, np.int32)
        piece_words = np.frombuffer(self._piece_words, np.int32)
        sizes = starts[1:].take(pieces) - starts.take(pieces)
        if self._keeps_order:
            ends = np.concatenate([[0], sizes.cumsum()]).astype(np.int32)
            tokens = piece_words[np.repeat(starts[pieces] - ends[:-1], sizes) + np.arange(ends[-1])]
            shape = len(texts), len(self.words)
            return csr_array((np.ones(len(tokens), np.int32), tokens, ends[firsts]), shape)
        capacity = int(sizes.sum()) + 1
        offsets = np.zeros(len(texts) + 1, np.int32)
        words, counts = np.empty((2, capacity), np.int32)
        places = np.zeros(len(self.words), np.int32)
        count_words(pieces, firsts, starts, piece_words, places, offsets, words, counts)
        arrays = counts[: offsets[-1]].copy(), words[: offsets[-1]].copy(), offsets
        return csr_array(arrays, shape=(len(texts), len(self.words)))

    @property
    def remembered(self) -> int:
        """How many words and pieces of text it holds."""
        return len(self.words) + len(self._pieces)

    def words_from(self, column: int) -> list[str]:
        """List the words of this column and the later ones."""
        return [*islice(reversed(self.words), len(self.words) - column)][::-1]

    def forget(self) -> None:
        """Start afresh, with no word known."""
        self.words = {}
        self._forget_pieces()

    def _number(self, data: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """Return each piece's number, after finding the words of those that are new."""
        if len(self._pieces) > _MOST_PIECES:
            self._forget_pieces()
        known, words = len(self._pieces), self.words
        pieces = self._pieces.number(data, bounds)
        for piece in self._pieces.texts(known):
            for word in self._finder.words(piece):
                self._piece_words.append(words.setdefault(word, len(words)))
            self._starts.append(len(self._piece_words))
        return pieces

    def _forget_pieces(self) -> None:
        """Empty the cache of pieces. The words keep their columns."""
        self._pieces, self._starts, self._piece_words = Interner(), array("i", [0]), array("i")
