"""The short ways for small messages, the calls on values and groups, and rotation in two levels."""

import itertools
import threading
import time
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse
from workers import on_workers

import harpist
from harpist import CollectiveError, Table
from harpist.collective import routing
from harpist.collective.agreement import CARRIED_NUMBERS


@on_workers
def test_sums_are_right_on_both_sides_of_what_a_meeting_carries(job, folder):
    workers = sum(range(1, job.size + 1))
    for size, dtype in itertools.product(
        (0, 1, CARRIED_NUMBERS, CARRIED_NUMBERS + 1), ("f8", "f4", "i8", "i2")
    ):
        array = np.arange(size, dtype=dtype)
        for total in (
            job.allreduce(array * (job.rank + 1)),
            job.allreduce(Table.from_rows([7], [array * (job.rank + 1)]))[7],
            job.allreduce((0, array * (job.rank + 1)))[1],
        ):
            assert total.dtype == dtype and total.tolist() == (array * workers).tolist()
    for large in (2**53 // job.size - 1, 2**53 + 1):  # A double would round the second.
        assert job.allreduce(large) == job.allreduce(np.array([large]))[0] == large * job.size
    assert job.allreduce(np.ones(2, "f8" if job.rank else "f4")).tolist() == [job.size] * 2
    own_ids = job.allreduce(Table.from_rows([job.rank], [[1.0]]))
    assert own_ids.ids.tolist() == list(range(job.size))


@on_workers
def test_a_small_sum_is_one_call_of_mpi_and_walks_no_stack(job, folder):
    from harpist.collective import agreement

    with (
        patch.object(job._transport, "reduce", side_effect=AssertionError("a second round")),
        patch.object(agreement, "plugin_place", side_effect=AssertionError("a stack walk")),
    ):
        assert job.allreduce(np.ones(128)).sum() == 128 * job.size
        assert job.allreduce((1, np.ones(3, int)))[0] == job.size


@on_workers
def test_a_repeated_pull_reuses_its_routes_until_any_worker_differs(job, folder):
    ids = np.arange(job.rank, 40, job.size)
    for few in (0, routing.FEW_WISHES):
        finder = "_routes_of_few" if few else "_routes_by_matchmakers"
        with (
            patch.object(routing, "FEW_WISHES", few),
            patch.object(routing, finder, wraps=getattr(routing, finder)) as planned,
        ):
            for step in range(4):
                wanted = [job.rank, 20 + bool(few)] + [39] * (step == 3 and job.rank == 0)
                pulled = job.pull(wanted, Table.from_rows(ids, ids * 10.0 + step))
                assert pulled.rows.tolist() == [id * 10 + step for id in wanted]
                assert planned.call_count == 1 + (step == 3)


@on_workers
def test_a_table_of_very_many_large_partitions_rotates(job, folder):
    table = Table()
    for id in range(10_000 if job.rank == 0 else 1):  # Too many buffers for a short frame.
        table.add(id, [np.full(1025, job.rank + id)][0] if id else np.array("odd", object))
    arrived = job.rotate(table)
    assert len(arrived) == (10_000 if job.rank == 1 % job.size else 1)
    assert all((data == id).all() for id, data in arrived if id)


@on_workers
def test_gather_scatter_and_scan(job, folder):
    root, ranks = job.size // 2, range(job.size)
    gathered = job.gather(np.full(3000 * job.rank, job.rank), root)
    if job.rank == root:
        assert [each.tolist() for each in gathered] == [[r] * 3000 * r for r in ranks]
    else:
        assert gathered is None
    assert (
        job.scatter([f"for {r}" for r in ranks] if job.rank == root else None, root)
        == f"for {job.rank}"
    )
    before = sum(range(1, job.rank + 1))
    count, (half, pair) = job.scan((job.rank + 1, (0.5, np.array([1, job.rank + 1]))))
    assert (count, half, pair.tolist()) == (before, job.rank / 2, [job.rank, before])
    assert type(count) is int and job.scan(2**62) == job.rank * 2**62


@on_workers
def test_regroup_rows_keeps_every_row_in_the_order_of_its_sender(job, folder):
    everyones = [np.random.default_rng(r).integers(-5, 9, 7 * r) for r in range(job.size)]
    keys = everyones[job.rank]
    serials = 100 * job.rank + np.arange(len(keys))
    matrix = scipy.sparse.csr_array(serials[:, None] * 1.0)
    mine, numbers, texts, rows = job.regroup_rows(keys, serials, [*map(str, serials)], matrix)
    expected = [
        (key, 100 * rank + n)
        for rank, theirs in enumerate(everyones)
        for n, key in enumerate(theirs)
        if key % job.size == job.rank
    ]
    assert list(zip(mine, numbers, strict=True)) == expected
    assert [*map(int, texts)] == rows.toarray()[:, 0].tolist() == numbers.tolist()
    [words] = job.regroup_rows(["apple", "pear", "plum"])
    assert all(words.tolist().count(word) == job.size for word in words)
    assert job.allreduce(len(words)) == 3 * job.size


@on_workers(counts=(1,))
def test_map_uses_the_threads_and_keeps_the_order(job, folder):
    together = threading.Barrier(3, timeout=30)
    with harpist.connect(job.comm, threads=3) as threaded:
        assert threaded.map(lambda n: (together.wait(), n * n)[1], range(30)) == [
            n * n for n in range(30)
        ]
        with pytest.raises(ZeroDivisionError):
            threaded.map(lambda n: 1 / n, [1, 0, 2])


@on_workers
def test_split_gives_each_colour_its_own_collectives(job, folder):
    kin = [rank for rank in range(job.size) if rank % 2 == job.rank % 2]
    for _ in range(300):  # More often than there could be communicators.
        group = job.split("odd" if job.rank % 2 else "even")
    assert (group.rank, group.size) == (kin.index(job.rank), len(kin))
    for _ in range(1 + job.rank % 2):  # The groups need not keep step.
        assert group.allgather(job.rank) == kin
    assert group.split(group.rank).allreduce(5) == 5
    assert job.allreduce(group.allreduce(1)) == sum(job.allgather(len(kin)))


@pytest.mark.slow
def test_workers_that_wait_in_different_groups_get_an_error():
    def crossed(job):
        group = job.split(0)
        if job.rank:
            time.sleep(1.5)  # A worker that is only late is no error.
        group.barrier()
        (group if job.rank else job).barrier()

    with pytest.raises(harpist.JobError, match=r"(?s)different groups: one at .*:\d+"):
        harpist.run(crossed, workers=2, step_timeout=30)


@on_workers(counts=(2,))
def test_a_mismatch_within_a_group_names_its_lines(job, folder):
    group = job.split(0)
    with pytest.raises(CollectiveError, match="not in the same collective"):
        group.scan(1) if job.rank else group.barrier()


@on_workers(counts=(5,))
def test_rotation_in_two_levels_crosses_between_hosts_once_for_each_partition(job, folder):
    some = job.comm.Split(job.rank < 4)
    for hosts, count in itertools.product(["aabb", "abab"] * (job.rank < 4), (1, 2, 3)):
        with harpist.connect(some) as four:
            four._transport.hosts, table = list(hosts), Table("concat")
            for id in range(count):
                table[10 * four.rank + id] = [np.zeros(5000)]
            for partition in four.rotation(table):
                partition.data = [*partition.data, four.rank]
                assert four.allreduce(1) == 4
            assert table.ids.tolist() == [10 * four.rank + id for id in range(count)]
            for _, (_, *visits) in table:
                assert sorted(visits) == [0, 1, 2, 3] and visits[0] == four.rank
                assert [len(list(g)) for _, g in itertools.groupby(hosts[r] for r in visits)] == [
                    2,
                    2,
                ]
