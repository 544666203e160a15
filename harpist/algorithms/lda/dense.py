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
from harpist.kernels.lanes import as_float32, choose_lane, choose_row, lane, prefix_sum
from harpist.kernels.memory import aligned_zeros, padded
from harpist.kernels.random import advance, unit
from harpist.kernels.simd import convert, load, multiply_add, prefetch, splat, store
from harpist.kernels.words import add_at, at, put

BATCH = 32
_TOKENS_A_BATCH = 256  # In a smaller block, batches shrink, so that they never hide much of it.
_NARROW = 256  # Topics.
_TILE_CELLS = 1 << 15  # Of each matrix, so that a tile's rows stay in the level 2 cache.


class _Room(NamedTuple):
    """A thread's own. Alpha is zero in a row's padding, which is therefore never drawn."""

    alpha: np.ndarray
    scale: np.ndarray
    running: np.ndarray  # A row for each token of a batch.


class DenseSampler(Sampler):
    def __init__(self, layout: Layout, lengths: np.ndarray, topics: int, width: int) -> None:
        super().__init__(layout, lengths, topics, width)
        dtype = np.int32 if self.has_long_documents else np.uint16
        self._doc_topic = aligned_zeros((len(lengths), self.width), dtype)
        sizes = self.width, self.width, BATCH * self.width
        self._rooms = [
            _Room(*(aligned_zeros((n,), np.float32) for n in sizes)) for _ in layout.tokens
        ]
        self._vectors = (True,) * (self.width // LANES) if self.width <= _NARROW else ()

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
        if priors is None:
            _count(tokens, _Counts(self._doc_topic, block, totals, ()))
            return block
        counts = _Counts(self._doc_topic, block, totals, self._vectors)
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
    # An item for each vector of a narrow row. A tuple's length is part of its type, so such rows
    # get a kernel of their own, without loops over topics.
    vectors: tuple[bool, ...]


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
    size, width, first = len(tokens.topics), _width(counts), 0
    while first < size:
        count = min(batch, size - first)
        for token in range(first, first + count):
            _change(tokens, token, counts, -1)
        for topic in range(0, width, LANES):
            totals = as_float32(load(counts.totals, topic, LANES))
            store(room.scale, topic, 1.0 / (totals + mass))
        ahead = min(batch, size - first - count)
        for place in range(count):
            _weigh(tokens, first + place, ahead, counts, room, float32(beta), place * width)
        for place in range(count):
            state, last = advance(state), (place + 1) * width - LANES
            sums = load(room.running, last, LANES)
            ends = prefix_sum(sums)
            column, rests = choose_lane(sums, ends, unit(state) * lane(ends, LANES - 1))
            put(tokens.topics, first + place, column)
            store(room.running, last, rests)
        for place in range(count):
            column = at(tokens.topics, first + place)
            rests = load(room.running, (place + 1) * width - LANES, LANES)
            drawn = choose_row(room.running, place * width, width // LANES, column, rests)
            put(tokens.topics, first + place, min(drawn, topics - 1))
        for token in range(first, first + count):
            _change(tokens, token, counts, 1)
        first += count


@helper
def _weigh(
    tokens: Tokens, token: int, ahead: int, counts: _Counts, room: _Room, beta: float, start: int
) -> None:
    """Leave each lane's running sum of the token's weights at room.running[start:]."""
    width = _width(counts)
    document, word = at(tokens.documents, token) * width, at(tokens.rows, token) * width
    for topic in range(0, width, 16):  # A cache line at a time.
        prefetch(counts.word_topic, at(tokens.rows, token + ahead) * width + topic)
    for topic in range(0, width, 32):
        prefetch(counts.doc_topic, at(tokens.documents, token + ahead) * width + topic)
    sums = splat(float32(0), LANES)
    for topic in range(0, width, LANES):
        stored = convert(load(counts.doc_topic, document + topic, LANES), int32)
        in_document = convert(stored, float32) + load(room.alpha, topic, LANES)
        in_word = convert(load(counts.word_topic, word + topic, LANES), float32) + beta
        sums = multiply_add(in_document, in_word * load(room.scale, topic, LANES), sums)
        store(room.running, start + topic, sums)


@helper
def _change(tokens: Tokens, token: int, counts: _Counts, amount: int) -> None:
    width, topic = _width(counts), at(tokens.topics, token)
    add_at(counts.doc_topic, at(tokens.documents, token) * width + topic, amount)
    add_at(counts.word_topic, at(tokens.rows, token) * width + topic, amount)
    add_at(counts.totals, topic, amount)


@helper
def _width(counts: _Counts) -> int:
    return LANES * len(counts.vectors) if len(counts.vectors) else len(counts.totals)
