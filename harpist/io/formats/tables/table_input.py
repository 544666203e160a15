"""All the files of one input, seen as one table."""

from collections.abc import Hashable, Mapping, Sequence
from typing import cast

import numpy as np

from harpist.errors import UserError, counted, listing, printable
from harpist.io.data.buffers import numbered_elements
from harpist.io.data.columns import Kind, Selection, choose, name_key
from harpist.io.data.rows import Rows
from harpist.io.formats.parts import Part
from harpist.io.formats.tables.base import TableFile, kind_of_cells
from harpist.io.formats.tables.filled import FilledPart, Filling, vector_length
from harpist.io.options import TableOptions
from harpist.io.parsing.numbers import MISSING, Notation
from harpist.io.sniffing.units import learn

_ABSENT = -1  # The position of a column that a file does not store.


class TableInput:
    """The files of one table. `missing` has the user's spellings of a missing value.

    Its columns are those of the first file, then those that later files add, then those that
    partition folders name. A Delta table has those of its log.
    """

    def __init__(
        self,
        files: Sequence[TableFile],
        missing: Sequence[str] | None = None,
        kept_as: tuple[str, Hashable] = ("", None),
    ) -> None:
        self.missing = frozenset(missing or ())
        self.kept_as = kept_as  # A session's dataset, and the options that it was opened with.
        self.files, first = files, files[0]
        self.names, self.is_sparse = first.names, first.is_sparse
        self._schema = {} if self.is_sparse else dict(first.file.schema)  # Of a Delta table.
        self.names = [*self._schema] or self.names
        self.notation = Notation(".", MISSING.union(missing or ()))
        self.vectors = {name: each for file in files for name, each in file.vectors.items()}
        self._written: dict[int, range] = {}  # The elements of the vectors that are text.
        self._positions = [self._matched(file) for file in files if not self.is_sparse]
        self._constants: list[dict[int, str]] = []  # For each file, the columns it does not store.
        if not self.is_sparse:
            self._add_constants()

    @property
    def description(self) -> str:
        """How the files are written, naming at most three different ways."""
        ways = dict.fromkeys(file.description for file in self.files)
        vectors = [self.names[column] for column in self._written]
        return "; ".join(list(ways)[:3]) + f", vectors in {listing(vectors)}" * bool(vectors)

    @property
    def elements(self) -> dict[str, list[int]]:
        """For the name of each column of vectors, the positions of its elements."""
        places = {name: column for column, name in enumerate(self.names if self.vectors else ())}
        return {vector: [places[name] for name in names] for vector, names in self.vectors.items()}

    def find_vectors(self, samples: Mapping[int, Sequence[str]]) -> None:
        """Add the elements of the columns whose sampled cells are like `[0.1, 0.2]`."""
        for column, cells in samples.items():
            if length := vector_length(cells, self.notation):
                name, width = self.names[column], len(self.names)
                self.vectors[name] = numbered_elements(name, length, self.names)
                self._written[column] = range(width, width + length)
                self.names = [*self.names, *self.vectors[name]]

    def choose(self, options: TableOptions) -> Selection:
        """Select the columns that the options leave."""
        vectors = {self.names.index(name): each for name, each in self.elements.items()}
        return choose(self.names, options, vectors, map(self.names.index, self._row_labels))

    def notes(self, selection: Selection) -> list[str]:
        """Tell what the user should know about the selected columns, and about an unread index."""
        if self.is_sparse:
            keys = [*dict.fromkeys(key for file in self.files for key, _ in file.file.partitions)]
            note = f"A sparse table takes no columns from its partition folders: {listing(keys)}."
            return [note] if keys else []
        read = {*selection.numbers, *selection.texts, selection.id_column}
        notes, lacking = [], dict[int, list[str]]()
        for file, constants in zip(self.files, self._constants, strict=True):
            given = {name_key(key) for key, _ in file.file.partitions}
            for column in constants:
                if column in read and name_key(self.names[column]) not in given:
                    lacking.setdefault(column, []).append(file.file.path)
        for column, paths in list(lacking.items())[:3]:
            notes.append(
                f"The column '{printable(self.names[column])}' is missing in the rows of "
                f"{counted(len(paths), 'file')} without it: {listing(paths, 1, 4096)}."
            )
        if more := [self.names[column] for column in lacking][3:]:
            notes.append(f"Likewise for {counted(len(more), 'more column')}: {listing(more)}.")
        index = [name for name in self._row_labels if self.names.index(name) not in read]
        if index and self.files[0].format == "parquet":
            notes.append(
                f"Left out pandas' index: {listing(index)}. --id-column and --columns can name it."
            )
        return notes

    def type_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Count, for each column, the sampled cells that are numbers and those that are text."""
        total = np.zeros((2, len(self.names)), np.int64)
        for file, positions in zip(self.files, self._positions, strict=True):
            is_stored = np.asarray(positions) != _ABSENT
            counts = [[1], [0]] if file.type_counts is None else file.type_counts[:, positions]
            total[:, : len(positions)] += is_stored * counts
        return total[0], total[1]

    def declared(self) -> dict[int, Kind]:
        """Find the kinds that need no sample: those of typed columns, and of partition folders."""
        folders: dict[int, list[str]] = {}
        for constants in self._constants:
            for column, text in constants.items():
                if not self.notation.is_missing(text):
                    folders.setdefault(column, []).append(text)
        found = {column: kind_of_cells(texts, is_strict=True) for column, texts in folders.items()}
        types = [*self._schema.values()]
        found |= {c: "text" for c in folders if c < len(types) and types[c] == "string"}
        for file, positions in zip(self.files[::-1], self._positions[::-1], strict=False):
            for column, position in enumerate(positions if file.declared else ()):
                if position != _ABSENT and (kind := file.declared.get(file.names[position])):
                    found[column] = kind
        return found | {column: "number" for each in self._written.values() for column in each}

    def parts(self, selection: Selection) -> list[Part[Rows]]:
        """List the parts of all the files, in order."""
        if self.is_sparse:
            return [part for file in self.files for part in file.parts(selection)]
        self._require_one_unit(selection)
        parts: list[Part[Rows]] = []
        for file, positions, constants in zip(
            self.files, self._positions, self._constants, strict=True
        ):
            if not (constants or self._written):
                parts += file.parts(selection.through(positions))
                continue
            filling = Filling(selection, constants, self._written, self.names, self.notation)
            stored = file.parts(filling.stored.through(positions))
            parts += (cast(Part[Rows], FilledPart(part, filling)) for part in stored)
        return parts

    @property
    def _row_labels(self) -> list[str]:
        """The columns that only label the rows, such as pandas' index."""
        names = dict.fromkeys(name for file in self.files for name in file.row_labels)
        return [name for name in names if name in self.names]

    def _require_one_unit(self, selection: Selection) -> None:
        """Refuse a column of numbers that has dollars in one file and euros in another."""
        signs = [(file, name, sign) for file in self.files for name, sign in file.units.items()]
        read, known = {self.names[c] for c in selection.numbers if signs}, dict[str, str]()
        for file, name, sign in signs:
            if name in read and (problem := learn(known, name, sign)):
                raise UserError(f"with {file.file.path}, column '{printable(name)}' {problem}.")

    def _matched(self, file: TableFile) -> Sequence[int]:
        """Find the table's columns in a file: by name if it has a header, else by position."""
        first = self.files[0]
        if file.names == self.names or (not file.has_names and len(file.names) == len(first.names)):
            return range(len(file.names))
        if file.has_names and first.has_names:
            keys = [{*map(name_key, names)} for names in (file.names, self.names)]
            key = name_key if [*map(len, keys)] == [len(file.names), len(self.names)] else str
            places = {key(name): position for position, name in enumerate(file.names)}
            known = {*map(key, self.names)}
            lacks = [name for name in self.names if key(name) not in places]
            adds = [name for name in file.names if key(name) not in known]
            is_mostly_alike = len(known) - len(lacks) > max(len(lacks), len(adds))
            has_the_first = {*map(key, first.names)} <= places.keys()
            if not adds or is_mostly_alike or has_the_first or self._schema:
                self.names = [*self.names, *adds]
                return [places.get(key(name), _ABSENT) for name in self.names]
            difference = f"it lacks {listing(lacks)} and adds {listing(adds)}"
        elif len(file.names) == len(first.names):
            difference = "it has a header, and the first has none"
        else:
            difference = f"it has {len(file.names):,}, not {len(first.names):,}"
        raise UserError(
            f"the columns of {file.file.path} differ from those of {first.file.path}: "
            f"{difference}. Name the files that belong together, with a glob if there are many."
        )

    def _add_constants(self) -> None:
        """Add the partitions' columns, and find each file's values for those it does not store."""
        if keys := {name_key(k): k for file in self.files for k, _ in file.file.partitions}:
            known = {*map(name_key, self.names)}
            self.names = [*self.names, *(name for key, name in keys.items() if key not in known)]
        for number, (file, positions) in enumerate(zip(self.files, self._positions, strict=True)):
            if isinstance(positions, range) and len(positions) == len(self.names):
                self._constants.append({})
                continue
            positions = [*positions, *[_ABSENT] * (len(self.names) - len(positions))]
            values = {name_key(key): value for key, value in file.file.partitions}
            absent = (column for column, position in enumerate(positions) if position == _ABSENT)
            self._constants.append({c: values.get(name_key(self.names[c]), "") for c in absent})
            self._positions[number] = positions
