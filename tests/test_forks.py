"""Neither a fork nor a kill of the calling process loses what it holds, or leaves it behind."""

import os
import signal
import sys
import time

import pytest
from support import eventually, run

import harpist

FORKING = """
import os, signal, sys, harpist
from harpist.models.copies import private_copy

def answer(job):
    return {"pids": job.allgather(os.getpid())}

session = harpist.Session(workers=1)
results = [harpist.run(answer, in_process=True), session.run(answer)]
results.append(private_copy(results[0].stored_files()))
pids = results[1]["pids"].tolist()
if os.fork() == 0:
    assert harpist.run(answer, in_process=True)["pids"].tolist() == [os.getpid()]
    assert session.run(answer)["pids"].tolist() != pids
    sys.exit()
assert os.wait()[1] == 0 and session.run(answer)["pids"].tolist() == pids
gone, alive = os.pipe()
if os.fork():
    sys.exit()  # As a server does that goes into the background.
os.close(alive)
os.read(gone, 1)
for result in results:
    result.verify()
print("whole")
"""


@pytest.fixture
def python(tmp_path):
    return lambda code, **more: run(
        sys.executable, "-c", code, env=os.environ | {"TMPDIR": str(tmp_path)}, **more
    )


@pytest.mark.slow
def test_results_last_until_the_caller_and_its_forks_have_all_ended(python, tmp_path):
    done = python(FORKING)
    assert (done.stdout, done.stderr) == ("whole\n", "")
    eventually(lambda: not os.listdir(tmp_path))


@pytest.mark.slow
def test_a_terminated_caller_leaves_none_of_its_input(python, tmp_path):
    code = f"""
import os, harpist
session = harpist.Session(workers=1, quiet=True)
data = session.read({{"salary": [1.0, 2.0]}})
print(sum(len(files) for _, _, files in os.walk(os.environ["TMPDIR"])), flush=True)
os.kill(os.getpid(), {signal.SIGTERM})
"""
    assert int(python(code, status=-signal.SIGTERM).stdout) > 0
    eventually(lambda: not os.listdir(tmp_path))


def test_a_plugin_can_end_a_fork_of_its_worker(tmp_path):
    def forking(job):
        job.state(total=0)
        for _ in job.steps(1):
            ready, tell = os.pipe()
            if (child := os.fork()) == 0:
                os.write(tell, b"1")
                time.sleep(30)
                os._exit(0)
            os.read(ready, 1)
            os.kill(child, signal.SIGTERM)
            status = os.waitpid(child, 0)[1]
        return {"status": os.waitstatus_to_exitcode(status)}

    assert harpist.run(forking, output=tmp_path).metrics["status"] == -signal.SIGTERM
