"""What a release made public still takes the same calls and flags, and its checkpoints resume."""

import json
import os
import shutil
from pathlib import Path

import pytest
from formats import surface

import harpist
from harpist.runtime.cli.arguments import parse_arguments
from harpist.runtime.plugins.signature import find_plugin

RELEASED = Path(__file__).parent / "formats/1"
SURFACE = json.loads((RELEASED / "surface.json").read_text())
POSITIONAL = "POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"

# Each ran on two workers, and was killed after its second step. A finished run is beside it.
STOPPED = {
    "lda": ("texts.txt", {"topics": 2, "iterations": 20}, "log_likelihood"),
    "flock": ("texts.txt", {"generations": 4}, "clusters"),
    "mf": ("ratings.csv", {"rank": 6, "epochs": 4}, "train_rmse"),
    "linear": ("ratings.csv", {"target": "rating", "epochs": 4}, "train_loss"),
}
STEPS = {"lda": "iterations", "flock": "generations", "mf": "epochs", "linear": "epochs"}


def test_every_released_name_takes_the_calls_that_it_took():
    for name, then in SURFACE.items():
        value = surface.found(name) if ":" in name else None
        if value is None or then is None:
            continue
        now = surface.parameters(value)
        in_order = [[p[0] for p in each if p[1] in POSITIONAL] for each in (then, now)]
        assert in_order[1][: len(in_order[0])] == in_order[0], name
        added = {p[0]: p for p in now}
        for parameter, kind, has_default in then:
            _, new_kind, still_has = added.pop(parameter)
            assert new_kind == kind and still_has >= has_default, (name, parameter)
        assert all(has_default or "VAR" in kind for _, kind, has_default in added.values()), name


@pytest.mark.parametrize("plugin", surface.PLUGINS.split())
def test_every_released_flag_and_choice_is_still_there(plugin, capsys):
    with pytest.raises(SystemExit):
        parse_arguments(find_plugin(plugin), plugin, ["--help"])
    now = surface.flags(capsys.readouterr().out)
    for flag, choices in SURFACE[f"harpist {plugin}"].items():
        assert set(choices) <= set(now[flag]), flag


@pytest.fixture
def stopped(tmp_path):
    """A copy of the stored runs, whose manifests name their inputs where these now lie."""
    folder = shutil.copytree(RELEASED / "stopped", tmp_path / "stopped")
    for path in folder.rglob("*.json"):
        path.write_text(path.read_text().replace("FOLDER", str(folder)))
    for data, _, _ in STOPPED.values():
        os.utime(folder / data, (0, 0))
    return folder


@pytest.mark.parametrize("plugin", STOPPED)
def test_a_released_checkpoint_resumes_and_a_released_result_takes_more_steps(stopped, plugin):
    data, options, metric = STOPPED[plugin]
    finished = harpist.load(stopped / f"{plugin}-finished")

    def resumed(output, **more):
        return harpist.run(plugin, stopped / data, output=output, resume=True, **options | more)

    result = resumed(stopped / plugin, workers=2)
    assert "Resuming after step 2." in result.notes
    assert result.metrics[metric] == pytest.approx(finished.metrics[metric], rel=0.02)
    assert resumed(finished.path, in_process=True).timings == finished.timings
    steps = options[STEPS[plugin]]
    longer = resumed(finished.path, in_process=True, **{STEPS[plugin]: steps + 1})
    assert f"Resuming after step {steps}." in longer.notes
    assert longer.history[: len(finished.history)] == finished.history


def test_a_released_checkpoint_of_mf_goes_on_with_its_own_steps(stopped):
    data, options, _ = STOPPED["mf"]
    result = harpist.run(
        "mf", stopped / data, output=stopped / "mf", resume=True, workers=2, **options
    )
    then = harpist.load(stopped / "mf-finished")
    assert result["users"]["bias"] == pytest.approx(then["users"]["bias"], rel=0.1, abs=0.003)


def test_a_released_result_has_its_report_and_its_model():
    for plugin, heading in {"lda": "Topics", "flock": "The flight", "mf": "biases"}.items():
        assert heading in harpist.load(RELEASED / plugin).report_page().split("</script>")[0]
    stored = harpist.load(RELEASED / "mf-predict")["predictions"]
    found = harpist.load(RELEASED / "mf").model.predict(stored["user"], stored["item"])
    assert found["prediction"] == pytest.approx(stored["prediction"])
