"""What workers tell whoever started them."""

import traceback
from collections.abc import Callable
from typing import NamedTuple

from harpist.errors import WORTH_RETRYING, Interrupted, JobError, UserError, printable
from harpist.runtime import limits


class Note(NamedTuple):
    """A sentence for the user."""

    text: str


class Progress(NamedTuple):
    """How far a phase is, with the values that the plugin reported last."""

    label: str
    done: int
    total: int
    values: dict[str, float]


class Summary(NamedTuple):
    """The finished job: what it found, and how it ran."""

    results: str
    closing: list[str]


Event = Note | Progress | Summary
Listener = Callable[[Event], None]
Failure = UserError | JobError


def failure_of(error: BaseException, rank: int | None = None) -> Failure:
    """What to tell the user of an exception, on the worker of this rank if it was on one.

    It has one of Harpist's own types, so any process can unpickle it.
    """
    is_explained = isinstance(error, Failure | KeyboardInterrupt)
    is_final = is_explained and error.__cause__ is None
    if not is_final and (cause := limits.lack_of_memory(error, may_guess=not is_explained)):
        who = "the command" if rank is None else f"worker {rank}"
        return limits.out_of_memory(who, _summary(cause))
    if isinstance(error, UserError):
        return UserError(str(error))
    if isinstance(error, Interrupted | KeyboardInterrupt):
        return Interrupted(str(error) or "interrupted")
    if isinstance(error, JobError):
        return JobError(str(error), error.status)
    trace = "".join(traceback.format_exception(error)).rstrip()
    if is_from_mpi(error):
        problem = f"MPI failed on worker {rank}, as it does when a peer or a link is lost"
        return JobError(f"{problem}:\n{trace}", WORTH_RETRYING)
    return JobError(trace if rank is None else f"worker {rank} failed:\n{trace}")


def is_from_mpi(error: BaseException) -> bool:
    """Whether MPI itself raised the error. This does not import mpi4py."""
    return type(error).__module__ == "mpi4py.MPI"


def _summary(error: BaseException) -> str:
    """Describe an error in one line, with the place that raised it."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    line = next(filter(limits.OUT_OF_MEMORY.search, lines), lines[0])
    frames = [(f.f_code.co_filename, n) for f, n in traceback.walk_tb(error.__traceback__)]
    places = [f", at {file}:{number}" for file, number in frames if not file.startswith("<")]
    return printable(line, 200) + "".join(places[-1:])
