"""Damage to a result or a checkpoint shows, and nothing goes until its replacement is whole."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import scipy.sparse
from support import BIN, command, refusal

import harpist
from harpist import Dense, Frame, Job, UserError
from harpist.runtime.cli.tools import report_command


def every_kind(job: Job):
    return {
        "array": np.arange(50.0),
        "rows": Dense(np.ones((9, 2))),
        "matrix": scipy.sparse.csr_array(np.eye(9)),
        "table": Frame({"x": np.arange(99)}),
        "vocabulary": ["apple", "pear", "plum"],
        "nested": {"a": [1, 2, 3]},
        "score": 0.25,
    }


def flipped(data):
    """With another digit, or another bit where there is no digit to change, near the end."""
    place = max((data.rfind(bytes([digit])) for digit in b"123"), default=-1)
    return data[:place] + bytes([data[place] ^ 4]) + data[place:][1:]


DAMAGES = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-6]),
    "flipped": lambda path: path.write_bytes(flipped(path.read_bytes())),
    "deleted": lambda path: path.unlink(),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("output_format", ["csv", "parquet"])
def test_damage_to_any_file_of_a_result_shows_and_resume_mends_it(tmp_path, damage, output_format):
    options = {"output_format": output_format, "in_process": True, "quiet": True}
    harpist.run(every_kind, output="whole", **options)
    files = [p for p in (tmp_path / "whole").rglob("*.*") if p.name != "result.json"]
    assert len(files) == 6
    for number, file in enumerate(files):
        copy = shutil.copytree(tmp_path / "whole", tmp_path / str(number))
        DAMAGES[damage](copy / file.relative_to(tmp_path / "whole"))
        for use in (lambda path: dict(harpist.load(path)), report_command):
            with pytest.raises(UserError, match=f"{file.name} of the result .* is damaged"):
                use(str(copy))
        mended = harpist.run(every_kind, output=copy, resume=True, **options)
        assert dict(mended)["vocabulary"] == ["apple", "pear", "plum"]


def test_an_edited_manifest_shows(tmp_path):
    harpist.run(every_kind, output="out", in_process=True)
    manifest = tmp_path / "out/result.json"
    text = manifest.read_text()
    for old, new in (("0.25", "0.75"), ('"checksums"', '"checksumr"'), ('\n "crc32"', '"crc33"')):
        manifest.write_text(text.replace(old, new))
        with pytest.raises(UserError, match=r"result\.json of out is damaged"):
            harpist.load("out")


def test_a_batch_runs_a_job_again_if_its_result_is_damaged(tmp_path):
    (tmp_path / "p.py").write_text('def words(job): return {"words": ["a1", "b2"]}')
    (tmp_path / "jobs.toml").write_text('[[job]]\nplugin = "p.py:words"\noutput = "out"')
    command("run", "jobs.toml")
    DAMAGES["flipped"](tmp_path / "out/words.txt")
    assert "because its result is damaged" in command("run", "jobs.toml").stderr
    assert harpist.load("out")["words"] == ["a1", "b2"]


def counter(job: Job, *, size: int = 1):
    state = job.state(total=np.zeros(1))
    for step in job.steps(5):
        if step == int(os.getenv("FAILING_STEP", -1)):
            raise UserError("stopped")
        state.total += size
    return {"total": state.total[0]}


def counted(**options):
    return harpist.run(counter, output="out", in_process=True, checkpoint_every=1, **options)


def stop_at(step, monkeypatch, **options):
    with monkeypatch.context() as patch, pytest.raises(UserError, match="stopped"):
        patch.setenv("FAILING_STEP", str(step))
        counted(**options)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("file", ["checkpoint.json", "shared.npz", "worker-0.npz"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, monkeypatch, file, damage):
    stop_at(3, monkeypatch)
    DAMAGES[damage](tmp_path / "out.checkpoints/loop-1-step-3" / file)
    result = counted(resume=True)
    assert "Resuming after step 2." in result.notes and result.metrics["total"] == 5


def test_a_changed_step_in_a_checkpoints_manifest_is_not_believed(tmp_path, monkeypatch):
    stop_at(3, monkeypatch)
    manifest = tmp_path / "out.checkpoints/loop-1-step-3/checkpoint.json"
    manifest.write_text(manifest.read_text().replace('"steps": 3', '"steps": 1'))
    result = counted(resume=True)
    assert result.metrics["total"] == 5 and "is damaged" in result.notes[0]


def test_overwrite_keeps_the_checkpoints_until_it_has_one_of_its_own(monkeypatch):
    stop_at(3, monkeypatch)
    stop_at(0, monkeypatch, overwrite=True, size=7)
    stop_at(4, monkeypatch, resume=True)
    stop_at(1, monkeypatch, overwrite=True, size=10)
    assert len(os.listdir("out.checkpoints")) == 1
    result = counted(resume=True, size=10)
    assert "Resuming after step 1." in result.notes and result.metrics["total"] == 50
    assert os.listdir() == ["out"]


def test_a_report_replaces_only_a_report(tmp_path):
    harpist.run(every_kind, output="out", in_process=True)
    (tmp_path / "mine.html").write_text("<!doctype html>\n<p>Mine")
    for name in ("out/result.json", "out/_SUCCESS", "mine.html"):
        before = (tmp_path / name).read_bytes()
        assert f"{name} exists and is not a report" in refusal("report", "-o", name, "out")
        assert (tmp_path / name).read_bytes() == before
    for words in (["--output=page", "out"], ["out", "-o", "page"]):
        assert command("report", *words).stdout == "page\n"
    assert "0.25" in (tmp_path / "page").read_text()


def test_a_job_finishes_when_its_reader_goes_away(tmp_path):
    (tmp_path / "p.py").write_text(
        "import time\n"
        "def talk(job):\n"
        "    for step in job.steps(5):\n"
        "        print(step), job.note(f'note {step}'), time.sleep(0.05)\n"
        "    return {'x': 1}\n"
    )
    script = f"set -o pipefail; {BIN}/harpist run p.py:talk -n 2 -o out 2>&1 | head -1"
    subprocess.run(["bash", "-c", script], check=True, timeout=60)
    assert harpist.load("out").metrics == {"x": 1}
