"""The command as a whole: what it prints, how it ends, and that no process outlives it."""

import gzip
import os
import pty
import signal
import subprocess
import sys

import pytest
from support import BIN, ROOT, command, eventually, have_ended, public, refusal, run

import harpist

PLUGINS = """
import os, sys, time
from pathlib import Path

def fail(job, *, how: str):
    Path(f"pid-{job.rank}").write_text(str(os.getpid()))
    job.barrier()
    if job.rank == 1 or how == "all":
        if how == "return":
            return
        if how == "exit":
            sys.exit(0)
        if how == "kill":
            os.kill(os.getpid(), 9)
        if how == "wait":
            Path("waiting").touch()
            time.sleep(600)
        raise ValueError("the " + "cause")
    job.barrier()

def slow(job):
    for step in job.steps(12):
        time.sleep(0.1)
        job.report(loss=step)
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    return tmp_path


def assert_nothing_is_left(folder):
    pids = [path.read_text() for path in folder.glob("pid-*")]
    eventually(lambda: have_ended(pids))
    assert len(pids) == 3 and not (folder / "out").exists()


@pytest.mark.parametrize(
    ("how", "status", "message"),
    [
        ("raise", 1, "ValueError: the cause"),
        ("all", 1, "ValueError: the cause"),
        ("exit", 1, "SystemExit"),
        ("return", 1, "worker 1: the plugin's return"),
        ("kill", 75, "was killed by SIGKILL"),
    ],
)
def test_one_workers_failure_ends_the_job_and_is_printed_once(folder, how, status, message):
    words = "run", "plugins.py:fail", "--how", how, "-n", 3, "-o", "out"
    done = command(*words, cwd=folder, status=status, timeout=60)
    assert done.stderr.count(message) == 1
    assert_nothing_is_left(folder)
    assert not list(folder.glob(".harpist*"))


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_launcher(folder, stop):
    words = [BIN / "harpist", "run", "plugins.py:fail", "--how=wait", "-n3", "-oout"]
    with subprocess.Popen(
        words, cwd=folder, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as launcher:
        eventually((folder / "waiting").exists)
        launcher.send_signal(stop)
        assert launcher.wait(60) == (-9 if stop == signal.SIGKILL else 75)
    assert_nothing_is_left(folder)


@pytest.mark.slow
def test_under_mpiexec_the_command_joins_the_world(folder):
    def joined(*words, status=0):
        return run(
            BIN / "mpiexec", "-n", 3, BIN / "harpist", *words, cwd=folder, status=status, timeout=60
        )

    assert joined("moments", "sample:table", "-o", "good").stdout.count("rows: 100000") == 1
    assert harpist.load(folder / "good").workers == 3
    assert joined("moments", "absent.csv", status=2).stderr.count("does not exist") == 1
    for how in ("raise", "all"):
        failed = joined("run", "plugins.py:fail", "--how", how, "-o", "out", status=1)
        assert failed.stderr.count("ValueError: the cause") == 1
        assert_nothing_is_left(folder)


def test_a_launcher_of_another_mpi_is_detected():
    assert "MPI4PY_LIBMPI" in refusal(
        "moments", "sample:table", env=os.environ | {"SLURM_STEP_NUM_TASKS": "4"}
    )


@pytest.mark.slow
def test_an_exception_inside_connect_aborts_the_program():
    program = "import harpist\nwith harpist.connect() as job:\n    1 / job.rank\n    job.barrier()"
    done = run(BIN / "mpiexec", "-n", 3, sys.executable, "-c", program, status=1)
    assert done.stderr.count("ZeroDivisionError") == 1


GOOD = "a,b\n" + "1,2\n" * 8999


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((GOOD + "1,oops\n3,4\n").encode(), "data, line 9,001: column 'b' holds 'oops'"),
        ((GOOD + "1\n3,4\n").encode(), "data, line 9,001: the row has 1 field"),
        (gzip.compress((GOOD + "5,6\n" * 99_999).encode())[:-30], "data is truncated"),
        (b"a,b\n", "no rows"),
        (bytes(range(256)), "data is a binary file"),
        (None, "data does not exist"),
    ],
    ids=["value", "ragged", "gzip", "empty", "binary", "absent"],
)
def test_bad_input_gets_one_message_and_leaves_nothing(tmp_path, content, message):
    if content:
        (tmp_path / "data").write_bytes(content)
    assert message in refusal("moments", "data", "-n", 3, "-o", "out", cwd=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {"data"}


def test_near_misses_get_a_suggestion():
    assert "Did you mean --backend?" in refusal("moments", "x", "--backnd", "daal")
    assert "Did you mean moments?" in refusal("momnts", "x")
    assert "Did you mean doctor?" in refusal("docter")


@pytest.mark.slow
def test_the_script_prints_the_statistics_from_any_directory():
    data = public("tables/harp-dense")
    done = run(ROOT / "scripts/run-mom.sh", data.name, "-n", 4, cwd=data.parent)
    [line] = [line for line in done.stdout.splitlines() if line.startswith("column_1 ")]
    assert {"200", "-9.948613", "9.90086", "-0.06947366", "6.035153259"} <= set(line.split())
    assert "To repeat: harpist moments harp-dense -n 4 --seed 0" in done.stderr
    assert "rows: 100000" in run(ROOT / "scripts/run-mom.sh").stdout


def test_a_sample_is_written_only_to_an_empty_folder(tmp_path):
    command("sample", "table", tmp_path)
    assert "rows: 100000" in command("moments", tmp_path).stdout
    assert "not empty" in refusal("sample", "table", tmp_path)


@pytest.mark.slow
def test_progress_is_a_bar_on_a_terminal_and_lines_in_a_log(folder):
    words = [BIN / "harpist", "run", "plugins.py:slow"]
    assert "steps: 12 of 12  loss 11\n" in run(*words, cwd=folder).stderr
    ours, theirs = pty.openpty()
    subprocess.run(
        words, cwd=folder, stderr=theirs, env=os.environ | {"TERM": "xterm"}, timeout=60, check=True
    )
    shown = os.read(ours, 1 << 16).decode()
    assert "━" in shown and "/12" in shown


@pytest.mark.slow
def test_doctor_tries_mpi_and_the_kernels():
    shown = command("doctor").stdout
    assert "two workers talk through MPICH" in shown and "compiled and ran" in shown


@pytest.mark.slow
def test_with_a_cold_cache_one_worker_compiles_for_all(tmp_path):
    (tmp_path / "cold.py").write_text(
        "from harpist.kernels import kernel\n"
        "double = kernel(lambda x: 2 * x)\n"
        "def cold(job):\n"
        "    return {'value': double(21), 'hits': job.allreduce(double.stats.cache_hits.total())}"
    )
    environment = os.environ | {"HARPIST_CACHE": str(tmp_path / "cache")}
    first, second, checked = (
        command("run", "cold.py:cold", "-n", 3, cwd=tmp_path, env=environment | checks)
        for checks in ({}, {"NUMBA_BOUNDSCHECK": "0"}, {"NUMBA_BOUNDSCHECK": "1"})
    )
    assert (first.stdout, second.stdout) == ("value: 42\nhits: 2\n", "value: 42\nhits: 3\n")
    assert "Compiling" not in second.stderr
    assert checked.stdout == first.stdout  # Code that checks bounds is cached apart.
