"""A model's reader options carry over to the rows that it is applied to."""

import pytest
from workers import on_workers, run_here, write

ROWS = "".join(f"p{n},{n % 5},{2 * (n % 5)}\n" for n in range(100))


@on_workers(counts=(1, 2))
def test_linear_predictions_have_the_ids_of_the_models_id_column(job, folder):
    train = write(job, folder / "train", f"who,x,y\n{ROWS}")
    for id_column in ("who", "1"):
        model = run_here(job, "linear", train, id_column=id_column, loss="squared", epochs=2)
        for content, options, ids in [
            ("x,other,WHO\n1,k,ann\n2,l,bob\n", {}, ["ann", "bob"]),
            ("x,other,who\n1,k,ann\n2,l,bob\n", {"id_column": "other"}, ["k", "l"]),
            ("ann,1,2\nbob,2,4\n", {}, ["ann", "bob"]),
            ("ann,1\nbob,2\n", {}, ["ann", "bob"]),
            ("x,other\n7,k\n8,l\n", {}, [0, 1]),
            ("7\n8\n", {}, [0, 1]),
        ]:
            new = write(job, folder / "new", content)
            found = run_here(job, "linear-predict", model.path, new, **options)
            assert found["predictions"]["id"].tolist() == ids, content
            assert ("has no column 'who'" in " ".join(found.notes)) == (ids == [0, 1])


@on_workers(counts=(2,))
def test_linear_predictions_know_the_models_missing_values(job, folder):
    train = write(job, folder / "train", f"who,x,y\n{ROWS}q,-999,4\nr,void,4\n")
    options = {"exclude": ["who"], "loss": "squared", "l2": 0, "epochs": 50}
    model = run_here(job, "linear", train, missing=["-999", "void"], **options)
    for content, options, expected in [
        ("x\n-999\nvoid\n1\n", {}, [4, 4, 2]),
        ("x\n-999\n1\n", {"missing": ["1"]}, [-1998, 4]),
    ]:
        new = write(job, folder / "new", content)
        found = run_here(job, "linear-predict", model.path, new, **options)
        assert found["predictions"]["prediction"] == pytest.approx(expected, rel=0.02)


@on_workers(counts=(1, 2))
def test_predicted_ratings_use_the_models_columns_where_the_file_has_them(job, folder):
    rows = "".join(f"w{n % 3},c{n % 7},99,{1 + n % 3}\n" for n in range(21))
    train = write(job, folder / "train", f"work,candidate,price,liking\n{rows}")
    flags = {"user_column": "candidate", "item_column": "work", "rating_column": "liking"}
    model = run_here(job, "mf", train, rank=2, epochs=2, **flags)
    again = run_here(job, "mf-predict", model.path, train)
    assert again.metrics["unknown"] == 0
    assert again.metrics["rmse"] == pytest.approx(model.metrics["train_rmse"], rel=1e-4)
    for content, options, is_told in [
        ("work,candidate\nw1,c2\n", {}, False),
        ("item,user\nw1,c2\n", {}, True),
        ("c2,w1\n", {}, True),
        ("work,candidate,friend\nw1,c5,c2\n", {"user_column": "friend"}, False),
        ("work,thing\nc2,w1\n", {"user_column": "work"}, True),
    ]:
        new = write(job, folder / "new", content)
        found = run_here(job, "mf-predict", model.path, new, **options)
        pairs = found["predictions"]
        assert (pairs["user"].tolist(), pairs["item"].tolist()) == (["c2"], ["w1"]), content
        assert ("Training had --item-column work" in " ".join(found.notes)) == is_told, content
