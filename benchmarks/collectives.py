"""Collectives against raw mpi4py, on two workers."""

import os
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
from harness import BIN, CORES, begin, duration, faster, row, sized

import harpist
from harpist import Job, Table


def medians(job: Job, *contenders: Callable[[], object], runs: int = 21) -> list[float]:
    """Return each one's median time on its slowest worker. They take turns."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(sized(runs, 1) + 1):
        for contender, seconds in zip(contenders, times, strict=True):
            job.comm.Barrier()
            start = time.perf_counter()
            contender()
            seconds.append(job.allreduce(time.perf_counter() - start, "max"))
    return [statistics.median(seconds[1:]) for seconds in times]


def large_table(job: Job) -> None:
    """Compare a table's allreduce and rotation with MPI's calls on the bare array."""
    rows = np.random.default_rng(job.rank).random((sized(1024, 8), 8192))
    table, received = Table.from_rows(np.arange(len(rows)), rows), np.empty_like(rows)
    after, before = (job.rank + 1) % job.size, (job.rank - 1) % job.size
    pairs = {
        "Allreduce": (lambda: job.allreduce(table), lambda: job.comm.Allreduce(rows, received)),
        "Sendrecv": (
            lambda: job.rotate(table),
            lambda: job.comm.Sendrecv(rows, after, 0, received, before),
        ),
    }
    for work, (peer, contenders) in zip(("Allreduce", "Rotate"), pairs.items(), strict=True):
        ours, theirs = medians(job, *contenders)
        np.testing.assert_array_equal(contenders[0]().rows, received)
        if job.rank == 0:
            ratio = f"{ours / theirs:.2f}x the time"
            row(
                f"{work} of a 64 MB table",
                duration(ours),
                f"`{peer}` {duration(theirs)}",
                ratio,
            )


def small_messages(job: Job) -> None:
    """Compare calls on 1 KB with MPI's own, and time pulls. Each is a mean over many calls."""
    array, received, calls = np.ones(128), np.empty(128), range(sized(500, 2))
    table = Table.from_rows([7], array[None])
    ids = np.arange(job.rank, 20_000, job.size)
    source, random = Table.from_rows(ids, np.ones((len(ids), 16))), np.random.default_rng(job.rank)
    wishes = [random.integers(20_000, size=8) for _ in calls]
    comm, after, before = job.comm, (job.rank + 1) % job.size, (job.rank - 1) % job.size
    *ours, allreduce, sendrecv, new, repeated = (
        1e6 * seconds / len(calls)
        for seconds in medians(
            job,
            lambda: [job.allreduce(array) for _ in calls],
            lambda: [job.allreduce(table) for _ in calls],
            lambda: [job.rotate(table) for _ in calls],
            lambda: [comm.Allreduce(array, received) for _ in calls],
            lambda: [comm.Sendrecv(array, after, 0, received, before) for _ in calls],
            lambda: [job.pull(wanted, source) for wanted in wishes],
            lambda: [job.pull(wishes[0], source) for _ in calls],
        )
    )
    if job.rank:
        return
    works = "Allreduce of a 1 KB array", "Allreduce of a 1 KB table", "Rotate of a 1 KB table"
    peers = ("Allreduce", allreduce), ("Allreduce", allreduce), ("Sendrecv", sendrecv)
    for work, time_, (peer, theirs) in zip(works, ours, peers, strict=True):
        row(work, f"{time_:.1f} µs", f"`{peer}` {theirs:.1f} µs", f"{time_ / theirs:.1f}x the time")
    row("Pull of 8 ids among 20,000", f"{new:.0f} µs, or {repeated:.0f} µs if they repeat")


def many_partitions(job: Job) -> None:
    """Time an allreduce in which half of a worker's ids are on every worker."""
    shared = sized(10_000, 100)
    pool = np.random.default_rng(0).permutation(shared * (job.size + 1)).reshape(job.size + 1, -1)
    ids = np.sort(np.concatenate([pool[-1], pool[job.rank]]))
    rows = np.random.default_rng(job.rank).random((len(ids), 64))
    block = Table.from_rows(ids, rows)
    added = Table()
    by_id = dict(zip(ids.tolist(), rows, strict=True))
    for id, data in by_id.items():
        added.add(id, data)

    def merge(left: dict, right: dict) -> dict:
        for id, data in right.items():
            left[id] = left[id] + data if id in left else data
        return left

    def peer() -> dict:
        return job.comm.allreduce(by_id, op=merge)

    as_block, as_added, theirs = medians(
        job,
        lambda: job.allreduce(block),
        lambda: job.allreduce(added),
        peer,
    )
    np.testing.assert_allclose(
        job.allreduce(block).rows, [data for _, data in sorted(peer().items())]
    )
    if job.rank == 0:
        work, name = "Allreduce of 20,000 partitions of 64 floats", "`allreduce` of a dict"
        faster(f"{work}, by `from_rows`", as_block, name, theirs)
        faster(f"{work}, by `add`", as_added, name, theirs)


if __name__ == "__main__":
    if "PMI_SIZE" not in os.environ:
        begin("mpi4py", "mpich")
        os.execl(BIN / "mpiexec", "mpiexec", "-n", str(CORES), sys.executable, __file__)
    with harpist.connect() as job:
        large_table(job)
        small_messages(job)
        many_partitions(job)
