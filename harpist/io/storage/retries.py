"""The one loop in which requests to remote storage are tried again."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from harpist.errors import WORTH_RETRYING, JobError

Value = TypeVar("Value")

RETRY_SECONDS = 15.0  # No retry starts later than this after the first attempt, unless it is owed.


class Setback(NamedTuple):
    """A failure that may pass."""

    problem: str
    needs_pause: bool = True
    is_owed_a_retry: bool = False


class Retries:
    """Tries one server's requests again. Once it has given up, others fail at once for a while."""

    def __init__(self) -> None:
        self._given_up = 0.0, ""

    def call(
        self,
        action: Callable[[], Value],
        explain: Callable[[Exception], Setback],
        may_repeat: bool = True,
    ) -> Value:
        """Return `action()`. `explain` describes a failure, or raises if no retry can mend it."""
        deadline, pause = time.monotonic() + RETRY_SECONDS, 0.1
        while time.monotonic() >= self._given_up[0]:  # Cleaning up need not wait all over again.
            try:
                return action()
            except Exception as error:
                setback = explain(error)
            if not may_repeat or (time.monotonic() > deadline and not setback.is_owed_a_retry):
                self._given_up = time.monotonic() + RETRY_SECONDS, setback.problem
                break
            if setback.needs_pause:
                time.sleep(pause)
                pause = min(2 * pause, 2.0)
        raise JobError(self._given_up[1], WORTH_RETRYING)
