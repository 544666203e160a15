"""Shows a job's events: a bar on a terminal, and plain lines in a log."""

import os
import sys
import time
from contextlib import AbstractContextManager
from typing import Any, TextIO

from harpist.runtime.events import Event, Failure, Note, Progress, Summary

_BAR_AFTER_SECONDS = 0.5
_LINE_SECONDS = 5.0


def write(text: str, stream: TextIO) -> None:
    """Write at once. If the reader has gone, as after `| head`, the job goes on unheard."""
    try:
        stream.write(text)
        stream.flush()
    except BrokenPipeError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def complain(failure: Failure) -> int:
    """Tell the user why the command failed, and return its exit status."""
    write(f"harpist: {failure}\n", sys.stderr)
    return failure.status


class Console(AbstractContextManager["Console"]):
    """A listener that shows each event to the user."""

    def __init__(self, quiet: bool, shows_summary: bool = False) -> None:
        self._quiet, self._shows_summary = quiet, shows_summary
        self._bar: Any = None  # Of `rich`, which is imported only to draw one.
        self._first: Progress | None = None  # Of the phase under way,
        self._began = self._printed = 0.0  # and when that came.

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def __call__(self, event: Event) -> None:
        """Show an event."""
        match event:
            case Note(text):
                self._say(text)
            case Progress() if not self._quiet:
                self._progress(event)
            case Summary(results, closing) if self._shows_summary:
                self._close_bar()
                if results:
                    write(f"{results}\n", sys.stdout)
                self._say("\n".join(closing))

    def _say(self, text: str) -> None:
        """Write a line to standard error, unless the job is quiet."""
        if not self._quiet:
            write(f"{text}\n", sys.stderr)

    def _progress(self, event: Progress) -> None:
        """Show progress: as a bar on a terminal, and as a line now and then in a log."""
        now, first, is_last = time.monotonic(), self._first, event.done == event.total
        is_same = first and (first.label, first.total) == (event.label, event.total)
        if not first or not is_same or event.done < first.done:
            self._close_bar()
            first = self._first = event
            self._began = self._printed = now
        values = "".join(f"  {name} {value:.6g}" for name, value in event.values.items())
        if sys.stderr.isatty():
            if now - self._began >= _BAR_AFTER_SECONDS:
                self._draw(event, values)
        elif now - self._printed >= _LINE_SECONDS or (is_last and event.label != "reading"):
            line = f"{event.label}: {event.done:,} of {event.total:,}{values}"
            if first.done < event.done < event.total:
                pace = (now - self._began) / (event.done - first.done)
                line += f"  ({pace * (event.total - event.done):,.0f} s left)"
            self._printed = now
            self._say(line)
        if is_last:
            self._close_bar()
            self._first = None

    def _draw(self, event: Progress, values: str) -> None:
        """Move the bar, after making it if there is none."""
        if self._bar is None:
            from rich import console, progress

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeRemainingColumn(),
                progress.TextColumn("{task.fields[values]}", markup=False),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=sys.stdout.isatty(),
                refresh_per_second=4,
            )
            self._bar.add_task(event.label, total=event.total, completed=event.done, values=values)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=event.done, values=values)

    def _close_bar(self) -> None:
        """Take the bar away, if there is one."""
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
