"""Linear models against scikit-learn's exact solvers."""

import numpy as np
import pandas
import pytest
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from support import ROOT, command, public
from workers import on_workers, resumed, run_here, write

import harpist
from harpist import UserError


def table(count=3000):
    """Wildly different scales, a constant, a category, and rows sorted by label."""
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, count))
    plan = random.integers(3, size=count)
    frame = pandas.DataFrame({"tiny": a * 1e-9, "huge": 1e12 + b * 1e6, "idle": c, "same": 7.0})
    frame["plan"], signal = np.array(["x", "y", "z"])[plan], a - 2 * b + plan
    frame["price"] = 50 + 10 * random.normal(signal, 0.5)
    frame["left"] = np.where(random.logistic(signal) > 0, "yes", "no")
    frame["size"] = np.stack([a, b, -a - b]).argmax(0) * 10
    return frame.sort_values("left"), np.column_stack([a, b, c, plan == 1, plan == 2])[
        frame.sort_values("left").index
    ]


FRAME, PLAIN = table()
FEATURES = ["tiny", "huge", "idle", "same", "plan"]


def saved(job, path, frame, **options):
    return write(job, path, frame.to_csv(index=False, **options))


def coefficients(model, column="coefficient"):
    return dict(zip(model["coefficients"]["feature"], model["coefficients"][column], strict=True))


@pytest.mark.slow
@on_workers
def test_coefficients_match_exact_solvers_in_the_users_units(job, folder):
    path = saved(job, folder / "t", FRAME)
    exact = {
        "price": LinearRegression().fit(PLAIN, FRAME["price"]),
        "left": LogisticRegression().fit(PLAIN, FRAME["left"]),
    }
    for target, peer in exact.items():
        for options in ({"threads": 1 + job.size % 2}, {"sync": "gradient"})[: 1 + (job.size < 5)]:
            model = run_here(
                job, "linear", path, target=target, columns=FEATURES, epochs=25, **options
            )
            found, unit = coefficients(model), np.abs(peer.coef_).max()
            plans = [found[f"plan={plan}"] - found["plan=x"] for plan in "yz"]
            slopes = [found["tiny"] * 1e-9, found["huge"] * 1e6, found["idle"], *plans]
            assert slopes == pytest.approx(peer.coef_.ravel(), abs=0.03 * unit), options
            assert found["same"] == 0
        guesses = run_here(job, "linear-predict", model.path, path, all_probabilities=True)
        if target == "price":
            assert guesses["predictions"]["prediction"] == pytest.approx(peer.predict(PLAIN), abs=1)
            assert guesses.metrics["rmse"] == pytest.approx(model.metrics["train_rmse"], rel=1e-5)
        else:
            assert guesses["predictions"]["probability_yes"] == pytest.approx(
                peer.predict_proba(PLAIN)[:, 1], abs=0.03
            )
            assert guesses.metrics["accuracy"] == pytest.approx(model.metrics["train_accuracy"])


@on_workers(counts=(2,))
def test_penalties_match_ridge_and_the_lasso(job, folder):
    path, scaled = saved(job, folder / "t", FRAME), FRAME[[*FEATURES[:3], "price"]].to_numpy()
    scaled = (scaled - scaled.mean(0)) / scaled.std(0)
    for sync in ("average", "gradient"):
        for penalty, peer in (({"l2": 0.5}, Ridge(0.5 * len(scaled))), ({"l1": 0.1}, Lasso(0.1))):
            options = {"target": "price", "columns": FEATURES[:3], "sync": sync, "epochs": 30}
            found = run_here(job, "linear", path, **options, **penalty)["coefficients"]["scaled"][
                1:
            ]
            assert found == pytest.approx(peer.fit(scaled[:, :3], scaled[:, 3]).coef_, abs=0.015)
        assert found[2] == 0


@pytest.mark.slow
@on_workers(counts=(1, 3))
def test_several_classes_and_new_rows_matched_by_name(job, folder):
    path = saved(job, folder / "t", FRAME)
    for loss in ("hinge", "auto"):
        model = run_here(
            job, "linear", path, target="size", columns=FEATURES, loss=loss, test=path, epochs=10
        )
        assert model.metrics["test_accuracy"] == model.history[-1]["test_accuracy"] > 0.96
    assert model["coefficients"]["class"].tolist() == np.repeat([0, 10, 20], 8).tolist()
    expected = run_here(job, "linear-predict", model.path, path)["predictions"]
    assert (expected["prediction"] == FRAME["size"]).mean() > 0.96

    turned = (
        FRAME[FEATURES[::-1]].rename(columns=str.upper).assign(who=[f"p{n}" for n in range(3000)])
    )
    for other, options in (
        (saved(job, folder / "u", turned), {"id_column": "who"}),
        (saved(job, folder / "v", FRAME.drop(columns="size"), header=False), {}),
    ):
        found = run_here(job, "linear-predict", model.path, other, **options)["predictions"]
        assert found["probability"] == pytest.approx(expected["probability"])
        assert found["id"][1] == ("p1" if options else 1)
    with pytest.raises(UserError, match="no column 'huge', which the model needs"):
        run_here(
            job, "linear-predict", model.path, saved(job, folder / "w", FRAME[["tiny", "plan"]])
        )


@on_workers(counts=(1, 5))
def test_missing_cells_unknown_categories_and_ids_are_handled_and_told(job, folder):
    rows = "".join(
        f"{n},{n % 4},{'ab'[n % 3 > 0]},{2 * (n % 4) + (n % 3 > 0)}\n" for n in range(120)
    )
    path = write(job, folder / "t", f"row,x,kind,y\n{rows}120,NA,a,3\n121,1.5,b,\n")
    model = run_here(job, "linear", path, loss="squared", l2=0, epochs=100)
    notes = " ".join(model.notes)
    assert (
        "no feature: row (it is named like an id" in notes and "Missing numeric cells: 1." in notes
    )
    assert "Skipped rows that have no target: 1," in notes and model.metrics["rows"] == 121
    assert model.metrics["train_rmse"] < 0.01
    found = run_here(
        job,
        "linear-predict",
        model.path,
        write(job, folder / "n", "row,x,kind\n5,,b\n5,1,c\n5,1,\n"),
    )
    guesses = found["predictions"]["prediction"]
    assert guesses[0] == pytest.approx(4, abs=0.02) and guesses[1] == guesses[2]
    assert found.metrics["unknown"] == 1


@on_workers(counts=(2, 3))
def test_streaming_changes_nothing_and_a_model_saved_at_two_workers_goes_on(job, folder):
    path = public("labelled/housing_scale")
    for sync in ("average", "gradient"):
        whole = run_here(job, "linear", path, sync=sync, epochs=40)
        streamed = run_here(job, "linear", path, sync=sync, epochs=40, memory="1kB")
        again = resumed(job, folder / sync, "linear", path, after=30, sync=sync, epochs=40)
        assert coefficients(streamed) == coefficients(whole)
        assert again.metrics == pytest.approx(
            whole.metrics, rel=0.03 if job.size == 3 else 0, abs=0
        )


@on_workers(counts=(2,))
def test_libsvm_indices_keep_their_meaning_in_files_that_lack_some(job, folder):
    model = run_here(
        job, "linear", write(job, folder / "t", "+1 0:1 2:1\n-1 1:1\n-1 1:1 2:1\n" * 30)
    )
    assert list(coefficients(model)) == ["(intercept)", "0", "1", "2"]
    found = run_here(
        job, "linear-predict", model.path, write(job, folder / "n", "-1 1:1 9:5\n-1 1:1\n")
    )
    assert found.metrics["accuracy"] == 1 and len(set(found["predictions"]["probability"])) == 1


@on_workers(counts=(1, 3))
def test_bad_requests_are_explained(job, folder):
    good = "a,b\n" + "1,2\n2,5\n3,5\n" * 500
    for content, options, message in [
        (good, {"target": "c"}, "--target: there is no column 'c'"),
        (good, {}, "name a --target"),
        ("a,y\n1,k\n2,k\n", {}, "'y' is 'k' in every row"),
        ("a,y\n1,k\n2,j\n", {"loss": "squared"}, "holds text"),
        (good + "oops,1\n", {"target": "b"}, "line 1,502: column 'a' holds 'oops'"),
        (good + "inf,1\n", {"target": "b"}, "line 1,502: column 'a' must hold finite"),
        (good, {"target": "b", "loss": "squard"}, "--loss must be logistic, hinge, squared"),
        (good, {"target": "b", "loss": "squared", "learning_rate": 50}, "diverged in epoch 1"),
    ]:
        with pytest.raises(UserError, match=message):
            run_here(job, "linear", write(job, folder / "t", content), **options)


@pytest.mark.parametrize("workers", [1, 2, 4])
@pytest.mark.slow
def test_the_defaults_reach_their_targets_on_public_rows(workers, standing):
    a9a = standing.run(
        "linear", public("labelled/a9a.gz"), test=public("labelled/a9a.t.gz"), workers=workers
    )
    assert a9a.metrics["test_accuracy"] >= 0.848
    housing = standing.run("linear", public("labelled/housing_scale"), workers=workers)
    assert 4.679 <= housing.metrics["train_rmse"] <= 1.01 * 4.679


@pytest.mark.slow
def test_the_loss_in_the_manual_resists_outliers(tmp_path):
    manual = (ROOT / "docs/linear.md").read_text()
    (tmp_path / "huber.py").write_text(manual.split("```python\n")[1].split("```")[0])
    x = np.linspace(-1, 1, 1000)
    frame = {"x": x, "y": 3 * x + 500 * (np.arange(1000) > 994)}
    robust, plain = (
        coefficients(harpist.run("linear", frame, loss=loss, in_process=True))["x"]
        for loss in (f"{tmp_path}/huber.py:huber", "squared")
    )
    assert abs(robust - 3) < 0.1 * abs(plain - 3)


@pytest.mark.slow
def test_the_example_job_finds_the_samples_coefficients(tmp_path):
    command("run", ROOT / "configs/linear.toml", "-o", tmp_path)
    found = coefficients(harpist.load(tmp_path))
    assert [found[name] for name in ("months", "bill", "calls")] == pytest.approx(
        [0.05, -0.03, -0.6], rel=0.1
    )
