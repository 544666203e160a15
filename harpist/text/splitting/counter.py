"""Counts the words of texts. Python sees only unusual pieces of text, and each of those once."""

import threading
from array import array

import numpy as np
from scipy.sparse import csr_array

from harpist.io.parsing.cells import Cells
from harpist.kernels.interner import Interner
from harpist.text.cleaning import Cleaning
from harpist.text.splitting.kernels import count_words, split_pieces, split_plain_pieces
from harpist.text.splitting.markup import without_false_tags
from harpist.text.splitting.words import WordFinder

_MOST_PIECES = 1 << 21  # The cache is emptied past this, as URLs and the like are ever new.


class WordCounter:
    """Turns texts into counts, caching the words of each piece of text between two spaces.

    It counts all words, as what to drop may depend on them. If it `keeps_order`, a row has an entry
    of 1 for each token in turn. Several threads may call it, and the order of the columns then
    depends on their timing.
    """

    def __init__(self, cleaning: Cleaning, keeps_order: bool = False) -> None:
        self._keeps_order, self._lock = keeps_order, threading.Lock()
        self.cleaning, self._lemmatizer = cleaning, None
        self._finder = WordFinder(cleaning)
        self.forget()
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
            with self._lock:
                texts = self._lemmatizer(texts)
        if self.cleaning.is_turkish:
            texts = list(map(self.cleaning.cased, texts))
        data = np.frombuffer(bytearray(b" ").join([*texts, b" " * 8]), np.uint8)
        ends = np.cumsum([len(text) + 1 for text in texts]) - 1
        bounds = np.empty((len(data) // 2, 2), np.int64)
        firsts = np.empty(len(texts) + 1, np.int64)
        split_pieces(data, ends, not self.cleaning.tokenized, bounds, firsts)
        distinct = Interner()
        pieces = distinct.number(data, bounds[: firsts[-1]])
        with self._lock:
            starts, piece_words = self._words_of(*distinct.bounded())
            shape = len(texts), len(self.words)

        sizes = starts[1:].take(pieces) - starts.take(pieces)
        if self._keeps_order:
            ends, tokens = _runs(piece_words, starts.take(pieces), sizes)
            return csr_array((np.ones(len(tokens), np.int32), tokens, ends[firsts]), shape)
        capacity = int(sizes.sum()) + 1
        offsets = np.zeros(len(texts) + 1, np.int32)
        words, counts = np.empty((2, capacity), np.int32)
        places = np.zeros(shape[1], np.int32)
        count_words(pieces, firsts, starts, piece_words, places, offsets, words, counts)
        arrays = counts[: offsets[-1]].copy(), words[: offsets[-1]].copy(), offsets
        return csr_array(arrays, shape)

    @property
    def remembered(self) -> int:
        """How many words and pieces of text it holds. A long piece counts as several."""
        return len(self.words) + len(self._pieces) + self._learnt_bytes // 64

    def forget(self) -> None:
        """Start afresh, with no word known."""
        self.words: list[str] = []  # That of each column.
        self._columns, self._learnt_bytes = Interner(), 0
        self._forget_pieces()

    def _words_of(self, data: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where each of these pieces' words start in a list of columns, and that list."""
        if len(self._pieces) > _MOST_PIECES:
            self._forget_pieces()
        known = len(self._pieces)
        numbers = self._pieces.number(data, bounds)
        if len(self._pieces) > known:
            self._learn(data, bounds[numbers >= known])
        edges = np.frombuffer(self._starts, np.int32)
        starts, stops = edges.take(numbers), edges[1:].take(numbers)
        return _runs(np.frombuffer(self._piece_words, np.int32), starts, stops - starts)

    def _learn(self, data: np.ndarray, bounds: np.ndarray) -> None:
        """Find the words of new pieces, and give the new words their columns."""
        self._learnt_bytes += int(np.diff(bounds).sum())
        sizes = np.empty(len(bounds), np.int64)
        plain = np.empty((len(data) // 2, 2), np.int64)
        count = split_plain_pieces(data, bounds, not self.cleaning.tokenized, sizes, plain)
        others, raw = sizes < 0, data.tobytes()
        found = [self._finder.words(raw[start:stop]) for start, stop in bounds[others].tolist()]
        sizes[others] = [*map(len, found)]
        cells = Cells.of_texts([word for words in found for word in words])
        is_other = np.repeat(others, sizes)
        words = np.empty((len(is_other), 2), np.int64)
        words[~is_other], words[is_other] = plain[:count], cells.bounds + len(data)

        columns = self._columns.number(np.concatenate([data, cells.data]), words)
        self._starts.frombytes((self._starts[-1] + sizes.cumsum()).astype(np.int32).tobytes())
        self._piece_words.frombytes(columns.tobytes())
        self.words += Cells(*self._columns.bounded(len(self.words))).texts()

    def _forget_pieces(self) -> None:
        """Empty the cache of pieces. The words keep their columns."""
        self._pieces, self._starts, self._piece_words = Interner(), array("i", [0]), array("i")


def _runs(
    values: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Join runs of values. Returns the edges of the runs in the result, and the result."""
    ends = np.concatenate([[0], sizes.cumsum()]).astype(np.int32)
    return ends, values[np.repeat(starts - ends[:-1], sizes) + np.arange(ends[-1])]
