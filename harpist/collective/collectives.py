"""The calls that every worker makes together."""

from __future__ import annotations

import copy
import secrets
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from harpist.clock import WAIT
from harpist.collective import aggregate as aggregates
from harpist.collective import reduction, rotation, routing, rows
from harpist.collective.aggregate import Aggregate
from harpist.collective.agreement import Gate, together
from harpist.collective.bundle import Bundle, merge, repeated, union
from harpist.collective.combiners import Combiner, Value
from harpist.collective.deadlock import Lookout
from harpist.collective.mailbox import Mailbox
from harpist.collective.rotation import Rings
from harpist.collective.running_sum import RunningSum
from harpist.collective.table import Partition, Table, as_ids
from harpist.errors import CollectiveError, counted, listing
from harpist.tasks import mapped

if TYPE_CHECKING:
    from harpist.collective.transport import Communicator

Rotated = TypeVar("Rotated")
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MAX_SPLITS = 256  # Each takes two of the communicators that MPI has about 2,000 of.


class Collectives:
    """The calls that all workers make together. Only `rotation` changes its argument.

    A `Job` has them all, and `job.split` gives them for a group of its workers.

    Attributes:
        rank: This worker's number, from 0.
        size: The number of workers.
        threads: How many threads this worker may use.
    """

    def __init__(self, gate: Gate, threads: int) -> None:
        self._gate, self._transport = gate, gate.transport
        self.rank, self.size, self.threads = gate.transport.rank, gate.transport.size, threads
        self._router, self._rotating = routing.Router(gate), False
        self._groups: dict[tuple[int, ...], Collectives] = {}  # By all workers' colours.

    @property
    def comm(self) -> Communicator:
        """The mpi4py communicator of these workers."""
        return self._transport.comm

    def barrier(self) -> None:
        """Wait for all workers."""
        self._gate.sums("barrier")

    def allreduce(self, table: Value, combiner: Combiner | None = None) -> Value:
        """Combine everyone's tables or values, and give the result to all.

        Args:
            table: A `Table`, or else an array, a number or a tuple of those.
            combiner: As for `Table`. The default is a table's own, and otherwise "sum".

        Returns:
            A table of the union of the ids, or a value of the form given. A sum of whole numbers
            is exact, or raises `CollectiveError` if it does not fit in an array's type.
        """
        return reduction.allreduce(self._gate, table, combiner)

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
        with self._gate.timed("reduce"):
            return reduction.reduce(self._gate, table, combiner, self._checked(root))

    def reduce_scatter(self, array: ArrayLike) -> np.ndarray:
        """Sum everyone's arrays, and give each worker a block of the sum's rows.

        Args:
            array: Numbers, of the same shape on every worker.

        Returns:
            This worker's block, which is `np.array_split(total, size)[rank]`.
        """
        with self._gate.timed("reduce_scatter"):
            return reduction.reduce_scatter(self._gate, np.asarray(array))

    def scan(self, value: Value) -> Value:
        """Sum the values of the workers before this one, as for the place of its first row.

        Args:
            value: An array, a number or a tuple of those.

        Returns:
            A value of the form given. On worker 0 it is zero.
        """
        with self._gate.timed("scan"):
            return reduction.scan(self._gate, value)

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

    def gather(self, value: Value, root: int = 0) -> list[Value] | None:
        """Give everyone's values to one worker.

        Args:
            value: Anything that can be pickled.
            root: The rank that gets them.

        Returns:
            On the root, a list of them in rank order. Elsewhere, None.
        """
        with self._gate.call(f"gather to worker {root}"):
            return self._transport.gather(value, self._checked(root))

    def scatter(self, values: Sequence[Value] | None, root: int = 0) -> Value:
        """Give each worker its own item of one worker's list.

        Args:
            values: On the root, an item for each rank. The other workers' are not used.
            root: The rank that has them.

        Returns:
            This worker's item.
        """
        with self._gate.call(f"scatter from worker {root}"):
            is_root = self.rank == self._checked(root)
            with together(self._transport):
                items = _one_for_each(values, self.size) if is_root else {}
            if not is_root:
                return self._transport.start({}, [root]).wait()[root]
            mine = items.pop(root)
            self._transport.start(items, []).wait()
            return mine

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

    def regroup_rows(
        self,
        keys: ArrayLike,
        *arrays: Value,
        owner: Callable[[np.ndarray], ArrayLike] | None = None,
    ) -> tuple[Value, ...]:
        """Send each row to the worker that owns its key, without combining any.

        Args:
            keys: A whole number or a text for each row.
            *arrays: Arrays, sparse matrices, lists, `Dense` or `Sparse`, with a row for each key.
            owner: A function from an array of keys to their ranks. The default is `key % size`,
                and for texts a hash.

        Returns:
            The keys that this worker owns, and then their rows of each array. The rows are in the
            order of their senders' ranks, and each sender's keep their order.
        """
        with self._gate.call(f"regroup_rows of {counted(len(arrays), 'array')}"):
            return rows.regroup_rows(self._transport, (keys, *arrays), owner)

    def sort_rows(self, keys: ArrayLike, *arrays: Value) -> tuple[Value, ...]:
        """Sort everyone's rows by their keys, and share them out evenly in that order.

        Args:
            keys: A number, a text or a date for each row. NaN comes last.
            *arrays: Arrays, sparse matrices, lists, `Dense` or `Sparse`, with a row for each key.

        Returns:
            This worker's run of the sorted keys, cut as by `np.array_split`, and then their rows of
            each array. Equal keys are in the order of their senders' ranks, and each sender's keep
            their order.
        """
        with self._gate.call(f"sort_rows of {counted(len(arrays), 'array')}"):
            return rows.sort_rows(self._transport, (keys, *arrays))

    def push(self, updates: Table, into: Table) -> Table:
        """Send updates to whichever workers hold their ids.

        Args:
            updates: Partitions for ids that some worker's `into` holds.
            into: This worker's part of the table to update.

        Returns:
            A copy of `into`, with everyone's updates combined in by its combiner.
        """
        _require_tables("push", updates, into)
        with self._gate.timed("push"):
            held = into.bundle()
            arrived = self._router.deliver(
                "push", updates.bundle(), held.ids, into.combiner, routing.check_push
            )
            with together(self._transport):
                return into.like(merge([held.copy(), arrived], into.combiner))

    def pull(self, ids: ArrayLike, source: Table, *, default: Value = ...) -> Table:
        """Fetch partitions from whichever workers hold them.

        Args:
            ids: The ids that this worker wants. No two workers may hold the same one.
            source: This worker's part of the table.
            default: The partition for an id that nobody holds, which is otherwise an error. A
                number fills a row, if the partitions of `source` have one shape.

        Returns:
            A table of copies of those partitions.
        """
        _require_tables("pull", source)
        with self._gate.timed("pull"):
            wanted = union([as_ids(ids)])
            held, check = source.bundle(), routing.check_pull
            if default is ...:
                return source.like(self._router.deliver("pull", held, wanted, "sum", check))
            call, check = "pull with a default", routing.check_single_holders
            found = self._router.deliver(call, held, wanted, "sum", check)
            return source.like(routing.completed(self._transport, found, wanted, held, default))

    def join(self, moving: Table, static: Table) -> Table:
        """Send partitions to every worker that holds their ids in another table.

        Args:
            moving: The partitions to send.
            static: The table whose ids this worker wants.

        Returns:
            Everyone's partitions of `moving` for those ids, combined.
        """
        _require_tables("join", moving, static)
        with self._gate.timed("join"):
            return moving.like(
                self._router.deliver("join", moving.bundle(), static.ids, moving.combiner, None)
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
        is_table = isinstance(table, Table)
        route = None if to is None else repr(targets := np.asarray(to).tolist())
        with self._gate.timed("rotate", WAIT):
            if not self._gate.meet("rotate" if is_table else "rotate of a value", route):
                raise CollectiveError("rotate: `to` must be the same on every worker")
            source, target = (self.rank - 1) % self.size, (self.rank + 1) % self.size
            if to is not None:
                if not isinstance(targets, list) or sorted(targets) != [*range(self.size)]:
                    raise CollectiveError(
                        f"rotate: {targets} is no permutation of the ranks 0 to {self.size - 1}"
                    )
                source, target = targets.index(self.rank), targets[self.rank]
            sent: Value = table.bundle().as_pair() if is_table else (table,)  # type: ignore[attr-defined]
            if source == self.rank:
                arrived = copy.deepcopy(sent)
            else:
                arrived = self._transport.pass_on(sent, target, source)
            return table.like(Bundle.of_pair(arrived)) if is_table else arrived[0]  # type: ignore[attr-defined]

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
        with self._gate.timed("rotation", WAIT):
            are_even = self._gate.meet("rotation", len(table), (len(table), not len(table)))
            if self._rotating:
                raise CollectiveError("a rotation cannot start inside another")
            (hops, empty), rings = self._gate.facts, self._rings if are_even else None
        self._rotating = True
        if empty:
            self._gate.refusal = "a collective inside a rotation needs a partition on every worker"
        try:
            yield from rotation.lap(self._transport, table, int(hops), rings)
        except GeneratorExit:
            self._gate.refusal = "a rotation was left before the end of its lap"
            raise
        self._rotating, self._gate.refusal = False, ""

    @cached_property
    def _rings(self) -> Rings | None:
        """This worker's place in a rotation in two levels, if the hosts allow one."""
        return Rings.of(self._transport.hosts, self.rank)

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

    def map(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        """Apply a function to items on this worker's threads. No other worker takes part.

        Args:
            function: It runs in parallel only while it releases the GIL, as kernels and most of
                NumPy do. It must not call a collective.
            items: Any number of them. They are taken from the iterable as threads become free.

        Returns:
            The results, in the order of the items.
        """
        return mapped(function, items, self.threads)

    def split(self, colour: Hashable) -> Collectives:
        """Divide the workers into groups, each with collectives of its own.

        Args:
            colour: A number, a text or a tuple of those. Workers with equal ones form a group.

        Returns:
            The collectives of this worker's group, in which its workers keep their order and are
            numbered from 0. They last as long as the job.
        """
        with self._gate.call("split"):
            everyone = self._transport.allgather((colour, secrets.randbits(63)))
            firsts: dict[Hashable, int] = {}
            with together(self._transport):
                leaders = tuple(firsts.setdefault(c, rank) for rank, (c, _) in enumerate(everyone))
            if leaders not in self._groups:
                if len(self._groups) >= MAX_SPLITS:
                    raise CollectiveError(f"split: the limit is {MAX_SPLITS} different divisions")
                transport = self._transport.split(leader := leaders[self.rank])
                lookout = Lookout(transport, everyone[leader][1], self._gate.lookout)
                self._groups[leaders] = Collectives(Gate(transport, lookout), self.threads)
            return self._groups[leaders]

    def _checked(self, rank: int) -> int:
        """The rank as a Python integer, or an error if no worker has it."""
        if rank not in range(self.size):
            raise CollectiveError(f"there is no worker {rank}: the ranks are 0 to {self.size - 1}")
        return int(rank)


def _one_for_each(values: Sequence[Value] | None, workers: int) -> dict[int, Value]:
    """The items of `scatter` by rank, or an error that says what it takes."""
    if values is None or isinstance(values, str | Mapping) or not hasattr(values, "__len__"):
        raise CollectiveError(f"scatter takes a list on the root, not a {type(values).__name__}")
    if len(values) != workers:
        raise CollectiveError(
            f"scatter needs an item for each of {workers} workers, not {len(values)}"
        )
    return dict(enumerate(values))


def _require_tables(call: str, *values: object) -> None:
    """Say what a collective takes, if it was given something else."""
    for value in values:
        if not isinstance(value, Table):
            raise CollectiveError(
                f"{call} takes a harpist.Table, not a {type(value).__name__}. Make one with "
                "Table.from_rows(ids, rows), or with Table() and add(id, data)."
            )
