"""Numbers the distinct pieces of text in a buffer, without a Python object for each piece."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from harpist.kernels.cache import helper, kernel
from harpist.kernels.simd import prefetch
from harpist.kernels.words import at, load_word, multiply_high, put


class _Store(NamedTuple):
    """The arrays of an interner's hash table."""

    slots: np.ndarray  # Open addressing: 24 bits of hash, then a record's place in `records`.
    records: np.ndarray  # For each text: its length and number in one word, then its bytes.
    places: np.ndarray  # Of each text's record, and of the next free word.


class Interner:
    """Numbers byte strings from 0, in order of first appearance."""

    def __init__(self) -> None:
        self._store = _Store(
            np.zeros(1 << 12, np.uint64), np.empty(1 << 12, np.uint64), np.ones(1 << 11, np.int64)
        )
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def number(self, data: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """Return the number of each data[start:stop]. Eight bytes past a stop must be readable."""
        codes, numbers, done = hashes(data, bounds), np.empty(len(bounds), np.int32), 0
        while True:
            done, self._count = _intern(
                data, bounds, codes, done, self._store, self._count, numbers
            )
            if done == len(bounds):
                return numbers
            self._grow(int(bounds[done, 1] - bounds[done, 0]))

    def texts(self, first: int = 0) -> list[bytes]:
        """Return the texts numbered `first` and up, undecoded, since they may not be UTF-8."""
        data, bounds = self.bounded(first)
        return [bytes(data.data[start:stop]) for start, stop in bounds.tolist()]

    def bounded(self, first: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the texts numbered `first` and up, as the data and bounds that `number` takes."""
        records, places = self._store.records, self._store.places[first : self._count]
        lengths = (records[places] >> np.uint64(32)).astype(np.int64)
        return records.view(np.uint8), 8 * (places[:, None] + 1) + [0, 1] * lengths[:, None]

    def _grow(self, length: int) -> None:
        """Enlarge whichever arrays are too small for one more text of this length."""
        slots, records, places = self._store
        if places[self._count] + length // 8 + 2 > len(records):
            records = np.concatenate([records, np.empty(len(records) + length // 8, np.uint64)])
        if self._count + 1 == len(places):
            slots = np.zeros(2 * len(slots), np.uint64)
            places = np.concatenate([places, places])
            _refill(_Store(slots, records, places), records.view(np.uint8), self._count)
        self._store = _Store(slots, records, places)


def hashes(data: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return a hash of each data[start:stop], which is the same in every process."""
    codes = np.empty(len(bounds), np.uint64)
    _hash_all(data, bounds, codes)
    return codes


_PLACE = uint64(2**40 - 1)
_AHEAD = 8  # Texts. A slot is fetched twice as early as the record that it names.


@kernel
def _hash_all(data: np.ndarray, bounds: np.ndarray, codes: np.ndarray) -> None:
    """Write each text's hash to `codes`."""
    for text in range(len(bounds)):
        codes[text] = _hash(data, bounds[text, 0], bounds[text, 1] - bounds[text, 0])


@kernel
def _intern(
    data: np.ndarray,
    bounds: np.ndarray,
    codes: np.ndarray,
    first: int,
    store: _Store,
    count: int,
    numbers: np.ndarray,
) -> tuple[int, int]:
    """Number texts from `first` until the store is full. Returns the stop and the count."""
    slots, records, places = store
    last, mask = len(bounds) - 1, len(slots) - 1
    for piece in range(first, len(bounds)):
        prefetch(slots, int64(at(codes, min(piece + 2 * _AHEAD, last))) & mask)
        coming = at(slots, int64(at(codes, min(piece + _AHEAD, last))) & mask)
        prefetch(records, int64(coming & _PLACE))
        start = int64(at(bounds, 2 * piece))
        length = at(bounds, 2 * piece + 1) - start
        words, code = (length + 7) >> 3, at(codes, piece)
        slot = int64(code) & mask
        while True:
            entry = at(slots, slot)
            place = int64(entry & _PLACE)
            if entry == 0:
                place = at(places, count)
                if count + 1 == len(places) or place + 1 + words > len(records):
                    return piece, count
                put(slots, slot, code & ~_PLACE | uint64(place))
                put(records, place, length << 32 | count)
                for word in range(words):
                    put(records, place + 1 + word, _word(data, start, length, word))
                count += 1
                put(places, count, place + 1 + words)
                break
            if (entry ^ code) <= _PLACE and int64(at(records, place)) >> 32 == length:
                differences = uint64(0)
                for word in range(words):
                    differences |= at(records, place + 1 + word) ^ _word(data, start, length, word)
                if differences == 0:
                    break
            slot = (slot + 1) & mask
        put(numbers, piece, int64(at(records, place)) & 0xFFFFFFFF)
    return len(bounds), count


@kernel
def _refill(store: _Store, raw: np.ndarray, count: int) -> None:
    """Enter the first `count` records into an empty array of slots."""
    slots, records, places = store
    for number in range(count):
        place = at(places, number)
        code = _hash(raw, 8 * (place + 1), int64(at(records, place)) >> 32)
        slot = int64(code) & (len(slots) - 1)
        while at(slots, slot):
            slot = (slot + 1) & (len(slots) - 1)
        put(slots, slot, code & ~_PLACE | uint64(place))


@helper
def _hash(data: np.ndarray, start: int, length: int) -> int:
    """Hash one text, eight bytes at a time."""
    code = uint64(length)
    for word in range((length + 7) >> 3):
        mixed = code ^ _word(data, start, length, word)
        code = mixed * uint64(0x9E3779B97F4A7C15) ^ multiply_high(mixed, uint64(0x9E3779B97F4A7C15))
    return code


@helper
def _word(data: np.ndarray, start: int, length: int, word: int) -> int:
    """Load eight bytes of a text, with zeros past its end."""
    spare = uint64(8 * max(0, 8 * word + 8 - length))
    return load_word(data, start + 8 * word) << spare >> spare
