"""Finds a plugin's function: among the installed ones, or in a file."""

import hashlib
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType

from harpist.errors import UserError, suggestion
from harpist.registry import PLUGINS, registered
from harpist.runtime.declaration import PluginFunction


def find_function(plugin: str | PluginFunction) -> tuple[PluginFunction, str, str | None]:
    """From a function, an installed plugin's name or `file.py:function`.

    Also returns its name, and the text by which any process can find it, if there is one.
    """
    if not isinstance(plugin, str):
        if not inspect.isfunction(inspect.unwrap(plugin)):
            raise UserError(f"a plugin is a function or the name of one, not {plugin!r}")
        return plugin, plugin.__name__, None
    if ".py:" in plugin or plugin.endswith(".py"):
        return _from_file(plugin)
    points = registered(PLUGINS)
    if plugin not in points:
        hint = suggestion(plugin, points) or " `harpist list` shows those installed."
        raise UserError(f"there is no plugin {plugin!r}.{hint}")
    return points[plugin].load(), plugin, plugin


def package_of(function: PluginFunction) -> str:
    """The top-level package or module that defines a function."""
    return (function.__module__ or "").partition(".")[0]


def _from_file(spec: str) -> tuple[PluginFunction, str, str]:
    """The function that `file.py:function` names."""
    file, _, name = (f"{spec}:" if spec.endswith(".py") else spec).rpartition(":")
    if not (path := Path(file).expanduser().absolute()).is_file():
        raise UserError(f"{file} does not exist")
    functions = dict(inspect.getmembers(module := _import(path), inspect.isfunction))
    if name in functions:
        return functions[name], name, f"{path}:{name}"
    own = [n for n, it in functions.items() if it.__module__ == module.__name__ and n[0] != "_"]
    problem = f"{file} has no function {name!r}" if name else f"name a function: {file}:FUNCTION"
    hint = suggestion(name, own) or f" It has: {', '.join(own) or 'none'}."
    raise UserError(f"{problem}.{hint}")


def _import(path: Path) -> ModuleType:
    """Run a file as a module that can import its neighbours, under a name that hides no other."""
    name = f"harpist_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
