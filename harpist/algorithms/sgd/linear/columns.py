"""The role of each column of a table, which is decided in training and matched by name later."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from harpist import Dense, RawTable, Sparse, UserError

_USUAL_TARGETS = ("target", "label", "class", "y")


class Columns(NamedTuple):
    """The names of the training table's columns, by role.

    A sparse table has no names: its labels are the target, and everything else is a number.
    """

    all: list[str]
    numbers: list[str]
    texts: list[str]
    target: str
    target_is_text: bool
    first_index: int | None  # Of LIBSVM.
    more_targets: Sequence[str] = ()
    weight: str | None = None
    prose: str | None = None  # The column whose words are features.

    @staticmethod
    def of(
        table: RawTable,
        target: str | list[str] | None,
        categories: Sequence[str],
        weight: str | None = None,
        prose: str | None = None,
    ) -> "Columns":
        """Choose the target, and sort the other chosen columns into numbers and texts."""
        if table.is_sparse:
            if target or categories or weight or prose or table.first_index is None:
                raise UserError(
                    f"{table.path} is sparse, so it must be LIBSVM, whose labels are the target"
                )
            return Columns([], [], [], "label", False, table.first_index)
        names = list(table.columns)
        usual = [name for name in names if name.lower() in _USUAL_TARGETS]
        if target is None and len(usual) != 1:
            raise UserError(f"name a --target to predict. {table.path} has {', '.join(names[:20])}")
        listed = [target] if isinstance(target, str) else target or usual
        # A name with a comma in it arrives in pieces.
        listed = [name for name in (",".join(listed), ", ".join(listed)) if name in names][
            :1
        ] or listed
        target_column, *others = (table.find(name, "--target") for name in listed)
        weights = [table.find(weight, "--weight-column")] if weight else []
        proses = [table.find(prose, "--text-column")] if prose else []
        taken = [target_column, *others, *weights, *proses]
        if len(set(taken)) < len(taken):
            raise UserError(
                "--target, --weight-column and --text-column must name different columns"
            )
        if wrong := table.text_columns([*weights, *others, *[target_column] * bool(others)]):
            role = "weights" if wrong[0] in weights else "one of several targets"
            raise UserError(
                f"column {names[wrong[0]]!r} holds text, but numbers are needed for {role}"
            )
        chosen = [column for column in table.chosen() if column not in taken]
        if not chosen and not prose:
            raise UserError(
                f"{table.path} has no column left to predict '{names[target_column]}' from"
            )
        texts = {
            *table.text_columns([*chosen, target_column]),
            *(table.find(name, "--categories") for name in categories),
        }
        return Columns(
            names,
            [names[column] for column in chosen if column not in texts],
            [names[column] for column in chosen if column in texts],
            names[target_column],
            target_column in texts,
            None,
            [names[column] for column in others],
            names[weights[0]] if weights else None,
            names[proses[0]] if proses else None,
        )

    @property
    def targets(self) -> list[str]:
        """The columns to predict."""
        return [self.target, *self.more_targets]

    @property
    def features(self) -> list[str]:
        """The columns to predict from."""
        return [*self.numbers, *self.texts, *filter(None, [self.prose])]


class RawRows(NamedTuple):
    """A chunk of rows as they were read, before any scaling."""

    numbers: np.ndarray | csr_array  # With NaN for missing cells.
    codes: np.ndarray  # rows x text columns, and last that of prose if there is one.
    targets: np.ndarray  # Numbers with NaN, or codes.
    extras: np.ndarray  # rows x the further targets, and last the weight if there is one.

    def take(self, rows: slice | np.ndarray) -> "RawRows":
        """Return the rows that a slice or a mask picks."""
        return RawRows(self.numbers[rows], self.codes[rows], self.targets[rows], self.extras[rows])

    @staticmethod
    def joined(pieces: list["RawRows"]) -> "RawRows":
        """Stack pieces into one. Sparse ones are widened to the widest."""
        if len(pieces) == 1:
            return pieces[0]
        numbers, *others = zip(*pieces, strict=True)
        if isinstance(numbers[0], np.ndarray):
            return RawRows(*map(np.concatenate, (numbers, *others)))
        width = max(matrix.shape[1] for matrix in numbers)
        matrices = [csr_array((m.data, m.indices, m.indptr), (m.shape[0], width)) for m in numbers]
        return RawRows(vstack(matrices, "csr"), *map(np.concatenate, others))


class Source:
    """Reads a table's rows with the columns in the order that a model has them."""

    def __init__(
        self, table: RawTable, columns: Columns, needs_target: bool, weighs: bool = False
    ) -> None:
        from harpist import Names  # It brings in Numba, which loading a model must not.

        self.table, self.columns, self.prose = table, columns, Names()
        self.weights = [columns.weight] if weighs and columns.weight else []
        self.texts, self.target_texts = [Names() for _ in columns.texts], Names()
        if table.is_sparse != (columns.first_index is not None):
            kinds = ("LIBSVM", "dense") if table.is_sparse else ("dense", "LIBSVM")
            raise UserError(
                "{} is {}, but the model's training data was {}".format(table.path, *kinds)
            )
        self._places = {} if table.is_sparse else self._match(needs_target)
        self.has_target = table.is_sparse or all(name in self._places for name in columns.targets)
        self._extras = [*columns.more_targets, *self.weights] if self.has_target else []

    def rows(self, numbered: bool = False) -> Iterator[tuple[Dense | Sparse, RawRows]]:
        """Yield each chunk twice: as the table gives it, with ids if `numbered`, and by role."""
        table, columns, places = self.table, self.columns, self._places
        numbers = [places[name] for name in [*columns.numbers, *self._extras]]
        texts = {places[name]: names for name, names in zip(columns.texts, self.texts, strict=True)}
        if columns.prose:
            texts[places[columns.prose]] = self.prose
        if columns.target in places and columns.target_is_text:
            texts[places[columns.target]] = self.target_texts
        elif columns.target in places:
            numbers.append(places[columns.target])
        id_column = (
            table.find(table.id_column, "--id-column")
            if numbered and table.id_column and places
            else None
        )
        chunks = table.chunks(numbers, texts, id_column)
        for chunk in chunks if numbered else chunks.unnumbered():
            yield chunk, self._sparse(chunk) if table.is_sparse else self._dense(chunk)

    def _dense(self, chunk: Dense) -> RawRows:
        """Split a dense chunk into its numbers, its codes and its targets."""
        assert chunk.codes is not None
        columns, targets = self.columns, np.full(len(chunk), np.nan)
        if self.has_target:
            targets = (chunk.codes if columns.target_is_text else chunk.values)[:, -1]
        parts = (
            chunk.values[:, : len(columns.numbers)],
            chunk.codes[:, : len(columns.texts) + bool(columns.prose)],
            targets,
            chunk.values[:, len(columns.numbers) :][:, : len(self._extras)],
        )
        return RawRows(*(part.copy() for part in parts))  # Even an empty view would hold the chunk.

    def _sparse(self, chunk: Sparse) -> RawRows:
        """Take a LIBSVM chunk's entries and labels, with the indices numbered as in training."""
        values = chunk.values
        shift = (self.table.first_index or 0) - (self.columns.first_index or 0)
        labels = np.full(len(chunk), np.nan) if chunk.labels is None else chunk.labels
        if np.isinf(values.data).any() or np.isinf(labels).any():
            raise UserError(f"{self.table.path} holds an infinite number")
        # An index means what it meant in training.
        if shift and self.table.first_index is not None:
            values = (
                values[:, 1:] if shift < 0 else hstack([csr_array((len(chunk), 1)), values], "csr")
            )
        return RawRows(
            values, np.empty((len(chunk), 0), np.int32), labels, np.empty((len(chunk), 0))
        )

    def _match(self, needs_target: bool) -> Mapping[str, int]:
        """Find each of the model's columns by name or, without a header, by position."""
        table, columns = self.table, self.columns
        features, names = columns.features, list(table.columns)
        if not table.has_header:
            others = [name for name in columns.all if name not in columns.targets]
            layouts = [
                columns.all,
                *([] if needs_target else [others, [n for n in others if n in features]]),
            ]
            fitting = [layout for layout in layouts if len(layout) == len(names)]
            # A model of 0.1.0 knows nothing of the columns that partition folders add at the end.
            stored = sum(name == f"column_{n}" for n, name in enumerate(names, 1))
            fitting += [layout + names[stored:] for layout in layouts if len(layout) == stored]
            if not fitting:
                raise UserError(
                    f"{table.path} has {len(names):,} columns and no header, "
                    f"but the training data had {len(columns.all):,}"
                )
            names = fitting[0]
        loosely = {" ".join(name.lower().split()): place for place, name in enumerate(names)}
        exactly, places = {name: place for place, name in enumerate(names)}, {}
        for name in [*features, *columns.targets, *self.weights]:
            place = exactly.get(name, loosely.get(" ".join(name.lower().split())))
            if place is not None:
                places[name] = place
            elif name not in columns.targets or needs_target:
                raise UserError(f"{table.path} has no column {name!r}, which the model needs")
        return places
