"""With no flags, a job's workers and threads take the cores that it may use."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import command, have_ended

import harpist
from harpist import Dense, Job
from harpist.runtime import limits, machine
from harpist.runtime.launch.capacity import planned
from harpist.runtime.plugins.preparation import prepare
from harpist.runtime.plugins.settings import hosts_of
from harpist.runtime.plugins.signature import find_plugin
from harpist.runtime.worker.hosts import _share

MB = 1 << 20


def plain(job: Job, rows: Dense):
    return {}


@pytest.fixture
def cores(monkeypatch):
    for name in limits.SLURM_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(limits, "cgroup_cores", list)
    monkeypatch.setattr(machine, "free_memory", lambda: 1e12)
    return lambda count: monkeypatch.setattr(machine, "own_cores", lambda: frozenset(range(count)))


@pytest.fixture
def job_of(tmp_path):
    def prepared(plugin, size, **options):
        with open(path := tmp_path / "input.csv", "wb") as file:
            file.truncate(size)
        return prepare(find_plugin(plugin), [[str(path)]], options, str(tmp_path))

    return prepared


def threads_of(request, workers, is_joined=False):
    """What so many workers on this host settle on."""
    alike = SimpleNamespace(size=workers, allgather=lambda value: [value] * workers)
    return _share(request, alike, is_joined)


@pytest.mark.parametrize("count", [2, 6, 16, 64])
@pytest.mark.parametrize("plugin", ["lda", "moments", plain])
def test_a_middling_file_gets_every_core_but_few_processes(cores, job_of, plugin, count):
    cores(count)
    workers, request = planned(job_of(plugin, 32 * MB))
    assert workers * threads_of(request, workers) == count
    assert workers == min(count, 16) if plugin is plain else workers <= 4


def test_a_tiny_file_gets_one_thread_and_a_small_one_threads_only(cores, job_of):
    cores(8)
    for size, threads in ((100, 1), (MB // 2, 8)):
        workers, request = planned(job_of("lda", size))
        assert (workers, threads_of(request, workers)) == (1, threads)


def test_a_plugin_without_threads_gets_a_worker_on_every_core(cores, job_of, monkeypatch):
    cores(16)
    assert planned(job_of(plain, 1024 * MB))[0] == 16
    monkeypatch.setattr("harpist.runtime.launch.capacity.cores_of_each_host", lambda _: 16)
    cores(2)
    for plugin, shares in ((plain, [16, 2]), ("lda", [1, 2])):
        workers, request = planned(job_of(plugin, 1024 * MB, hosts=["a", "b:2"]))
        assert hosts_of(request.settings) == [*zip("ab", shares, strict=True)]
        assert workers == sum(shares)


def test_slurms_cores_for_each_task_are_its_threads(cores, job_of, monkeypatch):
    cores(16)
    request = job_of("lda", 32 * MB)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert machine.cores() == 3 == threads_of(request, 2, is_joined=True)
    monkeypatch.setenv("SLURM_NTASKS", "4")  # A batch script may use all its tasks' cores.
    assert machine.cores() == 12 == threads_of(request, 1)


def test_threads_change_no_prediction_and_no_note(tmp_path):
    random = np.random.default_rng(0)
    table = {"x": random.normal(size=150_000), "kind": random.choice([*"abcd"], 150_000)}
    table["y"] = table["x"] + (table["kind"] == "a")
    known = {name: column[table["kind"] != "d"][:500] for name, column in table.items()}
    model = harpist.run("linear", known, target="y", in_process=True)
    harpist.Frame(table).to_pandas().to_csv(path := tmp_path / "new.csv", index=False)
    one, three = (harpist.run("predict", model, path, threads=n, in_process=True) for n in (1, 3))
    assert one.manifest["checksums"] == three.manifest["checksums"] and one.notes == three.notes
    assert three.metrics["unknown"] == (table["kind"] == "d").sum()


def test_forked_workers_begin_as_new_ones_would_and_leave_no_process(tmp_path):
    (tmp_path / "drawn.py").write_text("import numpy\nVALUE = numpy.random.random()")
    (tmp_path / "p.py").write_text("""
import os, sys, drawn
def begin(job):
    print("printed")
    found = job.allgather((drawn.VALUE, sys.stdin.read()))
    return {"draws": len(set(found)), "worker": job.broadcast(os.getpid()), "spare": os.getsid(0)}
""")
    said = command("run", "p.py:begin", "-n", 3, cwd=tmp_path).stdout
    assert said.count("printed") == 3 and "draws: 3" in said
    assert have_ended(said.split()[-3::2])
