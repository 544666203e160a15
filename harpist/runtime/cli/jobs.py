"""Runs the jobs that a command line asks for."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace

from harpist.process import Scratch
from harpist.registry import PLUGINS, is_built_in, registered
from harpist.runtime import machine
from harpist.runtime.cli.parser import Parser
from harpist.runtime.console import Console
from harpist.runtime.launch.spare import Spare
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.signature import find_plugin, plugin_for


def run_jobs(command: str, target: str, words: list[str]) -> int:
    """Run a plugin or a job file, in an existing world or on new workers. Returns the status."""
    if machine.advertised_world()[1] > 1:
        from harpist.runtime.launch.world import join

        with Scratch() as scratch:
            return join(_requests(command, target, words, scratch))
    point = registered(PLUGINS).get(target)
    with Spare(bool(point and is_built_in(point.module))) as spare, Scratch() as scratch:
        from harpist.runtime.launch.launcher import launch

        width = shutil.get_terminal_size()[0] if sys.stdout.isatty() else None
        for request in _requests(command, target, words, scratch):
            with Console(request.settings.quiet, shows_summary=True) as console:
                launch(replace(request, width=width), console, spare=spare)
    return 0


def _requests(command: str, target: str, words: list[str], scratch: str) -> Iterator[Request]:
    """Each job in turn. Nothing is checked until the first is asked for."""
    from harpist.runtime.cli.arguments import parse_arguments  # The spare need not wait for these.
    from harpist.runtime.plugins.preparation import prepare

    if target.lower().endswith(".toml"):
        from harpist.runtime.cli.batch import requests_of

        yield from requests_of(target, words, scratch)
    else:
        plugin = find_plugin(target)
        if plugin.applies_any_model and words and not words[0].startswith("-"):
            parser = Parser(add_help=False, allow_abbrev=False)
            parser.add_argument("--plugin")
            given = vars(parser.parse_known_args(words)[0])
            plugin = plugin_for(plugin, words[0], given)[0]  # So that its own flags are known.
        yield prepare(plugin, *parse_arguments(plugin, command, words), scratch)
