"""The calls that every worker makes together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from harpist.clock import Clock
from harpist.collective import aggregate as aggregates
from harpist.collective import reduction, rotation, routing
from harpist.collective.aggregate import Aggregate
from harpist.collective.agreement import digest, meet, together
from harpist.collective.bundle import repeated
from harpist.collective.combiners import Combiner
from harpist.collective.mailbox import Mailbox
from harpist.collective.running_sum import RunningSum
from harpist.collective.shuffle import shuffle
from harpist.collective.table import Partition, Table, as_ids
from harpist.errors import CollectiveError, listing

if TYPE_CHECKING:
    from harpist.collective.transport import Transport


class Collectives:
    """A call returns its result and, `rotation` apart, leaves its arguments unchanged."""

    def __init__(self, transport: Transport, threads: int) -> None:
        self.rank, self.size, self.threads = transport.rank, transport.size, threads
        self._transport = transport
        self._clock = transport.clock = Clock()
        self._rotating = False
        self._refusal = ""  # Why no collective may be called now.

    @property
    def comm(self) -> Any:
        """The mpi4py communicator of these workers."""
        return self._transport.comm

    def barrier(self) -> None:
        """Wait for all workers."""
        with self._call("barrier"):
            pass

    def allreduce(self, table: Any, combiner: Combiner = "sum") -> Any:
        """Everywhere: the union of ids, combined.

        Arrays, numbers and tuples of them work too, by `combiner`; a table brings its own.
        """
        with self._call(label="allreduce"):
            return reduction.reduce(self._transport, table, combiner, None)

    def reduce(self, table: Any, root: int = 0, combiner: Combiner = "sum") -> Any:
        """What `allreduce` gives, on the root alone. The others get None."""
        with self._call(label="reduce"):
            return reduction.reduce(self._transport, table, combiner, self._checked(root))

    def broadcast(self, value: Any, root: int = 0) -> Any:
        """The root's value."""
        with self._call(f"broadcast from worker {root}"):
            return self._transport.broadcast(value, self._checked(root))

    def allgather(self, table: Any) -> Any:
        """Everywhere: all partitions. For any other value, a list of each worker's."""
        if not isinstance(table, Table):
            with self._call("allgather of a value"):
                return self._transport.allgather(table)
        with self._call("allgather of a table"):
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

        with self._call("regroup"):
            bundle = routing.regroup(self._transport, table._bundle(), table.combiner, owners)
            return table._like(bundle)

    def push(self, updates: Table, into: Table) -> Table:
        """`into`, with everyone's updates combined in by its combiner, wherever each id lives."""
        with self._call("push"):
            held = into._bundle()
            arrived = routing.deliver(
                self._transport, updates._bundle(), held.ids, into.combiner, routing.check_push
            )
            with together(self._transport):
                return into._merged([held.copy(), arrived])

    def pull(self, ids: ArrayLike, source: Table) -> Table:
        """Copies of these ids' partitions, from the one worker that holds each."""
        with self._call("pull"):
            wanted = np.unique(as_ids(ids))
            return source._like(
                routing.deliver(
                    self._transport, source._bundle(), wanted, "sum", routing.check_pull
                )
            )

    def join(self, moving: Table, static: Table) -> Table:
        """The partitions of everyone's `moving` whose ids this worker's `static` holds."""
        with self._call("join"):
            bundle = moving._bundle()
            return moving._like(
                routing.deliver(self._transport, bundle, static.ids, moving.combiner, None)
            )

    def exchange(self, outgoing: Mapping[int, Any]) -> dict[int, Any]:
        """Send `outgoing[rank]` to each rank. Returns what came, by sender, in rank order."""
        with self._call("exchange"):
            return self._transport.alltoall({self._checked(r): v for r, v in outgoing.items()})

    def rotate(self, table: Table, to: Sequence[int] | None = None) -> Table:
        """The previous rank's table. With `to`, worker r's table goes to worker `to[r]`."""
        ranks = list(range(self.size))
        targets = ranks[1:] + ranks[:1] if to is None else np.asarray(to).tolist()
        with self._call("rotate", [digest(repr(targets))]) as (routes, _):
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
        with self._call("rotation", [len(table)]) as (counts, _):
            if self._rotating:
                raise CollectiveError("a rotation cannot start inside another")
        self._rotating = True
        if not counts.all():
            self._refusal = "a collective inside a rotation needs a partition on every worker"
        try:
            yield from rotation.lap(self._transport, table, int(counts.sum()))
        except GeneratorExit:
            self._refusal = "a rotation was left before the end of its lap"
            raise
        self._rotating, self._refusal = False, ""

    def running_sum(self, mine: np.ndarray) -> RunningSum:
        """The sum of the workers' small arrays, which each may go on changing."""
        return RunningSum(self._transport, self.allreduce(mine))

    def mailbox(self) -> Mailbox:
        """For messages at any time.

        Call no other collective until it has been iterated to its end.
        """
        with self._call("mailbox"):
            return Mailbox(self._transport)

    def aggregate(self, aggregate: Aggregate, chunks: Iterable[Any]) -> Any:
        """Everywhere: `terminate` of the state that all workers' chunks accumulate to."""
        state = aggregates.accumulate(aggregate, chunks, self.threads)
        with self._call("aggregate"):
            state = aggregates.merge_workers(self._transport, aggregate, state)
        return aggregate.terminate(state)

    def _shuffle(self, rows: Any, random: np.random.Generator) -> Any:
        with self._call("shuffle"):
            return shuffle(self._transport, rows, random)

    @contextmanager
    def _call(self, name: str = "", facts: Iterable[int] = (), label: str = "") -> Iterator[Any]:
        """Time a collective and, given its name, meet the other workers in it."""
        if self._refusal:
            raise CollectiveError(self._refusal)
        with self._clock.phase("communicate", label or name.partition(" ")[0]):
            yield meet(self._transport, name, facts) if name else None

    def _checked(self, rank: int) -> int:
        if rank not in range(self.size):
            raise CollectiveError(f"there is no worker {rank}: the ranks are 0 to {self.size - 1}")
        return int(rank)
