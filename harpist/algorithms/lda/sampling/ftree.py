"""The sampler for many topics: F+LDA, word by word, on sparse counts.

With q_k = (n_wk + beta) / (n_k + V beta), a topic's weight is n_dk q_k + alpha_k q_k. The first
part is summed over the document's few topics. The second is the same for all of a word's
tokens, and is kept in a sum tree, of which each move changes two leaves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import float32, int32, int64
from scipy.sparse import csr_array

from harpist.algorithms.lda.priors import Priors
from harpist.algorithms.lda.sampling import sum_tree
from harpist.algorithms.lda.sampling.layout import Layout, Tiles, Tokens, Visit, tokens_of
from harpist.algorithms.lda.sampling.sampler import (
    LANES,
    TOPIC_BITS,
    TOPIC_MASK,
    Sampler,
    SparseBlock,
    copy_totals,
    merge_totals,
)
from harpist.algorithms.lda.sampling.sum_tree import SumTree
from harpist.kernels import helper, kernel
from harpist.kernels.lanes import choose_lane, choose_row, lane, prefix_sum
from harpist.kernels.memory import aligned_zeros, padded
from harpist.kernels.random import advance, below, unit
from harpist.kernels.simd import (
    bits,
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
from harpist.kernels.words import add_at, at, put, trailing_zeros

_ONE = 1 << TOPIC_BITS  # A count of one, in a packed entry.
_AHEAD = 4  # A document's list is prefetched this many tokens early.
_START, _SIZE = 0, 1  # The columns of `spans`.


class _Lists(NamedTuple):
    """Each document's list of topics and counts, as packed entries.

    Document d has entries[start : start + size], where spans[d] is (start, size). Blanks follow up
    to the next multiple of LANES. A blank is topic K with count 0.
    """

    spans: np.ndarray
    entries: np.ndarray


class _Rows(NamedTuple):
    """Words' lists with room to grow. Word r has sizes[r] packed entries from starts[r]."""

    starts: np.ndarray
    sizes: np.ndarray
    entries: np.ndarray


class _Word(NamedTuple):
    """A thread's scratch space for a word, with a cell for each topic, or a row for each thread."""

    counts: np.ndarray  # All zero between words.
    is_listed: np.ndarray
    listed: np.ndarray  # The topics that it has had since its first token.
    factors: np.ndarray  # q, and zero for the blank topic.
    running: np.ndarray  # Each lane's running sum of a document's weights.


class _Model(NamedTuple):
    """The topic totals and the constants that turn counts into weights."""

    totals: np.ndarray
    topics: int
    alpha: np.ndarray  # In the tree's units.
    beta: float
    beta_sum: float  # V beta.
    tree_unit: float  # The weight that 1 stands for in the tree.


class TreeSampler(Sampler[SparseBlock]):
    """Keeps only the counts above zero, as a list for each document and each word."""

    def __init__(self, layout: Layout, lengths: np.ndarray, topics: int, width: int) -> None:
        super().__init__(layout, lengths, topics, width)
        self._capacities = _list_capacities(lengths, topics)
        spans = np.stack(
            [self._capacities.cumsum() - self._capacities, np.zeros_like(lengths)], axis=1
        )
        dtype = np.uint32 if lengths.max(initial=0) < 2**16 - 1 else np.uint64
        self._lists = _Lists(spans, aligned_zeros((int(self._capacities.sum()),), dtype))
        kinds = np.int64, np.uint8, np.int32, np.float32, np.float32
        self._words = _Word._make(self._for_each_thread(width + LANES, kind) for kind in kinds)
        self._trees = sum_tree.empty(layout.threads, topics)

    @staticmethod
    def tiles(topics: int) -> Tiles:
        """Return a tile for each word, so that the tokens are sorted by word."""
        return Tiles(documents=2**31, words=1, are_shuffled=False)

    @staticmethod
    def row_bytes(sizes: np.ndarray, topics: int) -> tuple[float, float]:
        """Return the most bytes that these rows take, as documents and as words."""
        as_documents = _list_capacities(sizes, topics) + 6
        as_words = np.minimum(sizes, topics) + 1
        return 4.0 * as_documents.sum(), 8.0 * as_words.sum()

    def clear(self) -> None:
        """Set the documents' counts to zero."""
        self._lists.spans[:, _SIZE], self._lists.entries[:] = 0, self.topics

    def empty(self, words: int) -> SparseBlock:
        """Make a block in which every word's list is empty."""
        return SparseBlock(np.zeros(words + 1, np.int64), np.empty(0, np.int64))

    def block_of(self, counts: csr_array) -> SparseBlock:
        """Make a block whose lists hold these counts."""
        entries = counts.data.astype(np.int64) << TOPIC_BITS | counts.indices
        return SparseBlock(counts.indptr.astype(np.int64), entries)

    def visit(
        self,
        visit: Visit,
        block: SparseBlock,
        totals: np.ndarray,
        priors: Priors | None,
        seeds: np.ndarray,
    ) -> SparseBlock:
        """Resample the tokens or, without priors, add them to the counts."""
        alpha, beta = priors or Priors(np.ones(self.topics), 1.0)
        tree_unit = alpha.sum() / 2**61  # q is at most 1, so the tree's total fits its integers.
        scaled, betas = (
            np.array(a, np.float32) for a in (alpha / tree_unit, [beta, self.words * beta])
        )
        model = _Model(totals, self.topics, scaled, betas[0], betas[1], tree_unit)
        sources, sizes = block.offsets[:-1].copy(), np.diff(block.offsets)
        if copied := visit.copies.shape[1]:
            sources[visit.copies], sizes[visit.copies] = sources[:copied], sizes[:copied]
        rows = _rows_for(np.minimum(sizes + visit.sizes, self.topics) + 1, sizes)
        _copy_rows(visit, _Rows(sources, sizes, block.entries), rows)
        scratch = self._own_totals, self._words, self._trees
        _visit(visit, self._lists, rows, *scratch, model, priors is not None, seeds)
        if copied:
            _merge_copies(visit.copies, block, rows, np.zeros(self.topics, np.int64))
        packed = _rows_for(sizes, sizes)
        _copy_rows(visit, rows, packed)
        return SparseBlock(packed.starts, packed.entries)

    def state_of(self, tokens: Tokens) -> np.ndarray:
        """Return each token's topic, and that topic's place in its document's list.

        The order of a list decides what a random number draws, so it is saved too.
        """
        places = np.empty_like(tokens.topics)
        _find_places(tokens, self._lists, places)
        return np.stack([tokens.topics, places], axis=1)

    def restore(self, tokens: Tokens, state: np.ndarray) -> None:
        """Put each document's list back into its saved order."""
        if len(state):
            entries, (_, offsets) = self._lists.entries, state.T
            places = self._lists.spans[tokens.documents, _START] + offsets
            entries[places] = tokens.topics
            np.add.at(entries, places, entries.dtype.type(_ONE))

    def tally_documents(self) -> np.ndarray:
        """Summarise the document-topic counts."""
        return self._tally([self._lists.entries])

    def tally_words(self, blocks: Sequence[SparseBlock]) -> np.ndarray:
        """Summarise some blocks' counts."""
        return self._tally([block.entries for block in blocks])

    def doc_topic(self) -> csr_array:
        """Return the document-topic counts as a CSR array."""
        offsets = np.append(0, self._lists.spans[:, _SIZE].cumsum())
        entries = self._lists.entries
        return self.word_topic(SparseBlock(offsets, entries[entries >= _ONE]))

    def word_topic(self, block: SparseBlock) -> csr_array:
        """Return a block's counts as a CSR array."""
        counts = (block.entries >> TOPIC_BITS).astype(np.int32)
        topics = (block.entries & TOPIC_MASK).astype(np.int32)
        return csr_array(
            (counts, topics, block.offsets), shape=(len(block.offsets) - 1, self.topics)
        )


def _list_capacities(lengths: np.ndarray, topics: int) -> np.ndarray:
    """Size each document's list, with a spare entry, as a move adds before it drops."""
    return padded(np.minimum(lengths + 1, topics), LANES)  # type: ignore[return-value]


def _rows_for(capacities: np.ndarray, sizes: np.ndarray) -> _Rows:
    """Make room for lists of at most so many entries."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(capacities, out=starts[1:])
    return _Rows(starts, sizes, np.empty(starts[-1], np.int64))


@kernel
def _copy_rows(visit: Visit, source: _Rows, target: _Rows) -> None:
    """Copy every word's list to its place in other rows."""
    spread(visit.team, len(visit.bounds), _copy_group, (visit.edges, source, target))


@helper
def _copy_group(group: int, edges: np.ndarray, source: _Rows, target: _Rows) -> None:
    """Copy the lists of one group's words."""
    for row in range(edges[group], edges[group + 1]):
        old, new = at(source.starts, row), at(target.starts, row)
        for entry in range(at(source.sizes, row)):
            put(target.entries, new + entry, at(source.entries, old + entry))


@kernel
def _merge_copies(copies: np.ndarray, old: SparseBlock, rows: _Rows, counts: np.ndarray) -> None:
    """Give each word's first copy the changes of all, and empty the others. `counts` is zeros."""
    for word in range(copies.shape[1]):
        for entry in old.entries[old.offsets[word] : old.offsets[word + 1]]:
            add_at(counts, entry & TOPIC_MASK, (entry >> TOPIC_BITS) * (1 - len(copies)))
        for row in copies[:, word]:
            for entry in rows.entries[rows.starts[row] : rows.starts[row] + rows.sizes[row]]:
                add_at(counts, entry & TOPIC_MASK, entry >> TOPIC_BITS)
            rows.sizes[row] = 0
        for topic in range(len(counts)):
            _append(rows, word, topic, at(counts, topic))
            put(counts, topic, 0)


@kernel
def _visit(
    visit: Visit,
    lists: _Lists,
    rows: _Rows,
    own_totals: np.ndarray,
    words: _Word,
    trees: SumTree,
    model: _Model,
    is_sampling: bool,
    seeds: np.ndarray,
) -> None:
    """Take each thread's documents through each of the slice's groups of words."""
    for round in range(len(own_totals)):
        given = round, visit, lists, rows, own_totals, words, trees, model, is_sampling, seeds
        spread(visit.team, len(own_totals), _visit_group, given)
        merge_totals(model.totals, own_totals)


@helper
def _visit_group(
    thread: int,
    round: int,
    visit: Visit,
    lists: _Lists,
    rows: _Rows,
    own_totals: np.ndarray,
    words: _Word,
    trees: SumTree,
    shared: _Model,
    is_sampling: bool,
    seeds: np.ndarray,
) -> None:
    """Go through one thread's tokens of a round, which are sorted by word."""
    group = (thread + round) % len(own_totals)
    tokens, state = tokens_of(visit, thread, group), seeds[thread, group]
    totals, topics, alpha, beta, beta_sum, tree_unit = shared
    copy_totals(totals, own_totals[thread])
    model = _Model(own_totals[thread], topics, alpha, beta, beta_sum, tree_unit)
    word = _Word(
        words.counts[thread],
        words.is_listed[thread],
        words.listed[thread],
        words.factors[thread],
        words.running[thread],
    )
    tree = sum_tree.one_of(trees, thread)
    for topic in range(topics):
        _change(word, tree, model, topic, 0)
    token = 0
    while token < len(tokens.rows):
        in_group, listed = at(tokens.rows, token), 0
        row = visit.edges[group] + in_group
        for entry in range(at(rows.starts, row), at(rows.starts, row) + at(rows.sizes, row)):
            topic = at(rows.entries, entry) & TOPIC_MASK
            listed = _mark_listed(word, listed, topic)
            _change(word, tree, model, topic, at(rows.entries, entry) >> TOPIC_BITS)
        while token < len(tokens.rows) and at(tokens.rows, token) == in_group:
            _fetch_ahead(tokens, token, lists)
            document, topic = at(tokens.documents, token), int64(at(tokens.topics, token))
            if is_sampling:
                add_at(model.totals, topic, -1)
                _change(word, tree, model, topic, -1)
                state = advance(state)
                topic = _move(lists, document, topic, word, tree, model, state)
                state = advance(state)
                put(tokens.topics, token, topic)
            else:
                _add(lists, document, topic)
            listed = _mark_listed(word, listed, topic)
            add_at(model.totals, topic, 1)
            _change(word, tree, model, topic, 1)
            token += 1
        put(rows.sizes, row, 0)
        for place in range(listed):
            topic = at(word.listed, place)
            count = at(word.counts, topic)
            _append(rows, row, topic, count)
            put(word.is_listed, topic, 0)
            _change(word, tree, model, topic, -count)


@helper
def _append(rows: _Rows, row: int, topic: int, count: int) -> None:
    """Add a topic to a word's list, unless its count is zero. It needs a spare entry."""
    put(rows.entries, at(rows.starts, row) + at(rows.sizes, row), count << TOPIC_BITS | topic)
    add_at(rows.sizes, row, count > 0)


@kernel
def _find_places(tokens: Tokens, lists: _Lists, places: np.ndarray) -> None:
    """Find where each token's topic lies in its document's list."""
    for token, topic in enumerate(tokens.topics):
        start, offset = _start(lists, at(tokens.documents, token)), 0
        while not bits(load(lists.entries, start + offset, LANES) & TOPIC_MASK == topic):
            offset += LANES
        found = bits(load(lists.entries, start + offset, LANES) & TOPIC_MASK == topic)
        put(places, token, offset + trailing_zeros(found))


@helper
def _move(
    lists: _Lists,
    document: int,
    old: int,
    word: _Word,
    tree: SumTree,
    model: _Model,
    state: int,
) -> int:
    """Draw a topic for a token whose word and total no longer count it, and move its document."""
    start, size, topics = _start(lists, document), _size(lists, document), model.topics
    sums, own = splat(float32(0), LANES), 0
    for offset in range(0, size, LANES):
        entries = load(lists.entries, start + offset, LANES)
        listed = convert(entries & TOPIC_MASK, int32)
        counts = convert(entries >> TOPIC_BITS, int32)
        is_own = listed == old
        own += (offset + trailing_zeros(bits(is_own))) * (bits(is_own) != 0)
        counts = convert(where(is_own, counts - 1, counts), float32)
        sums = multiply_add(counts, gather(word.factors, listed, float32), sums)
        store(word.running, offset, sums)
    ends = prefix_sum(sums)
    in_document = lane(ends, LANES - 1)
    target = unit(state) * (in_document + float32(sum_tree.total(tree) * model.tree_unit))
    if target < in_document:
        column, rests = choose_lane(sums, ends, target)
        place = choose_row(word.running, 0, (size + LANES - 1) // LANES, column, rests)
        place = start + min(place, size - 1)
        new = int64(at(lists.entries, place)) & TOPIC_MASK
        add_at(lists.entries, place, _ONE)
    else:
        new = min(sum_tree.find(tree, below(advance(state), sum_tree.total(tree))), topics - 1)
        size = _add(lists, document, new)

    add_at(lists.entries, start + own, -_ONE)
    is_gone = int64(at(lists.entries, start + own)) < _ONE  # Then the last entry takes its place.
    last = at(lists.entries, start + size - 1)
    put(lists.entries, start + (own if is_gone else size - 1), last)
    put(lists.entries, start + size - 1, topics if is_gone else int64(last))
    _set_size(lists, document, size - is_gone)
    return new


@helper
def _add(lists: _Lists, document: int, topic: int) -> int:
    """Count one more token of a topic. Returns the size of the document's list."""
    start, size = _start(lists, document), _size(lists, document)
    place = size
    for offset in range(0, size, LANES):
        found = bits(load(lists.entries, start + offset, LANES) & TOPIC_MASK == topic)
        place = offset + trailing_zeros(found) if found else place
    count = int64(at(lists.entries, start + place)) >> TOPIC_BITS
    put(lists.entries, start + place, (count + 1) << TOPIC_BITS | topic)
    size += place == size
    _set_size(lists, document, size)
    return size


@helper
def _change(word: _Word, tree: SumTree, model: _Model, topic: int, amount: int) -> None:
    """Add `amount` to the word's count of a topic, and update its factor and its leaf.

    The topic's total must be up to date already.
    """
    count = at(word.counts, topic) + amount
    put(word.counts, topic, count)
    total = max(at(model.totals, topic), count)  # Others' moves reach the word before the total.
    factor = (float32(count) + model.beta) / (float32(total) + model.beta_sum)
    put(word.factors, topic, factor)
    sum_tree.set_leaf(tree, topic, int64(factor * at(model.alpha, topic)))


@helper
def _mark_listed(word: _Word, listed: int, topic: int) -> int:
    """Add a topic to the word's list unless it is there, and return the list's length."""
    put(word.listed, listed, topic)
    is_new = at(word.is_listed, topic) == 0
    put(word.is_listed, topic, 1)
    return listed + is_new


@helper
def _start(lists: _Lists, document: int) -> int:
    """Return where the document's list starts in `entries`."""
    return at(lists.spans, 2 * document + _START)


@helper
def _size(lists: _Lists, document: int) -> int:
    """Return how many topics the document's list holds."""
    return at(lists.spans, 2 * document + _SIZE)


@helper
def _set_size(lists: _Lists, document: int, size: int) -> None:
    """Record how many topics the document's list holds."""
    put(lists.spans, 2 * document + _SIZE, size)


@helper
def _fetch_ahead(tokens: Tokens, token: int, lists: _Lists) -> None:
    """Prefetch the lists of the documents that the next few tokens belong to."""
    last = len(tokens.documents) - 1
    prefetch(lists.spans, 2 * at(tokens.documents, min(token + 2 * _AHEAD, last)))
    document = at(tokens.documents, min(token + _AHEAD, last))
    start = _start(lists, document)
    for offset in range(0, _size(lists, document), 16):
        prefetch(lists.entries, start + offset)
