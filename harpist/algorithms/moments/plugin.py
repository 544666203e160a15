"""The `moments` command. Each worker summarises its chunks, and the master merges them."""

from typing import Annotated, Literal

from harpist import Chunks, Dense, Frame, Job, Outputs, Sparse, Table, plugin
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
    from harpist.kernels.statistics import ColumnSummary

    if backend == "daal":
        from harpist.algorithms.moments import daal
    add, summary = daal.add if backend == "daal" else ColumnSummary.add, ColumnSummary.empty()
    for chunk in table.unnumbered():
        summary = add(summary, chunk.values)

    summaries = Table(combiner=ColumnSummary.merge)
    summaries.add(0, summary)
    total, columns = job.reduce(summaries), table.columns
    if total is None:
        return None
    statistics = total[0].statistics(len(columns))
    return {"moments": Frame({"column": list(columns), **statistics}), "rows": total[0].rows}
