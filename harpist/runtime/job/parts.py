"""The machinery behind a `Job`, which the framework uses and plugins do not."""

from __future__ import annotations

from typing import TYPE_CHECKING

from harpist.collective.agreement import Gate
from harpist.runtime.events import Listener
from harpist.runtime.job.log import RunLog
from harpist.runtime.job.state import States
from harpist.runtime.job.steps import StepLoop

if TYPE_CHECKING:
    from harpist.collective.transport import Transport


class JobParts:
    """One worker's gate to the collectives, clock, log, loop of steps and states."""

    def __init__(self, transport: Transport, listener: Listener) -> None:
        self.gate, self.clock = Gate(transport), transport.clock
        self.clock.restart()  # A transport may serve several jobs in turn.
        self.log = RunLog(listener, is_master=transport.rank == 0)
        self.loop = StepLoop(self.clock, self.log)
        self.states = States()
        self.first_index: int | None = None  # Of the first input's columns, if that is LIBSVM.

    def show_reading(self, done: int, total: int) -> None:
        """Show how far a pass over an input is, unless it is part of a step."""
        if not self.loop.steps:
            self.log.progress("reading", done, total)
