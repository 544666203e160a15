"""Raw business tables on default options: each column's role, honest scores, and decisions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor, QuantileRegressor
from sklearn.metrics import adjusted_rand_score, mean_pinball_loss, precision_score, recall_score
from workers import on_workers, run_here, write

import harpist
from harpist import UserError
from harpist.learn.dates import date_seconds, duration_seconds

RANDOM, N = np.random.default_rng(0), 600
X = RANDOM.normal(size=N).round(3)
PLAN = RANDOM.choice(["basic", "gold", "max"], N)
LEFT = np.where(RANDOM.logistic(2 * X - (PLAN == "gold")) > 0, "yes", "no")
DAYS = pd.date_range("2021-01-01", periods=N, freq="D")


def run(*inputs, **options):
    return harpist.run(*inputs, in_process=True, quiet=True, **options)


def roles_of(result):
    return dict(zip(result["roles"]["column"], result["roles"]["role"], strict=True))


def stored_text(result):
    return b"".join(stream.read() for _, stream in result.stored_files()).decode(errors="ignore")


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("CustomerID", RANDOM.permutation(10 * N)[:N], "id"),
        ("account no", 7 * np.arange(N) + 10**6, "id"),
        ("Kunde", np.arange(N) + 5000, "id"),
        ("ref", [f"A-{n:05}" for n in range(N)], "id"),
        ("policyid", RANDOM.permutation(10 * N)[:N] - 1, "id"),
        ("InvoiceNo", [f"{'C' * (n % 50 == 0)}{536000 + n}" for n in range(N)], "id"),
        ("region_code", RANDOM.choice([101, 205, 340], N), "category"),
        ("kids", RANDOM.choice(["0", "1", "2", "3+"], N), "category"),
        ("salary", [f"{n * 100:06}" for n in RANDOM.permutation(N)], "number"),
        ("amount_per_id", RANDOM.permutation(10 * N)[:N], "number"),
        ("member", RANDOM.choice(["1", ""], N), "number"),
        ("term", DAYS.to_period("Q").astype(str), "date"),
        ("price", np.sort(RANDOM.permutation(10 * N)[:N]), "number"),
        ("paid", RANDOM.permutation(10 * N)[:N], "number"),
        ("built", np.arange(N) + 1500, "number"),
        ("x2", np.arange(N), "number"),
        ("store_id", RANDOM.integers(5, size=N), "category"),
        ("area", RANDOM.choice(["00610", "10001", "94110"], N), "category"),
        ("order date", DAYS.strftime("%Y%m%d"), "date"),
        ("when", DAYS.strftime("%d %b %Y"), "date"),
        ("total", 1 + RANDOM.integers(-1, 2, N) * 2.0**-52, "ignored"),
        ("review", [f"the {plan} plan suits us {n}" for n, plan in enumerate(PLAN)], "text"),
    ],
)
def test_a_first_column_gets_its_role(name, cells, role, tmp_path):
    pd.DataFrame({name: cells, "x": X, "label": LEFT}).to_csv(tmp_path / "t.csv", index=False)
    result = run("linear", tmp_path / "t.csv", holdout=0, l2=0.01)
    assert roles_of(result) == {name: role, "x": "number", "label": "target"}
    assert any(name in note for note in result.notes[1:])


def test_flags_override_roles_and_detection_can_be_turned_off():
    table = {"id": np.arange(N), "store_id": np.arange(N) % 5, "k": np.arange(N) % 3, "label": LEFT}
    found = roles_of(run("linear", table, numbers=["id", "store_id"], categories=["k"]))
    assert found == {"id": "number", "store_id": "number", "k": "category", "label": "target"}
    assert set(roles_of(run("linear", table, detect_roles=False)).values()) == {"number", "target"}


@on_workers(counts=(1, 3))
def test_values_that_occur_once_stay_out_of_a_model(job, folder):
    mails = [f"person{n}@example.org" for n in range(N)]
    half = [mail if n % 3 else "shared" for n, mail in enumerate(mails)]
    frame = pd.DataFrame({"x": X, "z": X[::-1], "mail": mails, "half": half, "label": LEFT})
    path = write(job, folder / "t.csv", frame.to_csv(index=False))
    for plugin in ("linear", "kmeans", "pca"):
        result = run_here(job, plugin, path)
        assert "example.org" not in stored_text(result) and roles_of(result)["mail"] == "ignored"
    assert "half=shared" in run_here(job, "linear", path)["coefficients"]["feature"]


@on_workers(counts=(1, 3))
def test_a_date_gives_a_trend_and_seasons_that_hold_next_year(job, folder):
    def table(days, spelling):
        years = (days - DAYS[0]).days / 365.2425
        y = 50 * years + 20 * (days.month == 12) + 5 * (days.dayofweek > 4)
        return pd.DataFrame({"day": days.strftime(spelling), "y": y}).to_csv(index=False)

    test = write(job, folder / "b.csv", table(DAYS + pd.Timedelta(days=730), "%Y-%m-%d"))
    for spelling in ("%d/%m/%Y", "%m/%d/%y", "%b %d, %Y"):
        train = write(job, folder / "a.csv", table(DAYS, spelling))
        result = run_here(job, "linear", train, test=test, split_by="day")
        assert result["test_rmse"] < 1e-6 and result["holdout_rmse"] < 1e-6
        assert result["holdout_rows"] == 120 and result["baseline_r2"] < -3

    train = write(job, folder / "a.csv", table(DAYS[DAYS.day <= 12], "%d.%m.%Y"))
    with pytest.raises(UserError, match=r"could be swapped.*--date-order dmy"):
        run_here(job, "linear", train)
    assert run_here(job, "linear", train, test=test, date_order="dmy")["test_rmse"] < 1e-6
    train = write(job, folder / "a.csv", table(DAYS, "%Y-%m-%d") + "2021-02-30,1\n")
    with pytest.raises(UserError, match="column 'day' holds '2021-02-30', which is no date"):
        run_here(job, "linear", train)


def test_dates_and_durations_are_read_in_their_usual_spellings():
    noon = np.datetime64("2024-03-05T12:30", "s").astype(float)
    spellings = "2024-03-05T12:30:00+02:00", "5.3.24 12:30", "Tue, 05 Mar 2024 12:30:00 GMT"
    assert date_seconds([*spellings, "March 5, 2024 12:30 PM"], "dmy").tolist() == [noon] * 4
    assert np.isnan(date_seconds(["5/3/2024", "soon", "", "2024-13-01"])).all()
    lengths = "1 day, 1:30:00", "1 days 01:30:00", "P1DT1H30M0S", "25:30:00", "91800"
    assert duration_seconds(lengths).tolist() == [91800] * 5


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_held_out_rows_expose_memorising_and_the_saved_model_has_learnt_from_all(job, folder):
    random = np.random.default_rng(1)
    people = np.arange(N) // 5
    frame = pd.DataFrame({"x": X, "who": [f"p{n}" for n in people]})
    frame["label"] = random.choice(["a", "b"], N // 5)[people]
    path = write(job, folder / "t.csv", frame.to_csv(index=False))
    for solver in ("lbfgs", "sgd"):
        options = {"solver": solver, "l2": 1e-4}
        by_row, by_person = (
            run_here(job, "linear", path, **options, **more) for more in ({}, {"split_by": "who"})
        )
        assert by_row["holdout_accuracy"] > 0.95 and by_person["holdout_accuracy"] < 0.7
        assert by_person["train_accuracy"] == 1 and next(iter(by_row.metrics)) == "holdout_loss"
    whole, scored = (run_here(job, "linear", path, holdout=share) for share in (0, 0.3))
    assert not any(name.startswith(("holdout", "baseline")) for name in whole.metrics)
    assert scored["coefficients"]["scaled"] == pytest.approx(
        whole["coefficients"]["scaled"], abs=2e-3
    )
    alone = job.broadcast(None if job.rank else run("linear", path, holdout=0.3).metrics)
    assert scored.metrics == pytest.approx(alone, rel=0.01)


def test_a_column_that_gives_away_the_target_is_named():
    closed = np.where(LEFT == "yes", RANDOM.random(N), np.nan)
    notes = " ".join(run("linear", {"x": X, "closed": closed, "label": LEFT}).notes)
    assert "Column 'closed' alone nearly gives away" in notes and "'x' alone" not in notes


def test_ticks_marks_for_no_date_and_spellings_of_a_class_do_not_spoil_a_model():
    is_member, days = X > 0.5, DAYS.strftime("%Y-%m-%d").to_numpy(object)
    days[0] = "9999-12-31"
    rows = {"member": np.where(is_member, 1, np.nan), "day": days}
    result = run("linear", rows | {"y": 50.0 * is_member + np.arange(N) / 10})
    assert result["train_r2"] > 0.99
    with pytest.warns(harpist.DataWarning, match="far outside.*'2099-01-01'"):
        result.model.apply({"member": None, "day": "2099-01-01"})
    labels = [label.upper() if n % 9 == 0 else label for n, label in enumerate(LEFT)]
    assert run("linear", {"x": X, "label": labels}).model.classes == ["no", "yes"]
    waits = pd.to_timedelta(3600 + 60 * X, "s")
    assert run("linear", {"x": X, "y": waits}).model.predict([[1]]) == pytest.approx(3660)


def test_a_threshold_is_chosen_from_its_table_stored_and_overridden():
    rows = {"x": X, "plan": PLAN, "label": LEFT}
    result = run("linear", rows, holdout=0, threshold=0.2, positive="no")
    found = result.model.apply(rows)
    assert found.columns == ["id", "prediction", "probability", "probability_no", "probability_yes"]
    assert (found["prediction"] == "no").tolist() == (found["probability_no"] > 0.2).tolist()
    [row] = result["thresholds"][result["thresholds"]["threshold"] == 0.2].records()
    assert row["precision"] == pytest.approx(
        precision_score(LEFT, found["prediction"], pos_label="no")
    )
    assert row["recall"] == pytest.approx(recall_score(LEFT, found["prediction"], pos_label="no"))
    other = run("predict", result, rows, threshold=0.9, positive="yes")["predictions"]
    assert (other["prediction"] == "yes").tolist() == (found["probability_yes"] > 0.9).tolist()
    with pytest.raises(UserError, match="--positive: there is no class 'maybe'"):
        run("linear", rows, positive="maybe")


def test_importance_and_reasons_are_by_the_users_columns():
    parts = {"x": 3 * X, "plan": 4.0 * (PLAN == "gold"), "idle": 0 * X}
    rows = {"x": X, "plan": PLAN, "idle": X[::-1]}
    result = run("linear", rows | {"y": sum(parts.values())})
    sizes = {name: part.std() for name, part in parts.items()}
    assert result["importance"]["column"].tolist() == ["x", "plan", "idle"]
    assert result["importance"]["importance"] == pytest.approx(
        np.array([*sizes.values()]) / sum(sizes.values()), abs=1e-9
    )
    found = result.model.apply(rows, explain=2)
    for n in (1, 2):
        names = found[f"reason_{n}"]
        expected = [parts[name][row] - parts[name].mean() for row, name in enumerate(names)]
        assert found[f"effect_{n}"] == pytest.approx(expected)
    assert (abs(found["effect_1"]) >= abs(found["effect_2"])).all()


@on_workers(counts=(1, 3))
def test_poisson_and_quantile_losses_match_scikit_learn(job, folder):
    random = np.random.default_rng(2)
    features = np.column_stack([X, X[::-1]])
    y = random.poisson(np.exp(3 + X)).astype(float)
    path = write(
        job, folder / "t.csv", pd.DataFrame({"a": X, "b": X[::-1], "y": y}).to_csv(index=False)
    )
    found = run_here(job, "linear", path, loss="poisson", l2=0).model.predict(features)
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10).fit(features, y)
    assert found == pytest.approx(peer.predict(features), rel=1e-3)
    result = run_here(job, "linear", path, loss="quantile", quantile=0.9, l2=0)
    peer = QuantileRegressor(quantile=0.9, alpha=0).fit(features, y)
    best = mean_pinball_loss(y, peer.predict(features), alpha=0.9)
    assert best <= result["train_pinball_loss"] <= 1.005 * best
    with pytest.raises(UserError, match="never negative"):
        run_here(job, "linear", path, loss="poisson", target="a")


@on_workers(counts=(1, 3))
def test_segments_follow_neither_ids_nor_units_and_are_described(job, folder):
    random, truth = np.random.default_rng(3), np.arange(N) % 2
    frame = pd.DataFrame({"CustomerID": np.arange(N), "income": random.normal(5e4, 1e4, N).round()})
    frame["age"], frame["visits"] = random.normal(30 + 30 * truth, 3), random.normal(9 * truth)
    frame["card"] = np.where(random.random(N) < 0.1 + 0.8 * truth, "gold", "plain")
    path = write(job, folder / "t.csv", frame.to_csv(index=False))
    result = run_here(job, "kmeans", path, clusters=2, keep_columns=["card"])
    found = result["assignments"]
    assert adjusted_rand_score(truth, found["cluster"]) == 1 and "Scaled each" in " ".join(
        result.notes
    )
    assert (
        found["id"].tolist() == [*map(str, range(N))]
        and found["card"].tolist() == frame["card"].tolist()
    )
    old = found["cluster"][1]
    means = frame[truth == 1][["income", "age", "visits"]].mean()
    assert result["centres"][old] == pytest.approx(means, rel=1e-5)
    assert result.model.predict(frame).tolist() == found["cluster"].tolist()
    share = (frame["card"][truth == 1] == "gold").mean()
    assert f"card gold ({share:.0%} against" in (words := result["clusters"]["description"][old])
    assert "high age" in words and "income" not in words
    bands = run_here(job, "kmeans", path, clusters=2, scale=False)["assignments"]["cluster"]
    assert adjusted_rand_score(truth, bands) < 0.1
    assert "Component 1 is 100% column 'income'" in " ".join(run_here(job, "pca", path).notes)


def test_arrays_vectors_and_pixels_stay_unscaled():
    rows = RANDOM.normal(size=(50, 20)) * np.geomspace(1, 100, 20)
    pixels = {f"pixel{n}": column for n, column in enumerate(rows.T)}
    for data in (rows[:, ::5], {"vector": rows[:, ::5].tolist()}, pixels):
        assert "scales" not in run("kmeans", data, clusters=2)
    assert "scales" in run("kmeans", pixels | {"income": 1e5 * rows[:, 0]}, clusters=2)
    assert "scales" in run("kmeans", rows, clusters=2, scale=True)


@on_workers(counts=(1, 3))
def test_pca_keeps_each_columns_range_and_mean(job, folder):
    rows = np.random.default_rng(4).normal(size=(300, 7))
    rows[::9, ::3] = np.nan
    path = write(
        job, folder / "t.csv", pd.DataFrame(rows, columns=[*"abcdefg"]).to_csv(index=False)
    )
    expected = [np.nanmin(rows, axis=0), np.nanmax(rows, axis=0), np.nanmean(rows, axis=0)]
    np.testing.assert_allclose(run_here(job, "pca", path)["ranges"], expected)
