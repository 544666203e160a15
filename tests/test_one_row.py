"""The short ways for a few rows give what the long way gives."""

import numpy as np
import pandas as pd
import pytest

import harpist
from harpist import DataWarning, Given, UserError
from harpist.io.data.foreign import as_arrow

X = np.random.default_rng(0).uniform(1, 9, size=(100, 3))


def test_a_row_of_an_array_gets_its_answer_in_a_batch_and_the_same_doubts():
    model = harpist.run("linear", X, X @ [1, 2, 3], in_process=True, quiet=True).model
    for rows in (X, X.astype(np.float32), X.astype(int), np.asfortranarray(X)):
        np.testing.assert_allclose(model.predict(rows[4:6]), model.predict(rows)[4:6], rtol=1e-14)
    assert model.apply(X[4:6])["id"].tolist() == [0, 1]
    for cell, doubt in (np.nan, "Missing"), (1e3, "far outside"), (1e-3, "far outside"):
        with pytest.warns(DataWarning, match=doubt):
            model.predict(np.array([[2, cell, 2]]))
    with pytest.raises(UserError, match="finite"):
        model.predict(np.array([[2, np.inf, 2]]))


def test_a_mark_within_trainings_range_is_missing_in_one_row_too():
    model = harpist.run("linear", X, X[:, 1], missing=["2"], in_process=True, quiet=True).model
    with pytest.warns(DataWarning, match="Missing"):
        assert model.predict(np.array([[3.0, 2, 3]])) == pytest.approx(X[:, 1].mean())


def test_every_type_of_pandas_is_read_as_in_a_table_of_arrow():
    frame = pd.DataFrame(
        {
            0: [1.5, np.nan],
            "small": np.float32([0.1, 2]),
            "nullable": pd.array([1, None], "Int64"),
            "flag": pd.array([True, None], "boolean"),
            "text": pd.array(["a", None], "string"),
            "mixed": [True, "x"],
            "words": pd.Categorical(["b", None], ["a", "b"]),
            "codes": pd.Categorical([7, None]),
            "band": pd.interval_range(0, 2),
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "seen": pd.to_datetime(["2024-01-05 08:30", None]).tz_localize("Europe/Paris"),
            "wait": pd.to_timedelta([90, None], "s"),
        }
    )
    names = [*map(str, frame)]
    short, long = Given(frame, names), Given(as_arrow(frame), names)
    assert [short.texts(name) for name in names] == [long.texts(name) for name in names]
    assert short.texts("words") == ["b", ""] and short.texts("month") == ["2024-01", "2024-02"]


@pytest.mark.parametrize("plugin", ["boost", "forest"])
@pytest.mark.parametrize("classes", [2, 3])
def test_trees_give_one_row_the_very_bits_that_it_gets_in_a_batch(plugin, classes):
    targets = X.sum(axis=1).astype(int) % classes
    options = {"loss": "logistic", "trees": 7, "holdout": 0, "in_process": True, "quiet": True}
    model = harpist.run(plugin, X, targets, **options).model
    alone = [model.predict_proba(row[None])[0].tolist() for row in X]
    assert alone == model.predict_proba(X).tolist() and len({*map(tuple, alone)}) > 5
    assert model.predict_proba(np.tile(X, (200, 1))).tolist() == alone * 200
