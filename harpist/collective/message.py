"""A value as one small frame and the raw buffers of its large arrays."""

import io
import pickle
import struct
import weakref
from typing import NamedTuple

import cloudpickle
import numpy as np

from harpist.collective.combiners import Value

_INLINE_BYTES = 1 << 13  # The bytes of a smaller array ride in the frame.
SHORT_FRAME_BYTES = 9 * _INLINE_BYTES  # Only a frame that lists very many buffers is longer.
_RECYCLED_BYTES = 1 << 22
_CACHE_LINE = 64
_spare: list[np.ndarray] = []  # The large buffer that was dropped last.

# A frame starts with its form and its number of buffers.
_START = struct.Struct("ii")
_PICKLED, _PICKLED_IN_BUFFER, _ARRAYS = range(3)
_ARRAYS_START = _START.pack(_ARRAYS, 0)
_CODES = {np.dtype(code): code for code in "?bBhHiIlLfd"}


class Message(NamedTuple):
    """A value ready to send.

    The frame holds the buffers' sizes and the pickled outline of the value. An outline that is
    long goes in the first buffer instead.
    """

    frame: bytes | bytearray | memoryview
    buffers: list[np.ndarray]

    @staticmethod
    def of(value: Value) -> "Message":
        """Pack a value. The message shares memory with its arrays."""
        if type(value) is tuple and len(value) <= 4 and (items := _as_plain_items(value)):
            return Message(_ARRAYS_START + pickle.dumps(items, 5), [])
        buffers = []

        def keep_inline(buffer: pickle.PickleBuffer) -> bool:
            raw = buffer.raw()
            if len(raw) > _INLINE_BYTES:
                buffers.append(np.frombuffer(raw, np.uint8))
            return len(raw) <= _INLINE_BYTES

        stream = io.BytesIO()
        _Pickler(stream, protocol=5, buffer_callback=keep_inline).dump(value)
        form, outline = _PICKLED, stream.getvalue()
        if len(outline) > 8 * _INLINE_BYTES:
            buffers.insert(0, np.frombuffer(outline, np.uint8))
            form, outline = _PICKLED_IN_BUFFER, b""
        start = struct.pack(f"ii{len(buffers)}q", form, len(buffers), *map(len, buffers))
        return Message(start + outline, buffers)

    @staticmethod
    def awaited(frame: bytearray) -> "Message":
        """A message with room for the buffers that this frame announces."""
        if not (count := _START.unpack_from(frame)[1]):
            return Message(frame, [])
        return Message(frame, [*map(allocate, struct.unpack_from(f"{count}q", frame, _START.size))])

    @property
    def size(self) -> int:
        """The bytes that travel."""
        return len(self.frame) + sum(map(len, self.buffers))

    @property
    def packed_size(self) -> int:
        """The bytes that `pack_into` takes."""
        return sum(_padded(len(part)) for part in (self.frame, *self.buffers))

    def pack_into(self, room: np.ndarray) -> None:
        """Copy the frame and the buffers one after another, each to the start of a cache line."""
        for part in (np.frombuffer(self.frame, np.uint8), *self.buffers):
            room[: len(part)], room = part, room[_padded(len(part)) :]

    @staticmethod
    def within(room: np.ndarray, frame_size: int) -> "Message":
        """The message that was packed into these bytes. It shares their memory."""
        frame, start, buffers = room[:frame_size].data, _padded(frame_size), []
        for size in struct.unpack_from(f"{_START.unpack_from(frame)[1]}q", frame, _START.size):
            buffers.append(room[start : start + size])
            start += _padded(size)
        return Message(frame, buffers)

    def value(self) -> Value:
        """Unpack the value. It shares no memory with the frame."""
        frame, buffers = self
        form, count = _START.unpack_from(frame)
        if form == _PICKLED_IN_BUFFER:
            return pickle.loads(buffers[0].data, buffers=buffers[1:])
        value = pickle.loads(memoryview(frame)[_START.size + 8 * count :], buffers=buffers)
        if form == _ARRAYS:
            return tuple([np.ndarray(*item) if type(item) is tuple else item for item in value])
        return value


def _padded(size: int) -> int:
    """A number of bytes, rounded up to whole cache lines."""
    return size + -size % _CACHE_LINE


def _as_plain_items(values: tuple[Value, ...]) -> list[Value] | None:
    """Whole numbers as they are, and small arrays as shape, type and bytes. None for others.

    These are what rotation sends, and Python's own types pickle several times as fast.
    """
    items: list[Value] = []
    for value in values:
        if type(value) is np.ndarray and value.nbytes <= _INLINE_BYTES and value.dtype in _CODES:
            items.append((value.shape, _CODES[value.dtype], bytearray(value.tobytes())))
        elif type(value) is int and -(2**63) <= value < 2**63:
            items.append(value)
        else:
            return None
    return items


def allocate(size: int) -> np.ndarray:
    """Uninitialised bytes that start on a cache line.

    Fresh pages cost about as much as the transfer that fills them, so a loop of collectives
    gets back the memory of the result that it dropped last.
    """
    needed = size + _CACHE_LINE
    spare = _spare.pop() if _spare and size >= _RECYCLED_BYTES else None
    if spare is None or not needed <= len(spare) <= 1.25 * needed:
        del spare  # Free it first.
        spare = np.empty(needed, np.uint8)
    skip = -spare.ctypes.data % _CACHE_LINE
    lease = np.frombuffer(spare[skip : skip + size].data, np.uint8)  # Views keep this one alive.
    if size >= _RECYCLED_BYTES:
        weakref.finalize(lease, _spare.__setitem__, slice(None), [spare])
    return lease


class _Pickler(cloudpickle.Pickler):
    """Hands over every array as a raw buffer, whatever its strides or flags."""

    def reducer_override(self, value: Value) -> Value:
        """Pickle a plain array as its bytes, type and shape."""
        if value is _array or _is_own_class(value):
            return NotImplemented  # By name, without cloudpickle's slow check that this is safe.
        if type(value) is not np.ndarray or value.dtype.hasobject or not value.nbytes:
            return super().reducer_override(value)
        raw = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        dtype = value.dtype.str if value.dtype.kind in "biuf" else value.dtype
        return _array, (pickle.PickleBuffer(raw.data), dtype, value.shape)


def _is_own_class(value: Value) -> bool:
    """Whether a value is a class of this package, which every worker can import."""
    return type(value) is type and value.__module__.startswith("harpist.")


def _array(buffer: Value, dtype: np.dtype | str, shape: tuple[int, ...]) -> np.ndarray:
    """A writable array over a buffer that has arrived."""
    array = np.frombuffer(buffer, np.uint8).view(dtype).reshape(shape)
    return array if array.flags.writeable else array.copy()
