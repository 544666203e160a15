"""Where a worker's time goes, and the bytes that it sends."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

PHASES = ("load", "compile", "compute", "communicate", "write")
WAIT = "wait"  # The part of communicating that is spent waiting for other workers.
MAX_SPANS = 500_000


class Clock:
    """Charges each moment of one thread to exactly one phase: the innermost that is open."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """Forget all that was counted, and count from now in the calling thread."""
        self.collectives: dict[str, Counter] = defaultdict(Counter)
        self.spans: list[tuple[str, str, float, float]] | None = None  # A list turns tracing on.
        self._seconds = dict.fromkeys((*PHASES, WAIT), 0.0)
        self._since = time.perf_counter()
        self._open = [("compute", "", self._since)]  # A phase, its collective, and its start.
        self._thread = threading.get_ident()

    @contextmanager
    def phase(self, name: str, collective: str = "") -> Iterator[None]:
        """Charge the block to a phase and, if one is named, count a call of that collective."""
        if not self.is_this_thread():
            yield
            return
        self._charge()
        if collective:
            self.collectives[collective]["calls"] += 1
        self._open.append((name, collective or self._open[-1][1] * (name == WAIT), self._since))
        try:
            yield
        finally:
            self._charge()
            self.mark(name, collective or name, self._open.pop()[2])

    def mark(self, kind: str, name: str, start: float) -> None:
        """Record a span that ends now, if a trace is being kept."""
        if self.spans is not None and len(self.spans) < MAX_SPANS:
            self.spans.append((kind, name, start, time.perf_counter()))

    def sent(self, size: int) -> None:
        """Count bytes under the collective that is under way."""
        self.collectives[self._open[-1][1] or "other"]["bytes"] += size

    def is_this_thread(self) -> bool:
        """Whether the caller is the thread whose time this clock keeps."""
        return threading.get_ident() == self._thread

    def waiting(self) -> float:
        """How long the collective that is under way has taken. Any thread may ask."""
        name, _, start = self._open[-1]
        return time.perf_counter() - start if name in ("communicate", WAIT) else 0.0

    def seconds(self) -> dict[str, float]:
        """The seconds of each phase. Waiting counts both inside `communicate` and by itself."""
        self._charge()
        return self._seconds | {"communicate": self._seconds["communicate"] + self._seconds[WAIT]}

    def _charge(self) -> None:
        """Add the time since the last charge to the innermost open phase."""
        now, (name, collective, _) = time.perf_counter(), self._open[-1]
        self._seconds[name] += now - self._since
        if collective:
            for key in ("seconds", WAIT) if name == WAIT else ("seconds",):
                self.collectives[collective][key] += now - self._since  # type: ignore[assignment]
        self._since = now
