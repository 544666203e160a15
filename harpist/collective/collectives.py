"""The calls that every worker makes together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from harpist.collective import aggregate as aggregates
from harpist.collective import reduction, rotation, routing
from harpist.collective.aggregate import Aggregate
from harpist.collective.agreement import Gate, digest, together
from harpist.collective.bundle import repeated
from harpist.collective.combiners import Combiner
from harpist.collective.mailbox import Mailbox
from harpist.collective.running_sum import RunningSum
from harpist.collective.table import Partition, Table, as_ids
from harpist.errors import CollectiveError, listing

if TYPE_CHECKING:
    pass


class Collectives:
    """A call returns its result and, `rotation` apart, leaves its arguments unchanged."""

    def __init__(self, gate: Gate, threads: int) -> None:
        self._gate, self._transport = gate, gate.transport
        self.rank, self.size, self.threads = gate.transport.rank, gate.transport.size, threads
        self._rotating = False

    @property
    def comm(self) -> Any:
        """The mpi4py communicator of these workers."""
        return self._transport.comm

    def barrier(self) -> None:
        """Wait for all workers."""
        with self._gate.call("barrier"):
            pass

    def allreduce(self, table: Any, combiner: Combiner = "sum") -> Any:
        """Everywhere: the union of ids, combined.

        Arrays, numbers and tuples of them work too, by `combiner`; a table brings its own.
        """
        with self._gate.call(label="allreduce"):
            return reduction.reduce(self._transport, table, combiner, None)

    def reduce(self, table: Any, root: int = 0, combiner: Combiner = "sum") -> Any:
        """What `allreduce` gives, on the root alone. The others get None."""
        with self._gate.call(label="reduce"):
            return reduction.reduce(self._transport, table, combiner, self._checked(root))

    def broadcast(self, value: Any, root: int = 0) -> Any:
        """The root's value."""
        with self._gate.call(f"broadcast from worker {root}"):
            return self._transport.broadcast(value, self._checked(root))

    def allgather(self, table: Any) -> Any:
        """Everywhere: all partitions. For any other value, a list of each worker's."""
        if not isinstance(table, Table):
            with self._gate.call("allgather of a value"):
                return self._transport.allgather(table)
        with self._gate.call("allgather of a table"):
            bundles = dict(enumerate(self._transport.allgather(table._bundle())))
            if len(doubled := repeated([bundle.ids for bundle in bundles.values()])):
                holders = [rank for rank, bundle in bundles.items() if doubled[0] in bundle.ids]
                raise CollectiveError(
                    f"allgather: workers {listing(holders)} all hold id {doubled[0]}; "
                    "allreduce would combine them"
                )
            return table._like(routing.merge_arrivals(self._transport, bundles, "sum"))

    def regroup(self, table: Table, owner: Callable[[Any], ArrayLike] | None = None) -> Table:
        """The ids that this worker owns, combined: `id % size`, or by the ranks `owner(ids)`."""

        def owners(ids: np.ndarray, size: int) -> np.ndarray:
            return ids % size if owner is None else np.asarray(owner(ids))

        with self._gate.call("regroup"):
            bundle = routing.regroup(self._transport, table._bundle(), table.combiner, owners)
            return table._like(bundle)

    def push(self, updates: Table, into: Table) -> Table:
        """`into`, with everyone's updates combined in by its combiner, wherever each id lives."""
        with self._gate.call("push"):
            held = into._bundle()
            arrived = routing.deliver(
                self._transport, updates._bundle(), held.ids, into.combiner, routing.check_push
            )
            with together(self._transport):
                return into._merged([held.copy(), arrived])

    def pull(self, ids: ArrayLike, source: Table) -> Table:
        """Copies of these ids' partitions, from the one worker that holds each."""
        with self._gate.call("pull"):
            wanted = np.unique(as_ids(ids))
            return source._like(
                routing.deliver(
                    self._transport, source._bundle(), wanted, "sum", routing.check_pull
                )
            )

    def join(self, moving: Table, static: Table) -> Table:
        """The partitions of everyone's `moving` whose ids this worker's `static` holds."""
        with self._gate.call("join"):
            bundle = moving._bundle()
            return moving._like(
                routing.deliver(self._transport, bundle, static.ids, moving.combiner, None)
            )

    def exchange(self, outgoing: Mapping[int, Any]) -> dict[int, Any]:
        """Send `outgoing[rank]` to each rank. Returns what came, by sender, in rank order."""
        with self._gate.call("exchange"):
            return self._transport.alltoall({self._checked(r): v for r, v in outgoing.items()})

    def rotate(self, table: Table, to: Sequence[int] | None = None) -> Table:
        """The previous rank's table. With `to`, worker r's table goes to worker `to[r]`."""
        ranks = list(range(self.size))
        targets = ranks[1:] + ranks[:1] if to is None else np.asarray(to).tolist()
        with self._gate.call("rotate", [digest(repr(targets))]) as (routes, _):
            if (routes != routes[0]).any():
                raise CollectiveError("rotate: `to` must be the same on every worker")
            if not isinstance(targets, list) or sorted(targets) != ranks:
                raise CollectiveError(f"rotate: {targets} is no permutation of the ranks {ranks}")
            source = targets.index(self.rank)
            if source == self.rank:
                return table._like(table._bundle().copy())
            transfer = self._transport.start({targets[self.rank]: table._bundle()}, [source])
            return table._like(transfer.wait()[source])

    def rotation(self, table: Table) -> Iterator[Partition]:
        """One lap: yields every worker's partitions, one at a time, to be changed in place.

        One travels while the next is computed. Assign to `partition.data` to change its size.
        At the end each partition is back in its own worker's table.
        """
        with self._gate.call("rotation", [len(table)]) as (counts, _):
            if self._rotating:
                raise CollectiveError("a rotation cannot start inside another")
        self._rotating = True
        if not counts.all():
            self._gate.refusal = "a collective inside a rotation needs a partition on every worker"
        try:
            yield from rotation.lap(self._transport, table, int(counts.sum()))
        except GeneratorExit:
            self._gate.refusal = "a rotation was left before the end of its lap"
            raise
        self._rotating, self._gate.refusal = False, ""

    def running_sum(self, mine: np.ndarray) -> RunningSum:
        """The sum of the workers' small arrays, which each may go on changing."""
        return RunningSum(self._transport, self.allreduce(mine))

    def mailbox(self) -> Mailbox:
        """For messages at any time.

        Call no other collective until it has been iterated to its end.
        """
        with self._gate.call("mailbox"):
            return Mailbox(self._transport)

    def aggregate(self, aggregate: Aggregate, chunks: Iterable[Any]) -> Any:
        """Everywhere: `terminate` of the state that all workers' chunks accumulate to."""
        state = aggregates.accumulate(aggregate, chunks, self.threads)
        with self._gate.call("aggregate"):
            state = aggregates.merge_workers(self._transport, aggregate, state)
        return aggregate.terminate(state)

    def _checked(self, rank: int) -> int:
        if rank not in range(self.size):
            raise CollectiveError(f"there is no worker {rank}: the ranks are 0 to {self.size - 1}")
        return int(rank)
