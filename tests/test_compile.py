"""`harpist compile` leaves nothing for the next run to compile."""

import os

from support import command, refusal

from harpist.algorithms.rehearsals import rehearsal_of
from harpist.registry import PLUGINS, is_built_in, registered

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
