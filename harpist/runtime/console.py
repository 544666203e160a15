"""Shows a job's events: a bar on a terminal, and plain lines in a log."""

import sys
import time
from typing import Any, Self

from harpist.runtime.events import Event, Note, Progress, Summary

_BAR_AFTER_SECONDS = 0.5
_LINE_SECONDS = 5.0


class Console:
    def __init__(self, quiet: bool, shows_summary: bool) -> None:
        self._quiet, self._shows_summary = quiet, shows_summary
        self._bar: Any = None
        self._first: Progress | None = None  # Of the phase under way,
        self._began = self._printed = 0.0  # and when that came.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def __call__(self, event: Event) -> None:
        match event:
            case Note(text):
                self._say(text)
            case Progress() if not self._quiet:
                self._progress(event)
            case Summary(results, closing) if self._shows_summary:
                self._close_bar()
                if results:
                    print(results, flush=True)
                self._say("\n".join(closing))

    def _say(self, text: str) -> None:
        if not self._quiet:
            print(text, file=sys.stderr, flush=True)

    def _progress(self, event: Progress) -> None:
        now, first = time.monotonic(), self._first
        if (
            not first
            or (first.label, first.total) != (event.label, event.total)
            or event.done < first.done
        ):
            self._close_bar()
            first = self._first = event
            self._began = self._printed = now
        values = "".join(f"  {name} {value:.6g}" for name, value in event.values.items())
        if sys.stderr.isatty():
            if now - self._began >= _BAR_AFTER_SECONDS:
                self._draw(event, values)
        elif now - self._printed >= _LINE_SECONDS or (
            event.done == event.total and event.label != "reading"
        ):
            line = f"{event.label}: {event.done:,} of {event.total:,}{values}"
            if first.done < event.done < event.total:
                pace = (now - self._began) / (event.done - first.done)
                line += f"  ({pace * (event.total - event.done):,.0f} s left)"
            self._printed = now
            self._say(line)
        if event.done == event.total:
            self._close_bar()
            self._first = None

    def _draw(self, event: Progress, values: str) -> None:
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
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
