"""Deals rows to the workers at random."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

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
    arrived = list(transport.alltoall(outgoing).values())
    del outgoing
    with together(transport):
        joined = _concatenate(arrived)
    del arrived
    return _take(joined, random.permutation(_count(joined)))


def _count(rows: Value) -> int:
    """The number of rows."""
    if not isinstance(rows, tuple | list) and not any(hasattr(rows, name) for name in _JOINABLE):
        raise TypeError(
            "shuffle takes an array, a sparse matrix, a list, a Dense or Sparse, or a tuple of "
            f"those, not a {type(rows).__name__}"
        )
    if not isinstance(rows, tuple):
        return rows.shape[0] if hasattr(rows, "shape") else len(rows)
    counts = set(map(_count, rows))
    if len(counts) != 1:
        raise ValueError(f"arrays to shuffle together must be of one length, not {sorted(counts)}")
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
        return np.concatenate([part for part in parts if len(part)] or [first])
    if hasattr(first, "tocsr"):
        from scipy.sparse import vstack

        return vstack(parts, format="csr")
    return first.concatenate(parts)  # Dense, Sparse and the like.
