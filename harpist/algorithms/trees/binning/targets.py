"""What binning needs of the targets and the weights, and the sample that it starts from."""

import numpy as np

from harpist import Job, UserError
from harpist.learn.encoder import Features
from harpist.learn.examples import Labelled, Source, Split, Survey

_SAMPLED_ROWS, _SAMPLED_CELLS, _FEWEST_SAMPLED = 100_000, 5_000_000, 5000
_MOST_SIGNALS = 8
_WEIGHT_STEPS = 1024  # Whole numbers of these parts of the mean weight add up exactly.


def shared_sample(
    job: Job, survey: Survey, source: Source, split: Split
) -> tuple[Labelled, np.ndarray]:
    """Give every worker the same rows in the same order, and say which of them are held out."""
    cells = max(1, round(survey.densities.sum()))
    wanted = min(_SAMPLED_ROWS, max(_FEWEST_SAMPLED, _SAMPLED_CELLS // cells))
    share = min(1.0, wanted / survey.rows)
    while True:
        mine = source.sample(share)
        parts = job.allgather((*mine, split.held(mine.row_ids)))
        features, *others = zip(*parts, strict=True)
        targets, weights, row_ids, is_held = map(np.concatenate, others)
        order = np.flatnonzero(weights > 0)
        order = order[np.argsort(row_ids[order])]
        if share == 1 or (len(order) > wanted / 4 and not is_held[order].all()):
            break
        share = min(1.0, 4 * share)  # Most rows have no target, or no weight.
    if is_held[order].all():
        names = source.columns
        raise UserError(
            f"no row to train on has both the target {names.targets[0]!r} and a weight "
            f"{names.weight!r} above 0"
        )
    rows = Features.concatenate(features)[order], targets[order], weights[order], row_ids[order]
    return Labelled(*rows), is_held[order]


class Signals:
    """The target as numbers from 0 to 1, whose means describe a category.

    That is one number or, of many classes, a mark for each of the commonest in a sample's targets.
    """

    def __init__(self, survey: Survey, targets: np.ndarray) -> None:
        assert survey.encoder.target is not None
        self._low, self._high = targets.min(), targets.max()
        self._classes: np.ndarray = np.empty(0)
        if len(survey.encoder.target.classes or ()) > 2:
            sizes = np.bincount(targets.astype(np.intp))
            self._classes = np.argsort(-sizes, kind="stable")[:_MOST_SIGNALS]
        self.count = len(self._classes) or 1

    def of(self, targets: np.ndarray) -> np.ndarray:
        """Give signals x rows."""
        if len(self._classes):
            return (targets == self._classes[:, None]).astype(float)
        return ((targets - self._low) / (self._high - self._low or 1)).clip(0, 1)[None]


class Weigher:
    """Scales the rows' weights to a mean of about 1, and perhaps balances the classes.

    Its `guess` is the baseline: the classes' shares, or the mean, in the rows not held out.
    """

    def __init__(self, survey: Survey, sample: Labelled) -> None:
        assert survey.encoder.target is not None
        self.mean, self.largest = float(sample.weights.mean()), 0.0
        self._classes = len(survey.encoder.target.classes or ())
        self._factors = np.ones(self._classes or 1)
        # The weight of each class in the rows that are not held out, and in those that are.
        self.totals = np.zeros((2, len(self._factors)))
        self.guess, self._trained = np.zeros(len(self._factors)), 0

    def add(self, targets: np.ndarray, weights: np.ndarray, is_held: np.ndarray) -> None:
        """Count some of this worker's rows."""
        cells = is_held * len(self._factors) + (targets.astype(np.intp) if self._classes else 0)
        steps = np.ceil(weights * (_WEIGHT_STEPS / self.mean))
        self.totals += np.bincount(cells, steps, self.totals.size).reshape(2, -1)
        self.largest = max(self.largest, weights.max(initial=0) / self.mean)
        self._trained += len(trained := targets[~is_held])
        self.guess += (
            np.bincount(cells[~is_held], None, self._classes) if self._classes else trained.sum()
        )

    def settle(self, job: Job, is_balanced: bool) -> None:
        """Add up all workers' counts, after which `totals` and `largest` are as `of` weighs."""
        self.totals = job.allreduce(self.totals) / _WEIGHT_STEPS
        self.guess = job.allreduce(self.guess) / job.allreduce(self._trained)
        if is_balanced:
            sizes = self.totals.sum(axis=0)
            self._factors = sizes.mean() / np.where(sizes > 0, sizes, sizes.mean())
        self.totals *= self._factors
        self.largest = job.allreduce(float(self.largest), "max") * self._factors.max()

    def of(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Give the weights that trees are grown with."""
        return weights / self.mean * self._factors[targets.astype(np.intp) if self._classes else 0]
