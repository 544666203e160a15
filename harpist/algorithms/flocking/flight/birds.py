"""Arrays of birds: their random start, and the table of their poses that checkpoints hold."""

from typing import Protocol

import numpy as np

from harpist import Job, Table
from harpist.algorithms.flocking.flight.rules import BIRD, POSE
from harpist.kernels.dealing import uniform_draws


class Flight(Protocol):
    """One way to move all workers' birds. A bird's `slot` is its row in `vectors`."""

    @property
    def birds(self) -> np.ndarray:
        """The birds that this worker moves."""

    @property
    def vectors(self) -> np.ndarray:
        """The document vectors that this worker holds."""

    def place(self, birds: np.ndarray) -> None:
        """Replace this worker's birds by the same birds with other poses."""

    def advance(self, seed: int) -> None:
        """Move every bird by one generation. The seed picks the neighbours that are sampled."""


def initial_birds(job: Job, ids: np.ndarray, sky: float) -> np.ndarray:
    """Make birds with random positions and headings, which depend only on the seed and the id."""
    x, y, turns = (
        uniform_draws(salt, ids) for salt in job.random("hatch").integers(2**63, size=3).tolist()
    )
    birds = np.empty(len(ids), BIRD)
    birds["x"], birds["y"], birds["id"], birds["slot"] = x * sky, y * sky, ids, np.arange(len(ids))
    birds["heading_x"], birds["heading_y"] = np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)
    return birds


def poses(birds: np.ndarray) -> Table:
    """Return the birds' positions and headings as a table, by id."""
    return Table.from_rows(birds["id"], np.stack([birds[name] for name in POSE], axis=1))


def with_poses(birds: np.ndarray, table: Table) -> np.ndarray:
    """Return a copy of the birds with the poses that the table has for their ids."""
    birds = birds.copy()
    rows = table.rows[np.searchsorted(table.ids, birds["id"])].reshape(len(birds), len(POSE))
    for name, values in zip(POSE, rows.T, strict=True):
        birds[name] = values
    return birds
