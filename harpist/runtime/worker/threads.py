"""Gives each worker its share of its host's cores, as threads."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from harpist.runtime import machine
from harpist.runtime.plugins.request import Request

if TYPE_CHECKING:
    from harpist.collective.transport import Transport


@contextmanager
def threaded(request: Request, transport: Transport, is_joined: bool) -> Iterator[Request]:
    """Settle the request's threads, and hold BLAS to as many. All workers must call.

    Unless the world `is_joined`, our launcher started it, and BLAS begins with one thread.
    """
    settings = request.settings
    threads = settings.threads or (1 if settings.workers else _share(request, transport, is_joined))
    with machine.thread_limit(threads) if is_joined or threads > 1 else nullcontext():
        yield replace(request, settings=replace(settings, threads=threads))


def _share(request: Request, transport: Transport, is_joined: bool) -> int:
    """Count the threads that the input has work for, and that every worker has cores for."""
    host, mask = os.uname().nodename, machine.own_cores()
    masks = [cores for place, cores in transport.allgather((host, mask)) if place == host]
    mine = min(
        len(mask) / sum(bool(cores & mask) for cores in masks),
        machine.allowed_cores() / len(masks),
        machine.task_cores() if is_joined else machine.cores() / len(masks),
        math.ceil(min(request.useful_cores / transport.size, len(mask))),
    )
    return max(1, int(min(transport.allgather(mine))))
