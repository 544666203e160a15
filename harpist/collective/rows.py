"""Moves rows between the workers without combining them: at random, by key, or in order."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from harpist.collective import routing
from harpist.collective.agreement import together
from harpist.collective.combiners import Value

if TYPE_CHECKING:
    from harpist.collective.transport import Transport

_SAMPLE = 64  # The keys that a sort looks at for each worker, to choose where to cut.
_JOINABLE = "flat", "tocsr", "concatenate"  # What an array, a SciPy matrix and rows have.


def shuffle(transport: Transport, rows: Value, random: np.random.Generator) -> Value:
    """Give every worker an equal part of the rows, and mix the parts that arrive."""
    with together(transport):
        parts = np.array_split(random.permutation(_count(rows)), transport.size)
        ranks = random.permutation(transport.size).tolist()  # Who gets the odd rows.
        outgoing = {rank: _take(rows, part) for rank, part in zip(ranks, parts, strict=True)}
    joined = _delivered(transport, outgoing)
    return _take(joined, random.permutation(_count(joined)))


def regroup_rows(
    transport: Transport, rows: tuple[Value, ...], owner: Callable[[np.ndarray], Value] | None
) -> tuple[Value, ...]:
    """Send each row to the owner of its key, which is in the first of the arrays."""
    with together(transport):
        keys, *_ = rows = _keyed(rows, "regroup_rows")
        owners = routing.owners_of(keys, transport.size, owner or _usual_owner(transport.size))
        # Its own share, even if empty, tells a worker the form of the result.
        shares = {transport.rank: np.empty(0, np.intp)} | dict(routing.by_rank(owners))
        outgoing = {rank: _take(rows, share) for rank, share in shares.items()}
    return _delivered(transport, outgoing)


def sort_rows(transport: Transport, rows: tuple[Value, ...]) -> tuple[Value, ...]:
    """Sort by the first of the arrays: a sample sort, after which the shares are evened out."""
    rank, size = transport.rank, transport.size
    with together(transport):
        keys, *_ = rows = _sorted(_keyed(rows, "sort_rows"))
    if size == 1:
        return rows
    counts, ends = zip(*transport.allgather((len(keys), np.r_[keys[:1], keys[-1:]])), strict=True)
    with together(transport):
        if len({each.dtype.kind in "biuf" for each in ends if len(each)}) > 1:
            raise TypeError("sort_rows cannot compare numbers with keys of another kind")
        keys = keys.astype(_concatenate(list(ends)).dtype, copy=False)
    before, total = sum(counts[:rank]), sum(counts)
    rows = _in_runs(transport, (keys, *rows[1:]), _sampled_cuts(transport, keys, before, total))
    with together(transport):
        rows = _sorted(rows)
    before = transport.allgather_integers([len(rows[0])])[:rank].sum()
    later = np.arange(1, size)
    starts = later * (total // size) + np.minimum(later, total % size)
    return _in_runs(transport, rows, (starts - before).clip(0, len(rows[0])))


def _sampled_cuts(transport: Transport, keys: np.ndarray, before: int, total: int) -> np.ndarray:
    """Where to cut sorted keys, so that each rank gets about as many rows from everyone.

    A row's place among all the rows breaks ties, so that equal keys are shared out too.
    """
    rank, size = transport.rank, transport.size
    stride = max(1, total // (_SAMPLE * size))
    picked = np.arange(rank * stride // size, len(keys), stride)
    sample = transport.allgather((keys[picked], before + picked))
    with together(transport):
        edges, places = _sorted(_concatenate(sample))
        if not len(edges):
            return np.zeros(size - 1, np.int64)
        edges, places = _take((edges, places), np.arange(1, size) * len(edges) // size)
        return (places - before).clip(keys.searchsorted(edges), keys.searchsorted(edges, "right"))


def _sorted(rows: tuple[Value, ...]) -> tuple[Value, ...]:
    """The rows in the order of the first array. Those with equal keys keep their order."""
    return _take(rows, np.argsort(rows[0], kind="stable"))


def _in_runs(transport: Transport, rows: tuple[Value, ...], cuts: np.ndarray) -> tuple[Value, ...]:
    """Cut the rows at these positions, and deliver a run to each rank."""
    outgoing = {
        rank: _take(rows, slice(start, stop))
        for rank, (start, stop) in enumerate(pairwise([0, *cuts.tolist(), len(rows[0])]))
        if start < stop or rank == transport.rank
    }
    return _delivered(transport, outgoing)


def _keyed(rows: tuple[Value, ...], call: str) -> tuple[Value, ...]:
    """The rows with their keys as an array, after checking that there is a key for each."""
    keys = np.asarray(rows[0])
    is_rounded = keys.dtype.kind == "f" and isinstance(rows[0], list | tuple)
    if is_rounded and all(isinstance(key, int | np.integer) for key in rows[0]):
        keys = _whole_numbers([np.array([int(key) for key in rows[0]], object)])
    if keys.ndim != 1:
        raise ValueError(f"{call} takes a key for each row, not an array of {keys.shape}")
    _count(rows := (keys, *rows[1:]))
    return rows


def _usual_owner(workers: int) -> Callable[[np.ndarray], np.ndarray]:
    """Owners by a whole number's remainder, or by that of a text's checksum."""

    def owner(keys: np.ndarray) -> np.ndarray:
        if keys.dtype.kind in "biu":
            return keys.astype(np.uint64 if keys.dtype.kind == "u" else np.int64) % workers
        if not all(isinstance(key, str) for key in keys.tolist()):
            raise TypeError(f"keys are whole numbers or texts, not {keys.dtype}; or pass `owner`")
        sums = (zlib.crc32(key.encode(errors="replace")) for key in keys.tolist())
        return np.fromiter(sums, np.int64, len(keys)) % workers

    return owner


def _delivered(transport: Transport, outgoing: dict[int, Value]) -> Value:
    """The rows that everyone had for this worker, in rank order. It empties `outgoing`."""
    arrived = list(transport.alltoall(outgoing).values())
    outgoing.clear()
    with together(transport):
        return _concatenate(arrived)


def _count(rows: Value) -> int:
    """The number of rows."""
    if not isinstance(rows, tuple | list) and not any(hasattr(rows, name) for name in _JOINABLE):
        raise TypeError(
            "each of regroup_rows, sort_rows and shuffle takes an array, a sparse matrix, a list, "
            f"a Dense or Sparse, or a tuple of those, not a {type(rows).__name__}"
        )
    if not isinstance(rows, tuple):
        return rows.shape[0] if hasattr(rows, "shape") else len(rows)
    counts = set(map(_count, rows))
    if len(counts) != 1:
        raise ValueError(
            f"arrays whose rows move together must be of one length, not {sorted(counts)}"
        )
    return counts.pop()


def _take(rows: Value, positions: np.ndarray | slice) -> Value:
    """The rows at these positions."""
    if isinstance(rows, tuple):
        return getattr(rows, "_make", tuple)(_take(item, positions) for item in rows)
    if isinstance(rows, list) and not isinstance(positions, slice):
        return [rows[row] for row in positions]
    return rows[positions]


def _concatenate(parts: list[Value]) -> Value:
    """The parts' rows, one part after another."""
    first = parts[0]
    if isinstance(first, tuple):
        items = (_concatenate(list(item)) for item in zip(*parts, strict=True))
        return getattr(first, "_make", tuple)(items)
    if isinstance(first, list):
        return [row for part in parts for row in part]
    if isinstance(first, np.ndarray):
        parts = [part for part in parts if len(part)] or [first]
        is_mixed = {part.dtype.kind for part in parts} == {"i", "u"}
        return _whole_numbers(parts) if is_mixed else np.concatenate(parts)
    if hasattr(first, "tocsr"):
        from scipy.sparse import vstack

        return vstack(parts, format="csr")
    return first.concatenate(parts)  # Dense, Sparse and the like.


def _whole_numbers(parts: list[np.ndarray]) -> np.ndarray:
    """Join signed and unsigned numbers exactly, where NumPy would make floats of them."""
    ends = [int(end(initial=0)) for part in parts for end in (part.min, part.max)]
    for kind in (np.int64, np.uint64):
        if np.iinfo(kind).min <= min(ends) and max(ends) <= np.iinfo(kind).max:
            return np.concatenate(parts, dtype=kind, casting="unsafe")
    raise ValueError(
        f"no type of whole number holds both {min(ends)} and {max(ends)}, so give the rows the "
        "same type on every worker"
    )
