"""What the report of `kmeans` adds to the common sections."""

from dataclasses import replace

import numpy as np

from harpist import Frame, Result
from harpist.report import (
    Section,
    comparison,
    conclusion,
    kept_run,
    left_out,
    percent,
    scatter,
    table,
    to_compare,
)

_COLUMNS = 20
_TINY = 0.02  # Of the mean size of a cluster.

METRICS = {
    "inertia": "the sum of the rows' squared distances from their centres",
    "clusters": "the number that was kept",
    "passes": "how often the best start moved its centres",
}


def sections(result: Result) -> list[Section]:
    """Return the clusters with their terms or their centres, and any comparison."""
    clusters, preview = result["clusters"], result["preview"]
    gaps = (result["centres"] - result["columns"]["mean"]) / result.get("scales", 1)
    between = clusters["size"] @ gaps**2  # Each column's squares between the clusters.
    title = f"The clusters of {len(preview['clusters']):,} rows"
    axes = "The first principal component", "the second"
    sample = scatter(title, axes, preview["points"], preview["clusters"])
    cut = left_out(len(preview["clusters"]), int(result.metrics["rows"]), "rows")
    found = [
        _conclusion(result, between.sum()),
        _clusters(result, between),
        replace(sample, about=cut),
        *([kept_run(loop=preview["loop"])] if preview["loop"] else []),
    ]
    if "comparison" in result:
        why = (
            "has the highest Calinski-Harabasz index: the variance between the clusters over that "
            "within them. Inertia does not decide, because it always favours more clusters"
        )
        found.insert(1, comparison(result["comparison"], "calinski_harabasz", why, highest=True))
    return found


def _conclusion(result: Result, between: float) -> Section:
    """Say how much the clusters explain, whether they settled, and what to try."""
    sizes, passes = result["clusters"]["size"], int(result.metrics["passes"])
    count, total = len(sizes), between + result.metrics["inertia"]
    quality = (
        f"The {count:,} clusters have {sizes.min():,} to {sizes.max():,} rows each, and explain "
        f"{percent(between / (total or 1))} of the variance, where a single cluster explains none."
        if count > 1
        else f"All {sizes[0]:,} rows are in one cluster."
    )
    if passes < result.options["iterations"]:
        ending = f"The best start settled at pass {passes:,}."
    else:
        ending = f"The best start used up `--iterations {passes}`, so it may not have settled."
    tried = result["comparison"]["clusters"].tolist() if "comparison" in result else []
    advice = to_compare("--clusters", count, tried, int(sizes.sum()))
    if tiny := int((sizes < _TINY * sizes.mean()).sum()):
        advice = f"Look for outliers in the tiny clusters, from number {count - tiny} on."
    return conclusion(quality, ending, advice or "To place new rows, run `harpist predict`.")


def _clusters(result: Result, between: np.ndarray) -> Section:
    """Make the table of clusters, with their means in the columns that set them apart most."""
    clusters = {name: result["clusters"][name] for name in result["clusters"].columns}
    clusters["inertia"], about = clusters.pop("inertia"), ""  # It goes after the words.
    if "terms" not in clusters:
        names = result["columns"]["column"]
        for column in np.argsort(-between, kind="stable")[:_COLUMNS]:
            clusters[f"mean {names[column]}"] = result["centres"][:, column]
        cut = left_out(_COLUMNS, len(names), "columns")
        about = f"The columns that set the clusters apart most come first. {cut}".rstrip()
    return replace(table("Clusters", Frame(clusters)), about=about)
