"""The `moments` command. Each worker summarises its chunks, and the master merges them."""

from typing import Annotated, Literal

from harpist import Chunks, Dense, Job, Outputs, Range, Sparse, UserError, plugin
from harpist.algorithms.moments.report import sections

_MOST_QUANTILES = 101


@plugin(report=sections, title="The columns of a table")
def moments(
    job: Job,
    table: Annotated[Chunks[Dense | Sparse], "files, folders or globs"],
    *,
    quantiles: Annotated[
        list[float] | None, "exact quantiles to add, such as 0.25,0.5,0.75", Range(0, 1)
    ] = None,
    by: Annotated[list[str] | None, "summarise each group of rows that share these columns"] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, "whether the day or the month comes first in 01/02/2024"
    ] = None,
    backend: Annotated[
        Literal["numba", "daal"], "compute with Harpist's own kernel, or with Intel's daal4py"
    ] = "numba",
) -> Outputs | None:
    """Count, range, sums, mean and variance of every numeric column."""
    from harpist.algorithms.moments.texts import TextColumns

    wanted = list(dict.fromkeys(quantiles or ()))
    if len(wanted) > _MOST_QUANTILES:
        raise UserError(f"--quantiles takes at most {_MOST_QUANTILES} values")
    if by and backend == "daal":
        raise UserError("--by applies only to --backend numba")
    texts = TextColumns(table, by or [], date_order)
    if by:
        from harpist.algorithms.moments.groups import summarise_groups

        found: Outputs | None = summarise_groups(job, texts, wanted)
    else:
        from harpist.algorithms.moments.summing import summarise

        found = summarise(job, texts, wanted, backend)
    of_texts = texts.files(job)
    return None if found is None else {**found, **of_texts}
