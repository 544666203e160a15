"""The statistics of each group of rows. A group's sums are merged by one worker."""

import math
import unicodedata

import numpy as np

from harpist import Chunks, Dense, Frame, Job, Names, Outputs, Sparse, UserError
from harpist.algorithms.moments.summing import quantile_columns
from harpist.algorithms.moments.texts import TextColumns
from harpist.kernels import helper, kernel
from harpist.kernels.simd import REGISTER_BYTES, load, splat, store, where
from harpist.kernels.statistics import ColumnSummary
from harpist.learn.quantiles import QuantileFinder
from harpist.text import quoted

MOST_SERIES = 100_000_000  # Groups times columns, which are the result's rows.
# From LOW on, these are what `ColumnSummary.from_sums` takes. CENTRE is a series' first value.
COUNT, NONZERO, LOW, HIGH, SUM, SUM_SQUARES, CENTRE, RESIDUAL, SQUARES = _FIELDS = range(9)
_LANES = REGISTER_BYTES // 8

Key = tuple[str, ...]


def summarise_groups(
    job: Job,
    table: Chunks[Dense | Sparse],
    by: dict[str, Names],
    texts: TextColumns,
    quantiles: list[float],
) -> Outputs:
    """Return this worker's part of a table with a row for each group and numeric column."""
    cells, width = QuantileFinder() if quantiles else None, len(table.columns)
    mine, sums, rows = _own_sums(table, list(by.values()), texts, cells)
    mine = [tuple("" if text in table.missing_marks else text for text in key) for key in mine]
    keys = _ordered({key for share in job.allgather(mine) for key in share})
    _require_few(len(keys) * width)
    if job.rank == 0:
        _note_lookalikes(job, list(by), keys)
    numbers = {key: number for number, key in enumerate(keys)}
    groups = np.array([numbers[key] for key in mine], np.int64)
    run = -(-len(keys) // job.size)
    arrived = job.regroup_rows(groups, sums, rows, owner=lambda groups: groups // run)
    owned, sums, rows = _merged(*arrived)

    fields = sums.transpose(1, 0, 2).reshape(len(_FIELDS), -1)
    found = ColumnSummary.from_sums(0, fields[COUNT], fields[LOW:]).statistics(fields.shape[1])
    found["missing"] = np.repeat(rows, width) - found["count"]
    found["nonzero"] = fields[NONZERO].astype(np.int64)
    order = (owned[:, None] * width + np.arange(width)).ravel()
    if cells:
        cells.renumber(groups * width)
        needed = {
            n: np.concatenate(job.allgather(found[n])) for n in ("count", "minimum", "maximum")
        }
        found |= quantile_columns(quantiles, cells.find(job, quantiles, **needed)[order])
    found = {"column": np.tile(np.array(table.columns, object), len(owned)), **found}
    labels = np.array(keys, object)[owned].repeat(width, axis=0)
    front = {f"{name}_group" if name in found else name: labels[:, n] for n, name in enumerate(by)}
    total = job.allreduce(int(rows.sum()))
    return {"moments": Frame(front | found, order), "rows": total, "groups": len(keys)}


def _own_sums(
    table: Chunks[Dense | Sparse], by: list[Names], texts: TextColumns, cells: QuantileFinder | None
) -> tuple[list[Key], np.ndarray, np.ndarray]:
    """Return this worker's groups, with their sums and their numbers of rows."""
    known: dict[tuple[int, ...], int] = {}  # For several columns, the group of each set of codes.
    sums, rows, count = np.zeros((0, len(_FIELDS), len(table.columns))), np.zeros(0, np.int64), 0
    for chunk in table.unnumbered():
        assert chunk.codes is not None
        texts.add(len(chunk))
        groups, count = chunk.codes[:, 0].astype(np.int64), len(by[0])
        if len(by) > 1:
            codes = zip(*chunk.codes[:, : len(by)].T.tolist(), strict=True)
            groups, count = np.array([known.setdefault(c, len(known)) for c in codes]), len(known)
        if count > len(rows):
            _require_few(count * sums.shape[2])
            more = max(count, len(rows) * 3 // 2) - len(rows)
            sums, rows = np.pad(sums, [(0, more), (0, 0), (0, 0)]), np.pad(rows, (0, more))
        _add(np.ascontiguousarray(chunk.values, np.float64), groups, sums, rows)
        if cells:
            cells.keep(chunk.values, groups)
    names = [column.texts() for column in by]
    keys = [tuple(texts[code] for texts, code in zip(names, c, strict=True)) for c in known]
    return keys or [(text,) for text in names[0]], sums[:count], rows[:count]


def _require_few(series: int) -> None:
    """Refuse a result of too many rows."""
    if series > MOST_SERIES:
        raise UserError(f"--by: groups times columns may be {MOST_SERIES:,} at most; see --columns")


def _note_lookalikes(job: Job, names: list[str], keys: list[Key]) -> None:
    """Show, for each column, the first two of its texts that may be spellings of one group."""
    for name, texts in zip(names, zip(*keys, strict=True), strict=False):
        firsts: dict[str, str] = {}
        for text in dict.fromkeys(texts):
            folded = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
            if (first := firsts.setdefault(folded, text)) != text:
                job.note(
                    f"In column {quoted(name)}, {quoted(first)} and {quoted(text)} look alike, "
                    "but are spelled differently. Each is a group of its own."
                )
                break


def _ordered(keys: set[Key]) -> list[Key]:
    """Sort the groups by their first column, and so on: numbers by size, and then other texts."""

    def rank(text: str) -> tuple[float, str]:
        try:
            return math.inf if math.isnan(number := float(text)) else number, text
        except ValueError:
            return math.inf, text

    return sorted(keys, key=lambda key: tuple(map(rank, key)))


@np.errstate(invalid="ignore")  # Infinite values give NaN, as they should.
def _merged(
    groups: np.ndarray, sums: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Combine the sums that are of the same group, about one centre."""
    if not len(groups):
        return groups, sums, rows
    order = np.argsort(groups, kind="stable")
    distinct, starts, places = np.unique(groups[order], return_index=True, return_inverse=True)
    sums = sums[order]
    is_empty = sums[:, COUNT] == 0
    low, high, centres = (
        combine.reduceat(np.where(is_empty, np.nan, sums[:, field]), starts)
        for combine, field in ((np.fmin, LOW), (np.fmax, HIGH), (np.fmax, CENTRE))
    )
    step = np.where(is_empty, 0, sums[:, CENTRE] - centres[places])
    sums[:, SQUARES] += step * (2 * sums[:, RESIDUAL] + sums[:, COUNT] * step)
    sums[:, RESIDUAL] += sums[:, COUNT] * step
    total = np.add.reduceat(sums, starts)
    total[:, LOW], total[:, HIGH], total[:, CENTRE] = low, high, centres
    return distinct, total, np.add.reduceat(rows[order], starts)


@kernel
def _add(values: np.ndarray, groups: np.ndarray, sums: np.ndarray, rows: np.ndarray) -> None:
    """Add each row to its group's sums."""
    width = values.shape[1]
    whole = width - width % _LANES
    for row, group in enumerate(groups):
        rows[group] += 1
        own = group * sums.shape[1] * width
        for column in range(0, whole, _LANES):
            _add_cells(values, row * width + column, sums, own + column, _LANES)
        for column in range(whole, width):
            _add_cells(values, row * width + column, sums, own + column, 1)


@helper
def _add_cells(values: np.ndarray, cell: int, sums: np.ndarray, first: int, lanes: int) -> None:
    """Add a constant number of a row's cells to their sums, whose counts start at `first`."""
    x, width = load(values, cell, lanes), values.shape[1]
    count, is_given = load(sums, first, lanes), x == x
    is_first = (count == 0.0) & is_given
    low, high = load(sums, first + LOW * width, lanes), load(sums, first + HIGH * width, lanes)
    centre = where(is_first, x, load(sums, first + CENTRE * width, lanes))
    store(sums, first + LOW * width, where(is_first | (x < low), x, low))
    store(sums, first + HIGH * width, where(is_first | (x > high), x, high))
    store(sums, first + CENTRE * width, centre)
    x, offset = where(is_given, x, 0.0), where(is_given, x - centre, 0.0)
    one = splat(1.0, lanes)
    for field, amount in (
        (COUNT, where(is_given, one, 0.0)),
        (NONZERO, where(x != 0.0, one, 0.0)),
        (SUM, x),
        (SUM_SQUARES, x * x),
        (RESIDUAL, offset),
        (SQUARES, offset * offset),
    ):
        store(sums, first + field * width, load(sums, first + field * width, lanes) + amount)
