"""Reads ratings once, and learns their scale."""

from typing import NamedTuple

import numpy as np

from harpist import Chunks, Job, Names, Ratings, UserError
from harpist.spill import SpillStore, Stored


class Scale(NamedTuple):
    """The ratings' mean, spread and range. Training standardises them, so any scale works."""

    mean: float
    deviation: float
    lowest: float
    highest: float

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """Convert ratings to deviations from the mean."""
        return (values - self.mean) / self.deviation

    @property
    def bounds(self) -> list[float]:
        """The lowest and the highest rating, standardised."""
        return self.standardised(np.array([self.lowest, self.highest])).tolist()


class Parsed(NamedTuple):
    """One worker's ratings as they were read, the ids that it has met, and the scale of all."""

    chunks: list[Stored]  # Each is this worker's codes of users and of items, and the values.
    users: Names
    items: Names
    scale: Scale


@np.errstate(over="ignore", invalid="ignore")
def parse(job: Job, ratings: Chunks[Ratings], store: SpillStore) -> Parsed:
    """Read this worker's ratings into the store, and work out the scale with the other workers."""
    chunks, summaries, names = [], [], (Names(), Names())
    for chunk in ratings.unnumbered():
        values = np.ascontiguousarray(chunk.values)
        names = (chunk.user_names, chunk.item_names)
        chunks.append(store.keep((chunk.users, chunk.items, values)))
        summaries.append((len(values), values.mean(), values.var(), values.min(), values.max()))
    counts, means, variances, lows, highs = np.reshape(summaries, (-1, 5)).T
    ends = job.allreduce(np.array([-lows.min(initial=np.inf), highs.max(initial=-np.inf)]), "max")
    lowest, highest = 0.0 - ends[0], ends[1]
    if not ends.max() < 1e30:
        raise UserError(f"the ratings reach from {lowest:g} to {highest:g}, past the limit of 1e30")
    count, total = job.allreduce((counts.sum(), counts @ means))
    mean = float(np.clip(total / count, lowest, highest))
    variance = job.allreduce(counts @ (variances + (means - mean) ** 2)) / count
    deviation = float(variance**0.5) if lowest < highest else 1.0
    return Parsed(chunks, *names, Scale(mean, deviation, lowest, highest))
