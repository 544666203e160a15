"""What a run tells its user and keeps in its result: notes, progress and the history."""

import numbers
import os
import time
from collections.abc import Mapping

import numpy as np

from harpist.io.data.frame import Frame
from harpist.runtime.events import Listener, Note, Progress

HistoryRow = dict[str, float]
_PLACE_KEYS = ("step", "loop")
_PROGRESS_SECONDS = 0.1


class RunLog:
    """Every worker has one, but only the master's speaks and is saved."""

    def __init__(self, listener: Listener, is_master: bool) -> None:
        self.history: list[HistoryRow] = []
        self.notes: list[str] = []
        self.shown: list[str | Frame] = []
        self.aliases: Mapping[str, str] = {}  # What the user knows some files as, by their paths.
        self._listener, self._is_master = listener, is_master
        self._told: set[str] = set()
        self._place: Mapping[str, int] = {}  # Of the history's last row.
        self._progress_due = 0.0

    def tell(self, text: str) -> bool:
        """Say something once. Returns whether this is the master, and the text was news."""
        is_news = self._is_master and text not in self._told
        if is_news:
            self._told.add(text)
            self._listener(Note(text))
        return is_news

    def note(self, text: str) -> None:
        """Say something once, and keep it for the result."""
        if self.tell(text := self.reworded(str(text))):
            self.notes.append(text)

    def reworded(self, text: str) -> str:
        """A message with aliases in the place of their files' paths and names."""
        for path, alias in self.aliases.items():
            text = text.replace(path, alias).replace(os.path.basename(path), alias)
        return text

    def record(self, place: Mapping[str, int], values: Mapping[str, object]) -> None:
        """Add values to the row of a step, or to a new row if `place` is empty."""
        row = {name: _number(name, value) for name, value in values.items()}
        for key in _PLACE_KEYS if place else ():
            if key in row and row.pop(key) != place.get(key, 1):
                raise ValueError(
                    f"job.report got {key}={values[key]}, but inside job.steps that name is "
                    f"Harpist's own, and this is {key} {place.get(key, 1)}. Use another name."
                )
        if not place or place != self._place:
            self.history.append(dict(place))
        self._place = place
        self.history[-1] |= row

    def restore(self, history: list[HistoryRow]) -> None:
        """Go on from a checkpoint's history, which already holds whatever was reported so far."""
        self.history, self._place = history, {}

    def progress(self, label: str, done: int, total: int, shows_values: bool = False) -> None:
        """Move the bar, at most ten times a second, perhaps with the values reported last."""
        now = time.monotonic()
        if self._is_master and (now >= self._progress_due or done == total):
            self._progress_due = now + _PROGRESS_SECONDS
            last = self.history[-1] if shows_values and self.history else {}
            values = {name: value for name, value in last.items() if name not in _PLACE_KEYS}
            self._listener(Progress(label, done, total, values))


def _number(name: str, value: object) -> float:
    """A plain Python number, with NaN for None."""
    if value is None:
        return float("nan")
    array = np.asarray(value)
    if array.shape == () and isinstance(plain := array.item(), numbers.Real):
        return plain if isinstance(plain, int) else float(plain)
    raise TypeError(f"job.report takes numbers, but {name} is {type(value).__name__}")
