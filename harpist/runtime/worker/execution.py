"""One worker's part in a job, from reading its inputs to the finished result."""

import json
import os
import sys
import time
from contextlib import ExitStack, nullcontext
from functools import partial

import numpy as np

from harpist.clock import PHASES, WAIT
from harpist.collective.transport import Transport
from harpist.errors import UserError
from harpist.io.results.checksums import Manifest, sealed
from harpist.io.results.folder import FORMAT
from harpist.io.results.output import MANIFEST, TRACE
from harpist.runtime import faults, machine
from harpist.runtime.events import Listener, Summary
from harpist.runtime.inputs import changes
from harpist.runtime.job.job import Job, JobParts
from harpist.runtime.plugins.request import Request
from harpist.runtime.worker import summary
from harpist.runtime.worker.hosts import require_same_view
from harpist.runtime.worker.link import Link
from harpist.runtime.worker.rehearsal import rehearsing
from harpist.runtime.worker.saving import Saver
from harpist.runtime.worker.writing import JointFile
from harpist.version import __version__

_COMPILING = "Compiling kernels for this machine, to be reused by later runs."


def execute(
    request: Request, transport: Transport, listener: Listener, link: Link | None = None
) -> None:
    """Run a job on this worker."""
    settings, parts = request.settings, JobParts(transport, listener)
    job = Job(parts, settings.seed, settings.threads or 1)
    parts.clock.spans = [] if settings.trace else None
    parts.log.aliases = request.aliases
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

    changes.watch(job, request.watched)
    is_first_here = transport.hosts.index(transport.hosts[job.rank]) == job.rank
    with rehearsing(request) if link and is_first_here else nullcontext():
        try:
            returned = _call_plugin(job, request)
        except UserError as error:
            error.args = (parts.log.reworded(str(error)),)
            raise
    parts.gate.sums("the plugin's return")
    parts.loop.require_true_history()
    if checkpoints:
        checkpoints.after_plugin()
    machine.return_freed_memory()

    saver = Saver(job, request.output, settings.output_format, is_shared)
    with parts.clock.phase("write"):
        saver.save(returned)
    changes.require_unchanged(job, request.watched, is_strict=False)
    profile = job.gather(_profile(job)) or []
    if settings.trace:
        with JointFile(job, request.output, TRACE, is_shared) as file:
            _write_trace(job, file)
    audit = {"histories": job.gather(parts.log.history)} if faults.is_set(faults.AUDIT) else {}
    if job.rank != 0:
        return
    manifest = _manifest(job, request, saver, profile) | audit
    with request.output.create(MANIFEST) as stream:
        # JSON has no NaN or infinity.
        stream.write(sealed(json.loads(json.dumps(manifest), parse_constant=lambda _: None)))
    request.output.commit()
    if checkpoints:
        checkpoints.folder.remove()
    results = summary.results(parts.log.shown, saver.previews, manifest, request.width)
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
    plugin, own = request.plugin, {option.name for option in request.plugin.options}
    inputs = {each.name: each.option.default for each in plugin.inputs}
    given = [each for each in plugin.inputs if each.name in request.files]
    for each in given:
        names = [option.name for option in each.reader.options if option.name not in own]
        options = {name: request.options[name] for name in names}
        inputs[each.name] = each.reader.read(job, request.files[each.name], **options)
    if len(tables := [each.name for each in given if each.reader.gives_rows]) > 1:
        from harpist.runtime.inputs.aligning import aligned

        inputs |= aligned(job, {name: inputs[name] for name in tables})
    return inputs


def _manifest(job: Job, request: Request, saver: Saver, profile: list[Manifest]) -> Manifest:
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


def _profile(job: Job) -> Manifest:
    """This worker's time and bytes."""
    keys, clock = ("calls", "seconds", WAIT, "bytes"), job.parts.clock
    calls = {name: {k: sums[k] for k in keys} for name, sums in sorted(clock.collectives.items())}
    mine = {"rank": job.rank, "host": os.uname().nodename, **clock.seconds()}
    return mine | {"bytes": sum(sums["bytes"] for sums in calls.values()), "collectives": calls}


def _write_trace(job: Job, file: JointFile) -> None:
    """Write everyone's timeline in Chrome's trace format."""
    spans, job.parts.clock.spans = job.parts.clock.spans or [], None
    job.barrier()
    now = time.perf_counter()  # Hosts' clocks differ, but all leave the barrier together.
    origin = now - job.allreduce(now - min((span[2] for span in spans), default=now), "max")
    place = {"pid": 1, "tid": job.rank + 1}
    events: list[dict[str, object]]
    events = [{"ph": "M", "name": "thread_name", "args": {"name": f"worker {job.rank}"}}]
    for kind, name, start, end in spans:
        times = {"ts": round(1e6 * (start - origin), 3), "dur": round(1e6 * (end - start), 3)}
        events.append({"ph": "X", "cat": kind, "name": name, **times})
    text = ",\n" if job.rank else '{"traceEvents": [\n'
    text += ",\n".join(json.dumps(event | place) for event in events)
    data = np.frombuffer(text.encode(), np.uint8)
    file.write_rows(np.array([job.rank]), np.array([len(data)]), lambda start, stop: data)
    file.write(b"\n]}")
