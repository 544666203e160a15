"""Counts and shows what a table's rows lack, or have that training did not."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from harpist import Job, Names
from harpist.algorithms.sgd.linear.columns import RawRows, Source
from harpist.algorithms.sgd.linear.schema import (
    MISSING,
    UNKNOWN,
    Label,
    Schema,
    Translator,
    as_label,
)
from harpist.text import quoted, respelled

_EXAMPLES, _SHOWN = 1000, 5  # Values that each worker offers; values in a note.


class _Cells(NamedTuple):
    """A number of cells, and the first of their values in ascending order."""

    cells: int = 0
    values: tuple[Label, ...] = ()

    def plus(self, other: "_Cells") -> "_Cells":
        """Join two such counts."""
        values = sorted({*self.values, *other.values})[:_EXAMPLES]
        return _Cells(self.cells + other.cells, tuple(values))


class Mismatches:
    """Watches a source's rows, and then tells the user which cells a schema could not use.

    Rows without a target are said to be skipped, unless they are only being predicted.
    """

    def __init__(self, schema: Schema, source: Source, predicts: bool = False) -> None:
        self._schema, self._source, self._predicts = schema, source, predicts
        self._no_target, self._labels, self._indices = _Cells(), _Cells(), _Cells()

    def add(self, raw: RawRows) -> None:
        """Look at the numbers of some rows. Their texts are counted as they are read."""
        schema, targets = self._schema, raw.targets
        if self._source.has_target and not schema.columns.target_is_text:
            is_missing = np.isnan(targets)
            self._no_target = self._no_target.plus(_Cells(int(is_missing.sum())))
            if schema.classes:
                is_unknown = ~is_missing & ~np.isin(targets, schema.classes)
                self._labels = self._labels.plus(_numbers(targets[is_unknown]))
        if schema.columns.first_index is not None:
            indices = raw.numbers.indices  # type: ignore[union-attr]
            beyond = indices[indices >= len(schema.means)] + schema.columns.first_index
            self._indices = self._indices.plus(_numbers(beyond))

    def note(self, job: Job, translator: Translator) -> None:
        """Make the notes, once all rows have been added. All workers must call."""
        schema, source = self._schema, self._source
        columns = list(zip(source.texts, translator.category_numbers, strict=True))
        target = source.target_texts, translator.class_numbers
        mine = [
            self._no_target.plus(_texts(*target, MISSING)),
            self._labels.plus(_texts(*target, UNKNOWN)),
            self._indices,
            *(_texts(*column, kind) for column in columns for kind in (MISSING, UNKNOWN)),
        ]
        no_target, labels, indices, *texts = map(_joined, zip(*job.allgather(mine), strict=True))
        path = source.table.path
        if no_target.cells:
            job.note(self._without_target(no_target))
        if labels.cells:
            classes = schema.classes or []
            job.note(
                f"Rows of {path} with a label that training never saw: {labels.cells:,}, such as "
                f"{_listed(labels.values)}. They count as wrongly predicted. "
                f"Training had {_listed(classes)}.{_spelling(labels.values, classes)}"
            )
        if indices.cells:
            job.note(
                f"Entries of {path} at an index past those of training: {indices.cells:,}, such "
                f"as {indices.values[0]}. They add nothing."
            )
        self._note_categories(job, texts[0::2], texts[1::2])

    def _without_target(self, found: _Cells) -> str:
        """Word the note on rows that have no target."""
        column, table = self._schema.columns.target, self._source.table
        verb = "Predicted but did not score" if self._predicts else "Skipped"
        start = f"{verb} {found.cells:,} rows of {table.path} that have no target: {column!r} is"
        if found.values:
            return f"{start} {_listed(found.values)}."
        advice = f" If NA or None is a class, train with --categories {column}."
        may_be_class = self._schema.classes and not table.is_sparse
        return f"{start} blank, or a mark such as NA among numbers.{advice if may_be_class else ''}"

    def _note_categories(self, job: Job, missing: list[_Cells], unknown: list[_Cells]) -> None:
        """Count the text columns' missing and unknown cells, and show examples."""
        names, path = self._schema.columns.texts, self._source.table.path
        if columns := [n for n, found in enumerate(missing) if found.cells]:
            job.note(
                f"Missing text cells in {path}: {sum(found.cells for found in missing):,}, such as "
                f"{_listed(missing[columns[0]].values)} in column {names[columns[0]]!r}. "
                "They add nothing."
            )
        if total := sum(found.cells for found in unknown):
            worst = int(np.argmax([found.cells for found in unknown]))
            values = unknown[worst].values
            job.note(
                f"Cells of a category that training did not have: {total:,}. They add nothing. "
                f"Column {names[worst]!r} of {path} has {unknown[worst].cells:,} of them, such as "
                f"{_listed(values)}.{_spelling(values, self._schema.categories[worst])}"
            )


def _numbers(values: np.ndarray) -> _Cells:
    """Count some numbers."""
    return _Cells(len(values), tuple(map(as_label, np.unique(values)[:_EXAMPLES].tolist())))


def _texts(names: Names, numbers: np.ndarray, kind: int) -> _Cells:
    """Count the cells of a text column that were translated to MISSING, or to UNKNOWN."""
    if not len(codes := np.flatnonzero(numbers == kind)):
        return _Cells()
    texts = np.array(names.texts(), object)[codes].tolist()
    return _Cells(int(names.counts[codes].sum()), tuple(sorted(texts)[:_EXAMPLES]))


def _joined(parts: Iterable[_Cells]) -> _Cells:
    """Join all workers' counts."""
    return reduce(_Cells.plus, parts)


def _listed(values: Sequence[Label]) -> str:
    """Show the first few values."""
    shown = ", ".join("blank" if value == "" else quoted(value) for value in values[:_SHOWN])
    return f"{shown} and others" if len(values) > _SHOWN else shown


def _spelling(unknown: Iterable[Label], known: Iterable[Label]) -> str:
    """Word a sentence on a value that training spelled in another way, if there is one."""
    if pair := respelled(map(str, unknown), map(str, known)):
        return f" {quoted(pair[0])} may be another spelling of training's {quoted(pair[1])}."
    return ""
