"""Sends partitions to the workers that own or want them: regroup, push, pull and join."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from harpist.collective.agreement import together
from harpist.collective.bundle import EMPTY, Bundle, merge, repeated
from harpist.collective.combiners import Combiner, Value
from harpist.errors import CollectiveError, listing

if TYPE_CHECKING:
    from harpist.collective.transport import Transport

Owner = Callable[[np.ndarray, int], np.ndarray]  # (ids, workers) -> ranks
Check = Callable[[np.ndarray, np.ndarray], None]  # (held ids, wanted ids) raises or passes


def spread(ids: np.ndarray, workers: int) -> np.ndarray:
    """Owners by a multiplicative hash, which is even whatever stride the ids have."""
    mixed = ids.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33)
    return mixed.view(np.int64) % workers


def regroup(transport: Transport, bundle: Bundle, combiner: Combiner, owner: Owner) -> Bundle:
    """The partitions that `owner` gives to this worker, from everyone, combined."""
    with together(transport):
        owners = np.asarray(owner(bundle.ids, transport.size)) if len(bundle) else bundle.ids
        if owners.shape != bundle.ids.shape or owners.dtype.kind not in "iu":
            raise CollectiveError("owner(ids) must return one whole number for each id")
        if len(strays := np.flatnonzero((owners < 0) | (owners >= transport.size))):
            raise CollectiveError(
                f"id {bundle.ids[strays[0]]} is given to worker {owners[strays[0]]}, "
                f"but the workers are 0 to {transport.size - 1}"
            )
    return _send(transport, bundle, dict(_by_rank(owners)), combiner)


def deliver(
    transport: Transport, held: Bundle, wanted: np.ndarray, combiner: Combiner, check: Check | None
) -> Bundle:
    """Everyone's partitions for the ids wanted here, combined.

    No worker knows where an id lives. So holders and wanters both tell the id's matchmaker,
    found by a hash, which tells each holder where to send.
    """
    offers = {rank: held.ids[rows] for rank, rows in _by_rank(spread(held.ids, transport.size))}
    wishes = {rank: wanted[rows] for rank, rows in _by_rank(spread(wanted, transport.size))}
    heard = transport.alltoall(
        {
            rank: (offers.get(rank, EMPTY.ids), wishes.get(rank, EMPTY.ids))
            for rank in offers.keys() | wishes.keys()
        }
    )
    held_ids, holders = _flattened({rank: pair[0] for rank, pair in heard.items()})
    wanted_ids, wanters = _flattened({rank: pair[1] for rank, pair in heard.items()})
    if check:
        with together(transport):
            check(held_ids, wanted_ids)

    # One match for each pair of a holder and a wanter of an id.
    firsts = np.searchsorted(wanted_ids, held_ids)
    counts = np.searchsorted(wanted_ids, held_ids, side="right") - firsts
    wish = np.repeat(firsts - counts.cumsum() + counts, counts) + np.arange(counts.sum())
    matches = np.stack([wanted_ids[wish], wanters[wish]])
    orders = transport.alltoall(
        {rank: matches[:, rows] for rank, rows in _by_rank(np.repeat(holders, counts))}
    )
    ids, ranks = np.concatenate([matches[:, :0], *orders.values()], axis=1)
    positions: Value = np.searchsorted(held.ids, ids)
    routes = {rank: np.sort(positions[rows], kind="stable") for rank, rows in _by_rank(ranks)}
    return _send(transport, held, routes, combiner)


def check_push(updated: np.ndarray, held: np.ndarray) -> None:
    """Refuse updates for ids that no worker holds."""
    if len(homeless := np.setdiff1d(updated, held)):
        raise CollectiveError(f"push: no worker holds id {listing(homeless.tolist())}")


def check_pull(held: np.ndarray, wanted: np.ndarray) -> None:
    """Refuse wanted ids that no worker holds, or that several do."""
    if len(unknown := np.setdiff1d(wanted, held)):
        raise CollectiveError(f"pull: no worker holds id {listing(unknown.tolist())}")
    if len(doubled := np.intersect1d(repeated([held]), wanted)):
        raise CollectiveError(
            f"pull: several workers hold id {listing(doubled.tolist())}; regroup the source first"
        )


def merge_arrivals(
    transport: Transport, bundles: Mapping[int, Bundle], combiner: Combiner
) -> Bundle:
    """Merge in rank order. The result shares nothing with this worker's own, uncopied bundle."""
    mine = bundles.get(transport.rank)
    if mine is not None and callable(combiner):
        return merge([b.copy() if b is mine else b for b in bundles.values()], combiner)
    merged = merge(list(bundles.values()), combiner)
    if mine is not None and (merged is mine or isinstance(merged.data, list)):
        return _detached(merged, mine)
    return merged


def _detached(merged: Bundle, mine: Bundle) -> Bundle:
    """The merged bundle, with copies of whatever it shares with this worker's own."""
    if merged is mine:
        return mine.copy()
    values = merged.values()
    for place, own in zip(np.searchsorted(merged.ids, mine.ids), mine.values(), strict=True):
        if not isinstance(own, np.ndarray) or np.may_share_memory(values[place], own):
            values[place] = copy.deepcopy(values[place])
    return Bundle(merged.ids, values)


def _send(
    transport: Transport, bundle: Bundle, routes: dict[int, np.ndarray], combiner: Combiner
) -> Bundle:
    """Send the partitions at `routes[rank]` to each rank, and merge those that arrive."""
    routes.setdefault(transport.rank, EMPTY.ids)  # So that an empty result keeps its rows' shape.
    arrived = transport.alltoall({rank: bundle.take(rows) for rank, rows in routes.items()})
    with together(transport):
        return merge_arrivals(transport, arrived, combiner)


def _by_rank(ranks: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each rank that occurs, with its positions in ascending order."""
    order = np.argsort(ranks.astype(np.min_scalar_type(ranks.max(initial=0))), kind="stable")
    groups = np.split(order, np.bincount(ranks.astype(np.intp)).cumsum()[:-1])
    return ((rank, group) for rank, group in enumerate(groups) if len(group))


def _flattened(ids_by_rank: dict[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """All the ids in ascending order, and the rank that named each."""
    ids = np.concatenate([EMPTY.ids, *ids_by_rank.values()])
    ranks = np.repeat(np.array(list(ids_by_rank), np.int64), [*map(len, ids_by_rank.values())])
    order = np.argsort(ids, kind="stable")
    return ids[order], ranks[order]
