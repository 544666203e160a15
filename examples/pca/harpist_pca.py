"""Covariance and principal components of a table of any length, as a streamed aggregate."""

from typing import Annotated

import numpy as np

from harpist import Chunks, Dense, Frame, Job, Range, UserError


class Scatter:
    """A state is the rows' number, their mean, and the sum of products about that mean."""

    def __init__(self, width: int) -> None:
        self.width = width

    def init(self) -> tuple:
        return 0, np.zeros(self.width), np.zeros((self.width, self.width))

    def accumulate(self, state: tuple, chunk: Dense) -> tuple:
        if np.isnan(chunk.values).any():
            column = chunk.columns[np.isnan(chunk.values).any(axis=0).argmax()]
            raise UserError(f"column {column!r} has missing values; leave it out with --exclude")
        mean = chunk.values.mean(axis=0)
        centred = chunk.values - mean
        return self.merge(state, (len(chunk), mean, centred.T @ centred))

    def merge(self, left: tuple, right: tuple) -> tuple:
        count, step = left[0] + right[0], right[1] - left[1]
        share = right[0] / max(1, count)
        return (
            count,
            left[1] + share * step,
            left[2] + right[2] + left[0] * share * np.outer(step, step),
        )

    def terminate(self, state: tuple) -> tuple:
        count, mean, products = state
        return mean, products / max(1, count - 1)


def pca(
    job: Job, table: Chunks[Dense], *, components: Annotated[int, "how many to keep", Range(1)] = 2
) -> dict:
    """Principal component analysis."""
    mean, covariance = job.aggregate(Scatter(len(table.columns)), table.unnumbered())
    variances, axes = job.broadcast(np.linalg.eigh(covariance))  # Hosts may round differently.
    variances, axes = variances[::-1][:components], axes.T[::-1][:components]
    loadings = {
        f"component_{n}": axis * np.sign(axis[np.abs(axis).argmax()])
        for n, axis in enumerate(axes, 1)
    }
    return {
        "components": Frame({"column": list(table.columns), "mean": mean, **loadings}),
        "variances": variances,
        "covariance": covariance,
        "explained": variances.sum() / np.trace(covariance),
    }
