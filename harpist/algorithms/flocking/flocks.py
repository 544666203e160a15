"""Finds the flocks from positions and headings alone: groups of birds that fly side by side."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from harpist import Job
from harpist.algorithms.flocking.flight.region import Region
from harpist.algorithms.flocking.flight.rules import Rules
from harpist.kernels import kernel
from harpist.kernels.dealing import uniform_draws

NEAREST = 10
_ROUNDS = 12
_VOTING_SHARE = 0.6  # If all birds voted in every round, pairs would swap flocks for ever.
_BATCH = 1 << 15


class Links(NamedTuple):
    """The links from each of this worker's birds to its nearest neighbours within the radius."""

    birds: np.ndarray
    neighbours: np.ndarray  # birds x NEAREST ids, with -1 for none.
    weights: np.ndarray  # The cosine between the two birds' headings, or 0 if it is negative.


def nearest(region: Region, rules: Rules) -> Links:
    """Link each bird of this worker's strip to its nearest neighbours."""
    seen, birds = region.visible_and_own()
    shape = len(birds), NEAREST
    links = Links(birds, np.empty(shape, np.int32), np.empty(shape, np.float32))
    tree = KDTree(_positions(seen, rules), boxsize=rules.sky)
    for batch in (slice(first, first + _BATCH) for first in range(0, len(birds), _BATCH)):
        found = tree.query(
            _positions(birds[batch], rules), NEAREST + 1, distance_upper_bound=rules.radius
        )[1][:, 1:]
        ours, others = birds[batch, None], seen.take(found, mode="clip")
        cosines = sum(ours[axis] * others[axis] for axis in ("heading_x", "heading_y"))
        links.neighbours[batch] = np.where(found < len(seen), others["id"], -1)
        links.weights[batch] = np.where(found < len(seen), np.maximum(cosines, 0), 0)
    return links


def find_flocks(job: Job, links: Links, documents: int) -> np.ndarray:
    """Return every document's flock, named by the id of the bird that it started from.

    This is label propagation: in each round, a bird joins the flock that its links weigh most.
    """
    flocks, ids = np.arange(documents, dtype=np.int32), links.birds["id"].copy()
    for salt in job.random("flocks").integers(2**63, size=_ROUNDS).tolist():
        changes = np.zeros_like(flocks)
        _vote(
            ids,
            uniform_draws(salt, ids) < _VOTING_SHARE,
            links.neighbours,
            links.weights,
            flocks,
            changes,
        )
        flocks += job.allreduce(changes)
    return flocks


@kernel
def _vote(
    ids: np.ndarray,
    is_voting: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    flocks: np.ndarray,
    changes: np.ndarray,
) -> None:
    """Write to `changes` what to add to each voting bird's flock to give its new one."""
    for bird, id in enumerate(ids):
        most = 0.0
        for link in range(NEAREST if is_voting[bird] else 0):
            flock, support = flocks[neighbours[bird, link]], 0.0
            for other in range(link, NEAREST if weights[bird, link] > 0 else 0):
                support += weights[bird, other] * (flocks[neighbours[bird, other]] == flock)
            if support > most:
                most, changes[id] = support, flock - flocks[id]


def _positions(birds: np.ndarray, rules: Rules) -> np.ndarray:
    """Return the birds' x and y, wrapped into the sky as the KD-tree needs them."""
    return np.stack([birds["x"], birds["y"]], axis=1).astype(np.float64) % rules.sky
