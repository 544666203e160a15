"""Large tables wait as float32 only where that loses nothing that matters."""

from unittest.mock import patch

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from workers import on_workers, run_here, write

from harpist.learn.examples import source
from harpist.learn.narrowing import narrowed
from harpist.learn.quantiles import finder
from harpist.runtime.inputs import scan

RANDOM = np.random.default_rng(0)
NORMAL, NOISE = RANDOM.normal(size=(2000, 8)), RANDOM.logistic(size=2000)


def fitted(job, path, features, target):
    """Train on a CSV file in several blocks, any of which may be narrowed."""
    lines = (",".join(map(repr, row)) for row in np.column_stack([features, target]).tolist())
    write(job, path, "\n".join(["a,b,c,d,e,f,g,h,target", *lines]))
    with patch.object(source, "_LARGE_CHUNK", 0), patch.object(scan, "BLOCK_BYTES", 20_000):
        return run_here(job, "linear", path, holdout=0)["coefficients"]["coefficient"]


@pytest.mark.parametrize(
    ("column", "fits"),
    [
        (NOISE, True),
        (np.full(2000, 2013.0), True),
        (np.where(NOISE > 0, NOISE, np.nan), True),
        (40.7 + NOISE / 100, False),
        (1.7e9 + np.arange(2000), False),
        (NOISE * 1e-50, False),
        (np.where(np.arange(2000) == 1, 1e39, NOISE), False),
    ],
)
def test_a_column_is_narrowed_only_if_its_cells_stay_apart(column, fits):
    values = np.column_stack([NORMAL[:, 0], column, NOISE * 1e300])
    found = narrowed(values, 2, 2.0**-20)
    assert (found is not None) == fits
    assert not fits or np.array_equal(found, values[:, :2].astype("f4"), equal_nan=True)


@on_workers(counts=(1, 3))
def test_narrowed_rows_give_the_peers_model_even_if_a_column_is_far_from_zero(job, folder):
    labels = NORMAL[:, 0] - NORMAL[:, 1] + NOISE > 0
    peer = LogisticRegression(tol=1e-10).fit(NORMAL / NORMAL.std(axis=0), labels)
    for shift in (0, 1e9):
        found = fitted(job, folder / f"{shift}.csv", NORMAL + shift * np.eye(8)[0], labels)
        np.testing.assert_allclose(found[1:], peer.coef_[0] / NORMAL.std(axis=0), atol=2e-4)


@on_workers(counts=(1, 3))
def test_least_squares_keeps_its_digits_if_the_target_began_like_classes(job, folder):
    target = np.where(np.arange(2000) < 1500, NOISE > 0, NORMAL[:, 0] + NOISE)
    expected = np.linalg.lstsq(np.column_stack([np.ones(2000), NORMAL]), target)[0]
    np.testing.assert_allclose(fitted(job, folder / "t.csv", NORMAL, target), expected, atol=1e-12)


@on_workers(counts=(1,))
def test_quantiles_stay_exact_when_only_some_chunks_are_narrowed(job, folder):
    chunks, cells = [NORMAL.round(), NORMAL], finder.QuantileFinder()
    with patch.object(finder, "_LARGE_PIECE", 0):
        for chunk in chunks:
            cells.keep(chunk)
    values, shares = np.concatenate(chunks), [0.05, 0.2, 0.5]
    found = cells.find(job, shares, np.full(8, 4000), values.min(axis=0), values.max(axis=0))
    np.testing.assert_allclose(found, np.quantile(values, shares, axis=0).T, 1e-14)
