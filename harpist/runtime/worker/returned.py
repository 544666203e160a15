"""Checks what a plugin returned, and puts each value in a form that can be written."""

import numbers
import re
from collections.abc import Iterator, Mapping

import numpy as np

from harpist.collective import Table
from harpist.collective.combiners import Value
from harpist.errors import JobError
from harpist.io.data.frame import Frame
from harpist.runtime.job.job import Job
from harpist.runtime.job.sameness import is_sharded, require_same

_NAME = re.compile(r"[^\W_][\w .@+-]{0,99}")


def agreed_values(job: Job, returned: object) -> dict[str, Value]:
    """The values to save, in the master's order. Other workers may have only the sharded ones."""
    if returned is not None and not isinstance(returned, Mapping):
        raise JobError(f"a plugin returns a dict or nothing, not a {type(returned).__name__}")
    values = {name: _normal(value) for name, value in (returned or {}).items()}
    has_result = job.allgather(returned is not None)
    if job.size == 1 or any(has_result[1:]):
        require_same(job, values, "the plugin's result")
    else:  # The master speaks for all, as it may after `job.reduce`.
        empty = job.broadcast({k: _emptied(k, v) for k, v in values.items() if is_sharded(v)})
        values = values if job.rank == 0 else empty
    return {name: values[name] for name in job.broadcast(list(values)) if name in values}


def file_stem(key: object, value: Value) -> str:
    """The name under which a value is saved. A table's key may end in `.csv`, which is dropped."""
    if not isinstance(key, str) or not _NAME.fullmatch(key):
        raise JobError(f"the result's key {key!r} cannot name a file: use letters, digits and _")
    return key.removesuffix(".csv") if isinstance(value, Frame | Table) else key


def _normal(value: Value) -> Value:
    """Python numbers for NumPy's, frames for pandas', and arrays for lists of numbers."""
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(float), np.nan) if np.ma.is_masked(value) else value.data
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        return value.item()
    if hasattr(value, "iloc"):
        table = value.to_frame() if value.ndim == 1 else value
        is_counted = table.index.name is None and table.index.dtype.kind == "i"
        table = table.reset_index(drop=is_counted)
        return Frame({name: table[name].to_numpy() for name in table})
    is_listed = isinstance(value, list | tuple) and len(value) > 0
    if is_listed and all(isinstance(item, numbers.Real) for item in value):
        return np.asarray(value)
    return value


def _emptied(name: str, shard: Value) -> Value:
    """A shard of the same kind without rows, for the workers that returned nothing."""
    if isinstance(shard, Iterator):
        raise JobError(f"the result {name!r} is an iterator, so every worker must return one")
    return Table() if isinstance(shard, Table) else shard[:0]
