"""Checks, before any worker starts, that this host can carry them all."""

import os

from harpist.errors import UserError, counted
from harpist.runtime import machine
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.settings import JobSettings, hosts_of

WORKERS_PER_CORE = 16
# What a worker holds before it has any data, leaving out the libraries' pages that all share.
_BARE_BYTES, _WITH_KERNELS_BYTES = 30_000_000, 80_000_000


def checked_workers(request: Request) -> int:
    """Return how many workers to start. A default is lowered to fit, and a given count refused."""
    each = _WITH_KERNELS_BYTES if request.plugin.inputs else _BARE_BYTES
    return checked_count(request.workers(), request.settings, each)


def checked_count(workers: int, settings: JobSettings, each: int = _WITH_KERNELS_BYTES) -> int:
    """Likewise for so many workers, which need so many bytes each."""
    hosts = hosts_of(settings)
    free, cores = machine.free_memory(), machine.cores()
    fitting = max(1, int(min(free / each, WORKERS_PER_CORE * cores)))
    if not (settings.workers or hosts):
        return min(workers, fitting)
    here = _share_of_this_host(workers, hosts)
    if here <= fitting:
        return workers
    problems = []
    if here > WORKERS_PER_CORE * cores:
        problems.append(
            f"it has {counted(cores, 'usable core')}, and the limit is {WORKERS_PER_CORE} workers "
            "a core"
        )
    if here * each > free:
        problems.append(
            f"they need about {here * each / 1e9:,.1f} GB of memory before reading any data, and "
            f"{free / 1e9:,.1f} GB is free"
        )
    raise UserError(
        f"{here:,} workers are too many for this host: {'; and '.join(problems)}. More workers "
        f"than cores are no faster, so use -n {min(cores, fitting)}, or add machines with --hosts."
    )


def _share_of_this_host(workers: int, hosts: list[tuple[str, int]]) -> int:
    """Count the workers that would run here. MPI fills the hosts' slots in turn, and again."""
    if not hosts:
        return workers
    name = os.uname().nodename
    own = {"localhost", "127.0.0.1", name, name.partition(".")[0]}
    rounds, rest = divmod(workers, sum(slots for _, slots in hosts))
    here = 0
    for host, slots in hosts:
        here += (rounds * slots + min(rest, slots)) * (host in own)
        rest = max(0, rest - slots)
    return here
