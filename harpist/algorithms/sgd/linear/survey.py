"""Reads the training data once, and works out the schema and the scales from it."""

from typing import NamedTuple

import numpy as np

from harpist import Corpus, Job, Numbering, UserError
from harpist.algorithms.sgd.linear.advice import advise_on_prose, warn_of_ids
from harpist.algorithms.sgd.linear.columns import RawRows, Source
from harpist.algorithms.sgd.linear.losses import find_loss
from harpist.algorithms.sgd.linear.schema import Label, Schema, as_label, output_count
from harpist.algorithms.sgd.linear.settings import LinearSettings
from harpist.kernels.memory import padded
from harpist.kernels.statistics import ColumnSummary
from harpist.spill import SpillStore, Stored, read_ahead
from harpist.text import CorpusOptions, rarity_of

MAX_CLASSES, MAX_CATEGORIES = 1000, 10_000_000
_PIECE_CELLS = 1 << 14  # Pieces are shuffled first and rows later, so sorted input does no harm.
_FEW_CLASSES = 10


class Survey(NamedTuple):
    """What all workers together have learned about the training data."""

    schema: Schema
    rows: int
    deviations: np.ndarray  # Of each numeric column.
    densities: np.ndarray  # The share of rows that store each feature: 1 for a dense column.
    target: tuple[float, float]  # Its mean and its deviation.


class WorkerSummary(NamedTuple):
    """What one worker has seen of its own rows."""

    numbers: ColumnSummary  # Empty for a sparse table, which may be too wide for memory.
    targets: ColumnSummary
    target_values: np.ndarray  # The distinct ones, up to just past the limit on classes.
    width: int  # The number of numeric columns.


def stage(
    source: Source, store: SpillStore, settings: LinearSettings
) -> tuple[list[Stored[RawRows]], WorkerSummary]:
    """Store this worker's rows, in small pieces if SGD may shuffle them, and summarise them."""
    is_cut = settings.may_descend or source.table.is_sparse or bool(source.texts)
    numbers, targets = ColumnSummary.empty(), ColumnSummary.empty()
    pieces, values, width = [], np.empty(0), 0
    for _, raw in source.rows():
        if not source.table.is_sparse:
            numbers = numbers.add(raw.numbers)
        width = max(width, raw.numbers.shape[1])
        targets = targets.add(raw.targets.astype(float)[:, None])
        if len(values) <= MAX_CLASSES + 1:
            values = np.union1d(values, raw.targets)
        rows, cells = len(raw.targets), max(1, raw.numbers.size + raw.codes.size)
        step = max(1, _PIECE_CELLS * rows // cells if is_cut else rows)
        pieces += [store.keep(raw.take(slice(n, n + step))) for n in range(0, rows, step)]
    return pieces, WorkerSummary(numbers, targets, values[: MAX_CLASSES + 2], width)


def survey(
    job: Job,
    source: Source,
    pieces: list[Stored[RawRows]],
    summary: WorkerSummary,
    settings: LinearSettings,
) -> Survey:
    """Work out the schema and the statistics that scaling needs, if the model fits in memory."""
    columns, width = source.columns, job.allreduce(summary.width, "max")
    targets = job.allreduce(summary.targets, ColumnSummary.merge)
    rows, target = targets.rows, targets.statistics(1)
    loss = "squared" if settings.loss == "auto" and columns.more_targets else settings.loss
    loss, classes = _task(job, source, _labels(job, source, summary), loss)
    if classes and columns.more_targets:
        raise UserError(f"several targets need the squared loss, not the {loss} loss")
    numberings = [
        _within_limit(Numbering(job, names), column, MAX_CATEGORIES)
        for names, column in zip(source.texts, columns.texts, strict=True)
    ]
    _require_memory(job, width, numberings, output_count(classes), settings)

    statistics = _statistics(job, source, pieces, summary, width)
    is_constant = ~(statistics["minimum"] < statistics["maximum"])
    means = np.nan_to_num(np.where(is_constant, statistics["minimum"], statistics["mean"]))
    deviations = np.where(is_constant, 0, (statistics["sum_squares_centered"] / rows) ** 0.5)
    if not np.isfinite(deviations).all():
        raise UserError(f"{source.table.path} holds numbers past the limit of about 1e150")

    found = [
        _distinct(job, source, numbering, column)
        for numbering, column in zip(numberings, columns.texts, strict=True)
    ]
    categories = [texts for texts, _ in found]
    warn_of_ids(job, source, statistics, list(map(len, categories)), rows)
    advise_on_prose(job, columns.texts, categories, rows)
    if found:
        kinds = [
            f"{name!r} ({len(texts):,})"
            for name, texts in zip(columns.texts[:20], categories, strict=False)
        ]
        job.note(f"Text columns, and how many categories each became: {', '.join(kinds)}.")

    counts = np.concatenate([statistics["stored"], *(counts for _, counts in found)])
    schema = Schema(columns, means, categories, classes, loss)
    if columns.prose:
        words = _words(job, source)
        holding = job.allreduce(np.bincount(words.values.indices, None, len(words.vocabulary)))
        schema = schema._replace(words=words[:0], rarity=rarity_of(job, words.values))
        counts = np.concatenate([counts, holding])
    scale = (
        (0.0, 1.0)
        if classes
        else (target["mean"][0], np.nan_to_num(target["standard_deviation"][0]) or 1.0)
    )
    return Survey(schema, rows, deviations, counts / rows, scale)


def _words(job: Job, source: Source) -> Corpus:
    """Count the words of the prose. The model can weigh down useless ones, so few are dropped."""
    texts = np.repeat(np.array(source.prose.texts(), object), source.prose.counts).tolist()
    options = CorpusOptions(
        stop_words="none", min_length=1, keep_digits=True, min_documents=2, max_share=1
    )
    return Corpus.of_texts(job, texts, options)


def _require_memory(
    job: Job, width: int, categories: list[Numbering], outputs: int, settings: LinearSettings
) -> None:
    """Refuse a model of `width` numeric features and these categories, unless it fits.

    The sizes are those of measured peaks.
    """
    texts = sum(map(len, categories))
    text_bytes = sum(numbering.text_bytes for numbering in categories)
    features = width + texts
    coefficients = features * outputs

    # The peak is in one of three phases, each of which frees what it took.
    surveying = (176 if job.size == 1 else 240) * width
    merges = job.size > 1 or job.threads > 1
    copies = 1 + job.threads + 3 * merges if settings.sync == "average" else 9 + job.threads
    training = 64 * features + 8 * copies * coefficients
    listing = 96 * features + 64 * coefficients
    job.require_memory(
        max(surveying, training, listing) + 120 * texts + 2 * text_bytes,
        f"a model of {coefficients:,} coefficients",
        "Leave out columns that have many categories, or use fewer workers on each machine."
        if texts > width
        else "Number the features without gaps, or use fewer workers on each machine.",
    )


def _statistics(
    job: Job, source: Source, pieces: list[Stored[RawRows]], summary: WorkerSummary, width: int
) -> dict[str, np.ndarray]:
    """Compute the numeric columns' statistics on all workers' rows, with their `stored` cells."""
    numbers = summary.numbers
    if source.table.is_sparse:
        numbers = ColumnSummary.empty(padded(width, 8))
        for raw in read_ahead(pieces):
            numbers = numbers.add(raw.numbers)
    if job.size > 1:
        numbers = job.allreduce(numbers, ColumnSummary.merge)
    statistics = numbers.statistics(width)
    if missing := statistics["missing"].sum():
        first = int(statistics["missing"].astype(bool).argmax())
        name = source.columns.numbers[first] if source.columns.numbers else None
        place = f"column {name!r}" if name else f"index {first + (source.columns.first_index or 0)}"
        job.note(
            f"Missing numeric cells: {missing:,}. Each counts as its column's mean. "
            f"The first are in {place}."
        )
    needed = "minimum", "maximum", "mean", "sum_squares_centered", "variance"
    statistics = {name: statistics[name] for name in needed}
    return statistics | {"stored": numbers.stored_cells(width)}


def _labels(job: Job, source: Source, summary: WorkerSummary) -> list[Label]:
    """List the target's distinct values on all workers, ascending."""
    if source.columns.target_is_text:
        column = source.columns.target
        numbering = _within_limit(Numbering(job, source.target_texts), column, MAX_CLASSES)
        return list(_distinct(job, source, numbering, column)[0])
    values = np.unique(np.concatenate(job.allgather(summary.target_values)))
    return [as_label(value) for value in values[~np.isnan(values)].tolist()]


def _within_limit(numbering: Numbering, column: str, most: int) -> Numbering:
    """Return a column's numbering, unless it has too many texts."""
    if len(numbering) > most:
        raise UserError(
            f"column {column!r} has {len(numbering):,} different texts, past the limit of {most:,}"
        )
    return numbering


def _distinct(
    job: Job, source: Source, numbering: Numbering, column: str
) -> tuple[list[str], np.ndarray]:
    """Return a column's sorted categories and their counts, and note any that may mean missing."""
    texts = np.array(numbering.texts(), object)
    is_kept = np.fromiter(
        (text not in source.table.missing_marks for text in texts), bool, len(texts)
    )
    texts, counts = texts[is_kept], numbering.counts[is_kept]
    order = np.argsort(texts, kind="stable")
    categories, counts = texts[order].tolist(), counts[order]
    if doubtful := [n for n, text in enumerate(categories) if source.table.is_missing(text)]:
        words = [categories[n] for n in doubtful]
        role = "class" if column == source.columns.target else "category"
        job.note(
            f"In column {column!r}, took {' and '.join(map(repr, words))} as a {role} of its own "
            f"(rows: {counts[doubtful].sum():,}). If it stands for a missing value, pass "
            f"--missing {','.join(words)}."
        )
    return categories, counts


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
