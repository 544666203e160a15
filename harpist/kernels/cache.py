"""Numba's compile cache, made safe for many workers and against damage.

Numba's own has no lock and no checksums, misses edits to helpers in other files, and fails where
it cannot write. Ours lies in a per-user folder named by a hash of the kernels' sources. A damaged
file is compiled and written again, and a cache that cannot be written is done without.
"""

import fcntl
import functools
import hashlib
import inspect
import logging
import pickle
import sys
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import numba
from numba.core import event
from numba.core.base import BaseContext
from numba.core.caching import (
    CompileResultCacheImpl,
    FunctionCache,
    IndexDataCacheFile,
    UserProvidedCacheLocator,
)
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.typing import Signature

from harpist.errors import UserError
from harpist.folders import cache_folder
from harpist.registry import is_built_in

Function = TypeVar("Function", bound=Callable[..., object])

CACHE_MISS = "harpist:cache_miss"  # A Numba event.
_CHECKSUM_BYTES = 32

# Without reference counts (`_nrt`), passing an array to a helper costs nothing.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code for later runs.

    A kernel releases the GIL and cannot allocate arrays. The numbers and helpers that a nested
    function closes over are compiled into it.

    Args:
        function: A function in the subset of Python that Numba compiles.

    Returns:
        A function with the same parameters, which is compiled when it is first called.
    """
    constants = [cell.cell_contents for cell in function.__closure__ or ()]
    function.__qualname__ += f"_{_fingerprint(constants)}" * bool(constants)
    dispatcher = numba.njit(**_OPTIONS)(function)
    if is_built_in(function.__module__ or ""):
        # Numba would search every package for extensions, which ours need only to be compiled.
        dispatcher._compilation_chain_init_hook = lambda: None  # noqa: SLF001
    source = Path(inspect.getfile(function))
    # Loading cached code imports the module of every function in it.
    is_loadable = all(
        c.py_func.__module__ in sys.modules for c in constants if hasattr(c, "py_func")
    )
    if source.is_file() and is_loadable and not numba.config.DISABLE_JIT:
        _attach_cache(dispatcher, source.parent)
    return dispatcher


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It is inlined into each of them.

    Args:
        function: A function in the subset of Python that Numba compiles.

    Returns:
        A function that kernels and other helpers can call, but Python cannot.
    """
    return numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function)


class _CheckedFiles(IndexDataCacheFile):
    """One kernel's index and data files, each after a checksum. A damaged one counts as absent."""

    def load(self, key: Hashable) -> object:
        # A rebuilt index reuses the names of data files, so each file says whose code it holds.
        saved_key, data = super().load(key) or (None, None)
        return data if saved_key == key else None

    def save(self, key: Hashable, data: object) -> None:
        super().save(key, (key, data))

    def _load_index(self) -> dict[Hashable, str]:
        stamp, names = self._load_data(self._index_name) or (None, {})
        return names if stamp == self._source_stamp else {}

    def _save_index(self, names: dict[Hashable, str]) -> None:
        self._save_data(self._index_name, (self._source_stamp, names))

    def _load_data(self, name: str) -> Any:
        try:
            content = Path(self._data_path(name)).read_bytes()
            checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            return pickle.loads(pickled) if checksum == _checksum(name, pickled) else None
        except Exception:  # Even a whole pickle can raise anything, if a class in it has gone.
            return None

    def _save_data(self, name: str, data: object) -> None:
        pickled = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(_checksum(name, pickled) + pickled)


class _OnlyInOurFolder(CompileResultCacheImpl):
    """Stops Numba from falling back on `__pycache__`, where edits to helpers go unnoticed."""

    _locator_classes = (UserProvidedCacheLocator,)


class _LockedCache(FunctionCache):
    """One kernel's cache. On a miss, one process compiles while the others wait for its result."""

    _impl_class = _OnlyInOurFolder
    _held: IO[bytes] | None = None  # One lock a process, as a kernel may compile another.
    _has_failed = False  # Whether this process has found that the cache cannot be written.

    def __init__(self, function: Callable[..., object], folder: Path) -> None:
        default, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            super().__init__(function)
        finally:
            numba.config.CACHE_DIR = default
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)
        self._folder, self._lock_path = folder, folder / f"{self._impl.filename_base}.lock"

    def load_overload(self, signature: Signature, context: BaseContext) -> CompileResult | None:
        # Numba's own method first imports all that compiling needs, which takes 0.3 s.
        compiled = self._load_overload(signature, context)
        # After a failure, waiting is no use: the process that holds the lock cannot save either.
        if compiled is None and _LockedCache._held is None and not _LockedCache._has_failed:
            # Without a lock, each process compiles for itself.
            with event.trigger_event(CACHE_MISS), suppress(OSError):
                _LockedCache._held = self._lock_path.open("wb")
                fcntl.flock(_LockedCache._held, fcntl.LOCK_EX)
            compiled = super().load_overload(signature, context)
        return compiled

    def save_overload(self, signature: Signature, compiled: CompileResult) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            self.report_failure(f"cannot write to {self._folder}: {error.strerror}")

    def _index_key(self, signature: Signature, codegen: Codegen) -> Hashable:
        # Numba's own pickles the closure, which differs in every process. Our names tell it.
        return signature, codegen.magic_tuple()

    @staticmethod
    def report_failure(reason: str) -> None:
        """Tell the user, once a process, why compiled kernels are not being kept."""
        if not _LockedCache._has_failed:
            _LockedCache._has_failed = True
            logging.getLogger(__name__).warning(
                "Compiled kernels are not being saved, so the next run compiles them again (%s).",
                reason,
            )

    @staticmethod
    def unlocking(compile: Callable[[Signature], object]) -> Callable[[Signature], object]:
        """Wrap a dispatcher's `compile`, so that it releases the lock that a miss has taken."""

        @global_compiler_lock
        def compile_and_unlock(signature: Signature) -> object:
            outermost = _LockedCache._held is None
            try:
                return compile(signature)
            finally:
                if outermost and _LockedCache._held is not None:
                    _LockedCache._held.close()
                    _LockedCache._held = None

        return compile_and_unlock


def _attach_cache(dispatcher: Dispatcher, package: Path) -> None:
    """Give a kernel its cache, or leave it without one if no folder can be made for it."""
    try:
        folder = _folder(package)
        cache = _LockedCache(dispatcher.py_func, folder)
    except (UserError, OSError) as error:
        _LockedCache.report_failure(str(error))
    except RuntimeError:  # Numba found its own subfolder unusable.
        _LockedCache.report_failure(f"cannot write to {folder}")
    else:
        dispatcher._cache = cache  # noqa: SLF001  Numba has no public way to set it.
        dispatcher.compile = cache.unlocking(dispatcher.compile)


def _checksum(name: str, content: bytes) -> bytes:
    """Hash a file's name and content, so that another file's content fails the check too."""
    return hashlib.sha256(name.encode() + content).digest()


def _fingerprint(constants: Iterable[object]) -> str:
    """Hash the numbers and helpers that a kernel closes over."""
    hasher = hashlib.sha256()
    for constant in constants:
        if function := getattr(constant, "py_func", None):
            constant = function.__qualname__, Path(inspect.getfile(function)).read_bytes()
        hasher.update(repr(constant).encode())
    return hasher.hexdigest()[:16]


@functools.cache
def _folder(package: Path) -> Path:
    """Return the cache folder for a package, named by its sources and the shared kernel code."""
    hasher = hashlib.sha256(f"{numba.__version__} {bool(numba.config.BOUNDSCHECK)}".encode())
    for path in sorted({*Path(__file__).parent.glob("*.py"), *package.glob("*.py")}):
        hasher.update(path.read_bytes())
    return cache_folder("kernels", hasher.hexdigest()[:16])
