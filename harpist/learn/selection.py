"""Compares settings by a score, keeps the best, and tells the user."""

from collections.abc import Mapping
from typing import Generic, TypeVar

import numpy as np

from harpist.io.data.frame import Frame
from harpist.runtime.job.job import Job

__all__ = ["Comparison"]

Kept = TypeVar("Kept")


class Comparison(Generic[Kept]):
    """The settings that were tried so far. Every worker must add the same scores.

    Of equal scores the first wins, and NaN loses to any other.

    Args:
        by: The name of the score that decides.
        highest: Whether the highest score is the best, and not the lowest.

    Attributes:
        best: What was added with the best setting. The others' are let go at once.
    """

    best: Kept

    def __init__(self, by: str, *, highest: bool = False) -> None:
        self._by, self._sign = by, -1 if highest else 1
        self._rows: list[dict[str, float]] = []
        self._best_options: Mapping[str, float] = {}
        self._best_place = (True, 0.0)

    def add(self, options: Mapping[str, float], scores: Mapping[str, float], kept: Kept) -> None:
        """Record how one setting did.

        Args:
            options: The setting, by the names of the plugin's options, such as `{"l2": 0.1}`.
            scores: Its scores by name, among them the one that decides.
            kept: What `best` is to be if this setting wins, such as its model.
        """
        place = bool(np.isnan(scores[self._by])), self._sign * scores[self._by]
        if not self._rows or place < self._best_place:
            self.best, self._best_options, self._best_place = kept, options, place
        self._rows.append({**options, **scores})

    def frame(self) -> Frame:
        """Make the table of all that was tried.

        Returns:
            A row for each setting, with its options and then its scores.
        """
        return Frame({name: [row[name] for row in self._rows] for name in self._rows[0]})

    def conclude(self, job: Job, merit: str) -> dict[str, Frame]:
        """Show the table, and note what was kept and whether it lies at an end of those tried.

        Args:
            job: The job.
            merit: The words that follow "Kept --l2 0.1, which", such as "has the least loss".

        Returns:
            `comparison`, for the plugin's outputs. After a single setting nothing is said, and
            this is empty.
        """
        if len(self._rows) < 2:
            return {}
        flags, ends = [], []
        for name, value in self._best_options.items():
            if len(tried := {row[name] for row in self._rows}) > 1:
                flags.append(flag := f"--{name.replace('_', '-')} {_spelled(value)}")
                if value in (min(tried), max(tried)):
                    end, further = ("last", "higher") if value > min(tried) else ("first", "lower")
                    advice = f", so a {further} one may do better" if value else ""
                    ends.append(f"{flag} is the {end} of the values tried{advice}.")
        job.show(table := self.frame())
        job.note(" ".join([f"Kept {' and '.join(flags) or 'the setting'}, which {merit}.", *ends]))
        return {"comparison": table}


def _spelled(value: float) -> str:
    """An option's value as a user would type it."""
    return f"{value:.0f}" if value == round(value) else f"{value:.4g}"
