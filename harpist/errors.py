"""The errors that Harpist raises, and the wording that their messages share."""

from collections.abc import Iterable, Sequence

FAILED, BAD_USAGE, WORTH_RETRYING = 1, 2, 75  # Exit statuses.


class UserError(ValueError):
    """The input or the options are at fault. Shown without a traceback, with exit status 2."""

    status = BAD_USAGE


class DataWarning(UserWarning):
    """A model has answered, but has a doubt about the rows, such as a category that it lacks."""


class CollectiveError(ValueError):
    """The workers' arguments to a collective do not fit together. Raised on every worker."""


class JobError(RuntimeError):
    """A job failed. The message holds the worker's traceback, if there was one.

    Args:
        message: What went wrong.
        status: The command's exit status for it.

    Attributes:
        status: 75 if the job is worth retrying, and otherwise 1.
    """

    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message)
        self.status = status


class Interrupted(JobError):
    """Someone asked the job to stop, so it must not be restarted unasked."""

    def __init__(self, message: str, status: int = WORTH_RETRYING) -> None:
        super().__init__(message, status)


def suggestion(word: str, known: Iterable[str]) -> str:
    """' Did you mean X?' for the known word nearest to a mistyped one, or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def listing(items: Sequence[object], most: int = 8, length: int = 60) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(printable(str(item), length) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    """Spell a number with its noun.

    Args:
        count: The number.
        noun: What is counted, in the singular.

    Returns:
        Such as "1 row" or "2,000 rows".
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str, most: int = 60) -> str:
    """Users' text, cut short and with control characters spelled out, for a terminal."""
    if len(text) > most:
        text = text[: most - 3] + "..."
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
