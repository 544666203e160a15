"""The `covariance` and `pca` commands."""

from typing import Annotated, Literal

from harpist import Chunks, Dense, Job, Outputs, Range, Sparse, plugin
from harpist.algorithms.covariance.model import PcaModel
from harpist.algorithms.covariance.report import covariance_sections, pca_sections
from harpist.learn.numeric import NumericTable

_Table = Annotated[Chunks[Dense | Sparse], "files, folders or globs"]
_Backend = Annotated[
    Literal["numba", "daal"], "compute with Harpist's own code, or with Intel's daal4py"
]


@plugin(report=covariance_sections, title="Correlations")
def covariance(job: Job, table: _Table, *, backend: _Backend = "numba") -> Outputs:
    """The covariance and the correlation of every two numeric columns."""
    from harpist.algorithms.covariance.matrices import matrices

    return matrices(job, table, backend)


@plugin(
    model=PcaModel,
    report=pca_sections,
    title="Principal components",
    metrics={"explained": "the share of the variance that the components hold"},
)
def pca(
    job: Job,
    table: Annotated[NumericTable, "files, folders or globs"],
    *,
    components: Annotated[
        int | None, "how many to keep (default: 10, or all if there are fewer)", Range(1)
    ] = None,
    scale: Annotated[bool, "divide each column by its standard deviation first"] = False,
    backend: _Backend = "numba",
) -> Outputs:
    """The directions in which a table varies most (principal component analysis)."""
    from harpist.algorithms.covariance.components import principal_components

    return principal_components(job, table, components, scale, backend)
