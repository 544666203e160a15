"""A rotating model on threads, and on workers that do not wait for each other."""

from unittest.mock import patch

import numpy as np
import pandas
import pytest
from workers import on_workers, run_here, write

from harpist import Table
from harpist.learn.sharing import grid
from harpist.learn.sharing.grid import Grid
from harpist.learn.sharing.nomad import roam


def test_groups_are_even_although_one_word_outweighs_six_of_them():
    examples = 10**10 // (np.arange(20_000) + 10)
    found = Grid(examples, np.arange(20_000) % 32, 32, np.arange(20_000), 16, 16)
    assert examples[0] > 6 * examples.sum() / (32 * 16)
    for number, (members, edges, copies) in enumerate(found.slices):
        shares = np.where(found.is_copied, examples / 16, examples)[members]
        loads = np.add.reduceat(shares, edges[:-1])
        assert len(loads) == 16 and loads.max() < 1.03 * loads.mean()
        assert (members[copies] == members[copies[0]]).all()
        own = np.flatnonzero(found.groups // 16 == number)
        assert (members[edges[found.groups[own] % 16] + found.rows[own]] == own).all()


def test_few_examples_are_cut_for_few_threads():
    ids = np.arange(100)
    assert [Grid(np.full(100, n), ids * 0, 1, ids, 1, 64).threads for n in (100, 400)] == [1, 3]


@on_workers
def test_every_slice_makes_each_lap_of_its_route_and_the_totals_agree(job, folder):
    routes = np.random.default_rng(0).random((4 * job.size, job.size)) < 0.6
    homes = np.arange(len(routes)) % job.size
    routes[np.arange(len(routes)), homes] = True
    table, totals = Table(combiner="concat"), np.array([5, 0])
    for id in np.flatnonzero(homes == job.rank):
        table[id] = []
    for lap, partition in roam(job, table, routes, 6, totals):
        partition.data = [*partition.data, (lap, job.rank)]
        totals += [1, job.rank]
    assert table.ids.tolist() == np.flatnonzero(homes == job.rank).tolist()
    for id, visits in table:
        stops = [rank % job.size for rank in range(job.rank, job.rank + job.size)]
        assert visits == [(lap, rank) for lap in range(6) for rank in stops if routes[id, rank]]
    assert totals.tolist() == [5 + 6 * routes.sum(), 6 * routes.nonzero()[1].sum()]


def planted_ratings(job, folder):
    """A third of the ratings are of one item. Their noise is 0.3, and their deviation 2."""
    random = np.random.default_rng(0)
    p, q = random.normal(size=(150, 3)), random.normal(size=(60, 3))
    user, item = random.integers(150, size=15_000), random.integers(-30, 60, 15_000).clip(0)
    rating = random.normal(p[user, 0] + q[item, 0] + (p[user, 1:] * q[item, 1:]).sum(1), 0.3)
    frame = pandas.DataFrame({"user": user, "item": item, "rating": rating.round(2)})
    return write(job, folder / "ratings.csv", frame.to_csv(index=False))


@on_workers(counts=(1, 3))
def test_threads_learn_a_popular_item_and_get_the_same_bits_from_disk(job, folder):
    path, options = planted_ratings(job, folder), {"rank": 6, "epochs": 25, "l2": 0.01}
    with patch.object(grid, "_FEWEST_EXAMPLES", 1):
        held, spilled = (
            run_here(job, "mf", path, threads=3, memory=memory, **options)
            for memory in (None, "8kB")
        )
    assert held.metrics["train_rmse"] < 0.4
    for name in ("user_factors", "item_factors"):
        np.testing.assert_array_equal(held[name], spilled[name])


@on_workers(counts=(1, 3))
def test_nomads_report_every_epoch_and_test_only_when_they_meet(job, folder):
    path, options = planted_ratings(job, folder), {"rank": 6, "epochs": 25, "l2": 0.01}
    result = run_here(job, "mf", path, test=path, sync="nomad", **options)
    assert [row["step"] for row in result.history] == list(range(1, 26))
    assert [row["step"] for row in result.history if "test_rmse" in row] == [10, 20, 25]
    assert result.metrics["test_rmse"] == pytest.approx(result.metrics["train_rmse"])
    assert result.metrics["train_rmse"] < 1  # Runs differ, but all come near the noise of 0.3.
