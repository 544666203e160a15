"""The `kmeans` command."""

from typing import Annotated, Literal

from harpist import Formerly, Job, Outputs, Range, UserError, plugin
from harpist.algorithms.kmeans.model import KMeansModel
from harpist.algorithms.kmeans.reading import Source
from harpist.algorithms.kmeans.report import METRICS, sections
from harpist.spill import SpillStore


@plugin(
    steps="iterations",
    model=KMeansModel,
    report=sections,
    title="Clusters by k-means",
    metrics=METRICS,
    rows="assignments",
)
def kmeans(
    job: Job,
    source: Annotated[Source, "a dense or sparse table, or texts"],
    *,
    clusters: Annotated[
        tuple[int, ...], "the number of clusters; give several to compare them", Range(1, 10**6)
    ] = (8,),
    iterations: Annotated[int, "the most passes of one start", Range(0)] = 100,
    starts: Annotated[
        int | None,
        "keep the best of so many (default: 10, or fewer for large jobs)",
        Range(1, 1000),
    ] = None,
    scale: Annotated[
        bool | None,
        "divide each column by its standard deviation (default: if units would decide)",
        Formerly(False),
    ] = None,
    backend: Annotated[
        Literal["numba", "daal"], "compute with Harpist's own kernel, or with Intel's daal4py"
    ] = "numba",
    sync: Annotated[
        Literal["auto", "allreduce", "rotate"],
        "whether every worker holds all centres, or passes its share around",
    ] = "auto",
    memory: Annotated[
        str | None, "each worker's memory for a table's rows, like 2GB; the rest are read from disk"
    ] = None,
) -> Outputs:
    """Group rows or texts into a given number of clusters (k-means)."""
    from harpist.algorithms.kmeans.fitting import Settings, fit

    if not clusters:
        raise UserError("--clusters is empty")
    settings = Settings(list(dict.fromkeys(clusters)), iterations, starts, scale, backend, sync)
    return fit(job, source, SpillStore.within(memory), settings)
