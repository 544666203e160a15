"""The statistics of each group of rows. A group's sums are merged by one worker."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from harpist import Coded, Frame, Job, Outputs, UserError
from harpist.algorithms.moments import column_sums, group_sums
from harpist.algorithms.moments.group_sums import COUNT, FIELDS
from harpist.algorithms.moments.keys import Groups
from harpist.algorithms.moments.rates import YesNoColumns, quantiles_of
from harpist.algorithms.moments.summing import quantile_columns
from harpist.algorithms.moments.texts import TextColumns
from harpist.learn.quantiles import QuantileFinder

MOST_SERIES = 100_000_000  # Groups times columns, which are the result's rows.
_LOT_SERIES = 1 << 16  # So many are merged at once.
# For each series: its sums, its row of the result, and the search for one quantile.
_SUM_BYTES, _RESULT_BYTES, _QUANTILE_BYTES = 8 * len(FIELDS), 140, 280
_ADVICE = "Choose some columns with --columns, or make fewer groups."


class _Sums(NamedTuple):
    """What this worker has summed, with a row for each of its groups."""

    numbers: np.ndarray
    answers: np.ndarray  # Groups x (no, yes) x the yes/no columns.
    rows: np.ndarray

    def of(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give some groups' sums of both kinds of column, and their rows."""
        answers = group_sums.of_answers(*self.answers[groups].swapaxes(0, 1))
        return np.concatenate([self.numbers[groups], answers], axis=2), self.rows[groups]


def summarise_groups(job: Job, texts: TextColumns, quantiles: list[float]) -> Outputs:
    """Return this worker's part of a table with a row for each group and column."""
    cells, groups = QuantileFinder() if quantiles else None, Groups(texts.keys)
    rated, sums = _own_sums(job, texts, groups, cells)
    columns, width = [*texts.table.columns, *rated], len(texts.table.columns)
    if not columns:
        raise UserError("--by leaves no numeric column, and none of yes and no")
    texts.settle_marks(job, job.allreduce(sums.rows.sum() - sums.numbers[:, COUNT].sum(axis=0)))
    numbers = groups.shared(job, texts.marks)
    count = len(next(iter(groups.labels.values())))
    run = -(-count // job.size)  # Each worker owns so many consecutive groups.
    owned = np.arange(count)[job.rank * run :][:run]
    searched = count * width * len(quantiles) * _QUANTILE_BYTES
    _require_room(job, count, len(columns), len(owned) * len(columns) * _RESULT_BYTES + searched)

    found, first = dict[str, np.ndarray](), 0
    for lot in _merged_lots(job, sums, numbers, run, len(columns)):
        found = found or {n: np.empty(len(owned) * len(columns), v.dtype) for n, v in lot.items()}
        for name, values in lot.items():
            found[name][first : first + len(values)] = values
        first += len(values)
    total = job.allreduce(int(sums.rows.sum()))
    del sums
    if cells:
        cells.renumber(numbers * width)
        by_group = {name: values.reshape(-1, len(columns)) for name, values in found.items()}
        found |= quantile_columns(
            quantiles, _quantiles(job, cells, quantiles, by_group, owned, width)
        )

    places = np.arange(len(columns), dtype=np.int32)
    found = {"column": Coded(columns, np.tile(places, len(owned))), **found}  # type: ignore[dict-item]
    front = {
        f"{name}_group" if name in found else name: Coded(
            labels.texts, labels.codes[owned].astype(np.int32).repeat(len(columns))
        )
        for name, labels in groups.labels.items()
    }
    order = (owned[:, None] * len(columns) + places).ravel()
    return {"moments": Frame(front | found, order), "rows": total, "groups": count}


def _own_sums(
    job: Job, texts: TextColumns, groups: Groups, cells: QuantileFinder | None
) -> tuple[list[str], _Sums]:
    """Make the pass, and name the yes/no columns. Groups that cannot fit are only counted."""
    width, most, yes_no = len(texts.table.columns), _room(job), YesNoColumns(texts)
    sums, rows = np.zeros((0, len(FIELDS), width)), np.zeros(0, np.int64)
    for chunk in texts.table.in_place():
        assert chunk.codes is not None
        members = groups.of(chunk.codes)
        yes_no.add(chunk.codes, members, count := len(groups))
        texts.add(len(chunk))
        if count * width > most:
            _require_few(count * width)
            continue
        if count > len(rows):  # In place, which takes no second copy.
            sums.resize((count + count // 16, *sums.shape[1:]), refcheck=False)
            rows.resize(len(sums), refcheck=False)
        column_sums.add_by_group(chunk.values, members, sums, rows)
        if cells and width:
            cells.keep(chunk.values, members)
    count = len(groups)
    if (largest := job.allreduce(count, "max")) * width > most:
        del sums
        _require_room(
            job, largest, width, largest * width * (_SUM_BYTES + _RESULT_BYTES / job.size)
        )
        raise UserError(f"--by: {largest:,} groups of {width:,} columns do not fit. {_ADVICE}")
    rated, answers = yes_no.agreed(job, count)
    return rated, _Sums(sums[:count], answers, rows[:count])


def _room(job: Job) -> float:
    """Find about how many series each worker can sum. During the pass, workers cannot agree."""
    series = float(MOST_SERIES)
    while series > _LOT_SERIES:
        with suppress(UserError):
            job.require_memory(1.1 * _SUM_BYTES * series, "--by", _ADVICE)
            break
        series *= 0.8
    return series


def _require_room(job: Job, groups: int, columns: int, size: float) -> None:
    """Refuse a result of too many rows, or one for which this worker lacks so many bytes."""
    _require_few(groups * columns)
    job.require_memory(size, f"--by, with {groups:,} groups of {columns:,} columns,", _ADVICE)


def _require_few(series: int) -> None:
    """Refuse a result of too many rows."""
    if series > MOST_SERIES:
        raise UserError(f"--by: groups times columns may be {MOST_SERIES:,} at most. {_ADVICE}")


def _merged_lots(
    job: Job, sums: _Sums, numbers: np.ndarray, run: int, columns: int
) -> Iterator[dict[str, np.ndarray]]:
    """Send the sums to their owners a few at a time, and yield the owned groups' statistics."""
    step = max(1, _LOT_SERIES // columns)
    order = np.argsort(places := numbers % run, kind="stable")
    for mine in np.split(order, places[order].searchsorted(np.arange(step, run, step))):
        arrived = job.regroup_rows(numbers[mine], *sums.of(mine), owner=lambda n: n // run)
        yield group_sums.statistics(*group_sums.merged(*arrived)[1:])


def _quantiles(
    job: Job,
    cells: QuantileFinder,
    shares: list[float],
    found: dict[str, np.ndarray],
    owned: np.ndarray,
    width: int,
) -> np.ndarray:
    """Give each row of the result its quantiles. The first `width` columns are the numeric ones."""
    yes = found["nonzero"][:, width:]
    values = quantiles_of(found["count"][:, width:] - yes, yes, shares)
    if width:
        needed = {
            name: np.concatenate(job.allgather(found[name][:, :width].ravel()))
            for name in ("count", "minimum", "maximum")
        }
        everyones = cells.find(job, shares, **needed).reshape(-1, width, len(shares))
        values = np.concatenate([everyones[owned], values], axis=1)
    return values.reshape(-1, len(shares))
