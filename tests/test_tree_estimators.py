"""The estimators of boosted trees and of forests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.utils.estimator_checks import check_estimator

import harpist
from harpist.sklearn import BoostingClassifier, BoostingRegressor, ForestClassifier, ForestRegressor

X = np.random.default_rng(0).normal(size=(300, 4)) * [1, 0, 1, 1]
Y = 3 * X[:, 3] + X[:, 0]
KINDS = [BoostingClassifier, BoostingRegressor, ForestClassifier, ForestRegressor]
UNWEIGHTED = {
    f"check_sample_weight_equivalence_on_{data}_data": "bins and samples go by rows, not weights"
    for data in ("dense", "sparse")
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(  # Between them, they have both plugins and both kinds of target.
    "estimator", [BoostingClassifier(3, learning_rate=1, holdout=0), ForestRegressor(3)], ids=str
)
def test_scikit_learns_own_checks(estimator):
    check_estimator(estimator, expected_failed_checks=UNWEIGHTED)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", [np.asarray, csr_array, pd.DataFrame])
def test_importances_follow_the_order_of_the_columns(kind, form):
    targets = Y > 0 if "Classifier" in kind.__name__ else Y
    found = kind(5).fit(form(X), targets, sample_weight=1 + np.arange(300) % 2).feature_importances_
    assert len(found) == 4 and found.sum() == pytest.approx(1)
    assert found.argmax() == 3 and found[1] == 0


def test_the_parameters_are_the_commands_options_and_a_pickle_predicts_alike():
    frame = pd.DataFrame({"a": X[:, 0], "kind": np.where(X[:, 3] > 0, "up", "down")})
    shared = {"loss": "quantile", "quantile": 0.8, "monotone": ["a+"], "holdout": 0, "l2": 2}
    fitted = BoostingRegressor(7, max_leaf_nodes=3, min_samples_leaf=9, **shared).fit(frame, Y)
    result = harpist.run(
        "boost", frame, Y, trees=7, leaves=3, min_rows=9, in_process=True, **shared
    )
    found = pickle.loads(pickle.dumps(fitted)).predict(frame)
    assert found.tolist() == result.model.predict(frame).tolist()


@pytest.mark.parametrize("kind", [BoostingRegressor, ForestRegressor])
def test_a_regressor_takes_zeros_and_ones_for_numbers(kind):
    found = kind(5, min_samples_leaf=40).fit(X, 1 * (Y > 0)).predict(X)
    assert ((found > 0) & (found < 1)).any()
