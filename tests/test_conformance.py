"""Every built-in plugin passes `harpist.testing.check`."""

import numpy as np
import pytest

import harpist
from harpist.registry import PLUGINS, registered

RANDOM = np.random.default_rng(0)
USERS, ITEMS = RANDOM.integers(40, size=(2, 3000))
RATINGS = {"user": USERS, "item": ITEMS, "rating": RANDOM.normal(USERS % 3 + ITEMS % 2, 0.5)}
ROWS = {"x": USERS, "kind": np.array(["a", "b"])[ITEMS % 2], "y": RATINGS["rating"]}
SUBJECTS = [
    line.split() for line in ("apple pear plum fig", "river lake pond sea", "iron zinc tin lead")
]
TEXTS = {"text": [" ".join(RANDOM.choice(SUBJECTS[n % 3], 20)) for n in range(90)]}
LABELLED = TEXTS | {"subject": np.arange(90) % 3}

# Users click the items of their own one of four tastes. A fifth of those clicks is kept to test on.
LIKED = np.argwhere(np.arange(80)[:, None] % 4 == np.arange(60) % 4)
IS_TEST = RANDOM.random(len(LIKED)) < 0.2
CLICKS, LATER = ({"user": LIKED[k, 0], "item": LIKED[k, 1]} for k in (~IS_TEST, IS_TEST))

# A plugin's input, its options, the metric of its quality if it is random, and what applies it.
CASES = {
    "moments": (ROWS, {}, None, {}),
    "covariance": (ROWS, {}, None, {}),
    "pca": (ROWS, {}, None, {"predict": [ROWS]}),
    "kmeans": (ROWS, {"clusters": 3, "starts": 2}, "inertia", {}),
    "corpus": (TEXTS, {}, None, {}),
    "lda": (
        TEXTS,
        {"topics": 3, "iterations": 60},
        "log_likelihood",
        {"lda-infer": [TEXTS], "similar": [TEXTS]},
    ),
    "flock": (LABELLED, {"generations": 20, "label_column": "subject"}, "nmi", {"flock-cut": []}),
    "mf": (
        RATINGS,
        {"rank": 6, "epochs": 5},
        "train_rmse",
        {"mf-predict": [RATINGS], "mf-recommend": [], "mf-similar": []},
    ),
    "als": (CLICKS, {"rank": 4, "epochs": 3, "test": LATER, "top": 3}, "test_recall", {}),
    "linear": (ROWS, {"epochs": 5}, "train_rmse", {"linear-predict": [ROWS]}),
    "boost": (ROWS, {"trees": 5}, None, {}),
    "forest": (ROWS, {"trees": 3}, None, {}),
}
USERS_OPTIONS = {"flock-cut": {"clusters": 2}}


def test_no_built_in_is_left_out():
    assert {name for plugin, case in CASES.items() for name in (plugin, *case[3])} == set(
        registered(PLUGINS)
    )


@pytest.mark.slow
@pytest.mark.parametrize("plugin", CASES)
def test_it_passes(plugin, check):
    data, options, quality, users = CASES[plugin]
    random = {"metrics": [quality], "tolerance": 0.05} if quality else {}
    check(plugin, data, workers=[1, 2], **random, **options)
    model = harpist.run(plugin, data, in_process=True, **options)
    for user, inputs in users.items():
        check(user, model, *inputs, workers=[1, 2], tolerance=1e-5, **USERS_OPTIONS.get(user, {}))


def trained_on_one_and_two_workers(plugin, standing):
    data, options, _, _ = CASES[plugin]
    return [
        harpist.run(plugin, data, in_process=True, **options),
        standing.run(plugin, data, workers=2, **options),
    ]


@pytest.mark.slow
def test_flock_finds_the_same_groups_at_any_worker_count(standing):
    together = LABELLED["subject"][:, None] == LABELLED["subject"]
    for result in trained_on_one_and_two_workers("flock", standing):
        clusters = np.asarray(result.model.predict(TEXTS["text"]))
        np.testing.assert_array_equal(clusters[:, None] == clusters, together)


@pytest.mark.slow
def test_als_gives_the_same_scores_at_any_worker_count(standing):
    one, two = (
        result.model.predict(*LIKED.T)["prediction"]
        for result in trained_on_one_and_two_workers("als", standing)
    )
    np.testing.assert_allclose(two, one, atol=1e-3)
    assert np.median(one) > 0.5  # A click is fitted to 1, and an untrained model scores about 0.
