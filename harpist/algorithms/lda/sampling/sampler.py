"""What the two samplers have in common."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numba import int64

from harpist.algorithms.lda.priors import Priors
from harpist.algorithms.lda.sampling.layout import Layout, Tiles, Tokens
from harpist.kernels import helper, kernel
from harpist.kernels.simd import REGISTER_BYTES
from harpist.kernels.words import add_at, at, put

LANES = REGISTER_BYTES // 4
TOPIC_BITS, TOPIC_MASK = 16, 0xFFFF  # A packed entry is a count above a topic.
_COMMON = 32  # Counts below this are tallied in a histogram; the few others are listed.


class Sampler(ABC):
    """Holds this worker's document-topic counts, and knows the form of a block of the model.

    A token's topic k is drawn with weight (n_dk + alpha_k) (n_wk + beta) / (n_k + V beta), where
    none of the three counts includes the token itself.
    """

    def __init__(self, layout: Layout, lengths: np.ndarray, topics: int, width: int) -> None:
        self.topics, self.width, self.words = topics, width, len(layout.owners)

    @staticmethod
    @abstractmethod
    def tiles(topics: int) -> Tiles: ...

    @staticmethod
    @abstractmethod
    def row_bytes(sizes: np.ndarray, topics: int) -> tuple[float, float]:
        """The memory of rows with these numbers of tokens: if they are documents, and if words."""

    @abstractmethod
    def clear(self) -> None:
        """Set the documents' counts to zero."""

    @abstractmethod
    def empty(self, words: int) -> Any:
        """A block of the model without counts."""

    @abstractmethod
    def visit(
        self,
        thread: int,
        tokens: Tokens,
        block: Any,
        totals: np.ndarray,
        priors: Priors | None,
        seed: Any,
    ) -> Any:
        """Resample the tokens or, without priors, add them to the counts. Returns the block."""

    @abstractmethod
    def tally_documents(self) -> np.ndarray: ...

    @abstractmethod
    def tally_words(self, block: Any) -> np.ndarray: ...

    @abstractmethod
    def doc_topic(self) -> Any:
        """As a SciPy CSR array of int32, like `word_topic`."""

    @abstractmethod
    def word_topic(self, block: Any) -> Any: ...

    def state_of(self, tokens: Tokens) -> np.ndarray:
        """A row a token, which starts with its topic."""
        return tokens.topics[:, None]

    def restore(self, tokens: Tokens, state: np.ndarray) -> None:  # noqa: B027
        """After the tokens have been counted."""

    def _tally(self, cells: np.ndarray) -> np.ndarray:
        """Three rows: a topic, a count above zero, and how many cells have them.

        The cells are a matrix with a column a topic, or else packed entries.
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
    size, (rows, width) = 0, cells.shape
    for row in range(rows):
        for topic in range(width):
            size = _tally_one(topic, at(cells, row * width + topic), common, rare, size)
    return size


@kernel
def _tally_packed(cells: np.ndarray, common: np.ndarray, rare: np.ndarray) -> int:
    size = 0
    for cell in cells:
        size = _tally_one(int64(cell) & TOPIC_MASK, int64(cell) >> TOPIC_BITS, common, rare, size)
    return size


@helper
def _tally_one(topic: int, count: int, common: np.ndarray, rare: np.ndarray, size: int) -> int:
    if count < _COMMON:
        add_at(common, topic * _COMMON + count, 1)
        return size
    put(rare, size, count << TOPIC_BITS | topic)
    return size + 1
