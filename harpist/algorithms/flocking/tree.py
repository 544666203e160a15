"""The tree in which flocks merge, and where to cut it."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse import coo_array

from harpist import Frame, Result, UserError
from harpist.algorithms.flocking.space.reduction import summed, unit_rows

MOST_LEAVES = 3000
_MOST_CHOSEN = 500  # Clusters, unless the user asks for more.
# Chosen on eight labelled collections, and on even and skewed subsets of four of them.
_SILHOUETTE, _COST, _COSTLY_CLUSTERS = 0.25, 0.04, 22
_CHANCE, _CHANCE_WITH_TEMPLATE = 0.75, 1.0
_BATCH_CELLS = 1 << 22


class Jury(NamedTuple):
    """The anchors, by which a cut is judged."""

    vectors: np.ndarray
    votes: np.ndarray  # Each one's say, from 0 to 1.
    links: coo_array  # Between near ones. A row adds up to that anchor's vote, before sampling.
    origin: np.ndarray | None  # Their mean by votes, if a template has pushed it far from zero.


class Tree(NamedTuple):
    """Leaves, which are numbered from 0, and their merges, which are numbered on from those."""

    leaves: np.ndarray  # The sum of each leaf's vectors.
    pairs: np.ndarray  # The two numbers that each merge joins.
    cosines: np.ndarray  # The mean cosine between the leaves of those two. It never rises.

    @staticmethod
    def of(leaves: np.ndarray, origin: np.ndarray | None = None) -> "Tree":
        """Merge the leaves by average linkage of their directions, as seen from an origin."""
        directions = unit_rows(leaves.astype(np.float64))
        directions = directions if origin is None else unit_rows(directions - origin)
        distances = (1 - directions @ directions.T)[np.triu_indices(len(leaves), 1)]
        merges = linkage(distances.clip(0), "average") if len(distances) else np.empty((0, 4))
        return Tree(leaves, merges[:, :2].astype(np.int64), 1 - merges[:, 2])

    @staticmethod
    def saved_in(result: Result) -> "Tree":
        """Load what `files` gave."""
        result.require("flock", package="harpist")
        if "merges" not in result:
            raise UserError(f"{result.path} is of release 0.1.0, which kept no model; run it again")
        merges = result["merges"]
        pairs = np.column_stack([merges["first"], merges["second"]])
        return Tree(result["leaves"], pairs, merges["cosine"])

    def files(self) -> dict[str, object]:
        """Give `leaves.npy` and `merges.csv`."""
        count, (first, second) = len(self.leaves), self.pairs.T
        merges = {"node": np.arange(count, 2 * count - 1), "first": first, "second": second}
        merges |= {"cosine": self.cosines, "clusters": np.arange(count - 1, 0, -1)}
        return {"leaves": self.leaves, "merges.csv": Frame(merges)}

    def asked(self, clusters: int | None, resolution: float | None) -> int | None:
        """The number of clusters that the user's options call for, if any."""
        if clusters and clusters > len(self.leaves):
            raise UserError(f"--clusters {clusters}: the tree has only {len(self.leaves):,} leaves")
        return clusters if resolution is None else 1 + int((self.cosines < resolution).sum())

    def resolution(self, clusters: int) -> float:
        """A value of --resolution that gives so many clusters."""
        around = np.concatenate([[-1], self.cosines[::-1], [1]])[clusters - 1 : clusters + 1]
        return float(around.mean())

    def groups(self, clusters: int) -> np.ndarray:
        """Each leaf's group, when so many are left."""
        count = len(self.leaves)
        tops = np.arange(2 * count - clusters)
        for merge in reversed(range(count - clusters)):
            tops[self.pairs[merge]] = tops[count + merge]
        return np.unique(tops[:count], return_inverse=True)[1]

    def centres(self, clusters: int) -> np.ndarray:
        """The direction of each group, when so many are left."""
        return unit_rows(summed(self.leaves, self.groups(clusters), clusters))

    def candidates(self) -> list[int]:
        """The numbers of clusters that are worth a try."""
        counts = np.unique(np.geomspace(2, _MOST_CHOSEN, 110).round().astype(int))
        return counts[counts <= (self.cosines < 0.999).sum() + 1].tolist()

    def merit(self, clusters: int, jury: Jury) -> float:
        """Judge a cut.

        It gains by the links that stay inside clusters, beyond those that would by chance, and by
        vectors that are far nearer to their own centre than to the next. It loses by the number of
        clusters.
        """
        vectors, votes, links, origin = jury
        cosines = vectors @ self.centres(clusters).T
        rows, members = np.arange(len(vectors)), cosines.argmax(axis=1)
        own, cosines[rows, members] = cosines[rows, members], -1
        second, shares = cosines.max(axis=1), links.data / max(links.data.sum(), 1e-9)
        inside = shares[members[links.row] == members[links.col]].sum()
        chance = (np.bincount(members[links.row], shares) ** 2).sum()
        return float(
            inside
            - (_CHANCE if origin is None else _CHANCE_WITH_TEMPLATE) * chance
            + _SILHOUETTE * np.average((own - second) / (1 + 1e-6 - second), weights=votes)
            - _COST * np.log(min(clusters, _COSTLY_CLUSTERS))
        )


def nearest_centres(vectors: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each vector's nearest centre, and its cosine with that."""
    members, cosines = np.empty(len(vectors), np.int64), np.empty(len(vectors))
    step = _BATCH_CELLS // len(centres)
    for batch in (slice(first, first + step) for first in range(0, len(vectors), step)):
        similarities = vectors[batch] @ centres.T
        members[batch], cosines[batch] = similarities.argmax(axis=1), similarities.max(axis=1)
    return members, cosines
