"""Reads the training data once, and works out the schema and the scales from it."""

import re
from typing import NamedTuple

import numpy as np

from harpist import Job, Names, Numbering, UserError
from harpist.algorithms.sgd.linear.columns import RawRows, Source
from harpist.algorithms.sgd.linear.losses import find_loss
from harpist.algorithms.sgd.linear.schema import Label, Schema
from harpist.kernels.statistics import ColumnSummary
from harpist.spill import SpillStore, Stored

MAX_CLASSES, MAX_CATEGORIES = 1000, 10_000_000
_PIECE_CELLS = 1 << 14  # Pieces are shuffled first and rows later, so sorted input does no harm.
_FEW_CLASSES = 10
_ID_NAME = re.compile(r"(.*[ _.-])?(id|Id|ID)|.*[a-z](Id|ID)")


class Survey(NamedTuple):
    """What all workers together have learned about the training data."""

    schema: Schema
    rows: int
    deviations: np.ndarray  # Of each numeric column.
    densities: np.ndarray  # The share of rows that store each feature: 1 for a dense column.
    target: tuple[float, float]  # Its mean and its deviation.


class WorkerSummary(NamedTuple):
    """What one worker has seen of its own rows."""

    numbers: ColumnSummary
    targets: ColumnSummary
    target_values: np.ndarray  # The distinct ones, up to just past the limit on classes.
    width: int  # The number of numeric columns.


def stage(source: Source, store: SpillStore) -> tuple[list[Stored[RawRows]], WorkerSummary]:
    """Store this worker's rows in small pieces, and summarise them for `survey`."""
    numbers, targets = ColumnSummary.empty(), ColumnSummary.empty()
    pieces, values, width = [], np.empty(0), 0
    for _, raw in source.rows():
        numbers = numbers.add(raw.numbers)
        width = max(width, raw.numbers.shape[1])
        targets = targets.add(raw.targets.astype(float)[:, None])
        if len(values) <= MAX_CLASSES + 1:
            values = np.union1d(values, raw.targets)
        step = max(1, _PIECE_CELLS * len(raw.targets) // max(1, raw.numbers.size + raw.codes.size))
        pieces += [
            store.keep(raw.take(slice(n, n + step))) for n in range(0, len(raw.targets), step)
        ]
    return pieces, WorkerSummary(numbers, targets, values[: MAX_CLASSES + 2], width)


def survey(job: Job, source: Source, summary: WorkerSummary, loss: str) -> Survey:
    """Combine the workers' summaries into the schema and the statistics that scaling needs."""
    columns, (numbers, targets, values, width) = source.columns, summary
    numbers, width = job.allreduce(numbers, ColumnSummary.merge), job.allreduce(width, "max")
    statistics = numbers.statistics(width)
    target = job.allreduce(targets, ColumnSummary.merge).statistics(1)
    if missing := statistics["missing"].sum():
        job.note(f"Missing numeric cells: {missing:,}. Each counts as its column's mean.")
    is_constant = ~(statistics["minimum"] < statistics["maximum"])
    means = np.nan_to_num(np.where(is_constant, statistics["minimum"], statistics["mean"]))
    deviations = np.where(
        is_constant, 0, (statistics["sum_squares_centered"] / numbers.rows) ** 0.5
    )
    if not np.isfinite(deviations).all():
        raise UserError(f"{source.table.path} holds numbers past the limit of about 1e150")

    found = [
        _distinct(job, source, n, name, MAX_CATEGORIES)
        for n, name in zip(source.texts, columns.texts, strict=True)
    ]
    _warn_of_ids(job, source, statistics, [len(texts) for texts in found], numbers.rows)
    if found:
        kinds = [
            f"{name!r} ({len(texts):,})"
            for name, texts in zip(columns.texts[:20], found, strict=False)
        ]
        job.note(f"Text columns, and how many categories each became: {', '.join(kinds)}.")
    if columns.target_is_text:
        labels: list[Label] = list(
            _distinct(job, source, source.target_texts, columns.target, MAX_CLASSES)
        )
    else:
        values = np.unique(np.concatenate(job.allgather(values)))
        labels = [
            int(v) if v % 1 == 0 and abs(v) < 2**53 else v
            for v in values[~np.isnan(values)].tolist()
        ]
    loss, classes = _task(job, source, labels, loss)

    counts = [
        *numbers.stored_cells(width),
        *(n for texts in found for n in texts.values()),
    ]
    schema = Schema(columns, means, [list(texts) for texts in found], classes, loss)
    scale = (
        (0.0, 1.0)
        if classes
        else (target["mean"][0], np.nan_to_num(target["standard_deviation"][0]) or 1.0)
    )
    return Survey(schema, numbers.rows, deviations, np.array(counts) / numbers.rows, scale)


def _distinct(job: Job, source: Source, names: Names, column: str, most: int) -> dict[str, int]:
    """Return a column's distinct texts on all workers, sorted, with their counts."""
    numbering = Numbering(job, names)
    if len(numbering) > most:
        raise UserError(
            f"column {column!r} has {len(numbering):,} different texts, past the limit of {most:,}"
        )
    pairs = sorted(zip(numbering.texts(), numbering.counts.tolist(), strict=True))
    return {text: count for text, count in pairs if not source.table.is_missing(text)}


def _task(
    job: Job, source: Source, labels: list[Label], loss: str
) -> tuple[str, list[Label] | None]:
    """Choose the loss and check that it fits the target. Returns it, and the classes or None."""
    place = f"{source.table.path}: the target {source.columns.target!r}"
    if not labels:
        raise UserError(f"{place} is missing in every row")
    if loss == "auto":
        are_few = len(labels) <= 2 or (
            len(labels) <= _FEW_CLASSES and all(isinstance(v, int) for v in labels)
        )
        loss = "logistic" if source.columns.target_is_text or are_few else "squared"
        job.note(f"Took the {loss} loss, by the target's values. --loss sets another.")
    if not find_loss(loss).classifies:
        if source.columns.target_is_text:
            raise UserError(
                f"{place} holds text such as {labels[0]!r}, but the {loss} loss needs numbers"
            )
        return loss, None
    if len(labels) == 1:
        raise UserError(
            f"{place} is {labels[0]!r} in every row, and one class leaves nothing to learn"
        )
    if len(labels) > MAX_CLASSES:
        raise UserError(
            f"{place} has more than {MAX_CLASSES:,} classes. For a number, pass --loss squared."
        )
    return loss, labels


def _warn_of_ids(
    job: Job, source: Source, statistics: dict[str, np.ndarray], distinct: list[int], rows: int
) -> None:
    """Note columns that look like ids: nearly unique texts, row numbers, or names such as id."""
    counts_rows = (statistics["maximum"] - statistics["minimum"] == rows - 1) & np.isclose(
        statistics["variance"], rows * (rows + 1) / 12, rtol=1e-9
    )
    numbers = zip(source.columns.numbers, counts_rows, strict=False)
    suspects = [
        name for name, counts in numbers if (counts and rows >= 20) or _ID_NAME.fullmatch(name)
    ]
    suspects += [
        name
        for name, n in zip(source.columns.texts, distinct, strict=True)
        if n > max(20, 0.9 * rows)
    ]
    for name in suspects[:10]:
        job.note(
            f"Column {name!r} looks like an id. To leave it out, see --id-column and --exclude."
        )
