"""Charges Numba's work to the compile phase, and tells the user why a first run is slow."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from numba.core import event

from harpist.clock import Clock
from harpist.kernels.cache import CACHE_MISS


class _Phase(event.Listener):
    """Counts the time that the clock's thread holds Numba's compiler lock as compiling."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._open: list[AbstractContextManager[None]] = []

    def on_start(self, _: event.Event) -> None:
        if self._clock.is_this_thread():
            self._open.append(self._clock.phase("compile"))
            self._open[-1].__enter__()

    def on_end(self, _: event.Event) -> None:
        if self._clock.is_this_thread():
            self._open.pop().__exit__(None, None, None)


class _Notice(event.Listener):
    """Calls a function whenever a kernel is not found in the cache."""

    def __init__(self, on_miss: Callable[[], object]) -> None:
        self._on_miss = on_miss

    def on_start(self, _: event.Event) -> None:
        self._on_miss()

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def timed_compilation(clock: Clock, on_miss: Callable[[], object]) -> Iterator[None]:
    """Within the block, charge compiling to `clock` and call `on_miss` at each cache miss."""
    with (
        event.install_listener("numba:compiler_lock", _Phase(clock)),
        event.install_listener(CACHE_MISS, _Notice(on_miss)),
    ):
        yield
