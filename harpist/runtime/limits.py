"""The limits that cgroups, Slurm and `ulimit` put on this process, and the signs of passing one."""

import errno
import math
import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harpist.errors import UserError

PROC, CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
_SLURM_MEMORY = "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"
SLURM_VARIABLES = *_SLURM_MEMORY, "SLURM_CPUS_PER_TASK", "SLURM_NTASKS"

# What the loader, the C++ runtime, LLVM, OpenBLAS, MPI and Python say when they get no memory.
OUT_OF_MEMORY = re.compile(
    r"failed to map segment|cannot map zero-fill|cannot allocate|out of memory|bad_alloc"
    r"|allocation (still )?failed|(unable|failed) to (allocate|mmap)|MemoryError"
    r"|can't start new thread|(launch worker|create) thread",
    re.IGNORECASE,
)
_ULIMITS = {"-v": (resource.RLIMIT_AS, "VmSize:"), "-d": (resource.RLIMIT_DATA, "VmData:")}
_NEAR_BYTES = 16 << 20


def entry(path: Path, name: str, default: float = 0) -> float:
    """Read the number after a name in one of the system's files, if the system has both."""
    with suppress(OSError, ValueError):
        words = path.read_text().split()
        return int(words[words.index(name) + 1])
    return default


def cgroup_cores() -> Iterator[int]:
    """Yield the cores that each CPU quota over this process amounts to."""
    for folder in _cgroups(""):
        with suppress(OSError, ValueError):  # No such file, or no quota.
            quota, period = (folder / "cpu.max").read_text().split()
            yield math.ceil(int(quota) / int(period))
    for folder in _cgroups("cpu"):
        with suppress(OSError, ValueError):
            if (share := int((folder / "cpu.cfs_quota_us").read_text())) > 0:
                yield math.ceil(share / int((folder / "cpu.cfs_period_us").read_text()))


def cgroup_room() -> Iterator[float]:
    """Yield the bytes left under each cgroup's memory limit. Cached files count as free."""
    for controller, limit_file, used in (
        ("", "memory.max", ("anon", "shmem")),
        ("memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
    ):
        for folder in _cgroups(controller):
            with suppress(OSError, ValueError):  # No such file, or no limit.
                limit, counts = int((folder / limit_file).read_text()), folder / "memory.stat"
                # Version 1 also tells of ancestors that a container cannot see.
                least = min(limit, entry(counts, "hierarchical_memory_limit", limit))
                yield least - sum(entry(counts, name) for name in used)


def _cgroups(controller: str) -> list[Path]:
    """List this process's cgroup and those above it. Version 2 is the controller with no name."""
    own = Path()
    with suppress(OSError, ValueError):
        for line in (PROC / "self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(",") and ".." not in path.split("/"):
                own = Path(path.lstrip("/"))
    return [CGROUPS / controller / folder for folder in (own, *own.parents)]


def slurm_room() -> float:
    """Estimate the bytes left of a Slurm job's memory on this node, which may have no cgroup."""
    per_node, per_core, cores = map(number, _SLURM_MEMORY)
    if not (megabytes := per_node or per_core * cores):
        return math.inf
    workers = number("MPI_LOCALNRANKS") or number("OMPI_COMM_WORLD_LOCAL_SIZE") or 1
    return (megabytes << 20) - workers * 1024 * entry(PROC / "self/status", "RssAnon:")


def number(variable: str) -> int:
    """Read a whole number from the environment, or return 0."""
    return int(value) if (value := os.getenv(variable, "")).isdecimal() else 0


def ulimits() -> dict[str, int]:
    """Return the bytes that `ulimit -v` and `ulimit -d` allow each process, where they are set."""
    found = {flag: resource.getrlimit(kind)[0] for flag, (kind, _) in _ULIMITS.items()}
    return {flag: limit for flag, limit in found.items() if limit != resource.RLIM_INFINITY}


def process_room(pid: int | str = "self") -> float:
    """Return the bytes that `ulimit` still allows this process, or a child of it."""
    status = PROC / f"{pid}/status"
    rooms = (limit - 1024 * entry(status, _ULIMITS[flag][1]) for flag, limit in ulimits().items())
    return max(0, min(rooms, default=math.inf))


def ulimit_advice() -> str:
    """Say which `ulimit` is set and what to do about it, or nothing if none is."""
    if not (found := ulimits()):
        return ""
    flag = min(found, key=found.__getitem__)
    return (
        f"`ulimit {flag}` allows each process {found[flag] / 1e9:,.2f} GB, libraries included. "
        f"Raise it, as with `ulimit {flag} unlimited`."
    )


def out_of_memory(who: str, detail: str) -> UserError:
    """Make the error for a process that ran out of memory, with what can be done."""
    if advice := ulimit_advice():
        advice += " If the data is large, more workers (-n) each hold less of it."
    else:
        advice = "Use a smaller model or input, fewer workers a host, or more hosts."
    return UserError(f"{who} ran out of memory ({detail}). {advice}")


def lack_of_memory(error: BaseException, may_guess: bool) -> BaseException | None:
    """Find the error, among this one and its causes, that shows that memory ran out.

    With `may_guess`, any error counts in a process that has reached its `ulimit`, because
    libraries then fail in ways that do not name the cause.
    """
    is_limited, chain = bool(ulimits()), [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    for each in reversed(chain):
        if isinstance(each, MemoryError) or getattr(each, "errno", None) == errno.ENOMEM:
            return each
        if is_limited and OUT_OF_MEMORY.search(str(each)):
            return each
    return error if may_guess and process_room() < _NEAR_BYTES else None
