"""Data in memory goes to the workers through a file, which they read as they would any other."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from harpist.errors import UserError, listing
from harpist.io.data.frame import Frame
from harpist.io.results.checksums import checksum_of
from harpist.runtime.result import Result

Data: TypeAlias = Any  # A path, a list of paths, an array, a frame, a SciPy matrix or a Result.


class Dataset:
    """An input that a session's workers keep, as `session.read` returns it.

    The workers free it once no variable refers to it.
    """

    def __init__(self, name: str, paths: list[str], options: Mapping[str, object]) -> None:
        self.name, self.paths, self.options = name, paths, options  # For the framework.

    def __repr__(self) -> str:
        return f"<Dataset of {listing(self.paths, 3, 4096)}>"


def paths_of(value: Data, stem: str) -> list[str]:
    """An input's paths, after saving it under `stem` if it is in memory."""
    if isinstance(value, Result):
        return [value.path]
    if isinstance(value, Dataset):
        raise UserError("what `session.read` returns is an input only for that session's jobs")
    if isinstance(value, str | os.PathLike):
        return [os.fspath(value)]
    if isinstance(value, list | tuple) and value and isinstance(value[0], str | os.PathLike):
        return [os.fspath(path) for path in value]
    if hasattr(value, "tocsr"):
        from scipy.sparse import save_npz

        save_npz(f"{stem}.npz", value.tocsr(), compressed=False)
        return [f"{stem}.npz"]
    if isinstance(value, Frame | dict) or hasattr(value, "iloc") or hasattr(value, "schema"):
        return [_save_frame(value, f"{stem}.parquet")]
    try:
        array = (
            np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else np.asarray(value)
        )
        np.save(f"{stem}.npy", array.astype(float) if array.dtype.hasobject else array)
    except (TypeError, ValueError) as error:
        raise UserError(f"cannot use a {type(value).__name__} as an input: {error}") from error
    return [f"{stem}.npy"]


def checksums_in(folder: str) -> dict[str, int]:
    """The checksum of each file in a folder, which stands for its data in a run's identity."""
    checksums = {}
    for path in (os.path.join(folder, name) for name in os.listdir(folder)):
        with open(path, "rb") as file:
            checksums[path] = checksum_of(file)["crc32"]
    return checksums


def _save_frame(frame: Data, path: str) -> str:
    """Save any kind of data frame as Parquet. Returns the path."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        if hasattr(frame, "iloc"):
            frame = (frame.to_frame() if frame.ndim == 1 else frame).rename(columns=str)
            table = pa.Table.from_pandas(frame, preserve_index=any(frame.index.names))
        elif isinstance(frame, Frame):
            table = pa.table({name: frame[name] for name in frame})
        else:
            table = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise UserError(f"cannot use the data frame as an input: {error}") from error
    rows = max(1024, (1 << 21) // max(1, table.num_columns))
    pq.write_table(table, path, rows, compression="none", use_dictionary=False)
    return path
