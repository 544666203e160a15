"""Short texts that change whenever a file, a function, or the user's code behind one does."""

import ast
import hashlib
import importlib.util
import inspect
import marshal
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType

import numpy as np

from harpist.errors import UserError
from harpist.io.storage.file import File
from harpist.registry import is_built_in

MAX_HASHED_BYTES, MAX_MODULES = 1 << 28, 2000
_FILE_NAME = re.compile(r"[^\n\0]{0,250}\w\.\w{1,8}")


def of_file(path: str | os.PathLike[str]) -> str | None:
    """A hash of a file's content or, for a large one, its size and time. None if it is no file."""
    try:
        file = File.at(path)
        if file.size > MAX_HASHED_BYTES:
            return f"{file.size} bytes at {file.modified}"
        with file.open_raw() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    except (UserError, ValueError):
        return None


def of_files(paths: Mapping[str, str | Path]) -> dict[str, str]:
    """Under the same names, the fingerprints of those paths that are files."""
    return {name: found for name, path in paths.items() if (found := of_file(path))}


def of_source(function: Callable[..., object]) -> str:
    """A hash of the file that defines a function or, if it has none, of its compiled code."""
    code = inspect.unwrap(function).__code__
    anywhere = code.replace(co_filename="", co_firstlineno=1)
    return of_file(code.co_filename) or hashlib.sha256(marshal.dumps(anywhere, 2)).hexdigest()


def of_code(function: Callable[..., object], with_home: bool) -> tuple[dict[str, str], ...]:
    """The fingerprints of the user's modules behind a function, and of the data that they name.

    The function's own file counts only `with_home`.
    """
    function = inspect.unwrap(function)
    home = Path(function.__code__.co_filename).absolute()
    if has_file := home.is_file():
        found = [files_named_by(home, function.__module__, function.__code__.co_firstlineno)]
    else:
        found = [files_named_by(path, name) for name, path in _own_modules(function)]
    paths = [path for modules, _ in found for path in modules if with_home or path != home]
    # Modules go by their place beside the plugin, so that its folder can be moved.
    code = {os.path.relpath(path, home.parent) if has_file else str(path): path for path in paths}
    return of_files(code), of_files({str(path): path for _, data in found for path in sorted(data)})


def of_surroundings(function: Callable[..., object]) -> str:
    """A hash of the constants, arrays and helpers that a function takes from around it.

    They travel to the workers with a function from a notebook or a script, so no file tells them.
    """
    hasher = hashlib.sha256()
    for value in (queue := [inspect.unwrap(function)]):
        if inspect.isfunction(value):
            for code in _codes(value.__code__):
                constants = [c for c in code.co_consts if not isinstance(c, CodeType)]
                hasher.update(code.co_code + marshal.dumps((code.co_names, constants), 2))
        for name, used in _used_by(value):
            used = getattr(used, "py_func", used)  # A kernel's own function.
            if isinstance(used, np.ndarray) and not used.dtype.hasobject:
                hasher.update(name.encode() + used.tobytes())
            elif isinstance(used, int | float | str | bytes | np.generic):
                hasher.update(f"{name} {used!r}".encode())
            elif inspect.isfunction(used) or inspect.isclass(used):
                is_new = not any(used is seen for seen in queue)
                queue += [used] if is_new and used.__module__ == function.__module__ else []
    return hasher.hexdigest()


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
            is_own = spec.name.partition(".")[0] == own_package or not _is_library(found)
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


def _is_library(path: Path) -> bool:
    """Whether a file belongs to Python or to an installed package."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_installed or path.is_relative_to(sysconfig.get_path("stdlib"))


def _own_modules(function: Callable[..., object]) -> Iterator[tuple[str, Path]]:
    """The name and the file of each module of the user's from which a function takes something."""
    for module in {inspect.getmodule(value) for _, value in _used_by(function)}:
        path = getattr(module, "__file__", None)
        if module and path and not is_built_in(module.__name__) and not _is_library(Path(path)):
            yield module.__name__, Path(path)


def _used_by(value: object) -> Iterator[tuple[str, object]]:
    """A class's attributes, or the globals and the closure of a function."""
    if not inspect.isfunction(value):
        yield from ((name, used) for name, used in vars(value).items() if name != "__firstlineno__")
        return
    names = {name for code in _codes(value.__code__) for name in code.co_names} - {"__file__"}
    yield from sorted(item for item in value.__globals__.items() if item[0] in names)
    for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is still empty.
            yield name, cell.cell_contents


def _codes(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of all the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)
