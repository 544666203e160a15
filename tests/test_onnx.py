"""ONNX Runtime gives an exported model's answers."""

import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from scipy.sparse import csr_array
from support import ROOT, command, refusal

import harpist
from harpist.models import Graph
from harpist.models.exporting import export

pytestmark = pytest.mark.filterwarnings("ignore::harpist.DataWarning")

LEARNERS = {"linear": {}, "boost": {"trees": 25}, "forest": {"trees": 4}}
STORED = ROOT / "tests/formats"


def table(rows, seed):
    random = np.random.default_rng(seed)
    moments = np.datetime64("2023-01-01") + random.integers(0, 6e7, rows).astype("timedelta64[s]")
    found = pd.DataFrame(
        {
            "x": random.normal(size=rows),
            "same": 1.0,
            "colour": random.choice(["red", "Dark blue", "Süd", "NA"], rows),
            "ticked": random.choice([1, np.nan], rows),
            "when": np.datetime_as_string(moments),
            "store_id": random.integers(1, 40, rows),
            "member": random.random(rows) < 0.5,
            "wait": [f"0:{minutes:02}:00" for minutes in random.integers(0, 60, rows)],
            "income": random.choice([-999, 10.5, 20, 35], rows),
        }
    )
    signal = found.x + (found.colour == "red") + found.store_id % 3 + found.member * found.x
    signal += moments.astype("datetime64[M]").astype(int) % 2 + (found.income == -999)
    found.loc[::7, "x"], found.loc[::11, "colour"], found.loc[::13, "when"] = np.nan, None, None
    return found, (signal + random.normal(0, 0.3, rows)).to_numpy()


ROWS, SIGNAL = table(400, 0)
NEW = table(200, 1)[0].astype({"store_id": object, "member": object})
NEW["wait"] = np.linspace(0, 3600, 200)
NEW.loc[:7, "colour"] = ["mauve", " red ", "RED", "dark blue", "SÜD", "", "?", "null"]
NEW.loc[:5, "store_id"] = [77, 3.0, "3.0", " 4", np.nan, "04"]
NEW.loc[:4, "member"] = ["TRUE", 1, "false", None, "perhaps"]
NEW.loc[:9, "when"] = [
    *("2024-02-29", "2023-05-06 23:59", "2023-05-06T07:08:09.75+02:00", "2023-05-06 07:08-05:00"),
    *("9999-12-31", "1900-01-01", "1969-12-28 13:00:00", "2000-02-29T00:00:00Z", "", "1867-01-31"),
]
TARGETS = {
    "squared": (SIGNAL, {}),
    "poisson": (np.exp(SIGNAL / 2).round(), {"loss": "poisson"}),
    "quantile": (SIGNAL, {"loss": "quantile", "quantile": 0.9}),
    "two": (np.where(SIGNAL > 2, "yes", "no"), {}),
    "threshold": ((SIGNAL > 2) * 5, {"threshold": 0.2, "positive": "0"}),
    "many": (np.array(["low", "mid", "top"])[np.digitize(SIGNAL, [1, 3])], {}),
}
OF_LINEAR = {
    "hinge": (SIGNAL > 2, {"loss": "hinge", "threshold": -0.5}),
    "each alone": (TARGETS["many"][0], {"solver": "sgd", "epochs": 3}),
}


def trained(learner, data, **options):
    options |= LEARNERS[learner] | {"holdout": 0, "in_process": True, "quiet": True}
    return harpist.run(learner, data, **options)


def session_of(model):
    model.add_to_graph(graph := Graph())
    onnx.checker.check_model(content := graph.serialized(), full_check=True)
    return onnxruntime.InferenceSession(content)


def answers(session, rows):
    """Feed a frame as the manual does, or else a matrix."""
    types = {"tensor(double)": float, "tensor(string)": object}
    feed = {"rows": rows}
    if isinstance(rows, pd.DataFrame):
        feed = {it.name: rows[it.name].to_numpy(types[it.type]) for it in session.get_inputs()}
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_same(found, expected):
    assert [*found] == [name for name in expected if name != "id"]
    for name, values in found.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(values, expected[name], rtol=1e-9, atol=1e-12)
        else:
            assert values.tolist() == expected[name].tolist()


@pytest.mark.parametrize(
    ("learner", "case"),
    [
        *(("linear", case) for case in TARGETS | OF_LINEAR),
        *(("boost", case) for case in TARGETS),
        *(("forest", case) for case in ("squared", "threshold", "many")),
    ],
)
def test_untidy_rows_get_the_models_answers_in_any_batch(learner, case):
    targets, options = (TARGETS | OF_LINEAR)[case]
    model = trained(learner, ROWS.assign(y=targets), missing=["-999"], **options).model
    session = session_of(model)
    assert [it.name for it in session.get_inputs()] == [name for name in ROWS if name != "same"]
    for rows in (NEW, NEW[5:6], NEW[8:9]):
        assert_same(answers(session, rows), model.apply(rows, all_probabilities=True))
    assert all(len(column) == 0 for column in answers(session, NEW[:0]).values())


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_a_model_of_an_array_or_of_sparse_rows_takes_one_matrix(learner, kind):
    rows = np.random.default_rng(0).normal(size=(300, 5)).clip(-0.2) + 0.2
    rows[:, 2], targets = 0, rows[:, 0] * rows[:, 1] + rows[:, 4]
    model = trained(learner, (kind(rows), targets)).model
    rows[::5, 0], rows[:, 2] = np.nan, 3
    assert_same(answers(session_of(model), rows), model.apply(kind(rows)))


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_model_of_categories_alone_is_exported(learner):
    model = trained(learner, ROWS[["colour"]].assign(y=SIGNAL)).model
    assert_same(answers(session_of(model), NEW), model.apply(NEW))


def test_pairs_of_categories_and_values_on_an_edge_are_placed_as_the_trees_place_them():
    shop, item, size = np.random.default_rng(0).integers([[60], [9], [6]], size=(3, 4000))
    rows = pd.DataFrame({"shop": shop.astype(str), "item": item.astype(str), "size": size * 1.0})
    of_pairs = np.random.default_rng(1).normal(size=(2, 60, 12))
    targets = of_pairs[0, shop, item] + of_pairs[1, shop, size]
    rows.loc[::9, "size"], rows.loc[::17, "shop"] = np.nan, None
    result = trained("boost", rows.assign(y=targets), categories=["shop", "item"])
    assert {(0, 1), (0, 2)} <= {tuple(sorted(pair)) for pair in result["binning"]["members"]}
    rows = rows.assign(size=rows["size"] + item / 2 - 2, item=(item + size // 5).astype(str))
    assert_same(answers(session_of(result.model), rows), result.model.apply(rows))


@pytest.mark.parametrize("learner", ["boost", "forest"])
def test_trees_without_a_split_are_exported(learner):
    model = trained(learner, ROWS.assign(y=TARGETS["many"][0]), min_rows=1000).model
    found = answers(session_of(model), NEW)
    assert_same(found, model.apply(NEW, all_probabilities=True))
    assert np.ptp(found["probability"]) == 0


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("name", ["mixed", "marks", "spellings", "hinge", "sgd", "targets"])
def test_a_stored_model_gives_what_its_release_wrote(release, name):
    found = [*(STORED / release).glob(f"answers/*predict+linear_{name}+*-new.csv")]
    for folder in found:
        rows = STORED / release / "inputs" / folder.name.rpartition("+")[2]
        rows = pd.read_csv(rows, dtype=str, keep_default_na=False).replace({"": np.nan})
        model = harpist.load(STORED / release / f"linear_{name}").model
        rows[model.encoder.numbers.names] = rows[model.encoder.numbers.names].replace("NA", np.nan)
        given, written = answers(session_of(model), rows), harpist.load(folder)["predictions"]
        assert_same({name: given[name] for name in written if name != "id"}, written)
    assert found or (release, name) == ("0.1.0", "targets")


def test_a_run_fails_on_cells_that_it_would_misread():
    session = session_of(trained("linear", ROWS.assign(y=SIGNAL)).model)
    for date in ("31/01/2024", "2023-02-29", "2024-01-05 08:30 PM"):
        with pytest.raises(Exception, match="column 'when' must hold dates like 2024-01-31"):
            answers(session, NEW.assign(when=date))
    with pytest.raises(Exception, match="must be finite"):
        answers(session, NEW.assign(x=np.inf))


def test_columns_keep_any_names_and_an_output_gives_way():
    rows = pd.DataFrame({"prediction": SIGNAL, "_1": SIGNAL**2, "größe / m²": np.sin(SIGNAL)})
    model = trained("linear", rows.assign(y=SIGNAL**3)).model
    [(name, found)] = answers(session_of(model), rows).items()
    assert name == "prediction_output"
    np.testing.assert_allclose(found, model.predict(rows))


def test_the_command_writes_a_file_and_replaces_none_unasked(tmp_path):
    model, file = STORED / "0.2.0/linear_mixed", tmp_path / "new" / "model.onnx"
    assert "colour" in command("export", model, "--to", "onnx", "-o", file).stdout
    whole = file.read_bytes()
    file.write_text("mine")
    assert "--overwrite" in refusal("export", model, "-o", file) and file.read_text() == "mine"
    export(str(model), str(file), True, None)
    assert file.read_bytes() == whole and [*file.parent.iterdir()] == [file]
    onnxruntime.InferenceSession(file)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("linear_notes", "prose: 'note'"),
        ("kmeans_dense", "kmeans cannot be exported"),
        ("moments_points", "has no model"),
        ("linear_mixed", r"pip install '\.\[onnx\]'"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_file(name, why, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(harpist.UserError, match=why):
        export(str(STORED / "0.2.0" / name), str(tmp_path / "model.onnx"), False, None)
    assert not [*tmp_path.iterdir()]


def test_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (file := tmp_path / "model.onnx").write_text("earlier")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(harpist.UserError, match="No space"):
        export(str(STORED / "0.2.0/linear_mixed"), str(file), True, None)
    assert [*tmp_path.iterdir()] == [file] and file.read_text() == "earlier"
