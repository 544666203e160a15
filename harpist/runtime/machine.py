"""What this machine offers: cores, memory, addresses, and perhaps a world to join."""

import ctypes
import fcntl
import math
import os
import re
import resource
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from harpist.errors import UserError
from harpist.runtime import limits

THREAD_VARIABLES = [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "NUMEXPR")]
# Idle threads of BLAS and OpenMP sleep at once, and do not spin on the cores that ours need.
NO_SPINNING = {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "passive", "KMP_BLOCKTIME": "0"}
WORKER_VARIABLE = "HARPIST_WORKER"  # Set in a process that runs jobs for the command or a launcher.
_USUAL_SHARED_BYTES, _LEAST_SHARED_BYTES = 12_000_000, 1_100_000  # Of /dev/shm, for each worker.
WORLD_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_WORLD_RANKS = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
_WORLD_PREFIXES = ("PMI_", "PMIX_", "OMPI_", "SLURM_", "MPI_LOCAL", "HYDI_")
_SITE_SETTINGS = re.compile(r"(OMPI|PMIX)_MCA_|OMPI_ALLOW_RUN_AS_ROOT")
# Open MPI's launcher also describes its world in variables that look like settings.
_OPEN_MPI_WORLD = re.compile(
    r"OMPI_MCA_(ess|pmix$|initial_wdir|num_procs|shmem_RUNTIME|orte_(ess_|app_num|bound_at_launch"
    r"|launch$|num_|precondition_transports|.*_uri$|.*_session_dir$))"
)


def own_cores() -> frozenset[int]:
    """The cores of this process's affinity mask."""
    has_mask = hasattr(os, "sched_getaffinity")
    return frozenset(os.sched_getaffinity(0) if has_mask else range(os.cpu_count() or 1))


def allowed_cores() -> float:
    """How many cores any cgroup's quota and a Slurm allocation allow this host's workers in all."""
    allocated = limits.number("SLURM_CPUS_ON_NODE") or math.inf
    return max(1, min([allocated, *limits.cgroup_cores()]))


def task_cores() -> float:
    """How many cores Slurm gives each task, if it says."""
    return limits.number("SLURM_CPUS_PER_TASK") or math.inf


def cores() -> int:
    """How many cores this process and its children may use. A batch script has all its tasks'."""
    of_tasks = task_cores() * (limits.number("SLURM_NTASKS") or 1)
    return int(min(len(own_cores()), allowed_cores(), of_tasks))


def free_memory() -> float:
    """The bytes that this host's workers can still take together, within cgroups and Slurm's limit.

    It is infinite where the system does not tell. `limits.process_room` bounds each one alone.
    """
    available = 1024 * limits.entry(limits.PROC / "meminfo", "MemAvailable:", math.inf)
    return max(0, min(available, limits.slurm_room(), *limits.cgroup_room()))


def advertised_world() -> tuple[int, int]:
    """This process's rank and the world's size, according to whatever started it."""
    ignored = set()
    if "OMPI_COMM_WORLD_RANK" not in os.environ:  # Open MPI's launcher always sets both.
        ignored.add("OMPI_COMM_WORLD_SIZE")
    if _is_in_slurm_shell():
        ignored.add("SLURM_STEP_NUM_TASKS")
        if "MPI_LOCALNRANKS" not in os.environ:  # Else it is from an mpiexec in that shell.
            ignored.add("PMI_SIZE")
    for rank, size in zip(_WORLD_RANKS, WORLD_SIZES, strict=True):
        if size not in ignored and os.getenv(size, "").isdecimal():
            return int(os.getenv(rank, "0")), int(os.environ[size])
    return 0, 1


def _is_in_slurm_shell() -> bool:
    """Whether this runs inside the shell of `srun --pty`, where no other task runs it too."""
    if "SLURM_STEP_NUM_TASKS" not in os.environ or os.getenv("SLURM_PROCID", "0") != "0":
        return False
    if not (any(name.startswith("SLURM_PTY_") for name in os.environ) or os.isatty(0)):
        return False
    # A task that srun starts from that shell inherits its variables, but is in Slurm's session.
    for process in (os.getppid(), os.getsid(0)):
        with suppress(OSError):
            if (limits.PROC / f"{process}/comm").read_text().strip() == "slurmstepd":
                return False
    return True


def worker_environment(threads: int, keeps_site: bool = False) -> dict[str, str]:
    """This process's environment, without the marks of a world that it may be in.

    If it `keeps_site`, the variables by which a site configures its Open MPI and PMIx stay.
    """

    def is_kept(name: str) -> bool:
        if keeps_site and _SITE_SETTINGS.match(name):
            return not ("OMPI_COMM_WORLD_RANK" in os.environ and _OPEN_MPI_WORLD.match(name))
        return not name.startswith(_WORLD_PREFIXES) or name in limits.SLURM_VARIABLES

    kept = {name: value for name, value in os.environ.items() if is_kept(name)}
    kept.pop("MPI4PY_LIBMPI", None)  # The library must be that of the bundled launcher.
    counts = dict.fromkeys([*THREAD_VARIABLES, "NUMBA_NUM_THREADS"], str(threads))
    return NO_SPINNING | kept | counts | {"PYTHONUNBUFFERED": "1"}


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """Hold BLAS and OpenMP to so many threads, in a process that may have loaded them already."""
    from threadpoolctl import threadpool_limits

    threads = min(threads, cores())
    before = {name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))  # For those loaded later.
    try:
        with threadpool_limits(threads):
            yield
    finally:
        for name in THREAD_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(before)


def addresses(interface: str | None) -> list[str]:
    """This machine's IPv4 addresses, or that of one interface. Without one, loopback comes last."""
    found, ask_address = [], 0x8915  # Linux's SIOCGIFADDR.
    for name in [interface] if interface else [name for _, name in socket.if_nameindex()]:
        with suppress(OSError), socket.socket() as probe:
            answer = fcntl.ioctl(probe, ask_address, name.encode().ljust(256, b"\0"))
            found.append(socket.inet_ntoa(answer[20:24]))
    if interface and not found:
        raise UserError(f"--interface: this machine has no IPv4 address on {interface!r}")
    return sorted(found, key=lambda address: address.startswith("127.")) or [socket.gethostname()]


def kills_for_memory() -> float:
    """How many processes the system has killed for lack of memory."""
    return limits.entry(limits.PROC / "vmstat", "oom_kill")


def fit_shared_memory() -> None:
    """Keep MPI within a small /dev/shm, where it would die of SIGBUS. Call it first."""
    workers = limits.number("MPI_LOCALNRANKS") or 1
    with suppress(OSError):
        size, _, free = shutil.disk_usage("/dev/shm")
        if free < _USUAL_SHARED_BYTES * workers:
            os.environ.setdefault("UCX_TLS", "^posix")  # System V memory has no such limit.
        if workers > 1 and 0 < size < _LEAST_SHARED_BYTES * workers:
            raise UserError(
                f"/dev/shm has {size / 1e6:.0f} MB, but MPI needs 1.1 MB for each of {workers} "
                "workers. Enlarge it (in Docker, with --shm-size), or use fewer workers with "
                "more --threads."
            )


def allow_files_for(workers: int) -> None:
    """Raise the limit on open files for the workers' channels, and for MPI's pipes to them."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := 8 * workers + 256):
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard % 2**63), hard))


def keep_freed_memory() -> None:
    """Have glibc reuse freed buffers: faulting in fresh pages would double the time of reading."""
    trim_threshold, mmap_threshold = -1, -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(mmap_threshold, 16 << 20)
        mallopt(trim_threshold, 128 << 20)


def return_freed_memory() -> None:
    """Give the system what a phase freed, which `keep_freed_memory` would hold on to."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
