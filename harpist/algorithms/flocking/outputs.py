"""From a finished flight to flocks, clusters, scores and files."""

import numpy as np
from scipy.sparse import csr_array

from harpist import Corpus, Dense, Frame, Job, Outputs
from harpist.algorithms.flocking import naming, scores
from harpist.algorithms.flocking.clusters import assigned, numbered_by_size, tree_and_cut
from harpist.algorithms.flocking.collection import Collection
from harpist.algorithms.flocking.flight.birds import Flight, poses
from harpist.algorithms.flocking.flight.region import Region
from harpist.algorithms.flocking.flight.rules import POSE, Rules
from harpist.algorithms.flocking.flocks import Links, find_flocks, nearest
from harpist.algorithms.flocking.space.likeness import Likeness
from harpist.algorithms.flocking.space.placing import comparable
from harpist.algorithms.flocking.space.reduction import unit_rows
from harpist.algorithms.flocking.space.weights import weighted
from harpist.algorithms.flocking.tree import Tree, nearest_centres
from harpist.algorithms.flocking.vectors import Vectors
from harpist.learn.documents import Groups, searchable_vectors, searchable_words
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
    tree, best = tree_and_cut(job, vectors, flocks, wanted)
    likeness, cosines = _likeness(job, collection, vectors, tree.centres(best))
    is_like, is_member = cosines >= likeness.least, vectors.has_vector.copy()
    is_member[is_member] = is_like
    if unlike := job.allreduce(int((~is_like).sum())):
        job.note(f"Documents unlike every cluster: {unlike:,}. They are in cluster -1.")
    count = tree.asked(wanted, resolution) or best
    resolution = tree.resolution(count) if resolution is None else resolution
    clusters = assigned(job, vectors.values[is_like], tree, count)
    job.note(
        f"Merged {len(sizes):,} flocks down to --resolution {resolution:.4g}. For other clusters "
        "without a new flight, see `harpist flock-cut`."
    )
    members, terms, words = padded(clusters.members, is_like, -1), None, dict[str, object]()
    if collection.corpus is not None:
        terms, words = _words(job, collection.corpus, vectors, tree, members, clusters.sizes)

    x, y, _, _ = job.pull(vectors.ids, poses(links.birds)).rows.reshape(-1, len(POSE)).T
    columns = {"cluster": members, "flock": flocks, "x": x, "y": y}
    documents = _documents_table(collection.documents, vectors.has_vector, columns)
    return {
        "documents": documents,
        **naming.described(job, collection.documents[is_member], clusters, terms),
        **by_group(job, collection.groups, documents["cluster"], len(clusters.sizes)),
        "flight_documents": documents[np.isin(collection.row_ids, recorded)],
        **tree.files(),
        **vectors.anchors.space.files(),
        **words,
        "centres": clusters.centres,
        "vectors": Dense(padded(vectors.values, vectors.has_vector, 0), collection.row_ids),
        "flocks": len(sizes),
        "document_count": total,
        "empty_documents": total - int(sizes.sum()),
        "unlike_documents": unlike,
        "resolution": resolution,
        **likeness.files(),
        **(_scores(job, collection, documents, links, total) if collection.label_column else {}),
    }


def padded(values: np.ndarray, is_given: np.ndarray, blank: float) -> np.ndarray:
    """Spread the rows over the places that a mask marks, and fill the others."""
    if is_given.all():
        return values
    whole = np.full((len(is_given), *values.shape[1:]), blank, values.dtype)
    whole[is_given] = values
    return whole


def by_group(job: Job, groups: Groups | None, members: np.ndarray, count: int) -> Outputs:
    """Make `by_group.csv` from each document's cluster, if there are groups."""
    if groups is None:
        return {}
    rows = np.flatnonzero(members >= 0)
    marks = csr_array((np.ones(len(rows)), (rows, members[rows])), (len(members), count))
    return groups.shares(job, marks, "cluster")


def searchable(job: Job, collection: Collection, vectors: Vectors) -> Outputs:
    """Return the files for finding similar documents: by their own vectors, or by their words."""
    if collection.vectors is None:
        assert collection.corpus is not None
        return searchable_words(job, collection.corpus)
    rows = comparable(vectors.given, vectors.anchors.space.scaling)
    return searchable_vectors(collection.documents, padded(rows, vectors.has_vector, 0))


def _likeness(
    job: Job, collection: Collection, vectors: Vectors, centres: np.ndarray
) -> tuple[Likeness, np.ndarray]:
    """Learn what the clusters with these centres are like, and measure each document by that."""
    rarity = unknown = None
    if collection.vectors is None:
        assert collection.corpus is not None
        rarity, unknown = vectors.rarity, collection.corpus.unknown
    unknown = None if unknown is None else unknown[vectors.has_vector]
    mine = np.isin(vectors.ids, vectors.anchors.ids)
    members, _ = nearest_centres(vectors.values[mine], job.broadcast(centres))
    sample = vectors.given[mine], None if unknown is None else unknown[mine]
    likeness = Likeness.of(job, *sample, rarity, members, len(centres))
    return likeness, likeness.cosines(vectors.given, unknown)


def _words(
    job: Job, corpus: Corpus, vectors: Vectors, tree: Tree, members: np.ndarray, sizes: np.ndarray
) -> tuple[list[str], dict[str, object]]:
    """Return the clusters' terms, and the files with which a model reads and names texts."""
    assert vectors.rarity is not None
    counts = corpus.values if vectors.has_vector.all() else corpus.values[vectors.has_vector]
    weights, words = weighted(counts, vectors.rarity), corpus.spellings or corpus.vocabulary
    is_anchor = np.isin(vectors.ids, vectors.anchors.ids)
    leaves, _ = nearest_centres(vectors.values[is_anchor], unit_rows(tree.leaves.copy()))
    of_leaves = naming.word_sums(job, weights[is_anchor], leaves, len(tree.leaves))
    of_clusters = naming.word_sums(job, weights, members + 1, len(sizes) + 1)  # With -1 first.
    terms, leaf_words = job.broadcast(
        None
        if of_clusters is None
        else (
            naming.top_terms(of_clusters[1:], sizes, words),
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
