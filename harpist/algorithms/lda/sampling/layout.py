"""Arranges the words in groups, and this worker's tokens in the order of sampling."""

from typing import NamedTuple

import numpy as np

from harpist import Corpus, Job
from harpist.kernels import kernel
from harpist.kernels.dealing import cut_by_weight, deal_by_weight
from harpist.kernels.random import advance, below, seeds
from harpist.kernels.threads import ThreadPool
from harpist.kernels.words import add_at, at, put

# One slice is sampled while the other travels, and room for a third is needed as it arrives.
SLICES_A_WORKER = 2


class Tokens(NamedTuple):
    """The tokens of one thread's documents and one group's words."""

    rows: np.ndarray  # The row of each token's word, within its group.
    documents: np.ndarray
    topics: np.ndarray


class Tiles(NamedTuple):
    """The size of a tile, whose tokens are sampled together: so many documents by so many words."""

    documents: int
    words: int
    are_shuffled: bool


class Slices(NamedTuple):
    """How the words are cut into the parts of the model that travel between workers."""

    of_words: np.ndarray  # Each word's slice.
    homes: np.ndarray  # The worker that holds each slice between sweeps.

    @staticmethod
    def even(job: Job, frequencies: np.ndarray) -> "Slices":
        """Make slices with equally many words and about equally many tokens."""
        per_worker = SLICES_A_WORKER if job.size > 1 else 1
        homes = np.arange(job.size * per_worker) // per_worker
        return Slices(deal_by_weight(frequencies, len(homes)), homes)


class Layout:
    """This worker's tokens, sorted by thread, group of words and tile.

    A slice of the model has a group of words for each thread. Its groups have equally many words
    and about equally many tokens, and list their words from the most frequent down.
    """

    def __init__(
        self,
        job: Job,
        corpus: Corpus,
        frequencies: np.ndarray,
        slices: Slices,
        topics: int,
        tiles: Tiles,
    ) -> None:
        self.frequencies, self.pool = frequencies, ThreadPool(job.threads)
        self.own_slices = np.flatnonzero(slices.homes == job.rank).tolist()
        self.owners = slices.homes[slices.of_words]  # The worker at which a word is at home.
        group = slices.of_words * job.threads
        group_count = len(slices.homes) * job.threads
        for slice in range(len(slices.homes) if job.threads > 1 else 0):
            words = np.flatnonzero(slices.of_words == slice)
            group[words] += deal_by_weight(frequencies[words], job.threads)
        by_group = np.lexsort((-frequencies, group))
        self.groups = np.split(by_group, np.bincount(group, minlength=group_count).cumsum()[:-1])
        rows = np.empty(len(group), np.int32)
        for words in self.groups:
            rows[words] = np.arange(len(words))

        # Tiles are numbered by thread, group, documents and words, in that order.
        thread = cut_by_weight(corpus.lengths, job.threads)
        place_in_thread = np.arange(len(thread)) - np.searchsorted(thread, thread)
        document_tile = place_in_thread // tiles.documents
        word_tiles = int(rows.max()) // tiles.words + 1
        block_tiles = (int(document_tile.max(initial=0)) + 1) * word_tiles
        self._plan = _Plan(
            corpus.values.indptr.astype(np.int64),
            corpus.values.indices.astype(np.int32, copy=False),
            corpus.values.data,
            thread * group_count * block_tiles + document_tile * word_tiles,
            group * block_tiles + rows // tiles.words,
            rows,
        )
        random = job.random("layout", job.rank)
        firsts = np.searchsorted(thread, np.arange(job.threads + 1)).tolist()
        thread_tiles = group_count * block_tiles
        self._shares = [
            _ThreadShare(
                first_document=firsts[t],
                stop_document=firsts[t + 1],
                first_tile=t * thread_tiles,
                stop_tile=(t + 1) * thread_tiles,
                seed=seeds(random, 1)[0] if tiles.are_shuffled else np.uint64(0),  # type: ignore[arg-type]
            )
            for t in range(job.threads)
        ]
        self._starts = np.zeros(job.threads * thread_tiles + 1, np.int64)
        self.pool.each(
            lambda _, share: _count_tiles(self._plan, share, self._starts[1:]), self._shares
        )
        np.cumsum(self._starts, out=self._starts)

        self.topics = random.integers(topics, size=self._starts[-1], dtype=np.uint16)
        self.all_tokens = arrays = Tokens(*self._placed(by_serial=False), self.topics)
        edges = self._starts[::block_tiles].tolist()
        blocks = [
            Tokens(*(a[edges[n] : edges[n + 1]] for a in arrays)) for n in range(len(edges) - 1)
        ]
        self.tokens = [
            blocks[first : first + group_count] for first in range(0, len(blocks), group_count)
        ]

    def serial_numbers(self) -> np.ndarray:
        """Return each token's number, counted document by document and word by word."""
        _, serials = self._placed(by_serial=True)
        return serials

    def _placed(self, by_serial: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted tokens' rows, and their documents or else their serial numbers."""
        rows, documents = np.empty((2, self._starts[-1]), np.int32)
        ends = self._starts.copy()
        self.pool.each(
            lambda _, share: _place(self._plan, share, ends, by_serial, rows, documents),
            self._shares,
        )
        return rows, documents


class _Plan(NamedTuple):
    """What the kernels need to find each token's tile."""

    offsets: np.ndarray  # These three are the corpus's CSR arrays.
    words: np.ndarray
    counts: np.ndarray
    document_keys: np.ndarray  # A token's tile is the sum of its document's and its word's keys.
    word_keys: np.ndarray
    rows: np.ndarray


class _ThreadShare(NamedTuple):
    """One thread's documents, and the tiles that they fill."""

    first_document: int
    stop_document: int
    first_tile: int
    stop_tile: int
    seed: int  # A uint64 for shuffling each tile, or 0 for no shuffle.


@kernel
def _count_tiles(plan: _Plan, share: _ThreadShare, sizes: np.ndarray) -> None:
    """Add the tokens of one thread's documents to the `sizes` of their tiles."""
    for document in range(share.first_document, share.stop_document):
        key = at(plan.document_keys, document)
        for entry in range(at(plan.offsets, document), at(plan.offsets, document + 1)):
            add_at(sizes, key + at(plan.word_keys, at(plan.words, entry)), at(plan.counts, entry))


@kernel
def _place(
    plan: _Plan,
    share: _ThreadShare,
    ends: np.ndarray,
    by_serial: bool,
    rows: np.ndarray,
    documents: np.ndarray,
) -> None:
    """Sort one thread's tokens into their tiles by counting, and shuffle each tile if asked.

    `ends` starts as each tile's first position, and finishes as the position after its last.
    """
    serial = start = at(ends, share.first_tile)  # The threads before have so many tokens.
    for document in range(share.first_document, share.stop_document):
        key = at(plan.document_keys, document)
        for entry in range(at(plan.offsets, document), at(plan.offsets, document + 1)):
            word, count = at(plan.words, entry), at(plan.counts, entry)
            tile = key + at(plan.word_keys, word)
            for place in range(at(ends, tile), at(ends, tile) + count):
                put(rows, place, at(plan.rows, word))
                put(documents, place, serial if by_serial else document)
                serial += 1
            add_at(ends, tile, count)
    state = share.seed
    for tile in range(share.first_tile, share.stop_tile if state else 0):
        for place in range(start + 1, at(ends, tile)):
            state = advance(state)
            other = start + below(state, place - start + 1)
            for array in (rows, documents):
                moved = at(array, place)
                put(array, place, at(array, other))
                put(array, other, moved)
        start = at(ends, tile)
