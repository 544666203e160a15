"""The epochs of a linear model, by averaging models or by averaging gradients."""

from types import SimpleNamespace
from typing import Any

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
from harpist.algorithms.sgd.linear.schema import Schema
from harpist.algorithms.sgd.linear.settings import LinearSettings
from harpist.algorithms.sgd.schedule import check_divergence, split_evenly
from harpist.spill import Stored, read_ahead

_ROUNDS = 32  # Steps in an epoch of gradient averaging.
_BRIEF = 4  # The model that is scored on held-out rows gets one in so many epochs.
_MOMENTUM_DECAY, _SQUARES_DECAY = 0.9, 0.99  # Adam's two decays.


class Trainer:
    """Trains and scores the weights of a linear model, on scaled examples."""

    def __init__(
        self, job: Job, schema: Schema, scaling: Scaling, settings: LinearSettings, rows: int
    ) -> None:
        self._job, self._schema, self._scaling, self._settings = job, schema, scaling, settings
        self._rows, l2 = rows, 1 / rows if settings.l2 is None else settings.l2
        kernels = kernels_for(find_loss(schema.loss))
        self._objective = Objective(kernels, scaling.penalties, settings.l1, l2)
        self._epochs = settings.epochs or int(np.clip(10 * (1e6 / rows) ** 0.5, 5, 200))
        self._averages = settings.sync == "average"
        self._first_rate = settings.learning_rate or (
            1 / scaling.mean_squared_length if self._averages else 0.1
        )

    def train(self, chunks: list[Stored[Chunk]], test: list[Stored[Chunk]] | None) -> np.ndarray:
        """Run the epochs, report each one's loss and test scores, and return the weights."""
        job, start = self._job, self._start()
        state = job.state(**start, features=self._scaling.feature_count)
        self._require_fitting(state, start["weights"].shape)
        for epoch in job.steps(self._epochs, "epochs"):
            loss = self._epoch(state, chunks, job.random(job.rank), epoch, self._epochs)
            job.report(train_loss=loss * self._scaling.loss_unit)
            if test is not None:
                job.report(**{f"test_{k}": v for k, v in self.scores(state.weights, test).items()})
        return (
            self._with_exact_zeros(state.weights, chunks) if self._objective.l1 else state.weights
        )

    def train_briefly(self, chunks: list[Stored[Chunk]]) -> np.ndarray:
        """Train another model in a part of the epochs, to be scored on the rows that these lack."""
        state, epochs = SimpleNamespace(**self._start()), -(-self._epochs // _BRIEF)
        random = self._job.random("briefly", self._job.rank)
        for epoch in range(epochs):
            self._epoch(state, chunks, random, epoch, epochs)
        return state.weights

    def scores(self, weights: np.ndarray, chunks: list[Stored[Chunk]]) -> dict[str, float]:
        """Return the loss, and the accuracy or the RMSE."""
        means = self._job.aggregate(Measurement(self._objective, weights), read_ahead(chunks))
        unit, score = self._scaling.target[1], float(means.values)
        quality = {"accuracy": score} if self._schema.classes else {"rmse": score**0.5 * unit}
        return {"loss": means.loss * unit**2, **quality}

    def _start(self) -> dict[str, Any]:
        """The state before the first epoch."""
        zeros = np.zeros((self._schema.outputs, len(self._scaling.penalties)))
        adam = {} if self._averages else {"momentum": zeros, "squares": zeros, "steps": 0}
        return {"weights": zeros, **adam}

    def _epoch(
        self,
        state: SimpleNamespace,
        chunks: list[Stored[Chunk]],
        random: np.random.Generator,
        epoch: int,
        epochs: int,
    ) -> float:
        """Pass over the chunks in a random order, and return the mean loss."""
        order = [chunks[n] for n in random.permutation(len(chunks))]
        descend = self._average_models if self._averages else self._average_gradients
        with np.errstate(all="ignore"):
            loss = descend(state, order, epoch, epochs)
        is_finite = np.isfinite(state.weights).all()
        check_divergence(
            loss / len(state.weights) if is_finite else np.inf, epoch, self._first_rate
        )
        return loss

    def _require_fitting(self, state: SimpleNamespace, shape: tuple[int, ...]) -> None:
        """Refuse a checkpoint whose weights belong to other features or classes than these."""
        features, fits = self._scaling.feature_count, state.weights.shape == shape
        if fits and state.features is None:  # Then only the weights can tell.
            fits = self._scaling.could_have_trained(state.weights, self._settings.l1 > 0)
            state.features = features
        if not fits or state.features != features:
            raise UserError(
                "cannot resume: the checkpoint's weights do not fit the features and classes that "
                "this version of Harpist reads in the input. For one, NA, None and null are now "
                "categories. Start again with --overwrite in place of --resume."
            )

    def _average_models(
        self, state: SimpleNamespace, chunks: list[Stored[Chunk]], epoch: int, epochs: int
    ) -> float:
        """Run an epoch of SGD in each thread, average the models, and return the mean loss."""
        # The rate falls geometrically, to where its noise is about that of the sample itself.
        fall = np.clip(30 * self._scaling.mean_squared_length / (self._rows * epochs), 1e-5, 0.01)
        progress = (epoch + np.arange(len(chunks)) / max(1, len(chunks))) / epochs
        rates = self._first_rate * fall**progress
        steps = [
            Step(rate, self._first_rate * self._scaling.mean_squared_length)
            for rate in rates.tolist()
        ]
        descent = Descent(self._objective, state.weights, self._scaling.mean_entries)
        trained = self._job.aggregate(descent, zip(read_ahead(chunks), steps, strict=True))
        state.weights = trained.values
        return trained.loss

    def _average_gradients(
        self, state: SimpleNamespace, chunks: list[Stored[Chunk]], epoch: int, epochs: int
    ) -> float:
        """Run an epoch of Adam with proximal penalties, and return the mean loss."""
        objective, loss, rows = self._objective, 0.0, 0
        rounds = min(_ROUNDS, self._job.allreduce(len(chunks), "max"))
        for round, share in enumerate(split_evenly(chunks, rounds)):
            gradient = self._job.aggregate(Gradient(objective, state.weights), read_ahead(share))
            loss, rows = loss + gradient.loss * gradient.rows, rows + gradient.rows
            slopes = gradient.values * (gradient.rows * rounds / self._rows)
            state.steps += 1
            state.momentum = _MOMENTUM_DECAY * state.momentum + (1 - _MOMENTUM_DECAY) * slopes
            state.squares = _SQUARES_DECAY * state.squares + (1 - _SQUARES_DECAY) * slopes**2
            rate = self._first_rate * (1 - (epoch + round / rounds) / epochs) ** 2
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
