"""Chooses how many workers to start, and checks that this host can carry them all."""

import math
import os
from dataclasses import replace

from harpist.errors import UserError, counted
from harpist.runtime import machine
from harpist.runtime.launch.mpiexec import cores_of_each_host
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.settings import JobSettings, hosts_of

WORKERS_PER_CORE = 16
# What a worker holds before it has any data, leaving out the libraries' pages that all share.
_BARE_BYTES, _WITH_KERNELS_BYTES = 30_000_000, 80_000_000
# Threads share one copy of a model, but take turns in Python. So a plugin that uses them gets
# another worker only for far more work, and its workers get between so many threads each.
_THREADED_WEIGHT, _FEWEST_THREADS, _MOST_THREADS = 256, 8, 16


def planned(request: Request) -> tuple[int, Request]:
    """Return how many workers to start, and the request with each host's share of them.

    The workers count their own threads.
    """
    each = _WITH_KERNELS_BYTES if request.plugin.inputs else _BARE_BYTES
    usual = _workers_a_host(request, cores_of_each_host(request.settings))
    workers, settings = shared_out(request.settings, usual, each)
    return workers, replace(request, settings=settings)


def shared_out(
    settings: JobSettings, usual: int, each: int = _WITH_KERNELS_BYTES
) -> tuple[int, JobSettings]:
    """Likewise, where a host gets the `usual` number unless told, of so many bytes each."""
    free, cores = machine.free_memory(), machine.cores()
    fitting = max(1, int(min(free / each, WORKERS_PER_CORE * cores)))
    usual = 1 if settings.workers else min(usual, fitting)
    if (hosts := hosts_of(settings, usual)) != hosts_of(settings):
        settings = replace(settings, hosts=[f"{host}:{n}" for host, n in hosts], hostfile=None)
    workers = settings.workers or sum(slots for _, slots in hosts) or usual
    if (here := _share_of_this_host(workers, hosts)) <= fitting:
        return workers, settings
    problems = []
    if here > WORKERS_PER_CORE * cores:
        limit = f"the limit is {WORKERS_PER_CORE} workers a core"
        problems.append(f"it has {counted(cores, 'usable core')}, and {limit}")
    if here * each > free:
        need = f"they need about {here * each / 1e9:,.1f} GB of memory before reading any data"
        problems.append(f"{need}, and {free / 1e9:,.1f} GB is free")
    raise UserError(
        f"{here:,} workers are too many for this host: {'; and '.join(problems)}. More workers "
        f"than cores are no faster, so use -n {min(cores, fitting)}, or add machines with --hosts."
    )


def _workers_a_host(request: Request, cores: int) -> int:
    """Divide a host's cores among workers. As each costs time, they grow as the work's root."""
    weight = request.weight / (hosts := len(hosts_of(request.settings)) or 1)
    if request.settings.threads:
        return max(1, min(1 + int(weight), cores // request.settings.threads))
    wanted = 1 + math.isqrt(int(weight))
    if request.plugin.is_threaded:
        most = cores // _FEWEST_THREADS if hosts == 1 else 1
        fewest = math.ceil(min(cores, request.useful_cores / hosts) / _MOST_THREADS)
        wanted = max(1, fewest, min(most, 1 + math.isqrt(int(weight / _THREADED_WEIGHT))))
    # The first count from there on that leaves the fewest cores over.
    return min(range(min(wanted, cores), min(2 * wanted, cores + 1)), key=lambda n: cores % n)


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
