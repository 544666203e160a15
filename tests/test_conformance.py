"""Every built-in plugin passes `harpist.testing.check`."""

import numpy as np
import pytest

import harpist
from harpist.registry import PLUGINS, registered
from harpist.testing import check

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
USERS, ITEMS = RANDOM.integers(40, size=(2, 3000))
RATINGS = {"user": USERS, "item": ITEMS, "rating": RANDOM.normal(USERS % 3 + ITEMS % 2, 0.5)}
ROWS = {"x": USERS, "kind": np.array(["a", "b"])[ITEMS % 2], "y": RATINGS["rating"]}
SUBJECTS = [
    line.split() for line in ("apple pear plum fig", "river lake pond sea", "iron zinc tin lead")
]
TEXTS = {"text": [" ".join(RANDOM.choice(SUBJECTS[n % 3], 20)) for n in range(90)]}

# A plugin's input, its options, the metric of its quality if it is random, and what applies it.
CASES = {
    "moments": (ROWS, {}, None, {}),
    "covariance": (ROWS, {}, None, {}),
    "pca": (ROWS, {}, None, {"predict": [ROWS]}),
    "kmeans": (ROWS, {"clusters": 3, "starts": 2}, "inertia", {}),
    "corpus": (TEXTS, {}, None, {}),
    "lda": (TEXTS, {"topics": 3, "iterations": 60}, "log_likelihood", {"lda-infer": [TEXTS]}),
    "flock": (TEXTS, {"generations": 20}, "clusters", {"flock-cut": []}),
    "mf": (
        RATINGS,
        {"rank": 6, "epochs": 5},
        "train_rmse",
        {"mf-predict": [RATINGS], "mf-recommend": [], "mf-similar": []},
    ),
    "als": (RATINGS | {"rating": USERS}, {"rank": 4, "epochs": 3}, "l2", {}),
    "linear": (ROWS, {"epochs": 5}, "train_rmse", {"linear-predict": [ROWS]}),
}
USERS_OPTIONS = {"flock-cut": {"clusters": 2}}


def test_no_built_in_is_left_out():
    assert {name for plugin, case in CASES.items() for name in (plugin, *case[3])} == set(
        registered(PLUGINS)
    )


@pytest.mark.parametrize("plugin", CASES)
def test_it_passes(plugin):
    data, options, quality, users = CASES[plugin]
    random = {"metrics": [quality], "tolerance": 0.05} if quality else {}
    check(plugin, data, workers=[1, 2], **random, **options)
    model = harpist.run(plugin, data, in_process=True, **options)
    for user, inputs in users.items():
        check(user, model, *inputs, workers=[1, 2], tolerance=1e-5, **USERS_OPTIONS.get(user, {}))
