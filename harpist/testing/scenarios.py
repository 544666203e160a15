"""Runs a plugin at several worker counts, and killed and resumed, and compares the results."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from harpist import Frame, JobError, Result, UserError, run
from harpist.io.results.folder import Loaded
from harpist.runtime import faults
from harpist.runtime.declaration import PluginFunction
from harpist.runtime.in_memory import Data
from harpist.runtime.plugins.options import OptionValue
from harpist.testing.answers import require_one_answer

_PREVIEW = "preview"  # A value of this name is a sample for the report, and is not compared.
_KILLS = {
    faults.KILL_AT_END: "when killed and resumed after the final step",
    faults.KILL: "when killed and resumed after the second step",
}


def check(
    plugin: str | PluginFunction,
    /,
    *inputs: Data,
    workers: Sequence[int] = (1, 2, 3),
    tolerance: float = 1e-6,
    metrics: Sequence[str] | None = None,
    **options: OptionValue,
) -> None:
    """Run a plugin in several scenarios, and raise AssertionError if their results differ.

    It runs at each worker count, with a worker that gets no rows, and killed and resumed both after
    its second step and after its final one. Every error says in which scenario it came.
    It also finds a number that each worker passes to `job.report` for its own rows alone.
    A model must give the input's first rows one answer, alone or together, by the command on
    CSV, Parquet, JSON and Excel, on each kind of data frame, and in the service.

    Args:
        plugin: As for `harpist.run`.
        *inputs: As for `harpist.run`.
        workers: The worker counts to compare.
        tolerance: How far numbers may differ between worker counts, as a share of their array's
            largest. After resuming they must be the same.
        metrics: For a model that is random, the metrics of its quality. Only they are compared
            between worker counts.
        **options: As for `harpist.run`.
    """
    with tempfile.TemporaryDirectory(prefix="harpist-") as folder:

        def ran(scenario: str, count: int, **more: OptionValue) -> Result:
            own: dict[str, OptionValue] = {
                "workers": count,
                "output": f"{folder}/{scenario}",
                "quiet": True,
            }
            with _named(scenario):
                result = run(plugin, *inputs, **options | own | more)
                dict(result)  # Every file must load.
                result.report_page()
            return result

        with _fault(faults.AUDIT):
            by_count = {count: ran(_with(count), count) for count in dict.fromkeys([*workers, 2])}
        first, others = by_count[workers[0]], {_with(n): result for n, result in by_count.items()}
        with _fault(faults.IDLE):
            others["with an empty worker"] = ran("with an empty worker", max(by_count))
        for scenario, other in list(others.items())[1:]:
            _require_alike(f"{scenario} and {_with(workers[0])}", other, first, tolerance, metrics)

        for fault, scenario in _KILLS.items():
            try:
                with _fault(fault):
                    again = ran(scenario, 2, checkpoint_every=1)
            except JobError as error:
                if "SIGKILL" not in str(error):
                    raise
                again = ran(scenario, 2, resume=True)
                _require_alike(f"{scenario}, and when not", again, by_count[2], 0, None)
            else:  # It has too few checkpoints to be killed.
                _require_alike("with the same seed twice", again, by_count[2], 0, None)
                break
        _require_joint_reports(by_count, again, tolerance)
        if inputs and first.declaration.model:
            require_one_answer(first, inputs[0], options, Path(folder))


def _with(workers: int) -> str:
    """The name of a plain run."""
    return f"with {workers} worker{'s' * (workers != 1)}"


@contextmanager
def _named(scenario: str) -> Iterator[None]:
    """Say in any error which scenario it came from."""
    try:
        yield
    except (JobError, UserError) as error:
        error.args = (f"{scenario}: {error}",)
        raise
    except Exception as error:
        error.add_note(f"That was {scenario}.")
        raise


@contextmanager
def _fault(kind: str) -> Iterator[None]:
    """Inject a fault into the jobs that the block starts."""
    with patch.dict(os.environ, {faults.VARIABLE: kind}):
        yield


def _require_alike(
    case: str, found: Result, expected: Result, tolerance: float, metrics: Sequence[str] | None
) -> None:
    """Raise AssertionError, naming the case, at the first value that differs."""
    if (list(found), list(found.metrics)) != (list(expected), list(expected.metrics)):
        raise AssertionError(f"the result has other names {case}")
    pairs = [
        (name, found.metrics[name], expected.metrics[name]) for name in metrics or found.metrics
    ]
    for name, ours, theirs in pairs + [
        (name, found[name], expected[name]) for name in found if not metrics and name != _PREVIEW
    ]:
        if not _are_alike(ours, theirs, tolerance):
            raise AssertionError(f"{name!r} differs {case}: {ours!r} against {theirs!r}")


def _require_joint_reports(by_count: dict[int, Result], again: Result, tolerance: float) -> None:
    """Raise AssertionError for a reported number that stands for the master's rows alone."""

    def curve(history: list[dict[str, float]], name: str) -> np.ndarray:
        values = np.array([row.get(name) for row in history], float)
        return values[~np.isnan(values)]

    master, other = by_count[2].manifest["histories"]
    for name in dict.fromkeys(name for row in master for name in row):
        kept, theirs = curve(master, name), curve(other, name)
        if not (len(kept) and len(theirs)) or np.array_equal(kept, theirs):
            continue
        is_repeatable = _are_alike(curve(again.history, name), kept, 0)  # Unlike a measured time.
        is_whole = 1 in by_count and _are_alike(curve(by_count[1].history, name), kept, tolerance)
        if is_repeatable and not is_whole:
            raise AssertionError(
                f"job.report is given each worker's own {name!r} {_with(2)}, but keeps only that "
                "of worker 0. Combine it with allreduce first."
            )


def _are_alike(ours: Loaded, theirs: Loaded, tolerance: float) -> bool:
    """Whether two values have one form, and numbers within the tolerance."""
    if isinstance(ours, Frame | dict):
        return list(ours) == list(theirs) and all(
            _are_alike(ours[k], theirs[k], tolerance) for k in ours
        )
    if hasattr(ours, "tocsr"):
        return (
            ours.shape == theirs.shape
            and abs(ours * 1.0 - theirs).max() <= tolerance * abs(theirs).max()
        )
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(
            _are_alike(*pair, tolerance) for pair in zip(ours, theirs, strict=True)
        )
    if np.shape(ours) != np.shape(theirs) or np.asarray(ours).dtype.kind != "f":
        return np.array_equal(ours, theirs)
    scale = np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(initial=0)
    return bool(np.isclose(ours, theirs, 0, tolerance * scale, equal_nan=True).all())
