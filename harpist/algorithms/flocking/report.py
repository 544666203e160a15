"""What the report of `flock` adds to the common sections."""

import base64
from pathlib import Path

from harpist import Result
from harpist.report import Section

_CLUSTERS = 500


def sections(result: Result) -> list[Section]:
    """Return the animation of the flight, with the clusters' terms beside it."""
    clusters, birds = result["clusters"][:_CLUSTERS], result["flight_documents"]
    places = (result["flight"] / result.metrics["sky"] * 65_535).clip(0, 65_535).astype("<u2")
    names = clusters["terms" if "terms" in clusters.columns else "typical"]
    data = {
        "places": base64.b64encode(places.tobytes()),
        "generations": result["flight_generations"],
        "ids": birds["id"],
        "members": birds["cluster"],
        "clusters": list(zip(clusters["size"], names, strict=True)),
    }
    is_sample = len(birds) < result.metrics["document_count"]
    title = f"The flight of {len(birds):,} of the documents" if is_sample else "The flight"
    return [Section("flight", title, data, Path(__file__).with_suffix(".js"))]
