"""What workers tell whoever started them."""

import traceback
from collections.abc import Callable
from typing import NamedTuple

from harpist.errors import (
    BAD_USAGE,
    FAILED,
    WORTH_RETRYING,
    Interrupted,
    JobError,
    UserError,
    printable,
)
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


class Failure(NamedTuple):
    """Why a job ended, with the exit status for it."""

    status: int
    message: str
    is_interruption: bool = False

    @staticmethod
    def of(error: BaseException, rank: int | None = None) -> "Failure":
        """The failure that an exception means, on the worker of this rank if it was on one."""
        is_explained = isinstance(error, UserError | JobError | KeyboardInterrupt)
        is_final = is_explained and error.__cause__ is None
        if not is_final and (cause := limits.lack_of_memory(error, may_guess=not is_explained)):
            who = "the command" if rank is None else f"worker {rank}"
            return Failure(BAD_USAGE, out_of_memory(who, _summary(cause)))
        if isinstance(error, UserError):
            return Failure(BAD_USAGE, str(error))
        if isinstance(error, JobError):
            return Failure(error.status, str(error), isinstance(error, Interrupted))
        if isinstance(error, KeyboardInterrupt):
            return Failure(WORTH_RETRYING, "interrupted", is_interruption=True)
        trace = "".join(traceback.format_exception(error)).rstrip()
        if is_from_mpi(error):
            return Failure(
                WORTH_RETRYING,
                f"MPI failed on worker {rank}, as it does when a peer or a link is lost:\n{trace}",
            )
        return Failure(FAILED, trace if rank is None else f"worker {rank} failed:\n{trace}")

    def as_error(self) -> Exception:
        """The exception to raise for it in the caller."""
        if self.status == BAD_USAGE:
            return UserError(self.message)
        return (Interrupted if self.is_interruption else JobError)(self.message, self.status)


def out_of_memory(who: str, detail: str) -> str:
    """Tell the user that a process ran out of memory, and what can be done."""
    if advice := limits.ulimit_advice():
        advice += " If the data is large, more workers (-n) each hold less of it."
    else:
        advice = "Use a smaller model or input, fewer workers a host, or more hosts."
    return f"{who} ran out of memory ({detail}). {advice}"


def _summary(error: BaseException) -> str:
    """Describe an error in one line, with the place that raised it."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    line = next(filter(limits.OUT_OF_MEMORY.search, lines), lines[0])
    frames = [(f.f_code.co_filename, n) for f, n in traceback.walk_tb(error.__traceback__)]
    places = [f", at {file}:{number}" for file, number in frames if not file.startswith("<")]
    return printable(line, 200) + "".join(places[-1:])


def is_from_mpi(error: BaseException) -> bool:
    """Whether MPI itself raised the error. This does not import mpi4py."""
    return type(error).__module__ == "mpi4py.MPI"


Event = Note | Progress | Summary
Listener = Callable[[Event], None]
