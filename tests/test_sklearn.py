"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from test_models import NEW, TABLE, TEXTS, X, Y

import harpist
from harpist.sklearn import LDA, PCA, Flock, KMeans, LinearClassifier, LinearRegressor

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings(
        "ignore:LDA takes counts", "error::RuntimeWarning:harpist.learn.encoder.fitting"
    ),
]

ESTIMATORS = [
    LDA(3, max_iter=10),
    PCA(),
    Flock(generations=20),
    KMeans(2, n_init=1),
    LinearClassifier(),
    LinearRegressor(),
]
UNWEIGHTED = "features are scaled, and the default penalty is set, by the rows without weights"
EXCEPTIONS = {
    kind: {
        f"check_sample_weight_equivalence_on_{data}_data": UNWEIGHTED
        for data in ("dense", "sparse")
    }
    for kind in (LinearClassifier, LinearRegressor)
}


@parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=lambda estimator: EXCEPTIONS.get(type(estimator), {})
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_search_over_a_pipeline_runs_in_a_session_and_can_be_pickled():
    with harpist.Session(workers=2) as session:
        pipeline = make_pipeline(PCA(workers=session), LinearClassifier(workers=session))
        search = GridSearchCV(
            pipeline, {"pca__n_components": [1, 2]}, cv=2, error_score="raise"
        ).fit(X, Y)
    assert search.best_estimator_[0].result_.workers == 2 and search.best_score_ > 0.98
    assert (
        pickle.loads(pickle.dumps(search.best_estimator_)).predict(X).tolist()
        == search.predict(X).tolist()
    )


def test_texts_and_counts_go_through_a_pipeline():
    for first in ([], [CountVectorizer()]):
        pipeline = make_pipeline(*first, LDA(3, max_iter=50), LinearClassifier()).fit(TEXTS, Y[:90])
        assert pipeline.predict([NEW[0], NEW[3]]).tolist() == ["w", "v"]
    assert LinearClassifier().fit(TEXTS, Y[:90]).predict(NEW[3:]).tolist() == ["v"]
    for clusterer in (KMeans(3), Flock(3)):
        assert len(set(zip(clusterer.fit_predict(TEXTS), Y, strict=False))) == 3


def test_least_squares_is_scikit_learns_and_takes_categories():
    targets = X @ [1, -2, 0.5] + np.sin(np.arange(120))
    np.testing.assert_allclose(
        LinearRegressor(workers=2).fit(X, targets).coef_, LinearRegression().fit(X, targets).coef_
    )
    frame = pd.DataFrame(TABLE | {"kind": Y})
    assert LinearRegressor().fit(frame, 10.0 * (Y == "v")).score(frame, 10.0 * (Y == "v")) > 0.999
