"""Finds the flocks by the sky alone: communities of birds that fly side by side."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from harpist import Job
from harpist.algorithms.flocking.flight.region import Region
from harpist.algorithms.flocking.flight.rules import Rules
from harpist.kernels import kernel
from harpist.kernels.dealing import uniform_draws

NEAREST = 10
_ROUNDS, _AWAKE = 12, 0.6  # If all birds changed flock at once, pairs would swap for ever.
_BATCH = 1 << 15


class Links(NamedTuple):
    """From each of this worker's birds to its nearest neighbours within the radius."""

    birds: np.ndarray
    neighbours: np.ndarray  # birds x NEAREST ids, with -1 for none.
    likings: np.ndarray  # How nearly each heads the same way.


def nearest(region: Region, rules: Rules) -> Links:
    seen, _, _ = region.look_around()
    birds, shape = region.birds, (len(region.birds), NEAREST)
    links = Links(birds, np.empty(shape, np.int32), np.empty(shape, np.float32))
    tree = KDTree(_places(seen, rules), boxsize=rules.sky)
    for batch in (slice(first, first + _BATCH) for first in range(0, len(birds), _BATCH)):
        found = tree.query(
            _places(birds[batch], rules), NEAREST + 1, distance_upper_bound=rules.radius
        )[1][:, 1:]
        ours, others = birds[batch, None], seen.take(found, mode="clip")
        cosines = sum(ours[axis] * others[axis] for axis in ("heading_x", "heading_y"))
        links.neighbours[batch] = np.where(found < len(seen), others["id"], -1)
        links.likings[batch] = np.where(found < len(seen), np.maximum(cosines, 0), 0)
    return links


def find_flocks(job: Job, links: Links, documents: int) -> np.ndarray:
    """For every document the id of its flock's founder.

    A bird joins the one that its links favour.
    """
    flocks, ids = np.arange(documents, dtype=np.int32), links.birds["id"].copy()
    for salt in job.random("flocks").integers(2**63, size=_ROUNDS).tolist():
        changes = np.zeros_like(flocks)
        _vote(
            ids, uniform_draws(salt, ids) < _AWAKE, links.neighbours, links.likings, flocks, changes
        )
        flocks += job.allreduce(changes)
    return flocks


@kernel
def _vote(
    ids: np.ndarray,
    is_awake: np.ndarray,
    neighbours: np.ndarray,
    likings: np.ndarray,
    flocks: np.ndarray,
    changes: np.ndarray,
) -> None:
    for bird, id in enumerate(ids):
        most = 0.0
        for link in range(NEAREST if is_awake[bird] else 0):
            flock, liking = flocks[neighbours[bird, link]], 0.0
            for other in range(link, NEAREST if likings[bird, link] > 0 else 0):
                liking += likings[bird, other] * (flocks[neighbours[bird, other]] == flock)
            if liking > most:
                most, changes[id] = liking, flock - flocks[id]


def _places(birds: np.ndarray, rules: Rules) -> np.ndarray:
    return np.stack([birds["x"], birds["y"]], axis=1).astype(np.float64) % rules.sky
