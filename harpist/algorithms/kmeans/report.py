"""What the report of `kmeans` adds to the common sections."""

from harpist import Frame, Result
from harpist.report import Section, scatter, table

_COLUMNS = 20

METRICS = {
    "inertia": "the sum of the rows' squared distances from their centres",
    "clusters": "the number that was kept",
    "passes": "how often the best start moved its centres",
}


def sections(result: Result) -> list[Section]:
    """Return the clusters with their terms or their centres, and any comparison."""
    clusters = {name: result["clusters"][name] for name in result["clusters"].columns}
    if "terms" not in clusters:
        names = result["columns"]["column"][:_COLUMNS]
        clusters |= {f"mean {name}": result["centres"][:, n] for n, name in enumerate(names)}
    found = [table("Clusters", Frame(clusters))]
    title = f"The clusters of {len((preview := result['preview'])['clusters']):,} rows"
    axes = "The first principal component", "the second"
    found.append(scatter(title, axes, preview["points"], preview["clusters"]))
    if "comparison" in result:
        found.append(table("Numbers of clusters", result["comparison"]))
    return found
