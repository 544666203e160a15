"""From a finished flight to flocks, clusters, scores and files."""

import numpy as np
from numpy.typing import ArrayLike

from harpist import Frame, Job, Outputs
from harpist.algorithms.flocking import naming, scores
from harpist.algorithms.flocking.clusters import cluster, numbered_by_size
from harpist.algorithms.flocking.collection import Collection
from harpist.algorithms.flocking.flight.birds import Flight, poses
from harpist.algorithms.flocking.flight.region import Region
from harpist.algorithms.flocking.flight.rules import POSE, Rules
from harpist.algorithms.flocking.flocks import Links, find_flocks, nearest
from harpist.algorithms.flocking.vectors import Vectors
from harpist.text import per_document

_TERMS, _TYPICAL, _SHOWN = 10, 5, 100


def of_flight(
    job: Job,
    collection: Collection,
    vectors: Vectors,
    flight: Flight,
    rules: Rules,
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
    flocks, sizes = numbered_by_size(job, find_flocks(job, links, total)[vectors.ids], total)
    clusters = cluster(job, vectors.values, flocks, sizes, resolution)
    job.note(
        f"Merged {len(sizes):,} flocks down to --resolution {clusters.resolution:g}. A higher one "
        "gives finer clusters."
    )

    corpus, count = collection.corpus, len(clusters.sizes)
    typical = naming.typical_documents(
        job, collection.documents[vectors.has_vector], clusters, _TYPICAL
    )
    summary: dict[str, ArrayLike] = {"cluster": np.arange(count), "size": clusters.sizes}
    if corpus is not None:
        summary["terms"] = naming.top_terms(job, corpus, vectors.weights, clusters, _TERMS)
    summary["typical"] = typical["id"][typical["rank"] == 1]
    job.show(Frame(summary)[:_SHOWN])
    if count > _SHOWN:
        job.show(f"... and {count - _SHOWN:,} smaller clusters")

    x, y, _, _ = job.pull(vectors.ids, poses(links.birds)).rows.reshape(-1, len(POSE)).T
    columns = {"cluster": clusters.members, "flock": flocks, "x": x, "y": y}
    documents = _documents_table(collection.documents, vectors.has_vector, columns)
    return {
        "documents": documents,
        "clusters.csv": Frame(summary),
        "typical_documents": typical,
        "flight_documents": documents[np.isin(collection.row_ids, recorded)],
        "clusters": count,
        "flocks": len(sizes),
        "document_count": total,
        "empty_documents": total - int(sizes.sum()),
        "resolution": clusters.resolution,
        **(_scores(job, collection, documents, links, total) if collection.label_column else {}),
    }


def _documents_table(
    documents: Frame, has_vector: np.ndarray, columns: dict[str, np.ndarray]
) -> Frame:
    """Make `documents.csv`. A document without a vector has -1 or NaN in the `columns`."""
    padded = {}
    for name, values in columns.items():
        padded[name] = np.full(
            len(has_vector), np.nan if values.dtype.kind == "f" else -1, values.dtype
        )
        padded[name][has_vector] = values
    table = per_document(documents, **padded)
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
