"""Workers accumulate their chunks, reduce the partial results, and the master finishes."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from harpist import Chunks, Dense, Frame, Job, Sparse, Table, plugin
from harpist.algorithms.moments.report import sections


@plugin(report=sections)
def moments(
    job: Job,
    table: Annotated[Chunks[Dense | Sparse], "files, folders or globs"],
    *,
    backend: Annotated[Literal["numba", "daal"], "whose kernel to use"] = "numba",
) -> dict[str, Any] | None:
    """Count, range, sums, mean and variance of every numeric column."""
    from harpist.kernels.statistics import Partial, finish, merge

    accumulate, partial = _kernel_of(backend), Partial.empty()
    for chunk in table.unnumbered():
        partial = accumulate(partial, chunk.values)

    partials = Table(combiner=merge)
    partials.add(0, partial)
    total, columns = job.reduce(partials), table.columns
    if total is None:
        return None
    statistics = finish(total[0], len(columns))
    return {"moments": Frame({"column": list(columns), **statistics}), "rows": total[0].rows}


def _kernel_of(backend: str) -> Callable[..., Any]:
    if backend == "daal":
        from harpist.algorithms.moments.daal import accumulate
    else:
        from harpist.kernels.accumulation import accumulate
    return accumulate
