"""Rehearsals compile kernels ahead: by `harpist compile`, and beside a first run."""

import os
from functools import partial

import pytest
from support import command, refusal

from harpist.algorithms.rehearsals import rehearsal_of
from harpist.registry import PLUGINS, is_built_in, registered
from harpist.runtime import machine

pytestmark = pytest.mark.slow

PLUGIN = """
import harpist

def rehearse(options):
    from own_kernels import doubled
    assert options == {"size": 3}
    doubled(1.0)

@harpist.plugin(rehearsal=rehearse)
def twice(job, *, size: int = 3):
    from own_kernels import doubled
    return {"value": doubled(float(size))}

def bare(job):
    pass
"""
WAITING = """
import pathlib, time, harpist

MARK = pathlib.Path("rehearsed")

@harpist.plugin(rehearsal=lambda options: MARK.write_text(str(options["patience"])))
def waits(job, *, patience: float = 0):
    end = time.monotonic() + patience
    while not MARK.exists() and time.monotonic() < end:
        time.sleep(0.05)
    return {"found": int(MARK.exists())}
"""
KERNELS = "from harpist.kernels import kernel\n@kernel\ndef doubled(x):\n    return 2 * x\n"


def test_every_built_in_plugin_has_a_rehearsal():
    names = [name for name, point in registered(PLUGINS).items() if is_built_in(point.module)]
    assert "lda" in names
    assert [name for name in names if not rehearsal_of(name)] == []


def test_a_run_after_compiling_adds_no_kernel_to_the_cache(tmp_path):
    (tmp_path / "own.py").write_text(PLUGIN)
    (tmp_path / "own_kernels.py").write_text(KERNELS)
    place = {"cwd": tmp_path, "env": os.environ | {"HARPIST_CACHE": str(tmp_path / "cache")}}
    command("compile", "own.py:twice", **place)
    compiled = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/**/*.nbc")}
    assert len(compiled) == 1
    assert "value: 6" in command("run", "own.py:twice", **place).stdout
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/**/*.nbc")} == compiled
    assert "declares no `rehearsal`" in refusal("compile", "own.py:bare", **place)


def test_a_built_in_plugin_is_rehearsed_on_samples():
    assert "Compiling corpus." in command("compile", "corpus").stderr
    assert "Did you mean" in refusal("compile", "corpos")


@pytest.fixture
def spare_core(request):
    """Lend this test the cores of the whole test run, and not only its process's share."""
    if hasattr(os, "sched_getaffinity"):
        request.addfinalizer(partial(os.sched_setaffinity, 0, os.sched_getaffinity(0)))
        os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))
    if machine.cores() < 2:
        pytest.skip("there is no spare core")


def test_only_the_first_run_is_rehearsed_beside_its_workers(tmp_path, spare_core):
    (tmp_path / "own.py").write_text(WAITING)
    place = {"cwd": tmp_path, "env": os.environ | {"HARPIST_CACHE": str(tmp_path / "cache")}}
    assert "found: 1" in command("run", "own.py:waits", "--patience", "30", **place).stdout
    (tmp_path / "rehearsed").unlink()
    assert "found: 0" in command("run", "own.py:waits", "--patience", "2", **place).stdout
