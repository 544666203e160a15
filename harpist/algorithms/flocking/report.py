"""What the report of `flock` adds to the common sections."""

import base64
from pathlib import Path

from harpist import Result
from harpist.report import Section

_CLUSTERS = 500

METRICS = {
    "clusters": "the groups that the flocks were merged into",
    "flocks": "the groups that formed in the sky",
    "resolution": "the cosine down to which flocks merged",
    "threshold": "documents nearer than this count as similar",
    "sky": "the side of the square that the birds fly in",
    "nmi": "agreement with the known labels, from 0 to 1",
    "nmi_before_merging": "the same for the flocks",
    "ari": "agreement on pairs of documents; 0 is chance",
    "purity": "the share that has its cluster's commonest label",
    "sky_purity": "the share of a bird's neighbours with its label",
}


def sections(result: Result) -> list[Section]:
    """Return the animation of the flight, with the clusters' terms beside it."""
    clusters, birds = result["clusters"][:_CLUSTERS], result["flight_documents"]
    places = (result["flight"] / result.metrics["sky"] * 65_535).clip(0, 65_535).astype("<u2")
    names = clusters["terms" if "terms" in clusters.columns else "typical"]
    known = result.get("excerpts", {"id": (), "excerpt": ()})
    excerpts = dict(zip(known["id"], known["excerpt"], strict=True))
    data = {
        "places": base64.b64encode(places.tobytes()),
        "generations": result["flight_generations"],
        "ids": birds["id"],
        "excerpts": [excerpts.get(id, "") for id in birds["id"]],
        "members": birds["cluster"],
        "clusters": list(zip(clusters["size"], names, strict=True)),
    }
    is_sample = len(birds) < result.metrics["document_count"]
    title = f"The flight of {len(birds):,} of the documents" if is_sample else "The flight"
    return [Section("flight", title, data, Path(__file__).with_suffix(".js"))]
