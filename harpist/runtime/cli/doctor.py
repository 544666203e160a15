"""`harpist doctor`: tries each thing that a job needs, and says which fails."""

import itertools
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from importlib import metadata

from harpist.errors import FAILED, JobError, UserError
from harpist.folders import cache_folder
from harpist.io.storage.local import LocalStorage
from harpist.io.storage.schemes import locate, storage_for
from harpist.registry import PLUGINS, registered
from harpist.runtime import machine
from harpist.runtime.console import write
from harpist.runtime.launch.mpiexec import worker_command
from harpist.runtime.plugins.signature import find_plugin
from harpist.version import __version__

_LOOKED_AT = 200  # Entries of a folder, in search of a file to read.
_LIBRARIES = "numpy", "numba", "scipy", "pyarrow", "mpi4py", "mpich", "hdfs"
_MPI_CHECK = """
from harpist.collective.transport import Transport, library
world = Transport()
assert world.allgather(world.rank) == [0, 1], "the launcher and the MPI library do not match"
if world.rank == 0:
    print(f"two workers talk through {library()}")
"""
_KERNEL_CHECK = """
from harpist.io.parsing.records import Records, Syntax
from harpist.kernels.simd import REGISTER_BYTES
assert Records.of(b"a,b", Syntax()).row(0) == ["a", "b"], "a compiled kernel gave a wrong result"
print(f"compiled and ran, with {8 * REGISTER_BYTES}-bit vectors")
"""


def doctor(url: str | None, hdfs_url: str | None) -> int:
    """Try a URL's storage if one is named, and else the installation. Returns the exit status."""
    if url:
        return _check_storage(url, hdfs_url)
    if hdfs_url:
        raise UserError("--hdfs-url goes with a URL to check. See `harpist doctor --help`.")
    daal = (f"{it.name} {it.version}" for it in metadata.distributions(name="scikit-learn-intelex"))
    return _report(
        harpist=lambda: f"{__version__} on Python {platform.python_version()} ({sys.executable})",
        libraries=lambda: ", ".join(f"{name} {metadata.version(name)}" for name in _LIBRARIES),
        cores=lambda: f"{machine.cores()} usable",
        cache=cache_folder,
        MPI=lambda: _run(2, _MPI_CHECK),
        kernels=lambda: _run(1, _KERNEL_CHECK),
        plugins=lambda: ", ".join(find_plugin(name).name for name in sorted(registered(PLUGINS))),
        daal4py=lambda: next(daal, "not installed; only --backend daal needs it"),
    )


def _check_storage(url: str, hdfs_url: str | None) -> int:
    """Look a URL up and then move a byte, as a listing proves nothing. Returns the status."""
    if isinstance(storage := storage_for(url), LocalStorage):
        raise UserError(f"{url} is not a URL, like hdfs://HOST:8020/data or s3://BUCKET/data")
    url, source = locate(url, hdfs_url)

    def look_up() -> str:
        if not storage.find(url):
            raise UserError(f"it answers, but {url} does not exist")
        return f"it has {url}"

    def transfer() -> str:
        found = [entry for entry in [storage.find(url)] if entry]
        for entry in itertools.islice(found, _LOOKED_AT):  # The list grows meanwhile.
            if entry.is_folder:
                found += filter(None, storage.children(entry.path).values())
            elif entry.size:
                with storage.open(entry.path, entry.size) as stream:
                    return f"read {len(stream.read(1))} byte of {entry.path}"
        probe = os.path.join(url, f".harpist-doctor-{os.urandom(6).hex()}")
        try:
            with storage.create(probe) as stream:
                stream.write(b"x")
        finally:
            storage.remove(probe)
        return "found no file to read, so wrote one and removed it"

    if source is None:  # It is not HDFS.
        return _report(listing=look_up) or _report(transfer=transfer)
    return _report(address=lambda: source, NameNode=look_up) or _report(DataNode=transfer)


def _report(**checks: Callable[[], object]) -> int:
    """Run each check and print its outcome. Returns the exit status."""
    status = 0
    for name, check in checks.items():
        try:
            write(f"ok      {name}: {check()}\n", sys.stdout)
        except Exception as error:
            write(f"FAILED  {name}: {error}\n", sys.stdout)
            status = FAILED
    return status


def _run(workers: int, code: str) -> str:
    """What some code prints on so many workers."""
    words, env = worker_command(workers, "-c", code), machine.worker_environment(1)
    done = subprocess.run(words, env=env, input="", capture_output=True, text=True, timeout=120)
    if done.returncode:
        last_lines = (done.stderr or done.stdout).strip().splitlines()[-3:]
        raise JobError(" ".join(last_lines) or f"exit status {done.returncode}")
    return done.stdout.strip()
