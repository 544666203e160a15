"""The sampler for few topics: every topic is weighed, a vector at a time.

A token would have to wait for the draw before it. So tokens go through each stage in batches,
which the processor can overlap, and the draws take a token in each lane. The price is that a
token does not see the rest of its batch.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int32
from scipy.sparse import csr_array

from harpist.algorithms.lda.priors import Priors
from harpist.algorithms.lda.sampling.layout import Layout, Tiles, Tokens
from harpist.algorithms.lda.sampling.sampler import LANES, Sampler
from harpist.kernels import helper, kernel
from harpist.kernels.lanes import as_float32, lane_numbers, transpose
from harpist.kernels.memory import aligned_zeros, padded
from harpist.kernels.random import advance, unit
from harpist.kernels.simd import (
    Vector,
    cells_a_line,
    convert,
    gather,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
    where,
)
from harpist.kernels.words import add_at, at, put

BATCH = 32
_TOKENS_A_BATCH = 256  # In a smaller block, batches shrink, so that they never hide much of it.
_NARROW = 256  # Up to this many topics, a kernel is compiled for the exact width.
_TILE_CELLS = 1 << 15  # A tile has about so many cells of each matrix, to fit the L2 cache.


class _Scratch(NamedTuple):
    """One thread's scratch space. Alpha is zero in a row's padding, so that is never drawn."""

    alpha: np.ndarray
    scale: np.ndarray  # 1 / (n_k + V beta)
    scaled_alpha: np.ndarray
    running: np.ndarray  # A row for each token of a batch: each lane's running sum of weights.
    uniforms: np.ndarray  # A uniform draw for each token of a batch.
    ends: np.ndarray  # lanes x tokens, for a vector of tokens.
    drawn: np.ndarray  # The batch's new topics.

    @staticmethod
    def of(width: int) -> "_Scratch":
        """Allocate it for rows of this padded width."""
        sizes = width, width, width, BATCH * width, BATCH, LANES * LANES
        floats = [aligned_zeros((size,), np.float32) for size in sizes]
        return _Scratch._make([*floats, aligned_zeros((BATCH,), np.int32)])


class DenseSampler(Sampler[np.ndarray]):
    """Keeps both counts as dense matrices, with each row padded to whole vectors."""

    def __init__(self, layout: Layout, lengths: np.ndarray, topics: int, width: int) -> None:
        super().__init__(layout, lengths, topics, width)
        self._doc_topic = aligned_zeros((len(lengths), width), _count_type(lengths))
        self._word_type = _count_type(layout.frequencies)
        self._scratches = [_Scratch.of(width) for _ in layout.tokens]
        self._vectors = (True,) * (self.width // LANES) if self.width <= _NARROW else ()

    @staticmethod
    def tiles(topics: int) -> Tiles:
        """Return shuffled tiles whose rows fit in the cache."""
        rows = max(64, _TILE_CELLS // padded(topics, LANES))
        return Tiles(documents=2 * rows, words=rows, are_shuffled=True)

    @staticmethod
    def row_bytes(sizes: np.ndarray, topics: int) -> tuple[float, float]:
        """Return the bytes of these rows, which is the same for documents and words."""
        size = len(sizes) * padded(topics, LANES) * _count_type(sizes).itemsize
        return size, size

    def clear(self) -> None:
        """Set the documents' counts to zero."""
        self._doc_topic[:] = 0

    def empty(self, words: int) -> np.ndarray:
        """Make a matrix of zeros with a row for each word."""
        return aligned_zeros((words, self.width), self._word_type)

    def block_of(self, counts: csr_array) -> np.ndarray:
        """Make a matrix of these counts."""
        block, cells = self.empty(counts.shape[0]), counts.tocoo()
        block[cells.row, cells.col] = cells.data
        return block

    def visit(
        self,
        thread: int,
        tokens: Tokens,
        block: np.ndarray,
        totals: np.ndarray,
        priors: Priors | None,
        seed: int,
    ) -> np.ndarray:
        """Resample the tokens or, without priors, add them to the counts."""
        if priors is None:
            _count(tokens, _Counts(self._doc_topic, block, totals, ()))
            return block
        counts = _Counts(self._doc_topic, block, totals, self._vectors)
        scratch = self._scratches[thread]
        batch = min(BATCH, 1 + len(tokens.topics) // _TOKENS_A_BATCH)
        scratch.alpha[: self.topics] = priors.alpha
        _resample(
            tokens, counts, scratch, self.topics, priors.beta, self.words * priors.beta, batch, seed
        )
        return block

    def tally_documents(self) -> np.ndarray:
        """Summarise the document-topic counts."""
        return self._tally(self._doc_topic)

    def tally_words(self, block: np.ndarray) -> np.ndarray:
        """Summarise a block's counts."""
        return self._tally(block)

    def doc_topic(self) -> csr_array:
        """Return the document-topic counts as a CSR array."""
        return self.word_topic(self._doc_topic)

    def word_topic(self, block: np.ndarray) -> csr_array:
        """Return a block's counts as a CSR array."""
        cells = np.flatnonzero(block != 0)
        offsets = np.searchsorted(cells, np.arange(len(block) + 1) * self.width)
        arrays = (
            block.reshape(-1)[cells].astype(np.int32),
            (cells % self.width).astype(np.int32),
            offsets,
        )
        return csr_array(arrays, shape=(len(block), self.topics))


def _count_type(sizes: np.ndarray) -> np.dtype:
    """Choose the type of the counts in rows of so many tokens. 16 bits halve the traffic."""
    return np.dtype(np.uint16 if sizes.max(initial=0) < 2**16 else np.int32)


class _Counts(NamedTuple):
    """The three counts that a token's topic is part of."""

    doc_topic: np.ndarray  # documents x width
    word_topic: np.ndarray  # the group's words x width
    totals: np.ndarray  # width
    # An item for each vector of a narrow row. A tuple's length is part of its type, so such rows
    # get a kernel of their own, without loops over topics.
    vectors: tuple[bool, ...]


@kernel
def _count(tokens: Tokens, counts: _Counts) -> None:
    """Add the tokens to the counts, under the topics that they have."""
    for token in range(len(tokens.topics)):
        _change(tokens, token, counts, 1)


@kernel
def _resample(
    tokens: Tokens,
    counts: _Counts,
    scratch: _Scratch,
    topics: int,
    beta: float,
    beta_sum: float,
    batch: int,
    state: int,
) -> None:
    """Draw a new topic for each token, a batch at a time.

    `beta_sum` is V beta. With batches of one, this is the exact Gibbs sampler.
    """
    size, width, first = len(tokens.topics), _width(counts), 0
    while first < size:
        count = min(batch, size - first)
        for token in range(first, first + count):
            _change(tokens, token, counts, -1)
        for topic in range(0, width, LANES):
            scale = 1.0 / (as_float32(load(counts.totals, topic, LANES)) + beta_sum)
            store(scratch.scale, topic, scale)
            store(scratch.scaled_alpha, topic, scale * load(scratch.alpha, topic, LANES))
        ahead = min(batch, size - first - count)
        for place in range(count):
            _weigh(tokens, first + place, ahead, counts, scratch, float32(beta), place * width)
            state = advance(state)
            put(scratch.uniforms, place, unit(state))
        for place in range(0, count, LANES):
            drawn = _draw(scratch, place, width)
            store(scratch.drawn, place, where(drawn < topics, drawn, topics - 1))
        for place in range(count):
            put(tokens.topics, first + place, at(scratch.drawn, place))
            _change(tokens, first + place, counts, 1)
        first += count


@helper
def _weigh(
    tokens: Tokens,
    token: int,
    ahead: int,
    counts: _Counts,
    scratch: _Scratch,
    beta: float,
    start: int,
) -> None:
    """Write each lane's running sum of the token's weights to scratch.running[start:]."""
    width = _width(counts)
    document, word = at(tokens.documents, token) * width, at(tokens.rows, token) * width
    _fetch_row(counts.doc_topic, at(tokens.documents, token + ahead) * width, width)
    _fetch_row(counts.word_topic, at(tokens.rows, token + ahead) * width, width)
    sums = splat(float32(0), LANES)
    for topic in range(0, width, LANES):
        scale = load(scratch.scale, topic, LANES)
        alpha = load(scratch.scaled_alpha, topic, LANES)
        in_document = multiply_add(_as_floats(counts.doc_topic, document + topic), scale, alpha)
        sums = multiply_add(in_document, _as_floats(counts.word_topic, word + topic) + beta, sums)
        store(scratch.running, start + topic, sums)


@helper
def _draw(scratch: _Scratch, first: int, width: int) -> Vector:
    """Draw the topics of a vector of tokens: first a lane of each one's row, then a vector in it.

    Rounding may give a topic in the row's padding.
    """
    transpose(scratch.running, (first + 1) * width - LANES, width, scratch.ends, LANES)
    total = splat(float32(0), LANES)
    for lane in range(LANES):
        total += load(scratch.ends, lane * LANES, LANES)
        store(scratch.ends, lane * LANES, total)
    target = total * load(scratch.uniforms, first, LANES)
    drawn, before = splat(int32(0), LANES), splat(float32(0), LANES)
    for lane in range(LANES - 1):
        end = load(scratch.ends, lane * LANES, LANES)
        drawn = where(end <= target, lane + 1, drawn)
        before = where(end <= target, end, before)
    # Gathers are slow, so the vector is found by bisection, with as few of them as can be.
    rows, rest = (lane_numbers(LANES) + first) * width - LANES, target - before
    last, step = drawn + (width - LANES), LANES
    while 2 * step < width:
        step *= 2
    while LANES <= step < width:
        tried = where(drawn + step < last, drawn + step, last)
        drawn = where(gather(scratch.running, rows + tried, float32) <= rest, tried, drawn)
        step //= 2
    return drawn


@helper
def _fetch_row(matrix: np.ndarray, start: int, width: int) -> None:
    """Prefetch a row of counts into the cache."""
    for topic in range(0, width, cells_a_line(matrix)):
        prefetch(matrix, start + topic)


@helper
def _as_floats(matrix: np.ndarray, start: int) -> Vector:
    """Load a vector of counts as float32."""
    return convert(convert(load(matrix, start, LANES), int32), float32)


@helper
def _change(tokens: Tokens, token: int, counts: _Counts, amount: int) -> None:
    """Add `amount` to the three counts of a token's topic."""
    width, topic = _width(counts), at(tokens.topics, token)
    add_at(counts.doc_topic, at(tokens.documents, token) * width + topic, amount)
    add_at(counts.word_topic, at(tokens.rows, token) * width + topic, amount)
    add_at(counts.totals, topic, amount)


@helper
def _width(counts: _Counts) -> int:
    """Return a row's padded width, which is a compile-time constant for narrow rows."""
    return LANES * len(counts.vectors) if len(counts.vectors) else len(counts.totals)
