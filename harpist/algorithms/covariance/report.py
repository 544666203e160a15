"""What the reports of `covariance` and `pca` add to the common sections."""

import numpy as np

from harpist import Frame, Result
from harpist.report import Section, bars, heatmap, table

_MAPPED, _PAIRS, _COMPONENTS, _LOADINGS = 40, 200, 4, 12


def covariance_sections(result: Result) -> list[Section]:
    """Return a map, and the pairs of columns that are most strongly correlated."""
    frame = result["correlation"]
    names, *columns = (frame[name] for name in frame.columns)
    first, second = np.triu_indices(len(names), 1)
    values = np.column_stack(columns)[first, second]
    best = np.argsort(-abs(values), kind="stable")[:_PAIRS]
    pairs = {
        "column": names[first[best]],
        "other": names[second[best]],
        "correlation": values[best],
    }
    title = "Correlations" + f" of the first {_MAPPED} columns" * (len(names) > _MAPPED)
    shown, cells = names[:_MAPPED].tolist(), [column[:_MAPPED] for column in columns[:_MAPPED]]
    return [heatmap(title, shown, shown, cells), table("The strongest correlations", Frame(pairs))]


def pca_sections(result: Result) -> list[Section]:
    """Return the components' shares of the variance, and the first ones' largest loadings."""
    variances, names = result["variances"][:50], result["columns"]["column"]
    labels = [f"Component {number}" for number in variances["component"]]
    found = [bars("Shares of the variance", labels, variances["share"])]
    for label, loadings in zip(labels[:_COMPONENTS], result["components"], strict=False):
        best = np.argsort(-abs(loadings), kind="stable")[:_LOADINGS]
        found.append(bars(f"{label}: the largest loadings", names[best], loadings[best]))
    return found
