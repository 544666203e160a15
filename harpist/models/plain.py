"""Makes a `Model` of a plugin's class that is none, but has `apply`, `predict` or `transform`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Protocol, runtime_checkable

import numpy as np

from harpist.errors import UserError
from harpist.io.data.columns import name_key
from harpist.io.data.frame import Coded, Frame
from harpist.io.data.given import Given
from harpist.io.options import TableOptions
from harpist.models.applying import score_files
from harpist.models.model import Model
from harpist.models.new_rows import NewRows, read_with_labels
from harpist.runtime.declaration import Outputs
from harpist.runtime.inputs.raw_table import RawTable
from harpist.runtime.result import Result

_METHODS = ("apply", "predict", "transform")  # A class may have any; the first that it has serves.


@runtime_checkable
class _HasColumns(Protocol):
    """A model that lists the columns that it needs."""

    columns: Sequence[str] | None


@runtime_checkable
class _NamesItsAnswer(Protocol):
    """A model that names the column that `harpist predict` writes."""

    predicts: str


def model_of(result: Result) -> Model:
    """Give a result's model as a `Model`, or raise `UserError` if it cannot answer for rows."""
    own = result.model
    if isinstance(own, Model):
        return own
    if not (methods := [name for name in _METHODS if name in dir(own)]):
        raise UserError(f"the model of {result.plugin} has no `apply`, `predict` or `transform`")
    return PlainModel(result, getattr(own, methods[0]))


class PlainModel(Model):
    """A class's `method`, which gets texts, a dict of columns or a matrix."""

    def __init__(self, result: Result, method: Callable[..., Any]) -> None:
        super().__init__(result)
        self._method, own = method, result.model
        self._name = own.predicts if isinstance(own, _NamesItsAnswer) else "prediction"
        self.columns = own.columns if isinstance(own, _HasColumns) else None

    def apply(self, rows: object, **options: object) -> Frame:
        """Call the method, and make a table of its answer."""
        if self._method.__name__ == "apply":
            return self._method(rows, **options)
        column = self.result.options.get("text_column") or "text"
        given = Given(rows, [column] if self.takes_texts else ())
        if given.is_sparse or not (self.takes_texts or given.own):
            rows = given.matrix if given.is_sparse else given.matrix.astype(float)
        else:
            rows = given.documents(column) if self.takes_texts else self._columns(given)
        ids, answer = (
            given.ids(self.result.options.get("id_column")),
            np.asarray(self._method(rows)),
        )
        if answer.ndim == 1:
            return Frame({"id": ids, self._name: answer})
        return Frame({"id": ids, **{f"score_{n}": it for n, it in enumerate(answer.T, 1)}})

    def files(self, answers: Frame) -> Outputs:
        """Write `predictions` or, if each row got several numbers, `scores` and `ids`."""
        scores = [name for name in answers if name.startswith("score_") and name[6:].isdecimal()]
        if not scores or self._method.__name__ == "apply":
            return super().files(answers)
        return score_files(answers, scores)

    def _columns(self, given: Given) -> dict[str, object]:
        """Give each column as numbers if it holds those, and otherwise as a list of texts."""
        columns: dict[str, object] = {}
        for name, cells in given.own.items():
            with suppress(UserError):
                if not isinstance(cells, Coded):
                    missing = self.result.options.get("missing") or ()
                    columns[name] = given.numbers([name], missing=missing)[:, 0]
            if name not in columns:
                columns[name] = given.texts(name)
        return columns


def plain_chunks(model: Model, rows: NewRows) -> Iterator[tuple[object, Frame]]:
    """Read a table for a model that stored no encoder: every column, by what it holds."""
    table = RawTable(rows.job, rows.files, TableOptions.like(rows.options))
    table, own = table.read_like(model.result), model.result.model
    needed = own.columns if isinstance(own, _HasColumns) else None
    keys = [*map(name_key, table.columns)]
    id_column = table.find(table.id_column, "--id-column") if table.id_column else None
    if id_column is None and needed and "id" in keys and "id" not in map(name_key, needed):
        id_column = keys.index("id")
    chosen = [] if table.is_sparse else [c for c in table.chosen() if c != id_column]
    places = {table.columns[column]: column for column in chosen}
    texts = [table.columns[column] for column in chosen and table.text_columns(chosen)]
    numbers = [name for name in places if name not in texts]
    if needed and {*map(name_key, needed)} <= {*keys}:
        numbers = [name for name in numbers if name_key(name) in map(name_key, needed)]
    first_index = model.result.manifest.get("first_index")
    for chunk, coded, labels in read_with_labels(
        table, places, numbers, texts, id_column, first_index, rows.kept(table)
    ):
        if table.is_sparse or not (table.has_header or texts):
            yield chunk.values, labels
        else:
            columns = {**dict(zip(numbers, chunk.values.T, strict=True)), **coded}
            yield Frame(columns) if columns else chunk.values, labels
