"""Arranges the words in groups, and this worker's tokens in the order of sampling."""

from typing import NamedTuple

import numpy as np

from harpist import Corpus, Job
from harpist.kernels import helper, kernel
from harpist.kernels.dealing import deal_by_weight
from harpist.kernels.random import advance, below, seeds
from harpist.kernels.threads import ThreadPool
from harpist.kernels.words import add_at, at, put
from harpist.learn.sharing.grid import Grid

# One slice is sampled while the other travels, and room for a third is needed as it arrives.
SLICES_A_WORKER = 2
_LONGEST_RUN, _RUNS_A_THREAD = 8, 64  # Of consecutive documents, whose rows may share cache lines.


class Tokens(NamedTuple):
    """Some tokens, such as those of one thread's documents and one group's words."""

    rows: np.ndarray  # The row of each token's word, within its group.
    documents: np.ndarray
    topics: np.ndarray


class Visit(NamedTuple):
    """What a kernel needs to take this worker's tokens through one slice of the model."""

    team: np.ndarray
    tokens: Tokens  # All of this worker's.
    bounds: np.ndarray  # Thread t's tokens of group g lie from bounds[t, g] to bounds[t, g + 1].
    edges: np.ndarray  # These two are those of the `Slice`.
    copies: np.ndarray
    sizes: np.ndarray  # The tokens that this worker has of each row's word.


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

    A slice of the model has a group of words for each thread, which lists them from the most
    frequent down.
    """

    def __init__(
        self,
        job: Job,
        corpus: Corpus,
        mine: np.ndarray,
        frequencies: np.ndarray,
        inherited: np.ndarray,
        slices: Slices,
        topics: int,
        tiles: Tiles,
    ) -> None:
        """A word has `mine` tokens here, `frequencies` in all, and `inherited` in a past model."""
        self.frequencies = frequencies + inherited
        self.own_slices = np.flatnonzero(slices.homes == job.rank).tolist()
        self.owners = slices.homes[slices.of_words]  # The worker at which a word is at home.
        order = np.argsort(-self.frequencies, kind="stable")
        grid = Grid(frequencies, slices.of_words, len(slices.homes), order, job.size, job.threads)
        self.slices, self.pool = grid.slices, ThreadPool(job.threads)
        self.threads = threads = grid.threads
        rows, group_count = grid.rows, len(grid.slices) * threads

        # Tiles are numbered by thread, group, documents and words, in that order.
        thread = _threads_of(corpus.lengths, threads)
        own = np.split(
            np.argsort(thread, kind="stable"), np.bincount(thread, None, threads).cumsum()
        )
        place_in_thread = np.empty_like(thread)
        for documents in own:
            place_in_thread[documents] = np.arange(len(documents))
        document_tile = place_in_thread // tiles.documents
        word_tiles = int(rows.max()) // tiles.words + 1
        block_tiles = (int(document_tile.max(initial=0)) + 1) * word_tiles
        self._plan = _Plan(
            corpus.values.indptr.astype(np.int64),
            corpus.values.indices.astype(np.int32, copy=False),
            corpus.values.data,
            corpus.lengths.cumsum() - corpus.lengths,
            thread * group_count * block_tiles + document_tile * word_tiles,
            grid.groups * block_tiles + rows // tiles.words,
            np.arange(threads) * block_tiles,
            grid.is_copied,
            rows,
        )
        random = job.random("layout", job.rank)
        thread_tiles = group_count * block_tiles
        self._shares = [
            _ThreadShare(
                documents=own[t],
                first_tile=t * thread_tiles,
                stop_tile=(t + 1) * thread_tiles,
                seed=seeds(random, 1)[0] if tiles.are_shuffled else np.uint64(0),  # type: ignore[arg-type]
            )
            for t in range(threads)
        ]
        self._starts = np.zeros(threads * thread_tiles + 1, np.int64)
        self.pool.each(
            lambda _, share: _count_tiles(self._plan, share, self._starts[1:]), self._shares
        )
        np.cumsum(self._starts, out=self._starts)

        self.topics = random.integers(topics, size=self._starts[-1], dtype=np.uint16)
        self.tokens = Tokens(*self._placed(by_serial=False), self.topics)
        firsts = np.arange(threads)[:, None] * group_count + np.arange(threads + 1)
        self.visits = [
            Visit(
                self.pool.team,
                self.tokens,
                self._starts[(firsts + number * threads) * block_tiles],
                slice.edges,
                slice.copies,
                mine[slice.members],
            )
            for number, slice in enumerate(self.slices)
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


def _threads_of(lengths: np.ndarray, threads: int) -> np.ndarray:
    """Deal out documents in short runs. Neighbours share words, so long ones make rounds uneven."""
    size = np.clip(len(lengths) // (_RUNS_A_THREAD * threads), 1, _LONGEST_RUN)
    runs = np.arange(len(lengths)) // size
    return deal_by_weight(np.bincount(runs, lengths), threads)[runs]


class _Plan(NamedTuple):
    """What the kernels need to find each token's tile."""

    offsets: np.ndarray  # These three are the corpus's CSR arrays.
    words: np.ndarray
    counts: np.ndarray
    serials: np.ndarray  # The number of each document's first token.
    document_keys: np.ndarray  # A token's tile is the sum of its document's and its word's keys.
    word_keys: np.ndarray
    copy_keys: np.ndarray  # The tokens of a word that `is_copied` take these further terms in turn.
    is_copied: np.ndarray
    rows: np.ndarray


class _ThreadShare(NamedTuple):
    """One thread's documents, and the tiles that they fill."""

    documents: np.ndarray
    first_tile: int
    stop_tile: int
    seed: int  # A uint64 for shuffling each tile, or 0 for no shuffle.


@helper
def tokens_of(visit: Visit, thread: int, group: int) -> Tokens:
    """Return the tokens of one thread's documents and one group's words."""
    tokens, start, stop = visit.tokens, visit.bounds[thread, group], visit.bounds[thread, group + 1]
    return Tokens(tokens.rows[start:stop], tokens.documents[start:stop], tokens.topics[start:stop])


@helper
def _tile(plan: _Plan, document: int, word: int, serial: int) -> int:
    """Return the tile of a token."""
    tile = at(plan.document_keys, document) + at(plan.word_keys, word)
    return tile + at(plan.copy_keys, serial % len(plan.copy_keys)) if plan.is_copied[word] else tile


@kernel
def _count_tiles(plan: _Plan, share: _ThreadShare, sizes: np.ndarray) -> None:
    """Add the tokens of one thread's documents to the `sizes` of their tiles."""
    for document in share.documents:
        serial = at(plan.serials, document)
        for entry in range(at(plan.offsets, document), at(plan.offsets, document + 1)):
            for _ in range(at(plan.counts, entry)):
                add_at(sizes, _tile(plan, document, at(plan.words, entry), serial), 1)
                serial += 1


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
    start = at(ends, share.first_tile)
    for document in share.documents:
        serial = at(plan.serials, document)
        for entry in range(at(plan.offsets, document), at(plan.offsets, document + 1)):
            word = at(plan.words, entry)
            for _ in range(at(plan.counts, entry)):
                tile = _tile(plan, document, word, serial)
                put(rows, at(ends, tile), at(plan.rows, word))
                put(documents, at(ends, tile), serial if by_serial else document)
                add_at(ends, tile, 1)
                serial += 1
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
