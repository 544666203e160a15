"""The computations that algorithms share, against NumPy."""

import numpy as np
import pandas
import pytest
from sklearn.metrics import adjusted_rand_score
from workers import on_master, on_workers, run_here, write

from harpist.learn.rounding import is_constant
from harpist.learn.svd import leading_axes


def saved(job, path, values):
    on_master(job, lambda: np.save(path, values))
    return path


@on_workers(counts=(1, 3))
def test_iteration_finds_the_first_singular_vectors_or_says_that_it_has_not(job, folder):
    random = np.random.default_rng(0)
    rows = random.normal(size=(200, 60)) * 0.8 ** np.arange(60)
    _, sizes, directions = np.linalg.svd(rows)
    for kind in (np.float32, np.float64):
        mine = np.array_split(rows.astype(kind), job.size)[job.rank]

        def multiply(basis, mine=mine):
            return job.reduce(mine.T @ (mine @ basis))

        start = random.standard_normal((60, 12), kind)
        axes = leading_axes(job, multiply, start, 30, wanted=4)
        assert axes.sizes[:4] == pytest.approx(sizes[:4] ** 2, rel=1e-5)
        np.testing.assert_allclose(
            abs(directions[:4] @ axes.directions[:, :4]), np.eye(4), atol=1e-3
        )
        assert axes.directions.dtype == kind
    assert not axes.change and leading_axes(job, multiply, start, 2, wanted=4).change


def test_only_the_noise_of_rounding_counts_as_constant():
    random = np.random.default_rng(0)
    shares, noise = random.dirichlet(np.ones(20), 500), random.normal(size=500)
    constant = [
        shares.sum(1),
        (shares * 3e20).sum(1),
        (100 * shares.astype("f4")).sum(1),
        0 * noise,
    ]
    real = [1e9 + noise, 1e-30 * noise, 1.7e15 + 1000 * noise, 47.6062 + 1e-6 * noise]
    table = np.column_stack(constant + real)
    assert (np.ptp(table[:, :3], axis=0) > 0).all()
    assert (
        is_constant(table.mean(0), (table - table[0]).std(0)).tolist() == [True] * 4 + [False] * 4
    )


@on_workers(counts=(1, 3))
def test_a_total_of_shares_has_no_weight_and_no_correlations(job, folder):
    random = np.random.default_rng(0)
    frame = pandas.DataFrame(random.normal(size=(300, 2)) @ [[1, 1], [0, 0.3]], columns=["a", "b"])
    expected = (1 + frame.corr().a.b) / 2
    frame["total"] = random.dirichlet(np.ones(9), 300).sum(axis=1)
    assert frame.total.nunique() > 1
    path = write(job, folder / "t.csv", frame.to_csv(index=False))
    wide = saved(job, folder / "t.npy", np.pad(frame, [(0, 0), (0, 1000)]))
    for table in (path, wide):
        result = run_here(job, "pca", table, scale=True, components=1)
        assert result.metrics["explained"] == pytest.approx(expected)
    result = run_here(job, "covariance", path)
    assert np.isnan(result["correlation"]["total"]).all()
    assert "without correlations: 'total'" in " ".join(result.notes)


@on_workers(counts=(3,))
def test_seeding_by_regions_finds_each_of_many_planted_clusters(job, folder):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(600), random.integers(3, 30, 600))
    rows = random.normal(size=(600, 20))[labels] + random.normal(0, 0.05, (len(labels), 20))
    result = run_here(job, "kmeans", saved(job, folder / "p.npy", rows), clusters=600, starts=1)
    assert adjusted_rand_score(labels, result["assignments"]["cluster"]) > 0.995
