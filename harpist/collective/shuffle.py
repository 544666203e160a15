"""Deals rows to the workers at random."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from harpist.collective.agreement import together

if TYPE_CHECKING:
    from harpist.collective.transport import Transport


def shuffle(transport: Transport, rows: Any, random: np.random.Generator) -> Any:
    """Each worker gives every worker an equal hand, and mixes the hands that it gets."""
    with together(transport):
        hands = np.array_split(random.permutation(_count(rows)), transport.size)
        ranks = random.permutation(transport.size).tolist()  # Who gets the odd rows.
        outgoing = {rank: _take(rows, hand) for rank, hand in zip(ranks, hands, strict=True)}
    arrived = list(transport.alltoall(outgoing).values())
    del outgoing
    with together(transport):
        joined = _concatenate(arrived)
    del arrived
    return _take(joined, random.permutation(_count(joined)))


def _count(rows: Any) -> int:
    if not isinstance(rows, tuple):
        return rows.shape[0] if hasattr(rows, "shape") else len(rows)
    counts = set(map(_count, rows))
    if len(counts) != 1:
        raise ValueError(f"arrays to shuffle together must be of one length, not {sorted(counts)}")
    return counts.pop()


def _take(rows: Any, positions: np.ndarray) -> Any:
    if isinstance(rows, tuple):
        return getattr(rows, "_make", tuple)(_take(item, positions) for item in rows)
    return [rows[row] for row in positions] if isinstance(rows, list) else rows[positions]


def _concatenate(hands: list[Any]) -> Any:
    first = hands[0]
    if isinstance(first, tuple):
        items = (_concatenate(list(item)) for item in zip(*hands, strict=True))
        return getattr(first, "_make", tuple)(items)
    if isinstance(first, list):
        return [row for hand in hands for row in hand]
    if isinstance(first, np.ndarray):
        return np.concatenate([hand for hand in hands if len(hand)] or [first])
    if hasattr(first, "tocsr"):
        from scipy.sparse import vstack

        return vstack(hands, format="csr")
    return first.concatenate(hands)  # Dense, Sparse and the like.
