"""Each collective against a serial model: a dict for each worker."""

import copy
import functools
import itertools
import os
import time
from collections import namedtuple
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse
from workers import on_workers

import harpist
from harpist import CollectiveError, Table

POOL = [0, 1, 2, 3, 7, 8, 40, 41, 1000, -1, -5, -(2**63), 2**63 - 1, 2**53 + 1, 2**32]


def compose(first, second):
    """Affine maps, x -> a x + b: associative, but not commutative."""
    return np.stack([first[0] * second[0], first[1] * second[0] + second[1]])


MODELS = {"sum": np.add, "min": np.minimum, "max": np.maximum, compose: compose}
MODELS["concat"] = lambda first, second: np.concatenate([first, second])
LAYOUTS = ["same", "ragged", "block", "large", "disjoint", "one worker", "empty"]


def random_dicts(seed, layout, size):
    """Whole numbers, so that the order of a sum cannot matter."""
    random = np.random.default_rng(seed)
    dtype = random.choice(["f8", "i8", "f4"])
    lengths = dict(zip(POOL, random.integers(0, 5, len(POOL)).tolist(), strict=True))
    dicts = []
    for rank in range(size):
        ids = {
            "same": POOL,
            "disjoint": POOL[rank::size],
            "one worker": POOL * (rank == size - 1),
            "empty": [],
        }.get(layout, [id for id in POOL if random.random() < 0.5])
        width = {"block": 3, "large": 9000}.get(layout, 3 if seed % 2 else None)
        shapes = {id: (2, width or lengths[id]) for id in ids}
        dicts.append({id: random.integers(-3, 4, shapes[id]).astype(dtype) for id in ids})
    return dicts


def table_of(held, combiner="sum", as_block=False):
    if as_block and len({(data.shape, data.dtype) for data in held.values()}) == 1:
        return Table.from_rows(list(held), np.array(list(held.values())), combiner)
    table = Table(combiner)
    for id, data in held.items():
        table.add(id, data.copy())
    return table


def combined(dicts, combiner):
    ids = set().union(*dicts)
    return {i: functools.reduce(MODELS[combiner], [d[i] for d in dicts if i in d]) for i in ids}


def check(table, expected):
    assert table.ids.tolist() == sorted(expected) and len(table) == len(expected)
    for partition in table:
        wanted = expected[partition.id]
        assert partition.data.dtype == wanted.dtype and np.array_equal(partition.data, wanted)


def cases(job, layouts=LAYOUTS):
    """Yields the dicts, the combiner and this worker's table, which must come back unchanged."""
    from harpist.collective import reduction, transport

    for seed, (layout, combiner) in enumerate(itertools.product(layouts, MODELS)):
        dicts = random_dicts(seed, layout, job.size)
        table = table_of(dicts[job.rank], combiner, as_block=(seed + job.rank * (seed % 3)) % 4 < 2)
        with (
            patch.object(transport, "PIECE_BYTES", 50_000),
            patch.object(reduction, "SHARED_OUT_BYTES", 500),
        ):
            yield dicts, combiner, table
        check(table, dicts[job.rank])


def check_then_spoil(table, expected):
    """Spoiling a result shows whether it shares memory with an argument."""
    check(table, expected)
    for partition in table:
        partition.data[...] = 99


@on_workers
def test_allreduce_gives_the_combined_union_everywhere(job, folder):
    for dicts, combiner, table in cases(job):
        check_then_spoil(job.allreduce(table), combined(dicts, combiner))


@on_workers
def test_reduce_gives_it_to_the_root_alone(job, folder):
    for number, (dicts, combiner, table) in enumerate(cases(job)):
        result = job.reduce(table, root=number % job.size)
        if job.rank == number % job.size:
            check_then_spoil(result, combined(dicts, combiner))
        else:
            assert result is None


@on_workers
def test_agreeing_layouts_use_the_native_reduction(job, folder):
    with patch.object(job._transport, "allgather", side_effect=AssertionError("packed")):
        total = job.allreduce(Table.from_rows([5, 9], np.ones((2, 3))))
    assert total.rows.tolist() == [[job.size] * 3] * 2


@on_workers
def test_numbers_arrays_and_tuples_reduce_too(job, folder):
    size, Pair = job.size, namedtuple("Pair", "count values")
    total = job.allreduce((1, 0.5, True, Pair(np.int32(2), np.arange(6).reshape(2, 3).T)))
    assert total[:3] == (size, size / 2, size) and [*map(type, total)] == [int, float, int, Pair]
    assert total[3].values.tolist() == [[0, 3 * size], [size, 4 * size], [2 * size, 5 * size]]
    assert job.allreduce(job.rank, "max") == size - 1
    assert job.allreduce(0.5 if job.rank else 0) == (size - 1) / 2
    assert job.allreduce([job.rank], "concat") == list(range(size))
    assert job.allreduce({job.rank}, set.union) == set(range(size))
    assert job.allreduce(2**70) == size * 2**70
    assert np.isnan(job.allreduce(np.nan if job.rank == size // 2 else 1.0, "min"))


@on_workers
def test_broadcast_gives_the_roots_value(job, folder):
    for number, (dicts, combiner, table) in enumerate(cases(job)):
        root = number % job.size
        result = job.broadcast(table if job.rank == root else None, root)
        check(result, dicts[root])
        assert result.combiner == combiner
    words = [f"word {number}" for number in range(20_000)]
    assert job.broadcast({"words": words} if job.rank == 0 else None) == {"words": words}


@on_workers
def test_allgather_gives_all_partitions(job, folder):
    for dicts, combiner, table in cases(job, ["disjoint", "one worker", "empty"] * 2):
        check_then_spoil(job.allgather(table), combined(dicts, combiner))
    assert job.allgather(str(job.rank)) == [str(rank) for rank in range(job.size)]


@on_workers
def test_regroup_gives_each_id_to_its_owner(job, folder):
    for dicts, combiner, table in cases(job):
        whole = combined(dicts, combiner)
        check_then_spoil(
            job.regroup(table), {i: whole[i] for i in whole if i % job.size == job.rank}
        )
        last = job.size - 1
        mine = {i: whole[i] for i in whole if (last if i < 0 else 0) == job.rank}
        check_then_spoil(
            job.regroup(table, lambda ids, last=last: np.where(ids < 0, last, 0)), mine
        )


@on_workers
def test_push_combines_updates_wherever_an_id_lives(job, folder):
    for dicts, combiner, updates in cases(job):
        whole = combined(dicts, combiner)
        like = {id: np.ones_like(data) for held in dicts for id, data in held.items()}
        home = {id: like[id] for n, id in enumerate(like) if job.rank in (n % job.size, n // 3)}
        home[500 + job.rank] = np.ones((2, 3))
        into = table_of(home, combiner, as_block=job.rank % 2)
        expected = combined([home, {id: whole[id] for id in home if id in whole}], combiner)
        check_then_spoil(job.push(updates, into), expected)
        check(into, home)


@on_workers
def test_pull_copies_the_ids_asked_for(job, folder):
    for dicts, combiner, source in cases(job, ["disjoint", "one worker", "empty"] * 2):
        whole = combined(dicts, combiner)
        wanted = list(whole)[: 4 * job.rank + 2 * (job.size == 1)] * 2
        check_then_spoil(job.pull(wanted, source), {id: whole[id] for id in wanted})


@on_workers
def test_join_brings_partitions_to_the_static_ids(job, folder):
    for dicts, combiner, moving in cases(job):
        whole, ids = combined(dicts, combiner), [*POOL[job.rank : job.rank + 8], 12345]
        static = Table.from_rows(ids, np.zeros(len(ids)))
        check_then_spoil(job.join(moving, static), {id: whole[id] for id in ids if id in whole})


@on_workers
def test_rotate_follows_the_ring_or_a_permutation(job, folder):
    for seed, (dicts, _, table) in enumerate(cases(job)):
        check_then_spoil(job.rotate(table), dicts[job.rank - 1])
        to = np.random.default_rng(seed).permutation(job.size)
        check_then_spoil(job.rotate(table, to), dicts[to.tolist().index(job.rank)])


@on_workers
def test_exchange_delivers_each_value_to_its_rank(job, folder):
    arrived = job.exchange({rank: (job.rank, rank) for rank in range(job.rank, job.size)})
    assert list(arrived.items()) == [(rank, (rank, job.rank)) for rank in range(job.rank + 1)]


@on_workers
def test_rotation_shows_every_partition_to_every_worker_and_ends_at_home(job, folder):
    for seed in range(20):
        counts = np.random.default_rng(seed).integers(seed % 2, 4, job.size)
        ids = [[100 * rank - n for n in range(count)] for rank, count in enumerate(counts)]
        table = table_of({id: np.full(3000 * (seed % 3), -1) for id in ids[job.rank]})
        for _ in range(2):
            seen = []
            for partition in job.rotation(table):
                seen.append(partition.id)
                partition.data = np.append(partition.data, job.rank)
            assert sorted(seen) == sorted(itertools.chain(*ids))
        visits = [-1] * 3000 * (seed % 3) + [(job.rank + n) % job.size for n in range(2 * job.size)]
        check(table, {id: np.array(visits) for id in ids[job.rank]})


@on_workers
def test_rotation_changes_a_block_in_place_and_allows_collectives(job, folder):
    rows = np.zeros((2, 4))
    for _, data in job.rotation(Table.from_rows([2 * job.rank, 2 * job.rank + 1], rows)):
        data += job.allreduce(1)
    assert (rows == job.size**2).all()


@on_workers
def test_objects_may_be_partitions(job, folder):
    table = Table(combiner=lambda first, second: first.update(second) or first)
    table.add(1, {job.rank: "x"})
    assert job.allreduce(table)[1] == dict.fromkeys(range(job.size), "x")
    assert table[1] == {job.rank: "x"}
    assert job.rotate(table)[1] == {(job.rank - 1) % job.size: "x"}


@on_workers
def test_arrays_travel_whatever_their_layout(job, folder):
    large = np.arange(40_000.0).reshape(200, 200)
    frozen = large.copy()
    frozen.flags.writeable = False
    dates, records = np.arange(5000).astype("M8[s]"), np.ones(3000, "i4,f8")
    for array in (
        large.T,
        large[::2, ::3],
        frozen,
        dates,
        records,
        np.array(["a", "bc"]),
        np.array(1.5),
    ):
        arrived = job.rotate(Table.from_rows([0], array[None]))[0]
        assert arrived.dtype == array.dtype and np.array_equal(arrived, array)
        assert arrived.flags.writeable


@on_workers
def test_a_kept_result_is_not_overwritten_by_later_ones(job, folder):
    results = []
    for n in range(4):
        results.append(job.allreduce(np.full(600_000, n))[10:])
        job.allreduce(np.full(600_000, -1))  # Dropped, so its memory is used again.
    assert [set(result.tolist()) for result in results] == [{n * job.size} for n in range(4)]


class Order:
    def init(self):
        return []

    def accumulate(self, state, chunk):
        state.append(chunk)

    def merge(self, left, right):
        return [*left, "thread", *right]

    def terminate(self, state):
        return tuple(state)


class RemoteOrder(Order):
    def merge_remote(self, left, right):
        return [*left, "worker", *right]


@on_workers
def test_an_aggregate_merges_threads_and_then_workers_in_order(job, folder):
    ranks = range(job.size)
    expected = [item for rank in ranks for item in ("thread", *range(rank))]
    assert job.aggregate(Order(), range(job.rank)) == tuple(expected[1:])
    with harpist.connect(job.comm, threads=2) as threaded:
        merged = threaded.aggregate(RemoteOrder(), [10 * job.rank + n for n in range(3)])
    expected = [i for r in ranks for i in ("worker", 10 * r, 10 * r + 2, "thread", 10 * r + 1)]
    assert merged == tuple(expected[1:])


@on_workers
def test_shuffle_deals_every_row_once_evenly_and_by_the_seed(job, folder):
    ids = np.arange(1000 * (job.rank == 0))
    rows = (ids, np.stack([ids, -ids], axis=1), scipy.sparse.csr_array(ids[:, None] * 2.0))
    hands = []
    for seed in (1, 1, 2):
        with harpist.connect(job.comm, seed=seed) as seeded:
            mine, pairs, doubled = seeded.shuffle(rows)
            hands += [mine.tolist(), seeded.shuffle(ids).tolist()]
        assert pairs[:, 1].tolist() == (-mine).tolist() == (doubled.toarray()[:, 0] / -2).tolist()
        assert sorted(job.allreduce(mine, "concat")) == list(range(1000))
        assert abs(len(mine) - 1000 / job.size) < 1 and abs(mine.mean() - 500) < 80
    assert hands[0] == hands[2] and hands[0] not in (hands[1], hands[4])
    dense = job.shuffle(harpist.Dense(ids[:, None] * 1.0, ids))
    assert dense.values[:, 0].tolist() == dense.row_ids.tolist()


@on_workers
def test_a_barrier_waits_for_the_last_worker(job, folder):
    time.sleep(0.1 * (job.rank == job.size - 1))
    (folder / str(job.rank)).touch()
    job.barrier()
    assert len(list(folder.iterdir())) == job.size


@on_workers(counts=(2, 3, 5))
def test_what_cannot_be_done_is_an_error_on_every_worker(job, folder):
    is_last = job.rank == job.size - 1
    one, misshapen = table_of({1: np.ones(2)}), table_of({1: np.ones(2 - is_last)})
    mistyped = table_of({1: np.array(["a", "b"]) if is_last else np.ones(2)})
    own = table_of({job.rank: np.ones(2)})
    calls = {
        r"partition 1: cannot sum .*\(2,\) with .*\(1,\)": lambda: job.allreduce(misshapen),
        "partition 1: cannot sum float64": lambda: job.regroup(misshapen),
        "cannot sum float64 .* with <U1": lambda: job.reduce(mistyped),
        "cannot sum": lambda: job.push(table_of({1: np.ones(3)}), own),
        "all hold id 1": lambda: job.allgather(one),
        "no worker holds id 77": lambda: job.push(
            table_of({77: np.ones(2)} if is_last else {}), own
        ),
        "no worker holds id -3": lambda: job.pull([-3] if is_last else [], own),
        "several workers hold id 1": lambda: job.pull([1], one),
        "no permutation": lambda: job.rotate(one, [0] * job.size),
        "same on every worker": lambda: job.rotate(one, np.roll(range(job.size), job.rank)),
        "given to worker 9": lambda: job.regroup(own, lambda ids: ids * 0 + 9 * is_last),
        "an item for each": lambda: job.scatter([1]),
        "scatter takes a list": lambda: job.scatter(None),
        "gather to worker 0.*|gather to worker 1": lambda: job.gather(1, root=int(is_last)),
        r"cannot sum .*shape": lambda: job.scan(np.ones(2 - is_last)),
        "of one length": lambda: job.regroup_rows([1, 2], np.ones(2 + is_last)),
        "whole numbers or texts": lambda: job.regroup_rows([1.5]),
        r"(?s)rotate at .*pull": lambda: job.pull([0], own) if is_last else job.rotate(one),
        r"cannot sum .*\(3,\)": lambda: job.allreduce(np.ones(2 + is_last)),
        "ZeroDivisionError": lambda: job.allreduce(1, lambda first, second: first / 0),
        "there is no worker": lambda: job.broadcast(1, root=job.size),
        r"(?s)barrier at .*test_collectives.py:\d+.*allreduce": lambda: (
            job.allreduce(1) if is_last else job.barrier()
        ),
    }
    for message, call in calls.items():
        with pytest.raises(CollectiveError, match=message):
            call()
    assert job.allreduce(1) == job.size


@on_workers(counts=(2,))
def test_leaving_a_rotation_early_is_an_error_and_not_a_hang(job, folder):
    with (
        pytest.raises(CollectiveError, match="left before the end"),
        harpist.connect(job.comm) as inner,
    ):
        for _ in inner.rotation(table_of({job.rank: np.ones(1)})):
            break


def test_a_table_combines_what_is_added_under_one_id():
    table, first = Table(), np.array([1, 2])
    for id, data in [(5, first), (-2, [7, 8]), (5, [10, 20])]:
        table.add(id, data)
    assert [(id, data.tolist()) for id, data in table] == [(-2, [7, 8]), (5, [11, 22])]
    assert first.tolist() == [1, 2] and 5 in table and 6 not in table
    with pytest.raises(OverflowError):
        table.add(2**63, first)


@pytest.mark.parametrize("combiner", MODELS)
def test_from_rows_combines_repeated_ids_in_order(combiner):
    ids, rows = [3, -1, 3, 3, 0, -1], np.random.default_rng(0).integers(1, 9, (6, 2, 2))
    expected = combined([{id: row} for id, row in zip(ids, rows, strict=True)], combiner)
    check(copy.deepcopy(Table.from_rows(ids, rows, combiner)), expected)


@on_workers
def test_a_running_sum_applies_others_changes_exactly_one_exchange_late(job, folder):
    totals, others = job.running_sum(np.array([1, 0])), job.size - 1
    for hop in range(1, 4):
        totals.local[1] += 10**hop
        totals.exchange()
        earlier = sum(10**each for each in range(1, hop))
        assert totals.local.tolist() == [job.size, earlier + 10**hop + others * earlier]
    totals.settle()
    assert totals.local.tolist() == [job.size, 1110 * job.size]


@on_workers
def test_a_mailbox_delivers_everything_in_order_and_ends_when_all_are_idle(job, folder):
    """Each message begets two more for seeded random workers, six generations deep."""
    for _ in range(2):
        mailbox, heard, serials = job.mailbox(), [], [0] * job.size

        def send(node, mailbox=mailbox, serials=serials):
            rank = np.random.default_rng(node).integers(job.size)
            serials[rank] += 1
            mailbox.send(rank, (node, serials[rank], np.full(node % 3 * 9000, node)))

        def take(sender, message, heard=heard, send=send):
            node, serial, payload = message
            assert (payload == node).all() and serial == 1 + [s for s, _ in heard].count(sender)
            heard.append((sender, node))
            for child in (2 * node, 2 * node + 1) if node < 64 else ():
                send(child)

        if job.rank == job.size - 1:
            time.sleep(0.05)
            send(1)
        for sender, message in mailbox.poll():
            take(sender, message)
        for sender, message in mailbox:
            take(sender, message)
        assert sorted(node for share in job.allgather(heard) for _, node in share) == [
            *range(1, 128)
        ]
    with pytest.raises(CollectiveError, match="has ended"):
        mailbox.send(0, None)


@pytest.mark.skipif(
    not os.getenv("HARPIST_TEST_HUGE"), reason="it needs 12 GB; set HARPIST_TEST_HUGE"
)
def test_a_partition_of_two_and_a_half_gigabytes_travels_whole():
    def huge(job):
        table = Table.from_rows([0], np.full((1, 2_500_000_000), 1 + job.rank, np.uint8))
        table[0][-1] += 10
        for call, value in ((job.rotate, 2 - job.rank), (job.allreduce, 3)):
            cells = call(table)[0]
            assert (cells[:-1] == value).all() and cells[-1] == value + (20 if value == 3 else 10)
            del cells

    harpist.run(huge, workers=2)
