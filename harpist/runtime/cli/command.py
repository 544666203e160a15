"""The `harpist` command and its subcommands."""

import gc
import os
import pkgutil
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from harpist.errors import BAD_USAGE, UserError, suggestion
from harpist.process import Scratch, end_process
from harpist.registry import PLUGINS, is_built_in, registered
from harpist.runtime import limits, machine
from harpist.runtime.cli.parser import Parser
from harpist.runtime.console import Console, complain, write
from harpist.runtime.events import failure_of
from harpist.version import __version__

_LEAST_BYTES = 110_000_000  # With less, NumPy's BLAS may end the process as it loads.
_USAGE = """\
harpist PLUGIN INPUT... [-o DIR] [-n WORKERS] [--seed N] [options]
       harpist COMMAND ..."""
_RUN_USAGE = """\
harpist run job.toml [--set NAME=VALUE] [--dry-run] [--force] [options]
       harpist run file.py:function INPUT... [options]"""


def main() -> NoReturn:
    """Run the command line, and exit with its status."""
    gc.set_threshold(500_000)  # Imports make many objects and next to no garbage.
    # Else each library takes every core, in each worker. A job raises this to its own threads.
    os.environ.update(dict.fromkeys(machine.THREAD_VARIABLES, "1"))
    os.environ.update(machine.NO_SPINNING | {"NUMBA_NUM_THREADS": "1"} | os.environ)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, it would hide how a worker ended.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = _dispatch(sys.argv[1:])
    except (Exception, KeyboardInterrupt) as error:
        status = complain(failure_of(error))
    finally:
        write("", sys.stdout)
    end_process(status)


def _dispatch(words: list[str]) -> int:
    """Run the subcommand or the plugin that the first word names. Returns the exit status."""
    parser, commands = _parser()
    if words in ([], ["help"]):
        parser.print_help(sys.stdout if words else sys.stderr)
        return 0 if words else BAD_USAGE
    if not words[0].startswith("-") and limits.process_room() < _LEAST_BYTES:
        raise limits.out_of_memory("the command", "there is no room to load NumPy")
    if words[0] in commands or words[0].startswith("-"):
        # What follows the target of `run` is for a parser that is made from the plugin.
        given = vars(parser.parse_args(words[: 2 if words[0] == "run" else None]))
        given.pop("to", None)  # `export` has only one format.
        if words[0] != "run":
            return pkgutil.resolve_name(given.pop("handler"))(**given) or 0
        return _run_jobs(f"harpist run {given['target']}", given["target"], words[2:])
    is_plugin = words[0] in registered(PLUGINS) or "." in words[0]
    if not is_plugin and (hint := suggestion(words[0], commands)):
        raise UserError(f"there is no command or plugin {words[0]!r}.{hint}")
    return _run_jobs(f"harpist {words[0]}", words[0], words[1:])


def _run_jobs(command: str, target: str, words: list[str]) -> int:
    """Run a plugin or a job file, in an existing world or on new workers. Returns the status."""
    from harpist.runtime.launch.spare import Spare

    point, is_joined = registered(PLUGINS).get(target), machine.advertised_world()[1] > 1
    loads_numba = point is not None and is_built_in(point.module)
    with nullcontext() if is_joined else Spare(loads_numba) as spare, Scratch() as scratch:
        from harpist.runtime.cli.batch import requests_of  # The spare need not wait for these.
        from harpist.runtime.launch.launcher import launch
        from harpist.runtime.launch.world import join

        if is_joined:
            return join(requests_of(command, target, words, scratch))
        width = shutil.get_terminal_size()[0] if sys.stdout.isatty() else None
        for request in requests_of(command, target, words, scratch):
            with Console(request.settings.quiet, shows_summary=True) as console:
                launch(replace(request, width=width), console, spare=spare)
    return 0


def _parser() -> tuple[Parser, list[str]]:
    """The parser of the subcommands, and their names. Each calls a function with its arguments."""
    epilog = "`harpist PLUGIN --help` shows a plugin's options."
    parser = Parser("harpist", usage=_USAGE, epilog=epilog)
    parser.add_argument("--version", action="version", version=f"harpist {__version__}")
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", prog="harpist", required=True
    )

    def add(name: str, about: str, handler: str = "", **more: Any) -> Callable[..., object]:
        if name in ("serve", "export", "compile") and name in registered(PLUGINS):
            return lambda *_, **__: None  # A plugin that had the name first keeps it.
        command = commands.add_parser(name, help=about, description=about, **more)
        command.set_defaults(handler=handler or f"harpist.runtime.cli.tools:{name}_command")
        return command.add_argument

    epilog = "Flags override what a job file says."
    run = add("run", "run a job file, or a plugin of your own", usage=_RUN_USAGE, epilog=epilog)
    run("target", metavar="FILE", help="job.toml, or file.py:function")
    add("list", "list the installed plugins")
    about = "check this installation, an HDFS or an object store"
    doctor = add("doctor", about, "harpist.runtime.cli.doctor:doctor")
    doctor("url", nargs="?", metavar="URL", help="a file or folder to try")
    doctor("--hdfs-url", metavar="URL", help="the NameNode's web address")
    report = add("report", "write a page about a result, for a browser")
    report("folder", metavar="DIR", help="the result")
    report("-o", "--output", metavar="FILE", help="(default: DIR/report.html)")
    about = "answer HTTP requests with a model; there is no login"
    serve = add("serve", about, "harpist.models.serve.server:serve")
    serve("--host", default="127.0.0.1", help="(default: %(default)s)")
    serve("--port", type=int, default=8000, help="0 takes a free one (default: 8000)")
    about = "a name that clients or a proxy reach it by; may be repeated"
    serve("--allow-host", dest="names", action="append", default=[], metavar="NAME", help=about)
    about = "write a model as a file for other programs"
    export = add("export", about, "harpist.models.exporting:export")
    export("--to", choices=["onnx"], help="the file's format")
    export("-o", "--output", dest="path", metavar="FILE", required=True, help="the file")
    export("--overwrite", action="store_true", help="replace it if it exists")
    for each in (serve, export):
        each("folder", metavar="MODEL", help="a result that holds a model")
    for each in (report, serve, export):
        each("--plugin", metavar="FILE.py:FUNCTION", help="its plugin, if not installed")
    warm = add("compile", "compile kernels now, so that first runs need not")
    warm("names", nargs="*", metavar="PLUGIN", help="(default: all)")
    sample = add("sample", "write generated data to try things on")
    sample("kind", metavar="KIND", help="such as table, text, ratings or labelled")
    sample("folder", metavar="DIR", type=Path, help="an empty or new folder")
    add("help", "show this text")
    return parser, list(commands.choices)
