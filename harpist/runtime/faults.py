"""Faults that `harpist.testing` and the tests inject, through the environment."""

import os
import signal

VARIABLE = "HARPIST_FAULT"
IDLE = "idle"  # The last worker is given no rows.
KILL = "kill"  # It dies after the second checkpoint.
KILL_WRITING = "kill-writing"  # It dies with its part of the second checkpoint half written.
KILL_AT_END = "kill-at-end"  # It dies when the plugin has returned, if there is a checkpoint.
AUDIT = "audit"  # No fault: the manifest gets every worker's history.


def is_set(fault: str) -> bool:
    """Whether this fault is to be injected."""
    return os.getenv(VARIABLE) == fault


def die() -> None:
    """End this process at once, as a crash would."""
    os.kill(os.getpid(), signal.SIGKILL)
