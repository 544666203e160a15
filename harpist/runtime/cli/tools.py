"""The small subcommands: `list`, `report`, `sample` and `compile`."""

import inspect
import os
import sys
from importlib import import_module
from pathlib import Path

from harpist.errors import UserError
from harpist.folders import cache_folder
from harpist.io.results.output import REPORT
from harpist.registry import PLUGINS, registered
from harpist.report.page import write_page
from harpist.runtime.console import write
from harpist.runtime.plugins.options import REQUIRED
from harpist.runtime.plugins.samples import write_sample
from harpist.runtime.plugins.signature import find_plugin
from harpist.runtime.result import load
from harpist.runtime.worker.rehearsal import BUILT_IN


def list_command() -> None:
    """Print each installed plugin's name and first line of help."""
    for name in (names := sorted(registered(PLUGINS))):
        try:
            about = (inspect.getdoc(find_plugin(name).function) or "").partition("\n")[0]
        except Exception as error:  # One broken package must not hide the other plugins.
            about = f"(cannot be loaded: {error})"
        write(f"{name:{max(map(len, names))}}  {about}\n", sys.stdout)


def report_command(folder: str, output: str | None = None, plugin: str | None = None) -> None:
    """Write a result's report, by default into its folder, and print where it went."""
    result = load(folder, plugin)
    write_page(result.report_page(), path := output or os.path.join(result.path, REPORT))
    write(f"{path}\n", sys.stdout)


def sample_command(kind: str, folder: Path) -> None:
    """Write a sample's files."""
    write_sample(kind, folder)
    write(f"Wrote the {kind} sample to {folder}.\n", sys.stderr)


def compile_command(names: list[str]) -> None:
    """Compile the kernels of these plugins, or of all that are installed, and their predictors'."""
    folder = cache_folder("kernels")
    plugins = [*map(find_plugin, names or sorted(registered(PLUGINS)))]
    predictors = [find_plugin(name) for each in plugins if (name := each.declaration.predictor)]
    for plugin in {each.origin: each for each in [*plugins, *predictors]}.values():
        rehearsal = plugin.declaration.rehearsal
        if plugin.is_built_in:
            rehearsal = import_module(BUILT_IN).rehearsal_of(plugin.name)
        if rehearsal:
            write(f"Compiling {plugin.name}.\n", sys.stderr)
            rehearsal({o.name: o.default for o in plugin.options if o.default is not REQUIRED})
        elif names and plugin in plugins:
            raise UserError(f"{plugin.name} declares no `rehearsal`; run it once to compile it")
        else:
            write(f"Skipped {plugin.name}, which declares no `rehearsal`.\n", sys.stderr)
    write(f"The kernels are in {folder}.\n", sys.stderr)
