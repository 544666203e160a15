"""What `--resume` takes for the same run, for more steps of it, and for another."""

import os
import sys

import numpy as np
import pytest
from support import command

import harpist
from harpist import Job, UserError

TEXTS = "red fish blue fish\nold fish new fish\nred apple blue plum\n"
ROWS = "x,y\n" + "".join(f"{n},{2 * n}\n" for n in range(30))
LOSS = """
from harpist.algorithms.sgd import regression

@regression
def own(prediction, target):
    return (prediction - target) ** 2, 2 * (prediction - target)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "texts.txt").write_text(TEXTS)
    (tmp_path / "rows.csv").write_text(ROWS)


def run(plugin, *inputs, **options):
    return harpist.run(plugin, *inputs, output="out", resume=True, in_process=True, **options)


def edit(path, old, new):
    """Leaving the size and the time as they were."""
    before = os.stat(path)
    assert len(old) == len(new) and old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_only_the_declared_option_adds_steps():
    run("lda", "texts.txt", topics=2, iterations=30)
    with pytest.raises(UserError, match=r"warm_up changed .* All that may change is --iterations"):
        run("lda", "texts.txt", topics=2, iterations=30, warm_up=30)
    assert "Resuming after step 30." in run("lda", "texts.txt", topics=2, iterations=40).notes


def test_a_readers_option_is_never_taken_for_the_steps():
    run("linear", "rows.csv", epochs=5)
    with pytest.raises(UserError, match="skip_footer changed"):
        run("linear", "rows.csv", epochs=5, skip_footer=5)
    assert run("linear", "rows.csv", epochs=7).history[-1]["step"] == 7


def undeclared(job: Job, *, steps: int = 3, pause: int | None = None):
    state = job.state(total=0)
    for _ in job.steps(steps):
        state.total += 1
    return {"total": state.total}


@harpist.plugin(steps="rounds")
def declared(job: Job, *, rounds: int = 2):
    return undeclared(job, steps=3 * rounds)


def test_a_plugin_that_declares_nothing_must_show_which_option_counts_its_steps():
    run(undeclared)
    with pytest.raises(UserError, match="pause changed"):
        run(undeclared, pause=3)
    result = run(undeclared, steps=5)
    assert result.metrics["total"] == 5 and "Resuming after step 3." in result.notes


def test_a_declared_option_need_not_equal_the_steps_but_must_exist():
    run(declared)
    assert "Resuming after step 6." in run(declared, rounds=3).notes
    with pytest.raises(UserError, match="rounds changed"):
        run(declared, rounds=1)
    with pytest.raises(UserError, match="steps='round' must name an option"):
        run(harpist.plugin(steps="round")(lambda job, *, rounds=1: None))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plugin", "data", "option", "content", "change"),
    [
        ("corpus", "texts.txt", "stop_words=named", "fish\n", ("fish", "blue")),
        ("corpus", "texts.txt", "vocabulary=named", "fish\nred\n", ("red", "old")),
        ("linear", "rows.csv", "loss=named.py:own", LOSS, ("2 * (", "1 * (")),
    ],
    ids=["stop-words", "vocabulary", "loss"],
)
def test_a_file_that_an_option_names_counts_by_its_content(
    tmp_path, plugin, data, option, content, change
):
    name, value = option.split("=")
    (path := tmp_path / value.partition(":")[0]).write_text(content)
    first = run(plugin, data, **{name: value})
    os.utime(path, (0, 0))
    assert run(plugin, data, **{name: value}).timings == first.timings
    edit(path, *change)
    with pytest.raises(UserError, match=f"{path} changed"):
        run(plugin, data, **{name: value})


PLUGIN = """
from pathlib import Path

def mine(job):
    from identity_helpers import first
    with open("log.txt", "a") as log:
        log.write("ran")
    return {"x": first.VALUE + int(Path(__file__).with_name("weights.txt").read_text())}
"""


def test_the_modules_and_the_data_that_a_plugins_code_names_count_but_not_its_log(tmp_path):
    (helpers := tmp_path / "identity_helpers").mkdir()
    files = {
        helpers / "__init__.py": "# 1",
        helpers / "first.py": "from .second import VALUE  # 1",
        helpers / "second.py": "VALUE = 1",
        tmp_path / "weights.txt": "1",
    }
    for path, text in (files | {tmp_path / "p.py": PLUGIN, tmp_path / "log.txt": ""}).items():
        path.write_text(text)
    assert run("p.py:mine").timings == run("p.py:mine").timings
    for path in files:
        edit(path, "1", "2")
        with pytest.raises(UserError, match=f"{path.name} changed"):
            run("p.py:mine")
        edit(path, "2", "1")
    (tmp_path / "jobs.toml").write_text('[[job]]\nplugin = "p.py:mine"\noutput = "out"')
    assert "is skipped" in command("run", "jobs.toml", "--dry-run").stdout
    edit(helpers / "second.py", "1", "2")
    assert "second.py changed" in command("run", "jobs.toml", "--dry-run").stdout


def test_what_a_notebooks_function_takes_from_other_cells_counts():
    cells = {"__name__": "__main__", "WEIGHTS": np.ones(2)}
    exec("def helper(): return WEIGHTS.sum()\ndef cell(job): return {'x': helper()}", cells)
    assert run(cells["cell"]).timings == run(cells["cell"]).timings
    for change in ("WEIGHTS = WEIGHTS * 2", "def helper(): return WEIGHTS.max()"):
        harpist.run(cells["cell"], output="out", overwrite=True, in_process=True)
        exec(change, cells)
        with pytest.raises(UserError, match="a value or a helper that the plugin uses changed"):
            run(cells["cell"])
