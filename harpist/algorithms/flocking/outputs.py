"""From a finished flight to flocks, clusters, scores and files."""

import numpy as np

from harpist import Corpus, Dense, Frame, Job, Outputs
from harpist.algorithms.flocking import naming, scores
from harpist.algorithms.flocking.clusters import Clusters, assigned, numbered_by_size, tree_and_cut
from harpist.algorithms.flocking.collection import Collection
from harpist.algorithms.flocking.flight.birds import Flight, poses
from harpist.algorithms.flocking.flight.region import Region
from harpist.algorithms.flocking.flight.rules import POSE, Rules
from harpist.algorithms.flocking.flocks import Links, find_flocks, nearest
from harpist.algorithms.flocking.space.reduction import unit_rows
from harpist.algorithms.flocking.space.weights import weighted
from harpist.algorithms.flocking.tree import Tree, nearest_centres
from harpist.algorithms.flocking.vectors import Vectors
from harpist.text import per_document

_LEAF_WORDS = 100


def of_flight(
    job: Job,
    collection: Collection,
    vectors: Vectors,
    flight: Flight,
    rules: Rules,
    wanted: int | None,
    resolution: float | None,
    recorded: np.ndarray,
) -> Outputs:
    """Find the flocks and clusters, show them, and return the files and metrics.

    `recorded` has the ids of the birds whose positions were kept for the report.
    """
    total = job.allreduce(len(collection.documents))
    region = (
        flight if isinstance(flight, Region) else Region(job, flight.birds, flight.vectors, rules)
    )
    links = nearest(region, rules)
    flocks, sizes, _ = numbered_by_size(job, find_flocks(job, links, total)[vectors.ids], total)
    tree, count = tree_and_cut(job, vectors, flocks, wanted, resolution)
    resolution = tree.resolution(count) if resolution is None else resolution
    clusters = assigned(job, vectors.values, tree, count)
    job.note(
        f"Merged {len(sizes):,} flocks down to --resolution {resolution:.4g}. For other clusters "
        "without a new flight, see `harpist flock-cut`."
    )
    terms, words = None, dict[str, object]()
    if collection.corpus is not None:
        terms, words = _words(job, collection.corpus, vectors, tree, clusters)

    x, y, _, _ = job.pull(vectors.ids, poses(links.birds)).rows.reshape(-1, len(POSE)).T
    columns = {"cluster": clusters.members, "flock": flocks, "x": x, "y": y}
    documents = _documents_table(collection.documents, vectors.has_vector, columns)
    return {
        "documents": documents,
        **naming.described(job, collection.documents[vectors.has_vector], clusters, terms),
        "flight_documents": documents[np.isin(collection.row_ids, recorded)],
        **tree.files(),
        **vectors.anchors.space.files(),
        **words,
        "centres": clusters.centres,
        "vectors": Dense(padded(vectors.values, vectors.has_vector, 0), collection.row_ids),
        "flocks": len(sizes),
        "document_count": total,
        "empty_documents": total - int(sizes.sum()),
        "resolution": resolution,
        **(_scores(job, collection, documents, links, total) if collection.label_column else {}),
    }


def padded(values: np.ndarray, is_given: np.ndarray, blank: float) -> np.ndarray:
    """Spread the rows over the places that a mask marks, and fill the others."""
    if is_given.all():
        return values
    whole = np.full((len(is_given), *values.shape[1:]), blank, values.dtype)
    whole[is_given] = values
    return whole


def _words(
    job: Job, corpus: Corpus, vectors: Vectors, tree: Tree, clusters: Clusters
) -> tuple[list[str], dict[str, object]]:
    """Return the clusters' terms, and the files with which a model reads and names texts."""
    assert vectors.rarity is not None
    counts = corpus.values if vectors.has_vector.all() else corpus.values[vectors.has_vector]
    weights, words = weighted(counts, vectors.rarity), corpus.spellings or corpus.vocabulary
    is_anchor = np.isin(vectors.ids, vectors.anchors.ids)
    leaves, _ = nearest_centres(vectors.values[is_anchor], unit_rows(tree.leaves.copy()))
    of_leaves = naming.word_sums(job, weights[is_anchor], leaves, len(tree.leaves))
    of_clusters = naming.word_sums(job, weights, clusters.members, len(clusters.sizes))
    terms, leaf_words = job.broadcast(
        None
        if of_clusters is None
        else (
            naming.top_terms(of_clusters, clusters.sizes, words),
            naming.largest(of_leaves, _LEAF_WORDS),
        )
    )
    return terms, {"leaf_words": leaf_words, **corpus.pipeline()}


def _documents_table(
    documents: Frame, has_vector: np.ndarray, columns: dict[str, np.ndarray]
) -> Frame:
    """Make `documents.csv`. A document without a vector has -1 or NaN in the `columns`."""
    whole = {
        name: padded(values, has_vector, np.nan if values.dtype.kind == "f" else -1)
        for name, values in columns.items()
    }
    table = per_document(documents, **whole)
    names = dict.fromkeys(["id", *columns, *table.columns])  # The kept columns go last.
    return Frame({name: table[name] for name in names}, table.order)


def _scores(
    job: Job, collection: Collection, documents: Frame, links: Links, total: int
) -> dict[str, float]:
    """Score the clusters, the flocks and the birds' neighbours against the known labels."""
    assert collection.label_column
    labels = scores.numbered(
        job, collection.documents[collection.label_column], collection.missing_labels
    )
    all_labels = np.zeros(total + 1, np.int32)
    all_labels[collection.row_ids] = labels + 1
    all_labels = job.allreduce(all_labels)  # With 0 for no label, and at -1 for no neighbour.
    ours, theirs = all_labels[links.birds["id"], None], all_labels[links.neighbours]
    alike, known = job.allreduce(
        (int(((ours == theirs) & (ours > 0)).sum()), int(((ours > 0) & (theirs > 0)).sum()))
    )
    if not (found := scores.agreement(job, labels, documents["cluster"])):
        job.note(f"Column {collection.label_column!r} is blank throughout, so there are no scores.")
        return {}
    before = scores.agreement(job, labels, documents["flock"])["nmi"]
    return found | {"nmi_before_merging": before, "sky_purity": alike / known if known else np.nan}
