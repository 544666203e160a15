"""Running jobs from Python."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain, repeat
from typing import TYPE_CHECKING

from harpist.collective.transport import Alone, Transport
from harpist.errors import UserError
from harpist.process import Scratch
from harpist.runtime.console import Console
from harpist.runtime.declaration import PluginFunction
from harpist.runtime.in_memory import TARGET, Data, checksums_in, is_labelled, paths_of
from harpist.runtime.job.job import Job, JobParts
from harpist.runtime.launch.launcher import launch
from harpist.runtime.launch.world import World, is_in_world, run_together
from harpist.runtime.plugins.options import OptionValue
from harpist.runtime.plugins.preparation import prepare
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.plugins.signature import Input, find_plugin, plugin_for
from harpist.runtime.result import Result, load

if TYPE_CHECKING:
    from harpist.collective.transport import Communicator


def run(
    plugin: str | PluginFunction, /, *inputs: Data, in_process: bool = False, **options: OptionValue
) -> Result:
    """Run a plugin in child processes, and wait for its result.

    It raises `UserError` for bad input or options, and `JobError` for any other failure. In a
    program that `mpiexec` started, all its processes must make the same call, and are the workers.

    Args:
        plugin: A function, the name of an installed plugin, or `file.py:function`.
        *inputs: For each of its inputs: a path, a list of paths or of texts, an array, a data
            frame, a SciPy matrix, a pair `X, y` of rows and their targets, or a `Result`.
        in_process: Run one worker in the caller, where a debugger can reach it.
        **options: The plugin's options and Harpist's own, such as `workers`, `output` and `seed`.

    Returns:
        The result. Without `output`, its files last as long as it does.
    """
    if in_process:
        return run_by(_run_here, plugin, inputs, options)
    return run_by(None if is_in_world() else launch, plugin, inputs, options)


def run_by(
    runner: Callable[[Request, Console], None] | None,
    plugin: str | PluginFunction,
    inputs: Sequence[Data],
    options: dict[str, OptionValue],
    checksums: Mapping[str, int] | None = None,
) -> Result:
    """Prepare a job, have the runner or else this process's world run it, and load its result.

    `checksums` are those of data that a session has saved from memory.
    """
    found, options = plugin_for(find_plugin(plugin), inputs[0] if inputs else None, options)
    scratch, positional = Scratch(), [i for i in found.inputs if i.is_positional]
    if len(positional) == 1 and is_labelled(tuple(inputs)):
        inputs = [tuple(inputs)]
    has_target = inputs and is_labelled(inputs[0]) and not hasattr(inputs[0][0], "tocsr")
    if has_target and any(option.name == TARGET for option in found.all_options):
        options.setdefault(TARGET, TARGET)

    def saved(value: Data, each: Input | None, name: str) -> list[str]:
        return paths_of(value, f"{folder}/{name}", bool(each and each.takes_texts))

    def prepared() -> Request:
        takers = chain(positional, repeat(positional[-1] if positional else None))
        groups = [saved(value, next(takers), f"input-{n}") for n, value in enumerate(inputs, 1)]
        for each in found.inputs:
            if not each.is_positional and options.get(each.name) is not None:
                options[each.name] = saved(options[each.name], each, each.name)
        in_memory = checksums_in(folder) if options.get("output") or not runner else {}
        in_memory |= checksums or {}
        request = prepare(found, groups, options, scratch.path, in_memory=in_memory)
        is_kept = any(path in in_memory for paths in request.paths.values() for path in paths)
        return replace(request, is_from_memory=is_kept or bool(os.listdir(folder)))

    try:
        with tempfile.TemporaryDirectory(dir=scratch.path) as folder:
            if runner is None:
                patience = options.get("stall_timeout", JobSettings.stall_timeout)
                request = run_together(prepared, float(patience))
            else:
                request = prepared()
                with Console(request.settings.quiet) as console:
                    runner(request, console)
        result = load(request.output.path, found.function)
    except BaseException:
        scratch.remove()
        raise
    if request.settings.output:
        scratch.remove()
    else:
        scratch.tie_to(result)
    return result


@contextmanager
def connect(comm: Communicator | None = None, *, seed: int = 0, threads: int = 1) -> Iterator[Job]:
    """Use Harpist's collectives in a program that mpi4py runs, as in `with connect() as job`.

    An exception that leaves the block on only some workers would hang the rest, so it is printed
    and aborts the program. One that all workers raise is raised as usual.

    Args:
        comm: An mpi4py communicator. The default is the whole world.
        seed: The seed of `job.random`.
        threads: The threads that each worker may use.

    Yields:
        A job on the communicator's workers.
    """
    with closing(Transport(comm)) as transport, World(transport), Console(quiet=False) as console:
        yield (job := Job(JobParts(transport, console), seed, threads))
        job.parts.gate.sums("the end of harpist.connect")


def _run_here(request: Request, console: Console) -> None:
    """Run a job on one worker, which is this process."""
    if request.settings.workers not in (None, 1):
        raise UserError("in_process=True runs one worker, so leave out `workers`")
    with closing(Alone()) as transport, World(transport) as world:
        world.run(request, console)
