"""The `harpist` command and its subcommands."""

import argparse
import gc
import importlib
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from harpist.errors import BAD_USAGE, UserError, suggestion
from harpist.process import end_process
from harpist.registry import PLUGINS, registered
from harpist.runtime import limits, machine
from harpist.runtime.cli.parser import Parser
from harpist.runtime.console import complain, write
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
    if not words:
        parser.print_help(sys.stderr)
        return BAD_USAGE
    if not words[0].startswith("-") and limits.process_room() < _LEAST_BYTES:
        raise limits.out_of_memory("the command", "there is no room to load NumPy")
    if words[0] in commands or words[0].startswith("-"):
        # What follows the target of `run` is for a parser that is made from the plugin.
        split = 2 if words[0] == "run" else len(words)
        given = parser.parse_args(words[:split], argparse.Namespace(rest=words[split:]))
        return given.handler(given) or 0
    is_plugin = words[0] in registered(PLUGINS) or "." in words[0]
    if not is_plugin and (hint := suggestion(words[0], commands)):
        raise UserError(f"there is no command or plugin {words[0]!r}.{hint}")
    from harpist.runtime.cli.jobs import run_jobs

    return run_jobs(f"harpist {words[0]}", words[0], words[1:])


def _parser() -> tuple[Parser, list[str]]:
    """The parser of the subcommands, and their names."""
    parser = Parser(
        prog="harpist",
        usage=_USAGE,
        epilog="`harpist PLUGIN --help` shows a plugin's options.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"harpist {__version__}")
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", prog="harpist", required=True
    )

    def add(name: str, about: str, handler: Callable[[argparse.Namespace], int | None]) -> Parser:
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        command.set_defaults(handler=handler)
        return command

    run = add("run", "run a job file, or a plugin of your own", _run)
    run.usage, run.epilog = _RUN_USAGE, "Flags override what a job file says."
    run.add_argument("target", metavar="FILE", help="job.toml, or file.py:function")
    add("list", "list the installed plugins", _list)
    doctor = add("doctor", "check this installation, an HDFS or an object store", _doctor)
    doctor.add_argument("url", nargs="?", metavar="URL", help="a file or folder to try")
    doctor.add_argument("--hdfs-url", metavar="URL", help="the NameNode's web address")
    report = add("report", "write a page about a result, for a browser", _report)
    report.add_argument("folder", metavar="DIR", help="the result")
    report.add_argument("-o", "--output", metavar="FILE", help="(default: DIR/report.html)")
    report.add_argument("--plugin", metavar="FILE.py:FUNCTION", help="its plugin, if not installed")
    if "serve" not in registered(PLUGINS):  # An installed plugin keeps its name.
        serve = add("serve", "answer HTTP requests with a model; there is no login", _serve)
        serve.add_argument("folder", metavar="MODEL", help="a result that holds a model")
        serve.add_argument("--host", default="127.0.0.1", help="(default: %(default)s)")
        serve.add_argument(
            "--port", type=int, default=8000, help="0 takes a free one (default: 8000)"
        )
        serve.add_argument(
            "--plugin", metavar="FILE.py:FUNCTION", help="its plugin, if not installed"
        )
        about = "a name that clients or a proxy reach it by; may be repeated"
        serve.add_argument("--allow-host", action="append", default=[], metavar="NAME", help=about)
    if "export" not in registered(PLUGINS):
        export = add("export", "write a model as a file for other programs", _export)
        export.add_argument("folder", metavar="MODEL", help="a result that holds a model")
        export.add_argument("--to", choices=["onnx"], default="onnx", help="the file's format")
        export.add_argument("-o", "--output", metavar="FILE", required=True, help="the file")
        export.add_argument("--overwrite", action="store_true", help="replace it if it exists")
        export.add_argument("--plugin", metavar="FILE.py:FUNCTION", help="if it is not installed")
    if "compile" not in registered(PLUGINS):
        warm = add("compile", "compile kernels now, so that first runs need not", _compile)
        warm.add_argument("plugins", nargs="*", metavar="PLUGIN", help="(default: all)")
    sample = add("sample", "write generated data to try things on", _sample)
    sample.add_argument("kind", metavar="KIND", help="such as table, text, ratings or labelled")
    sample.add_argument("folder", metavar="DIR", help="an empty or new folder")
    add("help", "show this text", lambda _: parser.print_help())
    return parser, list(commands.choices)


def _run(given: argparse.Namespace) -> int:
    """Run a job file, or a plugin in a file."""
    from harpist.runtime.cli.jobs import run_jobs

    return run_jobs(f"harpist run {given.target}", given.target, given.rest)


def _list(given: argparse.Namespace) -> None:
    """Print each installed plugin's name and first line of help."""
    from harpist.runtime.plugins.signature import find_plugin

    names = sorted(registered(PLUGINS))
    for name in names:
        try:
            about = find_plugin(name).help.partition("\n")[0]
        except Exception as error:  # One broken package must not hide the other plugins.
            about = f"(cannot be loaded: {error})"
        write(f"{name:{max(map(len, names))}}  {about}\n", sys.stdout)


def _doctor(given: argparse.Namespace) -> int:
    """Check a URL's storage if one is named, and otherwise the installation."""
    from harpist.runtime.cli.doctor import check_installation, check_storage

    if given.hdfs_url and not given.url:
        raise UserError("--hdfs-url goes with a URL to check. See `harpist doctor --help`.")
    return check_storage(given.url, given.hdfs_url) if given.url else check_installation()


def _report(given: argparse.Namespace) -> None:
    """Write a result's report, and print where it went."""
    from harpist.runtime.cli.report import write_report

    write(f"{write_report(given.folder, given.output, given.plugin)}\n", sys.stdout)


def _serve(given: argparse.Namespace) -> None:
    """Serve a model. The server builds on the runtime, so it is found only when asked for."""
    server = importlib.import_module("harpist.models.serve.server")
    server.serve(given.folder, given.host, given.port, given.plugin, given.allow_host)


def _export(given: argparse.Namespace) -> None:
    """Export a model. That too builds on the runtime."""
    command = importlib.import_module("harpist.models.exporting")
    command.export(given.folder, given.output, given.overwrite, given.plugin)


def _compile(given: argparse.Namespace) -> None:
    """Fill the kernel cache."""
    from harpist.runtime.cli.compiling import compile_plugins

    compile_plugins(given.plugins)


def _sample(given: argparse.Namespace) -> None:
    """Write a sample's files."""
    from harpist.runtime.plugins.samples import write_sample

    write_sample(given.kind, Path(given.folder))
    write(f"Wrote the {given.kind} sample to {given.folder}.\n", sys.stderr)
