"""One worker's part in a job, from reading its inputs to the finished result."""

from __future__ import annotations

import json
import math
import sys
import time
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from harpist import __version__
from harpist.clock import PHASES
from harpist.io.output import MANIFEST, TRACE
from harpist.io.result import FORMAT
from harpist.runtime import machine, summary
from harpist.runtime.events import Listener, Summary
from harpist.runtime.hosts import require_same_view
from harpist.runtime.job import Job
from harpist.runtime.profile import gather_profile, write_trace
from harpist.runtime.request import Request
from harpist.runtime.saving import Saver

if TYPE_CHECKING:
    from harpist.collective.transport import Transport
    from harpist.runtime.link import Link

_COMPILING = "Compiling kernels for this machine. Later runs will reuse them."


def execute(
    request: Request,
    transport: Transport,
    listener: Listener,
    width: int | None,
    link: Link | None = None,
) -> None:
    """`width` is that of the user's terminal, if there is one."""
    settings, plugin = request.settings, request.plugin
    job = Job(transport, listener, settings.seed, settings.threads)
    identity, job._clock.spans = request.identity(), [] if settings.trace else None
    if link:
        link.job = job
    for note in request.notes:
        job.note(note)
    if job.rank == 0:
        request.output.begin()
    if require_same_view(job, request) and (settings.output or settings.restarts):
        from harpist.runtime.checkpoints import Checkpoints

        job._checkpoints = Checkpoints(job, request)

    with ExitStack() as stack:
        if plugin.inputs or "numba" in sys.modules:
            with job._clock.phase("compile"):
                from harpist.kernels.timing import timed_compilation
            stack.enter_context(timed_compilation(job._clock, partial(job._tell, _COMPILING)))
        with job._clock.phase("load"):
            inputs = _read_inputs(job, request)
        positional = [inputs.pop(each.name) for each in plugin.inputs if each.is_positional]
        options = {option.name: request.options[option.name] for option in plugin.options}
        returned = plugin.function(job, *positional, **inputs, **options)
    with job._call("the plugin's return", label="barrier"):
        del positional, inputs
    machine.return_freed_memory()

    saver = Saver(job, request.output, settings.output_format)
    with job._clock.phase("write"):
        saver.save(returned)
    profile = gather_profile(job)
    if settings.trace:
        with request.output.create(TRACE) if job.rank == 0 else nullcontext() as stream:
            write_trace(job, stream)
    if job.rank != 0:
        return
    timings = {phase: sum(worker[phase] for worker in profile) / job.size for phase in PHASES}
    manifest = {
        "format": FORMAT,
        "version": __version__,
        **identity,
        "workers": job.size,
        "threads": job.threads,
        "output_format": settings.output_format,
        "files": saver.files,
        "metrics": saver.metrics,
        "history": job._history,
        "notes": job._notes,
        "timings": timings | {"total": time.time() - request.started},
        "profile": profile,
    }
    with request.output.create(MANIFEST) as stream:
        stream.write(json.dumps(_finite(manifest), indent=1).encode())
    request.output.commit()
    if job._checkpoints:
        job._checkpoints.remove()
    results = summary.results(job._shown, saver.previews, manifest, width)
    listener(Summary(results, summary.closing(request, manifest)))


def _read_inputs(job: Job, request: Request) -> dict[str, Any]:
    inputs = {}
    own = {option.name for option in request.plugin.options}
    for each in request.plugin.inputs:
        if each.name not in request.files:
            inputs[each.name] = each.option.default
            continue
        names = [option.name for option in each.reader.options if option.name not in own]
        options = {name: request.options[name] for name in names}
        inputs[each.name] = each.reader.read(job, request.files[each.name], **options)
    return inputs


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
