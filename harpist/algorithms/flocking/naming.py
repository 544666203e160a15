"""Each cluster's top terms and most typical documents."""

import operator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from harpist import Frame, Job, Outputs
from harpist.algorithms.flocking.clusters import Clusters
from harpist.algorithms.flocking.space.reduction import summed

_TERMS, _TYPICAL, _SHOWN = 10, 5, 100


def described(job: Job, documents: Frame, clusters: Clusters, terms: list[str] | None) -> Outputs:
    """Show the clusters, and return `clusters.csv` and `typical_documents.csv`."""
    count, typical = len(clusters.sizes), _typical_documents(job, documents, clusters, _TYPICAL)
    summary = Frame(
        {"cluster": np.arange(count), "size": clusters.sizes}
        | ({} if terms is None else {"terms": terms})
        | {"typical": typical["id"][typical["rank"] == 1]}
    )
    job.show(summary[:_SHOWN])
    if count > _SHOWN:
        job.show(f"... and {count - _SHOWN:,} smaller clusters")
    return {"clusters.csv": summary, "typical_documents": typical, "clusters": count}


def word_sums(job: Job, weights: csr_array, groups: np.ndarray, count: int) -> csr_array | None:
    """Sum the words' weights in each group of all workers' documents. Only the master gets it."""
    return job.reduce(csr_array(summed(weights, groups, count)), combiner=operator.add)


def top_terms(sums: csr_array, sizes: np.ndarray, words: list[str]) -> list[str]:
    """List each cluster's terms: those whose mean weight is furthest above the overall mean."""
    overall, terms = sums.sum(axis=0) / sizes.sum(), []
    for cluster, size in enumerate(sizes):
        row = sums[[cluster]]
        lifts = row.data / size - overall[row.indices] * (len(sizes) > 1)
        best = row.indices[np.lexsort((row.indices, -lifts))[:_TERMS]]
        terms.append(" ".join(words[word] for word in best))
    return terms


def largest(sums: csr_array, count: int) -> csr_array:
    """Keep so many of each row's largest values. The matrix changes in place."""
    for start, stop in pairwise(sums.indptr):
        sums.data[start + np.argsort(-sums.data[start:stop], kind="stable")[count:]] = 0
    sums.eliminate_zeros()
    return sums


def _typical_documents(job: Job, documents: Frame, clusters: Clusters, count: int) -> Frame:
    """Find the documents nearest to each centre, as `cluster, rank, id, cosine` on all workers."""

    def ranks_in(frame: Frame) -> np.ndarray:
        return np.arange(len(frame)) - np.searchsorted(frame["cluster"], frame["cluster"])

    def best(*frames: Frame) -> Frame:
        frame = Frame.concatenate(frames)
        frame = frame[np.lexsort((np.asarray(frame.order), -frame["cosine"], frame["cluster"]))]
        return frame[ranks_in(frame) < count]

    mine = Frame(
        {"cluster": clusters.members, "id": documents["id"], "cosine": clusters.cosines},
        documents.order,
    )
    found = job.allreduce(best(mine), best)
    return Frame(
        {
            "cluster": found["cluster"],
            "rank": ranks_in(found) + 1,
            "id": found["id"],
            "cosine": found["cosine"],
        }
    )
