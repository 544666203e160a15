"""What workers tell whoever started them."""

import traceback
from collections.abc import Callable
from typing import NamedTuple

from harpist.errors import BAD_USAGE, FAILED, WORTH_RETRYING, Interrupted, JobError, UserError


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


def is_from_mpi(error: BaseException) -> bool:
    """Whether MPI itself raised the error. This does not import mpi4py."""
    return type(error).__module__ == "mpi4py.MPI"


Event = Note | Progress | Summary
Listener = Callable[[Event], None]
