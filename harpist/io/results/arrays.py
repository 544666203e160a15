"""Arrays as .npy files, written a piece at a time."""

from collections.abc import Iterable
from typing import IO

import numpy as np


def write_npy(
    stream: IO[bytes], pieces: Iterable[np.ndarray], shape: tuple[int, ...], dtype: np.dtype
) -> None:
    """Write an array whose rows come in pieces, which must fill the shape exactly."""
    write_npy_header(stream, shape, dtype)
    cells = 0
    for piece in pieces:
        stream.write(np.ascontiguousarray(piece, dtype).reshape(-1).view(np.uint8).data)
        cells += piece.size
    if cells != np.prod(shape):
        raise ValueError(f"{cells:,} cells were written for an array of shape {shape}")


def write_npy_header(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Write what comes before an array's bytes."""
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)


def read_npy(stream: IO[bytes]) -> np.ndarray:
    """Read a whole array."""
    return np.load(stream)
