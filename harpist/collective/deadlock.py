"""Finds workers that wait for one another in the collectives of different groups.

A meeting shows a mismatch only within its own group. So a worker that has waited long in one tells
its neighbour in each of its other groups. If that neighbour is waiting in a meeting that the first
has not reached, and has not itself reached the first's, neither can ever go on.
"""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, NamedTuple

from harpist.errors import CollectiveError
from harpist.stack import plugin_place

if TYPE_CHECKING:
    from harpist.collective.transport import Transfer, Transport


class _Notice(NamedTuple):
    """Where a worker is waiting, as it tells a neighbour in another group."""

    group: int
    meeting: int  # The number of the meeting that it is in,
    ours: int  # and of the last that it reached in the group that it shares with the neighbour.
    place: str


class Lookout:
    """Counts one group's meetings, and knows this worker's other groups."""

    def __init__(self, transport: Transport, name: int = 0, kin: Lookout | None = None) -> None:
        self.meetings = 0
        self._transport, self._name, self._told_at = transport, name, 0
        self._sending: list[Transfer] = []
        self.groups: dict[int, Lookout] = kin.groups if kin else {}  # By name, this one included.
        self.groups[name] = self

    def look(self) -> None:
        """During a long wait in this group's meeting, raise if it can never end."""
        if len(self.groups) == 1:
            return
        from harpist.collective.transport import NOTICE

        place = plugin_place(inspect.currentframe()) or "the end of the job"
        if self._told_at < self.meetings:
            self._told_at = self.meetings
            for other in (group for group in self.groups.values() if group is not self):
                other.tell(_Notice(self._name, self.meetings, other.meetings, place))
        while (sender := self._transport.next_sender(NOTICE)) is not None:
            notice: _Notice = self._transport.start({}, [sender], NOTICE).wait()[sender]
            theirs = self.groups.get(notice.group)
            if theirs and theirs.meetings < notice.meeting and notice.ours < self.meetings:
                raise CollectiveError(
                    "two workers wait for each other in the collectives of different groups: "
                    f"one at {place}, and one at {notice.place}"
                )

    def tell(self, notice: _Notice) -> None:
        """Send a notice to the next worker of this group."""
        from harpist.collective.transport import NOTICE

        neighbour = (self._transport.rank + 1) % self._transport.size
        self._sending = [transfer for transfer in self._sending if not transfer.poll()]
        if neighbour != self._transport.rank:
            self._sending.append(self._transport.start({neighbour: notice}, [], NOTICE))
            self._transport.has_strays = True
