"""What the report of `flock` adds to the common sections."""

import base64
from dataclasses import replace
from pathlib import Path

from harpist import Frame, Result
from harpist.report import Section, conclusion, counted, group_sections, left_out, percent, table

_CLUSTERS, _COLOURS = 500, 20
_DOMINANT = 0.5  # The share of the documents in a cluster that may hide several subjects.

METRICS = {
    "clusters": "the groups that the flocks were merged into",
    "flocks": "the groups that formed in the sky",
    "unlike_documents": "those that are unlike every cluster, and in -1",
    "least_cosine": "a document with a lower cosine is in cluster -1",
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
    known = result.get("excerpts", {"id": (), "excerpt": ()})
    excerpts = dict(zip(known["id"], known["excerpt"], strict=True))
    data = {
        "places": base64.b64encode(places.tobytes()),
        "generations": result["flight_generations"],
        "ids": birds["id"],
        "excerpts": [excerpts.get(id, "") for id in birds["id"]],
        "members": birds["cluster"],
        "clusters": list(zip(clusters["size"], _names(clusters), strict=True)),
    }
    count = len(result["clusters"])
    about = [
        "Click a bird to keep it chosen, or a cluster to find it in the sky.",
        left_out(len(birds), int(result.metrics["document_count"]), "documents"),
        f"The {_COLOURS} largest clusters have colours." * (count > _COLOURS),
        left_out(_CLUSTERS, count, "clusters"),
    ]
    script = Path(__file__).with_suffix(".js")
    flight = Section("flight", "The flight", data, script, " ".join(filter(None, about)))
    return [_conclusion(result), flight, *_groups(result)]


def cut_sections(result: Result) -> list[Section]:
    """Return the clusters of a new cut."""
    about = "The largest come first, each with the id of its most typical document."
    return [
        _conclusion(result),
        replace(table("Clusters", result["clusters"]), about=about),
        *_groups(result),
    ]


def _names(clusters: Frame) -> list[object]:
    """Each cluster's terms, or else the id of its most typical document."""
    return list(clusters["terms" if "terms" in clusters.columns else "typical"].tolist())


def _groups(result: Result) -> list[Section]:
    """Draw the clusters by group or month, each under its first three terms."""
    names = [" ".join(str(name).split()[:3]) for name in _names(result["clusters"])]
    return group_sections(result, "cluster", names)


def _conclusion(result: Result) -> Section:
    """Say what was found, how well it agrees with any known labels, and what to try."""
    metrics, sizes = result.metrics, result["clusters"]["size"]
    count, largest = len(sizes), sizes.max() / sizes.sum()
    found = (
        f"{sizes.sum():,} documents fall into {counted(count, 'cluster')}, of which the "
        f"largest has {percent(largest)}"
    )
    if rest := int(metrics.get("document_count", sizes.sum()) - sizes.sum()):
        found += f"; {rest:,} more {'are' if rest > 1 else 'is'} in none"
    if "nmi" in metrics:
        quality = (
            f"They agree with the known labels by an NMI of {metrics['nmi']:.2f} and an ARI of "
            f"{metrics['ari']:.2f}, where chance has an ARI of 0 and a perfect match 1."
        )
    else:
        quality = "No labels scored them, so judge them by what their members have in common."
    opening = "The largest may hide several subjects; for" if largest > _DOMINANT else "For"
    advice = (
        f"{opening} finer clusters without a new flight, run `harpist flock-cut` on the flight."
    )
    # Without its tree, or with every leaf a cluster already, a flight has no finer cut.
    if "flight" in result and len(result.get("leaves", ())) <= count:
        advice = "For other clusters, pass `--clusters` or `--resolution`."
    return conclusion(f"{found}.", quality, advice)
