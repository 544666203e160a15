"""A worker holds no more of a large model's ids than it is asked for."""

import numpy as np
import pytest

import harpist
from harpist import Frame
from harpist.algorithms.recommenders.scoring import side

TEXTS = ["a\nb", "", "=1", *map(str, range(60_000)), "long" * 100_000, "z"]


def table(job):
    return {"table": Frame({"text": TEXTS, "row": range(len(TEXTS))}, order=range(len(TEXTS)))}


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_table_is_read_in_batches_even_past_a_very_long_row(form):
    batches = [*harpist.run(table, in_process=True, output_format=form).batches("table")]
    whole = Frame.concatenate(batches)
    assert whole["text"].tolist() == TEXTS and whole["row"].tolist() == [*range(len(TEXTS))]
    assert len(batches) > 1 or form == "parquet"


def test_holding_only_the_ids_asked_for_changes_no_answer_and_no_note(monkeypatch, tmp_path):
    users = [f"{n:04}" for n in range(400)] + [f"Ann{n}" for n in range(100)]
    rated = {"user": users, "item": [f"i{n % 7}" for n in range(500)], "rating": np.arange(500) % 5}
    model = harpist.run("mf", rated, epochs=1, in_process=True)
    (pairs := tmp_path / "pairs.csv").write_text(
        "user,item,rating\n0008,i1,3\n12,i2,1\nann5,i3,2\nAnn7,new,4\nnobody,i0,1\n"
    )

    def answers():
        scored = harpist.run("mf-predict", model, pairs, in_process=True)
        lists = harpist.run("mf-recommend", model, users=["Ann3", "33"], in_process=True)
        return scored["predictions"].records(), lists["recommendations"].records(), scored.notes

    expected = answers()
    assert all(hint in str(expected[2]) for hint in ("0012", "Ann5", "overlap"))
    monkeypatch.setattr(side, "_FEW_IDS", 2)
    assert answers() == expected
    assert {*side.Side(model, "user", ["12"]).ids[1:]} == {None, "0012"}
