"""Short texts that change whenever a file or a function does."""

import hashlib
import inspect
import marshal
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType

import numpy as np

from harpist.errors import UserError
from harpist.io.storage.file import File
from harpist.registry import is_built_in
from harpist.runtime.plugins.code_files import files_named_by, is_library

MAX_HASHED_BYTES = 1 << 28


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
            elif (
                (inspect.isfunction(used) or inspect.isclass(used))
                and used.__module__ == function.__module__
                and not any(used is seen for seen in queue)
            ):
                queue.append(used)
    return hasher.hexdigest()


def _own_modules(function: Callable[..., object]) -> Iterator[tuple[str, Path]]:
    """The name and the file of each module of the user's from which a function takes something."""
    for module in {inspect.getmodule(value) for _, value in _used_by(function)}:
        path = getattr(module, "__file__", None)
        if module and path and not is_built_in(module.__name__) and not is_library(Path(path)):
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
