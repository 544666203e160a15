"""Numba's compile cache, made safe for many workers.

Numba's own has no lock, misses edits to helpers in other files, and fails where the package
is read-only. Ours lies in a per-user folder named by a hash of the kernels' sources.
"""

import fcntl
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

from harpist.folders import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

CACHE_MISS = "harpist:cache_miss"  # A Numba event.

# Without reference counts (`_nrt`), passing an array to a helper costs nothing.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and cannot allocate arrays.

    The numbers and helpers that a nested function closes over are compiled into it.
    """
    constants = [cell.cell_contents for cell in function.__closure__ or ()]
    function.__qualname__ += f"_{_fingerprint(constants)}" * bool(constants)
    dispatcher = numba.njit(**_OPTIONS)(function)
    source = Path(inspect.getfile(function))
    # Loading cached code imports the module of every function in it.
    is_loadable = all(
        c.py_func.__module__ in sys.modules for c in constants if hasattr(c, "py_func")
    )
    if source.is_file() and is_loadable and not numba.config.DISABLE_JIT:
        cache = dispatcher._cache = _LockedCache(function, _folder(source.parent))
        dispatcher.compile = cache.unlocking(dispatcher.compile)
    return dispatcher


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, into each of them."""
    return numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function)


class _LockedCache(FunctionCache):
    """On a miss, one process of a machine compiles while the others wait for its result."""

    _held: IO[bytes] | None = None  # One lock a process, as a kernel may compile another.

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        default, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            super().__init__(function)
        finally:
            numba.config.CACHE_DIR = default
        self._lock_path = folder / "lock"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports all that compiling needs, which takes 0.3 s.
        compiled = self._load_overload(signature, context)
        if compiled is None and _LockedCache._held is None:
            _LockedCache._held = self._lock_path.open("wb")
            with event.trigger_event(CACHE_MISS):
                fcntl.flock(_LockedCache._held, fcntl.LOCK_EX)
            compiled = super().load_overload(signature, context)
        return compiled

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # Numba's own pickles the closure, which differs in every process. Our names tell it.
        return signature, codegen.magic_tuple()

    @staticmethod
    def unlocking(compile: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @global_compiler_lock
        def compile_and_unlock(signature: Any) -> Any:
            outermost = _LockedCache._held is None
            try:
                return compile(signature)
            finally:
                if outermost and _LockedCache._held is not None:
                    _LockedCache._held.close()
                    _LockedCache._held = None

        return compile_and_unlock


def _fingerprint(constants: Iterable[Any]) -> str:
    hasher = hashlib.sha256()
    for constant in constants:
        if function := getattr(constant, "py_func", None):
            constant = function.__qualname__, Path(inspect.getfile(function)).read_bytes()
        hasher.update(repr(constant).encode())
    return hasher.hexdigest()[:16]


@functools.cache
def _folder(package: Path) -> Path:
    """Named by the shared kernel code and by every file of `package`, where helpers may lie."""
    hasher = hashlib.sha256(f"{numba.__version__} {bool(numba.config.BOUNDSCHECK)}".encode())
    for path in sorted({*Path(__file__).parent.glob("*.py"), *package.glob("*.py")}):
        hasher.update(path.read_bytes())
    return cache_folder("kernels", hasher.hexdigest()[:16])
