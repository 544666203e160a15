"""Workers that stay up, and `harpist.run` in a world that someone else started."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support import BIN, eventually, have_ended, run

import harpist
from harpist import Corpus, Dense, Job, JobError, Ratings, UserError

pytestmark = pytest.mark.slow


def pids_of(session):
    return session.run(lambda job: {"pids": job.allgather(os.getpid())})["pids"].tolist()


@pytest.fixture(scope="module")
def session():
    with harpist.Session(workers=2, quiet=True) as session:
        yield session


def test_what_was_read_needs_its_file_no_more_and_no_job_can_spoil_it(session, tmp_path):
    def spoil(job: Job, rows: Dense):
        total = job.allreduce(rows.values.sum())
        rows.values[:] = 0
        return {"total": total}

    (path := tmp_path / "t.csv").write_text("a;b\n" + "1;-9\n2;3\n\n" * 50)
    data = session.read(path, missing=["-9"])
    expected = harpist.run("moments", path, missing=["-9"], in_process=True, quiet=True)
    path.unlink()
    for _ in range(2):
        result = session.run("moments", data)
        assert result["moments"]["mean"].tolist() == [1.5, 3] and result.notes == expected.notes
    path.write_text("a,b\n1,2\n")
    data = session.read(path)
    assert [session.run(spoil, data).metrics["total"] for _ in range(2)] == [3, 3]


def test_ratings_and_text_are_parsed_once_and_give_what_a_fresh_job_gives(session, tmp_path):
    def total(job: Job, ratings: Ratings, *, test: Ratings | None = None):
        return {"total": job.allreduce(ratings.values.sum() + test.values.sum())}

    def tokens(job: Job, corpus: Corpus):
        return corpus.sizes(job)

    (stars := tmp_path / "r.csv").write_text("user,item,rating\nann,a,1\nbo,b,4\nann,b,2\n")
    (texts := tmp_path / "t.txt").write_text("apples and pears\npears and apples\n" * 9)
    ratings, documents = session.read(stars), session.read(texts)
    fresh = harpist.run("mf", stars, rank=2, epochs=3, workers=2, quiet=True)
    stars.unlink()
    assert session.run(total, ratings, test=ratings).metrics["total"] == 14
    warm = session.run("mf", ratings, rank=2, epochs=3)
    assert np.array_equal(warm["item_factors"], fresh["item_factors"])
    first = session.run(tokens, documents).metrics
    texts.unlink()
    assert session.run(tokens, documents).metrics == first and first["tokens"] == 36


def test_arrays_and_frames_are_inputs(session):
    data = session.read({"x": [1.0, 3.0], "y": [5.0, 5.0]})
    assert session.run("moments", data)["moments"]["mean"].tolist() == [2, 5]
    assert session.run("moments", np.eye(2))["moments"]["mean"].tolist() == [0.5, 0.5]
    with pytest.raises(UserError, match="only for that session"):
        harpist.run("moments", data)


def test_a_failed_job_leaves_it_usable_and_restarts_the_workers_only_if_it_must(session, tmp_path):
    def one_fails(job):
        job.allreduce(1 / job.rank)

    (path := tmp_path / "t.csv").write_text("a\n1\n3\n")
    data, pids = session.read(path), pids_of(session)
    with pytest.raises(UserError, match="no column 'b'"):
        session.run("moments", data, columns=["b"])
    with pytest.raises(UserError, match="belongs to the session"):
        session.run("moments", data, workers=3)
    assert pids_of(session) == pids
    with pytest.raises(JobError, match="ZeroDivisionError"):
        session.run(one_fails)
    eventually(lambda: have_ended(pids))
    assert session.run("moments", data)["moments"]["mean"].tolist() == [2]
    with pytest.raises(JobError, match=r"SIGKILL|died"):
        session.run(lambda job: os.kill(os.getpid(), signal.SIGKILL))
    assert len(pids_of(session)) == 2


def test_an_edited_helper_is_not_run_from_memory(session, tmp_path):
    (tmp_path / "p.py").write_text("def f(job):\n    import aid\n    return {'x': aid.X}\n")
    for x in (1, 22):
        (tmp_path / "aid.py").write_text(f"X = {x}\n")
        assert session.run(f"{tmp_path}/p.py:f").metrics["x"] == x


@pytest.mark.parametrize("ending", ["close", signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_it(ending):
    code = f"""
import os, signal, time, harpist
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell ignores it.
session = harpist.Session(workers=2)
print(*session.run(lambda job: dict(p=job.allgather(os.getpid())))["p"], flush=True)
if {ending == "close"}:
    session.close()
    time.sleep(600)
session.run(lambda job: time.sleep(600))
"""
    words = [sys.executable, "-c", code]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as caller:
        try:
            pids = caller.stdout.readline().split()
            if ending != "close":
                time.sleep(0.3)
                caller.send_signal(ending)
            assert len(pids) == 2
            eventually(lambda: have_ended(map(int, pids)))
        finally:
            caller.kill()


def test_under_mpiexec_run_uses_the_world_or_refuses(tmp_path):
    (tmp_path / "program.py").write_text("""
import os, numpy as np, harpist, pytest, threadpoolctl
rank = int(os.environ["PMI_RANK"])

def plugin(job, rows: harpist.Dense):
    threads = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    assert threads == {1}, threads
    return {"rows": rows, "pids": job.allgather(os.getpid())}

result = harpist.run(plugin, np.eye(4), quiet=True)
assert result["pids"][rank] == os.getpid() and result["rows"].tolist() == np.eye(4).tolist()
with pytest.raises(harpist.UserError, match="0 and 1 in their inputs"):
    harpist.run(plugin, np.eye(4) * rank)
with pytest.raises(harpist.UserError, match="no column"):
    harpist.run(plugin, np.eye(4), columns=["x"], quiet=True)
assert harpist.run(plugin, np.eye(4), output="kept", quiet=True).workers == 2
if rank == 0:
    with pytest.raises(harpist.UserError, match="not all have called it"):
        harpist.run(plugin, np.eye(4), stall_timeout=3)
print("ok")
""")
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    done = run(
        BIN / "mpiexec", "-n", 2, sys.executable, "program.py", cwd=tmp_path, env=environment
    )
    assert done.stdout.count("ok") == 2
