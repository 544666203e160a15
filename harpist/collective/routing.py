"""Sends partitions to the workers that own or want them: regroup, push, pull and join."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harpist.collective.agreement import Gate, together
from harpist.collective.bundle import EMPTY, Bundle, merge, repeated
from harpist.collective.combiners import Combiner, Value
from harpist.errors import CollectiveError, listing

if TYPE_CHECKING:
    from harpist.collective.transport import Transport

Owner = Callable[[np.ndarray, int], np.ndarray]  # (ids, workers) -> ranks
Check = Callable[[np.ndarray, np.ndarray], None]  # (held ids, wanted ids) raises or passes

FEW_WISHES = 1 << 14  # Up to this many ids times workers, a pull tells everyone all its ids.
_REMEMBERED = 4


class Routes(NamedTuple):
    """Who sends what to whom, for one arrangement of held and wanted ids."""

    positions: dict[int, np.ndarray]  # For each rank, which of this worker's partitions it gets.
    sources: list[int]  # The ranks that have some for this worker, ascending.


class _Remembered(NamedTuple):
    """The routes of an earlier call, and what they follow from."""

    number: int  # The same on every worker.
    call: str
    held: np.ndarray
    wanted: np.ndarray
    routes: Routes


class Router:
    """Delivers partitions to whoever wants their ids, and remembers the routes of recent calls."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._transport = gate, gate.transport
        self._recent: deque[_Remembered] = deque(maxlen=_REMEMBERED)

    def deliver(
        self, call: str, held: Bundle, wanted: np.ndarray, combiner: Combiner, check: Check | None
    ) -> Bundle:
        """Meet in `call`, and return everyone's partitions for the ids wanted here, combined."""
        transport, routes = self._transport, self._routes(call, held.ids, wanted, check)
        # Its own share, even if empty, tells a worker the shape of a row.
        mine = held.take(routes.positions.get(transport.rank, EMPTY.ids))
        outgoing = {
            rank: held.take(positions).as_pair()
            for rank, positions in routes.positions.items()
            if rank != transport.rank
        }
        sources = [rank for rank in routes.sources if rank != transport.rank]
        arrived = transport.start(outgoing, sources).wait()
        bundles = {rank: Bundle.of_pair(pair) for rank, pair in arrived.items()}
        bundles = dict(sorted((bundles | {transport.rank: mine}).items()))
        if check in _PULLS:  # No id comes twice, so nothing is combined, and nothing can fail.
            return merge_arrivals(transport, bundles, combiner)
        with together(transport):
            return merge_arrivals(transport, bundles, combiner)

    def _routes(
        self, call: str, held: np.ndarray, wanted: np.ndarray, check: Check | None
    ) -> Routes:
        """Meet the others, and find the routes: from memory if all workers repeat one call."""
        gate, transport, known = self._gate, self._transport, None
        for earlier in reversed(self._recent):
            if earlier.call == call and _same(earlier.wanted, wanted) and _same(earlier.held, held):
                known = earlier
                break
        if gate.wait_for_all(call, known and known.number, (len(wanted), 0)) and known:
            return known.routes
        wishes, routes = int(gate.facts[0]), None
        if check in _PULLS and wishes * transport.size <= FEW_WISHES:
            routes = _routes_of_few(transport, held, wanted, wishes, check is check_pull)
        routes = routes or _routes_by_matchmakers(transport, held, wanted, check)
        number = self._recent[-1].number + 1 if self._recent else 1
        self._recent.append(_Remembered(number, call, held, wanted, routes))
        return routes


def spread(ids: np.ndarray, workers: int) -> np.ndarray:
    """Owners by a multiplicative hash, which is even whatever stride the ids have."""
    mixed = ids.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33)
    return mixed.view(np.int64) % workers


def owners_of(ids: np.ndarray, workers: int, owner: Callable[[np.ndarray], Value]) -> np.ndarray:
    """The rank that `owner` gives to each id, after checking that there is such a worker."""
    owners = np.asarray(owner(ids)) if len(ids) else EMPTY.ids
    if owners.shape != ids.shape or owners.dtype.kind not in "iu":
        raise CollectiveError("owner(ids) must return one whole number for each id")
    if len(strays := np.flatnonzero((owners < 0) | (owners >= workers))):
        raise CollectiveError(
            f"id {ids[strays[0]]} is given to worker {owners[strays[0]]}, "
            f"but the workers are 0 to {workers - 1}"
        )
    return owners


def regroup(transport: Transport, bundle: Bundle, combiner: Combiner, owner: Owner) -> Bundle:
    """The partitions that `owner` gives to this worker, from everyone, combined."""
    with together(transport):
        owners = owners_of(bundle.ids, transport.size, lambda ids: owner(ids, transport.size))
    # Its own share, even if empty, tells a worker the shape of a row.
    shares = {transport.rank: EMPTY.ids} | dict(by_rank(owners))
    arrived = transport.alltoall({rank: bundle.take(rows) for rank, rows in shares.items()})
    with together(transport):
        return merge_arrivals(transport, arrived, combiner)


def _routes_of_few(
    transport: Transport, held: np.ndarray, wanted: np.ndarray, wishes: int, needs_all: bool
) -> Routes | None:
    """Route a pull by telling all workers all its ids. None if the pull is to be refused."""
    mine = np.zeros(1 + wishes, np.int64)
    mine[0], mine[1 : 1 + len(wanted)] = len(wanted), wanted
    everyone = transport.allgather_integers(mine)
    ids, is_wish = everyone[:, 1:], np.arange(wishes) < everyone[:, :1]
    places = held.searchsorted(ids)
    is_here = is_wish & (held.searchsorted(ids, "right") > places)
    # The sum counts an id's holders in its high half and, if there is one, names it in the low.
    holders = transport.start_sum(is_here * ((1 << 32) + transport.rank)).wait()
    counts, ranks = holders >> 32, holders & 0xFFFFFFFF
    if (counts != is_wish if needs_all else counts > 1).any():
        return None
    wanters = np.flatnonzero(is_here.any(axis=1)).tolist()
    sources = set(ranks[transport.rank][counts[transport.rank] > 0].tolist())
    return Routes({rank: places[rank][is_here[rank]] for rank in wanters}, sorted(sources))


def _routes_by_matchmakers(
    transport: Transport, held: np.ndarray, wanted: np.ndarray, check: Check | None
) -> Routes:
    """Route any number of ids, although no worker knows where an id lives.

    Holders and wanters both tell the id's matchmaker, found by a hash, which tells each holder
    where to send.
    """
    offers = {rank: held[rows] for rank, rows in by_rank(spread(held, transport.size))}
    wishes = {rank: wanted[rows] for rank, rows in by_rank(spread(wanted, transport.size))}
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
        {rank: matches[:, rows] for rank, rows in by_rank(np.repeat(holders, counts))}
    )
    ids, ranks = np.concatenate([matches[:, :0], *orders.values()], axis=1)
    places: Value = np.searchsorted(held, ids)
    positions = {rank: np.sort(places[rows], kind="stable") for rank, rows in by_rank(ranks)}
    return Routes(positions, transport.senders(positions))


def check_push(updated: np.ndarray, held: np.ndarray) -> None:
    """Refuse updates for ids that no worker holds."""
    if len(homeless := np.unique(updated[~np.isin(updated, held)])):
        raise CollectiveError(f"push: no worker holds id {listing(homeless.tolist())}")


def check_pull(held: np.ndarray, wanted: np.ndarray) -> None:
    """Refuse wanted ids that no worker holds, or that several do."""
    if len(unknown := np.unique(wanted[~np.isin(wanted, held)])):
        raise CollectiveError(f"pull: no worker holds id {listing(unknown.tolist())}")
    check_single_holders(held, wanted)


def check_single_holders(held: np.ndarray, wanted: np.ndarray) -> None:
    """Refuse wanted ids that several workers hold."""
    if len(doubled := np.unique(wanted[np.isin(wanted, repeated([held]))])):
        raise CollectiveError(
            f"pull: several workers hold id {listing(doubled.tolist())}; regroup the source first"
        )


_PULLS = check_pull, check_single_holders


def completed(
    transport: Transport, found: Bundle, wanted: np.ndarray, held: Bundle, default: Value
) -> Bundle:
    """What a pull has found, and the default for the other ids that it wanted."""
    form = None if isinstance(held.data, list) else (held.data.shape[1:], held.data.dtype)
    # A worker that holds nothing may not know the form of a row, so the others tell it.
    forms = set().union(*transport.allgather({form} if form or len(held) else set()))
    missing = np.setdiff1d(wanted, found.ids, assume_unique=True)
    with together(transport):
        if isinstance(default, int | float | np.number) and len(forms) == 1 and None not in forms:
            [(shape, dtype)] = forms
            rows = np.full((len(wanted), *shape), default, np.result_type(dtype, default))
            if len(found):
                rows[np.searchsorted(wanted, found.ids)] = found.data
            return Bundle(wanted, rows)
        return merge([found, Bundle.of(missing, [copy.deepcopy(default) for _ in missing])], "sum")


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


def _same(earlier: np.ndarray, ids: np.ndarray) -> bool:
    """Whether two lists of ids are equal. A table never changes its own in place."""
    return earlier is ids or (len(earlier) == len(ids) and bool((earlier == ids).all()))


def by_rank(ranks: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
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
