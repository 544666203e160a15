"""Picks the reader of an input by its annotation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from functools import partial
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np

from harpist.io.data.rows import Dense, Sparse
from harpist.io.options import TableOptions
from harpist.io.storage.file import File
from harpist.runtime.inputs.chunks import Chunks
from harpist.runtime.job.job import Job
from harpist.runtime.plugins.options import Option, options_of
from harpist.runtime.result import Result, load

# Another worker costs a fraction of a second to start. Data held in memory is usually gone
# over many times, so far less of it repays that than of data that is streamed.
_HELD_BYTES, _STREAMED_BYTES = 1 << 19, 1 << 24


@dataclass(frozen=True)
class Reader:
    """How one kind of input is read, and the options that this adds to a plugin."""

    read: Callable[..., object]  # (job, files, **options)
    options: Sequence[Option]
    bytes_per_worker: int
    takes_result: bool = False  # It gets a result's folder, not the files in it.
    gives_rows: bool = False  # Whether it gives `Dense` or `Sparse` rows, or chunks of them.

    def has(self, name: str) -> bool:
        """Whether it has an option of this name."""
        return any(option.name == name for option in self.options)


def reader_for(annotation: Any, dtype: str | None = None) -> Reader | None:
    """The reader for a parameter's annotation, or None if that names no kind of input."""
    if annotation is Result:
        return Reader(_read_result, (), _STREAMED_BYTES, takes_result=True)
    is_streamed = get_origin(annotation) is Chunks
    kind = get_args(annotation)[0] if is_streamed else annotation
    if get_origin(kind) is Annotated:  # As in Chunks[Annotated[Dense, np.float32]].
        kind, dtype = get_args(kind)[0], dtype_among(get_args(kind)[1:]) or dtype
    size = _STREAMED_BYTES if is_streamed else _HELD_BYTES
    if (kinds := set(get_args(kind) or [kind])) <= {Dense, Sparse} and get_origin(kind) is not list:
        read = partial(_read_table, kinds, is_streamed, dtype or "float64")
        return Reader(read, options_of(TableOptions), size, gives_rows=True)
    method = getattr(kind, "stream" if is_streamed else "read", None)
    if not (isinstance(kind, type) and method):
        return None
    size, group = getattr(kind, "_bytes_per_worker", size), get_type_hints(method).get("options")
    if isinstance(group, type) and is_dataclass(group):  # It takes all its options as one.
        return Reader(lambda *both, **rest: method(*both, group(**rest)), options_of(group), size)
    return Reader(method, options_of(method), size)


def dtype_among(extras: Sequence[object]) -> str | None:
    """The name of a NumPy type that stands among an annotation's extras."""
    kinds = (extra.type if isinstance(extra, np.dtype) else extra for extra in extras)
    names = (k.__name__ for k in kinds if isinstance(k, type) and issubclass(k, np.generic))
    return next(names, None)


def _read_result(job: Job, files: list[File]) -> Result:
    """Open an earlier result."""
    result = load(files[0].path)
    result.maps_arrays = True
    return result


def _read_table(
    kinds: set[type], is_streamed: bool, dtype: str, job: Job, files: list[File], **options: Any
) -> object:
    """Open a table as one of the `kinds` of rows, to stream it or to hold it."""
    from harpist.runtime.inputs.tables import open_table  # A launcher must not import kernels.

    chunks = open_table(job, files, TableOptions(**options), kinds, dtype)
    return chunks if is_streamed else chunks.whole()
