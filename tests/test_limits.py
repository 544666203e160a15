"""What a cluster allows: memory, cores, and a world that the environment only seems to have."""

import os

import pytest
from support import BIN, command, refusal, run

import harpist
from harpist import UserError
from harpist.runtime import limits, machine

GB = 10**9
SHELL = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "4000"}


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Lays out /proc and /sys/fs/cgroup, for a machine with 100 GB free."""

    def lay_out(files):
        for name, text in (
            {"proc/meminfo": f"MemAvailable: {100 * GB // 1024} kB"} | files
        ).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))

    monkeypatch.setattr(limits, "PROC", tmp_path / "proc")
    monkeypatch.setattr(limits, "CGROUPS", tmp_path / "cg")
    for name in limits.SLURM_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    lay_out({})
    return lay_out


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/slurm/job_7/step_0/task_1\n",
            "cg/slurm/memory.max": 50 * GB,
            "cg/slurm/job_7/memory.max": 4 * GB,
            "cg/slurm/job_7/memory.stat": f"anon {GB}\nfile {2 * GB}\nshmem 0\n",
            "cg/slurm/job_7/cpu.max": "100000 100000",
            "cg/slurm/job_7/step_0/task_1/memory.max": "max",
        },
        {
            "proc/self/cgroup": "4:memory:/slurm/job_7/step_0\n2:cpu,cpuacct:/slurm\n0::/\n",
            "cg/memory/slurm/job_7/memory.limit_in_bytes": 4 * GB,
            "cg/memory/slurm/job_7/memory.stat": f"rss 0\ntotal_cache {GB}\ntotal_rss {GB}\n",
            "cg/memory/slurm/job_7/step_0/memory.limit_in_bytes": 9223372036854771712,
            "cg/cpu/slurm/cpu.cfs_quota_us": 50000,
            "cg/cpu/slurm/cpu.cfs_period_us": 100000,
        },
        {
            "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu:/docker/abc\n",
            "cg/memory/memory.limit_in_bytes": 9223372036854771712,
            "cg/memory/memory.stat": f"hierarchical_memory_limit {3 * GB}\n",
            "cg/cpu/cpu.cfs_quota_us": 100000,
            "cg/cpu/cpu.cfs_period_us": 100000,
        },
    ],
    ids=["nested", "version-1", "container"],
)
def test_the_tightest_cgroup_above_the_process_counts(system, files):
    system(files)
    assert machine.free_memory() == 3 * GB and machine.cores() == 1


PLUGINS = """
import mmap, os

def greedy(job, *, size: float = 3e9, asks: bool = True):
    if asks:
        job.require_memory(size, "the model", "Lower --size.")
    return {"size": len(bytearray(int(size)))}

def starving(job):
    import scipy
    from harpist.runtime.limits import process_room

    ballast = mmap.mmap(-1, process_room() - (48 << 20))
    import scipy.linalg  # Its OpenBLAS fits, but not the 32 MiB that it then asks for.

def aborting(job):
    os.write(2, b"LLVM ERROR: out of memory")
    os.abort()
"""


@pytest.fixture(autouse=True)
def plugins(tmp_path, monkeypatch):
    (tmp_path / "p.py").write_text(PLUGINS)
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_slurms_limit_reaches_the_workers():
    for variables in (
        {"SLURM_MEM_PER_NODE": "2000"},
        {"SLURM_MEM_PER_CPU": "1000", "SLURM_CPUS_ON_NODE": "2"},
    ):
        said = refusal("run", "p.py:greedy", env=os.environ | variables)
        assert "needs about 3.0 GB" in said and "has 2.1 GB free" in said


def test_too_many_workers_are_refused_before_any_starts(system, monkeypatch, tmp_path):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    monkeypatch.setattr("harpist.runtime.launch.launcher.Crew", None)
    for options in ({"workers": 200}, {"hosts": ["localhost:200"]}):
        with pytest.raises(UserError, match=r"200 workers .* 16 workers a core.* use -n 1"):
            harpist.run("p.py:greedy", output=tmp_path / "new/out", **options)
    system({"cg/memory.max": GB // 2})
    with pytest.raises(UserError, match=r"12 workers .* 1.0 GB of memory .* 0.5 GB is free"):
        harpist.run("moments", "sample:table", workers=12)
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("megabytes", "words", "cause"),
    [
        (90, ["moments", "sample:table"], "the command ran out of memory"),
        (350, ["moments", "sample:table", "-n", 2], "ran out of memory"),
        (1500, ["run", "p.py:greedy"], "needs about 3.00 GB of memory in one worker"),
        (1500, ["run", "p.py:greedy", "--no-asks"], "(MemoryError, at "),
        (1500, ["run", "p.py:aborting"], "ran out of memory"),
        (1500, ["run", "p.py:starving"], "ran out of memory"),
    ],
)
def test_under_a_ulimit_running_out_of_memory_is_a_message(megabytes, words, cause):
    limited = f'ulimit -c 0 -v {megabytes}000 && exec "$@"'
    said = run("bash", "-c", limited, "-", BIN / "harpist", *words, status=2).stderr
    assert cause in said and "`ulimit -v unlimited`" in said and "most recent call" not in said


@pytest.mark.parametrize(
    ("variables", "parent", "world"),
    [
        (SHELL, "bash", (0, 1)),
        (SHELL | {"PMI_SIZE": "4", "PMI_RANK": "0"}, "bash", (0, 1)),
        (SHELL | {"PMI_SIZE": "2", "PMI_RANK": "1", "MPI_LOCALNRANKS": "2"}, "hydra", (1, 2)),
        (SHELL, "slurmstepd", (0, 4)),
        (SHELL | {"SLURM_PROCID": "3"}, "bash", (3, 4)),
        ({"OMPI_COMM_WORLD_SIZE": "4"}, "bash", (0, 1)),
        ({"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "2"}, "prted", (2, 4)),
    ],
)
def test_an_interactive_shell_is_not_a_world(system, monkeypatch, variables, parent, world):
    system({f"proc/{os.getppid()}/comm": f"{parent}\n"})
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert machine.advertised_world() == world


@pytest.mark.slow
def test_without_a_world_the_command_starts_its_own_workers_or_says_why_not():
    words = "run", "p.py:greedy", "--size", 1
    env = os.environ | SHELL | {"OMPI_COMM_WORLD_SIZE": "4"}
    assert "size: 1" in command(*words, "-n", 2, env=env).stdout
    env |= {"OMPI_COMM_WORLD_RANK": "0", "MPI4PY_LIBMPI": "/absent/libmpi.so.40"}
    assert "unset OMPI_COMM_WORLD_SIZE" in refusal(*words, env=env)
