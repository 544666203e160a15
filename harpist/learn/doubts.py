"""What a model doubts about new rows: a warning in Python, and a note from a job or the service."""

from __future__ import annotations

import inspect
import traceback
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harpist.errors import DataWarning, listing
from harpist.runtime.job.job import Job
from harpist.text.spelling import quoted

__all__ = ["Doubts", "doubt", "gathered_doubts"]

_SHOWN = 5
_PACKAGE = f"{Path(__file__).parent.parent}/"
_gatherer: ContextVar[Doubts | None] = ContextVar("doubts", default=None)


@dataclass
class _Finding:
    """One kind of doubt: how often it arose in each column, and the first values there."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)

    def add(self, column: str, count: int, examples: Iterable[str]) -> None:
        """Count more cells of a column."""
        self.counts[column] += count
        self.examples[column] = sorted({*self.examples.get(column, ()), *examples})[: _SHOWN + 1]

    def worded(self, what: str, effect: str) -> str:
        """Say how many there are, what becomes of them, and where most of them lie."""
        worst, *others = sorted(self.counts, key=lambda name: (-self.counts[name], name))
        values = self.examples[worst]
        shown = ", ".join(values[:_SHOWN]) + " and others" * (len(values) > _SHOWN)
        such_as, total = f", such as {shown}" * bool(values), self.counts.total()
        if not worst:
            return f"{what}: {total:,}{such_as}. {effect}".rstrip()
        if not others:
            return f"{what}: {total:,}{such_as}, in column {quoted(worst)}. {effect}".rstrip()
        return (
            f"{what}: {total:,}. {effect} Column {quoted(worst)} has {self.counts[worst]:,} of "
            f"them{such_as}. The others are in {listing([*map(quoted, others)])}."
        )


class Doubts:
    """The doubts that `gathered_doubts` has collected, added up by kind."""

    def __init__(self) -> None:
        self.findings: dict[tuple[str, str], _Finding] = {}  # No part of the public API.

    def notes(self) -> list[str]:
        """Put the doubts into words.

        Returns:
            A few sentences for each kind.
        """
        return [self.findings[kind].worded(*kind) for kind in sorted(self.findings)]

    def count(self, what: str) -> int:
        """Add up one kind of doubt.

        Args:
            what: As it was given to `doubt`.

        Returns:
            The sum of its counts.
        """
        return sum(it.counts.total() for kind, it in self.findings.items() if kind[0] == what)

    def add(self, other: Doubts) -> Doubts:
        """Add others to these.

        Args:
            other: The doubts of another thread or worker.

        Returns:
            These doubts.
        """
        for kind, finding in other.findings.items():
            for name, count in finding.counts.items():
                self.findings.setdefault(kind, _Finding()).add(name, count, finding.examples[name])
        return self

    def note(self, job: Job, source: str = "") -> None:
        """Add up all workers' doubts, and make them the job's notes. All workers must call.

        Args:
            job: The running job.
            source: What the rows are called, if the job has others too.
        """
        for text in job.allreduce(self, _merged).notes():
            job.note(f"{source}: {text}" if source else text)


def doubt(
    what: str,
    count: int | np.integer,
    effect: str = "",
    *,
    column: str = "",
    examples: Iterable[object] = (),
) -> None:
    """Tell the user that some rows or cells may get a poor answer.

    In Python this is a `DataWarning`. A job and the service add up the doubts that have the same
    `what` and `effect`, and give them as notes.

    Args:
        what: What was counted, such as "Texts with no known word".
        count: How many there are. With 0, nothing happens.
        effect: A sentence on what becomes of them.
        column: The column that they are in.
        examples: Some of the values.
    """
    if not count:
        return
    doubts = _gatherer.get() or Doubts()
    shown = ("blank" if value == "" else quoted(value) for value in examples)
    doubts.findings.setdefault((what, effect), _Finding()).add(column, int(count), shown)
    if _gatherer.get() is None:
        warnings.warn(doubts.notes()[0], DataWarning, stacklevel=_callers_level())


@contextmanager
def gathered_doubts(doubts: Doubts | None = None) -> Iterator[Doubts]:
    """Collect the doubts of this thread in a `with` block, in place of warnings.

    Args:
        doubts: Earlier ones, to add to.

    Yields:
        The doubts, which are complete once the block ends.
    """
    token = _gatherer.set(doubts := doubts or Doubts())
    try:
        yield doubts
    finally:
        _gatherer.reset(token)


def _merged(left: Doubts, right: Doubts) -> Doubts:
    """Add up two workers' doubts."""
    return Doubts().add(left).add(right)


def _callers_level() -> int:
    """The `stacklevel` at which `doubt` finds the first caller outside Harpist."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return next((n for n, file in enumerate(files) if not file.startswith(_PACKAGE)), 1)
