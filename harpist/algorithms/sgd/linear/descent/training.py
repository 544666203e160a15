"""The epochs of a linear model, by averaging models or by averaging gradients."""

from types import SimpleNamespace

import numpy as np

from harpist import Job, UserError
from harpist.algorithms.sgd.linear.descent.aggregates import (
    Descent,
    Gradient,
    Measurement,
    Objective,
)
from harpist.algorithms.sgd.linear.kernels import Chunk, Step, kernels_for
from harpist.algorithms.sgd.linear.losses import find_loss
from harpist.algorithms.sgd.linear.scaling import Scaling
from harpist.algorithms.sgd.linear.settings import LinearSettings
from harpist.algorithms.sgd.linear.survey import Survey
from harpist.algorithms.sgd.schedule import check_divergence, split_evenly
from harpist.spill import Stored, read_ahead

_ROUNDS = 32  # Steps in an epoch of gradient averaging.
_MOMENTUM_DECAY, _SQUARES_DECAY = 0.9, 0.99  # Adam's two decays.


class Trainer:
    """Trains and scores the weights of a linear model, on scaled examples."""

    def __init__(
        self, job: Job, survey: Survey, scaling: Scaling, settings: LinearSettings
    ) -> None:
        self._job, self._survey, self._scaling, self._settings = job, survey, scaling, settings
        l2 = 1 / survey.rows if settings.l2 is None else settings.l2
        kernels = kernels_for(find_loss(survey.schema.loss))
        self._objective = Objective(kernels, scaling.penalties, settings.l1, l2)
        self._epochs = settings.epochs or int(np.clip(10 * (1e6 / survey.rows) ** 0.5, 5, 200))

    def train(self, chunks: list[Stored[Chunk]], test: list[Stored[Chunk]] | None) -> np.ndarray:
        """Run the epochs, report each one's loss and test scores, and return the weights."""
        job = self._job
        zeros = np.zeros((self._survey.schema.outputs, len(self._scaling.penalties)))
        averages = self._settings.sync == "average"
        descend = self._average_models if averages else self._average_gradients
        adam = {} if averages else {"momentum": zeros, "squares": zeros, "steps": 0}
        state = job.state(weights=zeros, features=len(self._survey.densities), **adam)
        self._require_fitting(state, zeros.shape)
        first_rate = self._settings.learning_rate or (
            1 / self._scaling.mean_squared_length if averages else 0.1
        )
        for epoch in job.steps(self._epochs, "epochs"):
            order = [chunks[n] for n in job.random(job.rank).permutation(len(chunks))]
            with np.errstate(all="ignore"):
                loss = descend(state, order, epoch, first_rate)
            is_finite = np.isfinite(state.weights).all()
            check_divergence(loss / len(zeros) if is_finite else np.inf, epoch, first_rate)
            job.report(train_loss=loss * self._scaling.target[1] ** 2)
            if test is not None:
                job.report(**self.scores("test", state.weights, test))
        return (
            self._with_exact_zeros(state.weights, chunks) if self._objective.l1 else state.weights
        )

    def scores(
        self, name: str, weights: np.ndarray, chunks: list[Stored[Chunk]]
    ) -> dict[str, float]:
        """Return the loss and the accuracy or RMSE, as metrics whose names start with `name`."""
        means = self._job.aggregate(Measurement(self._objective, weights), read_ahead(chunks))
        unit, score = self._scaling.target[1], float(means.values)
        quality = (
            {"accuracy": score} if self._survey.schema.classes else {"rmse": score**0.5 * unit}
        )
        return {
            f"{name}_{key}": value
            for key, value in {"loss": means.loss * unit**2, **quality}.items()
        }

    def _require_fitting(self, state: SimpleNamespace, shape: tuple[int, ...]) -> None:
        """Refuse a checkpoint whose weights belong to other features or classes than these."""
        features, fits = len(self._survey.densities), state.weights.shape == shape
        if fits and not hasattr(state, "features"):  # Release 0.1.0 saved only the weights.
            fits = self._scaling.could_have_trained(state.weights, self._settings.l1 > 0)
            state.features = features
        if not fits or state.features != features:
            raise UserError(
                "cannot resume: the checkpoint's weights do not fit the features and classes that "
                "this version of Harpist reads in the input. For one, NA, None and null are now "
                "categories. Start again with --overwrite in place of --resume."
            )

    def _average_models(
        self, state: SimpleNamespace, chunks: list[Stored[Chunk]], epoch: int, first_rate: float
    ) -> float:
        """Run an epoch of SGD in each thread, average the models, and return the mean loss."""
        # The rate falls geometrically, to where its noise is about that of the sample itself.
        fall = np.clip(
            30 * self._scaling.mean_squared_length / (self._survey.rows * self._epochs), 1e-5, 0.01
        )
        progress = (epoch + np.arange(len(chunks)) / max(1, len(chunks))) / self._epochs
        rates = first_rate * fall**progress
        steps = [
            Step(rate, first_rate * self._scaling.mean_squared_length) for rate in rates.tolist()
        ]
        descent = Descent(self._objective, state.weights, self._scaling.mean_entries)
        trained = self._job.aggregate(descent, zip(read_ahead(chunks), steps, strict=True))
        state.weights = trained.values
        return trained.loss

    def _average_gradients(
        self, state: SimpleNamespace, chunks: list[Stored[Chunk]], epoch: int, first_rate: float
    ) -> float:
        """Run an epoch of Adam with proximal penalties, and return the mean loss."""
        objective, loss, rows = self._objective, 0.0, 0
        rounds = min(_ROUNDS, self._job.allreduce(len(chunks), "max"))
        for round, share in enumerate(split_evenly(chunks, rounds)):
            gradient = self._job.aggregate(Gradient(objective, state.weights), read_ahead(share))
            loss, rows = loss + gradient.loss * gradient.rows, rows + gradient.rows
            slopes = gradient.values * (gradient.rows * rounds / self._survey.rows)
            state.steps += 1
            state.momentum = _MOMENTUM_DECAY * state.momentum + (1 - _MOMENTUM_DECAY) * slopes
            state.squares = _SQUARES_DECAY * state.squares + (1 - _SQUARES_DECAY) * slopes**2
            rate = first_rate * (1 - (epoch + round / rounds) / self._epochs) ** 2
            rates = rate / ((state.squares / (1 - _SQUARES_DECAY**state.steps)) ** 0.5 + 1e-3)
            moved = state.weights - rates * state.momentum / (1 - _MOMENTUM_DECAY**state.steps)
            sizes = np.maximum(np.abs(moved) - rates * objective.l1 * objective.units, 0)
            state.weights = np.sign(moved) * sizes / (1 + rates * objective.l2 * objective.units**2)
        return loss / rows

    def _with_exact_zeros(self, weights: np.ndarray, chunks: list[Stored[Chunk]]) -> np.ndarray:
        """Zero the weights that an exact L1 step would, which noise has kept just off zero."""
        objective = self._objective
        slopes = self._job.aggregate(Gradient(objective, weights), read_ahead(chunks)).values
        return np.where(np.abs(weights - slopes) < objective.l1 * objective.units, 0, weights)
