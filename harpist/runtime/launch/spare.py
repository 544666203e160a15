"""A fork of the command that becomes its workers, so that Python's imports are paid for once.

It is made before the command runs any of the user's code, starts a thread or opens a connection.
So its workers begin as those in a new Python would.
"""

import os
import signal
import socket
import subprocess
import sys
import time
import traceback
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import Self

import numpy as np

from harpist.errors import FAILED
from harpist.runtime import machine
from harpist.runtime.launch.mpiexec import worker_command
from harpist.runtime.worker import execution  # noqa: F401  Both sides of the fork need most of it.
from harpist.runtime.worker.link import outlast_interrupts
from harpist.runtime.worker.main import main

# MPI's launcher starts this in each worker's place. It hands over its rank and its line to the
# launcher, and stays until the workers have ended.
_STAND_IN = """
import os, signal, socket, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGINT])
spare, line = socket.socket(fileno=int(sys.argv[1])), int(os.environ["PMI_FD"])
variables = [f"{k}={v}" for k, v in os.environ.items() if k.startswith(("PMI_", "MPI_LOCAL"))]
socket.send_fds(spare, ["\\0".join(variables).encode()], [line])
spare.recv(1)
"""


class Spare(AbstractContextManager["Spare"]):
    """The fork, with what a crew uses of `subprocess.Popen`. As a context, it ends if unused.

    If it `loads_numba`, it does so while the command checks the job.
    """

    def __init__(self, loads_numba: bool) -> None:
        self.returncode: int | None = None
        nothing = os.open(os.devnull, os.O_RDONLY)  # First, in case standard input is closed.
        (orders, self._orders), outputs = Pipe(duplex=False), (os.pipe(), os.pipe())
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self._orders.close()
                _detach(nothing, outputs)
                _become_workers(orders, loads_numba)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(FAILED)
        orders.close()
        self.stdout, self.stderr = (os.fdopen(ours, "rb", 0) for ours, _ in outputs)
        for _, theirs in outputs:
            os.close(theirs)

    def __exit__(self, *_: object) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
            self.wait()

    def start(self, count: int, environment: dict[str, str]) -> Self | None:
        """Have it become so many workers, unless it has been used or has ended."""
        with suppress(OSError), self._orders:
            self._orders.send((count, environment))
            return self
        return None

    def poll(self, flags: int = os.WNOHANG) -> int | None:
        """Return its exit status, or None while it runs."""
        if self.returncode is None and (ended := os.waitpid(self.pid, flags))[0]:
            self.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.returncode

    def wait(self, timeout: float = 0) -> None:
        """Wait for its end, and if seconds are given, no longer than that."""
        deadline = time.monotonic() + timeout
        while self.poll(os.WNOHANG if timeout else 0) is None and time.monotonic() < deadline:
            time.sleep(0.001)


def _detach(nothing: int, outputs: tuple[tuple[int, int], ...]) -> None:
    """Leave the command's terminal, and print to these pipes."""
    os.setsid()
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    os.dup2(nothing, 0)
    for stream, (theirs, ours) in enumerate(outputs, 1):
        os.dup2(ours, stream)
        os.close(theirs)
        os.close(ours)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]


def _become_workers(orders: Connection, loads_numba: bool) -> None:
    """Wait for the number of workers. A lone one is this process, and needs no MPI launcher."""
    if loads_numba:
        # Numba would spend 30 ms on importing SciPy for its version, and PyYAML for this one file.
        unused = {"scipy"} if os.path.exists(".numba_config.yaml") else {"scipy", "yaml"}
        sys.modules.update(hidden := dict.fromkeys(unused - sys.modules.keys()))  # type: ignore[arg-type]
        with suppress(Exception):  # A worker will meet the same error, and report it.
            import_module("harpist.kernels.timing")
        for name in hidden:
            del sys.modules[name]
    with orders:
        count, environment = orders.recv()
    os.environ.clear()
    os.environ.update(environment)
    if count == 1:
        main()
    machine.allow_files_for(count)
    outlast_interrupts()
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = worker_command(count, "-IS", "-c", _STAND_IN, str(theirs.fileno()))
        mpiexec = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdout=subprocess.DEVNULL)
    with ours:
        status = _first_loss({_forked(ours) for _ in range(count)})
    mpiexec.wait()
    os._exit(status)


def _forked(stand_ins: socket.socket) -> int:
    """Fork a worker in the place of the next stand-in, and return its process id."""
    variables, [line], *_ = socket.recv_fds(stand_ins, 1 << 16, 1)
    if (pid := os.fork()) == 0:
        stand_ins.close()
        os.environ.update(each.partition("=")[::2] for each in variables.decode().split("\0"))
        os.environ["PMI_FD"] = str(line)
        np.random.seed()  # Else all workers would draw the same numbers.
        main()
    os.close(line)
    return pid


def _first_loss(workers: set[int]) -> int:
    """Wait for the workers, and end all if one is lost. Returns the signal that killed it, or 0."""
    loss = 0
    while workers:
        pid, status = os.wait()
        if status and pid not in workers:
            # MPI's launcher has seen a worker go, which soon follows, or has lost a stand-in.
            time.sleep(0.2)
            pid, workers_status = os.waitpid(-1, os.WNOHANG)
            status = workers_status or os.waitstatus_to_exitcode(status) & 127
        workers.discard(pid)
        if status and not loss:
            loss = status
            for other in workers:
                os.kill(other, signal.SIGKILL)
    return os.WTERMSIG(loss)
