"""A random forest. Its trees are independent, so every thread grows whole ones on all the rows.

Deep trees would need a message for every few rows, where the binned table is sent only once.
"""

import queue
from typing import NamedTuple

import numpy as np

from harpist import Job, Outputs
from harpist.algorithms.trees.binning.table import Rows
from harpist.algorithms.trees.blocks import Blocks
from harpist.algorithms.trees.ensemble import Link
from harpist.algorithms.trees.grower import Grower, Shape, Tree
from harpist.algorithms.trees.kernels.binning import transpose
from harpist.algorithms.trees.kernels.frontier import Rules
from harpist.algorithms.trees.kernels.layout import NODE, Binned
from harpist.algorithms.trees.kernels.predicting import find_leaves, scratch
from harpist.algorithms.trees.run import Run
from harpist.kernels.threads import ThreadPool
from harpist.learn.scorecard import Part
from harpist.spill import SpillStore

_FEW_ROWS = 1000
_ROWS_A_STEP = 1 << 16  # For so many, a leaf needs one more, which bounds the size of a tree.
_CLASS_SHARE, _NUMBER_SHARE = 0.25, 0.5  # Of the features, drawn for a split.
_WEIGHT_STEPS = 8  # A mean weight, where weights must be rounded.
_DOUBT = 1e-3  # The part of a probability that is spread over all classes, so that none is 0.


class _Settings(NamedTuple):
    """How a forest grows."""

    trees: int
    min_rows: int
    feature_share: float
    classes: int  # 0 for a number.
    centre: float  # The leaves hold a number less this, over the spread.
    spread: float

    @property
    def width(self) -> int:
        """The number of values in a leaf."""
        return self.classes if self.classes > 2 else 1

    def link(self, trees: int) -> Link:
        """Say how the sum of so many trees becomes outputs."""
        if self.classes:
            return Link([_DOUBT / self.classes] * self.width, (1 - _DOUBT) / trees, "probability")
        return Link([self.centre], self.spread / trees)


def forested(
    job: Job, run: Run, trees: int, min_rows: int | None, is_bagged: bool
) -> Outputs | None:
    """Grow the trees. If `is_bagged`, each row is scored by those that were grown without it."""
    table, rows, classes = run.table, run.survey.rows, len(run.decision.target.classes or ())
    # Leaves of one row pay only where there are few rows, or many classes to tell apart.
    min_rows = min_rows or max(1 + (rows > _FEW_ROWS and classes <= 2), 1 + rows // _ROWS_A_STEP)
    features = max(1, len(table.sizes))
    share = max(features**-0.5, _CLASS_SHARE) if classes else _NUMBER_SHARE
    centre = 0.0 if classes else float(np.median(table.sample.targets))
    spread = 1.0 if classes else float(np.ptp(run.survey.target_range)) or 1.0
    settings = _Settings(trees, min_rows, share, classes, centre, spread)
    shape = Shape(table.sizes, np.zeros(len(table.sizes), np.int64), rows + 1, True)
    run.require_memory(shape.histogram_bytes(table.binner.dense, 1, 1) * job.threads, "--threads")
    cells = table.binner.dense + 3 * run.survey.densities[len(table.sample.features.means) :].sum()
    held = rows * (3 * cells + (8 * settings.width + 150) * (1 + job.threads))
    job.require_memory(
        held + 2 * trees * rows / min_rows * (24 + 4 * settings.width),
        f"a forest on {rows:,} rows",
        "Use a higher --min-rows, fewer --trees, or fewer workers on each machine. Or use boost.",
    )
    run.read()

    def score(part: Part, forest: _Forest, chosen: np.ndarray, means: np.ndarray) -> None:
        mine = np.flatnonzero(chosen)[job.rank :: job.size]
        run.score(part, [(forest.rows.targets[mine], settings.link(1).outputs(means[:, mine]))])

    if table.has_held_rows:
        trial = _Forest(job, _gathered(job, table.rows(run.store, True)), shape, settings)
        score("holdout", trial, trial.rows.is_held, trial.means)
        del trial
    forest = _Forest(job, _gathered(job, table.rows(run.store, False)), shape, settings)
    if is_bagged and forest.was_left_out.any():
        score("holdout", forest, forest.was_left_out, forest.left_out_means)
        job.note(
            "The holdout scores are out of bag: each row's are by the trees that did without it."
        )
    score("train", forest, ~forest.rows.is_held, forest.means)
    return run.outputs(forest.trees, settings.link(trees), trees)


class _Forest:
    """Grows a forest on the rows that are not held out, and gives every worker all of it."""

    def __init__(self, job: Job, rows: Rows, shape: Shape, settings: _Settings) -> None:
        self.rows, self._settings, self._seed = rows, settings, job.seed
        self._trained, count = np.flatnonzero(~rows.is_held), len(rows.targets)
        self._targets = (rows.targets - settings.centre) / settings.spread
        self._idle = queue.SimpleQueue[Grower]()
        for _ in range(min(job.threads, settings.trees)):
            self._idle.put(
                Grower(None, rows.binned, Blocks(ThreadPool(1), count, SpillStore()), shape)
            )
        sums, left_out = np.zeros((2, count, settings.width)), np.zeros(count, np.int64)
        mine, numbers = [], range(job.rank, settings.trees, job.size)
        grown = ThreadPool(job.threads).stream(self._tree, numbers)
        for _ in job.steps(-(-settings.trees // job.size), "trees"):
            if found := next(grown, None):
                tree, values, is_left_out = found
                mine.append(tree)
                sums[0] += values
                sums[1] += values * is_left_out[:, None]
                left_out += is_left_out
        by_worker = job.allgather(mine)
        self.trees = [by_worker[n % job.size][n // job.size] for n in range(settings.trees)]
        sums, left_out = job.allreduce((sums, left_out))
        self.means, self.was_left_out = sums[0].T / settings.trees, left_out > 0
        self.left_out_means = sums[1].T / np.maximum(1, left_out)

    def _tree(self, number: int) -> tuple[Tree, np.ndarray, np.ndarray]:
        """Grow a tree. Returns it, its values for all rows, and which rows it did without."""
        settings, rows, random = (
            self._settings,
            self.rows,
            np.random.default_rng([self._seed, number]),
        )
        drawn = self._trained[random.integers(len(self._trained), size=len(self._trained))]
        weights = np.bincount(drawn, minlength=len(rows.targets)) * rows.weights
        bag = np.flatnonzero(weights)
        signal = self._targets[bag]
        if settings.width > 1:  # Splits that part the classes' random numbers part the classes.
            signal = random.random(settings.classes)[signal.astype(np.intp)]
        weights, grower = weights[bag], self._idle.get()
        grower.sample.words[bag], grower.sample.order[: len(bag)] = (
            (words := _words(signal, weights)),
            bag,
        )
        rules = Rules(
            len(bag), settings.min_rows, True, settings.feature_share, int(random.integers(2**32))
        )
        tree = grower.grow(rules, np.array([len(bag)]), len(bag), int(words.sum()))
        self._idle.put(grower)
        find_leaves(
            tree.nodes.view(NODE),
            rows.binned,
            leaves := np.empty(len(rows.targets), np.int64),
            scratch(1)[0],
        )
        size, width, in_bag = len(tree.gains), settings.width, leaves[bag]
        if width > 1:
            sums = np.bincount(
                in_bag * width + self._targets[bag].astype(np.intp), weights, size * width
            )
        else:
            sums = np.bincount(in_bag, weights * signal, size)
        totals = np.bincount(in_bag, weights, size)[:, None]
        values = (sums.reshape(size, width) / np.where(totals > 0, totals, 1)).astype(np.float32)
        (is_left_out := np.ones(len(leaves), bool))[bag] = False
        return (
            Tree(tree.nodes, values, tree.gains / (tree.gains.sum() or 1)),
            values[leaves],
            is_left_out,
        )


def _words(signal: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Make words whose ratio of gradient to curvature is the same in rows of the same signal."""
    if (weights % 1).any() or weights.mean() > _WEIGHT_STEPS:
        weights = np.ceil(weights * _WEIGHT_STEPS / weights.mean())
    counts = weights.astype(np.int64)
    centred = signal - np.median(signal[:: 1 + len(signal) // 256])
    steps = np.rint(centred * (2.0**30 / max((abs(centred) * counts).sum(), 1e-9))).astype(np.int64)
    return (steps * counts << 32) + counts


def _gathered(job: Job, rows: Rows) -> Rows:
    """Give every worker all rows, in an order that does not depend on who read them."""
    mine = rows.binned
    everyone = job.allgather(
        (mine.by_row, np.diff(mine.starts), mine.features, mine.bins, *rows[1:])
    )
    by_row, lengths, features, bins, *others = map(np.concatenate, zip(*everyone, strict=True))
    order = np.argsort(Rows(mine, *others).keys, kind="stable")
    by_row, starts = by_row[order], mine.starts
    if len(lengths):
        starts = np.append(0, np.cumsum(lengths[order]))
        shifts = (np.cumsum(lengths) - lengths)[order] - starts[:-1]
        entries = np.arange(starts[-1]) + shifts.repeat(lengths[order])
        features, bins = features[entries], bins[entries]
    transpose(
        by_row, by_column := np.empty((len(mine.by_column), len(by_row)), np.uint8), 0, len(by_row)
    )
    binned = Binned(by_row, by_column, starts, features, bins, mine.absent_bins)
    return Rows(binned, *(part[order] for part in others))
