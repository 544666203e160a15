"""What this machine offers: cores, memory, addresses, and perhaps a world to join."""

import ctypes
import math
import os
from contextlib import suppress
from pathlib import Path

from harpist.errors import UserError

THREAD_VARIABLES = tuple(
    f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")
)
_USUAL_SHARED_BYTES, _LEAST_SHARED_BYTES = 12_000_000, 1_100_000  # Of /dev/shm, for each worker.
_WORLD_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_WORLD_RANKS = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
_WORLD_PREFIXES = ("PMI_", "PMIX_", "OMPI_", "SLURM_", "MPI_LOCAL", "HYDI_")


def cores() -> int:
    """The fewest that the affinity mask, a container's quota and a Slurm allocation allow."""
    has_mask = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_mask else os.cpu_count() or 1]
    if (allocated := os.getenv("SLURM_CPUS_ON_NODE", "")).isdigit():
        limits.append(int(allocated))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        limits.append(math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        pass  # No such file, or no quota.
    return max(1, min(limits))


def free_memory() -> float:
    """The free bytes, within a container's limit. Infinite where the system does not tell."""
    limits = [math.inf]
    with suppress(OSError, ValueError):
        limits.append(1024 * _entry("/proc/meminfo", "MemAvailable:"))
    with suppress(OSError, ValueError):
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        limits.append(limit - _entry("/sys/fs/cgroup/memory.stat", "anon"))
    return min(limits)


def _entry(path: str, name: str) -> int:
    """The number after a name in one of the system's files."""
    words = Path(path).read_text().split()
    return int(words[words.index(name) + 1])


def advertised_world() -> tuple[int, int]:
    """This process's rank and the world's size, according to whatever started it."""
    for rank, size in zip(_WORLD_RANKS, _WORLD_SIZES, strict=True):
        if os.getenv(size, "").isdigit():
            return int(os.getenv(rank, "0")), int(os.environ[size])
    return 0, 1


def worker_environment(threads: int) -> dict[str, str]:
    """This process's environment, without the marks of a world that it may be in."""
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(_WORLD_PREFIXES)
    }
    kept.pop("MPI4PY_LIBMPI", None)  # The library must be that of the bundled launcher.
    return kept | dict.fromkeys(THREAD_VARIABLES, str(threads)) | {"PYTHONUNBUFFERED": "1"}


def addresses(interface: str | None) -> list[str]:
    """This machine's IPv4 addresses, or that of one interface. Without one, loopback comes last."""
    import fcntl
    import socket

    found, ask_address = [], 0x8915  # Linux's SIOCGIFADDR.
    with socket.socket() as probe:
        for name in [interface] if interface else [name for _, name in socket.if_nameindex()]:
            with suppress(OSError):
                found.append(
                    socket.inet_ntoa(
                        fcntl.ioctl(probe, ask_address, name.encode().ljust(256, b"\0"))[20:24]
                    )
                )
    if interface and not found:
        raise UserError(f"--interface: this machine has no IPv4 address on {interface!r}")
    return sorted(found, key=lambda address: address.startswith("127.")) or [socket.gethostname()]


def kills_for_memory() -> int:
    """How many processes the system has killed for lack of memory."""
    with suppress(OSError, ValueError):
        return _entry("/proc/vmstat", "oom_kill")
    return 0


def fit_shared_memory() -> None:
    """Keep MPI within a small /dev/shm, where it would die of SIGBUS. Call it first."""
    workers = int(os.getenv("MPI_LOCALNRANKS", "1"))
    with suppress(OSError):
        room = os.statvfs("/dev/shm")
        if room.f_bavail * room.f_frsize < _USUAL_SHARED_BYTES * workers:
            os.environ.setdefault("UCX_TLS", "^posix")  # System V memory has no such limit.
        if (
            workers > 1
            and 0 < (size := room.f_blocks * room.f_frsize) < _LEAST_SHARED_BYTES * workers
        ):
            raise UserError(
                f"/dev/shm has {size / 1e6:.0f} MB, but MPI needs 1.1 MB for each of {workers} "
                "workers. Enlarge it (in Docker, with --shm-size), or use fewer workers with "
                "more --threads."
            )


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


def require_world(size: int) -> None:
    """Refuse a world of one worker that a launcher of another MPI started by mistake."""
    advertised = advertised_world()[1]
    if advertised > 1 == size:
        raise UserError(
            f"{advertised} processes were started, but MPI sees each one alone: the launcher "
            "belongs to another MPI library than the one loaded. Set MPI4PY_LIBMPI to the path "
            "of that launcher's libmpi.so, or let Harpist start it with --mpi system. With Slurm, "
            "use `srun --mpi=pmi2`."
        )
