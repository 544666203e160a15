"""The epochs, their step sizes, and when to stop."""

import numpy as np

from harpist import Job, Snapshot, Table
from harpist.algorithms.sgd.mf import biases, factors
from harpist.algorithms.sgd.mf.blocks import Blocks
from harpist.algorithms.sgd.mf.kernels import RATING, kernels_for
from harpist.algorithms.sgd.mf.layout import Layout
from harpist.algorithms.sgd.mf.reading import Scale
from harpist.algorithms.sgd.mf.settings import MfSettings
from harpist.algorithms.sgd.mf.sync import Averaging, Rotation
from harpist.algorithms.sgd.schedule import check_divergence

_LAST_RATE = 0.055  # The last epoch's rate, as a share of the first's.
_PATIENCE = 3  # Epochs without a better held-out error, after which --stop-early stops.


class Model:
    """The factors and biases being trained. Errors are on the ratings' own scale."""

    def __init__(
        self, job: Job, layout: Layout, ratings: Blocks, scale: Scale, settings: MfSettings
    ) -> None:
        self._job, self.scale, self._l2 = job, scale, settings.l2
        self._kernels = kernels_for(layout.width, settings.non_negative)
        counts, prior_counts = (
            layout.user_counts[layout.own_users],
            biases.prior_counts(job, ratings),
        )
        self._users = factors.initial(
            job.random("users", job.rank), counts, prior_counts.users, layout.width, settings
        )
        self._own = [(layout.own_users, self._users)]
        sync = Rotation if settings.sync == "rotate" else Averaging
        self.items = sync(job, layout, prior_counts.items, settings)

    def descend(self, blocks: Blocks, rate: float) -> float:
        """Train for one epoch, and return the RMSE of the ratings just before each one's step."""
        descend, users = self._kernels.descend, self._users
        squares = self.items.train(
            blocks, lambda block, items: descend(block, users, items, rate, self._l2)
        )
        return self._root_mean(squares, blocks)

    def rmse(self, blocks: Blocks) -> float:
        """Return the RMSE of the clipped predictions for all workers' blocks."""
        measure, users, bounds = self._kernels.measure, self._users, self.scale.bounds
        squares = self.items.measure(
            blocks, lambda block, items: measure(block, users, items, *bounds)
        )
        return self._root_mean(squares, blocks)

    def take_users(self) -> Table:
        """Return this worker's users' rows, for a checkpoint or the result."""
        return factors.as_table(self._own)

    def restore_users(self, table: Table) -> None:
        """Load this worker's users' rows from a checkpoint's table."""
        factors.fill(self._own, table)

    def _root_mean(self, squares: float, blocks: Blocks) -> float:
        """Turn a sum of squared errors of standardised ratings into an RMSE."""
        count = self._job.allreduce(sum(b.size for row in blocks for b in row)) // RATING.itemsize
        return (squares / max(1, count)) ** 0.5 * self.scale.deviation


def train(
    job: Job,
    model: Model,
    ratings: Blocks,
    held_out: Blocks,
    test: Blocks | None,
    count: int,
    settings: MfSettings,
) -> None:
    """Run the epochs with a falling rate, and report the errors. `count` is all the ratings."""
    state = job.state(
        users=Snapshot(model.take_users, model.restore_users),
        items=Snapshot(model.items.take, model.items.restore),
        held_out_errors=[],
    )
    # A small set needs more epochs to take as many steps; an outlier needs shorter steps.
    epochs = settings.epochs or int(np.clip(40 * (1e5 / count) ** 0.25, 40, 200))
    first_rate = settings.learning_rate or min(0.04, 0.5 / max(1, *map(abs, model.scale.bounds)))
    for epoch in job.steps(epochs, "epochs"):
        error = model.descend(ratings, first_rate * _LAST_RATE ** (epoch / epochs))
        check_divergence((error / model.scale.deviation) ** 2, epoch, first_rate)
        job.report(train_rmse=error, **({} if test is None else {"test_rmse": model.rmse(test)}))
        if settings.stop_early:
            state.held_out_errors.append(model.rmse(held_out))
            job.report(held_out_rmse=state.held_out_errors[-1])
            if np.argmin(state.held_out_errors) < epoch + 1 - _PATIENCE:
                job.note(f"Stopped after {epoch + 1} epochs: the held-out error no longer fell.")
                break
    if settings.stop_early:  # The held-out ratings are no longer needed, so train on them too.
        model.descend(held_out, first_rate)
        model.descend(ratings, first_rate * _LAST_RATE)
