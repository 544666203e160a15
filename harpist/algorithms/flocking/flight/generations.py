"""Starts a flight of the chosen kind, and runs its generations."""

import numpy as np

from harpist import Job, Snapshot
from harpist.algorithms.flocking.flight.all_pairs import AllPairs
from harpist.algorithms.flocking.flight.birds import Flight, initial_birds, poses, with_poses
from harpist.algorithms.flocking.flight.gpu import OnGpu
from harpist.algorithms.flocking.flight.region import Region
from harpist.algorithms.flocking.flight.rules import Rules
from harpist.algorithms.flocking.vectors import Vectors

_FRAMES = 50


def start(job: Job, vectors: Vectors, rules: Rules, all_pairs: bool, device: str) -> Flight:
    """Place a bird for each vector at random. For `cuda`, call `select_gpu` first."""
    birds = initial_birds(job, vectors.ids, rules.sky)
    if device == "cuda":
        return OnGpu(job, birds, vectors.values, rules, all_pairs)
    return (AllPairs if all_pairs else Region)(job, birds, vectors.values, rules)


def fly(job: Job, flight: Flight, generations: int, recorded: np.ndarray) -> dict[int, np.ndarray]:
    """Run the flight, and return the positions of the `recorded` ids at some generations."""

    def frame() -> np.ndarray:
        """Collect the recorded birds' positions from all workers."""
        birds, places = flight.birds, np.zeros((len(recorded), 2), np.float32)
        birds = birds[np.isin(birds["id"], recorded)]
        places[np.searchsorted(recorded, birds["id"])] = np.stack([birds["x"], birds["y"]], axis=1)
        return job.allreduce(places)

    state = job.state(
        poses=Snapshot(
            lambda: poses(flight.birds), lambda saved: flight.place(with_poses(flight.birds, saved))
        ),
        frames={0: frame()},
    )
    for generation in job.steps(generations, "generations"):
        flight.advance(int(job.random().integers(2**31)))
        if (generations - 1 - generation) % -(-generations // _FRAMES) == 0:
            state.frames[generation + 1] = frame()
    return state.frames
