"""Arrays as .npy files and sparse matrices as SciPy's .npz, written and read a piece at a time."""

from __future__ import annotations

import io
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING

import numpy as np

from harpist.io.results.entries import FileEntry, returned_shape

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PIECE_ENTRIES = 1 << 18


def npy_header(shape: tuple[int, ...], dtype: np.dtype) -> bytes:
    """What comes before an array's bytes."""
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


def bytes_of(array: np.ndarray) -> np.ndarray:
    """An array's cells as its file has them."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def write_npz(
    stream: IO[bytes],
    pieces: Iterable[csr_array],
    width: int,
    dtype: np.dtype,
    transposed: bool = False,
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
                member.write(npy_header((rows + 1 if name == "indptr" else entries,), types[name]))
                spool.seek(0)
                shutil.copyfileobj(spool, member, 1 << 20)
        layout, shape = (b"csc", (width, rows)) if transposed else (b"csr", (rows, width))
        for name, value in {"format": layout, "shape": shape, "_is_array": True}.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.array(value))


def read_npz(stream: IO[bytes]) -> csr_array:
    """Read a whole matrix."""
    from scipy.sparse import load_npz

    return load_npz(stream).tocsr()


def take_from_npz(stream: IO[bytes], entry: FileEntry, rows: np.ndarray) -> csr_array:
    """Read the rows at these ascending positions, without holding the others."""
    from zipfile import ZipFile

    from scipy.sparse import csr_array

    def pieces(name: str) -> Iterator[np.ndarray]:
        with archive.open(f"{name}.npy") as member:
            np.lib.format.read_magic(member)
            dtype = np.lib.format.read_array_header_1_0(member)[2]
            yield np.empty(0, dtype)
            while piece := member.read(_PIECE_ENTRIES * dtype.itemsize):
                yield np.frombuffer(piece, dtype)

    def wanted(name: str) -> np.ndarray:
        kept, seen = [], 0
        for piece in pieces(name):
            first, last = np.searchsorted(offsets, [seen, seen + len(piece)], side="right") - 1
            sizes = np.diff(offsets[first + 1 : last + 1], prepend=seen, append=seen + len(piece))
            kept.append(piece[is_wanted[first : last + 1].repeat(sizes)])
            seen += len(piece)
        return np.concatenate(kept)

    with ZipFile(stream) as archive:
        offsets = np.concatenate(list(pieces("indptr")))
        is_wanted = np.zeros(len(offsets), bool)
        is_wanted[rows] = True
        starts = np.concatenate([[0], np.diff(offsets)[rows].cumsum()])
        return csr_array(
            (wanted("data"), wanted("indices"), starts), (len(rows), returned_shape(entry)[1])
        )
