"""L-BFGS, exact least squares, prose, weights and scores, against scikit-learn."""

from unittest.mock import patch

import numpy as np
import pandas
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from support import public
from workers import on_workers, resumed, run_here, write

from harpist import UserError
from harpist.learn.examples import Source

_RANDOM = np.random.default_rng(0)
X = _RANDOM.normal(size=(600, 4))
X = (X - X.mean(axis=0)) / X.std(axis=0)
FRAME = pandas.DataFrame(X, columns=[*"abcd"])
CLASSES = np.array([*"pqr"])[(X[:, :3] + _RANDOM.gumbel(size=(600, 3)) + [1, 0, -1]).argmax(axis=1)]
WEIGHTS = _RANDOM.random(600)
WEIGHTS /= WEIGHTS.mean()
NOISE = _RANDOM.normal(size=600)


def saved(job, folder, **columns):
    return write(job, folder / "t.csv", FRAME.assign(**columns).to_csv(index=False))


@pytest.mark.slow
@on_workers
def test_softmax_weights_and_scores_are_scikit_learns(job, folder):
    for labels, options, theirs, weights in (
        (CLASSES, {"exclude": ["w"]}, {}, None),
        (
            CLASSES,
            {"exclude": ["w"], "class_weight": "balanced"},
            {"class_weight": "balanced"},
            None,
        ),
        (np.where(CLASSES == "p", "p", "q"), {"weight_column": "w", "threads": 2}, {}, WEIGHTS),
    ):
        path = saved(job, folder, label=labels, w=WEIGHTS)
        result = run_here(job, "linear", path, test=path, **options)
        peer = LogisticRegression(tol=1e-8, **theirs).fit(X, labels, weights)
        found = result.model.predict_proba(FRAME.iloc[:, ::-1])
        np.testing.assert_allclose(found, peer.predict_proba(X), atol=1e-3)
        guesses = run_here(job, "linear-predict", result.path, path)["predictions"]
        assert guesses["prediction"].tolist() == result.model.predict(X).tolist()
        assert guesses["probability"] == pytest.approx(found.max(axis=1))
        ranked = found if found.shape[1] > 2 else found[:, 1]
        area = metrics.roc_auc_score(labels, ranked, multi_class="ovr")
        assert result["test_auc"] == pytest.approx(area, abs=1e-4)
        assert result["test_log_loss"] == pytest.approx(metrics.log_loss(labels, found))
        cells = metrics.confusion_matrix(labels, guesses["prediction"].astype(str))
        assert result["confusion"]["rows"].tolist() == cells[cells > 0].tolist()
    assert "Confusion matrix" in result.report_page()


@on_workers
def test_harps_sample_has_the_exact_answer_for_both_targets(job, folder):
    train, test = public("labelled/harp-regression"), public("labelled/harp-regression-test.csv")
    rows = np.vstack(
        [np.loadtxt(path, delimiter=",", usecols=range(12)) for path in sorted(train.iterdir())]
    )
    asked, peer = (
        np.loadtxt(test, delimiter=",", usecols=range(12)),
        LinearRegression().fit(rows[:, :10], rows[:, 10:]),
    )
    result, expected = (
        run_here(job, "linear", train, test=test, target="11,12"),
        peer.predict(asked[:, :10]),
    )
    coefficients = np.column_stack([peer.intercept_, peer.coef_]).ravel()
    np.testing.assert_allclose(result["coefficients"]["coefficient"], coefficients, rtol=1e-8)
    np.testing.assert_allclose(result.model.predict(asked[:, :10]), expected, rtol=1e-8)
    assert result["test_r2"] == pytest.approx(metrics.r2_score(asked[:, 10:], expected))
    found = run_here(job, "linear-predict", result.path, test)
    assert found["predictions"]["prediction_column_12"] == pytest.approx(expected[:, 1])
    assert found["rmse"] == pytest.approx(result["test_rmse"])


@on_workers(counts=(1, 3))
def test_penalties_collinear_columns_and_bad_input(job, folder):
    y = X[:, 0] + NOISE
    path = saved(job, folder, y=y)
    for solver in ("exact", "lbfgs"):
        result = run_here(job, "linear", path, solver=solver, l2=[100, 0.01, 3])
        assert result["l2"] == 0.01 and len(result["comparison"]) == 3
        expected = Ridge(0.01 * 600).fit(X, y).coef_
        assert result["coefficients"]["coefficient"][1:] == pytest.approx(expected, abs=1e-4)
    result = run_here(job, "linear", saved(job, folder, y=y, twice=2 * X[:, 0], same=1))
    assert "follow from others: 'a', 'twice'." in " ".join(result.notes)
    a, *_, twice, same = result["coefficients"]["scaled"][1:]
    assert a == pytest.approx(twice) and same == 0
    path = saved(job, folder, y=y, w=np.where(np.arange(600) == 7, -1, 1))
    for options, message in (
        ({"weight_column": "w"}, "weight 'w' is negative or missing in 1 of"),
        ({"solver": "lbfgs", "l1": 0.1}, "--l1 needs --solver sgd"),
        ({"solver": "sgd", "target": "y,a"}, "cannot take several targets"),
        ({"class_weight": "balanced"}, "needs classes"),
    ):
        with pytest.raises(UserError, match=message):
            run_here(job, "linear", path, **options)


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_prose_is_read_as_words(job, folder):
    train, test = (public(f"labelled/sms-{part}.csv.gz") for part in ("train", "test"))
    result = run_here(job, "linear", train, test=test)
    assert result["test_accuracy"] >= 0.98 and "Prose, read as words: text." in result.notes
    found = run_here(job, "linear-predict", result.path, test)
    assert found["accuracy"] == pytest.approx(result["test_accuracy"])
    texts = pandas.read_csv(test, keep_default_na=False)["text"].tolist()
    assert result.model.predict(texts).tolist() == found["predictions"]["prediction"].tolist()


@on_workers(counts=(2,))
def test_lbfgs_resumes_exactly(job, folder):
    path = saved(job, folder, label=CLASSES)
    whole, again = (
        run_here(job, "linear", path),
        resumed(job, folder / "r", "linear", path, after=3),
    )
    np.testing.assert_array_equal(*(it["coefficients"]["scaled"] for it in (whole, again)))


@on_workers
def test_correlated_columns_and_rare_categories_take_few_steps(job, folder):
    twin, kind = X[:, 0] + 0.03 * NOISE, np.minimum(1 / WEIGHTS, 30).astype(int)
    labels = X[:, 1] + NOISE + (kind % 2) + 4 * WEIGHTS[::-1] > 4
    path = saved(job, folder, twin=twin, kind=kind, label=labels.astype(int))
    result = run_here(job, "linear", path, categories=["kind"], l2=1e-5)
    design = np.column_stack([X, twin / twin.std(), pandas.get_dummies(kind)])
    peer = LogisticRegression(C=1 / (1e-5 * len(X)), solver="newton-cholesky", tol=1e-10)
    best = metrics.log_loss(labels, peer.fit(design, labels).predict_proba(design))
    assert result["train_log_loss"] == pytest.approx(best, rel=1e-4)
    assert len(result.history) <= 20


@on_workers(counts=(1,))
def test_rows_that_wait_for_their_scales_hold_no_more_than_their_own_cells(job, folder):
    real, seen = Source.stage, []

    def stage(source, *arguments):
        yield from real(source, *arguments)
        seen.extend(part.base is None for piece in source.pieces for part in piece.get()[:3])

    with patch.object(Source, "stage", stage):
        run_here(job, "linear", saved(job, folder, label=NOISE > 0))
    assert seen and all(seen)
