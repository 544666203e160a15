"""Finds the files that a plugin's code names: the modules that it imports, and data beside it."""

import ast
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from harpist.registry import is_built_in

MAX_MODULES = 2000
_FILE_NAME = re.compile(r"[^\n\0]{0,250}\w\.\w{1,8}")


def files_named_by(path: Path, module: str = "", line: int = 0) -> tuple[list[Path], set[Path]]:
    """Follow a module's imports through its author's own code. None of it is run.

    That code is the module's own package, and whatever is not installed as a library. Given the
    `line` of a function, the module's own texts count only where that function can reach them.
    Returns those modules, and the existing files that texts in them name.
    """
    own_package = module.partition(".")[0]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    packages, data = {path: package}, set()
    for source in (queue := [path]):
        tree = _parsed(source)
        for node in _reached(tree, line) if line and source == path else ast.walk(tree):
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and _FILE_NAME.fullmatch(text):
                places = Path(text), source.parent / text
                data |= {place.absolute() for place in places if os.path.isfile(place)}
        names = [name for node in ast.walk(tree) for name in _imported(node, packages[source])]
        for spec in (spec for name in dict.fromkeys(names) for spec in _specs(name)):
            found = Path(spec.origin or "")
            is_own = spec.name.partition(".")[0] == own_package or not is_library(found)
            if is_own and spec.has_location and found not in packages:
                packages[found] = spec.parent or ""
                queue += [found] * (len(queue) < MAX_MODULES)
    return list(packages), data - packages.keys()


def _parsed(source: Path) -> ast.Module:
    """A file's syntax, which is empty if it is not Python."""
    try:
        return ast.parse(source.read_bytes() if source.suffix == ".py" else "")
    except (OSError, SyntaxError, ValueError):
        return ast.parse("")


def _reached(tree: ast.Module, line: int) -> Iterator[ast.AST]:
    """The syntax of the function at a line, and of the top-level definitions that it uses."""
    definitions: dict[str, list[ast.AST]] = {}
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            definitions.setdefault(statement.name, []).append(statement)
        elif not (isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)):
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    definitions.setdefault(node.id, []).append(statement)
    queue: list[ast.AST] = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and line in (each.lineno for each in [node, *getattr(node, "decorator_list", ())])
    ]
    for node in (node for definition in queue for node in ast.walk(definition)):
        yield node
        if isinstance(node, ast.Name):
            queue += definitions.pop(node.id, ())


def _imported(node: ast.AST, package: str) -> list[str]:
    """The whole names of the modules that a piece of syntax in `package` may import."""
    match node:
        case ast.Import(names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module, names, level) if level <= package.count(".") + bool(package):
            base = importlib.util.resolve_name("." * level + (module or ""), package)
            return [f"{base}.{alias.name}" for alias in names]
        case ast.Call(
            ast.Name("import_module" | "__import__") | ast.Attribute(_, "import_module"),
            [ast.Constant(str(name)), *_],
        ):
            return [name]
    return []


def _specs(name: str) -> Iterator[ModuleSpec]:
    """Where a module and the packages above it lie, unless they are Python's or Harpist's."""
    top, *below = name.split(".")
    if not top or top in sys.stdlib_module_names or is_built_in(top):
        return
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return
    while spec:
        yield spec
        if not (below and spec.submodule_search_locations):
            return
        child = PathFinder.find_spec(part := below.pop(0), list(spec.submodule_search_locations))
        if child:
            child.name = f"{spec.name}.{part}"
        spec = child


def is_library(path: Path) -> bool:
    """Whether a file belongs to Python or to an installed package."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_installed or path.is_relative_to(sysconfig.get_path("stdlib"))
