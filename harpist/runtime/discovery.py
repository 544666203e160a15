"""Finds a plugin's function: among the installed ones, or in a file."""

import hashlib
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from harpist.errors import UserError, suggestion
from harpist.registry import PLUGINS, registered
from harpist.runtime.declaration import PluginFunction


class Found(NamedTuple):
    """A plugin's function and name, and the text by which any process can find it, if any."""

    function: PluginFunction
    name: str
    origin: str | None


def find_function(plugin: str | PluginFunction) -> Found:
    """From a function, an installed plugin's name or `file.py:function`."""
    if not isinstance(plugin, str):
        if not inspect.isfunction(inspect.unwrap(plugin)):
            raise UserError(f"a plugin is a function or the name of one, not {plugin!r}")
        return Found(plugin, plugin.__name__, None)
    if ".py:" in plugin or plugin.endswith(".py"):
        return _from_file(plugin)
    points = registered(PLUGINS)
    if plugin not in points:
        hint = suggestion(plugin, points) or " `harpist list` shows those installed."
        raise UserError(f"there is no plugin {plugin!r}.{hint}")
    return Found(points[plugin].load(), plugin, plugin)


def package_of(function: PluginFunction) -> str:
    """The top-level package or module that defines a function."""
    return (function.__module__ or "").partition(".")[0]


def _from_file(spec: str) -> Found:
    """The function that `file.py:function` names."""
    file, _, name = (f"{spec}:" if spec.endswith(".py") else spec).rpartition(":")
    path = Path(file).expanduser().absolute()
    if not path.is_file():
        raise UserError(f"{file} does not exist")
    module = _import(path)
    functions = [
        known
        for known, value in inspect.getmembers(module, inspect.isfunction)
        if value.__module__ == module.__name__ and not known.startswith("_")
    ]
    if not inspect.isfunction(getattr(module, name, None)):
        problem = (
            f"{file} has no function {name!r}" if name else f"name a function: {file}:FUNCTION"
        )
        hint = suggestion(name, functions) or f" It has: {', '.join(functions) or 'none'}."
        raise UserError(f"{problem}.{hint}")
    return Found(getattr(module, name), name, f"{path}:{name}")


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
