"""Principal components: from the covariance, or by a randomised method that needs none."""

from typing import NamedTuple

import numpy as np

from harpist import Chunks, Dense, Frame, Job, Outputs, Sparse, UserError
from harpist.algorithms.covariance.products import products_of, require_finite
from harpist.kernels.statistics import ColumnSummary
from harpist.learn.numeric import NumericTable
from harpist.learn.rounding import is_constant
from harpist.learn.svd import Axes, axes_of, leading_axes
from harpist.spill import SpillStore, read_ahead

NARROW = 1000  # Up to so many columns, the covariance is used.
_USUAL_COMPONENTS, _SPARE_DIRECTIONS, _MOST_PASSES = 10, 20, 50
_MOSTLY, _SHOWN = 0.8, 20
_HELD_BYTES = 1 << 29  # Of parsed rows on each worker. The rest wait on disk.


class _Columns(NamedTuple):
    """What is known of each column, once missing cells count as its mean."""

    rows: int
    means: np.ndarray
    variances: np.ndarray

    @property
    def varies(self) -> np.ndarray:
        """Whether each column varies by more than rounding."""
        return ~is_constant(self.means, np.sqrt(self.variances))

    def scales(self, is_scaled: bool) -> np.ndarray:
        """What each column is divided by."""
        return np.sqrt(np.where(is_scaled & self.varies, self.variances, 1))

    def weights(self, is_scaled: bool) -> np.ndarray:
        """What each column is multiplied by in the search, which is 0 for a constant one."""
        return self.varies / self.scales(is_scaled)


def principal_components(
    job: Job, source: NumericTable, asked: int | None, is_scaled: bool, backend: str
) -> Outputs:
    """Find the components, and return the model's files."""
    table = source.chunks()
    width = len(table.columns)
    if asked and asked > width:
        raise UserError(f"--components {asked}: the table has only {width:,} numeric columns")
    count = asked or min(_USUAL_COMPONENTS, width)
    if width <= NARROW or backend == "daal":
        columns, axes, summary = _by_covariance(job, table, is_scaled, backend)
    else:
        job.note(f"With {width:,} columns, the components are found by a randomised method.")
        columns, axes, summary = _by_sketch(job, table, count, is_scaled)
    if asked and asked >= columns.rows:
        raise UserError(f"--components {asked}: {columns.rows:,} rows have {columns.rows - 1:,}")
    scales, count = columns.scales(is_scaled), min(count, columns.rows - 1)
    if not (whole := (columns.variances * columns.weights(is_scaled) ** 2).sum()):
        raise UserError("every column is constant or empty, so there are no components")
    files = source.fit(summary)

    variances, vectors = axes.sizes[:count].clip(0), axes.directions[:, :count].T
    # Loadings that are equal but for rounding, as with two scaled columns, go by their order.
    largest = (abs(vectors) >= (1 - 1e-6) * abs(vectors).max(axis=1, keepdims=True)).argmax(axis=1)
    vectors = vectors * np.sign(vectors[np.arange(count), largest])[:, None] + 0.0
    if not is_scaled and (name := source.dominant()):
        _note_units(job, name, vectors[:, list(table.columns).index(name)])
    shares = {
        "component": np.arange(1, count + 1),
        "variance": variances,
        "share": variances / whole,
    }
    job.show(Frame(shares | {"running_total": shares["share"].cumsum()})[:_SHOWN])
    if count > _SHOWN:
        job.show(f"... and {count - _SHOWN:,} smaller components")
    return {
        "components": vectors,
        "variances.csv": Frame(shares),
        "columns.csv": Frame({"column": table.columns[:], "mean": columns.means, "scale": scales}),
        **files,
        "explained": float(variances.sum() / whole),
        "rows": columns.rows,
    }


def _note_units(job: Job, name: str, loadings: np.ndarray) -> None:
    """Say so if the column with the largest units makes up a component."""
    if (share := loadings[number := abs(loadings).argmax()] ** 2) > _MOSTLY:
        job.note(
            f"Component {number + 1} is {share:.0%} column {name!r}, whose units make it vary "
            "most. If the columns have different units, pass --scale."
        )


def _by_covariance(
    job: Job, table: Chunks[Dense | Sparse], is_scaled: bool, backend: str
) -> tuple[_Columns, Axes, ColumnSummary]:
    """Return the columns, the axes of their covariance, and their summary."""
    total = products_of(job, table, backend)
    counts, total.centres = total.own(total.counts), np.nan_to_num(total.centres)
    offsets = total.own(total.sums) / np.maximum(counts, 1)
    means, total.centres = total.centres + offsets, 0 * offsets  # The offsets have more digits.
    covariance = total.about(offsets).products / (total.rows - 1)
    columns = _Columns(total.rows, means, covariance.diagonal().clip(0))
    weights = columns.weights(is_scaled)
    scaled = covariance * weights * weights[:, None]
    axes = job.broadcast(None if job.rank else axes_of(scaled))
    squares = columns.variances * (total.rows - 1)
    sums = counts * means, squares + counts * means**2, means, 0 * means, squares
    summary = ColumnSummary.from_sums(total.rows, counts, np.array([*total.ends, *sums]))
    return columns, axes, summary


def _by_sketch(
    job: Job, table: Chunks[Dense | Sparse], count: int, is_scaled: bool
) -> tuple[_Columns, Axes, ColumnSummary]:
    """Do the same by subspace iteration, with each pass over the parsed rows."""
    width = len(table.columns)
    shape = width, min(width, 2 * count + _SPARE_DIRECTIONS)
    job.require_memory(
        8 * (6 + 2 * job.threads) * width * shape[1],
        f"{count:,} components of {width:,} columns",
        "Ask for fewer with --components.",
    )
    store, summary, pieces = SpillStore(_HELD_BYTES), ColumnSummary.empty(), []
    for chunk in table.unnumbered():
        summary = summary.add(chunk.values)
        pieces.append(store.keep(chunk.values))
    summary = job.allreduce(summary, ColumnSummary.merge)
    found, rows = summary.statistics(width), summary.rows
    require_finite(found["sum_squares"], table)
    if rows < 2:
        raise UserError("the table has one row, and variation needs two")
    variances = found["sum_squares_centered"] / (rows - 1)
    columns = _Columns(rows, np.nan_to_num(found["mean"]), variances)

    weights = columns.weights(is_scaled)[:, None]

    def multiply(directions: np.ndarray) -> np.ndarray:
        product = _Product(columns.means, directions * weights)
        return job.aggregate(product, read_ahead(pieces)) * weights / (rows - 1)

    start = job.random("sketch").standard_normal(shape)
    axes = leading_axes(job, multiply, start, _MOST_PASSES, wanted=count)
    if axes.change:
        job.note(
            f"After {_MOST_PASSES} passes, a variance still changed by {axes.change:.2g} in each. "
            "Components of nearly equal variance may be mixed."
        )
    return columns, axes, summary


class _Product:
    """The aggregate that multiplies some directions by the centred rows and their transpose."""

    def __init__(self, means: np.ndarray, directions: np.ndarray) -> None:
        self._means, self._directions, self._shift = means, directions, means @ directions

    def init(self) -> tuple[np.ndarray, np.ndarray]:
        """Start with zeros: the product, and what the means must still be multiplied by."""
        return np.zeros_like(self._directions), np.zeros_like(self._shift)

    def accumulate(self, state: tuple[np.ndarray, np.ndarray], values: np.ndarray) -> None:
        """Add a chunk. A sparse one is centred only in effect."""
        image, owed = state
        if isinstance(values, np.ndarray):
            centred = values - self._means
            centred[np.isnan(centred)] = 0
            image += centred.T @ (centred @ self._directions)
            return
        if (gaps := np.isnan(values.data)).any():
            values = values.copy()
            values.data[gaps] = self._means[values.indices[gaps]]
        scores = values @ self._directions - self._shift
        used = np.unique(values.indices)
        image[used] += values[:, used].T @ scores
        owed += scores.sum(axis=0)

    def merge(
        self, left: tuple[np.ndarray, np.ndarray], right: tuple[np.ndarray, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add two states."""
        return left[0] + right[0], left[1] + right[1]

    def terminate(self, state: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Finish the centring."""
        return state[0] - self._means[:, None] * state[1]
