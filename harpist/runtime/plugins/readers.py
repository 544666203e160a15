"""Picks the reader of an input by its annotation."""

from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from functools import partial
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from harpist.io.data.rows import Dense, Sparse
from harpist.io.options import TableOptions
from harpist.io.storage.file import File
from harpist.runtime.inputs.chunks import Chunks
from harpist.runtime.job.job import Job
from harpist.runtime.plugins.options import Option, OptionValue, dtype_among, options_of
from harpist.runtime.result import Result, load

# Another worker costs a fraction of a second to start. Data held in memory is usually gone
# over many times, so far less of it repays that than of data that is streamed.
_HELD_BYTES, _STREAMED_BYTES = 1 << 19, 1 << 24


@dataclass(frozen=True)
class Reader:
    """How one kind of input is read, and the options that this adds to a plugin."""

    read: Callable[..., object]  # (job, files, **options)
    options: list[Option] = field(default_factory=list)
    bytes_per_worker: int = _HELD_BYTES
    takes_result: bool = False  # It gets a result's folder, not the files in it.
    gives_rows: bool = False  # Whether it gives `Dense` or `Sparse` rows, or chunks of them.


def reader_for(annotation: Any, dtype: str = "float64") -> Reader | None:
    """The reader for a parameter's annotation, or None if that names no kind of input."""
    if annotation is Result:
        return Reader(_read_result, bytes_per_worker=_STREAMED_BYTES, takes_result=True)
    is_streamed = get_origin(annotation) is Chunks
    kind = get_args(annotation)[0] if is_streamed else annotation
    if get_origin(kind) is Annotated:  # As in Chunks[Annotated[Dense, np.float32]].
        kind, dtype = get_args(kind)[0], dtype_among(get_args(kind)[1:]) or dtype
    size = _STREAMED_BYTES if is_streamed else _HELD_BYTES
    if (kinds := set(get_args(kind) or [kind])) <= {Dense, Sparse} and get_origin(kind) is not list:
        read = partial(_read_table, kinds, is_streamed, dtype)
        return Reader(read, options_of(TableOptions), size, gives_rows=True)
    method = getattr(kind, "stream" if is_streamed else "read", None)
    if isinstance(kind, type) and method:
        size = getattr(kind, "_bytes_per_worker", size)
        group = get_type_hints(method).get("options")
        if isinstance(group, type) and is_dataclass(group):
            return Reader(partial(_read_with_group, method, group), options_of(group), size)
        return Reader(method, options_of(method), size)
    return None


def _read_with_group(
    method: Callable[..., object], group: type, job: Job, files: list[File], **options: OptionValue
) -> object:
    """Call a class's reading method, which takes all its options as one dataclass."""
    return method(job, files, group(**options))


def _read_result(job: Job, files: list[File]) -> Result:
    """Open an earlier result."""
    result = load(files[0].path)
    result.maps_arrays = True
    return result


def _read_table(
    kinds: set[type],
    is_streamed: bool,
    dtype: str,
    job: Job,
    files: list[File],
    **options: OptionValue,
) -> object:
    """Open a table as one of the `kinds` of rows, to stream it or to hold it."""
    from harpist.runtime.inputs.tables import (
        open_table,  # It imports kernels, which a launcher must not.
    )

    chunks = open_table(job, files, TableOptions(**options), kinds, dtype)
    return chunks if is_streamed else chunks.whole()
