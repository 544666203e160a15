"""Runs Python functions on threads that last as long as the process.

Whoever waits for a task that no thread has begun runs it itself. So a short task does not wait for
a thread to wake, and a task may start others.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import copy_context
from queue import SimpleQueue
from typing import Generic, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Task(Generic[Outcome]):
    """A call that one of so many threads makes, in the context of the thread that asked for it."""

    def __init__(self, threads: int, function: Callable[..., Outcome], *arguments: object) -> None:
        self._unclaimed = [functools.partial(copy_context().run, function, *arguments)]
        self._outcome: list[Outcome] = []
        self._error: BaseException | None = None
        self._unfinished = threading.Lock()
        self._unfinished.acquire()
        if threads:
            _queue(threads).put(self)

    def run(self) -> None:
        """Make the call in this thread, unless another has begun it."""
        try:
            call = self._unclaimed.pop()
        except IndexError:
            return
        try:
            self._outcome.append(call())
        except BaseException as error:
            self._error = error
        del call
        self._unfinished.release()

    @property
    def is_done(self) -> bool:
        """Whether the call has ended."""
        return not self._unfinished.locked()

    def result(self) -> Outcome:
        """Wait for the call's end, and return its result or raise its error. Ask only once."""
        self.run()
        with self._unfinished:
            if self._error is not None:
                raise self._error
            return self._outcome.pop()

    def cancel(self) -> None:
        """Drop the call or, if it has begun, wait for its end."""
        try:
            self._unclaimed.pop()
        except IndexError:
            self._unfinished.acquire()
        self._unfinished.release()


def mapped(
    function: Callable[[Item], Outcome], items: Iterable[Item], threads: int
) -> list[Outcome]:
    """The function's result for each item. Of several errors, that of the first item is raised."""
    if threads == 1 or not isinstance(items, Sequence):
        return list(streamed(function, items, threads))
    outcomes: dict[int, Outcome] = {}
    errors: dict[int, BaseException] = {}
    places = iter(range(len(items)))  # All threads draw from it.

    def work() -> None:
        for place in places:
            try:
                outcomes[place] = function(items[place])
            except BaseException as error:
                errors[place] = error
                deque(places, maxlen=0)

    others = [Task(threads, work) for _ in range(min(threads, len(items)) - 1)]
    work()
    for other in others:
        other.cancel()
    if errors:
        raise errors[min(errors)]
    return [outcomes.pop(place) for place in range(len(items))]


def streamed(
    function: Callable[[Item], Outcome], items: Iterable[Item], threads: int
) -> Iterator[Outcome]:
    """Yield the function's result for each item. The caller takes the items, only a few ahead."""
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[Task[Outcome]] = deque()
    try:
        for item in items:
            pending.append(Task(threads, function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for task in reversed(pending):
            task.cancel()


@functools.cache
def _queue(threads: int) -> "SimpleQueue[Task]":
    """Start so many threads, and return the queue from which they take their tasks."""
    queue: SimpleQueue[Task] = SimpleQueue()

    def serve() -> None:
        while True:
            queue.get().run()

    for _ in range(threads):
        threading.Thread(target=serve, daemon=True).start()
    return queue


os.register_at_fork(after_in_child=_queue.cache_clear)
