"""Matrix factorisation, from files of ratings to recommendations."""

import io

import numpy as np
import pandas
import pytest
import scipy.io
import scipy.sparse
from support import ROOT, command, public, refusal, run
from workers import on_master, on_workers, resumed, run_here, write

from harpist import UserError
from harpist.algorithms.recommenders.model import Recommender


def planted(seed, count=12_000):
    model, random = np.random.default_rng(0), np.random.default_rng(seed)
    p, q = model.normal(size=(150, 3)), model.normal(size=(60, 3))
    user, item = random.integers([[150], [60]], size=(2, count))
    rating = random.normal(p[user, 0] + q[item, 0] + (p[user, 1:] * q[item, 1:]).sum(1), 0.3)
    return pandas.DataFrame({"user": user, "item": item, "rating": (500 + 100 * rating).round(1)})


TRAIN, TEST = planted(1), planted(2, 1000)
NOISE = 30


def saved(job, path, frame, **options):
    return write(job, path, frame.to_csv(index=False, **options))


def rmse(model, frame):
    guesses = Recommender(model).predict(frame["user"], frame["item"])["prediction"]
    return np.sqrt(np.mean((guesses - frame["rating"]) ** 2))


@on_workers
def test_planted_factors_are_learned_and_the_saved_model_has_the_reported_error(job, folder):
    train, test = saved(job, folder / "a", TRAIN), saved(job, folder / "b", TEST)
    for options in (
        {"threads": 1 + job.size % 2},
        {"sync": "average", "threads": 1 + (job.size < 3)},
    ):
        model = run_here(job, "mf", train, test=test, rank=6, epochs=40, l2=0.01, **options)
        assert model.metrics["test_rmse"] < (2.2 if "sync" in options else 1.25) * NOISE, options
        assert model.metrics["test_rmse"] == pytest.approx(rmse(model, TEST), rel=1e-4)
        assert model.metrics["train_rmse"] == pytest.approx(rmse(model, TRAIN), rel=1e-4)
        assert [set(row) for row in model.history] == [{"step", "train_rmse", "test_rmse"}] * 40
    assert model["users"]["id"].tolist() == TRAIN["user"].unique().tolist()
    assert model["items"]["ratings"].tolist() == TRAIN["item"].value_counts(sort=False).tolist()
    assert model.metrics["repeated_pairs"] == TRAIN.duplicated(["user", "item"]).sum()
    rated = pandas.crosstab(*(pandas.factorize(TRAIN[side])[0] for side in ("user", "item"))) > 0
    np.testing.assert_array_equal(model["rated"].toarray(), rated)


@on_workers(counts=(1, 3))
def test_streaming_the_test_set_and_the_output_format_change_nothing(job, folder):
    train, options = saved(job, folder / "a", TRAIN), {"rank": 6, "epochs": 3, "threads": 2}
    plain = run_here(job, "mf", train, **options)
    for more in ({"memory": "8kB"}, {"test": train}, {"output_format": "parquet"}):
        other = run_here(job, "mf", train, **options, **more)
        np.testing.assert_array_equal(other["user_factors"], plain["user_factors"])
        assert (other["rated"] != plain["rated"]).nnz == 0
    assert run_here(job, "mf", train, seed=1, **options).metrics != plain.metrics


@on_workers(counts=(2,))
def test_non_negative_factors_and_stopping_early(job, folder):
    model = run_here(job, "mf", saved(job, folder / "a", TRAIN), rank=8, non_negative=True, l2=0.01)
    assert min(model["user_factors"].min(), model["item_factors"].min()) == 0
    assert rmse(model, TEST) < 1.8 * NOISE  # Biases alone leave 4.8.
    noise = saved(job, folder / "b", TRAIN.assign(rating=TRAIN["rating"].to_numpy()[::-1]))
    model = run_here(job, "mf", noise, rank=8, epochs=500, stop_early=True)
    assert len(model.history) < 100 and "held_out_rmse" in model.history[0]
    assert model["rated"].nnz == len(TRAIN) - model.metrics["repeated_pairs"]


@on_workers(counts=(2, 3))
def test_a_model_saved_at_two_workers_goes_on(job, folder):
    train = saved(job, folder / "a", TRAIN)
    for sync in ("rotate", "average"):
        options = {"rank": 6, "epochs": 30, "sync": sync}
        whole = run_here(job, "mf", train, **options)
        again = resumed(job, folder / sync, "mf", train, after=25, **options)
        assert rmse(again, TEST) < 1.1 * rmse(whole, TEST)
        if job.size == 2:
            np.testing.assert_array_equal(again["item_factors"], whole["item_factors"])


@on_workers(counts=(1, 5))
def test_every_form_of_ratings_keeps_the_users_own_ids(job, folder):
    ids = ["007", "7", "B00X", "-5", str(2**53 + 1), str(2**53), "=1+1", "NA", "é"]
    frame = pandas.DataFrame({"user": ids, "item": ids[::-1], "rating": np.arange(9) / 2})
    forms = {
        "header": frame.to_csv(index=False),
        "bare": frame.to_csv(index=False, header=False, sep="\t"),
        "colons": frame.assign(time=9).to_csv(index=False, header=False).replace(",", "::"),
        "mixed": frame.assign(date="2020")[["date", "rating", "item", "user"]].to_csv(index=False),
        "commas": frame.to_csv(index=False, sep=";", decimal=","),
        "parquet": frame.to_parquet(),
    }
    for name, content in forms.items():
        model = run_here(job, "mf", write(job, folder / name, content), rank=6, epochs=1)
        assert (model["users"]["id"].tolist(), model["items"]["id"].tolist()) == (ids, ids[::-1]), (
            name
        )
        assert model.metrics["mean"] == 2
    named = saved(job, folder / "n", frame.set_axis(["a", "b", "c"], axis=1))
    model = run_here(job, "mf", named, rank=6, epochs=1, user_column="b", item_column="1")
    assert model["items"]["id"].tolist() == ids

    market = io.BytesIO()
    scipy.io.mmwrite(market, scipy.sparse.coo_array([[0, 4.0], [2.0, 3.0], [0, 0]]))
    model = run_here(job, "mf", write(job, folder / "m", market.getvalue()), rank=6, epochs=1)
    assert model["items"]["id"].tolist() == [2, 1] and model.metrics["ratings"] == 3
    model = run_here(job, "mf", public("ratings/filmtrust.txt"), rank=6, epochs=1)
    assert (model.metrics["ratings"], model.metrics["repeated_pairs"]) == (35_497, 3)
    constant = run_here(job, "mf", write(job, folder / "c", "a x 1\n"), rank=6, epochs=20)
    assert constant.metrics["train_rmse"] == 0


@on_workers(counts=(1, 3))
def test_bad_ratings_name_their_place_and_divergence_writes_nothing(job, folder):
    good = "user,item,rating\n" + "1,2,3\n" * 3000
    for content, message in {
        good + "1,2,nan\n": r"line 3,002: column 'rating' needs a number.*'nan'",
        good + "1,2,good\n": r"line 3,002: column 'rating' .*'good'",
        good + ",2,3\n": r"line 3,002: column 'user' needs an id",
        good + "1,2,1e300\n": r"past the limit",
        "user,item\n1,2\n": r"no column left for the rating",
        "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 1\n": r"states 3 entries",
    }.items():
        with pytest.raises(UserError, match=message):
            run_here(job, "mf", write(job, folder / "bad", content), rank=6)
    with pytest.raises(UserError, match=r"diverged in epoch 1.*--learning-rate well below 5"):
        run_here(
            job, "mf", saved(job, folder / "a", TRAIN), rank=6, learning_rate=5, output=folder / "o"
        )
    assert not on_master(job, (folder / "o").exists)


@on_workers(counts=(1, 3))
def test_predictions_and_recommendations_follow_from_the_saved_factors(job, folder):
    model = run_here(job, "mf", saved(job, folder / "a", TRAIN[:2000]), rank=6)
    (users, p), (items, q) = ((model[f"{s}s"], model[f"{s}_factors"]) for s in ("user", "item"))
    mean, (user, item) = model.metrics["mean"], (users["id"][0], items["id"][0])
    scores = mean + users["bias"][:, None] + items["bias"] + p @ q.T

    pairs = write(job, folder / "p", f"user,item\n{user},{item}\n{user},new\nnew,{item}\nnew,new\n")
    found = run_here(job, "mf-predict", model.path, pairs)
    expected = [scores[0, 0], mean + users["bias"][0], mean + items["bias"][0], mean]
    assert found["predictions"]["prediction"] == pytest.approx(expected)
    assert found["predictions"]["known"].tolist() == [True, False, False, False]
    assert found.metrics == {"pairs": 4, "unknown": 3}
    scored = run_here(job, "mf-predict", model.path, saved(job, folder / "t", TEST))
    assert scored.metrics["rmse"] == pytest.approx(rmse(model, TEST))

    for include_rated in (True, False):
        best = run_here(job, "mf-recommend", model.path, top=3, include_rated=include_rated)[
            "recommendations"
        ]
        open_scores = np.where(model["rated"].toarray() & (not include_rated), -np.inf, scores)
        assert (
            best["item"].tolist() == items["id"][np.argsort(-open_scores)[:, :3]].ravel().tolist()
        )
        assert best["user"].tolist() == np.repeat(users["id"], 3).tolist()
        assert best["score"] == pytest.approx(-np.sort(-open_scores)[:, :3].ravel(), rel=1e-5)
    some = run_here(job, "mf-recommend", model.path, top=999, users=[user, "new"])
    assert (
        len(some["recommendations"]) == 120 - model["rated"][[0]].nnz
        and some.metrics["unknown"] == 1
    )
    assert Recommender(model).recommend("new", 1)["item"][0] == items["id"][items["bias"].argmax()]


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.slow
def test_the_defaults_reach_their_targets_on_public_ratings(workers, standing):
    for name, target in {"movielens-small": 0.84, "jester": 3.98}.items():
        train, test = (public(f"ratings/{name}-{part}.csv.gz") for part in ("train", "test"))
        assert standing.run("mf", train, test=test, workers=workers).metrics["test_rmse"] <= target


@pytest.mark.slow
def test_the_script_and_the_example_job_run_on_the_sample(tmp_path):
    shown = run(ROOT / "scripts/run-sgd.sh", cwd=tmp_path).stdout
    assert "train_rmse: 0." in shown and "plan=premium" in shown
    command("run", ROOT / "configs/mf.toml", "-o", tmp_path / "model")
    assert "film" in command("mf-recommend", tmp_path / "model", "--users", "user1").stdout
    assert "not of linear" in refusal("linear-predict", tmp_path / "model", "sample:labelled")
