"""Where a worker's time goes."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

PHASES = ("load", "compile", "compute", "communicate", "write")


class Clock:
    """Charges each moment of one thread to exactly one phase: the innermost that is open."""

    def __init__(self) -> None:
        self._seconds = dict.fromkeys(PHASES, 0.0)
        self._open = ["compute"]
        self._since = time.perf_counter()
        self._thread = threading.get_ident()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        if not self.is_this_thread():
            yield
            return
        self._charge()
        self._open.append(name)
        try:
            yield
        finally:
            self._charge()
            self._open.pop()

    def is_this_thread(self) -> bool:
        return threading.get_ident() == self._thread

    def seconds(self) -> dict[str, float]:
        self._charge()
        return dict(self._seconds)

    def _charge(self) -> None:
        now = time.perf_counter()
        self._seconds[self._open[-1]] += now - self._since
        self._since = now
