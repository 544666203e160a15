"""The computations that algorithms share, against NumPy."""

import numpy as np
import pandas
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score
from workers import on_master, on_workers, run_here, write

from harpist.learn.nearest import Index, largest_in_columns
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


@pytest.mark.slow
@on_workers(counts=(3,))
def test_seeding_by_regions_finds_each_of_many_planted_clusters(job, folder):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(600), random.integers(3, 30, 600))
    rows = random.normal(size=(600, 20))[labels] + random.normal(0, 0.05, (len(labels), 20))
    result = run_here(job, "kmeans", saved(job, folder / "p.npy", rows), clusters=600, starts=1)
    assert adjusted_rand_score(labels, result["assignments"]["cluster"]) > 0.995


def first_of_the_best(scores, count):
    """Zero all but each row's highest positive scores. A tie goes to the earlier column."""
    places = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
    return np.where(places < count, scores.clip(0), 0)


@pytest.mark.parametrize("kind", [np.array, csr_array])
def test_of_equally_near_rows_the_index_keeps_the_first(kind):
    rows = np.random.default_rng(0).integers(1, 4, (300, 3)).astype("f4")
    found = Index(kind(rows)).nearest(kind(rows), 21).toarray()
    np.testing.assert_array_equal(found, first_of_the_best(rows @ rows.T, 21))


@on_workers(counts=(1, 3))
def test_of_a_columns_equal_entries_the_lowest_ids_are_listed(job, folder):
    values = np.random.default_rng(0).poisson([0, 0.02, 1, 3], (200, 4))
    ids = np.arange(job.rank, 200, job.size)
    found = largest_in_columns(job, csr_array(values[ids]), ids, 15)
    best = np.argsort(-values.T, axis=1, kind="stable")[:, :15]
    np.testing.assert_array_equal(found.values, np.take_along_axis(values.T, best, 1))
    np.testing.assert_array_equal(found.ids, np.where(found.values > 0, best, -1))
