"""A column of texts, without a Python object for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import int64, uint64

from harpist.io.parsing.records import PADDING, Records, Syntax, padded
from harpist.io.parsing.tokenizer import PLAIN
from harpist.kernels import helper, kernel
from harpist.kernels.simd import bits, load, store
from harpist.kernels.words import at, load_word, put, trailing_zeros

_TAB, _SPACE, _MINUS, _ZERO, _BACKSLASH = b"\t -0\\"
_SPARE = 8  # Bytes that kernels may read past a text.
_SLOT_BITS, _TILE_ROWS, _MIXER = 13, 128, uint64(0x9E3779B97F4A7C15)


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
    def of_fields(records: Records, firsts: np.ndarray, columns: Sequence[int]) -> list[CodedCells]:
        """Copy the fields firsts[r] + columns[c] as `records.texts` has them, but few repeats."""
        shape, power = (len(columns), len(firsts)), min(_SLOT_BITS, len(firsts).bit_length() + 1)
        slots, counts = np.zeros((len(columns), 1 << power, 2), np.uint64), np.zeros(shape[0], int)
        codes, bounds = np.empty(shape, np.int32), np.empty((*shape, 2), np.int64)
        data, found = np.empty(len(records.data), np.uint8), (slots, counts, codes, bounds)
        fields = firsts.astype(np.int32, copy=False), np.array(columns, int)
        size = _code(records.data, records.bounds, records.syntax.marks, *fields, found, data)
        data, fews = data[: size + _SPARE].copy(), zip(bounds, counts, codes, strict=True)
        return [CodedCells(Cells(data, few[:count].copy()), own) for few, count, own in fews]

    @property
    def lengths(self) -> np.ndarray:
        """The length of each text in bytes."""
        return self.few.lengths[self.codes]

    def texts(self) -> list[str]:
        """Decode the texts to Python strings."""
        return self.few.take(self.codes).texts()

    def take(self, rows: np.ndarray) -> CodedCells:
        """Pick some of the texts."""
        return CodedCells(self.few, self.codes[rows])


@kernel
def _code(
    data: np.ndarray,
    fields: np.ndarray,
    marks: np.ndarray,
    firsts: np.ndarray,
    columns: np.ndarray,
    found: tuple[np.ndarray, ...],
    packed: np.ndarray,
) -> int:
    """Give each field the code in its slot if that is of the same text, or else a new one.

    A slot has a key, and a field above its code. Each column has its own slots, count of codes,
    codes, and bounds of their texts in `packed`. The size of those texts is returned.
    """
    (slots, counts, codes, bounds), size = found, 0
    for first in range(0, len(firsts), _TILE_ROWS):
        tile = firsts[first : first + _TILE_ROWS]
        for place, column in enumerate(columns):
            own, coded, row = slots[place], codes[place, first:], 0
            while True:
                row, key, slot = _code_known(data, fields[column:], tile, row, own, coded)
                if row == len(tile):
                    break
                (start, stop), code = fields[column + tile[row]], counts[place]
                end = _append(data, int64(start), int64(stop), marks, packed, size)
                own[slot, 0], own[slot, 1], coded[row] = key, tile[row] << 32 | code, code
                bounds[place, code, 0], bounds[place, code, 1] = size, end
                counts[place], size, row = code + 1, end, row + 1
    return size


@kernel
def _code_known(
    data: np.ndarray,
    fields: np.ndarray,
    chosen: np.ndarray,
    row: int,
    slots: np.ndarray,
    codes: np.ndarray,
) -> tuple[int, int, int]:
    """Code the chosen fields from `row` until one is new, and give its row, key and slot."""
    key, slot, shift = uint64(0), 0, uint64(64 - trailing_zeros(len(slots)))
    while row < len(chosen):
        start, stop = int64(at(fields, 2 * at(chosen, row))), at(fields, 2 * at(chosen, row) + 1)
        if stop - start < 8:  # The key is then the text and its length, and otherwise a hash.
            key = load_word(data, start) << uint64(8) << uint64(56 - 8 * (stop - start))
            key |= uint64(stop - start + 16)
        else:
            key = load_word(data, stop - 8)
            for word in range(stop - start - 1 >> 3):
                key = key * _MIXER ^ load_word(data, start + 8 * word)
            key = key * _MIXER | uint64(8)
        slot = int64(key * _MIXER >> shift)
        entry = int64(at(slots, 2 * slot + 1))
        if at(slots, 2 * slot) != key:
            break
        if stop - start >= 8 and _differs(data, start, stop, fields, entry >> 32):
            break
        put(codes, row, entry)
        row += 1
    return row, key, slot


@helper
def _differs(data: np.ndarray, start: int, stop: int, fields: np.ndarray, field: int) -> bool:
    """Say whether a field has other bytes than data[start:stop]."""
    shift = at(fields, 2 * field) - start
    if at(fields, 2 * field + 1) != stop + shift:
        return True
    while True:
        alike = trailing_zeros(bits(load(data, start, 32) != load(data, start + shift, 32)))
        if alike < 32 or start + 32 >= stop:
            return start + alike < stop
        start += 32


@helper
def _append(
    data: np.ndarray, start: int, stop: int, marks: np.ndarray, packed: np.ndarray, size: int
) -> int:
    """Add a field's text to the `size` bytes that are `packed`, and return their new number."""
    quote, escape = marks[1], _BACKSLASH if marks[4] else marks[1]
    first, stop = trimmed(data, start, stop, quote)
    if first == start or at(data, first - 1) != quote:
        return _copy(data, first, stop, packed, size)
    while first < stop:
        if at(data, first) == escape and first + 1 < stop:
            first += (at(data, first + 1) == quote) | (at(data, first + 1) == escape)
        put(packed, size, at(data, first))
        first, size = first + 1, size + 1
    return size


@helper
def _copy(data: np.ndarray, start: int, stop: int, packed: np.ndarray, size: int) -> int:
    """Do the same for bytes that stay as they are."""
    for word in range(stop - start + 7 >> 3):
        store(packed, size + 8 * word, load(data, start + 8 * word, 8))
    return size + stop - start


@helper
def trimmed(data: np.ndarray, start: int, stop: int, quote: int) -> tuple[int, int]:
    """Give a field's bounds inside the spaces and the quotes around it."""
    while start < stop and at(data, start) in (_SPACE, _TAB):
        start += 1
    while start < stop and at(data, stop - 1) in (_SPACE, _TAB):
        stop -= 1
    is_quoted = stop - start > 1 and at(data, start) == quote and at(data, stop - 1) == quote
    return start + is_quoted, stop - is_quoted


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
        end = _copy(data, bounds[cell, 0], bounds[cell, 1], packed, size)
        bounds[cell, 0], bounds[cell, 1], size = size, end, end
