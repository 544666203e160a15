"""One worker's part in a job, from reading its inputs to the finished result."""

from __future__ import annotations

import math
import sys
import time
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from harpist.clock import PHASES
from harpist.io.results.archive import Nested
from harpist.io.results.checksums import Manifest, sealed
from harpist.io.results.folder import FORMAT
from harpist.io.results.output import MANIFEST, TRACE
from harpist.runtime import faults, machine
from harpist.runtime.events import Listener, Summary
from harpist.runtime.inputs import changes
from harpist.runtime.job.job import Job
from harpist.runtime.job.parts import JobParts
from harpist.runtime.job.sameness import uneven_reports
from harpist.runtime.plugins.request import Request
from harpist.runtime.worker import summary
from harpist.runtime.worker.hosts import require_same_view
from harpist.runtime.worker.profile import WorkerProfile, gather_profile, write_trace
from harpist.runtime.worker.rehearsal import rehearsing
from harpist.runtime.worker.saving import Saver
from harpist.runtime.worker.writing import JointFile
from harpist.version import __version__

if TYPE_CHECKING:
    from harpist.collective.transport import Transport
    from harpist.runtime.worker.link import Link

_COMPILING = "Compiling kernels for this machine, to be reused by later runs."


def execute(
    request: Request,
    transport: Transport,
    listener: Listener,
    width: int | None,
    link: Link | None = None,
) -> None:
    """Run a job on this worker. `width` is that of the user's terminal, if there is one."""
    settings, parts = request.settings, JobParts(transport, listener)
    job = Job(parts, settings.seed, settings.threads or 1)
    parts.clock.spans = [] if settings.trace else None
    if link:
        link.parts = parts
    for note in request.notes:
        job.note(note)
    if job.rank == 0:
        request.output.begin()
    checkpoints = None
    is_shared = require_same_view(job, request)
    if is_shared and (settings.output or settings.restarts):
        from harpist.runtime.checkpoints.keeper import Checkpoints

        checkpoints = parts.loop.checkpoints = Checkpoints(job, request)
        request = checkpoints.request

    inputs = request.watched
    changes.watch(job, inputs)
    is_first_here = transport.hosts.index(transport.hosts[job.rank]) == job.rank
    with rehearsing(request) if link and is_first_here else nullcontext():
        returned = _call_plugin(job, request)
    parts.gate.sums("the plugin's return")
    parts.loop.require_true_history()
    if checkpoints:
        checkpoints.after_plugin()
    machine.return_freed_memory()

    saver = Saver(job, request.output, settings.output_format, is_shared)
    with parts.clock.phase("write"):
        saver.save(returned)
    changes.require_unchanged(job, inputs, is_strict=False)
    profile = gather_profile(job)
    if settings.trace:
        with JointFile(job, request.output, TRACE, is_shared) as file:
            write_trace(job, file)
    uneven = uneven_reports(job, parts.log.history) if faults.is_set(faults.AUDIT) else []
    if job.rank != 0:
        return
    manifest = _manifest(job, request, saver, profile) | ({"uneven": uneven} if uneven else {})
    with request.output.create(MANIFEST) as stream:
        stream.write(sealed(_finite(manifest)))
    request.output.commit()
    if checkpoints:
        checkpoints.remove()
    results = summary.results(parts.log.shown, saver.previews, manifest, width)
    listener(Summary(results, summary.closing(request, manifest)))


def _call_plugin(job: Job, request: Request) -> object:
    """Read the inputs, and return what the plugin makes of them."""
    plugin, clock = request.plugin, job.parts.clock
    with ExitStack() as stack:
        if plugin.inputs or "numba" in sys.modules:
            with clock.phase("compile"):
                from harpist.kernels.timing import timed_compilation
            stack.enter_context(timed_compilation(clock, partial(job.parts.log.tell, _COMPILING)))
        with clock.phase("load"):
            inputs = _read_inputs(job, request)
        positional = [inputs.pop(each.name) for each in plugin.inputs if each.is_positional]
        options = {option.name: request.options[option.name] for option in plugin.options}
        return plugin.function(job, *positional, **inputs, **options)


def _read_inputs(job: Job, request: Request) -> dict[str, object]:
    """Each input as its reader gives it, by name."""
    inputs: dict[str, Any] = {}
    own = {option.name for option in request.plugin.options}
    for each in request.plugin.inputs:
        if each.name not in request.files:
            inputs[each.name] = each.option.default
            continue
        names = [option.name for option in each.reader.options if option.name not in own]
        options = {name: request.options[name] for name in names}
        inputs[each.name] = each.reader.read(job, request.files[each.name], **options)
        if each.reader.takes_result:
            inputs[each.name].maps_arrays = True
    tables = [
        e.name for e in request.plugin.inputs if e.reader.gives_rows and e.name in request.files
    ]
    if len(tables) > 1:
        from harpist.runtime.inputs.aligning import aligned

        inputs |= aligned(job, {name: inputs[name] for name in tables})
    return inputs


def _manifest(job: Job, request: Request, saver: Saver, profile: list[WorkerProfile]) -> Manifest:
    """The content of result.json."""
    timings = {phase: sum(worker[phase] for worker in profile) / job.size for phase in PHASES}
    return {
        "format": FORMAT,
        "version": __version__,
        **request.identity.record(),
        "command": request.command(job.size),
        "workers": job.size,
        "threads": job.threads,
        "output_format": request.settings.output_format,
        "first_index": job.parts.first_index,
        "files": saver.files,
        "checksums": saver.checksums,
        "metrics": saver.metrics,
        "history": job.parts.log.history,
        "notes": job.parts.log.notes,
        "timings": timings | {"total": time.time() - request.started},
        "profile": profile,
    }


def _finite(value: Nested) -> Nested:
    """The value with None for each NaN or infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
