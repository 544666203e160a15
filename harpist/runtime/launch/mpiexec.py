"""The command that starts the workers: by the bundled MPI or the system's, on any hosts."""

import functools
import itertools
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harpist import tasks
from harpist.errors import WORTH_RETRYING, JobError, UserError
from harpist.runtime import machine
from harpist.runtime.plugins.settings import JobSettings, hosts_of

_FORWARDED = re.compile(
    r"(HARPIST|HADOOP|HDFSCLI|NUMBA|MPI4PY|PYTHON|UCX|FI)_?.*|.*_NUM_THREADS|(LD_LIBRARY_)?PATH"
    r"|(OMPI|PMIX)_MCA_.*|KRB5.*|(REQUESTS|CURL)_CA_BUNDLE|SSL_CERT_.*|(?i:(https?|all|no)_proxy)"
    r"|(AWS|AZURE|FSSPEC|GCSFS|GOOGLE)_.*|STORAGE_EMULATOR_HOST|GLIBC_TUNABLES"
)
_COUNT_CORES = "from harpist.runtime import machine; print('cores:', machine.cores())"
_ASKED_AT_ONCE = 32


def worker_command(
    workers: int, *arguments: str, settings: JobSettings | None = None, also: Sequence[str] = ()
) -> list[str]:
    """The command that runs Python with these arguments on each worker.

    `also` names variables that the caller will add to `worker_environment`.
    """
    settings = settings or JobSettings()
    python = [sys.executable, "-P", *arguments]  # -P: a user's files must not shadow modules.
    hosts = ",".join(f"{host}:{slots}" for host, slots in hosts_of(settings))
    if workers == 1 and not hosts:
        return python
    program = _mpiexec(settings.mpi)
    if settings.mpi == "system" and _is_open_mpi(program):
        flags = ["--oversubscribe", "--bind-to", "none"]
        flags += ["--allow-run-as-root"] if os.getuid() == 0 else []
        flags += ["--host", hosts] if hosts else []
        flags += ["--mca", "btl_tcp_if_include", settings.interface] if settings.interface else []
        for name in [*filter(_FORWARDED.fullmatch, worker_environment(settings)), *also]:
            flags += ["-x", name]  # Open MPI passes on no others to other hosts.
    else:
        flags = ["-rmk", "user", *(["-hosts", hosts] if hosts else ["-launcher", "fork"])]
        flags += ["-iface", settings.interface] if settings.interface else []
    return [program, *flags, "-n", str(workers), *python]


def worker_environment(settings: JobSettings) -> dict[str, str]:
    """The environment for `worker_command`."""
    environment = machine.worker_environment(settings.threads or 1, settings.mpi == "system")
    if settings.mpi == "system":
        # Else the bundled library would be found first.
        environment["MPI4PY_LIBMPI"] = os.getenv("MPI4PY_LIBMPI") or _system_library()
    elif not hosts_of(settings):
        # UCX's hooks on memory take 40 ms to set up, and serve only network cards.
        environment.setdefault("UCX_MEM_EVENTS", "no")
    return environment


def cores_of_each_host(settings: JobSettings) -> int:
    """Ask each host for its cores, and return the fewest. Without hosts, those of this machine.

    This also finds a host that cannot be reached. If MPICH's launcher met that among others, it
    would end at once, and leave its proxies on the others waiting for ever.
    """
    patience, python = max(settings.stall_timeout, 20), ("-c", _COUNT_CORES)
    commands = {  # Made here, as `sysconfig` is not safe on threads.
        host: worker_command(1, *python, settings=replace(settings, hosts=[host], hostfile=None))
        for host, _ in hosts_of(settings)
    }

    def ask(host: str) -> int:
        words, env = commands[host], worker_environment(settings)
        try:
            done = subprocess.run(words, env=env, input=b"", capture_output=True, timeout=patience)
        except subprocess.TimeoutExpired:
            raise JobError(f"{host} gave no answer within {patience:g} s", WORTH_RETRYING) from None
        if cores := re.search(rb"cores: (\d+)", done.stdout):
            return int(cores[1])
        said = [line for line in done.stderr.splitlines() if not line.startswith(b"[mpiexec")]
        last = b"\n".join(said[-20:]).decode(errors="replace")
        problem = f"{host} cannot be reached, or has no Harpist in {sys.executable}"
        raise JobError(f"{problem}:\n{last}", WORTH_RETRYING)

    return min(tasks.mapped(ask, [*commands], _ASKED_AT_ONCE)) if commands else machine.cores()


def _mpiexec(mpi: str) -> str:
    """The launcher that the `mpich` wheel installs, or else the first other one on the PATH."""
    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    own = [os.path.dirname(sys.executable), *(sysconfig.get_path("scripts", s) for s in schemes)]
    others = [folder for folder in os.get_exec_path() if os.path.abspath(folder) not in own]
    name, folders = ("mpiexec.hydra", own) if mpi == "bundled" else ("mpiexec", others)
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    if mpi == "bundled":
        raise JobError(f"found no mpiexec beside {sys.executable}; run `pip install mpich`")
    raise UserError("--mpi system found no mpiexec on the PATH. Load your cluster's MPI module.")


@functools.cache
def _is_open_mpi(program: str) -> bool:
    """Whether an mpiexec is Open MPI's."""
    version = subprocess.run([program, "--version"], capture_output=True, timeout=60).stdout
    return b"Open MPI" in version or b"OpenRTE" in version


def _system_library() -> str:
    """The MPI library that belongs to the system's mpiexec."""
    program = _mpiexec("system")
    names = ["libmpi.so.40"] if _is_open_mpi(program) else ["libmpich.so.12", "libmpi.so.12"]
    prefix = Path(program).resolve().parent.parent
    for name, folder in itertools.product(names, ("lib", "lib64", "lib/*")):
        for library in prefix.glob(f"{folder}/{name}"):
            return str(library)
    advice = f"set MPI4PY_LIBMPI to the library of {program}"
    raise UserError(f"found no {names[0]} under {prefix}; {advice}")
