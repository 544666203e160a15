"""Partitions in the form in which they travel and combine."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harpist.collective.combiners import (
    ELEMENTWISE,
    Combiner,
    Value,
    combine,
    elementwise,
    is_elementwise,
    is_numeric,
)

# Partitions up to this size are copied into one buffer; larger ones travel where they lie.
PACKED_BYTES = 1 << 16
# Fancy indexing makes temporary copies; pieces of this size keep them in the cache.
_CACHE_BYTES = 1 << 18


@dataclass(slots=True)
class Bundle:
    """Ascending ids, and their data: a block with a row an id, or else a list."""

    ids: np.ndarray
    data: np.ndarray | list[Value]

    @staticmethod
    def of(ids: np.ndarray, values: list[Value]) -> "Bundle":
        """Bundle these values: as a block if they are arrays of one shape and type, and small."""
        first = values[0] if values else None
        if not _is_plain(first) or any(type(value) is not np.ndarray for value in values):
            return Bundle(ids, values)
        assert first is not None
        if len(values) == 1:
            return Bundle(ids, first[np.newaxis])
        if first.nbytes <= PACKED_BYTES and len({(v.shape, v.dtype) for v in values}) == 1:
            return Bundle(ids, np.array(values, first.dtype))
        return Bundle(ids, values)

    def __len__(self) -> int:
        return len(self.ids)

    def __reduce__(self) -> tuple[Value, ...]:
        values = self.data
        are_small = isinstance(values, list) and len(values) > 1 and all(map(_is_small, values))
        if are_small and len({(value.ndim, value.dtype) for value in values}) == 1:
            shapes = np.array([value.shape for value in values], np.int64)
            return _unpack, (self.ids, shapes, np.concatenate(values, axis=None))
        return Bundle, (self.ids, values)

    def as_pair(self) -> Value:
        """A block as its two arrays, which are quicker to send. Any other bundle stays itself."""
        return self if isinstance(self.data, list) else (self.ids, self.data)

    @staticmethod
    def of_pair(pair: Value) -> "Bundle":
        """The bundle that `as_pair` was called on."""
        return Bundle(*pair) if type(pair) is tuple else pair

    @property
    def nbytes(self) -> int:
        """The size of the data that is in arrays."""
        return sum(getattr(array, "nbytes", 0) for array in self.arrays())

    def arrays(self) -> list[Value]:
        """The block alone, or each partition."""
        return self.data if isinstance(self.data, list) else [self.data]

    def values(self) -> list[Value]:
        """Each partition, in the order of the ids."""
        if isinstance(self.data, list):
            return self.data
        return [self.data[row, ...] for row in range(len(self))]

    def take(self, positions: np.ndarray) -> "Bundle":
        """The partitions at these ascending positions, which may share memory with this bundle."""
        if len(positions) == len(self):
            return self
        if isinstance(self.data, list):
            return Bundle(self.ids[positions], [self.data[row] for row in positions.tolist()])
        return Bundle(self.ids[positions], self.data.take(positions, axis=0))

    def copy(self) -> "Bundle":
        """A bundle that shares no data with this one."""
        return Bundle(self.ids, copy.deepcopy(self.data))


EMPTY = Bundle(np.empty(0, np.int64), [])


def merge(bundles: Sequence[Bundle], combiner: Combiner) -> Bundle:
    """The union, combined in the order given. A custom combiner may change its arguments."""
    bundles = [bundle for bundle in bundles if len(bundle)] or [_first_block(bundles)]
    if len(bundles) == 1:
        return bundles[0]
    ids = union([bundle.ids for bundle in bundles])
    blocks = [bundle.data for bundle in bundles if isinstance(bundle.data, np.ndarray)]
    if len(blocks) == len(bundles) and len({(b.shape[1:], b.dtype) for b in blocks}) == 1:
        disjoint = len(ids) == sum(map(len, bundles))
        if disjoint and sum(block.nbytes for block in blocks) <= _CACHE_BYTES:
            order = np.concatenate([bundle.ids for bundle in bundles]).argsort()
            return Bundle(ids, np.concatenate(blocks).take(order, axis=0))
        if disjoint or (is_elementwise(combiner) and is_numeric(blocks[0])):
            places = [np.searchsorted(ids, bundle.ids) for bundle in bundles]
            return Bundle(ids, _merge_blocks(len(ids), places, blocks, combiner))
    merged: dict[int, Value] = {}
    for bundle in bundles:
        for id, value in zip(bundle.ids.tolist(), bundle.values(), strict=True):
            merged[id] = combine(combiner, id, merged[id], value) if id in merged else value
    return Bundle(ids, [merged[id] for id in ids.tolist()])


def union(id_lists: Sequence[np.ndarray]) -> np.ndarray:
    """The distinct ids of several ascending lists, ascending."""
    ids = np.sort(np.concatenate(id_lists), kind="stable")  # Merges ascending runs in one pass.
    return np.concatenate([ids[:1], ids[1:][ids[1:] != ids[:-1]]])


def repeated(id_lists: Sequence[np.ndarray]) -> np.ndarray:
    """The ids that occur more than once in several ascending lists."""
    ids = np.sort(np.concatenate(id_lists), kind="stable")
    return ids[1:][ids[1:] == ids[:-1]]


def _merge_blocks(
    count: int, places: list[np.ndarray], blocks: list[np.ndarray], combiner: Combiner
) -> np.ndarray:
    """Combine blocks into one of `count` rows. `places` has each block's rows in that one."""
    merged = np.empty((count, *blocks[0].shape[1:]), blocks[0].dtype)
    filled = np.zeros(count, bool)
    step = max(1, _CACHE_BYTES // max(1, merged[:1].nbytes))
    for place, block in zip(places, blocks, strict=True):
        shared = filled[place]
        for first in range(0, len(place), step):
            rows, piece = place[first : first + step], block[first : first + step]
            both = np.flatnonzero(shared[first : first + step])
            if len(both) < len(rows):
                earlier = merged.take(rows[both], axis=0)
                merged[rows] = piece
                rows, piece = rows[both], piece.take(both, axis=0)
            else:
                earlier = merged.take(rows, axis=0)
            if len(both):
                merged[rows] = _combined(combiner, earlier, piece)
        filled[place] = True
    return merged


def _combined(combiner: Combiner, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Floats are combined into `own`. Whole numbers are not, as their sums must be checked."""
    if own.dtype.kind in "iu":
        return elementwise(combiner, own, other)
    return ELEMENTWISE[combiner](own, other, out=own)


def _first_block(bundles: Sequence[Bundle]) -> Bundle:
    """The first that is a block. Though empty, it tells a worker the shape of a row."""
    return next((bundle for bundle in bundles if isinstance(bundle.data, np.ndarray)), EMPTY)


def _is_plain(value: Value) -> bool:
    """Whether the value is a NumPy array whose bytes are its content."""
    return type(value) is np.ndarray and not value.dtype.hasobject


def _is_small(value: Value) -> bool:
    """Whether the value is a plain array that is worth packing with others."""
    return _is_plain(value) and value.nbytes <= PACKED_BYTES


def _unpack(ids: np.ndarray, shapes: np.ndarray, flat: np.ndarray) -> Bundle:
    """The bundle whose ragged partitions were laid end to end in `flat`."""
    values, start = [], 0
    for shape in shapes.tolist():
        stop = start + math.prod(shape)
        values.append(flat[start:stop].reshape(shape))
        start = stop
    return Bundle(ids, values)
