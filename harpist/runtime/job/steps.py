"""The loop of steps: where a job is, and what happens between two steps."""

import inspect
import sys
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from types import CodeType, SimpleNamespace

from harpist.clock import Clock
from harpist.errors import JobError
from harpist.runtime import machine
from harpist.runtime.job.log import RunLog
from harpist.stack import plugin_place


class Checkpointer:
    """Is told of the steps of outermost loops, which count from 1. This one saves nothing."""

    def restore(self, index: int, state: SimpleNamespace) -> None:
        """If the job is resuming, fill its state of this number with the saved values."""

    def first_step(self, loop: int, count: int) -> int:
        """The step at which a loop of `count` steps starts: 0, unless the job is resuming."""
        return 0

    def after_step(self, loop: int, done: int, count: int) -> None:
        """Save if that is due. Raises `Interrupted` once it has saved for a stop."""

    def stop_after_step(self) -> bool:
        """Have the job end at this step's end. Returns whether there is a state to save then."""
        return False


class StepLoop:
    """A worker's place in the job's loops, which may be nested."""

    def __init__(self, clock: Clock, log: RunLog) -> None:
        self.checkpoints = Checkpointer()
        self.loops = 0  # How many outermost loops have begun.
        self.steps: list[int] = []  # The step of each loop that is under way, outermost first.
        self._clock, self._log = clock, log
        self._step_began = 0.0
        self.shuffles = 0  # In this step.
        self._reports: Counter[str] = Counter()  # How often this outermost step reported a name,
        self._usual_reports: Counter[str] = Counter()  # and the most that a finished one did.
        self._source: str | None = None  # The line that began the outermost loop.
        self._problem: str | None = None

    @property
    def seconds_in_step(self) -> float:
        """How long the outermost step has taken so far. Any thread may ask."""
        return time.perf_counter() - self._step_began if self.steps else 0.0

    def report(self, values: Mapping[str, object]) -> None:
        """Add values to the history, under the outermost step."""
        place = {"step": self.steps[0] + 1} if self.steps else {}
        place |= {"loop": self.loops} if self.steps and self.loops > 1 else {}
        self._log.record(place, values)
        self._reports.update(values.keys())

    def require_true_history(self) -> None:
        """At the plugin's return: refuse reports that may have gone to a step that was over."""
        if self.steps:
            self._suspect_late_reports()
        if self._problem:
            raise JobError(self._problem)

    def run(self, steps: "Steps") -> Generator[int, None, None]:
        """Yield the steps that are left, and count as inside the loop until closed."""
        is_outermost, is_continued = not self.steps, steps.current is not None
        if is_continued and steps.place != (self.loops, len(self.steps)):
            problem = "a loop of job.steps cannot go on after another has begun"
            raise RuntimeError(f"{problem}; call job.steps again")
        # The step at which a loop was left ends once that loop is taken up again.
        first = self._begin(steps) if steps.current is None else steps.current
        self.steps.append(first)
        driver = None
        try:
            if is_outermost and not is_continued and steps.ends_after(first):
                self._end_step(steps, first)
            for step in range(first, steps.count):
                self.steps[-1] = steps.current = step
                self.shuffles, driver = 0, _resumer()
                if not (is_continued and step == first):
                    yield step
                is_last = steps.ends_after(step + 1)
                if is_outermost:
                    self._end_step(steps, step + 1)
                if is_last:
                    break
            steps.current = steps.count
        except GeneratorExit:
            if is_outermost and _resumer() is not driver:  # Not by `break`, but some time after.
                self._suspect_late_reports()
            raise
        finally:
            self.steps.pop()
            self.shuffles = 0
            if is_outermost and self.loops == 1:
                machine.return_freed_memory()

    def _begin(self, steps: "Steps") -> int:
        """Enter a new loop, and return its first step."""
        if not self.steps:
            self.loops += 1
            self._source = plugin_place(inspect.currentframe())
            self._reports, self._usual_reports = Counter(), Counter()
            if self.loops == 1:
                machine.return_freed_memory()
            self._step_began = time.perf_counter()
        steps.place = self.loops, len(self.steps)
        return 0 if self.steps else self.checkpoints.first_step(self.loops, steps.count)

    def _end_step(self, steps: "Steps", done: int) -> None:
        """Show the progress of an outermost loop, and perhaps save a checkpoint."""
        self._log.progress(steps.label, done, steps.count, shows_values=True)
        self._clock.mark("step", f"{steps.label} {done}", self._step_began)
        self._step_began = time.perf_counter()
        self._usual_reports |= self._reports
        self._reports = Counter()
        self.checkpoints.after_step(self.loops, done, steps.count)

    def _suspect_late_reports(self) -> None:
        """A loop stayed open past its end. That did harm if its last step got extra reports."""
        if extra := self._reports - self._usual_reports:
            self._problem = (
                f"the loop of job.steps at {self._source} was left but not closed, so it is "
                f"unclear which step the report of {next(iter(extra))!r} belongs to. Write "
                "`for step in job.steps(...)`, and keep no wrapper such as enumerate in a variable."
            )


class Steps(Iterator[int]):
    """What `job.steps` returns.

    A `for` statement gets a generator of its own, so that `break` ends the step at once even if
    this object is kept in a variable.
    """

    def __init__(
        self, loop: StepLoop, count: int, label: str, until: Callable[[], bool] | None
    ) -> None:
        self.count, self.label, self._until = max(0, count), label, until
        self.current: int | None = None  # The step given last, or `count` after the end.
        self.place = 0, 0  # The number of its outermost loop, and its depth in that.
        self._loop = loop
        self._by_hand: Generator[int, None, None] | None = None  # For `next`.

    def __iter__(self) -> Iterator[int]:
        held, self._by_hand = self._by_hand, None
        return iter(()) if self.current == self.count else held or self._loop.run(self)

    def __next__(self) -> int:
        if self.current == self.count:
            raise StopIteration
        self._by_hand = self._by_hand or self._loop.run(self)
        return next(self._by_hand)

    def ends_after(self, done: int) -> bool:
        """Ask the plugin whether these steps were enough, and if so make them all."""
        if is_enough := bool(self._until and self._until()):
            self.count = done
        return is_enough


def _resumer() -> CodeType | None:
    """The code that resumed or closed the generator that calls this."""
    resumer = sys._getframe(1).f_back  # noqa: SLF001
    return resumer.f_code if resumer else None
