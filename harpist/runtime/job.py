"""What a plugin works with: the collectives, its state, its steps and its random numbers."""

from __future__ import annotations

import numbers
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from harpist.collective import Table
from harpist.collective.agreement import digest
from harpist.collective.collectives import Collectives
from harpist.errors import UserError
from harpist.runtime import machine
from harpist.runtime.events import Listener, Note, Progress

if TYPE_CHECKING:
    from harpist.collective.transport import Transport
    from harpist.runtime.checkpoints import Checkpoints

_PROGRESS_SECONDS = 0.1


@dataclass(frozen=True)
class Snapshot:
    """For `job.state`: a `Table` that is costly to keep current, and so is made only when saved.

    On resume, `take` tells which ids this worker holds, and `restore` gets their saved rows.
    """

    take: Callable[[], Table]
    restore: Callable[[Table], None]


class Job(Collectives):
    """One worker's handle on a running job. Harpist makes it; a plugin is given it."""

    def __init__(
        self, transport: Transport, listener: Listener, seed: int = 0, threads: int = 1
    ) -> None:
        super().__init__(transport, threads)
        self.seed = seed
        self._listener = listener
        self._checkpoints: Checkpoints | None = None
        self._history: list[dict[str, Any]] = []
        self._notes: list[str] = []
        self._told: set[str] = set()
        self._shown: list[Any] = []
        self._loops = 0  # How many outermost loops of steps have begun.
        self._steps: list[int] = []  # The step of each loop that is under way.
        self._step_began = 0.0
        self._shuffles = 0  # Within this step.
        self._progress_due = 0.0

    def state(self, **initial: Any) -> Any:
        """A namespace whose attributes are saved in checkpoints, and restored here on resume.

        A `Table` is sharded, and comes back with the saved partitions for the ids that it holds
        now. Anything else must be the same on every worker.
        """
        from harpist.runtime.sameness import require_same

        require_same(self, initial, "job.state")
        state = SimpleNamespace(**initial)
        if self._checkpoints:
            self._checkpoints.track(state)
        return state

    def steps(self, count: int, label: str = "steps") -> Iterator[int]:
        """Like `range(count)`, with progress and checkpoints. On resume it starts where it was."""
        checkpoints = None if self._steps else self._checkpoints
        self._loops += not self._steps
        if is_first_loop := not self._steps and self._loops == 1:
            machine.return_freed_memory()
        first = checkpoints.first_step(self._loops, count) if checkpoints else 0
        self._step_began = self._step_began if self._steps else time.perf_counter()
        self._steps.append(first)
        try:
            for step in range(first, count):
                self._steps[-1], self._shuffles = step, 0
                yield step
                if len(self._steps) == 1:
                    self._show_progress(label, step + 1, count, self._history[-1:])
                    self._clock.mark("step", f"{label} {step + 1}", self._step_began)
                    self._step_began = time.perf_counter()
                if checkpoints:
                    checkpoints.after_step(self._loops, step + 1, count)
        finally:
            self._steps.pop()
            self._shuffles = 0
            if is_first_loop:
                machine.return_freed_memory()

    def report(self, **values: float) -> None:
        """Add the master's values to this step's row of `result.history`."""
        for name, value in values.items():
            if not isinstance(value, numbers.Real | np.bool_) and np.shape(value) != ():
                raise TypeError(f"job.report takes numbers, but {name} is {type(value).__name__}")
        place = {"step": self._steps[0] + 1} if self._steps else {}
        place |= {"loop": self._loops} if self._steps and self._loops > 1 else {}
        last = self._history[-1] if self._history else {}
        if not place or place != {key: last[key] for key in ("step", "loop") if key in last}:
            self._history.append(place)
        self._history[-1] |= {name: np.asarray(value).item() for name, value in values.items()}

    def random(self, *keys: int | str) -> np.random.Generator:
        """A generator that depends only on the seed, the current step and the keys."""
        plain = [key if isinstance(key, str) else int(key) for key in keys]
        return np.random.default_rng([self.seed, digest(repr([self._loops, self._steps, plain]))])

    def shuffle(self, rows: Any) -> Any:
        """Rows dealt to the workers at random, and evenly.

        Takes an array, a sparse matrix, a list, a `Dense` or `Sparse`, or a tuple of those
        whose rows stay together.
        """
        self._shuffles += 1
        return self._shuffle(rows, self.random("shuffle", self._shuffles, self.rank))

    def require_memory(self, size: float, purpose: str, advice: str) -> None:
        """Refuse to go on unless each machine has the bytes free that its workers say they need."""
        needs = self.allgather((os.uname().nodename, size, machine.free_memory()))
        for host in dict.fromkeys(host for host, _, _ in needs):
            _, sizes, frees = zip(*(need for need in needs if need[0] == host), strict=True)
            if sum(sizes) > min(frees):
                raise UserError(
                    f"{purpose} needs about {sum(sizes) / 1e9:,.1f} GB on {host}, "
                    f"which has {min(frees) / 1e9:,.1f} GB free. {advice}"
                )

    def note(self, text: str) -> None:
        """Tell the user the master's text on standard error, and keep it in the result."""
        if self._tell(text):
            self._notes.append(text)

    def show(self, value: Any) -> None:
        """Have the command print the master's text or `Frame`, in place of the files' preview."""
        self._shown.append(value)

    def _tell(self, text: str) -> bool:
        """Whether this is the master, and the text is news."""
        is_news = self.rank == 0 and text not in self._told
        if is_news:
            self._told.add(text)
            self._listener(Note(text))
        return is_news

    def _show_progress(
        self, label: str, done: int, total: int, rows: list[dict[str, Any]] | None = None
    ) -> None:
        now = time.monotonic()
        if label == "reading" and self._steps:
            return
        if self.rank == 0 and (now >= self._progress_due or done == total):
            self._progress_due = now + _PROGRESS_SECONDS
            values = {
                k: v for row in rows or () for k, v in row.items() if k not in ("step", "loop")
            }
            self._listener(Progress(label, done, total, values))
