"""From a finished flight to flocks, clusters, scores and files."""

from typing import Any

import numpy as np

from harpist import Frame, Job
from harpist.algorithms.flocking import naming, scores
from harpist.algorithms.flocking.clusters import cluster, numbered_by_size
from harpist.algorithms.flocking.collection import Collection
from harpist.algorithms.flocking.flight.birds import Flight, poses
from harpist.algorithms.flocking.flight.region import Region
from harpist.algorithms.flocking.flight.rules import Rules
from harpist.algorithms.flocking.flocks import Links, find_flocks, nearest
from harpist.algorithms.flocking.vectors import Vectors

_TERMS, _TYPICAL, _SHOWN = 10, 5, 100


def of_flight(
    job: Job,
    collection: Collection,
    vectors: Vectors,
    flight: Flight,
    rules: Rules,
    resolution: float | None,
    watched: np.ndarray,
) -> dict[str, Any]:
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
    typical = naming.typical_documents(job, collection.documents[vectors.flies], clusters, _TYPICAL)
    summary: dict[str, Any] = {"cluster": np.arange(count), "size": clusters.sizes}
    if corpus is not None:
        summary["terms"] = naming.top_terms(job, corpus, vectors.weights, clusters, _TERMS)
    summary["typical"] = typical["id"][typical["rank"] == 1]
    job.show(Frame(summary)[:_SHOWN])
    if count > _SHOWN:
        job.show(f"... and {count - _SHOWN:,} smaller clusters")

    places = job.pull(vectors.ids, poses(links.birds)).rows.reshape(-1, 4)
    columns = {"cluster": clusters.members, "flock": flocks, "x": places[:, 0], "y": places[:, 1]}
    documents = _of_all(collection.documents, vectors.flies, columns)
    return {
        "documents": documents,
        "clusters.csv": Frame(summary),
        "typical_documents": typical,
        "flight_documents": documents[np.isin(collection.row_ids, watched)],
        "clusters": count,
        "flocks": len(sizes),
        "document_count": total,
        "empty_documents": total - int(sizes.sum()),
        "resolution": clusters.resolution,
        **(_scores(job, collection, documents, links, total) if collection.label_column else {}),
    }


def _of_all(documents: Frame, flies: np.ndarray, columns: dict[str, np.ndarray]) -> Frame:
    """An empty document has -1 or NaN in each column."""
    padded = {"id": documents["id"]}
    for name, values in columns.items():
        padded[name] = np.full(len(flies), np.nan if values.dtype.kind == "f" else -1, values.dtype)
        padded[name][flies] = values
    kept = {f"{name}_kept" if name in columns else name: documents[name] for name in documents}
    return Frame(padded | kept, documents.order)


def _scores(
    job: Job, collection: Collection, documents: Frame, links: Links, total: int
) -> dict[str, float]:
    labels = scores.numbered(job, collection.documents[collection.label_column])
    everyone = np.zeros(total + 1, np.int32)
    everyone[collection.row_ids] = labels + 1
    everyone = job.allreduce(everyone)  # With 0 for no label, and at -1 for no neighbour.
    ours, theirs = everyone[links.birds["id"], None], everyone[links.neighbours]
    alike, known = job.allreduce(
        (int(((ours == theirs) & (ours > 0)).sum()), int(((ours > 0) & (theirs > 0)).sum()))
    )
    if not (found := scores.agreement(job, labels, documents["cluster"])):
        job.note(f"Column {collection.label_column!r} is blank throughout, so there are no scores.")
        return {}
    before = scores.agreement(job, labels, documents["flock"])["nmi"]
    return found | {"nmi_before_merging": before, "sky_purity": alike / known if known else np.nan}
