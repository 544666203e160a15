"""What a release stored still opens. The folders in formats/ are never written again.

A new format gets its folder from `python tests/test_formats.py NUMBER`.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from formats.counter import counter

import harpist

FORMATS = Path(__file__).parent / "formats"
TEXTS = {
    "id": ["=a", "b", "c", "d"],
    "text": ["red apples", "red apples pears", "iron zinc", "zinc iron tin"],
}
RATINGS = {"user": ["007", "007", "7"], "item": ["x", "y", "x"], "rating": [5.0, 1.0, 3.0]}
ROWS = {"x": [1.0, 2.0, 3.0, 4.0], "kind": ["a", "b", "a", "b"], "y": [3.0, 6.0, 7.0, 10.0]}
MODELS = {
    "moments": (ROWS, {}),
    "corpus": (TEXTS, {"output_format": "parquet"}),
    "lda": (TEXTS, {"topics": 2, "iterations": 30, "fixed_priors": True}),
    "flock": (TEXTS, {"generations": 20}),
    "mf": (RATINGS, {"rank": 6}),
    "linear": (ROWS, {"loss": "squared", "l2": 0}),
}
USES = {
    "lda-infer": ("lda", TEXTS),
    "mf-predict": ("mf", RATINGS),
    "mf-recommend": ("mf",),
    "linear-predict": ("linear", ROWS),
}


def applied(plugin, folder, **options):
    model, *inputs = USES[plugin]
    return harpist.run(plugin, folder / model, *inputs, in_process=True, **options)


@pytest.fixture(params=sorted(FORMATS.glob("[0-9]*")), ids=lambda path: path.name)
def folder(request):
    return request.param


def test_every_result_opens_whole(folder):
    found = {plugin: dict(harpist.load(folder / plugin)) for plugin in [*MODELS, *USES]}
    assert found["moments"]["moments"]["mean"].tolist() == [2.5, 6.5]
    assert found["corpus"]["counts"].sum(axis=1).tolist() == [2, 3, 2, 3]
    assert found["lda"]["doc_topic"].sum(axis=1).tolist() == [2, 3, 2, 3]
    assert found["flock"]["documents"]["id"].tolist() == TEXTS["id"]
    assert found["mf"]["rated"].toarray().tolist() == [[1, 1], [1, 0]]
    assert found["linear"]["coefficients"]["coefficient"][1] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("plugin", USES)
def test_a_stored_model_gives_the_answers_that_it_gave(folder, plugin):
    for name, frame in applied(plugin, folder).items():
        stored = harpist.load(folder / plugin)[name]
        for column in stored:
            if stored[column].dtype.kind == "f":
                np.testing.assert_allclose(frame[column], stored[column], rtol=1e-5)
            else:
                assert frame[column].tolist() == stored[column].tolist()


def test_a_stored_checkpoint_resumes(folder, tmp_path):
    shutil.copytree(folder / "counter.checkpoints", tmp_path / "out.checkpoints")
    result = harpist.run(counter, output=tmp_path / "out", resume=True, in_process=True)
    assert "Resuming after step 2." in result.notes and result.metrics["steps"] == 4
    np.testing.assert_array_equal(result["sums"]["value"], 4 * np.arange(5))


if __name__ == "__main__":
    import os

    new = FORMATS / sys.argv[1]
    for plugin, (data, options) in MODELS.items():
        harpist.run(plugin, data, output=new / plugin, keep_state=False, in_process=True, **options)
    for plugin in USES:
        applied(plugin, new, output=new / plugin)
    for path in new.glob("*/result.json"):
        text = path.read_text().replace(f"{new.resolve()}/", "")
        path.write_text(text.replace(json.dumps(os.uname().nodename), '"host"'))
    os.environ["HARPIST_FAULT"] = "kill"
    with pytest.raises(harpist.JobError):
        harpist.run(counter, output=new / "counter", checkpoint_every=1, workers=2)
