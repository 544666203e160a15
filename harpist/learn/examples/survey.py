"""Works out the encoder, and the features' statistics, from all workers' rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from harpist.errors import UserError
from harpist.learn.dates import Order
from harpist.learn.encoder import Encoder, Target
from harpist.learn.encoder.fitting import numeric_encoder
from harpist.learn.encoder.target import Label, as_label
from harpist.learn.encoder.text_fitting import TextFitter
from harpist.learn.examples.source import Source
from harpist.learn.examples.strays import Extremes
from harpist.learn.roles import Roles
from harpist.runtime.job.job import Job
from harpist.spill import SpillStore, read_ahead

if TYPE_CHECKING:
    from harpist.kernels.statistics import ColumnSummary

MAX_CLASSES = 1000
_FEW_CLASSES = 10

MemoryCheck = Callable[[int, int, int, int], None]
Rounding = Literal["never", "for classes", "always"]


class Survey(NamedTuple):
    """What all workers together have learnt about the training table.

    Attributes:
        encoder: The encoder, with the target.
        rows: The table's rows, with or without a target.
        means: The mean of every feature.
        deviations: The standard deviation of every feature. It is 0 for a constant one.
        densities: The share of the rows that store each feature: 1 for a dense column.
        target_means: The mean of each numeric target.
        target_deviation: The standard deviation of the first.
        target_range: Its least and its greatest value.
        stray_target: One of those that is rare, yet makes up nearly all its variance, and the
            number of rows that have it. Else None.
    """

    encoder: Encoder
    rows: int
    means: np.ndarray
    deviations: np.ndarray
    densities: np.ndarray
    target_means: np.ndarray
    target_deviation: float
    target_range: tuple[float, float]
    stray_target: tuple[float, int] | None


class Surveyor:
    """Reads a training table into a source, and then surveys it."""

    def __init__(
        self,
        job: Job,
        source: Source,
        roles: Roles,
        store: SpillStore,
        in_small_pieces: bool,
        rounds: Rounding,
    ) -> None:
        from harpist.kernels.statistics import ColumnSummary

        self._job, self._source, self._roles = job, source, roles
        self._numbers, targets = ColumnSummary.empty(), ColumnSummary.empty()
        self._extremes = Extremes()
        values, width, count = np.empty(0), 0, len(roles.targets) * (not roles.is_target_text)

        def narrows() -> bool:
            return rounds == "always" or (
                rounds == "for classes" and len(values) <= _FEW_CLASSES + 1
            )

        for piece in source.stage(store, in_small_pieces, narrows):
            if not source.table.is_sparse:  # That may be too wide for memory, so it must wait.
                self._numbers = self._numbers.add(piece.numbers)
            else:
                width = max(width, piece.numbers.shape[1])
            targets = targets.add(np.ascontiguousarray(piece.extras[:, :count]))
            if count:
                self._extremes.add(piece.extras[:, 0])
            if count and len(values) <= MAX_CLASSES + 1:
                values = np.union1d(values, piece.extras[:, 0])
        width = width if source.table.is_sparse else len(source.columns.numbers)
        self._values, self._width = values[: MAX_CLASSES + 2], job.allreduce(width, "max")
        self._targets = job.allreduce(targets, ColumnSummary.merge)

    def survey(
        self,
        classifies: bool | None,
        date_order: Order | None,
        check: MemoryCheck | None,
        keeps_gaps: bool,
    ) -> Survey:
        """Fit the encoder, and give it to the source."""
        job, source, roles, rows = self._job, self._source, self._roles, self._targets.rows
        fitter = TextFitter(job, source.table, roles, source.names, rows)
        target = self._target(labels := self._labels(fitter), classifies)
        if check:
            outputs = len(target.classes) if len(target.classes or ()) > 2 else len(target.columns)  # type: ignore[arg-type]
            check(self._width, *fitter.size(), outputs)
        summary = self._summary()
        encoder, deviations = numeric_encoder(
            job, source.table, roles, summary, self._width, keeps_gaps
        )
        texts, moments = fitter.fit(date_order)
        roles.require_features()
        means = np.concatenate([encoder.means, moments.means])
        numeric = means[: self._width + len(texts.durations) + len(texts.dates)]
        source.encoder = encoder = replace(
            encoder, means=numeric, texts=texts, target=target, layouts=roles.layouts()
        )
        found = self._targets.statistics(len(target.columns))
        if (abs(np.array([found["minimum"], found["maximum"]])) > 1e150).any():
            raise UserError(
                f"{source.table.path}: the target {target.columns[0]!r} holds numbers past the "
                "limit of about 1e150"
            )
        return Survey(
            encoder,
            rows,
            means,
            np.concatenate([deviations, moments.deviations]),
            np.concatenate([summary.stored_cells(self._width) / rows, moments.densities]),
            found["mean"],
            float(np.nan_to_num(found["standard_deviation"][0])),
            (found["minimum"][0], found["maximum"][0]),
            self._extremes.stray(job, found)
            if len(labels) > _FEW_CLASSES and not target.classes
            else None,
        )

    def _summary(self) -> ColumnSummary:
        """Summarise the numeric columns of all workers' rows."""
        from harpist.kernels.memory import padded
        from harpist.kernels.statistics import ColumnSummary

        summary, self._numbers = self._numbers, ColumnSummary.empty()
        if self._source.table.is_sparse:
            summary = ColumnSummary.empty(padded(self._width, 8))
            for piece in read_ahead(self._source.pieces):
                summary = summary.add(piece.numbers)
        return self._job.allreduce(summary, ColumnSummary.merge) if self._job.size > 1 else summary

    def _labels(self, fitter: TextFitter) -> Sequence[Label]:
        """List the target's distinct values on all workers, ascending."""
        if self._roles.is_target_text:
            return fitter.classes(MAX_CLASSES)
        values = np.unique(np.concatenate(self._job.allgather(self._values)))
        return [as_label(value) for value in values[~np.isnan(values)].tolist()]

    def _target(self, labels: Sequence[Label], classifies: bool | None) -> Target:
        """Decide between classes and numbers, and check that the target suits that."""
        columns, is_text = self._roles.targets, self._roles.is_target_text
        place = f"{self._source.table.path}: the target {columns[0]!r}"
        if not labels:
            raise UserError(f"{place} is missing in every row")
        if classifies is None:
            are_few = len(labels) <= _FEW_CLASSES and all(isinstance(v, int) for v in labels)
            classifies = is_text or (len(columns) == 1 and (are_few or len(labels) <= 2))
        if not classifies:
            if is_text:
                raise UserError(
                    f"{place} holds text such as {labels[0]!r}, but the loss needs numbers"
                )
            return Target(columns)
        if len(columns) > 1:
            raise UserError("several targets need the squared loss, and not one for classes")
        if len(labels) == 1:
            raise UserError(
                f"{place} is {labels[0]!r} in every row, and one class leaves nothing to learn"
            )
        if len(labels) > MAX_CLASSES:
            raise UserError(
                f"{place} has more than {MAX_CLASSES:,} classes. For a number, pass --loss squared."
            )
        return Target(columns, list(labels), is_text)
