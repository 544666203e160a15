"""`harpist doctor`: tries each thing that a job needs, and says which fails."""

import platform
import subprocess
import sys
from collections.abc import Callable
from importlib import metadata

from harpist import __version__
from harpist.errors import FAILED, JobError
from harpist.folders import cache_folder
from harpist.runtime import machine
from harpist.runtime.launcher import worker_command
from harpist.runtime.plugin import find_plugin, installed

_SECONDS = 120
_MPI_CHECK = """
from harpist.collective.transport import Transport, library
world = Transport()
assert world.allgather(world.rank) == [0, 1], "the launcher and the MPI library do not match"
if world.rank == 0:
    print(f"two workers talk through {library()}")
"""
_KERNEL_CHECK = """
from harpist.io.records import Records, Syntax
from harpist.kernels.simd import REGISTER_BYTES
assert Records.of(b"a,b", Syntax()).row(0) == ["a", "b"], "a compiled kernel gave a wrong result"
print(f"compiled and ran, with {8 * REGISTER_BYTES}-bit vectors")
"""


def doctor() -> int:
    """Returns the exit status."""
    checks: dict[str, Callable[[], str]] = {
        "harpist": lambda: (
            f"{__version__} on Python {platform.python_version()} ({sys.executable})"
        ),
        "libraries": lambda: _versions("numpy", "numba", "scipy", "pyarrow", "mpi4py", "mpich"),
        "cores": lambda: f"{machine.cores()} usable",
        "cache": lambda: str(cache_folder()),
        "MPI": lambda: _run(2, _MPI_CHECK),
        "kernels": lambda: _run(1, _KERNEL_CHECK),
        "plugins": lambda: ", ".join(find_plugin(name).name for name in sorted(installed())),
        "daal4py": _daal,
    }
    status = 0
    for name, check in checks.items():
        try:
            print(f"ok      {name}: {check()}", flush=True)
        except Exception as error:
            print(f"FAILED  {name}: {error}", flush=True)
            status = FAILED
    return status


def _versions(*packages: str) -> str:
    return ", ".join(f"{package} {metadata.version(package)}" for package in packages)


def _daal() -> str:
    try:
        return _versions("scikit-learn-intelex")
    except metadata.PackageNotFoundError:
        return "not installed; only --backend daal needs it"


def _run(workers: int, code: str) -> str:
    done = subprocess.run(
        worker_command(workers, "-c", code),
        env=machine.worker_environment(1),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_SECONDS,
    )
    if done.returncode:
        last_lines = (done.stderr or done.stdout).strip().splitlines()[-3:]
        raise JobError(" ".join(last_lines) or f"exit status {done.returncode}")
    return done.stdout.strip()
