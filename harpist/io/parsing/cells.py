"""A column of texts, without a Python object for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harpist.io.parsing.records import Records
from harpist.kernels import kernel
from harpist.kernels.words import at, put

_TAB, _SPACE, _MINUS, _ZERO = b"\t -0"
_SPARE = 8  # Bytes that kernels may read past a text.


@dataclass(frozen=True)
class Cells:
    """Text n is data[bounds[n, 0] : bounds[n, 1]], in UTF-8."""

    data: np.ndarray
    bounds: np.ndarray

    @staticmethod
    def of_texts(texts: Sequence[str]) -> "Cells":
        raw = [text.encode() for text in texts]
        return Cells._end_to_end(b"".join(raw), np.cumsum([0, *map(len, raw)]))

    @staticmethod
    def of_fields(records: Records, fields: np.ndarray) -> "Cells":
        """As `records.texts` would give them."""
        bounds = records.bounds.take(fields, axis=0).astype(np.int64)
        quote = records.syntax.marks[1]
        text = records.data[records.start : records.end]
        if _trim(records.data, bounds, quote) and _is_utf8(text):
            return Cells(records.data, bounds)
        return Cells.of_texts(records.texts(fields))

    @staticmethod
    def of_numbers(numbers: np.ndarray) -> "Cells":
        """A whole number has no decimal point, and NaN is blank."""
        reach = np.abs(numbers, dtype=np.float64).max(initial=0)
        if reach < 1e18 and np.array_equal(integers := numbers.astype(np.int64), numbers):
            width = len(str(-int(reach)))
            data = np.zeros(len(numbers) * width + _SPARE, np.uint8)
            bounds = np.empty((len(numbers), 2), np.int64)
            _spell(integers, width, data, bounds)
            return Cells(data, bounds)
        distinct, places = np.unique(numbers, return_inverse=True)
        texts = [str(int(n) if n % 1 == 0 else n) if n == n else "" for n in distinct.tolist()]
        cells = Cells.of_texts(texts)
        return Cells(cells.data, cells.bounds[places])

    @staticmethod
    def of_arrow(column: Any) -> "Cells":
        import pyarrow as pa

        texts = column.cast(pa.large_string())
        _, offsets, data = texts.buffers()  # A null has no length.
        offsets = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
        return Cells._end_to_end(data or b"", offsets)

    @staticmethod
    def _end_to_end(data: Any, offsets: np.ndarray) -> "Cells":
        padded = np.concatenate([np.frombuffer(data, np.uint8), np.zeros(_SPARE, np.uint8)])
        return Cells(padded, np.stack([offsets[:-1], offsets[1:]], axis=1))

    @property
    def lengths(self) -> np.ndarray:
        return self.bounds[:, 1] - self.bounds[:, 0]

    def texts(self) -> list[str]:
        raw, (starts, stops) = self.data.data, np.ascontiguousarray(self.bounds.T)
        return [
            str(raw[start:stop], "utf-8")
            for start, stop in zip(starts.data, stops.data, strict=True)
        ]

    def take(self, rows: np.ndarray) -> "Cells":
        """With only their own bytes, so that they travel cheaply."""
        bounds = self.bounds[rows]
        data = np.empty(int(self.lengths[rows].sum()) + _SPARE, np.uint8)
        _pack(self.data, bounds, data)
        return Cells(data, bounds)


def _is_utf8(text: np.ndarray) -> bool:
    try:
        return bool(text.max(initial=0) < 128 or str(text.data, "utf-8"))
    except UnicodeDecodeError:
        return False


@kernel
def _trim(data: np.ndarray, bounds: np.ndarray, quote: int) -> bool:
    """Move the bounds inside spaces and quotes. False if a quoted text holds a quote itself."""
    for cell in range(len(bounds)):
        start, stop = at(bounds, 2 * cell), at(bounds, 2 * cell + 1)
        while start < stop and at(data, start) in (_SPACE, _TAB):
            start += 1
        while start < stop and at(data, stop - 1) in (_SPACE, _TAB):
            stop -= 1
        if stop - start > 1 and at(data, start) == quote and at(data, stop - 1) == quote:
            start, stop = start + 1, stop - 1
            for index in range(start, stop):
                if at(data, index) == quote:
                    return False
        put(bounds, 2 * cell, start)
        put(bounds, 2 * cell + 1, stop)
    return True


@kernel
def _spell(integers: np.ndarray, width: int, data: np.ndarray, bounds: np.ndarray) -> None:
    """Write each at the end of its own `width` bytes."""
    for cell, integer in enumerate(integers):
        start = stop = (cell + 1) * width
        rest = abs(integer)
        while rest or start == stop:
            start -= 1
            put(data, start, _ZERO + rest % 10)
            rest //= 10
        if integer < 0:
            start -= 1
            put(data, start, _MINUS)
        bounds[cell, 0], bounds[cell, 1] = start, stop


@kernel
def _pack(data: np.ndarray, bounds: np.ndarray, packed: np.ndarray) -> None:
    size = 0
    for cell in range(len(bounds)):
        start, stop = bounds[cell]
        for index in range(start, stop):
            put(packed, size + index - start, at(data, index))
        bounds[cell, 0], bounds[cell, 1] = size, size + stop - start
        size += stop - start
