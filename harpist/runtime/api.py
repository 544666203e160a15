"""Running jobs from Python."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from harpist.collective.transport import Alone, Transport
from harpist.errors import UserError
from harpist.process import Scratch
from harpist.runtime.console import Console
from harpist.runtime.declaration import PluginFunction
from harpist.runtime.in_memory import TARGET, Data, KnownPath, is_labelled, paths_of
from harpist.runtime.job.job import Job, JobParts
from harpist.runtime.launch.launcher import launch
from harpist.runtime.launch.world import World, is_in_world, run_together
from harpist.runtime.plugins.options import OptionValue
from harpist.runtime.plugins.preparation import prepare
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.plugins.signature import Plugin, find_plugin, plugin_for
from harpist.runtime.result import Result, load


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
    runner = _run_here if in_process else None if is_in_world() else launch
    found, options = plugin_for(find_plugin(plugin), inputs, options)
    return run_by(runner, found, inputs, options)


def run_by(
    runner: Callable[[Request, Console], None] | None,
    plugin: Plugin,
    inputs: Sequence[Data],
    options: dict[str, OptionValue],
) -> Result:
    """Prepare a job, have the runner or else this process's world run it, and load its result."""
    with ExitStack() as stack:
        home = stack.enter_context(scratch := Scratch())
        with tempfile.TemporaryDirectory(dir=home) as folder:

            def prepared() -> Request:
                return prepare(plugin, *_saved(plugin, inputs, dict(options), folder), home)

            if runner is None:
                patience = options.get("stall_timeout", JobSettings.stall_timeout)
                request = run_together(prepared, float(patience))
            else:
                with Console((request := prepared()).settings.quiet) as console:
                    runner(request, console)
        result = load(request.output.path, plugin.function)
        if not request.settings.output:
            stack.pop_all()
            scratch.tie_to(result)
    return result


@contextmanager
def connect(comm: Any = None, *, seed: int = 0, threads: int = 1) -> Iterator[Job]:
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


def _saved(
    plugin: Plugin, inputs: Sequence[Data], options: dict[str, OptionValue], folder: str
) -> tuple[list[list[KnownPath]], dict[str, OptionValue]]:
    """The inputs and the options with paths in the place of data, which is saved in a folder."""
    takes_texts = [each.reader.has("document") for each in plugin.inputs if each.is_positional]
    if len(takes_texts) == 1 and is_labelled(tuple(inputs)):
        inputs = [tuple(inputs)]
    has_target = inputs and is_labelled(inputs[0]) and not hasattr(inputs[0][0], "tocsr")
    if has_target and any(option.name == TARGET for option in plugin.all_options):
        options.setdefault(TARGET, TARGET)
    for each in plugin.inputs:
        if not each.is_positional and (value := options.get(name := each.name)) is not None:
            options[name] = paths_of(value, f"{folder}/{name}", each.reader.has("document"))
    groups = [  # The last input takes all that remain.
        paths_of(value, f"{folder}/input-{n}", any(takes_texts[:n][-1:]))
        for n, value in enumerate(inputs, 1)
    ]
    return groups, options


def _run_here(request: Request, console: Console) -> None:
    """Run a job on one worker, which is this process."""
    if request.settings.workers not in (None, 1):
        raise UserError("in_process=True runs one worker, so leave out `workers`")
    with closing(Alone()) as transport, World(transport) as world:
        world.run(request, console)
