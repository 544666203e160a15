"""A column of texts, without a Python object for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import int64, uint64

from harpist.io.parsing.records import PADDING, Records, Syntax, padded
from harpist.io.parsing.tokenizer import PLAIN
from harpist.kernels import helper, kernel
from harpist.kernels.simd import load, prefetch, store
from harpist.kernels.words import at, load_word, put

_TAB, _SPACE, _MINUS, _ZERO = b"\t -0"
_SPARE = 8  # Bytes that kernels may read past a text.
_SLOT_BITS, _AHEAD, _MIXER = 13, 8, uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Cells:
    """A column of texts in UTF-8. Text n is data[bounds[n, 0] : bounds[n, 1]]."""

    data: np.ndarray
    bounds: np.ndarray

    @staticmethod
    def of_texts(texts: Sequence[str]) -> Cells:
        """Encode Python strings."""
        raw = [text.encode() for text in texts]
        return Cells.end_to_end(b"".join(raw), np.cumsum([0, *map(len, raw)]))

    @staticmethod
    def of_fields(records: Records, fields: np.ndarray) -> Cells:
        """Take some fields as `records.texts` gives them, without copying them if possible."""
        bounds = records.bounds.take(fields, axis=0).astype(np.int64)
        quote = records.syntax.marks[1]
        if not records.syntax.has_escapes and _trim(records.data, bounds, quote):
            return Cells(records.data, bounds)
        return Cells.of_texts(records.texts(fields))

    @staticmethod
    def of_numbers(numbers: np.ndarray) -> Cells:
        """Write numbers as text. A whole number has no decimal point, and NaN is blank."""
        reach = np.abs(numbers, dtype=np.float64).max(initial=0)
        if reach < 1e18 and np.array_equal(integers := numbers.astype(np.int64), numbers):
            width = len(str(-int(reach)))
            data = np.zeros(len(numbers) * width + _SPARE, np.uint8)
            bounds = np.empty((len(numbers), 2), np.int64)
            _format_integers(integers, width, data, bounds)
            return Cells(data, bounds)
        distinct, places = np.unique(numbers, return_inverse=True)
        texts = [str(int(n) if n % 1 == 0 else n) if n == n else "" for n in distinct.tolist()]
        cells = Cells.of_texts(texts)
        return Cells(cells.data, cells.bounds[places])

    @staticmethod
    def end_to_end(data: bytes | memoryview, offsets: np.ndarray) -> Cells:
        """Copy texts that follow one another in `data`, each from its offset to the next."""
        buffer = np.concatenate([np.frombuffer(data, np.uint8), np.zeros(_SPARE, np.uint8)])
        return Cells(buffer, np.stack([offsets[:-1], offsets[1:]], axis=1))

    @property
    def lengths(self) -> np.ndarray:
        """The length of each text in bytes."""
        return self.bounds[:, 1] - self.bounds[:, 0]

    def texts(self) -> list[str]:
        """Decode the texts to Python strings."""
        raw, (starts, stops) = self.data.tobytes(), np.ascontiguousarray(self.bounds.T)
        return [raw[a:b].decode() for a, b in zip(starts.data, stops.data, strict=True)]

    def as_records(self) -> Records:
        """Copy the texts into records of one field each, from which numbers can be read."""
        data, end, count = padded(len(self.data)), PADDING + len(self.data), len(self.bounds)
        data[PADDING:end] = self.data
        bounds, firsts = (self.bounds + PADDING).astype(np.int32), np.arange(count + 1)
        return Records(data, Syntax("", quote=""), bounds, firsts, PADDING, end, count, 0, PLAIN)

    def take(self, rows: np.ndarray) -> Cells:
        """Copy some of the texts into a buffer of their own, which is cheap to send."""
        bounds = self.bounds.take(rows, axis=0)
        data = np.empty(int(Cells(self.data, bounds).lengths.sum()) + _SPARE, np.uint8)
        _pack(self.data, bounds, data)
        return Cells(data, bounds)


@dataclass(frozen=True)
class CodedCells:
    """A column of texts, each given by its position among a few. Those may repeat, or be unused."""

    few: Cells
    codes: np.ndarray

    @staticmethod
    def of_fields(records: Records, fields: np.ndarray) -> CodedCells:
        """Copy some fields out of their block, but few of those that repeat an earlier one."""
        (codes, firsts), keys = np.empty((2, len(fields)), np.int32), np.empty(len(fields), "u8")
        slots, fields = np.zeros(1 << _SLOT_BITS, np.int32), fields.astype(np.int32, copy=False)
        count = _code(records.data, records.bounds, fields, (slots, keys, firsts), codes)
        return CodedCells(Cells.of_fields(records, firsts[:count]).take(np.arange(count)), codes)

    @property
    def lengths(self) -> np.ndarray:
        """The length of each text in bytes."""
        return self.few.lengths[self.codes]

    def texts(self) -> list[str]:
        """Decode the texts to Python strings."""
        return Cells(self.few.data, self.few.bounds[self.codes]).texts()

    def take(self, rows: np.ndarray) -> CodedCells:
        """Pick some of the texts."""
        return CodedCells(self.few, self.codes[rows])


@kernel
def _code(
    data: np.ndarray,
    bounds: np.ndarray,
    fields: np.ndarray,
    table: tuple[np.ndarray, ...],
    codes: np.ndarray,
) -> int:
    """Give each field the code in its slot if that is of the same text, or else a new one.

    The table gets each code's key and first field. The number of codes is returned.
    """
    (slots, keys, firsts), count = table, 0
    for row, field in enumerate(fields):
        prefetch(data, at(bounds, 2 * at(fields, min(row + _AHEAD, len(fields) - 1))))
        start = at(bounds, 2 * field)
        length, offset = at(bounds, 2 * field + 1) - start, 8
        # Below eight bytes, the key is the text and its length. Otherwise it is only a hash.
        key = _word(data, start, length) | uint64(min(length, 8))
        while offset < length:
            key = key * _MIXER ^ _word(data, start + offset, length - offset) | uint64(8)
            offset += 8
        slot = int64(key * _MIXER >> uint64(64 - _SLOT_BITS))
        code = at(slots, slot)
        is_known = count > 0 and at(keys, code) == key
        if not (is_known and (length < 8 or _is_alike(data, bounds, at(firsts, code), field))):
            keys[count], firsts[count], slots[slot] = key, field, count
            code, count = count, count + 1
        put(codes, row, code)
    return count


@helper
def _is_alike(data: np.ndarray, bounds: np.ndarray, field: int, other: int) -> bool:
    """Say whether two fields have the same bytes."""
    start, shift = int64(at(bounds, 2 * field)), at(bounds, 2 * other) - at(bounds, 2 * field)
    stop = at(bounds, 2 * field + 1)
    is_alike = stop + shift == at(bounds, 2 * other + 1)
    while is_alike and start < stop:
        is_alike = _word(data, start, stop - start) == _word(data, start + shift, stop - start)
        start += 8
    return is_alike


@helper
def _word(data: np.ndarray, start: int, length: int) -> int:
    """Load eight bytes, or if a text of this length ends sooner, its bytes above zeros."""
    half = uint64(4 * max(0, 8 - length))  # One shift by all 64 bits would be undefined.
    return load_word(data, start) << half << half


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
def _format_integers(
    integers: np.ndarray, width: int, data: np.ndarray, bounds: np.ndarray
) -> None:
    """Write each integer in decimal, at the end of its own `width` bytes."""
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
    """Copy the texts end to end into `packed`, and move their bounds there."""
    size = 0
    for cell in range(len(bounds)):
        start, stop = bounds[cell]
        for word in range(stop - start + 7 >> 3):
            store(packed, size + 8 * word, load(data, start + 8 * word, 8))
        bounds[cell, 0], bounds[cell, 1] = size, size + stop - start
        size += stop - start
