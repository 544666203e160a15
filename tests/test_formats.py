"""What a release stored still opens, gives the answers that it gave, and resumes.

Each release's own code wrote its folder in formats/, by formats/store.py. None is written again.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from formats.counter import counter
from formats.store import replace_in_manifests

import harpist

FORMATS = Path(__file__).parent / "formats"
RELEASES = sorted(path.parent.name for path in FORMATS.glob("*/surface.json"))
FIRST = FORMATS / "0.1.0"

# For each plugin, the option that counts its steps and a metric that the trained model decides.
# `als` has no such metric without test pairs, so its scores are compared.
STEPS = {
    "als": ("epochs", None),
    "boost": ("trees", "train_loss"),
    "flock": ("generations", "clusters"),
    "kmeans": ("iterations", "inertia"),
    "lda": ("iterations", "log_likelihood"),
    "linear": ("epochs", "train_loss"),
    "mf": ("epochs", "train_rmse"),
}


@pytest.fixture(scope="module")
def session():
    """As many workers as the stopped runs had."""
    with harpist.Session(workers=2, quiet=True) as workers:
        yield workers


def stored_jobs(index):
    """Each job in the releases' lists of that name, as the parameters of a test."""
    cases = [
        pytest.param(FORMATS / release, output, *job, id=f"{release}/{output}")
        for release in RELEASES
        for output, job in json.loads((FORMATS / release / index).read_text()).items()
    ]
    return pytest.mark.parametrize(("release", "output", "plugin", "paths", "options"), cases)


def assert_same(found, stored, name):
    """A table may have gained columns."""
    if isinstance(stored, harpist.Frame):
        for column in stored:
            assert_same(found[column], stored[column], f"{name}: {column}")
    elif hasattr(stored, "toarray"):
        assert_same(found.toarray(), stored.toarray(), name)
    elif np.asarray(stored).dtype.kind == "f":
        np.testing.assert_allclose(found, stored, rtol=1e-5, atol=1e-5, err_msg=name)
    else:
        assert np.asarray(found).tolist() == np.asarray(stored).tolist(), name


def copy_of_stopped(release, output, folder):
    """Copy a stopped run with its input, and have its manifests name the input where it now is."""
    name = Path(output).name
    shutil.copytree(release / "inputs", folder / "inputs")
    for path in (release / "stopped").iterdir():
        if path.is_file():
            shutil.copy(path, folder)
        elif path.name in (f"{name}.checkpoints", f"{name}-finished"):
            shutil.copytree(path, folder / path.name)
    replace_in_manifests(folder, {"FOLDER": str(folder)})
    for path in [*folder.iterdir(), *folder.glob("inputs/*")]:
        os.utime(path, (0, 0))
    return folder / name


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_every_result_opens_whole_and_has_a_report(release):
    for path in (FORMATS / release).rglob("result.json"):
        result = harpist.load(path.parent)
        result.verify()
        stored = {entry["name"] for entry in json.loads(path.read_text())["files"].values()}
        assert stored <= dict(result).keys(), path
        assert "</h1>" in result.report_page(), path


def test_the_first_results_hold_what_their_inputs_imply():
    found = {path.parent.name: harpist.load(path.parent) for path in FIRST.glob("*/result.json")}
    assert found["moments"]["moments"]["mean"].tolist() == [2.5, 6.5]
    assert found["corpus"]["counts"].sum(axis=1).tolist() == [2, 3, 2, 3]
    assert found["lda"]["doc_topic"].sum(axis=1).tolist() == [2, 3, 2, 3]
    assert found["flock"]["documents"]["id"].tolist() == ["=a", "b", "c", "d"]
    assert found["mf"]["rated"].toarray().tolist() == [[1, 1], [1, 0]]
    assert found["linear"]["coefficients"]["coefficient"][1] == pytest.approx(2, abs=0.01)
    for plugin, heading in {"lda": "Topics", "flock": "The flight", "mf": "biases"}.items():
        assert heading in found[plugin].report_page().split("</script>")[0]
    stored = found["mf-predict"]["predictions"]
    again = found["mf"].model.predict(stored["user"], stored["item"])
    assert again["prediction"] == pytest.approx(stored["prediction"])


@stored_jobs("answers.json")
def test_a_stored_model_gives_the_answers_that_its_command_gave(
    release, output, plugin, paths, options
):
    found = harpist.run(plugin, *(release / path for path in paths), in_process=True, **options)
    for key, stored in harpist.load(release / output).items():
        assert_same(found[key], stored, key)


@pytest.mark.slow
@stored_jobs("stopped.json")
def test_a_stored_checkpoint_resumes(release, output, plugin, paths, options, tmp_path, session):
    stopped = copy_of_stopped(release, output, tmp_path)
    finished, (_, metric) = harpist.load(f"{stopped}-finished"), STEPS[plugin]
    result = session.run(plugin, tmp_path / paths[0], output=stopped, resume=True, **options)
    assert "Resuming after step 2." in result.notes
    if metric:
        assert result.metrics[metric] == pytest.approx(finished.metrics[metric], rel=0.02)
    else:
        scores = [each["user_factors"] @ each["item_factors"].T for each in (result, finished)]
        np.testing.assert_allclose(*scores, atol=0.01)


@pytest.mark.slow
@stored_jobs("stopped.json")
def test_a_stored_result_is_found_done_and_takes_more_steps(
    release, output, plugin, paths, options, tmp_path
):
    stopped = copy_of_stopped(release, output, tmp_path)
    finished, (option, _) = harpist.load(f"{stopped}-finished"), STEPS[plugin]
    options = options | {"output": finished.path, "resume": True, "in_process": True}
    assert harpist.run(plugin, tmp_path / paths[0], **options).timings == finished.timings
    if (steps := options.get(option)) and Path(finished.path, "_state").exists():
        longer = harpist.run(plugin, tmp_path / paths[0], **options | {option: steps + 1})
        assert f"Resuming after step {steps}." in longer.notes
        assert longer.history[: len(finished.history)] == finished.history


@pytest.mark.slow
def test_the_first_checkpoint_of_mf_goes_on_with_its_own_steps(tmp_path, session):
    stopped = copy_of_stopped(FIRST, "stopped/mf", tmp_path)
    options = {"rank": 6, "epochs": 4, "output": stopped, "resume": True}
    result = session.run("mf", tmp_path / "ratings.csv", **options)
    then = harpist.load(f"{stopped}-finished")
    assert result["users"]["bias"] == pytest.approx(then["users"]["bias"], rel=0.1, abs=0.003)


@pytest.mark.parametrize("release", RELEASES)
def test_a_stored_checkpoint_of_a_users_plugin_resumes(release, tmp_path):
    shutil.copytree(FORMATS / release / "counter.checkpoints", tmp_path / "out.checkpoints")
    result = harpist.run(counter, output=tmp_path / "out", resume=True, in_process=True)
    assert "Resuming after step 2." in result.notes and result.metrics["steps"] == 4
    np.testing.assert_array_equal(result["sums"]["value"], 4 * np.arange(5))
