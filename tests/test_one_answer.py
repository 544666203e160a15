"""A model gives a row one answer: by the command, in Python and over HTTP, in any format."""

import warnings
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from ridge import ridge
from support import ROOT, command

import harpist
from harpist import DataWarning, UserError
from harpist.testing.answers import require_agreement

pytestmark = pytest.mark.filterwarnings("ignore::harpist.DataWarning")

# Each kind of column: from a random level of 0 to 3, its cell. Every one moves the target.
KINDS = {
    "amount": lambda level, random: round(level + random.normal(), 3),
    "count": lambda level, random: int(level),
    "flag": lambda level, random: bool(level % 2),
    "colour": lambda level, random: ["red", "Dark Blue", "grün", "=1+1"][level],
    "postcode": lambda level, random: ["00610", "02134", "10001", "94110"][level],
    "shop_id": lambda level, random: [7, 12, 300, 41][level],
    "day": lambda level, random: date(2023, 1 + 3 * level, int(random.integers(1, 29))),
    "seen": lambda level, random: datetime(2024, 2, int(random.integers(1, 29)), 6 * level, 30),
    "wait": lambda level, random: timedelta(seconds=600 * level + int(random.integers(99))),
    "vector": lambda level, random: [round(level + random.normal(), 3), float(level % 2)],
    "remark": lambda level, random: (
        f"a {['fine', 'poor', 'late', 'quick'][level]} visit of {random.integers(999)} days"
    ),
}


def run(*inputs, **options):
    return harpist.run(*inputs, in_process=True, quiet=True, **options)


def random_rows(seed, count=160):
    """Rows with an id, a random choice of the kinds in a random order, gaps, and a target."""
    random = np.random.default_rng(seed)
    names = [
        "amount",
        *(name for name in random.permutation([*KINDS][1:]) if random.random() < 0.8),
    ]
    rows = []
    for number in range(count):
        levels = dict(zip(names, random.integers(4, size=len(names)).tolist(), strict=True))
        cells = {n: None if random.random() < 0.05 else KINDS[n](levels[n], random) for n in names}
        rows.append(
            {"customer_id": f"c{number}", **cells, "y": sum(levels.values()) + random.normal()}
        )
    return rows


@pytest.mark.parametrize(
    "seed", [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("plugin", ["regression", "classes", "kmeans", "pca", "ridge"])
def test_every_way_in_agrees_on_random_tables(plugin, seed, tmp_path):
    rows = random_rows(seed)
    if plugin == "classes":
        rows = [row | {"y": row["y"] > 13} for row in rows]
    name = {"regression": "linear", "classes": "linear", "ridge": ridge}.get(plugin, plugin)
    result = run(name, pa.Table.from_pylist(rows[:130]))
    assert result.model.apply(rows[130:])["id"].tolist() == [f"c{n}" for n in range(130, 160)]
    require_agreement(result, rows[130:], tmp_path)
    if plugin == "regression":
        used = result["importance"]["column"][result["importance"]["importance"] > 0]
        assert {name.removesuffix("_0").removesuffix("_1") for name in used} == {*rows[0]} - {
            "customer_id",
            "y",
        }


@pytest.mark.parametrize("plugin", ["boost", "forest"])
def test_every_way_in_agrees_for_trees(plugin, tmp_path):
    rows = random_rows(0)
    require_agreement(run(plugin, pa.Table.from_pylist(rows[:130]), trees=9), rows[130:], tmp_path)


def test_check_names_a_model_whose_answer_depends_on_the_batch(check):
    class Centring(harpist.Model):
        def apply(self, rows):
            features = self.encoder.encode(rows)
            return features.per_row(guess=features.filled()[:, 0] - features.filled()[:, 0].mean())

    @harpist.plugin(model=Centring)
    def centring(job: harpist.Job, examples: harpist.Examples):
        return examples.files()

    with pytest.raises(AssertionError, match="for each row alone"):
        check(centring, {"x": np.arange(30.0), "y": np.arange(30.0) % 7 / 3}, workers=[1])


RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": RANDOM.normal(size=200).round(3),
        "member": RANDOM.random(200) < 0.5,
        "plan": RANDOM.choice(["Basic", "Gold", "Max Plus"], 200),
        "store": RANDOM.integers(1, 4, 200),
    }
)
TRUTH = (
    FRAME["x"] + 10 * FRAME["member"] + 3 * (FRAME["plan"] == "Gold") + 5 * (FRAME["store"] == 2)
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("train") / "t.csv"
    FRAME.assign(y=TRUTH).to_csv(path, index=False)
    return run("linear", path, categories=["store"], missing=["-999"]).model


@pytest.mark.parametrize(
    "changed",
    [
        lambda frame: frame,
        lambda frame: frame.assign(store=frame["store"].astype(float)),
        lambda frame: frame.assign(store=frame["store"].astype("category")),
        lambda frame: frame.assign(member=frame["member"].astype(int)),
        lambda frame: frame.assign(x=frame["x"].astype(str)),
        lambda frame: frame.assign(plan=frame["plan"].str.lower().str.replace(" ", "  ")),
        lambda frame: frame.assign(plan=frame["plan"].str.replace("G", "\uff27")),
        lambda frame: pl.from_pandas(frame).cast({"plan": pl.Categorical}),
        lambda frame: pl.from_pandas(frame).cast({"plan": pl.Enum(["Gold", "Max Plus", "Basic"])}),
        lambda frame: [
            {k.upper() if n % 2 else k: v for k, v in row.items()}
            for n, row in enumerate(frame.to_dict("records"))
        ],
        lambda frame: frame.set_axis(range(4), axis=1)[[2, 0, 3, 1]],
        lambda frame: frame.to_numpy().tolist(),
    ],
)
def test_a_value_has_one_spelling_and_raises_no_doubt(model, changed):
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        np.testing.assert_allclose(model.predict(changed(FRAME)), TRUTH, atol=1e-8)


def test_a_null_among_categories_and_the_models_own_mark_are_missing(model):
    rows = {"x": [None, 1.0], "member": [True, True], "plan": [None, "Gold"], "store": [1, 1]}
    expected = model.predict(rows)
    for same in (
        pl.DataFrame(rows).cast({"plan": pl.Categorical}),
        pa.table(rows | {"plan": pa.array(rows["plan"]).dictionary_encode()}),
        rows | {"x": [-999, 1], "plan": ["-999", "Gold"]},
        rows | {"x": [" ", "1"]},
    ):
        np.testing.assert_allclose(model.predict(same), expected)
    marked = {"a": [0, 1, -999, 10, 11], "b": [0, 1, 1, 10, 11]}
    for plugin, options in ("kmeans", {"clusters": 2}), ("pca", {}):
        other = run(plugin, marked, missing=["-999"], **options).model
        assert (
            other.apply({"a": -999, "b": 9}).records() == other.apply({"a": None, "b": 9}).records()
        )


def test_doubts_are_warnings_that_point_at_the_caller(model):
    row = FRAME.iloc[0].to_dict()
    for change, words in [
        ({"plan": "Tin"}, "did not have: 1, such as 'Tin', in column 'plan'"),
        ({"x": 250}, "far outside the range of training: 1, such as 250, in column 'x'"),
        ({"x": None}, "Missing numeric cells: 1"),
    ]:
        with pytest.warns(DataWarning, match=words) as found:
            model.apply([row | change])
        assert [warning.filename for warning in found] == [__file__]


def test_a_misspelt_key_is_refused_alone_and_after_a_correct_row(model):
    row = FRAME.iloc[0].to_dict()
    misspelt = {"paln" if key == "plan" else key: cell for key, cell in row.items()}
    for rows in ([misspelt], [row, misspelt]):
        with pytest.raises(UserError, match="'plan', which the model needs"):
            model.apply(rows)


def test_a_variant_of_two_known_categories_is_neither():
    model = run("linear", {"grade": ["a", "A", "b"] * 9, "y": [1.5, 2.5, 4.0] * 9}).model
    with pytest.warns(DataWarning, match="did not have: 1"):
        found = model.predict(["a", "A", "B", "\uff41"])
    assert found[:3] == pytest.approx([1.5, 2.5, 4.0], abs=0.2)


def test_categories_of_whole_numbers_and_intervals_are_fitted_as_categories():
    codes, x = np.arange(90) % 3, np.arange(90.0) % 10
    frame = pd.DataFrame({"code": pd.Categorical(codes), "band": pd.cut(x, [-1, 2, 6, 10])})
    y = 4.0 * (codes == 1) + 2.5 * ((x > 2) & (x <= 6))
    np.testing.assert_allclose(run("linear", frame, y).model.predict(frame), y, atol=1e-8)


def test_numbers_that_pandas_read_as_text_train_the_files_model(tmp_path):
    cells = [" " if n % 40 == 0 else f"{n * 1.37:.2f}" for n in range(120)]
    pd.DataFrame({"total": cells, "y": np.arange(120) * 0.5}).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    frame = pd.read_csv(path)
    assert frame["total"].dtype != float
    of_file, of_frame = run("linear", path), run("linear", frame)
    assert len(of_frame["coefficients"]) == 2
    np.testing.assert_allclose(of_file.model.predict(frame), of_frame.model.predict(frame))


def test_numbers_are_read_as_in_training_or_refused(tmp_path):
    def trained(cell):
        rows = "".join(f"{cell(n)};{n % 3};{2 * n}\n" for n in range(5, 40))
        (tmp_path / "t.csv").write_text(f"share;k;y\n{rows}")
        return run("linear", tmp_path / "t.csv")

    assert trained(lambda n: f"{n},0").model.predict({"share": "7,5", "k": 0}) == pytest.approx(15)
    fractions, per_cents = trained(lambda n: n / 100), trained(lambda n: f"{n}%")
    assert per_cents.model.predict({"share": "10%", "k": 0}) == pytest.approx(20)
    (new := tmp_path / "new.csv").write_text("share,k\n10%,0\n20%,1\n")
    for refused in (
        lambda: fractions.model.predict({"share": "10%", "k": 0}),
        lambda: run("predict", fractions, new),
        lambda: per_cents.model.predict({"share": 0.1, "k": 0}),
        lambda: trained(lambda n: f"${n}").model.predict({"share": "€7", "k": 0}),
    ):
        with pytest.raises(UserError, match="column 'share'"):
            refused()


@pytest.mark.parametrize("plugin", ["linear", "kmeans", "pca"])
def test_a_column_that_was_blank_in_training_may_hold_anything_or_be_absent(plugin, tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "x,note,y\n" + "".join(f"{n % 9},,{n / 2}\n" for n in range(30))
    )
    (new := tmp_path / "new.csv").write_text("x,note,y\n3,call back,1\n")
    result = run(plugin, path)
    assert (
        run("predict", result, new)["predictions"].records()
        == result.model.apply({"x": 3, "y": 1}).records()
    )


@pytest.mark.slow
def test_a_plugin_in_a_file_is_applied_by_the_command_and_in_a_batch_with_its_own_options(tmp_path):
    FRAME.assign(y=TRUTH).to_csv(tmp_path / "t.csv", index=False)
    code = f"{ROOT}/examples/ridge.py:ridge"
    (tmp_path / "jobs.toml").write_text(f"""
[[job]]
plugin = "{code}"
input = "t.csv"
categories = ["store"]
penalty = 1e-6
output = "model"
[[job]]
plugin = "predict"
input = ["model", "t.csv"]
digits = 1
output = "rounded"
[[job]]
plugin = "linear"
input = "t.csv"
target = "member"
output = "linear"
[[job]]
plugin = "predict"
input = ["linear", "t.csv"]
explain = 1
output = "explained"
""")
    command("run", tmp_path / "jobs.toml")
    assert harpist.load(tmp_path / "rounded")["predictions"]["prediction"] == pytest.approx(
        TRUTH, abs=0.051
    )
    assert "reason_1" in harpist.load(tmp_path / "explained")["predictions"].columns
    words = "model", "t.csv", "--plugin", code, "--digits", "0", "--keep-columns", "plan"
    command("predict", *words, "-n", "2", "-o", "whole", cwd=tmp_path)
    found = harpist.load(tmp_path / "whole")["predictions"]
    assert found.columns == ["id", "plan", "prediction"] and not (found["prediction"] % 1).any()


def test_a_class_with_only_predict_gets_its_text_columns_too(tmp_path):
    (tmp_path / "own.py").write_text("""
import harpist
class Own:
    columns, predicts = ["x"], "guess"
    def __init__(self, result): pass
    def predict(self, rows):
        return [x + len(plan) for x, plan in zip(rows["x"], rows["plan"])]
@harpist.plugin(model=Own)
def own(job: harpist.Job):
    return {}
""")
    result = run(f"{tmp_path}/own.py:own")
    found = run("predict", result, FRAME)["predictions"]["guess"]
    assert found == pytest.approx(FRAME["x"] + FRAME["plan"].str.len())
    require_agreement(result, FRAME[:9].to_dict("records"), tmp_path)
