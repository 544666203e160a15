"""GLADE's aggregates: accumulate chunks on threads, then merge up a tree of workers."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import TYPE_CHECKING, Protocol

from harpist.collective.combiners import Value
from harpist.tasks import Task

if TYPE_CHECKING:
    from harpist.collective.transport import Transport


class Aggregate(Protocol):
    """What `job.aggregate` runs.

    A method `merge_remote(left, right)`, if there is one, takes the place of `merge` between
    workers.
    """

    def init(self) -> Value:
        """Start a thread's work.

        Returns:
            The state of no chunks.
        """

    def accumulate(self, state: Value, chunk: Value) -> Value:
        """Take in a chunk.

        Args:
            state: The state so far.
            chunk: One of the chunks.

        Returns:
            The new state, or None if it changed `state` in place.
        """

    def merge(self, left: Value, right: Value) -> Value:
        """Make one state of two.

        Args:
            left: That of the earlier thread or worker.
            right: That of the later one.

        Returns:
            The merged state, or None if it changed `left` in place.
        """

    def terminate(self, state: Value) -> Value:
        """Finish.

        Args:
            state: That of all workers' chunks.

        Returns:
            The result.
        """


def missing_methods(aggregate: object) -> list[str]:
    """The methods that an object lacks to be an aggregate."""
    needed = "init", "accumulate", "merge", "terminate"
    return [name for name in needed if not hasattr(aggregate, name)]


def accumulate(aggregate: Aggregate, chunks: Iterable[Value], threads: int) -> Value:
    """This worker's state. Thread t takes chunks t, t + threads, ..., whatever the timing."""

    def step(state: Value, chunk: Value) -> Value:
        return _updated(state, aggregate.accumulate(state, chunk))

    if threads == 1:
        return reduce(step, chunks, aggregate.init())

    lanes = [Task(threads, aggregate.init) for _ in range(threads)]
    try:
        for index, chunk in enumerate(chunks):
            lane = index % threads
            lanes[lane] = Task(threads, step, lanes[lane].result(), chunk)
        states = [lane.result() for lane in lanes]
    finally:
        for task in lanes:
            task.cancel()
    return reduce(lambda left, right: _updated(left, aggregate.merge(left, right)), states)


def merge_workers(transport: Transport, aggregate: Aggregate, state: Value) -> Value:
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


def _updated(state: Value, returned: Value) -> Value:
    """The state after a method that either returned a new one or changed it in place."""
    return state if returned is None else returned
