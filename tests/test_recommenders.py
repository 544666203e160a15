"""`als`, Gibbs sampling, the scores of lists, and what a model of either kind is used for."""

from unittest.mock import patch

import numpy as np
import pandas
import pytest
import scipy.sparse
from support import public
from test_mf import NOISE, TEST, TRAIN, rmse, saved
from workers import on_workers, resumed, run_here, write

import harpist
from harpist import UserError
from harpist.algorithms.recommenders import solvers
from harpist.learn.nearest import ranking


def clicks(seed, count):
    """Users of four tastes, each of which mostly clicks its own quarter of the items."""
    random = np.random.default_rng(seed)
    user, item = random.integers([[120], [20]], size=(2, count))
    taste = np.where(random.random(count) < 0.9, user % 4, random.integers(4, size=count))
    return pandas.DataFrame({"user": user, "item": [f"i{n}" for n in 20 * taste + item]})


CLICKS, LATER = clicks(1, 1200), clicks(2, 400)
LATER = LATER.merge(CLICKS.drop_duplicates(), how="left", indicator=True)
LATER = LATER[LATER.pop("_merge") == "left_only"]


def problems(random, size, width):
    offsets = np.cumsum([0, 0, 1, 3, 4, 70, 131])
    others = np.zeros((50, width), "f4")
    others[:, :size] = random.normal(size=(50, size))
    places = random.integers(50, size=offsets[-1], dtype="i4")
    return solvers.Problems(offsets, places, random.random(offsets[-1], "f4"), others)


@on_workers(counts=(2,))
def test_conjugate_gradients_reach_what_numpy_solves(job, folder):
    random = np.random.default_rng(0)
    for size, width in ((5, 16), (32, 32)):
        given, spectrum = problems(random, size, width), random.uniform(1, 30, width).astype("f4")
        found, penalties = np.zeros((6, width), "f4"), np.full(6, 2, "f4")
        norms, room = np.square(given.others).sum(axis=1), np.empty((4, width), "f4")
        solvers.improve(given, spectrum, penalties, norms, 40, 0, 6, found, room)
        for row, (start, stop) in enumerate(zip(given.offsets, given.offsets[1:], strict=False)):
            y, w = given.others[given.places[start:stop]], given.values[start:stop]
            exact = np.linalg.solve(np.diag(spectrum + 2.0) + (y.T * w) @ y, (1 + w) @ y)
            np.testing.assert_allclose(found[row], exact, atol=1e-4)


@on_workers(counts=(2,))
def test_a_draw_is_the_posterior_mean_plus_noise_of_its_covariance(job, folder):
    random = np.random.default_rng(0)
    for size, width in ((5, 16), (19, 32), (32, 32)):
        given, precision = problems(random, size, width), np.zeros((width, width), "f4")
        precision[:size, :size] = np.cov(random.normal(size=(size, 99))) * 3
        means, draws = np.zeros((2, 6, width), "f4")
        means[:, :size], draws[:, :size] = pulls, noise = random.normal(size=(2, 6, size))
        room, total = np.empty((width + solvers.GATHERED, width), "f4"), 0
        squares = solvers.draw(given, precision, 0.5, size, 0, 6, means, draws, room)
        for row, (start, stop) in enumerate(zip(given.offsets, given.offsets[1:], strict=False)):
            y, values = given.others[given.places[start:stop], :size], given.values[start:stop]
            matrix = precision[:size, :size] + y.T @ y
            mean = np.linalg.solve(matrix, pulls[row] + values @ y)
            drawn = mean + 0.5 * np.linalg.solve(np.linalg.cholesky(matrix).T, noise[row])
            np.testing.assert_allclose(
                [means[row, :size], draws[row, :size]], [mean, drawn], atol=1e-4
            )
            total += np.square(values - y @ drawn).sum()
        assert squares == pytest.approx(total, rel=1e-3) and not draws[:, size:].any()


@on_workers(counts=(2,))
def test_the_pruned_search_finds_what_sorting_all_scores_does(job, folder):
    random = np.random.default_rng(0)
    users, biases = random.normal(size=(70, 6)), random.normal(size=300)
    items = (random.normal(size=(300, 6)) * random.exponential(size=(300, 1))).astype("f4")
    seen, offered = scipy.sparse.csr_array(random.random((70, 300)) < 0.3), np.arange(5, 290)
    scores = np.where(seen.toarray(), -np.inf, users @ items.T + biases)[:, offered]
    for few, top in ((0, 7), (0, 999), (10**9, 7)):
        with patch.multiple(ranking, _FEW_SCORES=few, _USERS=32, _ITEMS=40):
            found, best = ranking.Ranker(items, biases, offered).best(users, top, seen)
        np.testing.assert_allclose(best, -np.sort(-scores)[:, :top], atol=1e-4)
        assert (found == offered[np.argsort(-scores)[:, :top]])[best > -np.inf].all()


def scores_of(lists, test, top):
    """Recall and nDCG, a user at a time."""
    found = []
    for user, wanted in test.astype(str).groupby("user")["item"].agg(set).items():
        gains = [1 / np.log2(2 + n) * (item in wanted) for n, item in enumerate(lists[user][:top])]
        ideal = sum(1 / np.log2(2 + n) for n in range(min(top, len(wanted))))
        found.append((np.count_nonzero(gains) / len(wanted), sum(gains) / ideal))
    return np.mean(found, axis=0)


@on_workers
def test_als_finds_the_tastes_and_its_scores_are_those_of_its_lists(job, folder):
    train, test = saved(job, folder / "a", CLICKS), saved(job, folder / "b", LATER)
    result = run_here(job, "als", train, test=test, rank=4, top=10, threads=1 + job.size % 2)
    metrics, model = result.metrics, result.model
    assert metrics["test_recall"] > 0.55 > 0.2 > metrics["test_popular_recall"]
    lists = model.recommend(top=10).to_pandas().astype(str).groupby("user")["item"].agg(list)
    assert [metrics["test_recall"], metrics["test_ndcg"]] == pytest.approx(
        scores_of(lists, LATER, 10)
    )
    assert metrics["repeated_pairs"] == CLICKS.duplicated().sum()
    assert any("added up" in note for note in result.notes)

    counts = CLICKS[CLICKS["user"] == 7]["item"].value_counts().to_dict()
    anew, known = model.recommend_for(counts, 5), model.recommend(7, 5)
    assert anew["score"] == pytest.approx(known["score"], abs=0.01)
    assert not {*anew["item"]} & {*counts}
    popular = CLICKS.drop_duplicates()["item"].value_counts()
    assert popular[model.recommend("a stranger", 1)["item"][0]] == popular.max()
    similar = run_here(job, "mf-similar", result.path, items=["i3", "i50"], top=8)["similar"]
    assert similar.columns == ["item", "rank", "other", "score"]
    assert [int(other[1:]) // 20 for other in similar["other"]] == [0] * 8 + [2] * 8


@on_workers(counts=(1, 3))
def test_unknown_users_and_items_are_counted_once_each(job, folder):
    strangers = pandas.DataFrame({"user": ["x", "y"] * 300, "item": ["i1", "new", "i2"] * 200})
    train = saved(job, folder / "a", CLICKS.assign(rating=CLICKS.index % 5 + 1))
    test = saved(job, folder / "b", pandas.concat([strangers, LATER, strangers]).assign(rating=1))
    for name in ("als", "mf"):
        result = run_here(job, name, train, test=test, rank=4, epochs=1)
        counts = [result.metrics[f"test_{n}"] for n in ("unknown_users", "unknown_items", "users")]
        assert counts == [2, 1, LATER["user"].nunique()]
        assert "2 of the users (rows: 1,200) and 1 of the items (rows: 400)" in str(result.notes)


@on_workers(counts=(1, 3))
def test_counts_are_repeats_and_bad_clicks_get_a_message(job, folder):
    options = {"rank": 4, "epochs": 3}
    repeats = run_here(job, "als", train := saved(job, folder / "a", CLICKS), **options)
    counted = CLICKS.groupby(["user", "item"], sort=False).size().rename("plays").reset_index()
    counts = run_here(job, "als", saved(job, folder / "b", counted), **options)
    np.testing.assert_allclose(abs(counts["user_factors"]), abs(repeats["user_factors"]), atol=1e-3)
    idle = run_here(
        job, "als", write(job, folder / "z", "user,item,n\nann,a,0\nbo,b,2\n"), **options
    )
    assert (
        "weight of 0" in " ".join(idle.notes)
        and not idle.model.predict("ann", "b")["prediction"][0]
    )
    for content, message in {
        "a,x,1\nb,y,1e99\n": "'b' has the weight 1e.99 for item 'y'",
        "a,x,0\n": "every weight is 0",
    }.items():
        with pytest.raises(UserError, match=message):
            run_here(job, "als", write(job, folder / "bad", f"user,item,n\n{content}"))
    with pytest.raises(UserError, match="--test has no user"):
        run_here(job, "als", train, test=write(job, folder / "t", "user,item\nnew,i1\n"))
    with pytest.raises(UserError, match="there is the plugin als"):
        run_here(job, "mf", train)
    for items, message in (
        ([], "at least one item"),
        (["I1"], "spelled 'I1' as 'i1'"),
        ({"i1": -1}, "cannot be -1"),
    ):
        with pytest.raises(UserError, match=message):
            repeats.model.recommend_for(items)


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_gibbs_sampling_reaches_the_noise_and_serves_a_new_user(job, folder):
    train, test = saved(job, folder / "a", TRAIN), saved(job, folder / "b", TEST)
    result = run_here(job, "mf", train, test=test, rank=6, solver="gibbs", epochs=40, threads=2)
    assert result.metrics["test_rmse"] == pytest.approx(rmse(result, TEST), rel=1e-4)
    assert result.metrics["test_rmse"] < 1.1 * NOISE
    theirs = TRAIN[TRAIN["user"] == 5].groupby("item")["rating"].mean()[:25].to_dict()
    anew = result.model.recommend_for(theirs, top=30)
    known = result.model.predict([5] * 30, anew["item"])["prediction"]
    assert np.abs(anew["score"] - known).mean() < NOISE
    with pytest.raises(UserError, match="--l2 applies only to --solver sgd"):
        run_here(job, "mf", train, solver="gibbs", l2=0.1)


@pytest.mark.slow
@on_workers(counts=(2, 3))
def test_both_resume(job, folder):
    for name, frame, options in (("als", CLICKS, {}), ("mf", TRAIN, {"solver": "gibbs"})):
        train, options = (
            saved(job, folder / f"{name}.csv", frame),
            options | {"rank": 4, "epochs": 30},
        )
        whole = run_here(job, name, train, **options)
        again = resumed(job, folder / name, name, train, after=25, **options)
        first, second = (
            r.model.predict(frame["user"], frame["item"])["prediction"] for r in (whole, again)
        )
        assert (
            np.array_equal(first, second)
            if job.size == 2
            else np.corrcoef(first, second)[0, 1] > 0.99
        )


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_several_settings_are_compared_on_training_data_alone(job, folder):
    train = saved(job, folder / "a", TRAIN)
    for options in ({"l2": [0.01, 3]}, {"solver": "gibbs"}):
        result = run_here(job, "mf", train, rank=[1, 4], epochs=20, **options)
        table = result["comparison"]
        best = table["held_out_rmse"].argmin()
        assert table["rank"][best] == result["user_factors"].shape[1] == 4
        assert result["rated"].nnz == len(TRAIN) - result.metrics["repeated_pairs"]
        assert rmse(result, TEST) < 1.4 * NOISE
    result = run_here(job, "als", saved(job, folder / "b", CLICKS), rank="1,4", l2="10,30", top=10)
    assert len(result["comparison"]) == 4 and result.metrics["rank"] == 4
    assert "--rank 4 is the last of the values tried" in str(result.notes)
    assert run_here(job, "mf", train, rank="4", epochs=1).options["rank"] == 4


@pytest.mark.slow
def test_little_known_items_lead_neither_recommendations_nor_neighbours(tmp_path):
    result = harpist.run("mf", public("ratings/movielens-small-train.csv.gz"), in_process=True)
    counts = dict(zip(result["items"]["id"], result["items"]["ratings"], strict=True))
    assert min(map(counts.get, result.model.recommend()["item"])) > 10
    assert min(map(counts.get, result.model.recommend(min_ratings=0)["item"])) <= 10
    neighbours = result.model.similar(["1", "260", "296"])
    assert min(map(counts.get, neighbours["other"])) > 10 and 1196 in neighbours["other"][10:20]
    rare = [item for item, count in counts.items() if count == 1][:3]
    (tmp_path / "some").write_text("\r\n".join([*map(str, rare), "no such film", ""]))
    found = harpist.run(
        "mf-recommend",
        result,
        users=["2"],
        items_file=tmp_path / "some",
        include_rated=True,
        in_process=True,
    )
    assert sorted(found["recommendations"]["item"]) == sorted(rare)
    assert "Unknown items in --items-file: 1" in found.notes[0]


@pytest.mark.slow
def test_the_defaults_of_als_match_the_tuned_peer_on_public_clicks():
    train, test = (public(f"clicks/citeulike-{part}.csv.gz") for part in ("train", "test"))
    metrics = harpist.run("als", train, test=test, in_process=True).metrics
    assert metrics["test_recall"] > 0.98 * 0.2585
    assert metrics["test_popular_recall"] == pytest.approx(0.020, abs=0.001)
