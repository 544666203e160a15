"""The pipelined rotation: every partition visits every worker, and comes home."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from harpist.clock import WAIT
from harpist.collective.bundle import EMPTY, Bundle
from harpist.collective.table import Partition, Table

if TYPE_CHECKING:
    from harpist.collective.transport import Transfer, Transport


def lap(transport: Transport, table: Table, hops: int) -> Iterator[Partition]:
    """Yield `hops` partitions, as many as all workers hold together.

    The table is emptied meanwhile, so that a partition's memory is freed once it has left.
    """
    block, queue = table.block, deque(table)
    table.hold(EMPTY)
    if transport.size == 1:
        yield from queue
    else:
        yield from _circulate(transport, queue, hops)
    for partition in queue:
        table[partition.id] = partition.data
    if block is not None:
        _restore_block(table, block)


def _circulate(transport: Transport, queue: deque[Partition], hops: int) -> Iterator[Partition]:
    """Yield the head of the queue at each hop. All workers' queues form one moving ring."""
    from harpist.collective.transport import ROTATION

    before, after = (transport.rank - 1) % transport.size, (transport.rank + 1) % transport.size
    # A worker with nothing of its own is no place in the ring: it hands on what it just got.
    sources = [before] if queue else []
    transfer = transport.start({}, [], ROTATION)

    def receive(arriving: Transfer) -> None:
        queue.extend(Partition(*pair) for pair in arriving.wait().values())

    for _ in range(hops):
        if not queue:
            with transport.clock.phase(WAIT, "rotation"):
                receive(transfer)
                if not sources:
                    receive(transport.start({}, [before], ROTATION))
        with transport.in_background(transfer):
            yield queue[0]
        with transport.clock.phase(WAIT, "rotation"):
            receive(transfer)
            # As a plain pair, which is much quicker to describe than an instance of a class.
            transfer = transport.start(
                {after: (queue[0].id, queue.popleft().data)}, sources, ROTATION
            )
    with transport.clock.phase(WAIT, "rotation"):
        receive(transfer)


def _restore_block(table: Table, block: Bundle) -> None:
    """Write the partitions back into the rows that they came from, if they still fit."""
    rows = np.asarray(block.data)
    values = [np.asarray(partition.data) for partition in table]
    fits = all((value.shape, value.dtype) == (rows.shape[1:], rows.dtype) for value in values)
    if fits and rows.flags.writeable:
        for row, value in enumerate(values):
            rows[row] = value
        table.hold(block)
