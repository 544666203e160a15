"""Messages between any workers at any time, with an agreed end: Harp's events."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from harpist.clock import WAIT
from harpist.collective.combiners import Value
from harpist.errors import CollectiveError

if TYPE_CHECKING:
    from harpist.collective.transport import Sum, Transfer, Transport


class Mailbox:
    """Messages between any workers. Those from one worker to another keep their order.

    Iterating gives `(sender, value)` pairs until all workers are waiting and no message is on its
    way. Every worker must iterate to that end.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport, self._is_closed = transport, False
        self._sending: list[Transfer] = []
        self._receiving: deque[Transfer] = deque()
        self._arrived: deque[tuple[int, Value]] = deque()
        self._counts = np.zeros(2, np.int64)  # Sent, and handed over.

    def send(self, rank: int, value: Value) -> None:
        """Send a message, without waiting for it to arrive.

        Args:
            rank: The worker that gets it.
            value: Anything. Its arrays are not copied, so they must not change afterwards.
        """
        from harpist.collective.transport import MAIL

        if self._is_closed or rank not in range(self._transport.size):
            raise CollectiveError(
                "the mailbox has ended" if self._is_closed else f"there is no worker {rank}"
            )
        self._counts[0] += 1
        with self._transport.clock.phase("communicate", "mailbox"):
            if rank == self._transport.rank:
                self._arrived.append((rank, value))
            else:
                self._sending.append(self._transport.start({int(rank): value}, [], MAIL))

    def poll(self) -> list[tuple[int, Value]]:
        """Take the messages that have arrived, without waiting for more.

        Returns:
            `(sender, value)` pairs.
        """
        with self._transport.clock.phase("communicate", "mailbox"):
            self._move()
        arrived, self._arrived = list(self._arrived), deque()
        self._counts[1] += len(arrived)
        return arrived

    def __iter__(self) -> Iterator[tuple[int, Value]]:
        """Each message, until all workers are waiting here and none is on its way.

        Workers that are idle sum their counts. Two sums in a row that are equal and balanced prove
        that nothing was sent between them (Mattern's four counters).
        """
        from harpist.collective.transport import wait_until

        transport, tally, last = self._transport, None, None
        while not self._is_closed:
            with transport.clock.phase(WAIT, "mailbox"):
                if not self._move():
                    tally = tally or transport.start_sum(self._counts.copy())
                    wait_until(partial(self._has_news, tally))
            if self._arrived:
                self._counts[1] += 1
                yield self._arrived.popleft()
            elif tally:
                totals, tally = tally.wait().tolist(), None
                self._is_closed, last = totals == last and totals[0] == totals[1], totals
        for transfer in self._sending:
            transfer.wait()

    def _has_news(self, tally: Sum) -> bool:
        """Whether a message has come, or the workers' counts have been summed."""
        return self._move() or tally.is_done()

    def _move(self) -> bool:
        """Let transfers progress, and return whether a message is at hand."""
        from harpist.collective.transport import MAIL

        self._sending = [transfer for transfer in self._sending if not transfer.poll()]
        while (sender := self._transport.next_sender(MAIL)) is not None:
            self._receiving.append(self._transport.start({}, [sender], MAIL))
            self._receiving[-1].poll()  # This takes the message's frame.
        while self._receiving and self._receiving[0].poll():
            self._arrived.extend(self._receiving.popleft().wait().items())
        return bool(self._arrived)
