"""From all workers' flocks to one tree, and from a cut of that to each document's cluster."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from harpist import Job, Table, UserError
from harpist.algorithms.flocking.space.anchors import FEW_ANCHORS
from harpist.algorithms.flocking.space.reduction import summed
from harpist.algorithms.flocking.tree import MOST_LEAVES, Jury, Tree, nearest_centres
from harpist.algorithms.flocking.vectors import Vectors
from harpist.kernels.threads import one_blas_thread

_SMALLEST_FLOCK = 5
_MOST_LINKS = 300_000  # By which a cut is judged.
_FULL_VOTES = 0.1  # This share of the anchors, those least like their neighbours, count in full.
_FAR_MEAN = 0.25  # Among subjects of prose, the mean by votes has a length under 0.15.


class Clusters(NamedTuple):
    """The final clusters, numbered from the largest down."""

    members: np.ndarray  # The cluster of each of this worker's vectors.
    cosines: np.ndarray  # Each vector's cosine with its cluster's centre.
    sizes: np.ndarray  # Each cluster's documents, over all workers.
    centres: np.ndarray


def tree_and_cut(
    job: Job, vectors: Vectors, flocks: np.ndarray, clusters: int | None
) -> tuple[Tree, int]:
    """Merge the flocks into a tree with so many leaves or more. Return it, and its best cut."""
    mine = np.isin(vectors.ids, vectors.anchors.ids)
    anchors = job.allgather(Table.from_rows(vectors.ids[mine], vectors.values[mine])).rows
    leaves = anchors if len(anchors) < FEW_ANCHORS else _flock_sums(job, vectors, flocks)
    if clusters and clusters > len(leaves):
        if clusters > len(anchors):
            raise UserError(f"--clusters {clusters}: only {len(anchors):,} documents are distinct")
        job.note(f"Only {len(leaves):,} flocks formed, so single documents are merged instead.")
        leaves = job.random("leaves").permutation(anchors)[:MOST_LEAVES]
    jury = _jury(job, anchors, vectors.anchors.graph, not isinstance(vectors.given, np.ndarray))
    tree = job.broadcast(Tree.of(leaves, jury.origin) if job.rank == 0 else None)
    tried, share = tree.candidates(), slice(job.rank, None, job.size)
    merits = np.zeros(len(tried))
    with one_blas_thread():
        merits[share] = job.map(lambda count: tree.merit(count, jury), tried[share])
    return tree, tried[job.allreduce(merits).argmax()] if tried else 1


def _jury(job: Job, anchors: np.ndarray, graph: csr_array, are_of_words: bool) -> Jury:
    """Weigh each anchor's say, so that documents which follow a template do not decide alone.

    Those have far higher cosines with their neighbours than prose has, so a vote falls with the
    square of that cosine. If they are many, they also pull the mean toward them, from which all
    other documents then look alike. The tree is then built from the mean by votes instead.
    Among given vectors, votes count only then, as they made the cuts of embeddings too coarse.
    """
    strengths = np.maximum(graph.sum(axis=1, dtype=np.float64), 1e-9)
    cosines = strengths / np.maximum(np.diff(graph.indptr), 1)
    loose = np.quantile(cosines[cosines > 1e-9], _FULL_VOTES) if (cosines > 1e-9).any() else 1
    votes = np.minimum(1, loose / cosines) ** 2
    mean = votes @ anchors / votes.sum()
    is_far = len(anchors) >= FEW_ANCHORS and np.linalg.norm(mean) > _FAR_MEAN
    origin = job.broadcast(mean if is_far else None)
    if origin is None and not are_of_words:
        votes = strengths = np.ones(len(anchors))
    whole, some = graph.tocoo(), slice(None, None, 1 + graph.nnz // _MOST_LINKS)
    rows, columns = whole.row[some], whole.col[some]
    links = coo_array((whole.data[some] * (votes / strengths)[rows], (rows, columns)), graph.shape)
    return Jury(anchors, votes, links, origin)


def assigned(job: Job, vectors: np.ndarray, tree: Tree, count: int) -> Clusters:
    """Cut the tree, and give each vector to the nearest cluster. One that gets none is dropped."""
    centres = job.broadcast(tree.centres(count))
    members, cosines = nearest_centres(vectors, centres)
    members, sizes, order = numbered_by_size(job, members, count)
    if len(sizes) < count:
        job.note(f"Of {count:,} clusters, {count - len(sizes):,} were nearest to no document.")
    return Clusters(members, cosines, sizes, centres[order])


def numbered_by_size(
    job: Job, groups: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Renumber all workers' groups, whose numbers are below `count`, from the largest down.

    Returns the new numbers, and the size and the old number of each group that is not empty.
    """
    sizes = job.allreduce(np.bincount(groups, minlength=count))
    order = np.argsort(-sizes, kind="stable")
    kept = order[: np.count_nonzero(sizes)]
    return np.argsort(order)[groups], sizes[kept], kept


def _flock_sums(job: Job, vectors: Vectors, flocks: np.ndarray) -> np.ndarray:
    """Sum the vectors of each of the larger flocks, leaving out repeats."""
    counts = ~np.isin(vectors.ids, vectors.anchors.repeats)
    width = job.allreduce(int(flocks.max(initial=0)) + 1, "max")
    sizes = job.allreduce(np.bincount(flocks[counts], minlength=width))
    is_large = sizes >= _SMALLEST_FLOCK
    chosen = np.flatnonzero(is_large if 2 * sizes[is_large].sum() >= sizes.sum() else sizes)
    chosen = np.sort(job.random("merge").permutation(chosen)[:MOST_LEAVES])
    counts &= np.isin(flocks, chosen)
    places = np.searchsorted(chosen, flocks[counts])
    return job.allreduce(summed(vectors.values[counts], places, len(chosen)))
