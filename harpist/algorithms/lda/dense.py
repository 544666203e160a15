"""The sampler for few topics: every topic is weighed, a vector at a time.

A token would have to wait for the draw before it. So tokens go through each stage in batches,
which the processor can overlap, at the price that a token does not see the rest of its batch.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int32
from scipy.sparse import csr_array

from harpist.algorithms.lda.layout import Layout, Tiles, Tokens
from harpist.algorithms.lda.priors import Priors
from harpist.algorithms.lda.sampler import LANES, Sampler
from harpist.kernels import helper, kernel
from harpist.kernels.lanes import lane, locate, prefix_sum
from harpist.kernels.memory import aligned_zeros, padded
from harpist.kernels.random import advance, unit
from harpist.kernels.simd import convert, load, multiply_add, prefetch, splat, store
from harpist.kernels.words import add_at, at, put

BATCH = 16
_TOKENS_A_BATCH = 256  # In a smaller block, batches shrink, so that they never hide much of it.
_TILE_CELLS = 1 << 16  # Of each matrix, so that a tile's rows stay in the level 2 cache.


class _Room(NamedTuple):
    """A thread's own. Each array has a cell a topic, and zeros in the padding."""

    alpha: np.ndarray
    scale: np.ndarray
    running: np.ndarray


class DenseSampler(Sampler):
    def __init__(self, layout: Layout, lengths: np.ndarray, topics: int) -> None:
        super().__init__(layout, lengths, topics)
        dtype = np.int32 if self.has_long_documents else np.uint16
        self._doc_topic = aligned_zeros((len(lengths), self.width), dtype)
        self._rooms = [_Room(*aligned_zeros((3, self.width), np.float32)) for _ in layout.tokens]

    @staticmethod
    def tiles(topics: int) -> Tiles:
        rows = max(64, _TILE_CELLS // padded(topics, LANES))
        return Tiles(documents=2 * rows, words=rows, are_shuffled=True)

    @staticmethod
    def row_bytes(sizes: np.ndarray, topics: int) -> tuple[float, float]:
        cells = len(sizes) * padded(topics, LANES)
        return 2.0 * cells, 4.0 * cells

    def clear(self) -> None:
        self._doc_topic[:] = 0

    def empty(self, words: int) -> np.ndarray:
        return aligned_zeros((words, self.width), np.int32)

    def visit(
        self,
        thread: int,
        tokens: Tokens,
        block: Any,
        totals: np.ndarray,
        priors: Priors | None,
        seed: Any,
    ) -> Any:
        counts = _Counts(self._doc_topic, block, totals)
        if priors is None:
            _count(tokens, counts)
            return block
        room, batch = self._rooms[thread], min(BATCH, 1 + len(tokens.topics) // _TOKENS_A_BATCH)
        room.alpha[: self.topics] = priors.alpha
        _resample(
            tokens, counts, room, self.topics, priors.beta, self.words * priors.beta, batch, seed
        )
        return block

    def tally_documents(self) -> np.ndarray:
        return self._tally(self._doc_topic)

    def tally_words(self, block: Any) -> np.ndarray:
        return self._tally(block)

    def doc_topic(self) -> Any:
        return self.word_topic(self._doc_topic)

    def word_topic(self, block: Any) -> Any:
        cells = np.flatnonzero(block != 0)
        offsets = np.searchsorted(cells, np.arange(len(block) + 1) * self.width)
        arrays = (
            block.reshape(-1)[cells].astype(np.int32),
            (cells % self.width).astype(np.int32),
            offsets,
        )
        return csr_array(arrays, shape=(len(block), self.topics))


class _Counts(NamedTuple):
    doc_topic: np.ndarray  # documents x width
    word_topic: np.ndarray  # the group's words x width
    totals: np.ndarray  # width


@kernel
def _count(tokens: Tokens, counts: _Counts) -> None:
    for token in range(len(tokens.topics)):
        _change(tokens, token, counts, 1)


@kernel
def _resample(
    tokens: Tokens,
    counts: _Counts,
    room: _Room,
    topics: int,
    beta: float,
    mass: float,
    batch: int,
    state: int,
) -> None:
    """`mass` is V beta. With batches of one, this is the exact Gibbs sampler."""
    size, width = len(tokens.topics), len(counts.totals)
    for first in range(0, size, batch):
        last = min(first + batch, size)
        for token in range(first, last):
            _change(tokens, token, counts, -1)
        for topic in range(0, width, LANES):
            totals = convert(load(counts.totals, topic, LANES), float32)
            store(room.scale, topic, 1.0 / (totals + mass))
        for token in range(first, last):
            state = advance(state)
            ahead = min(token + batch, size - 1)
            drawn = _draw(tokens, token, ahead, counts, room, float32(beta), unit(state))
            put(tokens.topics, token, min(drawn, topics - 1))
        for token in range(first, last):
            _change(tokens, token, counts, 1)


@helper
def _draw(
    tokens: Tokens, token: int, ahead: int, counts: _Counts, room: _Room, beta: float, chance: float
) -> int:
    width = len(counts.totals)
    document, word = at(tokens.documents, token) * width, at(tokens.rows, token) * width
    next_document, next_word = at(tokens.documents, ahead) * width, at(tokens.rows, ahead) * width
    sums = splat(float32(0), LANES)
    for topic in range(0, width, LANES):
        prefetch(counts.doc_topic, next_document + topic)
        prefetch(counts.word_topic, next_word + topic)
        in_document = convert(
            convert(load(counts.doc_topic, document + topic, LANES), int32), float32
        )
        in_word = convert(load(counts.word_topic, word + topic, LANES), float32) + beta
        in_word *= load(room.scale, topic, LANES)
        sums = multiply_add(in_document + load(room.alpha, topic, LANES), in_word, sums)
        store(room.running, topic, sums)
    ends = prefix_sum(sums)
    return locate(room.running, 0, width // LANES, sums, ends, chance * lane(ends, LANES - 1))[0]


@helper
def _change(tokens: Tokens, token: int, counts: _Counts, amount: int) -> None:
    width, topic = len(counts.totals), at(tokens.topics, token)
    add_at(counts.doc_topic, at(tokens.documents, token) * width + topic, amount)
    add_at(counts.word_topic, at(tokens.rows, token) * width + topic, amount)
    add_at(counts.totals, topic, amount)
