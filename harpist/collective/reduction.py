"""Reduce, allreduce and scan: by MPI itself where all layouts agree, else by packed buffers."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from harpist.clock import WAIT
from harpist.collective import routing
from harpist.collective.agreement import CARRIED_NUMBERS, Gate, digest, together
from harpist.collective.bundle import Bundle
from harpist.collective.combiners import (
    Combiner,
    Value,
    as_partition,
    checked,
    combine,
    elementwise,
    is_elementwise,
    is_numeric,
    may_overflow,
)
from harpist.collective.table import Table
from harpist.errors import CollectiveError

if TYPE_CHECKING:
    from harpist.collective.transport import Transport

_NATIVE_TYPES = {np.dtype(code) for code in "bBhHiIlLqQfd"}
_FLOATS = {np.dtype(code): code for code in "fd"}
_EXACT_IN_DOUBLES = 2**53
# Past this much data in all, each worker combines a share of the ids instead of all of them.
SHARED_OUT_BYTES = 1 << 20


def allreduce(gate: Gate, value: Value, combiner: Combiner | None) -> Value:
    """Everyone's tables or values, combined. The commonest small sums take a short way."""
    kind = type(value)
    if combiner is not None:
        pass
    elif kind is np.ndarray and value.size <= CARRIED_NUMBERS and value.dtype in _FLOATS:
        return _sum_of_array(gate, value)
    elif kind is float or (kind is int and abs(value) * gate.transport.size < _EXACT_IN_DOUBLES):
        return _sum_of_number(gate, value)
    elif kind is Table and value.combiner == "sum" and (block := value.block) is not None:
        rows: Value = block.data
        if rows.size <= CARRIED_NUMBERS and rows.dtype in _FLOATS and len(rows) <= rows.size:
            return value.like(_sum_of_block(gate, block))
    with gate.timed("allreduce"):
        return reduce(gate, value, combiner, None)


def reduce(gate: Gate, value: Value, combiner: Combiner | None, root: int | None) -> Value:
    """The combined table or value on the root, or everywhere if there is no root."""
    call = "allreduce" if root is None else f"reduce to worker {root}"
    if isinstance(value, Table):
        pattern = value if combiner is None else Table(combiner)
        bundle = _reduce(gate, f"{call} of a table", value.bundle(), pattern.combiner, root)
        return None if bundle is None else pattern.like(bundle)
    combiner = checked("sum" if combiner is None else combiner)
    whole, workers = callable(combiner), gate.transport.size
    leaves = [value] if whole else [_leaf(v, combiner, workers) for v in _leaves(value)]
    call = f"{call} of {len(leaves)} value{'s' * (len(leaves) != 1)}"
    bundle = _reduce(gate, call, Bundle(np.arange(len(leaves)), leaves), combiner, root)
    if bundle is None:
        return None
    return bundle.values()[0] if whole else _refilled(value, iter(bundle.values()))


def reduce_scatter(gate: Gate, array: np.ndarray) -> np.ndarray:
    """This worker's block of rows of the sum."""
    transport, bundle = gate.transport, Bundle(np.arange(1), [array])
    layout, is_fit = _native_layout(bundle, "sum", transport.size), array.ndim and is_numeric(array)
    if gate.wait_for_all("reduce_scatter", layout) and layout and is_fit:
        return transport.reduce_scatter(array)
    forms = transport.allgather((array.shape, bool(is_fit)))
    if len(set(forms)) > 1 or not is_fit:
        shapes = " and ".join(map(str, dict.fromkeys(shape for shape, _ in forms)))
        raise CollectiveError(
            "reduce_scatter takes an array of numbers that has rows, and one shape on every "
            f"worker. These have the shape {shapes}"
        )
    arrived = transport.alltoall(dict(enumerate(np.array_split(array, transport.size))))
    with together(transport):
        return np.array(functools.reduce(functools.partial(elementwise, "sum"), arrived.values()))


def scan(gate: Gate, value: Value) -> Value:
    """The sum of the values of the workers before this one, in log P rounds."""
    transport, rank, size = gate.transport, gate.transport.rank, gate.transport.size
    through = [_leaf(leaf, "sum", size) for leaf in _leaves(value)]  # Up to and with this worker.
    gate.wait_for_all(f"scan of {len(through)} value{'s' * (len(through) != 1)}")
    before, distance, failure = [np.zeros_like(leaf) for leaf in through], 1, None
    while distance < size:
        outgoing = {rank + distance: through} if rank + distance < size else {}
        for earlier in (
            transport.start(outgoing, [rank - distance] * (rank >= distance)).wait().values()
        ):
            try:
                before = _added(earlier, before)
                through = _added(earlier, through) if rank + 2 * distance < size else through
            except Exception as error:  # The later workers still need their messages.
                failure = failure or error
        distance *= 2
    with together(transport):
        if failure:
            raise failure
    return _refilled(value, iter(before))


def _added(left: list[Value], right: list[Value]) -> list[Value]:
    """The sums of two lists of leaves."""
    return [combine("sum", n, *pair) for n, pair in enumerate(zip(left, right, strict=True))]


def _sum_of_number(gate: Gate, number: float) -> Value:
    """`allreduce` of a number that a double holds exactly."""
    call, size = "allreduce of 1 value by sum", gate.transport.size
    with gate.timed("allreduce", WAIT):
        gate.carried[0] = number
        if gate.meet(call, type(number).__name__, (0, 8)):
            gate.transport.clock.sent(8 * (size > 1))
            return type(number)(gate.carried_totals.item(0))
        bundle = Bundle(np.arange(1), [_leaf(number, "sum", size)])
        return _refilled(number, iter(_packed(gate, bundle, "sum", None).values()))


def _sum_of_array(gate: Gate, array: np.ndarray) -> np.ndarray:
    """`allreduce` of a small array of floats."""
    with gate.timed("allreduce", WAIT):
        total = _carried_sum(gate, "allreduce of 1 value by sum", array, b"")
        if total is None:
            [total] = _packed(gate, Bundle(np.arange(1), [array]), "sum", None).values()
        return total


def _sum_of_block(gate: Gate, block: Bundle) -> Bundle:
    """`allreduce` of a small block of floats."""
    with gate.timed("allreduce", WAIT):
        rows: Value = block.data
        total = _carried_sum(gate, "allreduce of a table by sum", rows, block.ids.tobytes())
        return _packed(gate, block, "sum", None) if total is None else Bundle(block.ids, total)


def _carried_sum(gate: Gate, call: str, array: np.ndarray, ids: bytes) -> np.ndarray | None:
    """The sum of floats that ride in the meeting, or None if the workers' layouts differ."""
    count, shape, code = array.size, array.shape, _FLOATS[array.dtype]
    gate.carried[:count] = array.ravel()
    if not gate.meet(call, (shape, code, ids), (0, array.nbytes)):
        return None
    gate.transport.clock.sent(array.nbytes * (gate.transport.size > 1))
    return gate.carried_totals[:count].astype(code).reshape(shape)


def _reduce(
    gate: Gate, call: str, bundle: Bundle, combiner: Combiner, root: int | None
) -> Bundle | None:
    """Meet the others in `call`, and combine everyone's bundles."""
    transport, arrays = gate.transport, bundle.arrays()
    call = f"{call} by {'a function' if callable(combiner) else combiner}"
    layout = _native_layout(bundle, combiner, transport.size)
    is_carried = layout is not None and combiner == "sum" and _can_ride(arrays, transport.size)
    if is_carried:
        edges = np.cumsum([0, *(array.size for array in arrays)]).tolist()
        gate.carried[: edges[-1]] = np.concatenate([gate.carried[:0], *arrays], axis=None)
    agree = gate.wait_for_all(call, (layout, is_carried), (len(bundle), bundle.nbytes))
    if layout is None or not agree:
        merged = _packed(gate, bundle, combiner, root)
        return merged if root in (None, transport.rank) else None
    totals: list[Value]
    if is_carried:
        transport.clock.sent(bundle.nbytes * (transport.size > 1))
        totals = [
            gate.carried_totals[start : start + array.size].astype(array.dtype).reshape(array.shape)
            for start, array in zip(edges, arrays, strict=False)
        ]
    else:
        totals = [transport.reduce(array, str(combiner), root) for array in arrays]
    if root not in (None, transport.rank):
        return None
    return Bundle(bundle.ids, totals if isinstance(bundle.data, list) else totals[0])


def _packed(gate: Gate, bundle: Bundle, combiner: Combiner, root: int | None) -> Bundle:
    """Combine bundles of any layouts, after a meeting whose facts were their ids and bytes."""
    transport, (partitions, size) = gate.transport, gate.facts
    if transport.size > 2 and size > SHARED_OUT_BYTES:
        if callable(combiner) and partitions <= 2 * transport.size:  # Too few ids to share out.
            return _by_doubling(transport, bundle, combiner)
        bundle = routing.regroup(transport, bundle, combiner, routing.spread)
    arrived = transport.allgather(bundle) if root is None else transport.gather(bundle, root)
    with together(transport):
        return routing.merge_arrivals(transport, dict(enumerate(arrived or ())), combiner)


def _by_doubling(transport: Transport, bundle: Bundle, combiner: Combiner) -> Bundle:
    """Combine in rank order by pairs, so that a worker sends and receives about log P bundles.

    The pairs need a power of two. So some even ranks hand their bundles to the next rank, and get
    the result back from it.
    """
    rank, rounds = transport.rank, transport.size.bit_length() - 1
    folded = 2 * (transport.size - 2**rounds)
    active = [*range(1, folded, 2), *range(folded, transport.size)]
    helper = [rank + 1] * (rank not in active)
    helped = [rank - 1] * (rank in active and rank < folded)
    steps = [(helper, helped)] * bool(folded)
    for bit in range(rounds):
        partner = [] if helper else [active[active.index(rank) ^ 1 << bit]]
        steps.append((partner, partner))
    for targets, sources in steps:
        arrived = transport.start(dict.fromkeys(targets, bundle), sources).wait()
        with together(transport):
            if arrived:
                pair = dict(sorted((arrived | {rank: bundle}).items()))
                bundle = routing.merge_arrivals(transport, pair, combiner)
    return transport.start(dict.fromkeys(helped, bundle), helper).wait().get(rank + 1, bundle)


def _can_ride(arrays: list[np.ndarray], workers: int) -> bool:
    """Whether arrays fit in a meeting, and its doubles can sum their whole numbers exactly."""
    return sum(array.size for array in arrays) <= CARRIED_NUMBERS and all(
        array.dtype.kind == "f"
        or max(map(abs, array.ravel().tolist()), default=0) * workers < _EXACT_IN_DOUBLES
        for array in arrays
    )


def _native_layout(bundle: Bundle, combiner: Combiner, workers: int) -> Hashable:
    """The ids, shapes and types, or None if MPI cannot reduce them as NumPy would."""
    arrays = bundle.arrays()
    if not is_elementwise(combiner) or len(arrays) > 16 + bundle.nbytes // (1 << 16):
        return None  # Many small partitions are better packed than reduced one by one.
    for array in arrays:
        if type(array) is not np.ndarray or array.dtype not in _NATIVE_TYPES:
            return None
        if combiner != "sum" and array.size and not _compares_alike(array):
            return None
        if combiner == "sum" and may_overflow(array, workers):
            return None  # MPI would wrap around in silence.
    shapes = tuple((array.shape, array.dtype.str) for array in arrays)
    return digest(bundle.ids), isinstance(bundle.data, list), shapes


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
