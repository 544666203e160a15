"""One column of the rows that a model was given, as numbers or as coded texts."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from harpist.errors import UserError, printable
from harpist.io.data import arrow
from harpist.io.data.foreign import as_arrow
from harpist.io.data.frame import Coded
from harpist.io.parsing.numbers import MISSING, Notation, unit_of

Column: TypeAlias = Any  # A one-dimensional NumPy array, `Coded` texts, or a column of Arrow.


def column_of(cells: Any) -> Column:
    """Take any library's column, or a list."""
    if isinstance(cells, np.ndarray | Coded) or (
        hasattr(cells, "null_count") and hasattr(cells, "type")
    ):
        return cells
    cells = list(cells.values()) if isinstance(cells, dict) else cells  # As pandas' to_dict has it.
    if isinstance(cells, list | tuple | range):
        return np.fromiter(cells, object, len(cells))
    return as_arrow(cells).column(-1) if np.ndim(cells) == 1 else np.asarray(cells)


def python_cells(column: Column) -> list[Any]:
    """List a column's cells as Python's values."""
    return np.asarray(column).tolist() if _is_ours(column) else column.to_pylist()


def as_coded(column: Column, name: str) -> Coded:
    """Spell a column, and number its distinct texts."""
    if isinstance(column, Coded):
        return column
    if _is_ours(column) and column.dtype.kind in "OU":
        cells = column.tolist()
        if any(isinstance(cell, list | dict) for cell in cells):
            raise UserError(f"each cell of column {name!r} must be one text")
        codes: dict[str, int] = {}
        found = [codes.setdefault(arrow.spell(cell), len(codes)) for cell in cells]
        return Coded(list(codes), found)
    if _is_ours(column) and column.ndim > 1:
        raise UserError(f"each cell of column {name!r} must be one text")
    coded = arrow.spelled(arrow.as_column(column)).dictionary_encode("encode")
    return Coded(arrow.as_texts(coded.dictionary), arrow.as_numbers(coded.indices).astype(np.intp))


def parsed_numbers(
    column: Column, name: str, decimal: str, missing: Sequence[str]
) -> tuple[np.ndarray, str]:
    """Read a column as doubles. Also returns the per cent or currency sign of its texts, if any."""
    if not _is_ours(column) and arrow.is_numeric(column.type):
        return arrow.as_numbers(column), ""
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biuf":
        return column, ""
    values, is_text = np.full(len(column), np.nan), np.ones(len(column), bool)
    if isinstance(column, np.ndarray) and column.dtype.hasobject:
        plain = {kind for kind in map(type, column) if issubclass(kind, Real) or kind is type(None)}
        is_text = np.array([type(cell) not in plain for cell in column], bool)
        try:
            values[~is_text], column = column[~is_text], column[is_text]
        except OverflowError:
            raise UserError(f"column {name!r} must hold finite numbers") from None
    if not is_text.any():
        return values, ""
    texts, notation = as_coded(column, name), Notation(decimal, MISSING.union(missing))
    given = [text for text in texts.texts if not notation.is_missing(text)]
    numbers = {text: notation.plain(text) for text in given}
    if wrong := [text for text in given if numbers[text] is None]:
        mark = " with a decimal comma" * (decimal == ",")
        raise UserError(f"column {name!r} must hold numbers{mark}, not '{printable(wrong[0])}'")
    units = {unit_of(text) for text in given}
    units |= {""} if not np.isnan(values).all() else set()
    if len(units - {""}) > 1 or {"", "%"} <= units:
        raise UserError(
            f"column {name!r} mixes {' and '.join(sorted(u or 'plain numbers' for u in units))}"
        )
    values[is_text] = np.array([numbers.get(text) for text in texts.texts], float)[texts.codes]
    return values, max(units, default="")


def _is_ours(column: Column) -> bool:
    """Whether a column is not Arrow's."""
    return isinstance(column, np.ndarray | Coded)
