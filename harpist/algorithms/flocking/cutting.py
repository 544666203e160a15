"""Cuts the stored tree of a flight anew."""

import numpy as np

from harpist import Frame, Job, Outputs, Result
from harpist.algorithms.flocking import naming
from harpist.algorithms.flocking.clusters import assigned
from harpist.algorithms.flocking.outputs import by_group, padded
from harpist.algorithms.flocking.space.reduction import summed
from harpist.algorithms.flocking.tree import Tree, nearest_centres
from harpist.learn.documents import Groups


def cut(job: Job, result: Result, wanted: int | None, resolution: float | None) -> Outputs:
    """Give this worker's share of the documents their clusters, and describe those."""
    tree = Tree.saved_in(result)
    count = tree.asked(wanted, resolution) or 1
    rows = np.array_split(np.arange(result.metrics["document_count"]), job.size)[job.rank]
    old, vectors = result["documents"][rows], result.take("vectors", rows)
    is_member = old["cluster"] >= 0
    clusters = assigned(job, vectors[is_member], tree, count)
    columns = {name: old[name] for name in old.columns}
    documents = Frame(columns | {"cluster": padded(clusters.members, is_member, -1)}, rows)
    terms = None
    if "leaf_words" in result:
        groups, _ = nearest_centres(tree.leaves, clusters.centres)
        sums = summed(result["leaf_words"], groups, len(clusters.sizes))
        words = result.get("spellings") or result["vocabulary"]
        terms = naming.top_terms(sums, clusters.sizes, words)
    return {
        "documents": documents,
        **naming.described(job, documents[is_member], clusters, terms),
        **by_group(
            job, Groups.saved_in(job, result, old), documents["cluster"], len(clusters.sizes)
        ),
        "resolution": tree.resolution(count) if resolution is None else resolution,
    }
