"""The epochs, their step sizes, and when to stop."""

import numpy as np

from harpist import Job, Snapshot, Table, UserError
from harpist.algorithms.recommenders.mf import biases, factors
from harpist.algorithms.recommenders.mf.blocks import Blocks
from harpist.algorithms.recommenders.mf.kernels import Factors, Step, kernels_for
from harpist.algorithms.recommenders.mf.layout import Layout
from harpist.algorithms.recommenders.mf.recipe import Pace, Recipe
from harpist.algorithms.recommenders.mf.settings import MfSettings
from harpist.algorithms.recommenders.mf.sync import Averaging, Nomad, Rotation
from harpist.algorithms.recommenders.reading import Scale
from harpist.kernels.memory import padded
from harpist.learn.sharing.nomad import laps_between_meetings

_SYNCS: dict[str, type[Rotation | Averaging]] = {
    "rotate": Rotation,
    "nomad": Nomad,
    "average": Averaging,
}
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
        runs_on = settings.sync == "nomad" and not settings.stop_early
        self._epochs_at_once = laps_between_meetings(job, layout.ratings) if runs_on else 1
        self.ahead: list[float] = []  # The errors of epochs that nomads have run before their turn.
        self._start(Pace())

    def _start(self, pace: Pace) -> None:
        """Set the factors to their random start, and the rows' steps to this pace."""
        job, layout, settings, priors = self._job, self._layout, self._settings, self._prior_counts
        self.recipe = recipe = Recipe.of(settings, self.scale, layout.ratings, pace)
        random = job.random("users", job.rank)
        self._users = factors.initial(random, layout.user_counts, priors.users, settings, recipe)
        self._own = [(layout.own_users, self._users)]

        def start(slice: int, items: np.ndarray) -> Factors:
            random, counts = job.random("group", slice), layout.item_counts[items]
            copies = np.where(layout.grid.is_copied[items], layout.grid.threads, 1)
            return factors.initial(random, counts, priors.items, settings, recipe, copies)

        self.items = _SYNCS[settings.sync](job, layout, self._kernels, self._users, start)

    def go_on_at(self, pace: Pace) -> None:
        """Keep the factors, but take the steps of another pace."""
        users, items = self.take_users(), self.items.take()
        self._start(pace)
        self.restore_users(users)
        self.items.restore(items)

    def epoch(self, blocks: Blocks, number: int) -> float:
        """Train for one epoch at its rate, and raise `UserError` if the factors have diverged."""
        if not self.ahead:
            numbers = range(number, min(number + self._epochs_at_once, self.recipe.epochs))
            self.ahead = self.descend(blocks, *map(self.recipe.rate, numbers))
        error = self.ahead.pop(0)
        if not error / self.scale.deviation < _DIVERGED:
            raise UserError(
                f"training diverged in epoch {number + 1}, so no model was written. "
                f"Try a --learning-rate well below {self.recipe.first_rate:.3g}."
            )
        return error

    def descend(self, blocks: Blocks, *rates: float) -> list[float]:
        """Train for an epoch at each rate. Returns the RMSE of the ratings before their steps."""
        return self._errors(
            blocks, [Step(True, (float(r), float(self._settings.l2))) for r in rates]
        )

    def rmse(self, blocks: Blocks) -> float:
        """Return the RMSE of the clipped predictions for all workers' blocks."""
        low, high = self.scale.bounds
        return self._errors(blocks, [Step(False, (low, high))])[0]

    def take_users(self) -> Table:
        """Return this worker's users' rows, for a checkpoint or the result."""
        return factors.as_table(self._own)

    def restore_users(self, table: Table) -> None:
        """Load this worker's users' rows from a checkpoint's table."""
        factors.fill(self._own, table)

    def _errors(self, blocks: Blocks, steps: list[Step]) -> list[float]:
        """Take the steps, and turn their squared errors of standardised ratings into RMSEs."""
        squares, count = self.items.run(blocks, steps), self._job.allreduce(blocks.size)
        return ((squares / max(1, count)) ** 0.5 * self.scale.deviation).tolist()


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
        tested = {} if test is None or model.ahead else {"test_rmse": model.rmse(test)}
        job.report(train_rmse=error, **tested)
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
