"""Data in memory goes to the workers through a file, which they read as they would any other."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from harpist.errors import UserError, listing
from harpist.io.data.arrow import as_numbers, is_numeric, spelled
from harpist.io.data.foreign import as_arrow, is_frame
from harpist.io.results.checksums import checksum_of
from harpist.io.storage.file import File
from harpist.runtime.result import Result

Data: TypeAlias = Any  # A path, a list of paths, an array, a frame, a SciPy matrix or a Result.

TARGET = "target"  # The column that `y` becomes.
# What reads like a path: one word, or words that end or start as paths do.
_PATH = re.compile(r"\S+|.*(\.\w{1,8}|/\*?)|([~.]*/|\w+://).*")


class KnownPath(str):
    """An input's path, and what is known of it."""

    alias = ""  # What messages call it, if it holds data from memory.
    files: Sequence[File] | None = None  # If a session has listed them, and perhaps read them.

    @staticmethod
    def of(path: str | os.PathLike[str]) -> "KnownPath":
        """The path itself if it is one of these, and else one of which nothing is known."""
        return path if isinstance(path, KnownPath) else KnownPath(os.fspath(path))

    @cached_property
    def crc32(self) -> int:
        """The checksum that stands for data from memory in a run's identity."""
        with open(self, "rb") as file:
            return checksum_of(file)["crc32"]


class Dataset:
    """An input that a session's workers keep, as `session.read` returns it.

    The workers free it once no variable refers to it.
    """

    def __init__(self, name: str, paths: list[KnownPath], options: Mapping[str, object]) -> None:
        self.name, self.paths, self.options = name, paths, options  # For the framework.

    def __repr__(self) -> str:
        return f"<Dataset of {listing([path.alias or path for path in self.paths], 3, 4096)}>"


def is_labelled(value: Data) -> bool:
    """Whether this is a pair `X, y` of rows in memory and their targets."""
    if not isinstance(value, tuple) or len(value) != 2:
        return False
    rows, targets = value
    if isinstance(targets, str | os.PathLike | Dataset | Result) or isinstance(rows, Result):
        return False
    is_table = is_frame(rows) or len(getattr(rows, "shape", ())) == 2
    is_series = is_frame(targets) and not hasattr(targets, "columns")
    return is_table and not isinstance(targets, Mapping) and (is_series or np.ndim(targets) == 1)


def paths_of(value: Data, stem: str, takes_texts: bool = False) -> list[KnownPath]:
    """An input's paths, after saving it under `stem` if it is in memory.

    If it `takes_texts`, a list of strings may be those.
    """
    if isinstance(value, Dataset):
        raise UserError("what `session.read` returns is an input only for that session's jobs")
    if isinstance(value, str | os.PathLike | Result):
        return [KnownPath.of(value.path if isinstance(value, Result) else value)]
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "OU":
        value = {"text": value} if takes_texts else value
    if isinstance(value, list | tuple) and value and isinstance(value[0], str | os.PathLike):
        if not (takes_texts and _are_texts(value)):
            return [*map(KnownPath.of, value)]
        value = {"text": list(value)}
    saved = KnownPath(_save(value, stem))
    saved.alias = f"{os.path.basename(stem).replace('-', ' ')} (in memory)"
    return [saved]


def _are_texts(items: Sequence[Data]) -> bool:
    """Whether a list holds texts: some item reads like no path, and is none."""
    if any(isinstance(item, os.PathLike) for item in items):
        return False
    return any(
        isinstance(item, str) and not _PATH.fullmatch(item) and not os.path.exists(item)
        for item in items
    )


def _save(value: Data, stem: str) -> str:
    """Save data in the format that suits it. Returns the path, as do the functions below."""
    if is_labelled(value):
        return _save_labelled(value[0], value[1], stem)
    if hasattr(value, "tocsr"):
        return _save_sparse(value, stem)
    if is_frame(value):
        return _save_table(as_arrow(value), stem)
    try:
        value = value.astype(float).filled(np.nan) if hasattr(value, "filled") else value
        array = np.asarray(value)
        np.save(f"{stem}.npy", array.astype(float) if array.dtype.hasobject else array)
    except (TypeError, ValueError) as error:
        raise UserError(f"cannot use a {type(value).__name__} as an input: {error}") from error
    return f"{stem}.npy"


def _save_table(table: Data, stem: str) -> str:
    """Save an Arrow table as Parquet."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    for position, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):  # Parquet keeps only those of strings as categories.
            column = spelled(table[position]).dictionary_encode()
            table = table.set_column(position, field.name, column)
    rows = max(1024, (1 << 21) // max(1, table.num_columns))
    pq.write_table(table, f"{stem}.parquet", rows, compression="none", use_dictionary=False)
    return f"{stem}.parquet"


def _save_sparse(matrix: Data, stem: str, **more: Any) -> str:
    """Save a SciPy matrix as SciPy does, with `more` arrays beside it."""
    matrix, names = matrix.tocsr(), ("indptr", "indices", "data", "shape", "format")
    np.savez(f"{stem}.npz", **{name: getattr(matrix, name) for name in names}, **more)
    return f"{stem}.npz"


def _save_labelled(rows: Data, targets: Data, stem: str) -> str:
    """Save rows with their targets in a last column or, if they are sparse, as their labels."""
    if not is_frame(rows) and not hasattr(rows, "tocsr"):
        rows = {f"column_{n}": column for n, column in enumerate(np.asarray(rows).T, 1)}
    table = as_arrow(rows) if is_frame(rows) else rows
    column = as_arrow({TARGET: np.asarray(targets)})[TARGET]
    if len(column) != table.shape[0]:
        raise UserError(f"X has {table.shape[0]:,} rows, but y has {len(column):,}")
    if not is_frame(rows):
        if not is_numeric(column.type):
            raise UserError("with a sparse X, y must hold numbers")
        return _save_sparse(rows, stem, labels=as_numbers(column))
    if TARGET in table.column_names:
        raise UserError(f"X has a column named {TARGET!r}, so rename it or leave out y")
    return _save_table(table.append_column(TARGET, column), stem)
