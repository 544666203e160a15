"""Moves values between workers. The only file that imports mpi4py, which starts MPI."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
from mpi4py import MPI

from harpist.clock import Clock
from harpist.collective.combiners import Value
from harpist.collective.message import Message, allocate

Communicator = MPI.Comm

PIECE_BYTES = (1 << 30) - 64  # Older MPI libraries count in 32 bits.
EXCHANGE, ROTATION, MAIL, _ALARM = 0, 2, 4, 6  # Tags: for a frame, and the next for its buffers.

_OPERATIONS = {"sum": MPI.SUM, "min": MPI.MIN, "max": MPI.MAX}
_SPIN_SECONDS = 0.02  # A longer wait sleeps between polls and leaves the core to others.
_NAP_SECONDS = 0.0002
_BACKGROUND_SECONDS = 0.004
_ALARM_SECONDS = 0.5


def library() -> str:
    """The name and version of the MPI library that is loaded."""
    return " ".join(MPI.Get_library_version().splitlines()[0].split(",")[0].split())


def wait_until(done: Callable[[], bool]) -> None:
    """Poll `done`: at once at first, and later with sleeps that leave the core to others."""
    sleep_from = time.perf_counter() + _SPIN_SECONDS
    while not done():
        if time.perf_counter() < sleep_from:
            os.sched_yield()
        else:
            time.sleep(_NAP_SECONDS)


class Transfer:
    """Values on their way to and from other workers. It moves only while it is polled."""

    def __init__(
        self, comm: MPI.Comm, outgoing: Mapping[int, Message], sources: Iterable[int], tag: int
    ) -> None:
        self._comm, self._tag = comm, tag
        self._unheard = list(sources)
        self._incoming: dict[int, Message] = {}
        self._requests = []  # Each keeps its buffer alive.
        for rank, message in outgoing.items():
            self._requests.append(comm.Isend(message.frame, rank, tag))
            self._requests += [comm.Isend(p, rank, tag + 1) for p in _pieces(*message.buffers)]

    def poll(self) -> bool:
        """Let it progress, and return whether it is complete."""
        self._unheard = [rank for rank in self._unheard if not self._hear(rank)]
        if MPI.Request.Testall(self._requests):
            self._requests.clear()
        return not self._requests and not self._unheard

    def wait(self) -> dict[int, Value]:
        """Wait for its end, and return what arrived, by the sender's rank."""
        wait_until(self.poll)
        incoming, self._incoming = self._incoming, {}
        return {rank: message.value() for rank, message in incoming.items()}

    def _hear(self, rank: int) -> bool:
        """Start receiving a rank's message, if its frame is here. Returns whether it was."""
        status = MPI.Status()
        if not self._comm.Iprobe(rank, self._tag, status):
            return False
        frame = np.empty(status.Get_count(MPI.BYTE), np.uint8)
        self._comm.Recv(frame, rank, self._tag)
        message = self._incoming[rank] = Message.awaited(frame)
        for piece in _pieces(*message.buffers):
            self._requests.append(self._comm.Irecv(piece, rank, self._tag + 1))
        return True


class Sum:
    """A small allreduce that is under way."""

    def __init__(self, comm: MPI.Comm, array: np.ndarray) -> None:
        self._sent, self._total = array, np.empty_like(array)
        self.is_done = comm.Iallreduce(array, self._total).Test

    def wait(self) -> np.ndarray:
        """Wait for the total, and return it."""
        wait_until(self.is_done)
        return self._total


class _BackgroundPoller:
    """A thread that polls a transfer now and then, and sleeps when there is none."""

    def __init__(self) -> None:
        self._transfer: Transfer | None = None
        self._polling, self._needed = threading.Lock(), threading.Event()
        threading.Thread(target=self._work, daemon=True).start()

    @contextmanager
    def polling(self, transfer: Transfer) -> Iterator[None]:
        """Poll this transfer in the background while the block runs."""
        self._transfer = transfer
        self._needed.set()
        try:
            yield
        finally:
            with self._polling:
                self._transfer = None

    def _work(self) -> None:
        """The thread's loop."""
        while self._needed.wait():
            time.sleep(_BACKGROUND_SECONDS)
            with self._polling:
                self._needed.clear()
                if self._transfer and not self._transfer.poll():
                    self._needed.set()


_background_poller = functools.cache(_BackgroundPoller)


class Transport:
    """A private copy of a communicator, so that our messages never meet the user's."""

    def __init__(self, comm: MPI.Comm | None = None) -> None:
        self.comm = MPI.COMM_WORLD if comm is None else comm
        self.rank, self.size = self.comm.Get_rank(), self.comm.Get_size()
        self.clock = Clock()
        self._comm, request = self.comm.Idup()
        wait_until(request.Test)

    @staticmethod
    def alone() -> "Transport":
        """A transport whose only worker is this process."""
        return Transport(MPI.COMM_SELF)

    def close(self) -> None:
        """Free the private communicator."""
        self._comm.Free()

    def allgather_integers(self, integers: Iterable[int]) -> np.ndarray:
        """Everyone's integers, a row a worker. Its wait does not hog a core."""
        mine = np.array(integers, np.int64)
        everyone = np.empty((self.size, len(mine)), np.int64)
        wait_until(self._comm.Iallgather(mine, everyone).Test)
        return everyone

    def allgather(self, value: Value) -> list[Value]:
        """Every worker's value. This worker's own is not copied."""
        if self.size == 1:
            return [value]
        message = Message.of(value)
        sizes, buffers = self.allgather_integers([len(message.frame), len(message.buffers)]).T
        self.clock.sent(message.size * (self.size - 1))
        if buffers.any():
            others = [rank for rank in range(self.size) if rank != self.rank]
            values = Transfer(self._comm, dict.fromkeys(others, message), others, EXCHANGE).wait()
            return [values.get(rank, value) for rank in range(self.size)]
        frames = np.empty(sizes.sum(), np.uint8)
        wait_until(self._comm.Iallgatherv(message.frame, (frames, sizes.tolist())).Test)
        return [
            value if rank == self.rank else Message(frame, []).value()
            for rank, frame in enumerate(np.split(frames, sizes.cumsum()[:-1]))
        ]

    def broadcast(self, value: Value, root: int) -> Value:
        """The root's value. The root's own is not copied."""
        message = Message.of(value) if self.rank == root else None
        self.clock.sent(message.size if message and self.size > 1 else 0)
        size = np.array([len(message.frame) if message else 0])
        wait_until(self._comm.Ibcast(size, root).Test)
        frame = message.frame if message else np.empty(size[0], np.uint8)
        wait_until(self._comm.Ibcast(frame, root).Test)
        message = message or Message.awaited(frame)
        for piece in _pieces(*message.buffers):
            wait_until(self._comm.Ibcast(piece, root).Test)
        return value if self.rank == root else message.value()

    def alltoall(self, outgoing: Mapping[int, Value]) -> dict[int, Value]:
        """What each worker had for this one, in rank order. Its own is not copied."""
        sends, receives = np.zeros((2, self.size), np.uint8)
        sends[list(outgoing)] = 1
        wait_until(self._comm.Ialltoall(sends, receives).Test)
        sources = np.flatnonzero(receives).tolist()
        others = {rank: value for rank, value in outgoing.items() if rank != self.rank}
        arrived = self.start(others, (rank for rank in sources if rank != self.rank)).wait()
        return {rank: arrived[rank] if rank in arrived else outgoing[rank] for rank in sources}

    def reduce(self, array: np.ndarray, operation: str, root: int | None) -> np.ndarray | None:
        """MPI's own reduction, to the root or, with none, to everyone."""
        mine = np.ascontiguousarray(array).reshape(-1)
        self.clock.sent(mine.nbytes * (self.size > 1))
        if root not in (None, self.rank):
            for piece in _pieces(mine):
                self._comm.Reduce(piece, None, _OPERATIONS[operation], root)
            return None
        total = allocate(mine.nbytes).view(mine.dtype)
        for piece, into in zip(_pieces(mine), _pieces(total), strict=True):
            if root is not None:
                self._comm.Reduce(piece, into, _OPERATIONS[operation], root)
            elif piece.nbytes < 1 << 16:
                wait_until(self._comm.Iallreduce(piece, into, _OPERATIONS[operation]).Test)
            else:
                self._comm.Allreduce(piece, into, _OPERATIONS[operation])
        return total.reshape(array.shape)

    def start(
        self, outgoing: Mapping[int, Value], sources: Iterable[int], tag: int = EXCHANGE
    ) -> Transfer:
        """Begin sending a value to each rank of `outgoing`, and receiving one from each source."""
        messages = {rank: Message.of(value) for rank, value in outgoing.items()}
        if messages:
            self.clock.sent(sum(message.size for message in messages.values()))
        return Transfer(self._comm, messages, sources, tag)

    def next_sender(self, tag: int) -> int | None:
        """The rank of a worker whose message waits to be received, if there is one."""
        status = MPI.Status()
        return status.Get_source() if self._comm.Iprobe(MPI.ANY_SOURCE, tag, status) else None

    def start_sum(self, array: np.ndarray) -> Sum:
        """Begin an allreduce of a small array."""
        self.clock.sent(array.nbytes * (self.size > 1))
        return Sum(self._comm, array)

    def in_background(self, transfer: Transfer) -> AbstractContextManager[None]:
        """Keep a transfer moving while the caller runs code that releases the GIL."""
        if transfer.poll() or MPI.Query_thread() != MPI.THREAD_MULTIPLE:
            return nullcontext()
        return _background_poller().polling(transfer)

    def raise_alarm(self) -> list[int]:
        """Tell the others that this worker failed, and learn which did at about the same time."""
        nothing, status, failed = np.empty(0, np.uint8), MPI.Status(), [self.rank]
        others = [rank for rank in range(self.size) if rank != self.rank]
        sends = [self._comm.Isend(nothing, rank, _ALARM) for rank in others]
        deadline = time.monotonic() + _ALARM_SECONDS
        while len(failed) < self.size and time.monotonic() < deadline:
            if self._comm.Iprobe(MPI.ANY_SOURCE, _ALARM, status):
                self._comm.Recv(nothing, status.Get_source(), _ALARM)
                failed.append(status.Get_source())
            else:
                time.sleep(_NAP_SECONDS)
        MPI.Request.Testall(sends)
        return sorted(failed)

    def abort(self, status: int) -> None:
        """End every worker with this exit status."""
        self.comm.Abort(status)

    @staticmethod
    def finalize() -> None:
        """Shut MPI down in this process."""
        MPI.Finalize()


def _pieces(*arrays: np.ndarray) -> Iterator[np.ndarray]:
    """Flat arrays, cut so that MPI can count each piece's elements."""
    for array in arrays:
        step = max(1, PIECE_BYTES // array.itemsize)
        for start in range(0, len(array), step):
            yield array[start : start + step]
