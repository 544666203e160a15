"""Column names, and which columns a job reads."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, Literal

import numpy as np

from harpist.errors import UserError, listing, suggestion
from harpist.io.options import TableOptions

Kind = Literal["number", "boolean", "date", "duration", "text", "blank"]
"""What a column holds. A date may have a time of day, and a blank column has no value at all."""


class NumberedColumns(Sequence[str]):
    """The names column_1, column_2 and so on, without a string in memory for each of millions."""

    def __init__(self, width: int) -> None:
        self._numbers = range(1, width + 1)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [f"column_{number}" for number in self._numbers[index]]
        return f"column_{self._numbers[index]}"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, NumberedColumns):
            return len(self) == len(other)
        return isinstance(other, Sequence) and self[:] == list(other)

    def __repr__(self) -> str:
        return f"[{listing(self)}]"


@dataclass(frozen=True)
class Selection:
    """The columns to read as numbers, as texts and as the id, by position in the first file."""

    numbers: Sequence[int]
    id_column: int | None = None
    texts: Sequence[int] = ()  # Blocks have these columns as `cells`.
    # To refuse what is missing is also to refuse blank texts and infinite numbers.
    refuses: Literal["nothing", "infinite", "missing"] = "nothing"
    dtype: str = "float64"  # Of the numbers. A format may give float64 all the same.
    in_place: bool = False  # Whether a format may give `Columns` for the numbers.

    def through(self, positions: Sequence[int]) -> "Selection":
        """Translate the selection for a file that has the first one's column c at positions[c]."""
        id_column = None if self.id_column is None else positions[self.id_column]
        numbers, texts = ([positions[c] for c in each] for each in (self.numbers, self.texts))
        return replace(self, numbers=numbers, id_column=id_column, texts=texts)

    def first_refused(self, block: Any) -> tuple[int, int, str] | None:
        """Find the row and column of the first wrong cell in `Uncoded` rows, and say why."""
        if self.refuses == "nothing":
            return None
        is_wrong, problem = np.isinf(block.values), "must hold finite numbers"
        found = []
        if self.refuses == "missing":
            is_wrong, problem = ~np.isfinite(block.values), "needs a number in every row"
            for column, cells in zip(self.texts, block.cells, strict=True):
                if not cells.lengths.all():
                    found.append((int(cells.lengths.argmin()), column, "needs an id in every row"))
        if is_wrong.any():
            row, position = divmod(int(is_wrong.argmax()), is_wrong.shape[1])
            found.append((row, self.numbers[position], problem))
        return min(found, default=None)


def name_key(name: str) -> str:
    """Normalise a column's name, so that letter case and spacing do not matter."""
    return " ".join(name.split()).casefold()


def unique_names(header: Iterable[str]) -> list[str]:
    """Make names distinct: a blank one becomes column_N, and a repeat gets its position added."""
    names: dict[str, None] = {}
    for position, name in enumerate(header, 1):
        name = name or f"column_{position}"
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def position_by_name(name: str, names: Sequence[str]) -> int | None:
    """Find a column by its name, exactly or else in any letter case, but never by its number."""
    if name in names:
        return names.index(name)
    alike = [column for column, known in enumerate(names) if name_key(known) == name_key(name)]
    return alike[0] if len(alike) == 1 else None


def find_column(name: str, names: Sequence[str], flag: str) -> int:
    """Find a column by its name, or else by its number from 1."""
    if (column := position_by_name(name, names)) is not None:
        return column
    if name.isascii() and name.isdigit() and 1 <= int(name) <= len(names):
        return int(name) - 1
    hint = suggestion(name, names[:10_000]) or f" The columns are {listing(names)}."
    raise UserError(f"{flag}: there is no column {name!r}.{hint}")


def choose(
    names: Sequence[str],
    options: TableOptions,
    vectors: Mapping[int, Sequence[int]] = MappingProxyType({}),
    row_labels: Iterable[int] = (),
) -> Selection:
    """Select the columns that the options leave.

    A vector's name stands for its elements, and row labels are read only if they are named.
    """

    def named(given: list[str] | None, flag: str) -> list[int]:
        columns = (find_column(name, names, flag) for name in given or ())
        return [element for column in columns for element in vectors.get(column, [column])]

    id_column = None
    if options.id_column is not None:
        id_column = find_column(options.id_column, names, "--id-column")
    chosen = named(options.columns, "--columns")
    left_out: set[int | None] = {*named(options.exclude, "--exclude")}
    left_out.update(() if chosen else (*vectors, *row_labels, id_column))
    columns = dict.fromkeys(chosen or range(len(names)))
    return Selection([column for column in columns if column not in left_out], id_column)
