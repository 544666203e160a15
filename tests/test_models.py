"""Models in Python, `harpist predict`, and data frames both ways."""

import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from support import ROOT, command, refusal
from workers import on_master, on_workers, run_here, write

import harpist
from harpist import Frame, UserError

RANDOM = np.random.default_rng(0)
SUBJECTS = [
    line.split()
    for line in ("apples pears red plums", "rivers lakes salt sea", "iron zinc tins lead")
]
TEXTS = [" ".join(RANDOM.choice(SUBJECTS[n % 3], 20)) for n in range(90)]
NEW = ["Zinc, iron and a pear", "", "unheard of", "salt sea lakes lake"]
X = RANDOM.normal(size=(120, 3)) + 6 * np.eye(3)[np.arange(120) % 3]
TABLE = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2]}
Y = np.array(["u", "v", "w"])[np.arange(120) % 3]
FRAMES = [
    pd.DataFrame,
    lambda columns: pd.DataFrame(columns).convert_dtypes(),
    pl.DataFrame,
    pl.LazyFrame,
    pa.table,
    Frame,
    lambda columns: Frame(columns).records(),
]


def run(*inputs, **options):
    return harpist.run(*inputs, in_process=True, quiet=True, **options)


@pytest.mark.parametrize("options", [{}, {"stem": "english"}, {"phrases": True}])
def test_transform_gives_the_commands_topics_alone_or_in_a_batch(options):
    result = run("lda", TEXTS, topics=3, iterations=40, **options)
    shares, written = result.model.transform(NEW), run("predict", result, NEW)["doc_topics"]
    assert shares.shape == (4, 3) and np.allclose(shares.sum(axis=1), 1)
    known = written[written["topic"] >= 0]
    assert set(known["id"]) == {0, 3}
    np.testing.assert_allclose(shares[known["id"], known["topic"]], known["weight"])
    np.testing.assert_allclose(shares[1], result["alpha"] / result["alpha"].sum())
    np.testing.assert_allclose([result.model.transform([text])[0] for text in NEW], shares)
    for series in (pd.Series(NEW, name="title"), pl.Series(NEW), np.array(NEW), iter(NEW)):
        np.testing.assert_allclose(result.model.transform(series), shares)


def test_a_model_forgets_strange_words_without_changing_its_answers(monkeypatch):
    monkeypatch.setattr("harpist.text.new_texts._REMEMBERED", 5)
    model = run("lda", TEXTS, topics=3, iterations=20).model
    first = model.transform(NEW)
    model.transform([" ".join(f"word{chr(97 + n)}" for n in range(20))])
    np.testing.assert_allclose(model.transform(NEW[::-1]), first[::-1])


@pytest.mark.parametrize(
    ("plugin", "method"),
    [
        ("kmeans", "predict"),
        ("flock", "predict"),
        ("pca", "transform"),
        ("linear", "predict_proba"),
    ],
)
def test_every_kind_of_frame_gives_the_same_answers(plugin, method):
    data = (pl.LazyFrame(TABLE), Y) if plugin == "linear" else pl.LazyFrame(TABLE)
    apply = getattr(run(plugin, data).model, method)
    for kind in FRAMES:
        shuffled = {"C": X[:, 2], "note": Y, "a": X[:, 0], "b": X[:, 1]}
        np.testing.assert_allclose(apply(kind(shuffled)), apply(X), atol=1e-12)
    with pytest.raises(UserError, match="no column 'b'"):
        apply({"a": [1], "c": [2], "d": [3]})


@pytest.mark.slow
@on_workers
def test_predict_gives_the_models_answers(job, folder):
    def trained(plugin, data, **options):
        output = on_master(job, lambda: tempfile.mkdtemp(dir=folder))
        on_master(job, lambda: run(plugin, data, output=output, **options).path)
        return harpist.load(output)

    rows = pd.DataFrame({"id": ["p", "q", "r"], "note": "x", **{n: TABLE[n][:3] for n in "cab"}})
    path = write(job, folder / "new.csv", rows.to_csv(index=False))
    texts = write(job, folder / "new.parquet", pd.DataFrame({"text": NEW}).to_parquet())
    for plugin in ("kmeans", "flock"):
        for data, new, given in ((TABLE, path, rows), (TEXTS, texts, NEW)):
            result = trained(plugin, data, clusters=3)
            written = run_here(job, "predict", result.path, new)["predictions"]
            assert written.columns == ["id", "cluster", *["cosine"] * (plugin == "flock")]
            assert written["cluster"].tolist() == result.model.predict(given).tolist()
            assert written["id"].tolist() == ([0, 1, 2, 3] if given is NEW else ["p", "q", "r"])
    result = trained("pca", TABLE, components=2)
    scores = run_here(job, "predict", result.path, path)["scores"]
    np.testing.assert_allclose(scores, result.model.transform(X[:3]))


@pytest.mark.slow
def test_predict_takes_the_flags_and_writes_the_files_of_the_older_commands(tmp_path):
    result = run("linear", pd.DataFrame(TABLE), pd.Series(Y))
    pd.DataFrame(TABLE).to_csv(path := tmp_path / "new.csv", index=False)
    for name in ("predict", "linear-predict"):
        command(name, result.path, path, "--all-probabilities", "-o", tmp_path / name)
    assert (
        len({(tmp_path / n / "predictions.csv").read_text() for n in ("predict", "linear-predict")})
        == 1
    )
    command("predict", "-o", tmp_path / "flags-first", result.path, path)
    assert (
        harpist.load(tmp_path / "flags-first")["predictions"]["prediction"].tolist() == Y.tolist()
    )
    assert "has no model" in refusal("predict", ROOT / "tests/formats/0.1.0/moments", path)


@pytest.mark.slow
def test_models_of_the_first_release_load_without_mpi():
    code = f"""
import sys, harpist
models = [harpist.load("{ROOT}/tests/formats/0.1.0/" + n).model for n in ("lda", "mf", "linear")]
assert "numba" not in sys.modules
for model in models:
    for name, arguments in model.example_calls().items():
        assert getattr(model, name)(**arguments) is not None
assert "mpi4py" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_one_users_list_is_that_of_a_batch():
    users, items = RANDOM.integers(50, size=9000), RANDOM.zipf(1.2, 9000) % 3000
    ratings = {"user": users, "item": items, "rating": RANDOM.normal(users % 3 * (items % 2))}
    model = run("mf", ratings, epochs=3).model
    for options in ({"min_ratings": 0}, {"top": 5000}, {"include_rated": True, "min_ratings": 0}):
        batch = model.recommend([3, 7], **options)
        alone, batch = model.recommend([3], **options), batch[batch["user"] == 3]
        np.testing.assert_allclose(alone["score"], batch["score"], atol=1e-5)
        assert alone["item"][:5].tolist() == batch["item"][:5].tolist()


def test_sparse_rows_with_targets_keep_their_columns():
    rows = scipy.sparse.csr_array(np.pad(X, [(0, 0), (1, 1)]))
    model = run("linear", rows, X @ [1, 2, 3], solver="exact").model
    np.testing.assert_allclose(model.predict(rows), X @ [1, 2, 3], atol=1e-8)
    with pytest.raises(UserError, match="X has 120 rows, but y has 3"):
        run("linear", X, [1, 2, 3])


def test_a_list_of_missing_files_is_not_taken_for_texts():
    for paths in (["articles"], ["my articles.csv"], ["./my articles"]):
        with pytest.raises(UserError, match="does not exist"):
            run("lda", paths)


def test_a_frame_converts_to_every_library_and_shows_its_text_as_text():
    columns = {"name": ["<b>x", "y"], "q0.25": [1, 2], "mean": [0.5, 2.0]}
    frame = Frame(columns)
    assert pd.DataFrame(frame).to_dict("list") == pa.table(frame).to_pydict() == columns
    assert frame.to_polars().to_dict(as_series=False) == columns
    assert "<td>&lt;b&gt;x</td><td>1</td>" in frame._repr_html_()


def test_new_libsvm_rows_are_numbered_as_in_training(tmp_path):
    (tmp_path / "train").write_text("1 0:9\n1 1:9\n1 2:9\n" * 3)
    (tmp_path / "new").write_text("1 1:9\n1 2:9\n")
    result = run("kmeans", tmp_path / "train", clusters=3)
    found = run("predict", result, tmp_path / "new")["predictions"]["cluster"]
    assert found.tolist() == result["assignments"]["cluster"][1:3].tolist()
