"""Writes an answer as JSON, piece by piece, so that a long one is never held whole."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from pydantic_core import to_json

from harpist import Frame

_CELLS = 1 << 15  # So many are Python's objects at a time.


def reply_of(answer: object, notes: list[str]) -> Iterator[bytes]:
    """Yield a reply. A table goes row by row, as each may repeat a long id from the request."""
    if isinstance(answer, Frame) or (isinstance(answer, np.ndarray) and answer.ndim > 1):
        yield b'{"result":['
        yield from (b"," * bool(number) + _json(row) for number, row in enumerate(_rows(answer)))
        yield b'],"notes":%b}' % _json(notes)
    else:
        yield _json({"result": answer, "notes": notes})


def width_of(answer: object) -> int:
    """The cells in a row of an answer."""
    if isinstance(answer, Frame):
        return len(answer.columns)
    return answer[:1].size if isinstance(answer, np.ndarray) and answer.ndim else 1


def _rows(table: Frame | np.ndarray) -> Iterator[object]:
    """Yield a table's rows as dicts, or a matrix's as lists."""
    step = 1 + _CELLS // max(1, width_of(table))
    for first in range(0, len(table), step):
        yield from _plain(table[first : first + step] if len(table) > step else table)


def _plain(value: Frame | np.ndarray) -> list:
    """What JSON holds for a frame or an array."""
    return value.records() if isinstance(value, Frame) else value.tolist()


_json = partial(to_json, inf_nan_mode="null", fallback=_plain)
