"""One boosted model while it grows."""

import math
import zlib
from collections.abc import Iterator

import numpy as np

from harpist import Job
from harpist.algorithms.trees.binning.table import Rows
from harpist.algorithms.trees.blocks import Blocks
from harpist.algorithms.trees.boosting.objective import Objective
from harpist.algorithms.trees.boosting.settings import Settings
from harpist.algorithms.trees.ensemble import joined
from harpist.algorithms.trees.grower import Grower, Shape, Tree
from harpist.algorithms.trees.kernels import gradients
from harpist.algorithms.trees.kernels.frontier import Rules
from harpist.algorithms.trees.kernels.predicting import add_trees, scratch
from harpist.algorithms.trees.tuning import knob
from harpist.kernels.threads import ThreadPool
from harpist.spill import SpillStore

_NEAR = 1 / 8  # Of a quantile's mean error.
_ROW_BYTES = 48  # Beside its bins and margins.
_SCORED_CELLS = 1 << 15
_LOSS_FINENESS = 2.0**8  # A row's loss counts up to 2**32 over this.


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
        start: np.ndarray,
    ) -> None:
        self._job, self._objective, self._settings = job, objective, settings
        self.rows, self.link, self._start = rows, objective.link(start), start
        count, outputs = len(rows.keys), objective.outputs
        size = sum(part.nbytes for part in rows.binned) + count * (_ROW_BYTES + 8 * outputs)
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
            learner.targets[span] = (rows.targets[span] - objective.centre) / objective.spread
            learner.weights[span] = rows.weights[span] * ~rows.is_held[span]
        self._room, self._totals = scratch(blocks.builders), np.zeros((blocks.count, 5), np.int64)
        self._scales = [gradients.Scales(1.0, 1.0, 1.0)] * outputs
        self._weight = float(job.allreduce(count))

    def become(self, trees: list[Tree]) -> None:
        """Make the margins those of these trees."""
        for _, edges in self.blocks:
            self._learner.margins[:, edges[0] : edges[-1]] = self._start[:, None]
        self._add(trees)

    def grow(self, step: int) -> list[Tree]:
        """Add a tree for each output."""
        trees = [
            self._tree(step, output, zlib.crc32(f"{self._job.seed} {step} {output}".encode()))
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
        """Turn all workers' `losses` of rows with so much weight into a mean in the user's units."""
        total = (losses[0] + losses[1] * 2.0**-30) / _LOSS_FINENESS
        return float(total / weight * self._objective.loss_unit)

    def _tree(self, step: int, output: int, salt: int) -> Tree:
        """Fit a tree to the gradients of one output."""
        settings, is_quantile = self._settings, self._objective.loss.kind == gradients.QUANTILE
        rows, sums, scales = self._draw(gradients.Draw(output, settings.row_share, salt))
        rules = Rules(
            settings.leaves,
            settings.min_rows,
            False,
            settings.feature_share,
            salt,
            settings.l2 * scales.curvature,
            scales.curvature / scales.gradient * (scales.nearness if is_quantile else 1),
            self._objective.largest_step,
            min(knob("top", 0.2), settings.rate * (1 + step / knob("ramp", 150))),
            settings.smoothing * (sums & 0xFFFFFFFF) / max(rows, 1),
            knob("jitter", 0.0),
            knob("doubt", 30.0) * self._noise * scales.gradient**2 / scales.curvature,
        )
        tree = self._grower.grow(rules, self._totals[:, 0], rows, sums)
        np.multiply(tree.gains, rules.unit / scales.gradient, out=tree.gains)
        return tree

    def _draw(self, draw: gradients.Draw) -> tuple[int, int, gradients.Scales]:
        """Fill the grower's sample. Returns all workers' drawn rows, their sums, and the scales.

        The scales follow from the very sums that are being made. Those of the tree before are
        nearly always right, and where they are not, the pass is made again.
        """
        loss, scales, team = self._objective.loss, self._scales[draw.output], self.blocks.team
        while True:
            for blocks, edges in self.blocks:
                gradients.draw_words(
                    team, self._learner, loss, scales, draw, edges, self._totals[blocks]
                )
            totals = self._totals.sum(axis=0)
            totals = self._job.allreduce(totals) if self._job.size > 1 else totals
            rows, sums, slopes, curvatures, errors = totals.tolist()
            needed = gradients.Scales(
                _power_below(2.0**30 * loss.fine / max(1, slopes)),
                _power_below(2.0**30 * loss.fine / max(1, curvatures)),
                _power_below(_NEAR * max(1, errors) / loss.fine / self._weight),
            )
            self._noise = (slopes / max(1, curvatures)) ** 2 * (0.25 if loss.kind < 2 else 1.57)
            if needed == scales:
                return rows, sums, scales
            self._scales[draw.output] = scales = needed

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
