"""Arrays of birds: hatched at random, and as the table that checkpoints hold."""

from typing import Protocol

import numpy as np

from harpist import Job, Table
from harpist.algorithms.flocking.flight.rules import BIRD, POSE
from harpist.kernels.dealing import uniform_draws


class Flight(Protocol):
    """One way to move all workers' birds. A bird's `slot` is its row in `vectors`."""

    @property
    def birds(self) -> np.ndarray:
        """This worker's own."""

    @property
    def vectors(self) -> np.ndarray: ...

    def place(self, birds: np.ndarray) -> None:
        """Give the same birds other poses."""

    def advance(self, seed: int) -> None: ...


def hatched(job: Job, ids: np.ndarray, sky: float) -> np.ndarray:
    """Anywhere in the sky and heading anywhere, by the seed and the id alone."""
    x, y, turns = (
        uniform_draws(salt, ids) for salt in job.random("hatch").integers(2**63, size=3).tolist()
    )
    birds = np.empty(len(ids), BIRD)
    birds["x"], birds["y"], birds["id"], birds["slot"] = x * sky, y * sky, ids, np.arange(len(ids))
    birds["heading_x"], birds["heading_y"] = np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)
    return birds


def poses(birds: np.ndarray) -> Table:
    return Table.from_rows(birds["id"], np.stack([birds[name] for name in POSE], axis=1))


def posed(birds: np.ndarray, table: Table) -> np.ndarray:
    birds = birds.copy()
    rows = table.rows[np.searchsorted(table.ids, birds["id"])].reshape(len(birds), len(POSE))
    for name, values in zip(POSE, rows.T, strict=True):
        birds[name] = values
    return birds
