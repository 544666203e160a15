"""The pipelined rotation: every partition visits every worker, and comes home."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harpist.clock import WAIT
from harpist.collective.bundle import EMPTY, Bundle
from harpist.collective.table import Partition, Table

if TYPE_CHECKING:
    from harpist.collective.transport import Transfer, Transport


class Rings(NamedTuple):
    """A worker's place in the ring of its host's workers, and in the ring of the hosts."""

    hosts: int
    workers_a_host: int
    before: int  # The neighbours on this host.
    after: int
    remote_before: int  # Those on the previous and the next host, one place further round.
    remote_after: int

    @staticmethod
    def of(hosts: list[str], rank: int) -> Rings | None:
        """The place, or None unless several hosts have equally many workers, at least two."""
        members: dict[str, list[int]] = {}
        for worker, host in enumerate(hosts):
            members.setdefault(host, []).append(worker)
        grid = list(members.values())
        if len({*map(len, grid)}) > 1 or 1 in (len(grid), len(grid[0])):
            return None
        row, column = list(members).index(hosts[rank]), members[hosts[rank]].index(rank)
        steps = (0, -1), (0, 1), (-1, -1), (1, 1)
        neighbours = (grid[(row + r) % len(grid)][(column + c) % len(grid[0])] for r, c in steps)
        return Rings(len(grid), len(grid[0]), *neighbours)


def lap(transport: Transport, table: Table, hops: int, rings: Rings | None) -> Iterator[Partition]:
    """Yield `hops` partitions, as many as all workers hold together.

    With `rings`, every worker must hold equally many. The table is emptied meanwhile, so that a
    partition's memory is freed once it has left.
    """
    block, queue = table.block, deque(table)
    table.hold(EMPTY)
    if transport.size == 1:
        yield from queue
    elif rings and queue:
        yield from _in_two_levels(transport, queue, rings)
    else:
        yield from _in_one_ring(transport, queue, hops)
    for partition in queue:
        table[partition.id] = partition.data
    if block is not None:
        _restore_block(table, block)


def _in_one_ring(transport: Transport, queue: deque[Partition], hops: int) -> Iterator[Partition]:
    """Yield the head of the queue at each hop. All workers' queues form one moving ring."""
    from harpist.collective.transport import ROTATION

    before, after = (transport.rank - 1) % transport.size, (transport.rank + 1) % transport.size
    # A worker with nothing of its own is no place in the ring: it hands on what it just got.
    sources = [before] if queue else []
    transfer, waiting = transport.start({}, [], ROTATION), transport.clock.phase(WAIT, "rotation")
    for _ in range(hops):
        if not queue:
            with waiting:
                _receive(transfer, queue)
                if not sources:
                    _receive(transport.start({}, [before], ROTATION), queue)
        with transport.in_background(transfer):
            yield queue[0]
        with waiting:
            _receive(transfer, queue)
            transfer = transport.start({after: _pair(queue.popleft())}, sources, ROTATION)
    with waiting:
        _receive(transfer, queue)


def _in_two_levels(
    transport: Transport, queue: deque[Partition], rings: Rings
) -> Iterator[Partition]:
    """Take one partition of each worker round its host, while the one before crosses the network.

    A lap then waits for the network once for each host and own partition, not for each worker.
    """
    from harpist.collective.transport import ROTATION

    crossing, waiting = transport.start({}, [], ROTATION), transport.clock.phase(WAIT, "rotation")
    for _ in range(rings.hosts * len(queue)):
        if not queue:
            with waiting:
                _receive(crossing, queue)
        partition = queue.popleft()
        with transport.in_background(crossing):
            for _ in range(rings.workers_a_host - 1):
                yield partition
                with waiting:
                    pair = partition.id, partition.data
                    partition = Partition(
                        *transport.pass_on(pair, rings.after, rings.before, ROTATION)
                    )
                    del pair
            yield partition
        with waiting:
            _receive(crossing, queue)
            outgoing = {rings.remote_after: _pair(partition)}
            crossing = transport.start(outgoing, [rings.remote_before], ROTATION)
            del outgoing
    with waiting:
        _receive(crossing, queue)


def _pair(partition: Partition) -> tuple[int, object]:
    """A partition as a plain pair, which is much quicker to send than an instance of a class."""
    return partition.id, partition.data


def _receive(transfer: Transfer, queue: deque[Partition]) -> None:
    """Wait for a transfer's end, and queue whatever partition it brought."""
    for pair in transfer.wait().values():
        queue.append(Partition(*pair))


def _restore_block(table: Table, block: Bundle) -> None:
    """Write the partitions back into the rows that they came from, if they still fit."""
    rows = np.asarray(block.data)
    values = [np.asarray(partition.data) for partition in table]
    fits = all((value.shape, value.dtype) == (rows.shape[1:], rows.dtype) for value in values)
    if fits and rows.flags.writeable:
        for row, value in enumerate(values):
            rows[row] = value
        table.hold(block)
