"""The `harpist` command."""

from __future__ import annotations

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from harpist.errors import BAD_USAGE, FAILED, UserError, suggestion
from harpist.runtime import machine
from harpist.runtime.events import Failure
from harpist.version import __version__

if TYPE_CHECKING:
    from harpist.runtime.plugins.request import Request

_USAGE = """\
usage: harpist PLUGIN INPUT... [-o DIR] [-n WORKERS] [--seed N] [options]
       harpist run job.toml [options]           a job or a batch; flags override the file
           [--set NAME=VALUE] [--dry-run] [--force]
       harpist run file.py:function INPUT...    a plugin of your own
       harpist list                             the installed plugins
       harpist doctor [URL [--hdfs-url URL]]    check this installation, or an HDFS
       harpist report DIR [-o FILE]             a page about a result, for a browser
       harpist sample KIND DIR                  write generated data to try things on

`harpist PLUGIN --help` shows a plugin's options."""
_COMMANDS = ("run", "list", "doctor", "sample", "report")


def main() -> NoReturn:
    for name in machine.THREAD_VARIABLES:
        os.environ.setdefault(name, "1")  # Else each library takes every core in every worker.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = FAILED
    except (Exception, KeyboardInterrupt) as error:
        status, message, _ = Failure.of(error)
        print(f"harpist: {message}", file=sys.stderr)
    sys.exit(status)


def _dispatch(words: list[str]) -> int:
    match words:
        case []:
            print(_USAGE, file=sys.stderr)
            return BAD_USAGE
        case ["-h" | "--help" | "help"] | [
            "run" | "list" | "doctor" | "sample" | "report",
            "-h" | "--help",
        ]:
            print(_USAGE)
        case ["--version"]:
            print(f"harpist {__version__}")
        case ["list"]:
            _list_plugins()
        case ["doctor", "--hdfs-url", address, url]:
            return _dispatch(["doctor", url, "--hdfs-url", address])
        case ["doctor", url] | ["doctor", url, "--hdfs-url", _]:
            from harpist.runtime.cli.doctor import check_hdfs

            return check_hdfs(url, *words[3:])
        case ["doctor"]:
            from harpist.runtime.cli.doctor import doctor

            return doctor()
        case ["report", folder] | ["report", folder, "-o" | "--output", _]:
            from harpist.runtime.cli.report import write_report

            print(write_report(folder, *words[3:]))
        case ["sample", kind, folder]:
            from harpist.runtime.plugins.samples import write_sample

            write_sample(kind, Path(folder))
            print(f"Wrote the {kind} sample to {folder}.", file=sys.stderr)
        case ["run"] | ["list" | "doctor" | "sample" | "report", *_]:
            raise UserError(f"that is not how `harpist {words[0]}` is used.\n{_USAGE}")
        case _:
            return _run_jobs(words)
    return 0


def _list_plugins() -> None:
    from harpist.registry import PLUGINS, registered
    from harpist.runtime.plugins.signature import find_plugin

    names = sorted(registered(PLUGINS))
    for name in names:
        try:
            about = find_plugin(name).help.partition("\n")[0]
        except Exception as error:  # One broken package must not hide the other plugins.
            about = f"(cannot be loaded: {error})"
        print(f"{name:{max(map(len, names))}}  {about}")


def _run_jobs(words: list[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="harpist-") as scratch:
        if machine.advertised_world()[1] > 1:
            from harpist.runtime.launch.joining import join

            return join(_requests(words, scratch))
        from harpist.runtime.console import Console
        from harpist.runtime.launch.launcher import launch

        width = shutil.get_terminal_size()[0] if sys.stdout.isatty() else None
        for request in _requests(words, scratch):
            with Console(request.settings.quiet, shows_summary=True) as console:
                launch(request, console, width)
    return 0


def _requests(words: list[str], scratch: str) -> Iterator[Request]:
    from harpist.runtime.cli.arguments import parse_arguments
    from harpist.runtime.plugins.preparation import prepare
    from harpist.runtime.plugins.signature import find_plugin

    split = 2 if words[0] == "run" else 1
    command, target = " ".join(["harpist", *words[:split]]), words[split - 1]
    if target.lower().endswith(".toml"):
        from harpist.runtime.cli.batch import requests_of

        yield from requests_of(target, words[split:], scratch)
        return
    try:
        plugin = find_plugin(target)
    except UserError:
        if split == 1 and (hint := suggestion(target, _COMMANDS)):
            raise UserError(f"there is no command or plugin {target!r}.{hint}") from None
        raise
    yield prepare(plugin, *parse_arguments(plugin, command, words[split:]), scratch)
