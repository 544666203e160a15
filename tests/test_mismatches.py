"""Labels are kept, and inputs that do not fit each other are named."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from workers import on_workers, run_here, write

import harpist
from harpist import Job, UserError
from harpist.text import respelled

RELEASED = Path(__file__).parent / "formats/0.1.0"
PAIRS = [(user, item) for user in range(1, 13) for item in range(1, 7) if (user + item) % 3]


def told(result):
    return " ".join(result.notes)


def ratings(job, path, pairs, spelled="{},f{}", rating=None):
    rows = (f"{spelled.format(*p)},{rating or 1 + n % 5}\n" for n, p in enumerate(pairs))
    return write(job, path, "user,item,rating\n" + "".join(rows))


@on_workers(counts=(1, 3))
def test_na_none_and_null_are_categories_and_classes_unless_declared_missing(job, folder):
    rows = "EU,Mild\nNA,None\nnull,Severe\n?,Mild\n,Mild\n" * 10 + "EU,\nEU,?\n"
    path = write(job, folder / "t.csv", "region,label\n" + rows)
    model = run_here(job, "linear", path, epochs=30)
    assert model.model.encoder.texts.categories == {"region": ["EU", "NA", "null"]}
    assert model["schema"]["classes"] == ["Mild", "None", "Severe"]
    assert (model.metrics["rows"], model.metrics["train_accuracy"]) == (50, 1)
    for words in (
        "took 'None' as a class of its own (rows: 10)",
        "pass --missing None.",
        "pass --missing NA,null.",
        "20, such as '?', blank, in column 'region'",
        "Skipped rows that have no target: 2, in column 'label'",
    ):
        assert words in told(model)
    guesses = run_here(job, "linear-predict", model.path, path)
    assert guesses["predictions"]["prediction"][:3].tolist() == ["Mild", "None", "Severe"]

    model = run_here(job, "linear", path, epochs=1, missing=["None", "NA"])
    assert model.model.encoder.texts.categories == {"region": ["EU", "null"]}
    assert model["schema"]["classes"] == ["Mild", "Severe"] and model.metrics["rows"] == 40


@on_workers(counts=(1, 3))
def test_flock_scores_a_label_called_na_and_counts_those_that_are_missing(job, folder):
    rows = "red apples,NA\niron zinc,EU\n" * 10 + "red apples,\niron zinc,unsure\n"
    path = write(job, folder / "t.csv", "text,region\n" + rows)
    found = run_here(job, "flock", path, label_column="region", generations=30, missing=["unsure"])
    assert found.metrics["nmi"] == pytest.approx(1)
    assert "Took 'NA' as a label of its own (documents: 10)" in told(found)
    assert "without a label: 2, where it is blank or 'unsure'" in told(found)


def test_a_released_model_still_takes_na_as_missing():
    rows = {"x": [1.0, 1.0], "kind": ["NA", ""], "y": [3.0, 3.0]}
    found = harpist.run("linear-predict", RELEASED / "linear", rows, in_process=True)
    assert len(set(found["predictions"]["prediction"])) == 1 and found.metrics["unknown"] == 0


def test_a_released_checkpoint_that_lacks_a_category_is_refused(tmp_path):
    folder = shutil.copytree(RELEASED / "stopped", tmp_path / "stopped")
    for path in folder.rglob("*.json"):
        path.write_text(path.read_text().replace("FOLDER", str(folder)))
    # The weights have no place for NA. The size and the time of the file stay the same.
    data = folder / "ratings.csv"
    data.write_text(data.read_text().replace("u7", "NA", 1))
    os.utime(data, (0, 0))
    options = {"target": "rating", "epochs": 4, "resume": True, "in_process": True}
    with pytest.raises(UserError, match="weights do not fit the features and classes"):
        harpist.run("linear", data, output=folder / "linear", **options)


@pytest.mark.parametrize("saved", [[1, 1, 1], [1, 0, 0]])
def test_released_weights_of_the_same_shape_for_other_columns_are_refused(saved):
    def released_state(job, weights, features):
        weights[0, :3] = saved  # Three columns were trained, or one, and now there are two.
        return SimpleNamespace(weights=weights, features=None)

    rows = {"a": [1.0, 2.0, 4.0], "b": [3.0, 1.0, 2.0], "y": [0.5, 1.5, 2.0]}
    with patch.object(Job, "state", released_state), pytest.raises(UserError, match="do not fit"):
        harpist.run("linear", rows, solver="sgd", in_process=True)


@on_workers(counts=(1, 3))
def test_labels_categories_and_indices_that_training_never_saw_are_shown(job, folder):
    for train, test, expected in [
        (
            "x,kind,y\n" + "1,red,<=50K\n2,green,>50K\n" * 9,
            "x,kind,y\n" + "1,rot,<50K\n2,GREEN,>50K.\n2,green,plum\n" * 2,
            [
                "never saw: 4, such as '<50K', 'plum'",
                "did not have: 2, such as 'rot', in column 'kind'",
            ],
        ),
        (
            "1 1:1\n-1 2:1\n" * 9,
            "1 1:1 7:2\n0 2:1\n0 2:1\n",
            ["never saw: 2, such as 0.", "Training had -1, 1.", "training: 1, such as 7."],
        ),
    ]:
        train, test = write(job, folder / "a", train), write(job, folder / "b", test)
        model = run_here(job, "linear", train, test=test, epochs=20)
        guesses = run_here(job, "linear-predict", model.path, test)
        assert guesses.metrics["accuracy"] == model.metrics["test_accuracy"] == pytest.approx(1 / 3)
        for words in expected:
            assert words in told(model) and words in told(guesses)
        assert "never saw" not in told(run_here(job, "linear-predict", model.path, train))


@pytest.mark.parametrize("text", ["7.0", "007", "7,00", "+7", " 7", "'7'", "7."])
def test_a_whole_number_is_known_in_other_spellings(text):
    assert respelled(["70", text], ["0", "7", "17"]) == (text, "7")
    assert respelled(["70", "7.5", "-7"], ["0", text]) is None


@on_workers(counts=(1, 3))
def test_ids_in_another_spelling_are_shown_in_both(job, folder):
    train = ratings(job, folder / "a", PAIRS)
    for spelled, words, doubt in [
        ("0{},f{}", "No user id is known: '01' is spelled '1'", "'01' (spelled '1' in training)"),
        ("{},F{}", "No item id is known: 'F1' is spelled 'f1'", "'F1' (spelled 'f1' in training)"),
        ("u{},f{}", "are spelled like 'u1', and training's like '1'", "ids are like '1'"),
    ]:
        test = ratings(job, folder / "b", PAIRS, spelled)
        model = run_here(job, "mf", train, test=test, rank=6, epochs=1)
        assert words in told(model) and "overlap" not in told(model)
        assert doubt in told(run_here(job, "mf-predict", model.path, test))
    found = run_here(job, "mf-recommend", model.path, users=["007", "2"])
    assert "Unknown users: 1, such as '007' (spelled '7' in training)" in told(found)


@on_workers(counts=(1, 3))
def test_test_pairs_that_were_trained_on_are_counted(job, folder):
    train, new = ratings(job, folder / "a", PAIRS), [(1, 2), (12, 6), (99, 1), (2, 99)]
    test = ratings(job, folder / "b", [*new, (12, 5), (4, 3), (4, 3)])
    words = "overlap: 3 of 7 test ratings are of a pair that was trained on, such as user '4' and "
    for options in ({}, {"memory": "1kB", "stop_early": True, "threads": 2}, {"sync": "average"}):
        model = run_here(job, "mf", train, test=test, rank=6, epochs=1, **options)
        assert f"{words}item 'f3'" in told(model)
    assert f"{words}item 'f3'" in told(run_here(job, "mf-predict", model.path, test))
    apart = ratings(job, folder / "c", new)
    assert "overlap" not in told(run_here(job, "mf-predict", model.path, apart))
    assert "same" not in told(model)


@on_workers(counts=(1, 3))
def test_ratings_that_are_all_the_same_get_a_warning(job, folder):
    ones, varied = ratings(job, folder / "a", PAIRS, rating=1), ratings(job, folder / "b", PAIRS)
    for train, test, words in [
        (ones, varied, "All training ratings are the same, 1, so there is nothing to learn"),
        (varied, ones, "All 48 test ratings are the same, 1"),
    ]:
        model = run_here(job, "mf", train, test=test, rank=6, epochs=1)
        assert words in told(model) and words in told(run_here(job, "mf-predict", model.path, test))


@on_workers(counts=(1, 3))
def test_a_handful_of_documents_for_many_topics_gets_a_warning(job, folder):
    path = write(job, folder / "t.txt", "red apples pears plums\niron zinc tin lead\n" * 3)
    notes = told(run_here(job, "lda", path, iterations=1))
    assert "Too few documents for 20 topics: there are 6 documents" in notes
    assert "--topics 3 or fewer" in notes
    assert "Too few" not in told(run_here(job, "lda", path, iterations=1, topics=3))
