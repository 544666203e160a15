"""One boosted model while it grows."""

import math
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harpist import Job
from harpist.algorithms.trees.binning.table import Rows
from harpist.algorithms.trees.blocks import Blocks
from harpist.algorithms.trees.boosting.objective import Objective
from harpist.algorithms.trees.boosting.settings import Settings
from harpist.algorithms.trees.ensemble import joined
from harpist.algorithms.trees.grower import Grower, Shape, Tree
from harpist.algorithms.trees.kernels import gradients
from harpist.algorithms.trees.kernels.frontier import LOWER_HALF, Rules
from harpist.algorithms.trees.kernels.predicting import add_trees, scratch
from harpist.kernels.threads import ThreadPool
from harpist.spill import SpillStore

_SMOOTHING_ROWS = 8  # In a leaf of so many, the parent's value counts as much as its own.
_NEAR = 1 / 8  # Of a quantile's mean error.
ROW_BYTES = 48  # Beside its bins and margins.
_SCORED_CELLS = 1 << 15
_LOSS_FINENESS = 2.0**8  # A row's loss counts up to 2**32 over this.


class _Totals(NamedTuple):
    """What `draw_words` sums."""

    rows: int
    sums: int
    gradients: int
    curvatures: int
    errors: int


class Booster:
    """Adds trees to a model of some rows. It does not learn from those that are held out."""

    def __init__(
        self,
        job: Job,
        rows: Rows,
        store: SpillStore,
        shape: Shape,
        objective: Objective,
        settings: Settings,
        is_trial: bool,
    ) -> None:
        self._job, self._objective, self._settings = job, objective, settings
        self.rows, self._start = rows, objective.start(is_trial)
        self.link = objective.link(self._start)
        count, outputs = len(rows.keys), objective.outputs
        size = sum(part.nbytes for part in rows.binned) + count * (ROW_BYTES + 8 * outputs)
        self.blocks = blocks = Blocks(ThreadPool(job.threads), count, store, size)
        self._grower = Grower(job, rows.binned, blocks, shape)
        is_scaled = (objective.centre, objective.spread) != (0, 1)
        self._learner = learner = gradients.Learner(
            store.zeros((count,), float) if is_scaled else rows.targets,
            store.zeros((count,), np.float32),
            rows.keys,
            store.zeros((outputs, count), float),
            store.zeros((count * (outputs > 1),), float),
            self._grower.sample.words,
            self._grower.sample.order,
            np.zeros((blocks.builders, 2 * gradients.TILE)),
        )
        for _, edges in blocks:
            span = slice(edges[0], edges[-1])
            if is_scaled:
                learner.targets[span] = (rows.targets[span] - objective.centre) / objective.spread
            learner.weights[span] = rows.weights[span] * ~rows.is_held[span]
        self._room, self._totals = scratch(blocks.builders), np.zeros((blocks.count, 5), np.int64)
        self._scales = [gradients.Scales(1.0, 1.0, 1.0)] * outputs
        self._count = job.allreduce(count)

    def become(self, trees: list[Tree]) -> None:
        """Make the margins those of these trees."""
        for _, edges in self.blocks:
            self._learner.margins[:, edges[0] : edges[-1]] = self._start[:, None]
        self._add(trees)

    def grow(self, step: int, rate: float) -> list[Tree]:
        """Add a tree for each output."""
        trees = [
            self._tree(rate, output, zlib.crc32(f"{self._job.seed} {step} {output}".encode()))
            for output in range(len(self._start))
        ]
        self._add(trees)
        return trees

    def batches(self, are_held: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the targets and the outputs of the rows that are held out, or of the others."""
        margins, step = self._learner.margins, 1 + _SCORED_CELLS // len(self._start)
        for _, edges in self.blocks:
            for first in range(edges[0], edges[-1], step):
                span = slice(first, min(first + step, edges[-1]))
                chosen = self.rows.is_held[span] == are_held
                sums = margins[:, span].compress(chosen, axis=1) - self._start[:, None]
                yield self.rows.targets[span][chosen], self.link.outputs(sums)

    def losses(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Sum the weighted losses of some ascending rows, as whole numbers for `mean_loss`."""
        found = np.zeros(2, np.int64)
        for _, edges in self.blocks:
            span = slice(*rows.searchsorted(edges[[0, -1]]))
            found += gradients.sum_losses(
                self._learner, self._objective.loss, rows[span], weights[span], _LOSS_FINENESS
            )
        return found

    def mean_loss(self, losses: np.ndarray, weight: float) -> float:
        """Turn all workers' `losses` of so much weight into a mean in the user's units."""
        total = (losses[0] + losses[1] * 2.0**-30) / _LOSS_FINENESS
        return float(total / weight * self._objective.loss_unit)

    def _tree(self, rate: float, output: int, salt: int) -> Tree:
        """Fit a tree to the gradients of one output."""
        settings, loss = self._settings, self._objective.loss
        totals, scales = self._draw(gradients.Draw(output, settings.row_share, salt))
        nearness = scales.nearness if loss.kind == gradients.QUANTILE else 1
        rules = Rules(
            settings.leaves,
            settings.min_rows,
            is_depth_first=False,
            feature_share=settings.feature_share,
            salt=salt,
            l2=settings.l2 * scales.curvature,
            unit=nearness * scales.curvature / scales.gradient,
            largest=self._objective.largest_step,
            rate=float(rate),
            smoothing=_SMOOTHING_ROWS * (totals.sums & LOWER_HALF) / max(1, totals.rows),
            doubt=settings.doubt * self._noise(totals) * scales.gradient**2 / scales.curvature,
        )
        tree = self._grower.grow(rules, self._totals[:, 0], totals.rows, totals.sums)
        np.multiply(tree.gains, rules.unit / scales.gradient, out=tree.gains)
        return tree

    def _draw(self, draw: gradients.Draw) -> tuple[_Totals, gradients.Scales]:
        """Fill the grower's sample. Returns all workers' totals, and the scales.

        The scales follow from the very sums that are being made. Those of the tree before are
        nearly always right, and where they are not, the pass is made again.
        """
        loss, scales, team = self._objective.loss, self._scales[draw.output], self.blocks.team
        while True:
            for blocks, edges in self.blocks:
                gradients.draw_words(
                    team, self._learner, loss, scales, draw, edges, self._totals[blocks]
                )
            sums = self._totals.sum(axis=0)
            totals = _Totals(*(self._job.allreduce(sums) if self._job.size > 1 else sums).tolist())
            needed = gradients.Scales(
                _power_below(2.0**30 * loss.fine / max(1, totals.gradients)),
                _power_below(2.0**30 * loss.fine / max(1, totals.curvatures)),
                _power_below(_NEAR * max(1, totals.errors) / loss.fine / self._count),
            )
            if needed == scales:
                return totals, scales
            self._scales[draw.output] = scales = needed

    def _noise(self, totals: _Totals) -> float:
        """Estimate what a cut at random gains: the squared gradients over the curvatures."""
        loss, ratio = self._objective.loss, totals.gradients / max(1, totals.curvatures)
        if loss.kind in (gradients.LOGISTIC, gradients.SOFTMAX):
            return ratio**2 / 4  # True probabilities have gradients of twice their curvature.
        return math.pi / 2 * ratio * totals.gradients / loss.fine / self._count  # As if normal.

    def _add(self, trees: list[Tree]) -> None:
        """Add trees to the margins, for each output in turn."""
        team, learner, together = self.blocks.team, self._learner, trees and joined(trees)
        for _, edges in self.blocks:
            if together:
                add_trees(team, together, self.rows.binned, edges, learner.margins, self._room)
            if len(learner.margins) > 1:
                gradients.normalise(team, learner, edges)


def _power_below(value: float) -> float:
    """The greatest power of two that is at most a positive value."""
    return 2.0 ** (math.frexp(value)[1] - 1)
