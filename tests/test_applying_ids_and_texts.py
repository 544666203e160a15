"""`apply` of `lda`, `mf` and `als` gives the command's table, and its doubts, for any rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from test_models import NEW, TEXTS, run
from workers import on_workers, run_here, write

from harpist import DataWarning, UserError

RANDOM = np.random.default_rng(0)
RATINGS = pd.DataFrame(
    {
        "movieId": RANDOM.choice(["007", "7", "film", "v1.0"], 90),
        "userId": RANDOM.integers(9, size=90),
        "rating": RANDOM.integers(1, 6, 90),
    }
)
FORMS = [lambda frame: frame, pl.from_pandas, lambda frame: frame.to_dict("records")]


def warned(call, *arguments):
    """What a call gives, and the texts of its warnings."""
    with pytest.warns(DataWarning) as caught:
        return call(*arguments), sorted(str(warning.message) for warning in caught)


def test_apply_of_topics_is_the_commands_table_alone_or_in_a_batch(tmp_path):
    def table(texts):
        return pd.DataFrame({"key": [f"k{n}" for n in range(len(texts))], "body": texts})

    result = run("lda", table(TEXTS), topics=3, iterations=30, text_column="body", id_column="key")
    (new := table(NEW)).to_csv(tmp_path / "new.csv", index=False)
    written = run("predict", result, tmp_path / "new.csv")
    expected = written["doc_topics"].records()
    assert [row["id"] for row in expected if row["topic"] == -1] == ["k1", "k2"]
    for form in FORMS:
        found, warnings = warned(result.model.apply, form(new))
        assert found.records() == expected
        assert warnings == ["Texts with no known word: 2. They get topic -1."]
        assert warnings[0] in written.notes
    alone = result.model.apply(iter(NEW[3:])).records()
    assert alone == [row | {"id": 0} for row in expected if row["id"] == "k3"]
    assert result.model.apply([]).columns == ["id", "topic", "weight"]


@pytest.mark.parametrize("plugin", ["mf", "als"])
def test_apply_of_pairs_is_the_commands_table_however_an_id_was_held(plugin, tmp_path):
    result = run(plugin, RATINGS, rank=4, epochs=2)
    new = pd.DataFrame({"movieId": ["7", "007", "v1", "FILM", "7"], "userId": [3.0, 3, 3, 4, 77]})
    new.to_csv(tmp_path / "new.csv", index=False)  # It has `3.0`.
    written = run("predict", result, tmp_path / "new.csv")
    expected = written["predictions"].records()
    assert [row["user"] for row in expected] == [3, 3, 3, 4, 77]
    assert [row["known"] for row in expected] == [True, True, False, False, False]
    assert expected[0]["prediction"] != expected[1]["prediction"]
    for form in (*FORMS, lambda frame: frame.to_numpy()[:, ::-1]):
        found, (of_items, of_users) = warned(result.model.apply, form(new))
        assert found.records() == expected and {of_items, of_users} <= {*written.notes}
        assert "unknown item: 2, such as 'FILM' (spelled 'film' in training)" in of_items
        assert "unknown user: 1, such as '77'" in of_users
    for user in (3, "3", "3.0", np.float32(3)):
        assert result.model.apply([{"user": user, "item": 7}]).records() == expected[:1]
        assert result.model.predict(user, 7).records() == expected[:1]
    found, _ = warned(result.model.apply, pd.DataFrame({"user": [3, None], "item": [7, 7]}))
    assert found.records()[0] == expected[0] and not found["known"][1]
    assert "Unknown users: 1" in warned(result.model.recommend, [3, 77])[1][0]
    assert result.model.apply([]).columns == written["predictions"].columns
    for rows in (["3", "7"], {"user": [3]}):
        with pytest.raises(UserError, match="item"):
            result.model.apply(rows)


@on_workers(counts=(1, 3))
def test_an_id_with_and_without_a_point_is_one_in_training_and_testing(job, folder):
    rows = "".join(f"{n % 3}{'.0' * (n < 40)},{'00' * (n % 2)}7,{n % 5}\n" for n in range(60))
    train = write(job, folder / "a", "user,item,rating\n" + rows)
    test = write(job, folder / "b", "user,item,rating\n2.0,7.0,1\n1,007,2\n5.0,7,3\n5,7,3\n")
    for plugin in ("mf", "als"):
        result = run_here(job, plugin, train, test=test, rank=4, epochs=1)
        assert result["users"]["id"].tolist() == [0, 1, 2]
        assert result["items"]["id"].tolist() == ["7", "007"]
        assert [result.metrics[f"test_unknown_{side}"] for side in ("users", "items")] == [1, 0]
        assert "An id that is spelled like '2.0' is taken for '2'." in result.notes
        assert plugin == "als" or result["users"]["ratings"].tolist() == [20] * 3


def test_exact_ids_keeps_a_point_apart_in_training_and_ever_after():
    rows = {"user": ["a", "b", "a"], "item": ["v", "1.0", "2.0"], "rating": [1, 2, 3]}
    model = run("mf", rows, rank=4, epochs=1, exact_ids=True).model
    found, [warning] = warned(model.predict, ["a", "a"], ["1.0", "1"])
    assert found["known"].tolist() == [True, False] and "(spelled '1.0' in training)" in warning
