"""Kills a worker at seeded random moments, and checks that resuming changes no bit of the result.

`python tests/chaos.py [TIMES]` does so for every algorithm; the tests do it a few times.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from support import BIN, command

import harpist

JOBS = {
    "lda": "lda sample:text --iterations 50",
    "lda-ftree": "lda sample:text --topics 300 --sampler ftree --iterations 40",
    "mf": "mf sample:ratings --rank 16 --epochs 45",
    "linear": "linear sample:labelled --epochs 60",
    "boost": "boost sample:labelled --trees 200 --holdout 0",
    "flock": "flock sample:text --generations 60",
}


def workers_of(pid):
    """The processes below one that have loaded MPI, unlike its launcher and the stand-ins."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    if not children:
        return [int(pid)] * ("mpi4py" in Path(f"/proc/{pid}/maps").read_text())
    return [found for child in children for found in workers_of(child)]


def last_step(folder):
    return max((int(path.name.rpartition("-")[2]) for path in folder.glob("loop-*")), default=0)


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.[cn][sp][vy]")}


def killed(words, output, seed):
    """Start a job and kill one of its workers. Returns its exit status, and what it said."""
    chance = random.Random(seed)
    fault = {"HARPIST_FAULT": "kill-writing"} if seed % 5 == 0 else {}
    with subprocess.Popen(
        [BIN / "harpist", *words, output],
        env=os.environ | fault,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as job:
        if not fault:
            awaited, checkpoints = 3 * chance.randint(1, 8), Path(f"{output}.checkpoints")
            while last_step(checkpoints) < awaited and job.poll() is None:
                time.sleep(0.002)
            time.sleep(chance.uniform(0, 0.02))
            with suppress(FileNotFoundError, ProcessLookupError, IndexError):
                os.kill(chance.choice(workers_of(job.pid)), signal.SIGKILL)
        said = job.communicate(timeout=60)[1]
    return job.returncode, said


def trial(name, seeds, folder):
    """Returns how many kills came after a checkpoint. One seed in five strikes inside a write."""
    words, resumes = [*JOBS[name].split(), "-n", "2", "--checkpoint-every", "3", "-o"], 0
    command(*words, folder / "whole")
    whole = harpist.load(folder / "whole")
    for seed in seeds:
        for attempt in range(5):  # On a busy machine, the job may be done before the kill comes.
            status, said = killed(words, output := folder / f"{seed}-{attempt}", seed)
            if not (output / "_SUCCESS").exists():
                break
        assert status == 75 and "was killed by SIGKILL" in said, said
        resumes += "Resuming after step" in command(*words, output, "--resume").stderr
        again = harpist.load(output)
        assert files(output) == files(folder / "whole"), (name, seed)
        assert (again.metrics, again.history) == (whole.metrics, whole.history)
    return resumes


if __name__ == "__main__":
    times = int(sys.argv[1]) if sys.argv[1:] else 20
    for name in JOBS:
        with tempfile.TemporaryDirectory() as scratch:
            resumes = trial(name, range(times), Path(scratch))
        print(f"{name}: {times} kills, {resumes} after a checkpoint, all results equal", flush=True)
