"""Scales features for the kernels, and turns weights back into the user's units."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harpist.algorithms.sgd.linear.kernels import LANES, standardise
from harpist.algorithms.sgd.linear.schema import Schema
from harpist.kernels.memory import padded
from harpist.learn.encoder import Features
from harpist.learn.examples import Survey

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_RARE = 0.01  # Features rarer than this share get no longer steps for it.


class Scaling:
    """How each feature is scaled, and where its weight lies.

    Numeric features that most rows have are dense, with mean 0 and deviation 1. The others stay
    sparse, with a mean square of 1 unless they are rare. A constant feature is 0. The weights are
    those of the dense features and their padding, then of the sparse ones, then the intercept.
    """

    def __init__(self, survey: Survey, schema: Schema) -> None:
        means, densities = survey.encoder.means, survey.densities
        deviations, self._is_logged = survey.deviations[: len(means)], schema.loss == "poisson"
        self.target = 0.0, 1.0  # What is taken from the target, and what it is then divided by.
        if self._is_logged:
            self.target = 0.0, survey.target_means[0]
        elif not schema.classes:
            self.target = survey.target_means[0], survey.target_deviation or 1.0
        self.loss_unit = self.target[1] ** (1 if schema.loss in ("poisson", "quantile") else 2)
        is_dense = np.append(
            densities[: len(means)] > 0.5, np.zeros(len(densities) - len(means), bool)
        )
        self._dense, self._sparse = np.flatnonzero(is_dense), np.flatnonzero(~is_dense)
        self.dense_width = padded(len(self._dense), LANES)
        self._places = np.empty(len(densities), np.int64)  # Of each feature's weight.
        self._places[self._dense] = np.arange(len(self._dense))
        self._places[self._sparse] = self.dense_width + np.arange(len(self._sparse))

        # Penalties take a sparse feature in units of its typical entry, so that 0/1 stays 0/1.
        with np.errstate(divide="ignore", invalid="ignore"):
            typical = np.hypot(deviations, means) / densities[: len(means)] ** 0.5
            units = np.append(
                np.where(is_dense[: len(means)], deviations, typical),
                np.ones(len(densities) - len(means)),
            )
            boosts = np.where(is_dense, 1, np.maximum(densities, _RARE) ** -0.5)
            self._factors = np.where(units > 0, boosts / units, 0)
        self.feature_count = len(densities)
        self._centres = means[self._dense]
        spare = [(0, 0), (0, self.dense_width - len(self._dense))]
        self._padded = np.pad([self._centres, self._factors[self._dense]], spare)
        self.penalties = np.zeros(self.dense_width + len(self._sparse) + 1)
        self.penalties[self._places] = boosts
        self.mean_entries = 1 + self.dense_width + densities[self._sparse].sum()
        self.mean_squared_length = 1 + (densities * boosts**2)[self._factors > 0].sum()

    def scaled(self, targets: np.ndarray) -> np.ndarray:
        """Standardise numeric targets. The numbers of classes stay as they are."""
        return (targets - self.target[0]) / self.target[1]

    def unscaled(self, targets: np.ndarray) -> np.ndarray:
        """Turn targets or predictions back into the user's units."""
        return targets * self.target[1] + self.target[0]

    def features(
        self, features: Features, kind: type, in_place: bool = False
    ) -> tuple[np.ndarray, csr_array | None]:
        """Scale the rows' dense and sparse features, as floats of this kind.

        With `in_place`, the result may take the memory of the features' numbers.
        """
        numbers, sparse = features.numbers, None
        if not isinstance(numbers, np.ndarray):
            numbers = features.filled()
            numbers, sparse = numbers[:, self._dense].toarray(), numbers[:, self._sparse]
        elif len(self._sparse):
            sparse = features.indicators()
        if sparse is not None:
            factors = self._factors[self._sparse[sparse.indices]]
            sparse.data = (sparse.data * factors).astype(kind)
        numbers, shape = np.ascontiguousarray(numbers), (len(features), self.dense_width)
        is_reused = in_place and numbers.shape == shape and numbers.dtype == kind
        dense = numbers if is_reused else np.empty(shape, kind)
        standardise(numbers, self._padded[0], self._padded[1], dense)
        return dense, sparse

    def could_have_trained(self, weights: np.ndarray, has_l1: bool) -> bool:
        """Tell whether trained weights have the zeros that these features would have left.

        Padding and constant features keep a weight of zero. Without an L1 penalty, no other
        dense feature does.
        """
        varies = np.zeros(len(self.penalties), bool)
        varies[self._places], varies[-1] = self._factors > 0, True
        moved, dense = weights.any(axis=0), slice(self.dense_width)
        return not (moved & ~varies).any() and (has_l1 or not (varies & ~moved)[dense].any())

    def by_feature(self, values: np.ndarray) -> np.ndarray:
        """Put values that are in the order of the weights into that of the features."""
        return values[self._places]

    def coefficients(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each output's intercept and coefficients, in the user's units and as scaled."""
        mean, deviation = (np.log(self.target[1]), 1) if self._is_logged else self.target
        slopes = weights[:, self._places] * self._factors * deviation
        intercepts = weights[:, -1] * deviation + mean - slopes[:, self._dense] @ self._centres
        scaled = (weights * self.penalties)[:, np.append(-1, self._places)]
        return np.column_stack([intercepts, slopes]) + 0.0, scaled + 0.0  # No -0.
