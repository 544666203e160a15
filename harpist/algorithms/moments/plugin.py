"""The `moments` command. Each worker summarises its chunks, and the master merges them."""

from typing import Annotated, Literal

from harpist import Chunks, Dense, Job, Outputs, Sparse, plugin
from harpist.algorithms.moments.report import sections


@plugin(report=sections)
def moments(
    job: Job,
    table: Annotated[Chunks[Dense | Sparse], "files, folders or globs"],
    *,
    backend: Annotated[
        Literal["numba", "daal"], "compute with Harpist's own kernel, or with Intel's daal4py"
    ] = "numba",
) -> Outputs | None:
    """Count, range, sums, mean and variance of every numeric column."""
    from harpist.algorithms.moments.summing import summarise

    return summarise(job, table, backend)
