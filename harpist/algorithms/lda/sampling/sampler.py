"""What the two samplers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numba import int64
from scipy.sparse import csr_array

from harpist.algorithms.lda.priors import Priors
from harpist.algorithms.lda.sampling.layout import Layout, Tiles, Tokens, Visit
from harpist.kernels import helper, kernel
from harpist.kernels.memory import aligned_zeros, padded
from harpist.kernels.simd import REGISTER_BYTES
from harpist.kernels.words import add_at, at, put

LANES = REGISTER_BYTES // 4
TOPIC_BITS, TOPIC_MASK = 16, 0xFFFF  # A packed entry is count << TOPIC_BITS | topic.
_COMMON = 32  # Counts below this are tallied in a histogram; the few others are listed.
_FEWEST_CELLS = 1 << 16  # That a thread tallies.
_APART = 32  # Threads' rows are padded to so many cells, so that they share no cache line.


class SparseBlock(NamedTuple):
    """A slice's counts above zero. Row r is entries[offsets[r] : offsets[r + 1]]."""

    offsets: np.ndarray
    entries: np.ndarray  # Packed.


Block = np.ndarray | SparseBlock  # The word-topic counts of one slice.
OwnBlock = TypeVar("OwnBlock", bound=Block)


class Sampler(ABC, Generic[OwnBlock]):
    """Holds this worker's document-topic counts, and knows the form of a block of the model.

    A token's topic k is drawn with weight (n_dk + alpha_k) (n_wk + beta) / (n_k + V beta), where
    none of the three counts includes the token itself.
    """

    def __init__(self, layout: Layout, lengths: np.ndarray, topics: int, width: int) -> None:
        self.topics, self.width, self.words = topics, width, len(layout.owners)
        self._threads, self._pool = layout.threads, layout.pool
        self._own_totals = self._for_each_thread(width, np.int64)

    @staticmethod
    @abstractmethod
    def tiles(topics: int) -> Tiles:
        """Return the tiling in which this sampler wants its tokens."""

    @staticmethod
    @abstractmethod
    def row_bytes(sizes: np.ndarray, topics: int) -> tuple[float, float]:
        """Return the bytes of rows with these numbers of tokens, as documents and as words."""

    @abstractmethod
    def clear(self) -> None:
        """Set the documents' counts to zero."""

    @abstractmethod
    def empty(self, words: int) -> OwnBlock:
        """Make a block of the model for this many words, with all counts zero."""

    @abstractmethod
    def block_of(self, counts: csr_array) -> OwnBlock:
        """Make a block of the model that holds these counts, which have a row for each word."""

    @abstractmethod
    def visit(
        self,
        visit: Visit,
        block: OwnBlock,
        totals: np.ndarray,
        priors: Priors | None,
        seeds: np.ndarray,
    ) -> OwnBlock:
        """Resample the tokens of a slice or, without priors, add them to the counts.

        `seeds` has a uint64 for each thread and group. `totals` changes in place, and the changed
        block is returned. Between visits, only the first copy of a word's row has counts.
        """

    @abstractmethod
    def tally_documents(self) -> np.ndarray:
        """Summarise the document-topic counts, as `Tally.in_documents`."""

    @abstractmethod
    def tally_words(self, blocks: Sequence[OwnBlock]) -> np.ndarray:
        """Summarise some blocks' counts in the same way."""

    @abstractmethod
    def doc_topic(self) -> csr_array:
        """Return the document-topic counts, as int32."""

    @abstractmethod
    def word_topic(self, block: OwnBlock) -> csr_array:
        """Return a block's word-topic counts, as int32."""

    def state_of(self, tokens: Tokens) -> np.ndarray:
        """Return what a checkpoint needs of each token: a row that starts with its topic."""
        return tokens.topics[:, None]

    def restore(self, tokens: Tokens, state: np.ndarray) -> None:
        """Apply the rest of what `state_of` returned, once the tokens have been counted."""

    def _for_each_thread(self, size: int, kind: type) -> np.ndarray:
        """Make a row of at least so many zeros for each thread."""
        return aligned_zeros((self._threads, padded(size, _APART)), kind)

    def _tally(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Return three rows: a topic, a count above zero, and how many cells have both.

        Each array is a matrix with a column for each topic, or else packed entries.
        """

        def work(thread: int, _: object) -> tuple[np.ndarray, list[np.ndarray]]:
            common, listed = np.zeros((self.width + 1, _COMMON), np.int32), []
            for array in arrays:
                cells = array[len(array) * thread // threads : len(array) * (thread + 1) // threads]
                rare = np.empty(cells.size, np.int64)
                size = (_tally_matrix if cells.ndim == 2 else _tally_packed)(cells, common, rare)
                listed.append(rare[:size].copy())
            return common, listed

        threads = min(self._threads, 1 + sum(array.size for array in arrays) // _FEWEST_CELLS)
        commons, listed = zip(*self._pool.each(work, range(threads)), strict=True)
        common = np.sum(commons, axis=0)
        rare = np.concatenate([np.empty(0, np.int64), *(a for each in listed for a in each)])
        rare, times = np.unique(rare, return_counts=True)
        topics, counts = np.nonzero(common[:, 1:])
        frequent = topics, counts + 1, common[topics, counts + 1]
        return np.hstack([frequent, (rare & TOPIC_MASK, rare >> TOPIC_BITS, times)])


@helper
def copy_totals(totals: np.ndarray, own: np.ndarray) -> None:
    """Start a thread's round with the topics' totals in its own row."""
    for topic in range(len(totals)):
        put(own, topic, at(totals, topic))


@helper
def merge_totals(totals: np.ndarray, own: np.ndarray) -> None:
    """End a round by adding every thread's changes to the topics' totals."""
    for topic in range(len(totals)):
        put(totals, topic, at(totals, topic) * (1 - len(own)))
    for row in own:
        for topic in range(len(totals)):
            add_at(totals, topic, at(row, topic))


@kernel
def _tally_matrix(cells: np.ndarray, common: np.ndarray, rare: np.ndarray) -> int:
    """Tally a matrix with a column for each topic. Returns how much of `rare` is filled."""
    size, (rows, width) = 0, cells.shape
    for row in range(rows):
        for topic in range(width):
            size = _tally_one(topic, at(cells, row * width + topic), common, rare, size)
    return size


@kernel
def _tally_packed(cells: np.ndarray, common: np.ndarray, rare: np.ndarray) -> int:
    """Tally packed entries. Returns how much of `rare` is filled."""
    size = 0
    for cell in cells:
        size = _tally_one(int64(cell) & TOPIC_MASK, int64(cell) >> TOPIC_BITS, common, rare, size)
    return size


@helper
def _tally_one(topic: int, count: int, common: np.ndarray, rare: np.ndarray, size: int) -> int:
    """Add a small count to the histogram, or a large one to `rare`. Returns its new size."""
    if count < _COMMON:
        add_at(common, topic * _COMMON + count, 1)
        return size
    put(rare, size, count << TOPIC_BITS | topic)
    return size + 1
