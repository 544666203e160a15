"""The rounds in which a tree grows, spread over a worker's threads."""

from typing import NamedTuple

import numpy as np

from harpist.algorithms.trees.kernels.frontier import Frontier, Rules, branch, choose, plant
from harpist.algorithms.trees.kernels.histograms import Sample, partition, sum_smaller
from harpist.algorithms.trees.kernels.splits import Search, search
from harpist.kernels import kernel
from harpist.kernels.threads import spread

# The stages, as bits. A round is all but the first. Messages may have to pass between any two.
PLANT, SUM, SEARCH, CHOOSE, PARTITION, BRANCH = (1 << stage for stage in range(6))
WHOLE_TREE = PLANT | SUM | SEARCH | CHOOSE | PARTITION | BRANCH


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
    root: np.ndarray  # The number of all workers' rows, and the sum of their words.


@kernel
def advance(it: Growth, rules: Rules, spans: np.ndarray, stages: int) -> int:
    """Take some stages, on blocks whose `spans` of the order are blocks x leaves x 2.

    Returns the number of leaves that are being split, which is 0 once the tree is whole.
    """
    tree = it.tree
    if stages & PLANT:
        plant(tree, rules, it.root[0], it.root[1])
    while True:
        if stages & SUM:
            summing = tree, rules, it.sample, spans, it.offsets, it.built
            spread(it.team, len(spans), sum_smaller, summing)
        if stages & SEARCH:
            spread(it.team, len(it.offers), search, (tree, rules, it.search, it.built, it.offers))
        if stages & CHOOSE and not choose(tree, rules, it.offers):
            return 0
        if stages & PARTITION:
            spread(it.team, len(spans), partition, (tree, it.sample, spans, it.left_rows))
        if stages & BRANCH:
            branch(tree, rules, it.search.directions, it.left_rows)
        if stages != WHOLE_TREE:
            return tree.counts[0].pairs
