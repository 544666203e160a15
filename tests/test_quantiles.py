"""Quantiles, groups and text columns of `moments`, against pandas."""

from unittest.mock import patch

import numpy as np
import pandas
import pytest
from sklearn.datasets import dump_svmlight_file
from support import public
from workers import on_master, on_workers, run_here, write

from harpist import UserError
from harpist.algorithms.moments import texts
from harpist.learn.quantiles import finder

SHARES = [0.5, 0, 0.25, 0.999, 1]
_RANDOM = np.random.default_rng(0)
FRAME = pandas.DataFrame(
    {
        "shop": _RANDOM.choice(["b", "a", "=c", ""], 3000),
        "day": _RANDOM.integers(8, 12, 3000),
        "close": 1e9 + _RANDOM.normal(size=3000),
        "ties": _RANDOM.choice([-0.0, 0.0, 1.0, -3.0, np.nan], 3000),
        "wild": _RANDOM.standard_cauchy(3000) ** 9,
        "same": 7.0,
    }
)
NUMBERS = ["close", "ties", "wild", "same"]


def budgets():
    """Run a loop's body with the usual limits, and then with some so low that all paths are met."""
    for limits in (
        {},
        {"SORTED_CELLS": 40},
        {"SORTED_CELLS": 200, "COUNTERS": 64, "HELD_BYTES": 0},
    ):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in limits.items():
                patch.setattr(finder, name, value)
            yield


@on_workers
def test_quantiles_are_numpys_for_dense_and_sparse_tables(job, folder):
    path = write(job, folder / "t.csv", FRAME[NUMBERS].to_csv(index=False))
    sparse = _RANDOM.normal(size=(500, 4)).round(1) * (_RANDOM.random((500, 4)) < [0, 0.1, 0.7, 1])
    sparse = job.broadcast(sparse)
    on_master(job, lambda: dump_svmlight_file(sparse, np.ones(500), str(folder / "t.libsvm")))
    for _ in budgets():
        for source, values, options in (
            (path, FRAME[NUMBERS].to_numpy(), {}),
            (folder / "t.libsvm", sparse, {"first_index": 0}),
        ):
            found = run_here(job, "moments", source, quantiles=SHARES, **options)["moments"]
            for share in SHARES:
                expected = np.nanquantile(values, share, axis=0)
                np.testing.assert_allclose(found[f"q{share}"], expected, rtol=1e-14)
            assert found["nonzero"].tolist() == (abs(values) > 0).sum(axis=0).tolist()
    odd = write(job, folder / "odd.csv", "a,b\n1,\ninf,\ninf,\n")
    found = run_here(job, "moments", odd, quantiles=[0, 0.25, 1])["moments"]
    assert [found[name][0] for name in ("q0", "q0.25", "q1")] == [1, np.inf, np.inf]
    assert np.isnan(found["q1"][1])


@on_workers
def test_groups_have_the_statistics_that_pandas_gives(job, folder):
    path = write(job, folder / "t.csv", FRAME.to_csv(index=False))
    for _ in budgets():
        for by in (["day"], ["day", "shop"]):
            result = run_here(job, "moments", path, by=by, quantiles=[0.3])
            found, groups = result["moments"], FRAME.groupby(by)[NUMBERS]
            assert found.columns[: len(by) + 1] == [*by, "column"]
            assert found["day"][::4].tolist() == [str(key[0]) for key, _ in groups]
            assert result.metrics == {"rows": 3000, "groups": groups.ngroups}
            for name, expected in {
                "count": groups.count(),
                "missing": groups.agg(lambda cells: cells.isna().sum()),
                "nonzero": groups.agg(lambda cells: (abs(cells) > 0).sum()),
                "minimum": groups.min(),
                "mean": groups.mean(),
                "variance": groups.agg(lambda cells: (cells - cells.min()).var()),
                "q0.3": groups.quantile(0.3),
            }.items():
                np.testing.assert_allclose(found[name], expected.to_numpy().ravel(), rtol=1e-9)
    assert "Groups" in result.report_page()
    with pytest.raises(UserError, match=r"--by.*shops"):
        run_here(job, "moments", path, by=["shops"])


@on_workers(counts=(1, 3))
def test_text_columns_are_counted(job, folder):
    found = run_here(job, "moments", public("labelled/adult-train.csv.gz"))["text_columns"]
    assert found["missing"].sum() == 4262
    first = [found[name][0] for name in ("count", "distinct", "value_1", "rows_1")]
    assert first == [30725, 8, "Private", 22696]
    rows = "".join(f"{f'id{n}' if n % 4 else '?'},{n}\n" for n in range(100))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(texts, "MOST_DISTINCT", 5)
        found = run_here(job, "moments", write(job, folder / "t.csv", "a,b\n" + rows))
    assert [found["text_columns"][name][0] for name in ("count", "missing", "distinct")] == [
        75,
        25,
        -1,
    ]


@on_workers
def test_brackets_change_no_quantile_even_when_they_miss(job, folder):
    random, shares = np.random.default_rng(0), [0, 0.25, 0.251, 0.9]
    values = np.column_stack(
        [np.sort(random.normal(size=100_000)), *random.standard_cauchy(size=(4, 100_000)).round(1)]
    )
    values[::3, 1] = np.nan
    on_master(job, lambda: np.save(folder / "table.npy", values))
    expected, real = np.nanquantile(values, shares, axis=0), finder.brackets_of
    for shift in (0, 0.5):
        with patch.object(finder, "brackets_of", lambda *given, by=shift: real(*given) + by):
            found = run_here(job, "moments", folder / "table.npy", quantiles=shares)["moments"]
        np.testing.assert_allclose([found[f"q{share}"] for share in shares], expected, rtol=1e-14)


@on_workers
def test_wide_groups_are_pandas_and_lookalikes_are_noted(job, folder):
    random = np.random.default_rng(1)
    values = 1e6 + random.normal(size=(400, 19))
    values[random.random(values.shape) < 0.3] = np.nan
    values[random.random(values.shape) < 0.1] = 0
    frame = pandas.DataFrame(values).add_prefix("c").assign(g=["Köln", "KÖLN", "b", "c"] * 100)
    result = run_here(
        job, "moments", write(job, folder / "t.csv", frame.to_csv(index=False)), by=["g"]
    )
    found, groups = result["moments"], frame.groupby("g")
    for name, expected in {
        "count": groups.count(),
        "minimum": groups.min(),
        "maximum": groups.max(),
        "sum": groups.sum(),
        "variance": groups.var(),
        "nonzero": groups.agg(lambda cells: (cells.abs() > 0).sum()),
    }.items():
        np.testing.assert_allclose(found[name], expected.to_numpy().ravel(), rtol=1e-10)
    assert sum("'KÖLN' and 'Köln' look alike" in note for note in result.notes) == 1
