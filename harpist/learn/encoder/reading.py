"""Reads a table's columns under the names, and in the order, that a model has for them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from harpist.errors import UserError
from harpist.io.data.columns import name_key
from harpist.io.data.frame import Coded
from harpist.io.data.matching import are_nameless, by_name, by_position
from harpist.io.data.rows import Rows, csr
from harpist.io.options import TableOptions
from harpist.learn.encoder.encoder import Encoder
from harpist.runtime.inputs.raw_table import RawTable


class RowReader:
    """Reads some columns of a table as numbers and some as texts. `places` has their positions.

    A sparse table gives all its columns, numbered as if they began at `first_index`.
    """

    def __init__(
        self,
        table: RawTable,
        places: Mapping[str, int],
        numbers: Sequence[str],
        texts: Sequence[str],
        id_column: int | None = None,
        first_index: int | None = None,
    ) -> None:
        from harpist.io.data.names import Names  # It brings in Numba.

        self.table, self.numbers = table, numbers
        if table.is_sparse:
            numbers = texts = ()
        collectors = {places[name]: Names() for name in texts}
        self.names = {name: collectors[places[name]] for name in texts}
        self.code_columns = {name: [*collectors].index(places[name]) for name in texts}
        self.chunks = table.chunks([places[name] for name in numbers], collectors, id_column)
        is_indexed = None not in (table.first_index, first_index)
        self._shift = (table.first_index or 0) - (first_index or 0) if is_indexed else 0

    def read(self, numbered: bool) -> Iterator[Rows]:
        """Yield this worker's chunks. All workers must read to the end."""
        for chunk in self.chunks if numbered else self.chunks.unnumbered():
            if self.table.is_sparse:
                self._align(chunk)
            yield chunk

    def take_texts(self, chunk: Rows) -> dict[str, Coded]:
        """Give the texts of the chunk that was read last, and forget them, to keep memory flat."""
        codes = chunk.codes
        found = {
            name: Coded(names.texts(), codes[:, self.code_columns[name]])  # type: ignore[index]
            for name, names in self.names.items()
        }
        for names in self.names.values():
            names.take_count(())
        return found

    def _align(self, chunk: Rows) -> None:
        """Check a sparse chunk, and make an index mean what it meant in training."""
        values = chunk.values
        if np.isinf(values.data).any() or (
            chunk.labels is not None and np.isinf(chunk.labels).any()
        ):
            raise UserError(f"{self.table.path} holds an infinite number")
        if self._shift < 0:
            chunk.values = values[:, 1:]
        elif self._shift:
            chunk.values = csr(values.data, values.indices + 1, values.indptr, values.shape[1] + 1)


def places_in(
    table: RawTable, layouts: Sequence[Sequence[str]], needed: Sequence[str]
) -> dict[str, int]:
    """Find the columns of the `layouts` in a table, and refuse it if it lacks a `needed` one."""
    if table.is_sparse:
        return {}
    names = table.columns
    try:
        if table.has_header:
            places = by_name(names, layouts)
        else:  # Partition folders add named columns after those that the files store.
            is_whole = len(names) in map(len, layouts)
            stored = len(names) if is_whole else sum(are_nameless([name]) for name in names)
            places = by_position(stored, layouts)
            places |= {name: place for place, name in enumerate(names) if place >= stored}
    except UserError as error:
        raise UserError(f"{table.path}: {error}") from None
    for name in needed:
        if name not in places:
            raise UserError(f"{table.path} has no column {name!r}, which the model needs")
    return places


def units_in(table: RawTable, places: Mapping[str, int], numbers: Sequence[str]) -> dict[str, str]:
    """Find the per cent or currency signs of some columns, under the model's names for them."""
    return {n: unit for n in numbers if (unit := table.units.get(table.columns[places[n]]))}


def with_known_header(table: RawTable, inputs: Sequence[str], options: TableOptions) -> RawTable:
    """Take a first row for the header if it names the model's columns, whatever it looks like."""
    if table.is_sparse or table.has_header or options.header is not None or are_nameless(inputs):
        return table
    with suppress(UserError):
        headed = table.reopened(header=True)
        if {*map(name_key, inputs)} <= {*map(name_key, headed.columns)}:
            return headed
    return table


def require_same_kind(table: RawTable, encoder: Encoder) -> None:
    """Refuse LIBSVM for a model of a dense table with a target, and the reverse."""
    if encoder.target and table.is_sparse == bool(encoder.layouts):
        kinds = ("LIBSVM", "dense") if table.is_sparse else ("dense", "LIBSVM")
        raise UserError("{} is {}, but the model's training data was {}".format(table.path, *kinds))


def kept_name(name: str) -> str:
    """The name under which a kept column is written."""
    return "id_kept" if name == "id" else name
