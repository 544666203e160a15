"""Keeps a worker's data in memory up to a limit, and the rest on local disk."""

import math
import mmap
import os
import pickle
import re
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Generic, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from harpist.errors import UserError

__all__ = ["Space", "SpillStore", "Stored", "read_ahead"]

Value = TypeVar("Value")

_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*([kmgt])(i?)b?\s*", re.IGNORECASE)
_AHEAD_BYTES = 1 << 24


class SpillStore:
    """Holds arrays in memory until a limit is reached, and all later ones in a temporary file.

    The file lies in TMPDIR, or else in /var/tmp. It has no name, so no exit leaves it behind.

    Args:
        memory_bytes: How many bytes to hold in memory. By default there is no limit.

    Attributes:
        limit: That number.
    """

    def __init__(self, memory_bytes: float = math.inf) -> None:
        self._free_bytes, self._file_size = memory_bytes, 0
        self._file, self._maps = _SpillFile(), weakref.WeakSet[mmap.mmap]()
        self.limit = memory_bytes

    @staticmethod
    def within(memory: str | None) -> "SpillStore":
        """Make a store for the value of a `--memory` option.

        Args:
            memory: A size such as "512MB" or "4GiB", or None for no limit. The store holds a
                quarter of it, which leaves the rest for data that is being read or sent.

        Returns:
            The store.
        """
        if memory is None:
            return SpillStore()
        if not (size := _SIZE.fullmatch(memory)):
            raise UserError(f"--memory must be a size like 512MB or 4GB, not {memory!r}")
        unit = (1024 if size[3] else 1000) ** ("kmgt".index(size[2].lower()) + 1)
        return SpillStore(float(size[1]) * unit / 4)

    def staging(self) -> "SpillStore":
        """Make a second store for short-lived data, which takes none of this one's memory.

        Returns:
            A store that holds everything on disk, or everything in memory if this has no limit.
        """
        return SpillStore(math.inf if self._free_bytes == math.inf else 0)

    def space(self, size: int) -> "Space":
        """Reserve bytes to be filled piece by piece.

        Args:
            size: The number of bytes.

        Returns:
            The empty space, in memory if it fits and otherwise on disk.
        """
        if self._claim(size):
            return Space(np.empty(size, np.uint8))
        self._file_size += size
        return _Spilled(self._file, self._file_size - size, size)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Make an array to work on, which is mapped from disk if it does not fit in memory.

        Args:
            shape: Its shape.
            dtype: The type of its elements.

        Returns:
            The array. What is touched of a mapped one takes memory until `release`.
        """
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if self._claim(size):
            return np.zeros(shape, dtype)
        file = _SpillFile()
        with _explaining_errors():  # Writing to a map of a full disk would end the process.
            for start in range(0, size, _AHEAD_BYTES):
                os.pwrite(file.descriptor, bytes(min(_AHEAD_BYTES, size - start)), start)
        self._maps.add(mapped := mmap.mmap(file.descriptor, size))
        return np.ndarray(shape, dtype, mapped)

    def release(self) -> None:
        """Give back the memory that the mapped arrays of `zeros` take. They keep their content."""
        for mapped in self._maps or ():
            mapped.madvise(mmap.MADV_DONTNEED)

    def keep(self, value: Value) -> "Stored[Value]":
        """Store a value for later.

        Args:
            value: Anything made of contiguous arrays that can be pickled, such as a tuple of them
                or a CSR array. It must not change afterwards.

        Returns:
            A handle, whose `get` gives the value back.
        """
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
        arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
        edges = np.cumsum([0, *map(len, arrays)]).tolist()
        if not edges[-1]:  # An empty view would keep all that it is a view of in memory.
            return Stored(pickle.loads(pickled, buffers=[bytearray()] * len(buffers)), [], 0)
        if self._claim(edges[-1]):
            return Stored(value, [], edges[-1])
        spaces = [self.space(len(array)) for array in arrays]
        for space, array in zip(spaces, arrays, strict=True):
            space.append(array)
        return Stored(pickled, spaces, edges[-1])

    def _claim(self, size: int) -> bool:
        """Take bytes from the memory limit if they fit. Once some do not, no later ones do."""
        fits = size <= self._free_bytes
        self._free_bytes = self._free_bytes - size if fits else 0
        return fits


class _SpillFile:
    """A temporary file without a name, which is made when it is first used."""

    @cached_property
    def descriptor(self) -> int:
        """The file's descriptor, which is closed when this object is dropped."""
        with _explaining_errors(), tempfile.TemporaryFile(dir=_folder()) as file:
            descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, descriptor)
        return descriptor


class Space:
    """A fixed number of bytes that is filled from its start. `SpillStore.space` makes it."""

    def __init__(self, data: np.ndarray) -> None:
        self._data, self._filled = data, 0

    def append(self, array: np.ndarray) -> None:
        """Copy an array's bytes in, after those that are there.

        Args:
            array: A contiguous one-dimensional array that fits in what is left.
        """
        self._data[self._filled : self._filled + array.nbytes] = array.view(np.uint8)
        self._filled += array.nbytes

    def read(self) -> np.ndarray:
        """Get the content, once the space is full.

        Returns:
            All its bytes as uint8, which `view` turns back into their own type.
        """
        return self._data

    def prefetch(self) -> None:
        """Have the system start reading the content, if it is on disk."""


class _Spilled(Space):
    """A space that lies in a store's file."""

    def __init__(self, file: _SpillFile, start: int, size: int) -> None:
        self._file, self._start, self._size, self._filled = file, start, size, 0

    def append(self, array: np.ndarray) -> None:
        rest = array.view(np.uint8)
        with _explaining_errors():
            while len(rest):
                count = os.pwrite(self._file.descriptor, rest.data, self._start + self._filled)
                rest, self._filled = rest[count:], self._filled + count

    def read(self) -> np.ndarray:
        data, done = np.empty(self._size, np.uint8), 0
        while done < self._size:
            count = os.preadv(self._file.descriptor, [data[done:].data], self._start + done)
            if not count:
                raise OSError("the spill file is shorter than what was written to it")
            done += count
        return data

    def prefetch(self) -> None:
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._file.descriptor, self._start, self._size, os.POSIX_FADV_WILLNEED)


class Stored(Generic[Value]):
    """A handle on a value in a store. `SpillStore.keep` makes it.

    Attributes:
        size: The number of bytes in the value's arrays.
        spaces: Where those arrays lie on disk. It is empty if the value is in memory.
    """

    def __init__(self, content: Value | bytes, spaces: list[Space], size: int) -> None:
        self._content, self.spaces, self.size = content, spaces, size

    def get(self) -> Value:
        """Fetch the value.

        Returns:
            The value itself if it is in memory, and otherwise a copy read from disk.
        """
        if not self.spaces:
            return cast(Value, self._content)
        buffers = [space.read() for space in self.spaces]
        return pickle.loads(cast(bytes, self._content), buffers=buffers)


def read_ahead(items: Sequence[Stored[Value]]) -> Iterator[Value]:
    """Fetch stored values in order, while the system reads the next 16 MiB from disk.

    Args:
        items: Handles from `SpillStore.keep`.

    Yields:
        Each one's value.
    """
    asked = ahead = 0
    for item in items:
        while asked < len(items) and ahead < _AHEAD_BYTES + item.size:
            for space in items[asked].spaces:
                space.prefetch()
            asked, ahead = asked + 1, ahead + items[asked].size
        ahead -= item.size
        yield item.get()


def _folder() -> str | None:
    """Choose the folder for spill files: not /tmp unless asked, as that is often in memory."""
    return os.getenv("TMPDIR") or ("/var/tmp" if os.access("/var/tmp", os.W_OK) else None)


@contextmanager
def _explaining_errors() -> Iterator[None]:
    """Turn a failure to write the spill file into a `UserError` that says what to do."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"cannot spill to {_folder() or tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder on a local disk with more room."
        ) from error
