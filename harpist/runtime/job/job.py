"""What a plugin works with: the collectives, its state, its steps and its random numbers."""

import operator
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from types import SimpleNamespace
from typing import SupportsFloat, TypeVar

import numpy as np

from harpist.collective import Table
from harpist.collective.agreement import Gate, digest
from harpist.collective.collectives import Collectives
from harpist.collective.rows import shuffle
from harpist.collective.transport import Transport
from harpist.errors import UserError
from harpist.io.data.frame import Frame
from harpist.runtime import limits, machine
from harpist.runtime.events import Listener
from harpist.runtime.job.log import RunLog
from harpist.runtime.job.sameness import require_same
from harpist.runtime.job.steps import StepLoop, Steps

Shuffled = TypeVar("Shuffled")


@dataclass(frozen=True)
class Snapshot:
    """For `job.state`: a `Table` that is costly to keep current, and so is made only when saved.

    Attributes:
        take: Makes the table. On resume, it tells which ids this worker holds.
        restore: On resume, is given a table of those ids' saved rows.
    """

    take: Callable[[], Table]
    restore: Callable[[Table], None]


class JobParts:
    """The machinery behind a `Job`, which the framework uses and plugins do not."""

    def __init__(self, transport: Transport, listener: Listener) -> None:
        self.gate, self.clock = Gate(transport), transport.clock
        self.clock.restart()  # A transport may serve several jobs in turn.
        self.log = RunLog(listener, is_master=transport.rank == 0)
        self.loop = StepLoop(self.clock, self.log)
        self.states: list[SimpleNamespace] = []  # Those that `job.state` has given out, in order.
        self.first_index: int | None = None  # Of the first input's columns, if that is LIBSVM.

    def show_reading(self, done: int, total: int) -> None:
        """Show how far a pass over an input is, unless it is part of a step."""
        if not self.loop.steps:
            self.log.progress("reading", done, total)


class Job(Collectives):
    """One worker's handle on a running job. Harpist makes it, and gives it to the plugin.

    Attributes:
        rank: This worker's number, from 0. Worker 0 is the master.
        size: The number of workers.
        threads: How many threads this worker may use.
        seed: The user's `--seed`.
    """

    def __init__(self, parts: JobParts, seed: int = 0, threads: int = 1) -> None:
        super().__init__(parts.gate, threads)
        self.seed = seed
        self.parts = parts  # For the framework. It is no part of the public API.

    def state(self, **initial: object) -> SimpleNamespace:
        """Declare values that checkpoints save, and that this call restores on resume.

        Args:
            **initial: The values of a fresh start. A `Table`, `Dense`, `Sparse`, `Snapshot`, or
                `Frame` with an order is this worker's part. Others must start the same everywhere.

        Returns:
            A namespace with the values as attributes, which the plugin goes on changing.
        """
        require_same(self, initial, "job.state")
        self.parts.states.append(state := SimpleNamespace(**initial))
        self.parts.loop.checkpoints.restore(len(self.parts.states) - 1, state)
        return state

    def steps(
        self, count: int, label: str = "steps", until: Callable[[], bool] | None = None
    ) -> Iterator[int]:
        """Count like `range`, showing progress and saving checkpoints between steps.

        Args:
            count: The number of steps, the same on every worker.
            label: What the progress bar calls them.
            until: Asked between steps, and must answer alike on every worker. If it is true, the
                loop ends. Unlike after a `break`, the result then keeps the state for `--resume`.

        Returns:
            The steps' numbers, from 0 or, on resume, from the first that was not saved.
        """
        return Steps(self.parts.loop, operator.index(count), label, until)

    def report(self, **values: SupportsFloat) -> None:
        """Add the master's numbers to this step's row of `result.history`.

        Args:
            **values: Numbers by name. Inside `steps`, Harpist itself sets `step` and `loop`.
        """
        self.parts.loop.report(values)

    def random(self, *keys: int | str) -> np.random.Generator:
        """Make random numbers that a resumed job would draw too.

        Args:
            *keys: Tell one use from another. Pass `job.rank` for numbers that differ by worker.

        Returns:
            A generator that depends only on the seed, the current step and the keys.
        """
        loop, plain = self.parts.loop, [key if isinstance(key, str) else int(key) for key in keys]
        return np.random.default_rng([self.seed, digest(repr([loop.loops, loop.steps, plain]))])

    def shuffle(self, rows: Shuffled) -> Shuffled:
        """Deal everyone's rows to the workers evenly and at random.

        Args:
            rows: An array, a sparse matrix, a list, a `Dense` or a `Sparse`, or a tuple of those
                whose rows stay together.

        Returns:
            This worker's new rows, in the same form.
        """
        self.parts.loop.shuffles += 1
        random = self.random("shuffle", self.parts.loop.shuffles, self.rank)
        with self.parts.gate.call("shuffle"):
            return shuffle(self.parts.gate.transport, rows, random)

    def require_memory(self, size: float, purpose: str, advice: str) -> None:
        """Raise `UserError` unless each machine has the memory that its workers are about to take.

        Args:
            size: The bytes that this worker needs.
            purpose: What needs them, as the start of the message.
            advice: What the user can do, as its end.
        """
        mine = os.uname().nodename, size, machine.free_memory(), limits.process_room()
        everyone = self.allgather((*mine, limits.ulimit_advice()))
        for host, needs in groupby(sorted(everyone), operator.itemgetter(0)):
            _, sizes, frees, *_ = zip(*needs, strict=True)
            if sum(sizes) > min(frees):
                raise UserError(
                    f"{purpose} needs about {sum(sizes) / 1e9:,.1f} GB on {host}, "
                    f"which has {min(frees) / 1e9:,.1f} GB free. {advice}"
                )
        for _, need, _, room, of_ulimit in everyone:
            if need > room:
                raise UserError(
                    f"{purpose} needs about {need / 1e9:,.2f} GB of memory in one worker, "
                    f"which has {room / 1e9:,.2f} GB left. {of_ulimit} {advice}"
                )

    def note(self, text: str) -> None:
        """Tell the user something on standard error, and keep it in `result.notes`.

        Args:
            text: A sentence or two. Only the master's counts, and only the first time.
        """
        self.parts.log.note(text)

    def show(self, value: str | Frame) -> None:
        """Choose what the command prints at the end, in place of a preview of the files.

        Args:
            value: The master's text or table. Each call adds to what was shown before.
        """
        self.parts.log.shown.append(value)
