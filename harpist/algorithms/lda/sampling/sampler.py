"""What the two samplers have in common."""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numba import int64
from scipy.sparse import csr_array

from harpist.algorithms.lda.priors import Priors
from harpist.algorithms.lda.sampling.layout import Layout, Tiles, Tokens
from harpist.kernels import helper, kernel
from harpist.kernels.simd import REGISTER_BYTES
from harpist.kernels.words import add_at, at, put

LANES = REGISTER_BYTES // 4
TOPIC_BITS, TOPIC_MASK = 16, 0xFFFF  # A packed entry is count << TOPIC_BITS | topic.
_COMMON = 32  # Counts below this are tallied in a histogram; the few others are listed.


class SparseBlock(NamedTuple):
    """A group of words' counts above zero. Row r is entries[offsets[r] : offsets[r + 1]]."""

    offsets: np.ndarray
    entries: np.ndarray  # Packed.


Block = np.ndarray | SparseBlock  # The word-topic counts of one group of words.
OwnBlock = TypeVar("OwnBlock", bound=Block)


class Sampler(ABC, Generic[OwnBlock]):
    """Holds this worker's document-topic counts, and knows the form of a block of the model.

    A token's topic k is drawn with weight (n_dk + alpha_k) (n_wk + beta) / (n_k + V beta), where
    none of the three counts includes the token itself.
    """

    def __init__(self, layout: Layout, lengths: np.ndarray, topics: int, width: int) -> None:
        self.topics, self.width, self.words = topics, width, len(layout.owners)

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
        thread: int,
        tokens: Tokens,
        block: OwnBlock,
        totals: np.ndarray,
        priors: Priors | None,
        seed: int,
    ) -> OwnBlock:
        """Resample the tokens or, without priors, add them to the counts.

        `seed` is a uint64. `totals` changes in place, and the changed block is returned.
        """

    @abstractmethod
    def tally_documents(self) -> np.ndarray:
        """Summarise the document-topic counts, as `Tally.in_documents`."""

    @abstractmethod
    def tally_words(self, block: OwnBlock) -> np.ndarray:
        """Summarise a block's counts, as `Tally.in_words`."""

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

    def _tally(self, cells: np.ndarray) -> np.ndarray:
        """Return three rows: a topic, a count above zero, and how many cells have both.

        The cells are a matrix with a column for each topic, or else packed entries.
        """
        common = np.zeros((self.width + 1, _COMMON), np.int32)
        rare = np.empty(cells.size, np.int64)
        rare = rare[: (_tally_matrix if cells.ndim == 2 else _tally_packed)(cells, common, rare)]
        rare.sort()  # So that sums over them do not depend on the order of entries.
        topics, counts = np.nonzero(common[:, 1:])
        listed = rare & TOPIC_MASK, rare >> TOPIC_BITS, np.ones_like(rare)
        return np.hstack([(topics, counts + 1, common[topics, counts + 1]), listed])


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
