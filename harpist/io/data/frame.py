"""Named columns: what a plugin returns to have a CSV file written, and what loading one gives."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class Frame:
    """Columns of one length, each of numbers or of text.

    With `order`, an integer a row, a frame is this worker's part of a larger one, whose rows
    are written by ascending `order`. Without, it must be the same on every worker.
    """

    def __init__(self, columns: Mapping[str, ArrayLike], order: ArrayLike | None = None) -> None:
        self._hold({str(name): _column(values) for name, values in columns.items()}, order)

    @staticmethod
    def _of(columns: dict[str, np.ndarray], order: np.ndarray | None) -> "Frame":
        """From other frames' columns, whose cells need no second look."""
        frame = Frame.__new__(Frame)
        frame._hold(columns, order)
        return frame

    def _hold(self, columns: dict[str, np.ndarray], order: ArrayLike | None) -> None:
        self._columns = columns
        self.order = None if order is None else np.asarray(order, np.int64)
        shapes = {name: column.shape for name, column in self._columns.items()}
        if self.order is not None:
            shapes["order"] = self.order.shape
        if len(set(shapes.values())) != 1 or any(len(shape) != 1 for shape in shapes.values()):
            raise ValueError(f"a frame needs columns of one length, not {shapes}")

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __getitem__(self, key: Any) -> Any:
        """A column by its name, or a frame of the rows that a slice, mask or positions pick."""
        if isinstance(key, str):
            return self._columns[key]
        order = None if self.order is None else self.order[key]
        return Frame._of(
            {name: np.asarray(column[key]) for name, column in self._columns.items()}, order
        )

    def __repr__(self) -> str:
        return f"<Frame of {len(self):,} rows: {', '.join(self._columns)}>"

    @staticmethod
    def concatenate(frames: Sequence["Frame"]) -> "Frame":
        frames = [frame for frame in frames if len(frame)] or frames[:1]
        orders = [frame.order for frame in frames if frame.order is not None]
        columns = {name: _joined([frame[name] for frame in frames]) for name in frames[0]}
        return Frame._of(columns, np.concatenate(orders) if orders else None)


def _joined(columns: list[np.ndarray]) -> np.ndarray:
    is_mixed = len({column.dtype.hasobject for column in columns}) > 1
    return _column(np.concatenate(columns)) if is_mixed else np.concatenate(columns)


def _column(values: ArrayLike) -> np.ndarray:
    """Anything but numbers becomes text, as Python strings, so one long value costs only itself."""
    is_text = isinstance(values, list | tuple) and any(isinstance(v, str) for v in values[:1])
    array = np.asarray(values, object if is_text else None)
    if array.dtype.kind in "biuf" or array.ndim != 1:
        return array
    if array.dtype.kind in "mM":
        array = array.astype(str)
    cells = array.tolist()
    if array.dtype.hasobject and set(map(type, cells)) <= {str}:
        return array
    return np.array(["" if cell is None else str(cell) for cell in cells], object)
