"""The calls that every worker makes together."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from harpist.collective import aggregate as aggregates
from harpist.collective import reduction, rotation, routing
from harpist.collective.aggregate import Aggregate
from harpist.collective.agreement import Gate, digest, together
from harpist.collective.bundle import Bundle, merge, repeated
from harpist.collective.combiners import Combiner, Value
from harpist.collective.mailbox import Mailbox
from harpist.collective.running_sum import RunningSum
from harpist.collective.table import Partition, Table, as_ids
from harpist.errors import CollectiveError, listing

if TYPE_CHECKING:
    from harpist.collective.transport import Communicator

Rotated = TypeVar("Rotated")


class Collectives:
    """The calls that all workers make together. Only `rotation` changes its argument."""

    def __init__(self, gate: Gate, threads: int) -> None:
        self._gate, self._transport = gate, gate.transport
        self.rank, self.size, self.threads = gate.transport.rank, gate.transport.size, threads
        self._rotating = False

    @property
    def comm(self) -> Communicator:
        """The mpi4py communicator of these workers."""
        return self._transport.comm

    def barrier(self) -> None:
        """Wait for all workers."""
        with self._gate.call("barrier"):
            pass

    def allreduce(self, table: Value, combiner: Combiner | None = None) -> Value:
        """Combine everyone's tables or values, and give the result to all.

        Args:
            table: A `Table`, or else an array, a number or a tuple of those.
            combiner: As for `Table`. The default is a table's own, and otherwise "sum".

        Returns:
            A table of the union of the ids, or a value of the form given. A sum of whole numbers
            is exact, or raises `CollectiveError` if it does not fit in an array's type.
        """
        with self._gate.call(label="allreduce"):
            return reduction.reduce(self._transport, table, combiner, None)

    def reduce(self, table: Value, root: int = 0, combiner: Combiner | None = None) -> Value:
        """Combine everyone's tables or values on one worker.

        Args:
            table: As for `allreduce`.
            root: The rank that gets the result.
            combiner: As for `allreduce`.

        Returns:
            On the root, what `allreduce` would give. Elsewhere, None.
        """
        if isinstance(root, str) or callable(root):
            raise CollectiveError(f"reduce takes the root's rank first; write combiner={root!r}")
        with self._gate.call(label="reduce"):
            return reduction.reduce(self._transport, table, combiner, self._checked(root))

    def broadcast(self, value: Value, root: int = 0) -> Value:
        """Give one worker's value to all.

        Args:
            value: Anything that can be pickled. Only the root's is used.
            root: The rank that has it.

        Returns:
            The root's value.
        """
        with self._gate.call(f"broadcast from worker {root}"):
            return self._transport.broadcast(value, self._checked(root))

    def allgather(self, table: Value) -> Value:
        """Give everyone's tables or values to all, uncombined.

        Args:
            table: A `Table` whose ids no other worker holds, or any other value.

        Returns:
            A table of all partitions or, for other values, a list of them in rank order.
        """
        if not isinstance(table, Table):
            with self._gate.call("allgather of a value"):
                return self._transport.allgather(table)
        with self._gate.call("allgather of a table"):
            bundles = dict(enumerate(self._transport.allgather(table.bundle())))
            if len(doubled := repeated([bundle.ids for bundle in bundles.values()])):
                holders = [rank for rank, bundle in bundles.items() if doubled[0] in bundle.ids]
                raise CollectiveError(
                    f"allgather: workers {listing(holders)} all hold id {doubled[0]}; "
                    "allreduce would combine them"
                )
            return table.like(routing.merge_arrivals(self._transport, bundles, "sum"))

    def regroup(
        self, table: Table, owner: Callable[[np.ndarray], ArrayLike] | None = None
    ) -> Table:
        """Send each partition to the worker that owns its id, and combine it there.

        Args:
            table: This worker's partitions.
            owner: A function from an array of ids to their ranks. The default is `id % size`.

        Returns:
            The partitions that this worker owns.
        """

        def owners(ids: np.ndarray, size: int) -> np.ndarray:
            return ids % size if owner is None else np.asarray(owner(ids))

        _require_tables("regroup", table)
        with self._gate.call("regroup"):
            bundle = routing.regroup(self._transport, table.bundle(), table.combiner, owners)
            return table.like(bundle)

    def push(self, updates: Table, into: Table) -> Table:
        """Send updates to whichever workers hold their ids.

        Args:
            updates: Partitions for ids that some worker's `into` holds.
            into: This worker's part of the table to update.

        Returns:
            A copy of `into`, with everyone's updates combined in by its combiner.
        """
        _require_tables("push", updates, into)
        with self._gate.call("push"):
            held = into.bundle()
            arrived = routing.deliver(
                self._transport, updates.bundle(), held.ids, into.combiner, routing.check_push
            )
            with together(self._transport):
                return into.like(merge([held.copy(), arrived], into.combiner))

    def pull(self, ids: ArrayLike, source: Table) -> Table:
        """Fetch partitions from whichever workers hold them.

        Args:
            ids: The ids that this worker wants. Exactly one worker must hold each.
            source: This worker's part of the table.

        Returns:
            A table of copies of those partitions.
        """
        _require_tables("pull", source)
        with self._gate.call("pull"):
            wanted = np.unique(as_ids(ids))
            return source.like(
                routing.deliver(self._transport, source.bundle(), wanted, "sum", routing.check_pull)
            )

    def join(self, moving: Table, static: Table) -> Table:
        """Send partitions to every worker that holds their ids in another table.

        Args:
            moving: The partitions to send.
            static: The table whose ids this worker wants.

        Returns:
            Everyone's partitions of `moving` for those ids, combined.
        """
        _require_tables("join", moving, static)
        with self._gate.call("join"):
            bundle = moving.bundle()
            return moving.like(
                routing.deliver(self._transport, bundle, static.ids, moving.combiner, None)
            )

    def exchange(self, outgoing: Mapping[int, Value]) -> dict[int, Value]:
        """Send any values to any workers.

        Args:
            outgoing: A value for each rank that is to get one.

        Returns:
            What came for this worker, by sender, in rank order.
        """
        if not isinstance(outgoing, Mapping):
            raise CollectiveError(
                f"exchange takes a dict from ranks to values, not a {type(outgoing).__name__}"
            )
        with self._gate.call("exchange"):
            return self._transport.alltoall({self._checked(r): v for r, v in outgoing.items()})

    def rotate(self, table: Rotated, to: Sequence[int] | None = None) -> Rotated:
        """Pass a table or any other value to the next worker.

        Args:
            table: What this worker sends.
            to: A permutation of the ranks: worker r sends to `to[r]`. The default is a ring.

        Returns:
            What this worker received.
        """
        ranks = list(range(self.size))
        targets = ranks[1:] + ranks[:1] if to is None else np.asarray(to).tolist()
        name = "rotate" if isinstance(table, Table) else "rotate of a value"
        with self._gate.call(name, [digest(repr(targets))]) as (routes, _):
            if (routes != routes[0]).any():
                raise CollectiveError("rotate: `to` must be the same on every worker")
            if not isinstance(targets, list) or sorted(targets) != ranks:
                raise CollectiveError(f"rotate: {targets} is no permutation of the ranks {ranks}")
            source, target = targets.index(self.rank), targets[self.rank]
            sent: Value = table.bundle() if isinstance(table, Table) else table
            if source == self.rank:
                arrived: Value = sent.copy() if isinstance(sent, Bundle) else copy.deepcopy(sent)
            else:
                arrived = self._transport.start({target: sent}, [source]).wait()[source]
            return table.like(arrived) if isinstance(table, Table) else arrived  # type: ignore[return-value]

    def rotation(self, table: Table) -> Iterator[Partition]:
        """Run one lap, in which every partition visits every worker.

        One travels while the next is computed. The loop must run to its end.

        Args:
            table: This worker's partitions. It is empty during the lap, and has them back after.

        Returns:
            Each partition in turn. Change its `data` in place, or assign to it.
        """
        _require_tables("rotation", table)
        return self._lap(table)

    def _lap(self, table: Table) -> Iterator[Partition]:
        """Run a rotation, during which some calls are refused."""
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
        """Sum small arrays that the workers go on changing.

        Args:
            mine: This worker's term of the sum.

        Returns:
            The sum, with the calls that share later changes to it.
        """
        return RunningSum(self._transport, self.allreduce(np.asarray(mine)))

    def mailbox(self) -> Mailbox:
        """Open a mailbox, for messages at any time.

        Returns:
            The mailbox. Call no other collective until it has been iterated to its end.
        """
        with self._gate.call("mailbox"):
            return Mailbox(self._transport)

    def aggregate(self, aggregate: Aggregate, chunks: Iterable[Value]) -> Value:
        """Accumulate chunks on each worker's threads, and merge all the states.

        Args:
            aggregate: Says how to start, accumulate, merge and finish.
            chunks: This worker's.

        Returns:
            On every worker, what `terminate` makes of the merged state.
        """
        if missing := aggregates.missing_methods(aggregate):
            raise CollectiveError(
                "an aggregate has the methods init, accumulate, merge and terminate, but this "
                f"{type(aggregate).__name__} lacks {listing(missing)}"
            )
        state = aggregates.accumulate(aggregate, chunks, self.threads)
        with self._gate.call("aggregate"):
            state = aggregates.merge_workers(self._transport, aggregate, state)
        return aggregate.terminate(state)

    def _checked(self, rank: int) -> int:
        """The rank as a Python integer, or an error if no worker has it."""
        if rank not in range(self.size):
            raise CollectiveError(f"there is no worker {rank}: the ranks are 0 to {self.size - 1}")
        return int(rank)


def _require_tables(call: str, *values: object) -> None:
    """Say what a collective takes, if it was given something else."""
    for value in values:
        if not isinstance(value, Table):
            raise CollectiveError(
                f"{call} takes a harpist.Table, not a {type(value).__name__}. Make one with "
                "Table.from_rows(ids, rows), or with Table() and add(id, data)."
            )
