"""Where a worker's time goes, and the bytes that it sends."""

from collections import Counter, defaultdict
from threading import get_ident
from time import perf_counter

PHASES = ("load", "compile", "compute", "communicate", "write")
WAIT = "wait"  # The part of communicating that is spent waiting for other workers.
MAX_SPANS = 500_000


class Clock:
    """Charges each moment of one thread to exactly one phase: the innermost that is open."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """Forget all that was counted, and count from now in the calling thread."""
        self.spans: list[tuple[str, str, float, float]] | None = None  # A list turns tracing on.
        self.thread, self.since = get_ident(), perf_counter()
        self._accounts: dict[tuple[str, str, bool], Account] = {}
        self.open = [(self.phase("compute"), self.since)]  # Each open account, and its start.

    def phase(self, name: str, collective: str = "", is_call: bool = True) -> "Account":
        """Charge a `with` block to a phase and, if one is named, to that collective."""
        key = name, collective, is_call
        if (account := self._accounts.get(key)) is None:
            account = self._accounts[key] = Account(self, name, collective)
        return account

    def wait(self) -> "Account":
        """Charge a `with` block to waiting, within the collective that is under way."""
        return self.phase(WAIT, self.open[-1][0].collective, False)

    def mark(self, kind: str, name: str, start: float) -> None:
        """Record a span that ends now, if a trace is being kept."""
        if self.spans is not None and len(self.spans) < MAX_SPANS:
            self.spans.append((kind, name, start, perf_counter()))

    def sent(self, size: int) -> None:
        """Count bytes under the collective that is under way."""
        self.open[-1][0].bytes += size

    def is_this_thread(self) -> bool:
        """Whether the caller is the thread whose time this clock keeps."""
        return get_ident() == self.thread

    def waiting(self) -> float:
        """How long the collective that is under way has taken. Any thread may ask."""
        account, start = self.open[-1]
        return perf_counter() - start if account.phase in ("communicate", WAIT) else 0.0

    def seconds(self) -> dict[str, float]:
        """The seconds of each phase. Waiting counts both inside `communicate` and by itself."""
        seconds = dict.fromkeys((*PHASES, WAIT), 0.0)
        seconds[self.open[-1][0].phase] += perf_counter() - self.since
        for account in self._accounts.values():
            seconds[account.phase] += account.seconds
        return seconds | {"communicate": seconds["communicate"] + seconds[WAIT]}

    @property
    def collectives(self) -> dict[str, Counter]:
        """The calls, seconds, wait and bytes of each collective."""
        sums: dict[str, Counter] = defaultdict(Counter)
        for (phase, collective, is_call), account in self._accounts.items():
            if collective and account.entries:
                wait, calls = account.seconds * (phase == WAIT), account.entries * is_call
                sums[collective].update({"calls": calls, "seconds": account.seconds, WAIT: wait})
            if account.bytes:
                sums[collective or "other"]["bytes"] += account.bytes
        return sums


class Account:
    """The totals of one phase or collective. Entering it takes a fraction of a microsecond."""

    def __init__(self, clock: Clock, phase: str, collective: str) -> None:
        self._clock, self.phase, self.collective = clock, phase, collective
        self.seconds, self.entries, self.bytes = 0.0, 0, 0

    def __enter__(self) -> None:
        clock = self._clock
        if get_ident() == clock.thread:
            now = perf_counter()
            clock.open[-1][0].seconds += now - clock.since
            clock.since = now
            clock.open.append((self, now))
            self.entries += 1

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        clock = self._clock
        if get_ident() == clock.thread:
            now = perf_counter()
            self.seconds += now - clock.since
            clock.since = now
            _, start = clock.open.pop()
            if clock.spans is not None:
                name = self.collective if self.phase != WAIT else ""
                clock.mark(self.phase, name or self.phase, start)
