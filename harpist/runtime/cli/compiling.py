"""`harpist compile`: fills the kernel cache by running each plugin's rehearsal."""

import sys
from importlib import import_module

from harpist.errors import UserError
from harpist.folders import cache_folder
from harpist.registry import PLUGINS, registered
from harpist.runtime.console import write
from harpist.runtime.declaration import Declaration
from harpist.runtime.plugins.options import REQUIRED
from harpist.runtime.plugins.signature import find_plugin
from harpist.runtime.worker.rehearsal import BUILT_IN


def compile_plugins(names: list[str]) -> None:
    """Compile the kernels of these plugins, or of all that are installed, and their predictors'."""
    folder = cache_folder("kernels")
    plugins = [*map(find_plugin, names or sorted(registered(PLUGINS)))]
    predictors = [each.declaration.predictor for each in plugins if each.declaration]
    everything = [*plugins, *map(find_plugin, filter(None, predictors))]
    for plugin in {each.origin: each for each in everything}.values():
        rehearsal = (plugin.declaration or Declaration()).rehearsal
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
