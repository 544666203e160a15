"""The input of `harpist predict` for a model of a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from harpist.io.data.columns import name_key
from harpist.io.data.frame import Coded, Frame
from harpist.io.data.given import Given, Parsed
from harpist.io.data.rows import Rows
from harpist.io.options import TableOptions
from harpist.io.parsing.numbers import Notation
from harpist.io.storage.file import File
from harpist.learn.encoder import Encoder
from harpist.learn.encoder.reading import (
    RowReader,
    kept_name,
    places_in,
    require_same_kind,
    units_in,
    with_known_header,
)
from harpist.runtime.inputs.raw_table import RawTable, note_trained_ids, with_missing
from harpist.runtime.job.job import Job


@dataclass(frozen=True, kw_only=True)
class NewRowOptions(TableOptions):
    """The options for a table, and the columns to copy from it."""

    keep_columns: Annotated[list[str] | None, "columns to copy into the output"] = None


@dataclass(frozen=True)
class NewRows:
    """A table that is read only once it is known how a model's own was."""

    job: Job
    files: list[File]
    options: NewRowOptions

    @classmethod
    def read(cls, job: Job, files: list[File], options: NewRowOptions) -> NewRows:
        """Keep an input for later. Harpist calls this for a parameter of this type.

        Args:
            job: The running job.
            files: The input's files.
            options: The user's options for reading them.

        Returns:
            The input.
        """
        return cls(job, files, options)

    def chunks(self, encoder: Encoder) -> Iterator[tuple[Given, Frame]]:
        """Read this worker's share as the encoder's table was read. All workers must read it all.

        Args:
            encoder: The model's encoder.

        Yields:
            Each chunk's rows, with the target if the table has it, and their ids and kept columns.
        """
        table, target = self._opened(encoder), encoder.target
        places = places_in(table, encoder.layouts or [encoder.inputs], encoder.needed)
        numbers, texts = [] if table.is_sparse else [*encoder.numbers.used], [*encoder.texts.names]
        if target and {*target.columns} <= places.keys():
            kinds = table.kinds([places[name] for name in target.columns])
            if target.is_text or not {"text", "date"} & {*kinds}:
                (texts if target.is_text else numbers).extend(target.columns)
        kept = self.kept(table, encoder.kept)
        id_column = self.id_column(table, places, encoder.id_column, encoder.inputs)
        units = units_in(table, places, numbers)
        for chunk, coded, labels in read_with_labels(
            table, places, numbers, texts, id_column, encoder.numbers.first_index, kept
        ):
            parsed = Parsed(
                chunk.values,
                numbers,
                coded,
                table.missing,
                units,
                chunk.ids,
                chunk.labels,
                table.format == "csv",
            )
            yield Given(parsed, encoder.inputs), labels

    def kept(self, table: RawTable, usual: Sequence[str] = ()) -> dict[str, int]:
        """Find the columns that --keep-columns names, or else any of the `usual` ones."""
        names = self.options.keep_columns or [name for name in usual if name in table.columns]
        places = [table.find(name, "--keep-columns") for name in names]
        return {kept_name(table.columns[place]): place for place in places}

    def id_column(
        self, table: RawTable, places: dict[str, int], trained: str | None, features: Sequence[str]
    ) -> int | None:
        """Find the rows' ids: by the flag, else where training had them, else in a column `id`."""
        if table.is_sparse:
            return None
        if self.options.id_column is not None:
            return table.find(self.options.id_column, "--id-column")
        keys = [*map(name_key, table.columns)]
        if trained and (trained in places or (table.has_header and name_key(trained) in keys)):
            place = places[trained] if trained in places else keys.index(name_key(trained))
            note_trained_ids(self.job, table, trained, place)
            return place
        if "id" in keys and "id" not in map(name_key, features):
            return keys.index("id")
        if trained:
            note_trained_ids(self.job, table, trained, None)
        return None

    def _opened(self, encoder: Encoder) -> RawTable:
        """Open the table with the model's missing marks, and its decimal comma if that fits."""
        numbers = encoder.numbers
        options = with_missing(numbers.missing, TableOptions.like(self.options), self.job)
        table = with_known_header(RawTable(self.job, self.files, options), encoder.needed, options)
        require_same_kind(table, encoder)
        if numbers.decimal == "," != table.decimal and not options.decimal and not table.is_sparse:
            places = places_in(table, encoder.layouts, ())
            cells = [
                c for name in numbers.used if name in places for c in table.sample(places[name])
            ]
            if any("," in cell for cell in cells) and all(map(Notation(",").plain, cells)):
                return table.reopened(decimal=",")
        return table


def read_with_labels(
    table: RawTable,
    places: dict[str, int],
    numbers: Sequence[str],
    texts: Sequence[str],
    id_column: int | None,
    first_index: int | None,
    kept: dict[str, int],
) -> Iterator[tuple[Rows, dict[str, Coded], Frame]]:
    """Yield each chunk as `RowReader` reads it, its texts, and its ids and `kept` columns."""
    own = {f" {name}": place for name, place in kept.items()}  # The model may name them anew.
    reader = RowReader(table, places | own, numbers, [*texts, *own], id_column, first_index)
    for chunk in reader.read(numbered=True):
        coded = reader.take_texts(chunk)
        labels = chunk.per_row(**{name: coded.pop(f" {name}") for name in kept})
        yield chunk, coded, labels
