import json
from fractions import Fraction
from importlib.util import find_spec
from os import getenv

import numpy as np
import pytest
import scipy.sparse
from support import public
from workers import on_master, on_workers, run_here, write

from harpist import Dense, Sparse
from harpist.kernels.statistics import ColumnSummary

BACKENDS = ["numba", "daal"] if find_spec("daal4py") or getenv("CI") else ["numba"]


def twin(values):
    """The statistics in plain NumPy."""
    given = np.ma.masked_invalid(values)
    count, mean, variance = given.count(0), given.mean(0), given.var(0, ddof=1)
    statistics = {
        "count": count,
        "missing": len(values) - count,
        "minimum": given.min(0),
        "maximum": given.max(0),
        "sum": np.nansum(values, 0),
        "sum_squares": np.nansum(values**2, 0),
        "sum_squares_centered": ((given - mean) ** 2).sum(0).filled(0),
        "mean": mean,
        "second_order_raw_moment": (given**2).mean(0),
        "variance": variance,
        "standard_deviation": np.ma.sqrt(variance),
        "variation": np.ma.sqrt(variance) / mean,
    }
    return {
        name: np.ma.filled(column, np.nan if column.dtype.kind == "f" else 0)
        for name, column in statistics.items()
    }


def assert_like_twin(found, values):
    expected = twin(values)
    if "nonzero" in found:  # The job adds it to the kernel's statistics.
        expected["nonzero"] = (abs(values) > 0).sum(axis=0)
    assert [name for name in found if name != "column"] == list(expected)
    for name, column in expected.items():
        np.testing.assert_allclose(found[name], column, rtol=1e-10, atol=1e-12, err_msg=name)


def in_pieces(backend, values, cuts, kind=Dense):
    """Two chunks to a partial result, and the partial results merged."""
    add = ColumnSummary.add
    if backend == "daal":
        from harpist.algorithms.moments.daal import add
    total, partial = ColumnSummary.empty(), ColumnSummary.empty()
    for number, piece in enumerate(filter(len, np.split(values, cuts))):
        partial = add(partial, piece if kind is Dense else scipy.sparse.csr_array(piece))
        if number % 2:
            total, partial = total.merge(partial), ColumnSummary.empty()
    return total.merge(partial).statistics(values.shape[1])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", [Dense, Sparse])
@pytest.mark.parametrize("shape", [(1, 3), (2, 1), (63, 8), (65, 9), (700, 21)])
def test_kernels_match_their_twin(backend, kind, shape):
    random = np.random.default_rng(shape)
    values = random.normal(3, 2, shape) * (random.random(shape) < 0.6)
    values[:, 1::3][random.random(shape)[:, 1::3] < 0.3] = np.nan
    values[:300, 4:5], values[:, 5:6], values[:, 6:7], values[:, 7:8] = (
        np.nan,
        np.nan,
        0,
        -abs(values[:, 7:8]),
    )
    assert_like_twin(
        in_pieces(backend, values, np.sort(random.integers(0, shape[0], 4)), kind), values
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", [Dense, Sparse])
def test_large_close_values_and_constants_keep_their_variance(backend, kind):
    assert (
        in_pieces(backend, 1e9 + np.array([[4.0], [7], [13], [16]]), [1, 2, 3], kind)["variance"]
        == 30
    )
    constant = in_pieces(backend, np.full((1000, 2), [0.1, 1e15 / 3]), [1, 8, 500], kind)
    assert constant["variance"].tolist() == [0, 0] and constant["mean"].tolist() == [0.1, 1e15 / 3]


@pytest.mark.parametrize("kind", [Dense, Sparse])
def test_variance_is_accurate_beside_exact_arithmetic(kind):
    noise = np.random.default_rng(0).normal(size=3000)
    values = np.stack(
        [1e13 + noise, np.sort(noise) * 1e6, np.where(np.arange(3000) == 63, 1e9, noise)], 1
    )
    for column, found in zip(
        values.T, in_pieces("numba", values, [1, 700, 701], kind)["variance"], strict=True
    ):
        exact = [*map(Fraction, column)]
        assert found == pytest.approx(
            float((sum(x * x for x in exact) - sum(exact) ** 2 / 3000) / 2999), rel=1e-13
        )


def test_an_infinite_value_is_not_hidden():
    found = in_pieces("numba", np.array([[1.0], [np.inf], [2]]), [1])
    assert found["mean"] == found["maximum"] == np.inf and np.isnan(found["variance"])


@pytest.mark.slow
@on_workers
def test_public_tables_match_their_known_statistics(job, folder):
    for name, columns in json.loads(public("tables/expected.json").read_text()).items():
        for backend in ["numba"] if "untidy" in name else BACKENDS:
            found = run_here(job, "moments", public("tables") / name, backend=backend)["moments"]
            for column, statistics in columns.items():
                row = found["column"].tolist().index(column)
                for statistic, expected in statistics.items():
                    digits = 14 if "nist" in name and statistic == "mean" else 12
                    digits = 8 if name[5:12] in ("NumAcc3", "NumAcc4") and digits == 12 else digits
                    close = pytest.approx(expected, rel=10.0**-digits, abs=0)
                    assert found[statistic][row] == close, (name, backend, column, statistic)


@on_workers
def test_the_job_matches_the_twin_with_more_workers_than_rows_too(job, folder):
    for rows in (1, 2, 1000):
        values = np.random.default_rng(rows).normal(size=(rows, 3))
        on_master(job, lambda values=values: np.save(folder / "t.npy", values))
        result = run_here(job, "moments", folder / "t.npy")
        assert result.metrics == {"rows": rows} and result.workers == job.size
        assert_like_twin(result["moments"], values)


@on_workers
def test_absent_entries_are_zeros_and_text_columns_are_named(job, folder):
    sparse = run_here(job, "moments", write(job, folder / "s", "1 1:2 3:-4\n1 1:5\n1 1:3 3:-1\n"))
    assert_like_twin(sparse["moments"], np.array([[2.0, 0, -4], [5, 0, 0], [3, 0, -1]]))
    mixed = run_here(job, "moments", write(job, folder / "t", "who,x\nAda,1\nBo,NA\n"))
    assert (
        mixed["moments"]["column"].tolist() == ["x"]
        and "Skipped 1 text column: who." in mixed.notes
    )
