"""Replacing a result never loses it, an input, or its privacy."""

import os
import signal
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
from commits import dies_at, drafted, kill_at_each_change, version, whole_version
from support import run

import harpist
from harpist import Dense, Job, Result, UserError
from harpist.io.storage.listing import list_files

CHANGES = [(os, name) for name in ("rename", "remove", "unlink", "rmdir")]


@pytest.fixture
def out(tmp_path):
    harpist.run(version, number=0, output=tmp_path / "out", in_process=True)
    return tmp_path / "out"


@pytest.mark.parametrize("visitor", ["reader", "job", "guest"])
def test_a_kill_at_each_rename_and_delete_leaves_a_whole_result(tmp_path, visitor):
    kill_at_each_change(str(tmp_path / "out"), CHANGES, [visitor])


UPDATING = """
import os, signal, sys, pathlib, harpist

def count(job, *, update: pathlib.Path | None = None, dies: bool = False):
    if dies:
        os.rename = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    return {"counts": [*(harpist.load(update)["counts"] if update else []), "one more"]}
"""


def test_a_model_outlives_a_kill_while_it_is_updated_in_place(tmp_path):
    (tmp_path / "p.py").write_text(UPDATING)
    plugin, model = f"{tmp_path}/p.py:count", tmp_path / "model"
    harpist.run(plugin, output=model, in_process=True)
    options = {"update": str(model), "output": str(model), "overwrite": True}
    code = f"import harpist; harpist.run({plugin!r}, dies=True, in_process=True, **{options})"
    run(sys.executable, "-c", code, status=-signal.SIGKILL)
    assert not (model / "result.json").exists()
    assert len(harpist.run(plugin, in_process=True, **options)["counts"]) == 3
    assert sorted(os.listdir(model)) == ["_SUCCESS", "counts.txt", "result.json"]


def test_a_failed_worker_leaves_its_swap_to_the_launcher(tmp_path):
    (tmp_path / "p.py").write_text(UPDATING)
    plugin, model = f"{tmp_path}/p.py:count", tmp_path / "model"
    harpist.run(plugin, output=model, in_process=True)
    with pytest.raises(harpist.JobError, match="SIGKILL"):
        harpist.run(plugin, update=model, output=model, overwrite=True, dies=True)
    assert (model / "counts.txt").read_text() == "one more\n" * 2


def test_a_half_replaced_result_is_finished_before_its_files_are_read(out):
    assert dies_at(5, drafted(str(out), harpist.run(version, number=1, in_process=True)), CHANGES)
    found = [file.name for file in list_files([str(out)], [])]
    assert found == ["only_1.txt", "result.json", "same.npy"]


def test_a_draft_for_a_folder_inside_is_not_taken_for_the_outer_ones(tmp_path):
    new = harpist.run(version, number=1, in_process=True)
    assert dies_at(0, drafted(str(tmp_path / tmp_path.name), new), CHANGES)
    with pytest.raises(UserError, match="not a finished"):
        harpist.load(tmp_path)


def test_the_folder_may_be_made_while_the_job_runs(tmp_path):
    output = drafted(str(tmp_path / "out"), harpist.run(version, number=1, in_process=True))
    (tmp_path / "out").mkdir()
    output.commit()
    assert whole_version(tmp_path / "out") == 1 and os.listdir(tmp_path) == ["out"]


def applied(job: Job, model: Result):
    return {}


def summed(job: Job, rows: Dense, *, words: str = "", side: Path | None = None):
    return {}


def test_an_output_that_is_or_holds_an_input_is_refused(out, tmp_path):
    (tmp_path / "link.npy").symlink_to(out / "same.npy")
    (tmp_path / "alias").symlink_to(out)
    for plugin, inputs, options in [
        (applied, [out], {}),
        (applied, [tmp_path / "alias"], {"resume": True}),
        ("moments", [out / "same.npy"], {}),
        ("moments", [tmp_path / "link.npy"], {}),
        ("moments", [tmp_path / "*" / "*.npy"], {"output": tmp_path / "alias"}),
        (summed, [np.eye(2)], {"words": str(out / "only_0.txt")}),
        (summed, [np.eye(2)], {"side": out}),
    ]:
        with pytest.raises(UserError, match="is or holds an input"):
            given = {"output": out, "overwrite": "resume" not in options} | options
            harpist.run(plugin, *inputs, in_process=True, **given)
    assert whole_version(out) == 0


def test_a_result_is_no_more_open_than_the_one_it_replaced(out):
    def modes():
        paths = out.rglob("*")
        return {str(path.relative_to(out)): stat.S_IMODE(path.stat().st_mode) for path in paths}

    usual = modes()["result.json"]
    (out / "same.npy").chmod(usual & 0o640)
    (out / "only_0.txt").chmod(0o600)
    output = drafted(str(out), harpist.run(version, number=1, in_process=True))
    assert stat.S_IMODE(os.stat(output.draft).st_mode) == 0o700
    output.commit()
    assert modes() == {
        **dict.fromkeys(["result.json", "_SUCCESS"], usual),
        **dict.fromkeys(["only_1.txt", "_state/a", "_state/b"], 0o600),
        "same.npy": usual & 0o640,
        "_state": 0o700,
    }


def test_the_groups_rights_go_to_the_same_group_or_to_none(out, monkeypatch):
    if not (others := [4242] if os.getuid() == 0 else [*{*os.getgroups()} - {os.getgid()}]):
        pytest.skip("this user has only one group")

    def replaced():
        harpist.run(version, number=0, output=out, overwrite=True, in_process=True)
        status = (out / "same.npy").stat()
        return status.st_gid, stat.S_IMODE(status.st_mode)

    def refuse(path, user, group):
        if group != -1:
            raise PermissionError

    os.chown(out / "same.npy", -1, others[0])
    (out / "same.npy").chmod(0o640)
    assert replaced() == (others[0], 0o640)
    monkeypatch.setattr(os, "chown", refuse)
    assert replaced() == (os.getgid(), 0o600)
