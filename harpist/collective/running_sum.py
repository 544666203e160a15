"""Totals that every worker changes all the time, shared without waiting for one another."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harpist.clock import WAIT

if TYPE_CHECKING:
    from harpist.collective.transport import Sum, Transport


class RunningSum:
    """A sum that all workers change. They must call `exchange` and `settle` equally often.

    Attributes:
        local: The sum as this worker knows it. Change it in place.
    """

    def __init__(self, transport: Transport, total: np.ndarray) -> None:
        self.local = total
        self._transport, self._clock = transport, transport.clock
        self._shared = total.copy()  # `local`, less the changes that have not been sent.
        self._sent = np.zeros_like(total)
        self._arrival: Sum | None = None

    def exchange(self) -> None:
        """Send this worker's changes, and apply those that the others sent one call ago."""
        if self._transport.size > 1:
            with self._clock.phase(WAIT, "running_sum"):
                changes = self.local - self._shared
                arrival = self._transport.start_sum(changes)
                self._receive()
                self._sent, self._arrival, self._shared = changes, arrival, self.local.copy()

    def settle(self) -> None:
        """Apply all changes that were sent. Right after `exchange`, all workers then agree."""
        with self._clock.phase(WAIT, "running_sum"):
            self._receive()

    def _receive(self) -> None:
        """Apply the others' part of the changes that are on their way, if any are."""
        if self._arrival:
            others, self._arrival = self._arrival.wait() - self._sent, None
            self.local += others
            self._shared += others
