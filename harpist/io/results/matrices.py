"""Arrays as .npy files and sparse matrices as SciPy's .npz, written and read a piece at a time."""

from __future__ import annotations

import io
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import IO, TYPE_CHECKING
from zipfile import ZipFile, ZipInfo

import numpy as np

from harpist.io.results.checksums import Checksum, joined, summed
from harpist.io.results.entries import FileEntry, returned_shape

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PIECE_ENTRIES = 1 << 18
_SUMS_FOLLOW = 8  # A flag of a zip's member: its CRC and size come after its content.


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
    arrays: Mapping[str, tuple[bytes, Callable[[], Checksum]]],
    shape: tuple[int, int],
    transposed: bool,
) -> None:
    """Write a CSR matrix of this shape so that SciPy's `load_npz` opens it, or its transpose.

    Each of its `arrays` has its first bytes, and a function that adds the rest to the stream.
    """
    with ZipFile(stream, "w") as archive:
        for name, (head, write_rest) in arrays.items():
            archive.filelist.append(member := ZipInfo(f"{name}.npy"))
            member.header_offset, member.flag_bits = stream.tell(), _SUMS_FOLLOW
            stream.write(member.FileHeader(zip64=True) + head)
            checksum = joined(summed(head), write_rest())
            member.CRC = checksum["crc32"]
            size = member.file_size = member.compress_size = checksum["size"]
            stream.write(struct.pack("<4sLQQ", b"PK\x07\x08", member.CRC, size, size))
        layout, shape = (b"csc", shape[::-1]) if transposed else (b"csr", shape)
        for name, value in {"format": layout, "shape": shape, "_is_array": True}.items():
            with archive.open(f"{name}.npy", "w") as small:
                np.save(small, np.array(value))


def read_npz(stream: IO[bytes], entry: FileEntry, rows: np.ndarray | None) -> csr_array:
    """Read the whole matrix or, without holding the rest, the rows at ascending positions."""
    from scipy.sparse import csr_array, load_npz

    if rows is None:
        return load_npz(stream).tocsr()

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
        starts = np.concatenate([[0], (offsets[rows + 1] - offsets[rows]).cumsum()])
        shape = len(rows), returned_shape(entry)[1]
        return csr_array((wanted("data"), wanted("indices"), starts), shape)
