"""The steps of a round of growth, spread over a worker's threads."""

from typing import NamedTuple

import numpy as np

from harpist.algorithms.trees.kernels.frontier import Frontier, Rules, branch, choose
from harpist.algorithms.trees.kernels.histograms import Sample, partition, sum_smaller
from harpist.algorithms.trees.kernels.splits import Search, search
from harpist.kernels import kernel
from harpist.kernels.threads import spread


class Growth(NamedTuple):
    """All that growing a tree works on. A builder is a thread with a block of rows."""

    team: np.ndarray
    tree: Frontier
    sample: Sample
    search: Search
    offsets: np.ndarray  # Where each feature begins in `built`.
    built: np.ndarray  # Builders x pairs x bins: the smaller children's histograms.
    left_rows: np.ndarray  # Builders x pairs.
    offers: np.ndarray  # Runs of features x pairs x 2.


@kernel
def partition_blocks(it: Growth, spans: np.ndarray) -> None:
    """Sort some blocks' rows into the new leaves. `spans` is blocks x leaves x 2."""
    spread(it.team, len(spans), partition, (it.tree, it.sample, spans, it.left_rows))


@kernel
def sum_blocks(it: Growth, rules: Rules, spans: np.ndarray) -> None:
    """Add some blocks' rows to the histograms that are being built."""
    arguments = it.tree, rules, it.sample, spans, it.offsets, it.built
    spread(it.team, len(spans), sum_smaller, arguments)


@kernel
def search_runs(it: Growth, rules: Rules, built: np.ndarray) -> None:
    """Offer the best splits by this worker's features."""
    spread(it.team, len(it.offers), search, (it.tree, rules, it.search, built, it.offers))


@kernel
def grow_alone(it: Growth, rules: Rules, spans: np.ndarray) -> None:
    """Take all rounds in one call, on a worker that has all rows in memory."""
    while True:
        summing = it.tree, rules, it.sample, spans, it.offsets, it.built
        spread(it.team, len(spans), sum_smaller, summing)
        spread(it.team, len(it.offers), search, (it.tree, rules, it.search, it.built, it.offers))
        if not choose(it.tree, rules, it.offers):
            return
        spread(it.team, len(spans), partition, (it.tree, it.sample, spans, it.left_rows))
        branch(it.tree, rules, it.search.directions, it.left_rows)
