"""Starts the workers and watches them. This process never initialises MPI.

Each worker connects back over a private socket, gets the request and sends events. A closed
socket tells either side that the other is gone.
"""

import codecs
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

import cloudpickle

from harpist.errors import WORTH_RETRYING, JobError, UserError
from harpist.runtime import machine
from harpist.runtime.events import Failure, Listener
from harpist.runtime.request import Request

_POLL_SECONDS, _EXIT_SECONDS, _LAST_WORDS_SECONDS = 0.2, 5.0, 0.05
_LONGEST_SOCKET_FOLDER = 70


def launch(request: Request, listener: Listener, width: int | None = None) -> None:
    """Run the job to its end, or raise the error of the first worker that fails."""
    try:
        orders = cloudpickle.dumps((request, width))
    except Exception as error:
        raise UserError(
            f"{request.plugin.name} cannot be sent to the workers, because of something that it "
            f"refers to: {error}"
        ) from error
    short = None if len(tempfile.gettempdir()) < _LONGEST_SOCKET_FOLDER else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="harpist-", dir=short) as folder,
        socket.socket(socket.AF_UNIX) as server,
    ):
        server.bind(os.path.join(folder, "socket"))
        server.listen(request.workers())
        crew = _Crew(request, server, orders, listener)
        try:
            crew.watch()
        finally:
            crew.end()
            request.output.discard()


def worker_command(workers: int, *arguments: str) -> list[str]:
    python = [sys.executable, "-P", *arguments]  # -P: a user's files must not shadow modules.
    if workers == 1:
        return python
    return [machine.mpiexec(), "-launcher", "fork", "-rmk", "user", "-n", str(workers), *python]


class _Crew:
    def __init__(
        self, request: Request, server: socket.socket, orders: bytes, listener: Listener
    ) -> None:
        self._server, self._orders, self._listener = server, orders, listener
        self._unfinished = workers = request.workers()
        self._workers: dict[Connection, tuple[int, int]] = {}  # Rank and process id.
        self._finished: set[Connection] = set()
        self._process = subprocess.Popen(
            worker_command(workers, "-m", "harpist.runtime.worker", server.getsockname()),
            env=machine.worker_environment(request.settings.threads),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C reaches the launcher alone.
        )
        # What workers print goes through sys.stdout and sys.stderr, which a notebook replaces.
        decoder = codecs.getincrementaldecoder("utf-8")
        self._pipes: dict[Any, tuple[str, codecs.IncrementalDecoder]] = {
            self._process.stdout: ("stdout", decoder("replace")),
            self._process.stderr: ("stderr", decoder("replace")),
        }

    def watch(self) -> None:
        while self._unfinished:
            ready = wait([*self._pipes, self._server, *self._workers], _POLL_SECONDS)
            for source in ready:
                if source is self._server:
                    self._admit()
                elif isinstance(source, Connection):
                    self._hear(source)
                else:
                    self._relay(source)
            if not ready and self._process.poll() is not None:
                raise JobError(
                    f"the workers did not start (exit status {self._process.returncode}); "
                    "`harpist doctor` may tell why"
                )
        self._drain(_EXIT_SECONDS)

    def end(self) -> None:
        """Leave no process behind."""
        for pid in (pid for _, pid in self._workers.values() if self._unfinished):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._server.close()
        for channel in self._workers:
            with suppress(EOFError, OSError):
                while channel.poll(_EXIT_SECONDS):  # Until the worker is gone.
                    channel.recv_bytes()
            channel.close()
        for pipe in (self._process.stdout, self._process.stderr):
            assert pipe
            pipe.close()

    def _admit(self) -> None:
        channel = Connection(self._server.accept()[0].detach())
        try:
            self._workers[channel] = channel.recv()
            channel.send(sys.path)
            channel.send_bytes(self._orders)
        except (EOFError, OSError):
            raise JobError("a worker died as it started", WORTH_RETRYING) from None

    def _hear(self, channel: Connection) -> None:
        try:
            event = channel.recv()
        except (EOFError, OSError):
            rank, _ = self._workers.pop(channel)
            channel.close()
            if channel in self._finished:
                return
            self._drain(_LAST_WORDS_SECONDS)
            raise JobError(
                f"worker {rank} died without a word: it crashed, ran out of memory or was killed",
                WORTH_RETRYING,
            ) from None
        if isinstance(event, Failure):
            self._drain(_LAST_WORDS_SECONDS)
            raise event.as_error()
        if event is None:
            self._finished.add(channel)
            self._unfinished -= 1
        else:
            self._listener(event)

    def _drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._pipes and (left := deadline - time.monotonic()) > 0:
            for pipe in wait(list(self._pipes), left):
                self._relay(pipe)

    def _relay(self, pipe: Any) -> None:
        name, decoder = self._pipes[pipe]
        if data := os.read(pipe.fileno(), 1 << 16):
            print(decoder.decode(data), end="", file=getattr(sys, name), flush=True)
        else:
            del self._pipes[pipe]
