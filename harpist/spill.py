"""Keeps a worker's examples in memory as far as `--memory` allows, and the rest on local disk."""

import math
import os
import pickle
import re
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from harpist.errors import UserError

_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*([kmgt])(i?)b?\s*", re.IGNORECASE)
_AHEAD_BYTES = 1 << 24


class SpillStore:
    def __init__(self, room: float = math.inf) -> None:
        self._room, self._file_size = room, 0

    @staticmethod
    def within(memory: str | None) -> "SpillStore":
        """A quarter of `memory` holds examples. The rest is for those that are on the move."""
        if memory is None:
            return SpillStore()
        if not (size := _SIZE.fullmatch(memory)):
            raise UserError(f"--memory must be a size like 512MB or 4GB, not {memory!r}")
        unit = (1024 if size[3] else 1000) ** ("kmgt".index(size[2].lower()) + 1)
        return SpillStore(float(size[1]) * unit / 4)

    def staging(self) -> "SpillStore":
        """Another, for what is soon dropped. It takes none of a limited memory."""
        return SpillStore(math.inf if self._room == math.inf else 0)

    def space(self, size: int) -> "Space":
        if self._claim(size):
            return Space(np.empty(size, np.uint8))
        self._file_size += size
        return _Spilled(self, self._file_size - size, size)

    def keep(self, value: Any) -> "Stored":
        """Any structure of contiguous arrays, which must not change afterwards."""
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, 5, buffer_callback=buffers.append)
        arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
        edges = np.cumsum([0, *map(len, arrays)]).tolist()
        if not edges[-1]:  # An empty view would keep all that it is a view of in memory.
            return Stored(pickle.loads(outline, buffers=[bytearray()] * len(buffers)), [], 0)
        if self._claim(edges[-1]):
            return Stored(value, [], edges[-1])
        spaces = [self.space(len(array)) for array in arrays]
        for space, array in zip(spaces, arrays, strict=True):
            space.append(array)
        return Stored(outline, spaces, edges[-1])

    def _claim(self, size: int) -> bool:
        fits = size <= self._room
        self._room = self._room - size if fits else 0
        return fits

    @cached_property
    def _file(self) -> int:
        """It has no name, so no exit can leave it behind."""
        with _explained(), tempfile.TemporaryFile(dir=_folder()) as file:
            descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, descriptor)
        return descriptor


class Space:
    """Room for a known number of bytes, filled from its start."""

    def __init__(self, data: np.ndarray) -> None:
        self._data, self._filled = data, 0

    def append(self, array: np.ndarray) -> None:
        self._data[self._filled : self._filled + array.nbytes] = array.view(np.uint8)
        self._filled += array.nbytes

    def read(self) -> np.ndarray:
        return self._data

    def prefetch(self) -> None:
        """Have the system start reading it from the disk."""


class _Spilled(Space):
    def __init__(self, store: SpillStore, start: int, size: int) -> None:
        self._store, self._start, self._size, self._filled = store, start, size, 0

    def append(self, array: np.ndarray) -> None:
        rest = array.view(np.uint8)
        with _explained():
            while len(rest):
                count = os.pwrite(self._store._file, rest.data, self._start + self._filled)
                rest, self._filled = rest[count:], self._filled + count

    def read(self) -> np.ndarray:
        data, done = np.empty(self._size, np.uint8), 0
        while done < self._size:
            count = os.preadv(self._store._file, [data[done:].data], self._start + done)
            if not count:
                raise OSError("the spill file is shorter than what was written to it")
            done += count
        return data

    def prefetch(self) -> None:
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._store._file, self._start, self._size, os.POSIX_FADV_WILLNEED)


class Stored:
    """The value itself, or else its outline and where its arrays lie."""

    def __init__(self, content: Any, spaces: list[Space], size: int) -> None:
        self._content, self.spaces, self.size = content, spaces, size

    def get(self) -> Any:
        if not self.spaces:
            return self._content
        return pickle.loads(self._content, buffers=[space.read() for space in self.spaces])


def read_ahead(items: Sequence[Stored]) -> Iterator[Any]:
    """Each one's value, while the system fetches the next few from the disk."""
    asked = ahead = 0
    for item in items:
        while asked < len(items) and ahead < _AHEAD_BYTES + item.size:
            for space in items[asked].spaces:
                space.prefetch()
            asked, ahead = asked + 1, ahead + items[asked].size
        ahead -= item.size
        yield item.get()


def _folder() -> str | None:
    """Not /tmp unless asked, as that is often held in memory."""
    return os.getenv("TMPDIR") or ("/var/tmp" if os.access("/var/tmp", os.W_OK) else None)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"cannot spill to {_folder() or tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder on a local disk with more room."
        ) from error
