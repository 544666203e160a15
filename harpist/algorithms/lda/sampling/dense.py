"""The sampler for few topics: every topic is weighed, a vector at a time.

A token would have to wait for the draw before it. So tokens go through each stage in batches,
which the processor can overlap, and the draws take a token in each lane. The price is that a
token does not see the rest of its batch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import float32, int32
from scipy.sparse import csr_array

from harpist.algorithms.lda.priors import Priors
from harpist.algorithms.lda.sampling.layout import Layout, Tiles, Tokens, Visit, tokens_of
from harpist.algorithms.lda.sampling.sampler import LANES, Sampler, copy_totals, merge_totals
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
from harpist.kernels.threads import spread
from harpist.kernels.words import add_at, at, put

BATCH = 32
_TOKENS_A_BATCH = 256  # In a smaller block, batches shrink, so that they never hide much of it.
_NARROW = 256  # Up to this many topics, a kernel is compiled for the exact width.
_TILE_CELLS = 1 << 15  # A tile has about so many cells of each matrix, to fit the L2 cache.


class _Scratch(NamedTuple):
    """A thread's scratch space, or a row of it for each thread."""

    scale: np.ndarray  # 1 / (n_k + V beta)
    scaled_alpha: np.ndarray
    running: np.ndarray  # A row for each token of a batch: each lane's running sum of weights.
    uniforms: np.ndarray  # A uniform draw for each token of a batch.
    ends: np.ndarray  # lanes x tokens, for a vector of tokens.
    drawn: np.ndarray  # The batch's new topics.


class _Prior(NamedTuple):
    """The priors as the kernel takes them."""

    alpha: np.ndarray  # Zero in a row's padding, so that is never drawn.
    beta: float
    beta_sum: float  # V beta.
    topics: int


class DenseSampler(Sampler[np.ndarray]):
    """Keeps both counts as dense matrices, with each row padded to whole vectors."""

    def __init__(self, layout: Layout, lengths: np.ndarray, topics: int, width: int) -> None:
        super().__init__(layout, lengths, topics, width)
        self._doc_topic = aligned_zeros((len(lengths), width), _count_type(lengths))
        self._word_type = _count_type(layout.frequencies)
        sizes = width, width, BATCH * width, BATCH, LANES * LANES
        floats = [self._for_each_thread(size, np.float32) for size in sizes]
        self._scratches = _Scratch._make([*floats, self._for_each_thread(BATCH, np.int32)])
        self._alpha = aligned_zeros((width,), np.float32)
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
        visit: Visit,
        block: np.ndarray,
        totals: np.ndarray,
        priors: Priors | None,
        seeds: np.ndarray,
    ) -> np.ndarray:
        """Resample the tokens or, without priors, add them to the counts."""
        self._alpha[: self.topics], beta = priors or (0, 0.0)
        prior = _Prior(self._alpha, beta, self.words * beta, self.topics)
        counts = _Counts(self._doc_topic, block, totals, self._vectors)
        if copied := visit.copies.shape[1]:
            block[visit.copies] = before = block[:copied].copy()
        _visit(visit, counts, self._own_totals, self._scratches, prior, priors is not None, seeds)
        if copied:
            changes = (block[visit.copies] - before).sum(axis=0, dtype=block.dtype)
            block[visit.copies], block[:copied] = 0, before + changes
        return block

    def tally_documents(self) -> np.ndarray:
        """Summarise the document-topic counts."""
        return self._tally([self._doc_topic])

    def tally_words(self, blocks: Sequence[np.ndarray]) -> np.ndarray:
        """Summarise some blocks' counts."""
        return self._tally(blocks)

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
    word_topic: np.ndarray  # the words of a slice, or of one of its groups, x width
    totals: np.ndarray  # width
    # An item for each vector of a narrow row. A tuple's length is part of its type, so such rows
    # get a kernel of their own, without loops over topics.
    vectors: tuple[bool, ...]


@kernel
def _visit(
    visit: Visit,
    counts: _Counts,
    own_totals: np.ndarray,
    scratches: _Scratch,
    prior: _Prior,
    is_sampling: bool,
    seeds: np.ndarray,
) -> None:
    """Take each thread's documents through each of the slice's groups of words."""
    for round in range(len(own_totals)):
        given = round, visit, counts, own_totals, scratches, prior, is_sampling, seeds
        spread(visit.team, len(own_totals), _visit_group, given)
        merge_totals(counts.totals, own_totals)


@helper
def _visit_group(
    thread: int,
    round: int,
    visit: Visit,
    whole: _Counts,
    own_totals: np.ndarray,
    scratches: _Scratch,
    prior: _Prior,
    is_sampling: bool,
    seeds: np.ndarray,
) -> None:
    """Resample one thread's tokens of a round, or else count them under their topics."""
    group = (thread + round) % len(own_totals)
    tokens = tokens_of(visit, thread, group)
    words = whole.word_topic[visit.edges[group] : visit.edges[group + 1]]
    totals = own_totals[thread][: len(whole.totals)]
    copy_totals(whole.totals, totals)
    counts = _Counts(whole.doc_topic, words, totals, whole.vectors)
    if not is_sampling:
        for token in range(len(tokens.topics)):
            _change(tokens, token, counts, 1)
        return
    scratch = _Scratch(
        scratches.scale[thread],
        scratches.scaled_alpha[thread],
        scratches.running[thread],
        scratches.uniforms[thread],
        scratches.ends[thread],
        scratches.drawn[thread],
    )
    _resample(tokens, counts, scratch, prior, seeds[thread, group])


@helper
def _resample(
    tokens: Tokens, counts: _Counts, scratch: _Scratch, prior: _Prior, state: int
) -> None:
    """Draw a new topic for each token, a batch at a time. Batches of one are exact Gibbs steps."""
    size, width, first = len(tokens.topics), _width(counts), 0
    batch = min(BATCH, 1 + size // _TOKENS_A_BATCH)
    alpha, beta, beta_sum, topics = prior
    while first < size:
        count = min(batch, size - first)
        for token in range(first, first + count):
            _change(tokens, token, counts, -1)
        for topic in range(0, width, LANES):
            scale = 1.0 / (as_float32(load(counts.totals, topic, LANES)) + beta_sum)
            store(scratch.scale, topic, scale)
            store(scratch.scaled_alpha, topic, scale * load(alpha, topic, LANES))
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
