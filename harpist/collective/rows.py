"""Moves rows between the workers without combining them: at random, or by their keys."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from harpist.collective import routing
from harpist.collective.agreement import together
from harpist.collective.combiners import Value

if TYPE_CHECKING:
    from harpist.collective.transport import Transport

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
        keys = np.asarray(rows[0])
        is_rounded = keys.dtype.kind == "f" and isinstance(rows[0], list | tuple)
        if is_rounded and all(isinstance(key, int | np.integer) for key in rows[0]):
            keys = _whole_numbers([np.array([int(key) for key in rows[0]], object)])
        if keys.ndim != 1:
            raise ValueError(f"regroup_rows takes a key for each row, not an array of {keys.shape}")
        _count(rows := (keys, *rows[1:]))
        owners = routing.owners_of(keys, transport.size, owner or _usual_owner(transport.size))
        # Its own share, even if empty, tells a worker the form of the result.
        shares = {transport.rank: np.empty(0, np.intp)} | dict(routing.by_rank(owners))
        outgoing = {rank: _take(rows, share) for rank, share in shares.items()}
    return _delivered(transport, outgoing)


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
            "each of regroup_rows and shuffle takes an array, a sparse matrix, a list, a Dense or "
            f"Sparse, or a tuple of those, not a {type(rows).__name__}"
        )
    if not isinstance(rows, tuple):
        return rows.shape[0] if hasattr(rows, "shape") else len(rows)
    counts = set(map(_count, rows))
    if len(counts) != 1:
        raise ValueError(
            f"arrays whose rows move together must be of one length, not {sorted(counts)}"
        )
    return counts.pop()


def _take(rows: Value, positions: np.ndarray) -> Value:
    """The rows at these positions."""
    if isinstance(rows, tuple):
        return getattr(rows, "_make", tuple)(_take(item, positions) for item in rows)
    return [rows[row] for row in positions] if isinstance(rows, list) else rows[positions]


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
