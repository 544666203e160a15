"""The epochs, their step sizes, and when to stop."""

import numpy as np

from harpist import Job, Snapshot, Table, UserError
from harpist.algorithms.recommenders.mf import biases, factors
from harpist.algorithms.recommenders.mf.blocks import Blocks
from harpist.algorithms.recommenders.mf.kernels import RATING, kernels_for
from harpist.algorithms.recommenders.mf.layout import Layout
from harpist.algorithms.recommenders.mf.recipe import Pace, Recipe
from harpist.algorithms.recommenders.mf.settings import MfSettings
from harpist.algorithms.recommenders.mf.sync import Averaging, Rotation
from harpist.algorithms.recommenders.reading import Scale
from harpist.kernels.memory import padded

_PATIENCE = 3  # Epochs without a better held-out error, after which --stop-early stops.
_DIVERGED = 1e3  # An RMSE of so many deviations. A model of zeros has one of 1.


class Model:
    """The factors and biases being trained. Errors are on the ratings' own scale."""

    def __init__(
        self, job: Job, layout: Layout, ratings: Blocks, scale: Scale, settings: MfSettings
    ) -> None:
        self._job, self._layout, self.scale, self._settings = job, layout, scale, settings
        self._kernels = kernels_for(padded(settings.rank, 8), settings.non_negative)
        self._prior_counts = biases.prior_counts(job, ratings)
        self._start(Pace())

    def _start(self, pace: Pace) -> None:
        """Set the factors to their random start, and the rows' steps to this pace."""
        job, layout, settings, priors = self._job, self._layout, self._settings, self._prior_counts
        self.recipe = recipe = Recipe.of(settings, self.scale, layout.ratings, pace)
        random = job.random("users", job.rank)
        self._users = factors.initial(random, layout.user_counts, priors.users, settings, recipe)
        self._own = [(layout.own_users, self._users)]
        sync = Rotation if settings.sync == "rotate" else Averaging
        self.items = sync(job, layout, priors.items, settings, recipe)

    def go_on_at(self, pace: Pace) -> None:
        """Keep the factors, but take the steps of another pace."""
        users, items = self.take_users(), self.items.take()
        self._start(pace)
        self.restore_users(users)
        self.items.restore(items)

    def epoch(self, blocks: Blocks, number: int) -> float:
        """Train for one epoch at its rate, and raise `UserError` if the factors have diverged."""
        error = self.descend(blocks, self.recipe.rate(number))
        if not error / self.scale.deviation < _DIVERGED:
            raise UserError(
                f"training diverged in epoch {number + 1}, so no model was written. "
                f"Try a --learning-rate well below {self.recipe.first_rate:.3g}."
            )
        return error

    def descend(self, blocks: Blocks, rate: float) -> float:
        """Train for one epoch, and return the RMSE of the ratings just before each one's step."""
        descend, users = self._kernels.descend, self._users
        squares = self.items.train(
            blocks, lambda block, items: descend(block, users, items, rate, self._settings.l2)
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
    settings: MfSettings,
) -> None:
    """Run the epochs with a falling rate, and report the errors."""
    state = job.state(
        users=Snapshot(model.take_users, model.restore_users),
        items=Snapshot(lambda: model.items.take(), model.items.restore),
        held_out_errors=[],
        pace=model.recipe.pace._asdict(),
    )
    if (pace := Pace(**state.pace)) != model.recipe.pace:
        model.go_on_at(pace)
    for epoch in job.steps(model.recipe.epochs, "epochs"):
        error = model.epoch(ratings, epoch)
        job.report(train_rmse=error, **({} if test is None else {"test_rmse": model.rmse(test)}))
        if settings.stop_early:
            state.held_out_errors.append(model.rmse(held_out))
            job.report(held_out_rmse=state.held_out_errors[-1])
            if np.argmin(state.held_out_errors) < epoch + 1 - _PATIENCE:
                job.note(f"Stopped after {epoch + 1} epochs: the held-out error no longer fell.")
                break
    if settings.stop_early:  # The held-out ratings are no longer needed, so train on them too.
        model.descend(held_out, model.recipe.first_rate)
        model.descend(ratings, model.recipe.rate(model.recipe.epochs - 1))


def train_briefly(job: Job, model: Model, ratings: Blocks) -> None:
    """Run the epochs of a model that is only compared, without reports or checkpoints."""
    for epoch in job.steps(model.recipe.epochs):
        model.epoch(ratings, epoch)
