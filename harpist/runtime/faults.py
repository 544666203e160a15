"""Faults that `harpist.testing` and the tests inject, through the environment."""

import os
import signal

VARIABLE = "HARPIST_FAULT"
IDLE = "idle"  # The last worker is given no rows.
KILL = "kill"  # It dies after the second checkpoint.
KILL_WRITING = "kill-writing"  # It dies with its part of the second checkpoint half written.


def is_set(fault: str) -> bool:
    return os.getenv(VARIABLE) == fault


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)
