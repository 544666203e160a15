"""Reduce and allreduce: by MPI itself where all layouts agree, else by packed buffers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from harpist.collective import routing
from harpist.collective.agreement import digest, meet, together
from harpist.collective.bundle import Bundle
from harpist.collective.combiners import (
    Combiner,
    Value,
    as_partition,
    checked,
    is_elementwise,
    may_overflow,
)
from harpist.collective.table import Table

if TYPE_CHECKING:
    from harpist.collective.transport import Transport

_NATIVE_TYPES = {np.dtype(code) for code in "bBhHiIlLqQfd"}
# Past this much data in all, each worker combines a share of the ids instead of all of them.
SHARED_OUT_BYTES = 1 << 20


def reduce(
    transport: Transport, value: Value, combiner: Combiner | None, root: int | None
) -> Value:
    """The combined table or value on the root, or everywhere if there is no root."""
    call = "allreduce" if root is None else f"reduce to worker {root}"
    if isinstance(value, Table):
        pattern = value if combiner is None else Table(combiner)
        bundle = _reduce(transport, f"{call} of a table", value.bundle(), pattern.combiner, root)
        return None if bundle is None else pattern.like(bundle)
    combiner = checked("sum" if combiner is None else combiner)
    whole = callable(combiner)
    leaves = [value] if whole else [_leaf(v, combiner, transport.size) for v in _leaves(value)]
    call = f"{call} of {len(leaves)} value{'s' * (len(leaves) != 1)}"
    bundle = _reduce(transport, call, Bundle(np.arange(len(leaves)), leaves), combiner, root)
    if bundle is None:
        return None
    return bundle.values()[0] if whole else _refilled(value, iter(bundle.values()))


def _reduce(
    transport: Transport, call: str, bundle: Bundle, combiner: Combiner, root: int | None
) -> Bundle | None:
    """Meet the others in `call`, and combine everyone's bundles."""
    call = f"{call} by {'a function' if callable(combiner) else combiner}"
    layout = _native_layout(bundle, combiner, transport.size)
    layouts, sizes = meet(transport, call, [layout, bundle.nbytes])
    if layouts[0] and (layouts == layouts[0]).all():
        totals: list[Value] = [transport.reduce(a, str(combiner), root) for a in bundle.arrays()]
        if root not in (None, transport.rank):
            return None
        return Bundle(bundle.ids, totals if isinstance(bundle.data, list) else totals[0])

    if transport.size > 2 and sizes.sum() > SHARED_OUT_BYTES:
        bundle = routing.regroup(transport, bundle, combiner, routing.spread)
    if root is None:
        bundles = dict(enumerate(transport.allgather(bundle)))
    else:
        bundles = transport.alltoall({root: bundle})
    with together(transport):
        merged = routing.merge_arrivals(transport, bundles, combiner)
    return merged if root in (None, transport.rank) else None


def _native_layout(bundle: Bundle, combiner: Combiner, workers: int) -> int:
    """A hash of ids, shapes and types, or 0 if MPI cannot reduce them as NumPy would."""
    arrays = bundle.arrays()
    if not is_elementwise(combiner) or len(arrays) > 16 + bundle.nbytes // (1 << 16):
        return 0  # Many small partitions are better packed than reduced one by one.
    for array in arrays:
        if type(array) is not np.ndarray or array.dtype not in _NATIVE_TYPES:
            return 0
        if combiner != "sum" and array.size and not _compares_alike(array):
            return 0
        if combiner == "sum" and may_overflow(array, workers):
            return 0  # MPI would wrap around in silence.
    shapes = repr([type(bundle.data), *((array.shape, array.dtype.str) for array in arrays)])
    return digest(bundle.ids, shapes) | 1


def _compares_alike(array: np.ndarray) -> bool:
    """Whether MPI's minimum is NumPy's: not with NaN, nor in some libraries if unsigned."""
    return array.dtype.kind == "i" or (array.dtype.kind == "f" and not np.isnan(array.min()))


def _leaf(value: Value, combiner: Combiner, workers: int) -> Value:
    """A value as a partition. A large Python integer stays one, so that its sum is exact."""
    is_large = isinstance(value, int) and abs(value) * workers >= 2**63 and combiner != "concat"
    return np.asarray(value, object) if is_large else as_partition(value, combiner)


def _leaves(value: Value) -> list[Value]:
    """The values inside nested tuples, in order."""
    if isinstance(value, tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _refilled(pattern: Value, leaves: Iterator[Value]) -> Value:
    """The nesting and the kinds of number in `pattern`, with these leaves."""
    if isinstance(pattern, tuple):
        items = [_refilled(item, leaves) for item in pattern]
        return getattr(pattern, "_make", tuple)(items)
    leaf = next(leaves)
    if isinstance(leaf, np.ndarray) and leaf.ndim == 0 and not isinstance(pattern, np.ndarray):
        return leaf[()] if isinstance(pattern, np.generic) else leaf.item()
    return leaf
