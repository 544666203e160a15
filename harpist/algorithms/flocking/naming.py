"""Each cluster's top terms and most typical documents."""

import operator

import numpy as np
from scipy.sparse import csr_array

from harpist import Corpus, Frame, Job
from harpist.algorithms.flocking.clusters import Clusters, summed


def top_terms(
    job: Job, corpus: Corpus, weights: csr_array, clusters: Clusters, count: int
) -> list[str]:
    """List each cluster's terms: those whose mean weight is furthest above the overall mean."""
    sizes = clusters.sizes
    sums = job.reduce(
        csr_array(summed(weights, clusters.members, len(sizes))), combiner=operator.add
    )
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
    """Find the documents nearest to each centre, as `cluster, rank, id, cosine` on all workers."""

    def best(frame: Frame) -> tuple[Frame, np.ndarray]:
        """Keep each cluster's nearest rows, and return them with their ranks from 0."""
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
