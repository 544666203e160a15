"""Each cluster's top terms and most typical documents."""

import operator
from typing import Any

import numpy as np

from harpist import Corpus, Frame, Job
from harpist.algorithms.flocking.clusters import Clusters, summed


def top_terms(job: Job, corpus: Corpus, weights: Any, clusters: Clusters, count: int) -> list[str]:
    """Those whose mean weight in the cluster is furthest above their mean in all documents."""
    sizes = clusters.sizes
    sums = job.reduce(summed(weights, clusters.members, len(sizes)).tocsr(), combiner=operator.add)
    terms = []
    if sums is not None:
        words = corpus.spellings or corpus.vocabulary
        overall = sums.sum(axis=0) / sizes.sum()
        for cluster, size in enumerate(sizes):
            row = sums[[cluster]]
            lifts = row.data / size - overall[row.indices] * (len(sizes) > 1)
            terms.append(
                " ".join(words[w] for w in row.indices[np.lexsort((row.indices, -lifts))[:count]])
            )
    return job.broadcast(terms)


def typical_documents(job: Job, documents: Frame, clusters: Clusters, count: int) -> Frame:
    """`cluster, rank, id, cosine`, on every worker."""

    def best(frame: Frame) -> tuple[Frame, np.ndarray]:
        frame = frame[np.lexsort((np.asarray(frame.order), -frame["cosine"], frame["cluster"]))]
        ranks = np.arange(len(frame)) - np.searchsorted(frame["cluster"], frame["cluster"])
        return frame[ranks < count], ranks[ranks < count]

    mine = Frame(
        {"cluster": clusters.members, "id": documents["id"], "cosine": clusters.cosines},
        documents.order,
    )
    found, ranks = best(Frame.concatenate(job.allgather(best(mine)[0])))
    return Frame(
        {
            "cluster": found["cluster"],
            "rank": ranks + 1,
            "id": found["id"],
            "cosine": found["cosine"],
        }
    )
