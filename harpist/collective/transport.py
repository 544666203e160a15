"""Moves values between workers. The only file that imports mpi4py, which starts MPI."""

from __future__ import annotations

import atexit
import functools
import os
import site
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from harpist.clock import Clock
from harpist.collective.combiners import Value
from harpist.collective.message import SHORT_FRAME_BYTES, Message, allocate

if TYPE_CHECKING:
    from mpi4py import MPI

    Communicator = MPI.Comm

PIECE_BYTES = (1 << 30) - 64  # Older MPI libraries count in 32 bits.
# Tags: for a frame, and the next for its buffers.
EXCHANGE, ROTATION, MAIL, NOTICE, _ALARM = range(0, 10, 2)

_SPIN_SECONDS = 0.02  # A longer wait sleeps between polls and leaves the core to others.
_NAP_SECONDS = 0.0002
_BACKGROUND_SECONDS = 0.004
_ALARM_SECONDS = 0.5
_LONG_WAIT_SECONDS = 0.5
_QUICK_POLLS = range(20)

# Requests that a failed job left unfinished. MPI may still use their buffers, which they hold.
_abandoned: list[object] = []


@functools.cache
def start_mpi() -> None:
    """Load the chosen library or none, and keep a fork's exit from shutting it down."""
    global MPI
    if {"mpi4py.MPI", "mpi4py.run"} & sys.modules.keys():  # The program has set MPI up itself.
        from mpi4py import MPI

        return
    import mpi4py

    mpi4py.rc.finalize, starter = False, os.getpid()
    # Left to search, mpi4py would go on to the system's library if the bundled one fails to load.
    places = (f"{prefix}/lib/libmpi.so.12" for prefix in (sys.prefix, site.getuserbase()))
    bundled = None if "MPI4PY_LIBMPI" in os.environ else next(filter(os.path.exists, places), None)
    try:
        os.environ.update({"MPI4PY_LIBMPI": bundled} if bundled else {})
        from mpi4py import MPI
    finally:
        if bundled:
            del os.environ["MPI4PY_LIBMPI"]
    atexit.register(
        lambda: None if os.getpid() != starter or MPI.Is_finalized() else MPI.Finalize()
    )


def library() -> str:
    """The name and version of the MPI library that is loaded."""
    return " ".join(MPI.Get_library_version().splitlines()[0].split(",")[0].split())


def wait_until(done: Callable[[], bool], if_long: Callable[[], None] | None = None) -> None:
    """Poll `done`: at once at first, and later with sleeps that leave the core to others.

    During a long wait, `if_long` is called now and then.
    """
    for _ in _QUICK_POLLS:
        if done():
            return
    start = looked = time.perf_counter()
    while not done():
        if (now := time.perf_counter()) < start + _SPIN_SECONDS:
            os.sched_yield()
            continue
        time.sleep(_NAP_SECONDS)
        if if_long and now > looked + _LONG_WAIT_SECONDS:
            looked = now
            if_long()


class Transfer:
    """Values on their way to and from other workers. It moves only while it is polled."""

    def __init__(
        self, comm: MPI.Comm, outgoing: Mapping[int, Message], sources: Iterable[int], tag: int
    ) -> None:
        self._comm, self._tag = comm, tag
        self._unheard = list(sources)
        self._incoming: dict[int, Message] = {}
        self._requests = []  # Each keeps its buffer alive.
        for rank, (frame, buffers) in outgoing.items():
            self._requests.append(comm.Isend(frame, rank, tag))
            if buffers:
                self._requests += [comm.Isend(p, rank, tag + 1) for p in _pieces(*buffers)]

    def __del__(self) -> None:
        if self._requests:
            _abandoned.append(self._requests)

    def poll(self) -> bool:
        """Let it progress, and return whether it is complete."""
        if self._unheard:
            self._unheard = [rank for rank in self._unheard if not self._hear(rank)]
        if self._requests and MPI.Request.Testall(self._requests):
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
        self._comm.Recv(frame := bytearray(status.Get_count()), rank, self._tag)
        message = self._incoming[rank] = Message.awaited(frame)
        for piece in _pieces(*message.buffers):
            self._requests.append(self._comm.Irecv(piece, rank, self._tag + 1))
        return True


class Sum:
    """A small allreduce that is under way."""

    def __init__(self, comm: MPI.Comm, array: np.ndarray) -> None:
        self._sent, self._total = array, np.empty_like(array)
        self._request = comm.Iallreduce(array, self._total)
        self.is_done = self._request.Test

    def __del__(self) -> None:
        if self._request:
            _abandoned.append((self._request, self._sent, self._total))

    def wait(self) -> np.ndarray:
        """Wait for the total, and return it."""
        wait_until(self.is_done)
        return self._total


class _TooLong:
    """Sent in place of a message whose frame does not fit the receiver's inbox, which follows."""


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

    def __init__(
        self, comm: MPI.Comm | None = None, if_long: Callable[[], None] | None = None
    ) -> None:
        start_mpi()
        self.comm = MPI.COMM_WORLD if comm is None else comm
        self.rank, self.size = self.comm.Get_rank(), self.comm.Get_size()
        self.clock = Clock()
        self.has_strays = False  # Whether a message may have been sent that is never received.
        self._groups: list[Transport] = []
        self._inbox = bytearray(SHORT_FRAME_BYTES)
        self._comm, request = self.comm.Idup()
        try:
            wait_until(request.Test, if_long)
        except BaseException:
            _abandoned.append((request, self._comm))
            raise

    def close(self) -> None:
        """Free the communicators, unless a later one could then get this one's stray messages."""
        for group in self._groups:
            group.close()
            group.comm.Free()
        if not self.has_strays:
            self._comm.Free()

    def split(self, colour: int) -> Transport:
        """A transport among the workers of one colour, which shares this one's clock and life."""
        self._groups.append(group := Transport(self._comm.Split(colour, self.rank)))
        group.clock = self.clock
        return group

    @functools.cached_property
    def hosts(self) -> list[str]:
        """Each worker's host. All workers must ask together the first time."""
        return self.allgather(os.uname().nodename)

    def standing_sum(
        self, mine: np.ndarray, totals: np.ndarray, if_long: Callable[[], None]
    ) -> Callable[[], None]:
        """Make a function that sums everyone's array `mine` into `totals`, and can be repeated."""
        if self.size == 1:
            return functools.partial(np.copyto, totals, mine)
        start, buffers = self._comm.Iallreduce, ((mine, MPI.DOUBLE), (totals, MPI.DOUBLE))

        def run() -> None:
            request = start(*buffers)
            try:
                wait_until(request.Test, if_long)
            except BaseException:
                _abandoned.append((request, buffers))
                raise

        return run

    def count(self, is_true: bool) -> int:
        """On how many workers something is true."""
        return int(Sum(self._comm, np.array([is_true], np.int64)).wait()[0])

    def pass_on(self, value: Value, target: int, source: int, tag: int = EXCHANGE) -> Value:
        """Send a value to one worker and return another's, in as few calls of MPI as can be."""
        comm, (frame, buffers) = self._comm, Message.of(value)
        rest = None
        if len(frame) > SHORT_FRAME_BYTES:
            frame, buffers, rest = *Message.of(_TooLong()), Message(frame, buffers)
        requests = [comm.Irecv(self._inbox, source, tag), comm.Isend(frame, target, tag)]
        size = len(frame)
        if buffers:
            requests += [comm.Isend(piece, target, tag + 1) for piece in _pieces(*buffers)]
            size += sum(map(len, buffers))
        sending = rest and Transfer(comm, {target: rest}, [], tag)
        self.clock.sent(rest.size if rest else size)
        wait_until(requests[0].Test)
        arrived = Message.awaited(self._inbox)
        if arrived.buffers:
            requests += [comm.Irecv(piece, source, tag + 1) for piece in _pieces(*arrived.buffers)]
        if not MPI.Request.Testall(requests):
            wait_until(functools.partial(MPI.Request.Testall, requests))
        if type(value := arrived.value()) is _TooLong:
            value = Transfer(comm, {}, [source], tag).wait()[source]
        if sending:
            sending.wait()
        return value

    def allgather_rows(self, rows: np.ndarray) -> np.ndarray:
        """Everyone's rows of int64 as one matrix, in rank order, with no Python work a worker."""
        sizes = self.allgather_integers([rows.size])[:, 0]
        everyone = np.empty((sizes.sum() // rows.shape[1], rows.shape[1]), np.int64)
        self.clock.sent(rows.nbytes * (self.size - 1))
        wait_until(self._comm.Iallgatherv(rows, (everyone, sizes.tolist())).Test)
        return everyone

    def allgather_integers(self, integers: ArrayLike) -> np.ndarray:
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
        mine = [len(message.frame), len(message.buffers), message.packed_size]
        frames, buffers, sizes = self.allgather_integers(mine).T
        self.clock.sent(message.size * (self.size - 1))
        # Two workers need only one send each, and MPI cannot count more bytes than a piece's.
        if (self.size == 2 and buffers.any()) or sizes.sum() > PIECE_BYTES:
            others = [rank for rank in range(self.size) if rank != self.rank]
            values = Transfer(self._comm, dict.fromkeys(others, message), others, EXCHANGE).wait()
            return [values.get(rank, value) for rank in range(self.size)]
        everyone = allocate(int(sizes.sum()))
        rooms = np.split(everyone, sizes.cumsum()[:-1])
        message.pack_into(rooms[self.rank])
        wait_until(self._comm.Iallgatherv(MPI.IN_PLACE, (everyone, sizes.tolist(), MPI.BYTE)).Test)
        return [
            value if rank == self.rank else Message.within(room, frames[rank]).value()
            for rank, room in enumerate(rooms)
        ]

    def broadcast(self, value: Value, root: int) -> Value:
        """The root's value. The root's own is not copied."""
        message = Message.of(value) if self.rank == root else None
        self.clock.sent(message.size if message and self.size > 1 else 0)
        size = np.array([len(message.frame) if message else 0])
        wait_until(self._comm.Ibcast(size, root).Test)
        frame = bytearray(message.frame if message else int(size[0]))
        wait_until(self._comm.Ibcast(frame, root).Test)
        message = message or Message.awaited(frame)
        for piece in _pieces(*message.buffers):
            wait_until(self._comm.Ibcast(piece, root).Test)
        return value if self.rank == root else message.value()

    def senders(self, targets: Iterable[int]) -> list[int]:
        """The ranks, ascending, among whose targets this worker is."""
        sends, receives = np.zeros((2, self.size), np.uint8)
        sends[list(targets)] = 1
        wait_until(self._comm.Ialltoall(sends, receives).Test)
        return np.flatnonzero(receives).tolist()

    def alltoall(self, outgoing: Mapping[int, Value]) -> dict[int, Value]:
        """What each worker had for this one, in rank order. Its own is not copied."""
        sources = self.senders(outgoing)
        others = {rank: value for rank, value in outgoing.items() if rank != self.rank}
        arrived = self.start(others, (rank for rank in sources if rank != self.rank)).wait()
        return {rank: arrived[rank] if rank in arrived else outgoing[rank] for rank in sources}

    def reduce(self, array: np.ndarray, operation: str, root: int | None) -> np.ndarray | None:
        """MPI's own reduction, to the root or, with none, to everyone."""
        mine, op = np.ascontiguousarray(array).reshape(-1), getattr(MPI, operation.upper())
        self.clock.sent(mine.nbytes * (self.size > 1))
        if root not in (None, self.rank):
            for piece in _pieces(mine):
                self._comm.Reduce(piece, None, op, root)
            return None
        total = allocate(mine.nbytes).view(mine.dtype)
        for piece, into in zip(_pieces(mine), _pieces(total), strict=True):
            if root is not None:
                self._comm.Reduce(piece, into, op, root)
            elif piece.nbytes < 1 << 16:
                wait_until(self._comm.Iallreduce(piece, into, op).Test)
            else:
                self._comm.Allreduce(piece, into, op)
        return total.reshape(array.shape)

    def reduce_scatter(self, array: np.ndarray) -> np.ndarray:
        """MPI's own sum, of which each worker gets a block of the rows."""
        blocks = np.array_split(array := np.ascontiguousarray(array), self.size)
        if array.nbytes > PIECE_BYTES:
            sums = [self.reduce(block, "sum", rank) for rank, block in enumerate(blocks)]
            return np.asarray(sums[self.rank])
        mine = np.empty_like(blocks[self.rank])
        self.clock.sent(array.nbytes - mine.nbytes)
        self._comm.Reduce_scatter(array.ravel(), mine.ravel(), [block.size for block in blocks])
        return mine

    def gather(self, value: Value, root: int) -> list[Value] | None:
        """On the root, every worker's value. Its own is not copied."""
        if self.rank != root:
            self.start({root: value}, []).wait()
            return None
        arrived = self.start({}, (rank for rank in range(self.size) if rank != root)).wait()
        return [arrived.get(rank, value) for rank in range(self.size)]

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
        self.has_strays = True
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


class Alone(Transport):
    """For a job's only worker. Starting MPI takes long, so it waits for a call that needs it."""

    def __init__(self) -> None:
        self.rank, self.size, self.clock = 0, 1, Clock()
        self.has_strays, self._groups = False, []
        self._inbox = bytearray(SHORT_FRAME_BYTES)

    def __getattr__(self, name: str) -> MPI.Comm:
        if name not in ("comm", "_comm"):
            raise AttributeError(name)
        start_mpi()
        self.comm, self._comm = MPI.COMM_SELF, MPI.COMM_SELF.Dup()
        return getattr(self, name)

    def close(self) -> None:
        """Free the communicators, if any were made."""
        if "_comm" in vars(self):
            super().close()

    def count(self, is_true: bool) -> int:
        """1 if it is true, and else 0."""
        return int(is_true)

    def next_sender(self, tag: int) -> None:
        """Nobody."""

    def allgather_rows(self, rows: np.ndarray) -> np.ndarray:
        """A copy of the rows."""
        return rows.copy()

    def allgather_integers(self, integers: ArrayLike) -> np.ndarray:
        """The integers, as one row."""
        return np.array([integers], np.int64)

    def broadcast(self, value: Value, root: int) -> Value:
        """The value itself."""
        return value

    def gather(self, value: Value, root: int) -> list[Value]:
        """The value, in a list."""
        return [value]

    def alltoall(self, outgoing: Mapping[int, Value]) -> dict[int, Value]:
        """What it has for itself."""
        return dict(outgoing)

    def reduce(self, array: np.ndarray, operation: str, root: int | None) -> np.ndarray:
        """A copy of the array."""
        return array.copy()


def _pieces(*arrays: np.ndarray) -> Iterator[np.ndarray]:
    """Flat arrays, cut so that MPI can count each piece's elements."""
    for array in arrays:
        step = max(1, PIECE_BYTES // array.itemsize)
        for start in range(0, len(array), step):
            yield array[start : start + step]
