"""Finds the plugin's line that a worker is at, for messages about those that disagree or lag."""

import os
from types import FrameType

_PACKAGE = os.path.dirname(__file__)
_FRAMEWORK = tuple(os.path.join(_PACKAGE, name) for name in ("collective", "runtime", "clock"))
_WORKER = os.path.join(_PACKAGE, "runtime/worker/main.py")  # Below it, a fork has the command.


def plugin_place(frame: FrameType | None) -> str | None:
    """`file:line` of the innermost call that is neither the framework's nor Python's plumbing."""
    while frame and (file := frame.f_code.co_filename) != _WORKER:
        if not file.startswith((*_FRAMEWORK, "<frozen")) and "contextlib" not in file:
            return f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return None
