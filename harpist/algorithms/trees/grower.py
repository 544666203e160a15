"""Grows one tree on binned rows, with a round of messages for several leaves."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from harpist import Job
from harpist.algorithms.trees.blocks import Blocks
from harpist.algorithms.trees.kernels import frontier, rounds
from harpist.algorithms.trees.kernels.frontier import Frontier, Rules
from harpist.algorithms.trees.kernels.histograms import STRIDE, Sample
from harpist.algorithms.trees.kernels.layout import NODE, Binned
from harpist.algorithms.trees.kernels.rounds import advance
from harpist.algorithms.trees.kernels.splits import LANES, Search
from harpist.kernels.dealing import cut_by_weight
from harpist.kernels.memory import aligned_zeros

_MOST_AT_ONCE = 8  # Leaves that are split in one round. More give worse trees.
_DEEPEST = 40  # Open leaves of a tree that goes down the smaller child first.


class Tree(NamedTuple):
    """A grown tree, with an entry for each node."""

    nodes: np.ndarray  # The fields of each `NODE` in turn.
    values: np.ndarray  # Nodes x outputs.
    gains: np.ndarray  # By how much each split lowered the loss.


class Shape(NamedTuple):
    """What a grower must have room for."""

    sizes: np.ndarray  # The number of each feature's bins.
    directions: np.ndarray  # 1 or -1 for a monotone feature, and otherwise 0.
    leaves: int
    is_depth_first: bool = False

    @property
    def places(self) -> int:
        """The most leaves that need a histogram at one time."""
        return _DEEPEST if self.is_depth_first else self.leaves

    @property
    def at_once(self) -> int:
        """The most leaves that are split in one round."""
        return 1 if self.is_depth_first else min(_MOST_AT_ONCE, 1 + self.leaves // 8)

    @property
    def padded_sizes(self) -> np.ndarray:
        """The room that each feature takes in a histogram."""
        return -(-self.sizes // LANES) * LANES

    def histogram_bytes(self, dense: int, workers: int, threads: int) -> int:
        """Work out the memory of one worker's histograms, with so many `dense` features."""
        bins, built = self.padded_sizes.sum(), dense * STRIDE + self.padded_sizes[dense:].sum()
        sent = (built + 2 * bins) * (workers > 1)
        return int(8 * (bins * self.places / workers + self.at_once * (built * threads + sent)))


class Grower:
    """Grows trees on all workers' rows or, without a `job`, on this one's alone.

    Each worker sums histograms of its own rows. `reduce_scatter` gives it everyone's sums of a run
    of the features, and it offers the others the best splits by those.
    """

    def __init__(self, job: Job | None, rows: Binned, blocks: Blocks, shape: Shape) -> None:
        self._job, self._blocks = job if job and job.size > 1 else None, blocks
        workers, rank = (job.size, job.rank) if job else (1, 0)
        sizes, count, dense = shape.padded_sizes, len(rows.by_row), len(rows.by_column)
        starts = np.append(0, np.cumsum(sizes))
        # While they are built, the dense features' histograms have a fixed size.
        offsets = starts - starts[dense] + rows.by_row.shape[1] * STRIDE
        offsets[:dense] = np.arange(dense) * STRIDE
        firsts = cut_by_weight(sizes, workers).searchsorted(np.arange(workers + 1))
        width = int(np.diff(starts[firsts]).max())
        used = np.arange(starts[-1]) + (offsets - starts)[:-1].repeat(sizes)
        self._used = [used[begin:end] for begin, end in pairwise(starts[firsts])]
        runs = cut_by_weight(sizes[firsts[rank] : firsts[rank + 1]], blocks.threads)
        search = Search(
            firsts[rank] + runs.searchsorted(np.arange(blocks.threads + 1)),
            mine := starts - starts[firsts[rank]],
            mine if self._job else offsets,
            rows.absent_bins,
            shape.directions,
            np.zeros((blocks.threads, 2, 256), np.int64),
        )
        kinds = np.int64, np.uint32, np.uint32
        self.sample = Sample(rows, *(blocks.store.zeros((count,), kind) for kind in kinds))
        self._spans = np.zeros((blocks.count, shape.places, 2), np.int64)
        self._growth = rounds.Growth(
            blocks.team,
            _frontier(shape, width),
            self.sample,
            search,
            offsets,
            aligned_zeros((blocks.builders, shape.at_once, offsets[-1]), np.int64),
            np.zeros((blocks.builders, shape.at_once), np.int64),
            np.zeros((blocks.threads, shape.at_once, 2), frontier.SPLIT),
            np.zeros(2, np.int64),
        )

    def grow(self, rules: Rules, drawn: np.ndarray, rows: int, sums: int) -> Tree:
        """Grow a tree on the `sample`, of whose order each block's first `drawn` rows count.

        `rows` and `sums` are the number and the words of all workers' drawn rows.
        """
        tree, begins = self._growth.tree, self._blocks.edges[:-1]
        self._spans[:, 0, 0], self._spans[:, 0, 1] = begins, begins + drawn
        self._growth.root[:] = rows, sums
        if self._job is None and self._blocks.groups == 1:
            advance(self._growth, rules, self._spans, rounds.WHOLE_TREE)
            self._blocks.store.release()
        else:
            self._take_rounds(rules)
        size = tree.counts["nodes"][0]
        nodes = tree.nodes[:size].view(np.int32).copy()
        return Tree(nodes, tree.values[:size, None].copy(), tree.gains[:size].copy())

    def _take_rounds(self, rules: Rules) -> None:
        """Grow a tree stage by stage, with messages between them and blocks from disk."""
        job, growth, spans = self._job, self._growth, self._spans
        pairs = advance(growth, rules, spans, rounds.PLANT)
        while True:
            for blocks, _ in self._blocks:
                advance(growth, rules, spans[blocks], rounds.SUM)
            summed = growth._replace(built=self._my_sums(job, pairs)) if job else growth
            advance(summed, rules, spans, rounds.SEARCH)
            offered = growth._replace(offers=self._all_offers(job)) if job else growth
            if not (pairs := advance(offered, rules, spans, rounds.CHOOSE)):
                return
            for blocks, _ in self._blocks:
                advance(growth, rules, spans[blocks], rounds.PARTITION)
            if job:
                growth.left_rows[0] = job.allreduce(growth.left_rows.sum(axis=0))
                growth.left_rows[1:] = 0
            advance(growth, rules, spans, rounds.BRANCH)

    def _all_offers(self, job: Job) -> np.ndarray:
        """Gather every worker's offers."""
        offers = self._growth.offers
        return np.concatenate(job.allgather(offers.view(np.int64))).view(offers.dtype)

    def _my_sums(self, job: Job, pairs: int) -> np.ndarray:
        """Empty the built histograms, and return everyone's sums of this worker's part."""
        built = self._growth.built[:, :pairs]
        summed = built.sum(axis=0) if len(built) > 1 else built[0]
        parts = np.zeros((job.size, pairs, self._growth.tree.histograms.shape[1]), np.int64)
        for part, used in zip(parts, self._used, strict=True):
            part[:, : len(used)] = summed.take(used, axis=1)
        built[:] = 0
        return np.require(job.reduce_scatter(parts), requirements=["C", "W"])


def _frontier(shape: Shape, width: int) -> Frontier:
    """Make the room for a tree whose histograms have so many bins here."""
    nodes, leaves = 2 * shape.leaves - 1, np.zeros(shape.places, frontier.LEAF)
    leaves["histogram"] = np.arange(shape.places)
    return Frontier(
        np.zeros(nodes, NODE),
        np.zeros(nodes, np.float32),
        np.zeros(nodes, np.float32),
        leaves,
        np.zeros(shape.places, frontier.SPLIT),
        aligned_zeros((shape.places, width), np.int64),
        np.zeros(shape.places, np.int64),
        np.zeros(shape.places, np.int64),
        np.zeros(shape.at_once, frontier.PAIR),
        np.zeros(1, frontier.COUNTS),
    )
