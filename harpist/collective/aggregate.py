"""GLADE's aggregates: accumulate chunks on threads, then merge up a tree of workers."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from concurrent.futures import Future

    from harpist.collective.transport import Transport


class Aggregate(Protocol):
    """`accumulate` and `merge` return the new state, or change the first and return nothing.

    An optional `merge_remote(left, right)` takes the place of `merge` between workers.
    """

    def init(self) -> Any: ...

    def accumulate(self, state: Any, chunk: Any) -> Any: ...

    def merge(self, left: Any, right: Any) -> Any: ...

    def terminate(self, state: Any) -> Any: ...


def accumulate(aggregate: Aggregate, chunks: Iterable[Any], threads: int) -> Any:
    """This worker's state. Thread t takes chunks t, t + threads, ..., whatever the timing."""

    def step(state: Any, chunk: Any) -> Any:
        return _updated(state, aggregate.accumulate(state, chunk))

    if threads == 1:
        return reduce(step, chunks, aggregate.init())

    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        lanes: list[Future] = [pool.submit(aggregate.init) for _ in range(threads)]
        for index, chunk in enumerate(chunks):
            lane = index % threads
            lanes[lane] = pool.submit(step, lanes[lane].result(), chunk)
        states = [lane.result() for lane in lanes]
    return reduce(lambda left, right: _updated(left, aggregate.merge(left, right)), states)


def merge_workers(transport: Transport, aggregate: Aggregate, state: Any) -> Any:
    """Everyone's states merged in rank order, on every worker."""
    merge = getattr(aggregate, "merge_remote", aggregate.merge)
    distance = 1
    while distance < transport.size:
        if transport.rank % (2 * distance):
            transport.start({transport.rank - distance: state}, []).wait()
            break
        if (partner := transport.rank + distance) < transport.size:
            state = _updated(state, merge(state, transport.start({}, [partner]).wait()[partner]))
        distance *= 2
    return transport.broadcast(state, 0)


def _updated(state: Any, returned: Any) -> Any:
    return state if returned is None else returned
