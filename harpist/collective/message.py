"""Value value as one small frame and the raw buffers of its large arrays."""

import io
import pickle
import weakref
from typing import NamedTuple

import cloudpickle
import numpy as np

from harpist.collective.combiners import Value

_INLINE_BYTES = 1 << 13  # The bytes of a smaller array ride in the frame.
_RECYCLED_BYTES = 1 << 22
_CACHE_LINE = 64
_spare: list[np.ndarray] = []  # The large buffer that was dropped last.


class Message(NamedTuple):
    """A value ready to send.

    The frame holds the buffers' sizes and the pickled outline of the value. An outline that is
    long goes in the first buffer instead.
    """

    frame: np.ndarray
    buffers: list[np.ndarray]

    @staticmethod
    def of(value: Value) -> "Message":
        """Pack a value. The message shares memory with its arrays."""
        buffers = []

        def keep_inline(buffer: pickle.PickleBuffer) -> bool:
            raw = np.frombuffer(buffer.raw(), np.uint8)
            if len(raw) > _INLINE_BYTES:
                buffers.append(raw)
            return len(raw) <= _INLINE_BYTES

        stream = io.BytesIO()
        _Pickler(stream, protocol=5, buffer_callback=keep_inline).dump(value)
        outline = np.frombuffer(stream.getbuffer(), np.uint8)
        if len(outline) > 8 * _INLINE_BYTES:
            buffers.insert(0, outline)
            outline = outline[:0]
        sizes = np.array([len(buffers), *map(len, buffers)], np.int64)
        return Message(np.concatenate([sizes.view(np.uint8), outline]), buffers)

    @staticmethod
    def awaited(frame: np.ndarray) -> "Message":
        """A message with room for the buffers that this frame announces."""
        count = int(frame[:8].view(np.int64)[0])
        sizes = frame[8 : 8 + 8 * count].view(np.int64).tolist()
        return Message(frame, [allocate(size) for size in sizes])

    @property
    def size(self) -> int:
        """The bytes that travel."""
        return len(self.frame) + sum(map(len, self.buffers))

    def value(self) -> Value:
        """Unpack the value."""
        outline = self.frame[8 + 8 * len(self.buffers) :]
        if len(outline):
            return pickle.loads(outline.data, buffers=self.buffers)
        return pickle.loads(self.buffers[0].data, buffers=self.buffers[1:])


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
        if value is _array:
            return NotImplemented  # By name, without cloudpickle's slow check that this is safe.
        if type(value) is not np.ndarray or value.dtype.hasobject or not value.nbytes:
            return super().reducer_override(value)
        raw = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        dtype = value.dtype.str if value.dtype.kind in "biuf" else value.dtype
        return _array, (pickle.PickleBuffer(raw.data), dtype, value.shape)


def _array(buffer: Value, dtype: np.dtype | str, shape: tuple[int, ...]) -> np.ndarray:
    """A writable array over a buffer that has arrived."""
    array = np.frombuffer(buffer, np.uint8).view(dtype).reshape(shape)
    return array if array.flags.writeable else array.copy()
