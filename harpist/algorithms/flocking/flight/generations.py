"""The generations, by whichever way of moving the birds was chosen."""

import numpy as np

from harpist import Job, Snapshot
from harpist.algorithms.flocking.flight.all_pairs import AllPairs
from harpist.algorithms.flocking.flight.birds import Flight, hatched, posed, poses
from harpist.algorithms.flocking.flight.gpu import OnGpu
from harpist.algorithms.flocking.flight.region import Region
from harpist.algorithms.flocking.flight.rules import Rules
from harpist.algorithms.flocking.vectors import Vectors

_FRAMES = 50


def take_off(job: Job, vectors: Vectors, rules: Rules, all_pairs: bool, device: str) -> Flight:
    birds = hatched(job, vectors.ids, rules.sky)
    if device == "cuda":
        return OnGpu(job, birds, vectors.values, rules, all_pairs)
    return (AllPairs if all_pairs else Region)(job, birds, vectors.values, rules)


def fly(job: Job, flight: Flight, generations: int, watched: np.ndarray) -> dict[int, np.ndarray]:
    """Returns, for some generations, where the birds with the `watched` ids were."""

    def frame() -> np.ndarray:
        birds, places = flight.birds, np.zeros((len(watched), 2), np.float32)
        birds = birds[np.isin(birds["id"], watched)]
        places[np.searchsorted(watched, birds["id"])] = np.stack([birds["x"], birds["y"]], axis=1)
        return job.allreduce(places)

    state = job.state(
        poses=Snapshot(
            lambda: poses(flight.birds), lambda saved: flight.place(posed(flight.birds, saved))
        ),
        frames={0: frame()},
    )
    for generation in job.steps(generations, "generations"):
        flight.advance(int(job.random().integers(2**31)))
        if (generations - 1 - generation) % -(-generations // _FRAMES) == 0:
            state.frames[generation + 1] = frame()
    return state.frames
