"""Covariance and PCA, against pandas and scikit-learn."""

import numpy as np
import pandas
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import dump_svmlight_file
from sklearn.decomposition import PCA
from workers import on_master, on_workers, run_here, write

from harpist import UserError

_RANDOM = np.random.default_rng(0)
VALUES = (_RANDOM.normal(size=(400, 5)) @ _RANDOM.normal(size=(5, 5)) * 64).round() / 64


def saved(job, path, values):
    if path.suffix == ".npy":
        on_master(job, lambda: np.save(path, values))
    else:
        on_master(job, lambda: dump_svmlight_file(values, np.ones(len(values)), str(path)))
    return path


@on_workers
def test_covariance_is_that_of_pandas_with_gaps_and_a_mean_of_1e9(job, folder):
    plain = pandas.DataFrame(VALUES, columns=[*"abcde"]).assign(same=0.1)
    gaps = plain.mask(np.random.default_rng(0).random(plain.shape) < 0.2).assign(none=np.nan)
    gaps.loc[:250, "b"] = np.nan
    for frame in (plain, gaps):
        path = write(job, folder / "t.csv", (frame + 1e9).to_csv(index=False))
        for options in ({"threads": 2}, {"backend": "daal"}):
            result = run_here(job, "covariance", path, **options)
            for name, expected in {"covariance": frame.cov(), "correlation": frame.corr()}.items():
                found = result[name].to_pandas().set_index("column")
                expected.loc["same"] = expected["same"] = found["same"]  # pandas has noise there.
                np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
            assert result["covariance"]["same"][0] == 0 and np.isnan(found["same"]).all()
    assert "without correlations: 'same', 'none'" in " ".join(result.notes)
    assert "strongest" in result.report_page()
    sparse = np.pad(VALUES * (VALUES > 1), [(0, 0), (60, 0)])
    sparse[:, 0] = VALUES[:, 0] + 1e9
    found = run_here(job, "covariance", saved(job, folder / "t.libsvm", sparse))["covariance"]
    np.testing.assert_allclose(
        found.to_pandas().iloc[:, 1:], np.cov(sparse.T), rtol=1e-8, atol=1e-9
    )


@on_workers
def test_components_are_scikit_learns_by_either_method(job, folder):
    random = np.random.default_rng(1)
    wide = random.normal(size=(200, 4)) * [9, 5, 3, 2] @ random.normal(size=(4, 1100))
    wide = (wide * (random.random(wide.shape) < 0.3)).round(3)
    for name, values, options in (
        ("a.npy", VALUES + 1e9, {}),
        ("a.npy", VALUES, {"scale": True, "backend": "daal"}),
        ("b.npy", wide, {"scale": True}),
        ("b.libsvm", wide, {"threads": 2}),
    ):
        result = run_here(job, "pca", saved(job, folder / name, values), components=2, **options)
        scaled = (values - values[0]) / (values.std(axis=0, ddof=1) if "scale" in options else 1)
        peer = PCA(2, svd_solver="full").fit(scaled)
        np.testing.assert_allclose(result["components"], peer.components_, atol=1e-4)
        assert result["variances"]["share"] == pytest.approx(peer.explained_variance_ratio_)
        scores = result.model.transform(csr_array(values) if "svm" in name else values)
        np.testing.assert_allclose(scores, peer.transform(scaled), atol=1e-3 * scores.std())
    assert "loadings" in result.report_page()


@on_workers(counts=(1, 3))
def test_gaps_count_as_the_mean_and_bad_input_is_named(job, folder):
    frame = pandas.DataFrame(VALUES, columns=[*"abcde"]).mask(VALUES > 2).assign(none=np.nan)
    path = write(job, folder / "t.csv", frame.to_csv(index=False))
    model = run_here(job, "pca", path, components=2).model
    expected = PCA(2).fit_transform(frame.fillna(frame.mean()).fillna(0))
    found = model.transform(frame.iloc[:, ::-1].rename(columns=str.upper))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    with pytest.raises(UserError, match="no column 'a'"):
        model.transform(frame[["b"]])
    for plugin, text, options, message in (
        ("pca", "a,b\n1,2\n3,5\n", {"components": 3}, "only 2 numeric columns"),
        ("pca", "a,b\n1,2\n3,5\n", {"components": 2}, "2 rows have 1"),
        ("pca", "a,b\n1,2\n1,2\n", {}, "every column is constant"),
        ("covariance", "a,b\n1,2\n3,inf\n", {}, "column 'b' holds infinity"),
    ):
        with pytest.raises(UserError, match=message):
            run_here(job, plugin, write(job, folder / "t.csv", text), **options)
    with pytest.raises(UserError, match="covariance of 9,000,000 columns needs about"):
        run_here(job, "covariance", write(job, folder / "w.libsvm", "1 1:1\n1 9000000:2\n"))
