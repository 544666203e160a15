"""Fits an encoder's numeric columns to a summary of all workers' rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError
from harpist.io.data.columns import NumberedColumns
from harpist.learn.encoder.encoder import Encoder
from harpist.learn.encoder.numbers import KEPT_GAPS, Numbers
from harpist.learn.roles import Roles
from harpist.learn.rounding import is_constant
from harpist.runtime.inputs.raw_table import RawTable
from harpist.runtime.job.job import Job

if TYPE_CHECKING:
    from harpist.kernels.statistics import ColumnSummary

__all__ = ["numeric_encoder"]


def numeric_encoder(
    job: Job,
    table: RawTable,
    roles: Roles,
    summary: ColumnSummary,
    width: int,
    keeps_gaps: bool = False,
) -> tuple[Encoder, np.ndarray]:
    """Make the encoder of a table's numeric columns, and note their missing cells.

    The `roles` learn which columns are constant.

    Args:
        job: The running job.
        table: The training table.
        roles: The roles of its columns.
        summary: That of all workers' rows of the columns that are numbers.
        width: The number of those columns.
        keeps_gaps: Whether the model has a rule of its own for a missing cell.

    Returns:
        The encoder, and each column's standard deviation once its gaps are filled with its mean.
    """
    names = NumberedColumns(width) if table.is_sparse else roles.having("number")
    found = summary.statistics(width)
    low, high, gaps = found["minimum"], found["maximum"], found["missing"] * (found["count"] > 0)
    deviations = np.sqrt(found["sum_squares_centered"] / summary.rows)
    if len(huge := np.flatnonzero(~np.isfinite(deviations))):
        raise UserError(
            f"{table.path}: column {names[huge[0]]!r} holds numbers past the limit of about 1e150"
        )
    means = np.nan_to_num(np.where(low < high, found["mean"], low))
    deviations[~(low < high) | is_constant(means, deviations)] = 0
    # A column of ticks, such as 1 or nothing, is not constant to a learner with a target.
    is_ticked = (
        (low == high) & (low != 0) & (gaps > 0) & bool(roles.targets) & (not table.is_sparse)
    )
    shares = gaps[is_ticked] / summary.rows
    deviations[is_ticked] = abs(low[is_ticked]) * np.sqrt(shares * (1 - shares))
    means[is_ticked] = gaps[is_ticked] = 0
    low, high = np.where(is_ticked, [np.minimum(low, 0), np.maximum(high, 0)], [low, high])
    if gaps.any():
        first = int((gaps > 0).argmax())
        place = (
            f"index {first + (table.first_index or 0)}"
            if table.is_sparse
            else f"column {names[first]!r}"
        )
        effect = KEPT_GAPS if keeps_gaps else "Each counts as its column's mean."
        job.note(f"Missing numeric cells: {gaps.sum():,}. {effect} The first are in {place}.")
    missing = sorted(table.missing)
    if table.is_sparse:
        numbers = Numbers(
            names, missing=missing, first_index=table.first_index, keeps_gaps=keeps_gaps
        )
        return Encoder(numbers, means), deviations
    unused = [names[column] for column in np.flatnonzero(deviations == 0).tolist()]
    for name, count in zip(unused, found["count"][deviations == 0], strict=True):
        roles.note_unused(name, "it is constant" if count else "it is blank")
    ticks = [names[column] for column in np.flatnonzero(is_ticked).tolist()]
    for name in ticks:
        roles.change(name, "number", "it holds one number or nothing, which counts as 0")
    units = {name: unit for name, unit in table.units.items() if name in names}
    ranges = np.where(deviations > 0, [low, high, found["mean"]], np.nan)
    numbers = Numbers(
        names, ranges, unused, ticks, missing, table.decimal, units, keeps_gaps=keeps_gaps
    )
    return Encoder(
        numbers, means, layouts=roles.layouts(), id_column=roles.id, kept=roles.kept
    ), deviations
