"""Writes the binary formats from pieces, holding one piece at a time."""

import shutil
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from typing import IO, Any

import numpy as np

from harpist.io.data.frame import Frame

ORDER_COLUMN = "_order"  # In Parquet parts: where each row belongs in the whole.


def write_npy(
    stream: IO[bytes], pieces: Iterable[np.ndarray], shape: tuple[int, ...], dtype: np.dtype
) -> None:
    _write_npy_header(stream, shape, dtype)
    for piece in pieces:
        stream.write(np.ascontiguousarray(piece, dtype).reshape(-1).view(np.uint8).data)


def write_npz(
    stream: IO[bytes], pieces: Iterable[Any], width: int, dtype: np.dtype, transposed: bool = False
) -> None:
    """CSR pieces as one matrix that SciPy's `load_npz` opens, or as its transpose."""
    from zipfile import ZipFile

    index = np.dtype(np.int32 if width < 2**31 else np.int64)
    types = {"indptr": np.dtype(np.int64), "indices": index, "data": dtype}
    with ExitStack() as stack, ZipFile(stream, "w") as archive:
        # An archive takes one member at a time, and a piece has some of each.
        spools = {name: stack.enter_context(tempfile.TemporaryFile()) for name in types}
        spools["indptr"].write(bytes(8))
        rows = entries = 0
        for piece in pieces:
            arrays = piece.indptr[1:].astype(np.int64) + entries, piece.indices, piece.data
            for name, array in zip(types, arrays, strict=True):
                spools[name].write(array.astype(types[name], copy=False).data)
            rows, entries = rows + piece.shape[0], entries + piece.nnz
        for name, spool in spools.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_npy_header(member, (rows + 1 if name == "indptr" else entries,), types[name])
                spool.seek(0)
                shutil.copyfileobj(spool, member, 1 << 20)
        layout, shape = (b"csc", (width, rows)) if transposed else (b"csr", (rows, width))
        for name, value in {"format": layout, "shape": shape, "_is_array": True}.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.array(value))


def write_parquet(stream: IO[bytes], frames: Iterable[Frame]) -> None:
    """There must be a frame, and all must have the same types."""
    import pyarrow.parquet as pq

    tables = map(_as_arrow, frames)
    first = next(tables)
    with pq.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _as_arrow(frame: Frame) -> Any:
    import pyarrow as pa

    columns = {name: frame[name] for name in frame}
    if frame.order is not None:
        columns[ORDER_COLUMN] = frame.order
    arrays = [
        pa.array(c, pa.large_string() if c.dtype.hasobject else None) for c in columns.values()
    ]
    return pa.table(arrays, names=list(columns))


def _write_npy_header(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
