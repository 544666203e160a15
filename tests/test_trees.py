"""`boost` and `forest` as whole jobs."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from support import public
from workers import on_master, on_workers, resumed, run_here, write

import harpist
from harpist import DataWarning, UserError
from harpist.runtime import machine

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::harpist.DataWarning")]

BOTH = ("boost", "forest")


def shop(rows, seed=0):
    """A table in which `margin` follows from every kind of column."""
    random, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    size, age = random.normal(size=(2, rows))
    town, kind = random.integers([[150], [3]], size=(2, rows))
    is_gap = random.random(rows) < 0.2
    margin = np.where(is_gap, 2, size) + np.sin(2 * age) + fixed.normal(size=(150, 3))[town, kind]
    columns = {"size": np.where(is_gap, np.nan, size), "age": age, "noise": random.random(rows)}
    columns |= {"town": [f"t{n}" for n in town], "kind": np.array(["a", "b", "c"])[kind]}
    return pd.DataFrame(columns), margin + 0.3 * random.normal(size=rows)


ROWS, MARGIN = shop(4500)
NEW, NEW_MARGIN = shop(1000, 1)
TABLE = ROWS.assign(
    y=MARGIN, two=MARGIN > 0, many=np.digitize(MARGIN, [-1, 1]), w=ROWS["noise"] * 3
)
CASES = [
    ("boost", {"target": "y", "trees": 6, "weight_column": "w", "monotone": ["age+"]}),
    ("boost", {"target": "two", "trees": 6, "class_weight": "balanced", "memory": "100kB"}),
    ("boost", {"target": "many", "trees": 3, "leaves": 70}),
    ("boost", {"target": "y", "trees": 4, "loss": "quantile", "quantile": 0.8, "holdout": 0}),
    ("forest", {"target": "y", "trees": 4, "weight_column": "w"}),
    ("forest", {"target": "many", "trees": 4, "holdout": 0.3}),
]


def fit(plugin, rows, targets=None, **options):
    inputs = [rows] if targets is None else [rows, targets]
    return harpist.run(plugin, *inputs, in_process=True, quiet=True, **options)


def model_files(result):
    """All but the record of the run and its last state."""
    files = {name: file.read() for name, file in result.stored_files()}
    assert {"nodes.npy", "level_bins.npy", "means.npy"} <= files.keys()
    return {n: data for n, data in files.items() if n != "result.json" and n[0] != "_"}


def alone(job, plugin, path, **options):
    with harpist.connect(job.comm.Split(job.rank)) as one:
        return on_master(job, lambda: model_files(run_here(one, plugin, path, **options)))


@on_workers(counts=(2, 3, 5))
def test_the_model_is_that_of_one_worker_bit_for_bit(job, folder):
    path = write(job, folder / "t.csv", TABLE.to_csv(index=False))
    for plugin, options in CASES:
        options = options | {"columns": [*ROWS]}
        unlimited = {name: value for name, value in options.items() if name != "memory"}
        found = model_files(run_here(job, plugin, path, **options))
        expected = alone(job, plugin, path, **unlimited)
        assert [name for name in expected if found[name] != expected[name]] == [], options


@on_workers(counts=(2, 3))
def test_words_sparse_rows_and_more_workers_than_rows_give_that_model_too(job, folder):
    random = np.random.default_rng(2)
    cells = random.random((400, 40)) * (random.random((400, 40)) < np.linspace(0.02, 0.5, 40))
    lines = [
        f"{int(row[:9].sum() > 0.3)} " + " ".join(f"{n + 1}:{row[n]:.3f}" for n in row.nonzero()[0])
        for row in cells
    ]
    words = ["apple", "river", "stone", "cloud", "tiger", "piano", "lemon", "horse", "glass"]
    notes = [" ".join(random.choice(words, 2)) for _ in range(300)]
    prose = pd.DataFrame({"note": notes, "x": range(300), "y": ["tiger" in n for n in notes]})
    for name, content, options in [
        ("t.svm", "\n".join(lines), {}),
        ("words.csv", prose.to_csv(index=False), {"text_column": "note"}),
        ("tiny.csv", "x,y\n1,a\n2,b\n", {"numbers": ["x"]}),
    ]:
        path = write(job, folder / name, content)
        for plugin in BOTH:
            found = model_files(run_here(job, plugin, path, trees=3, **options))
            assert found == alone(job, plugin, path, trees=3, **options), (name, plugin)


@on_workers(counts=(3,))
def test_a_run_resumed_on_other_workers_or_extended_gives_the_same_model(job, folder):
    path = write(job, folder / "t.csv", ROWS.assign(y=MARGIN).to_csv(index=False))
    expected = alone(job, "boost", path, trees=9)
    assert model_files(resumed(job, folder, "boost", path, after=4, trees=9)) == expected
    run_here(job, "boost", path, trees=5, output=folder / "short")
    longer = run_here(job, "boost", path, trees=9, output=folder / "short", resume=True)
    assert "Resuming after step 5." in longer.notes and model_files(longer) == expected


def test_threads_change_nothing():
    for plugin, options in CASES:
        one, three = (fit(plugin, TABLE, columns=[*ROWS], threads=n, **options) for n in (1, 3))
        assert model_files(one) == model_files(three), options


def test_boosting_stops_by_itself_and_a_stopped_run_can_still_be_resumed(tmp_path):
    noise = np.random.default_rng(3).normal(size=len(ROWS)) + ROWS["age"] / 3
    first = fit("boost", ROWS, noise, trees=400, output=tmp_path / "m")
    losses, files = [row["holdout_loss"] for row in first.history], model_files(first)
    assert first.metrics["trees"] < len(losses) < 200
    assert first.metrics["holdout_loss"] == pytest.approx(min(losses), 1e-5)
    for trees in (500, 600):
        again = fit("boost", ROWS, noise, trees=trees, output=tmp_path / "m", resume=True)
        assert model_files(again) == files


def test_without_held_out_rows_it_grows_exactly_so_many_trees():
    result = fit("boost", ROWS, np.zeros(len(ROWS)) + (ROWS["noise"] > 0.5), trees=90, holdout=0)
    assert result.metrics["trees"] == len(result["roots"]) - 1 == 90
    assert not any(name.startswith("holdout") for name in result.metrics)


@pytest.mark.parametrize("plugin", BOTH)
def test_gaps_curves_and_pairs_are_learnt_and_the_holdout_tells_the_error(plugin):
    result = fit(plugin, ROWS, MARGIN)
    error = np.std(result.model.predict(NEW) - NEW_MARGIN)
    # The noise and the means of ten rows for each pair leave 0.5, and no pair would leave 0.9.
    assert error < 0.65 and result.metrics["holdout_rmse"] == pytest.approx(error, rel=0.25)
    assert result["importance"]["column"][-1] == "noise"
    assert not any("mean" in note for note in result.notes if "Missing" in note)


@pytest.mark.parametrize("plugin", BOTH)
def test_reasons_add_up_to_the_margin(plugin):
    for targets in (MARGIN, MARGIN > 0, TABLE["many"]):
        model, rows = (
            fit(plugin, ROWS, targets, trees=5).model,
            NEW[:30].assign(kind=["z", "a"] * 15),
        )
        margins = model.decision_function(rows).reshape(30, -1)
        chosen = margins.argmax(axis=1)
        reasons = model.apply(rows, explain=5)
        total = sum(reasons[f"effect_{n}"] for n in range(1, 6)) + model.typical_margins[chosen]
        np.testing.assert_allclose(total, margins[np.arange(30), chosen], atol=1e-9)


@pytest.mark.parametrize("plugin", BOTH)
def test_a_rows_own_target_does_not_leak_through_its_category(plugin):
    random = np.random.default_rng(4)
    rows = pd.DataFrame({name: random.integers(2000, size=6000) for name in ("user", "item")})
    rows["x"] = random.normal(size=6000)
    classes = rows["x"] + random.normal(size=6000) > 0
    options = {"trees": 30, "min_rows": 30, "categories": ["user", "item"], "holdout": 0}
    importance = fit(plugin, rows, classes, **options)["importance"]
    assert importance["column"][0] == "x" and importance["importance"][0] > 0.8


def test_a_monotone_column_never_moves_the_prediction_the_other_way():
    model = fit("boost", ROWS, MARGIN, trees=60, monotone=["Age+", "noise-"]).model
    for name, direction in ("age", 1), ("noise", -1):
        grid = pd.concat([NEW[:40].assign(**{name: value}) for value in np.linspace(-3, 3, 120)])
        steps = direction * np.diff(model.predict(grid).reshape(120, 40), axis=0)
        assert steps.min() >= -1e-7 and (name == "noise" or steps.sum(axis=0).min() > 0.5)


def test_quantiles_cover_their_share_and_poisson_finds_the_rate():
    random = np.random.default_rng(5)
    x = random.random((12_000, 2))
    costs = np.exp(3 * x[:, 0] + random.normal(size=12_000) * x[:, 1])
    for share in (0.1, 0.9):
        model = fit("boost", x[:8000], costs[:8000], loss="quantile", quantile=share).model
        is_below = costs[8000:] <= model.predict(x[8000:])
        for half in (x[8000:, 0] < 0.5, x[8000:, 0] >= 0.5):
            assert is_below[half].mean() == pytest.approx(share, abs=0.04)
    rates = np.exp(4 * x[:, 0] - 3)
    found = fit("boost", x, random.poisson(rates), loss="poisson").model.predict(x)
    assert found.min() > 0 and np.median(abs(np.log(found / rates))) < 0.15


@pytest.mark.parametrize("plugin", BOTH)
def test_weights_count_and_a_row_of_weight_zero_does_not(plugin):
    rows = {
        "x": [0, 0, 1, 1, 1] * 200,
        "y": [0.5, 10, 4.5, 8, 1e6] * 200,
        "w": [9, 1, 1, 1, 0] * 200,
    }
    model = fit(plugin, rows, weight_column="w", trees=100, holdout=0).model
    assert model.predict({"x": [0, 1]}) == pytest.approx([1.45, 6.25], abs=0.3)


def test_balanced_classes_count_alike():
    classes = np.arange(len(ROWS)) % 10 == 0
    model = fit("boost", ROWS[["kind"]], classes, class_weight="balanced", trees=20).model
    assert model.predict_proba(NEW).mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.03)


@pytest.mark.parametrize("plugin", BOTH)
def test_sparse_rows_are_learnt_from_their_rare_and_negative_entries(plugin):
    random = np.random.default_rng(6)
    cells = random.choice([0, -1, 2], (3000, 60), p=[0.94, 0.03, 0.03])
    targets = 2.0 * cells[:, 7] + 3 * (cells[:, 50] < 0) + 0.25
    model = fit(plugin, scipy.sparse.csr_array(cells[:2500]), targets[:2500], loss="squared").model
    assert abs(model.predict(scipy.sparse.csr_array(cells[2500:])) - targets[2500:]).mean() < 0.03


@pytest.mark.parametrize("plugin", BOTH)
def test_a_constant_target_a_class_of_one_row_and_unseen_categories_have_answers(plugin):
    constant = fit(plugin, ROWS, np.full(len(ROWS), 1e9 + 0.1), loss="squared", trees=3).model
    assert set(constant.predict(NEW)) == {1e9 + 0.1}
    classes = np.where(np.arange(len(ROWS)) == 7, "lone", np.where(MARGIN > 0, "high", "low"))
    model = fit(plugin, ROWS, classes, trees=40).model
    with pytest.warns(DataWarning, match="category that training did not have"):
        chances = model.predict_proba(NEW.assign(town="nowhere", kind="z"))
    assert model.classes == ["high", "lone", "low"] and chances[:, 1].mean() < 0.01
    assert ((chances[:, 0] > 0.5) == (NEW_MARGIN > 0)).mean() > 0.7


@pytest.mark.parametrize(
    ("changes", "options", "problem"),
    [
        ({"y": "a"}, {}, "'y' is 'a' in every row"),
        ({}, {"loss": "poisson"}, "never negative.*'y'"),
        ({"age": np.where(MARGIN > 3, np.inf, 1)}, {}, "'age'"),
        ({"y": MARGIN * 1e200}, {}, "target 'y' holds numbers past"),
        ({}, {"monotone": ["kind+"]}, "'kind' holds categories"),
        ({}, {"monotone": ["age"]}, r"age\+"),
        ({}, {"monotone": ["age+", "AGE-"]}, "'age' cannot both"),
        ({"y": TABLE["many"]}, {"monotone": ["age+"]}, "'y' has more"),
        ({"w": 0}, {"weight_column": "w"}, "weight 'w' above 0"),
        ({}, {"class_weight": "balanced"}, "'y' is a number"),
    ],
)
def test_bad_input_is_refused_with_the_columns_name(changes, options, problem):
    with pytest.raises(UserError, match=problem):
        fit("boost", ROWS.assign(**{"y": MARGIN} | changes), **options)


def test_histograms_that_cannot_fit_are_refused_before_any_tree():
    with (
        patch.object(machine, "free_memory", return_value=10e6),
        pytest.raises(UserError, match=r"histograms needs.*Column 'size' has the most bins"),
    ):
        fit("boost", ROWS, MARGIN, leaves=4000)


@pytest.mark.parametrize(("name", "most"), [("amazon", 0.1374 * 1.08), ("shuttle", 0.005)])
def test_many_categories_and_rare_classes_need_no_options(name, most):
    """The first bound is from CatBoost's log-loss on its defaults."""
    train, test = (public(f"labelled/{name}-{part}.csv.gz") for part in ("train", "test"))
    options = {"trees": 40} if name == "shuttle" else {}
    assert fit("boost", train, test=test, **options).metrics["test_log_loss"] < most
