"""Short texts that change whenever a file or a function does."""

import hashlib
import inspect
import marshal
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType

import numpy as np

from harpist.errors import UserError
from harpist.io.storage.file import File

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


def of_source(function: Callable[..., object]) -> str:
    """A hash of the file that defines a function or, if it has none, of its compiled code."""
    code = inspect.unwrap(function).__code__
    if os.path.isfile(code.co_filename):
        with open(code.co_filename, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    anywhere = code.replace(co_filename="", co_firstlineno=1)
    return hashlib.sha256(marshal.dumps(anywhere, 2)).hexdigest()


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


def used_modules(function: Callable[..., object]) -> list[str]:
    """The names of the modules from which a function takes something."""
    used = (value for _, value in _used_by(inspect.unwrap(function)))
    names = (v.__name__ if inspect.ismodule(v) else getattr(v, "__module__", None) for v in used)
    return sorted({name for name in names if isinstance(name, str)})


def _used_by(value: object) -> Iterator[tuple[str, object]]:
    """A class's attributes, or the globals and the closure of a function."""
    if not inspect.isfunction(value):
        yield from ((name, used) for name, used in vars(value).items() if name != "__firstlineno__")
        return
    names = {name for code in _codes(value.__code__) for name in code.co_names} - {"__file__"}
    yield from (
        (name, value.__globals__[name]) for name in sorted(names & value.__globals__.keys())
    )
    for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is still empty.
            yield name, cell.cell_contents


def _codes(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of all the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)
