"""From a job's states to the content of a checkpoint, and back at any number of workers."""

from types import SimpleNamespace

import numpy as np

from harpist.collective import Table
from harpist.collective.bundle import Bundle, merge
from harpist.errors import UserError
from harpist.io.data.frame import Frame
from harpist.io.data.rows import Rows
from harpist.io.results.archive import Nested
from harpist.runtime.job import sameness
from harpist.runtime.job.job import Job, Snapshot
from harpist.runtime.job.sameness import by_key, is_sharded, row_keys


def content_of(job: Job) -> tuple[Nested, Nested]:
    """The job's states and history as they are now: what is shared, and this worker's own.

    Of each state, the shared file has the `values` that are the same everywhere, and the names of
    what the workers' files hold: `tables`, `rows` with ids, and each worker's `own` values.
    """
    shared, shard = [], []
    for state in job.parts.states:
        values = {k: v.take() if isinstance(v, Snapshot) else v for k, v in vars(state).items()}
        parts = {name: value for name, value in values.items() if is_sharded(value)}
        sameness.require_same(job, parts, "job.state")
        tables = sorted(name for name, value in parts.items() if isinstance(value, Table))
        others = sorted(parts.keys() - tables)
        counts = job.allreduce(tuple(_has_keys(parts[name]) for name in others)) if others else ()
        rows = [name for name, count in zip(others, counts, strict=True) if count == job.size]
        own = sorted({*sameness.differences(job, values), *others}.difference(rows))
        for name in tables:
            sameness.require_disjoint(job, name, values[name].ids)
            values[name] = _packed(values[name].bundle())
        shard.append({name: values.pop(name) for name in (*tables, *rows, *own) if name in values})
        shared.append({"values": values, "tables": tables, "rows": rows, "own": own})
    return {"states": shared, "history": job.parts.log.history}, shard


class SavedStates:
    """The states of a checkpoint, to be restored one by one as the plugin declares them."""

    def __init__(self, job: Job, workers: int, shared: Nested, *shards: Nested) -> None:
        self._job, self._shards, self._is_dealt_alike = job, shards, workers == job.size
        self._states, self.history = shared["states"], shared["history"]
        own = [name for state in self._states for name in state["own"]]
        if own and workers != job.size:
            raise UserError(
                f"cannot resume on {job.size} workers: {own[0]!r} in job.state differed between "
                f"the {workers} that saved it, so resume with -n {workers}. A Table or "
                "Dense(values, row_ids) in the state can be restored on any number."
            )

    def restore(self, index: int, state: SimpleNamespace) -> None:
        """Fill the job's state with this number, if it had been declared by the checkpoint."""
        if index >= len(self._states):
            return
        saved, declared, values = self._states[index], dict(vars(state)), vars(state)
        shards = [shard[index] for shard in self._shards]
        values.clear()
        values.update(saved["values"])
        for name in saved["tables"]:
            bundles = [_unpacked(*shard.pop(name)) for shard in shards]
            if isinstance(value := declared.get(name), Snapshot):
                value.restore(self._dealt_table(bundles, value.take()))
                values[name] = value
            else:
                table = value if isinstance(value, Table) else Table()
                values[name] = self._dealt_table(bundles, table)
        for name in saved["rows"]:
            values[name] = self._dealt_rows([s.pop(name) for s in shards], declared.get(name))
        values.update({n: shards[0].pop(n) for n in saved["own"] if n in shards[0]})

    def _dealt_table(self, saved: list[Bundle], declared: Table) -> Table:
        """This worker's saved partitions."""
        job, moving = self._job, declared.like(merge(saved, "sum"))
        if all(job.allgather(len(saved) == 1 and np.array_equal(moving.ids, declared.ids))):
            return moving
        owners = self._owners(moving.ids, declared.ids)
        return job.regroup(moving, lambda _: owners)

    def _dealt_rows(self, saved: list[Nested], declared: object) -> Nested:
        """This worker's saved rows, in the order of those that it declares."""
        job = self._job
        if self._is_dealt_alike:
            return saved[0]
        wanted = row_keys(declared) if isinstance(declared, Frame | Rows) else np.empty(0, np.int64)
        nothing = job.broadcast(saved[0][:0] if job.rank == 0 else None)
        moving = nothing.concatenate(saved or [nothing])
        keys, places = np.unique(row_keys(moving), return_inverse=True)
        owners = self._owners(keys, wanted)[places]
        mine = by_key(job.regroup_rows(owners, moving)[1])
        if np.array_equal(row_keys(mine), np.sort(wanted)):
            mine = mine[np.argsort(np.argsort(wanted, kind="stable"))]
        if hasattr(nothing, "is_transposed"):
            mine.is_transposed = nothing.is_transposed
        return mine

    def _owners(self, saved: np.ndarray, declared: np.ndarray) -> np.ndarray:
        """For each ascending saved id, the worker that declares it now, or else `id % size`."""
        job = self._job
        claims = job.join(
            Table.from_rows(declared, np.full(len(declared), job.rank), "min"),
            Table.from_rows(saved, np.zeros(len(saved), np.int8)),
        )
        owners = saved % job.size
        owners[np.searchsorted(saved, claims.ids)] = claims.rows
        return owners


def _has_keys(value: object) -> bool:
    """Whether a value is rows that can find their worker by an id."""
    return isinstance(value, Frame) or (isinstance(value, Rows) and value.is_numbered)


def _packed(bundle: Bundle) -> tuple[int | np.ndarray, Nested]:
    """A table's ids and data. Consecutive ids are stored as the first of them."""
    is_run = len(bundle) and int(bundle.ids[-1]) - int(bundle.ids[0]) == len(bundle) - 1
    return int(bundle.ids[0]) if is_run else bundle.ids, bundle.data


def _unpacked(ids: int | np.ndarray, data: Nested) -> Bundle:
    """The bundle that `_packed` stored."""
    return Bundle(ids + np.arange(len(data)) if isinstance(ids, int) else ids, data)
