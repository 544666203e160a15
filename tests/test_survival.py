"""Jobs that are killed, frozen, late, interrupted or repeated."""

import errno
import json
import os
import signal
import subprocess
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import chaos
import numpy as np
import pytest
from support import BIN, command, eventually, have_ended, refusal

import harpist
from harpist import Job, UserError
from harpist.io.storage.local import LocalStorage

pytestmark = pytest.mark.slow

PLUGIN = """
import ctypes, os, signal, time
from pathlib import Path

def count(job, *, steps=4, size=1, fault=""):
    state = job.state(total=0)
    for step in job.steps(steps):
        state.total += job.allreduce(size)
        job.report(total=state.total)
        if step == 1:
            job.note(f"running {job.allgather(os.getpid())[-1]}")
        time.sleep(0.1 * Path("slow").exists())
        if step == 2 and job.rank == job.size - 1:
            if fault == "busy":
                ctypes.PyDLL(None).sleep(5)  # It holds the GIL.
            elif fault == "stuck":
                libc = ctypes.PyDLL(None)
                libc.mkdir(b"stuck", 0o700), libc.sleep(600)
            elif fault == "freeze":
                os.kill(os.getpid(), signal.SIGSTOP)
            elif fault == "crash" and not Path("crashed").exists():
                Path("crashed").touch()
                os.kill(os.getpid(), signal.SIGSEGV)
    return {"total": state.total}
"""
COUNT = "run", "count.py:count"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "count.py").write_text(PLUGIN)
    monkeypatch.chdir(tmp_path)


@contextmanager
def started(*words, before=()):
    """The launcher, once its job is in its second step, and the last worker's process id."""
    command = [*map(str, [*before, BIN / "harpist", *COUNT, *words])]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A CI shell may ignore it.
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as job:
        try:
            running = next(line for line in job.stderr if line.startswith("running "))
            yield job, int(running.removeprefix("running "))
        finally:
            job.kill()


@pytest.mark.parametrize(
    ("name", "seed"), [("lda", 1), ("lda-ftree", 0), ("mf", 2), ("linear", 5), ("flock", 3)]
)
def test_a_killed_job_resumes_to_the_same_bits(name, seed, tmp_path):
    chaos.trial(name, [seed], tmp_path)


def test_resume_starts_finds_the_work_done_extends_and_refuses_other_changes():
    assert "total: 8" in command(*COUNT, "-n", 2, "-o", "out", "--resume").stdout
    assert "done already" in command(*COUNT, "-o", "out", "--resume").stderr
    assert "total: 14" in command(*COUNT, "-n", 3, "-o", "out", "--resume", "--steps", 6).stdout
    assert [row["total"] for row in harpist.load("out").history] == [2, 4, 6, 8, 11, 14]
    for flags, name in ((("--steps", 6, "--size", 9), "size"), (("--steps", 5), "steps")):
        assert f"cannot resume: {name} changed" in refusal(*COUNT, "-o", "out", "--resume", *flags)
    assert harpist.load("out").metrics["total"] == 14 and sorted(os.listdir()) == [
        "count.py",
        "out",
    ]


@pytest.mark.parametrize("target", ["launcher", "worker"])
def test_an_interrupted_job_saves_its_step_and_no_second_attempt_gets_in(target):
    flags = "-n", 2, "-o", "out", "--steps", 900
    Path("slow").touch()
    with started(*flags) as (job, worker):
        if target == "launcher":
            assert "another job is writing" in command(*COUNT, *flags, "--resume", status=75).stderr
        os.kill(*((job.pid, signal.SIGINT) if target == "launcher" else (worker, signal.SIGTERM)))
        assert job.wait(60) == 75 and "saved after step" in job.stderr.read()
    Path("slow").unlink()
    done = command(*COUNT, *flags, "--resume")
    assert "Resuming after step" in done.stderr and "total: 1800" in done.stdout


def test_a_lost_worker_is_named_and_the_job_restarts_from_a_timed_checkpoint():
    done = command(
        *COUNT, "-n", 3, "--fault", "crash", "--restarts", 1, "--checkpoint-minutes", 1e-9
    )
    assert "Restart 1 of 1, because worker 2" in done.stderr and "killed by SIGSEGV" in done.stderr
    assert "Resuming after step" in done.stderr and done.stdout.endswith("total: 12\n")


@pytest.mark.parametrize("before", [(), (BIN / "mpiexec", "-n", 2)], ids=["launched", "joined"])
def test_a_frozen_worker_ends_the_job(before):
    with started("-n", 2, "--fault", "freeze", "--stall-timeout", 3, before=before) as (
        job,
        worker,
    ):
        assert job.wait(60) != 0
        assert (
            f"worker 1 (process {worker} on" in (said := job.stderr.read())
            and "no heartbeat" in said
        )


def test_a_late_worker_is_reported_with_its_place_and_ends_the_job_only_if_asked():
    flags = "-n", 2, "--fault", "busy", "--stall-timeout", 4
    said = command(*COUNT, *flags, "-o", "out").stderr
    assert "alive but late: worker 1" in said and "count.py:15" in said
    assert (
        "--step-timeout"
        in command(*COUNT, *flags, "-o", "other", "--step-timeout", 1, status=75).stderr
    )


def test_killing_the_launcher_ends_even_a_worker_that_holds_the_gil():
    with started("--fault", "stuck") as (job, worker):
        eventually(Path("stuck").exists)
        job.kill()
        eventually(lambda: have_ended([worker]))


def test_a_damaged_checkpoint_falls_back_and_a_full_disk_loses_none(monkeypatch, tmp_path):
    def run(**options):
        return harpist.run("count.py:count", output="out", in_process=True, steps=6, **options)

    def sync(storage, stream):
        if "step-4" in stream.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(LocalStorage, "sync", sync)
    with pytest.raises(UserError, match=r"cannot write a checkpoint .* No space left"):
        run(checkpoint_every=1)
    assert sorted(os.listdir("out.checkpoints")) == ["loop-1-step-2", "loop-1-step-3"]
    with pytest.raises(UserError, match="Pass --resume"):
        run()
    with pytest.raises(UserError, match="seed, size changed"):
        run(resume=True, size=2, seed=1)
    damaged = tmp_path / "out.checkpoints/loop-1-step-3/shared.npz"
    damaged.write_bytes(damaged.read_bytes().replace(b'"total", 3', b'"total", 7'))
    result = run(resume=True)
    assert result.metrics["total"] == 6 and "Resuming after step 2." in result.notes


def sender(job: Job):
    """Worker 1 comes to each sum 0.4 s after worker 0 has begun to wait there."""
    for step in job.steps(3):
        if job.rank:
            eventually(Path(f"waiting-{step}").exists)
            time.sleep(0.4)
        else:
            threading.Thread(target=tell_once_waiting, args=(job, f"waiting-{step}")).start()
        job.allreduce(np.zeros(1000))


def tell_once_waiting(job, name):
    eventually(job.parts.clock.waiting)
    Path(name).touch()


def test_a_result_tells_each_workers_time_and_bytes_and_a_trace_its_timeline():
    early, late = harpist.run(f"{__file__}:sender", workers=2, output="out", trace=True).profile
    sums = early["collectives"]["allreduce"]
    assert (sums["calls"], sums["bytes"]) == (3, 24_000) and sums["wait"] > 1 < late["compute"]
    with open("out/trace.json") as file:
        spans = [e for e in json.load(file)["traceEvents"] if e["name"] == "allreduce"]
    assert [span["tid"] for span in spans] == [1] * 3 + [2] * 3
    for number, span in enumerate(spans[:3]):  # On one timeline, each wait ends with its own sum.
        gaps = [abs(span["ts"] + span["dur"] - theirs["ts"]) for theirs in spans[3:]]
        assert np.argmin(gaps) == number
