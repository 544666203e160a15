"""`check` tries a plugin in the ways that break distributed code."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from harpist import Frame, JobError, Result, load, run
from harpist.runtime import faults


def check(
    plugin: str | Callable[..., Any],
    /,
    *inputs: Any,
    workers: Sequence[int] = (1, 2, 3),
    tolerance: float = 1e-6,
    metrics: Sequence[str] | None = None,
    **options: Any,
) -> None:
    """Run the plugin as `harpist.run` would, several times, and raise AssertionError at a fault.

    Between worker counts, all numbers must agree within the relative `tolerance`. For a model that
    is random, name the `metrics` of its quality, and only those must.
    """
    with tempfile.TemporaryDirectory(prefix="harpist-") as folder:

        def ran(name: str, count: int, **more: Any) -> Result:
            run(
                plugin,
                *inputs,
                workers=count,
                output=f"{folder}/{name}",
                quiet=True,
                **options | more,
            )
            result = load(f"{folder}/{name}")
            dict(result)  # Every file must load.
            return result

        first, most = ran("first", workers[0]), max(*workers, 2)
        with _fault(faults.IDLE):
            others = {"an empty worker": ran("idle", most)}
        for count in dict.fromkeys([*workers, 2]):
            others[f"{count} workers"] = first if count == workers[0] else ran(f"on-{count}", count)
        for case, other in others.items():
            _require_alike(f"with {case} and with {workers[0]}", other, first, tolerance, metrics)

        try:
            with _fault(faults.KILL):
                again = ran("killed", 2, checkpoint_every=1)
                case = "with the same seed twice"
        except JobError as error:
            if "SIGKILL" not in str(error):
                raise
            again = ran("killed", 2, resume=True)
            case = "when killed and resumed, and when not"
        _require_alike(case, again, others["2 workers"], 0, None)


@contextmanager
def _fault(kind: str) -> Iterator[None]:
    with patch.dict(os.environ, {faults.VARIABLE: kind}):
        yield


def _require_alike(
    case: str, found: Result, expected: Result, tolerance: float, metrics: Sequence[str] | None
) -> None:
    if (list(found), list(found.metrics)) != (list(expected), list(expected.metrics)):
        raise AssertionError(f"the result has other names {case}")
    pairs = [
        (name, found.metrics[name], expected.metrics[name]) for name in metrics or found.metrics
    ]
    for name, ours, theirs in pairs + [
        (name, found[name], expected[name]) for name in found if not metrics
    ]:
        if not _are_alike(ours, theirs, tolerance):
            raise AssertionError(f"{name!r} differs {case}: {ours!r} against {theirs!r}")


def _are_alike(ours: Any, theirs: Any, tolerance: float) -> bool:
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
