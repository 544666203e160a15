"""How two partitions with one id become one."""

import operator
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from harpist.errors import CollectiveError

Combiner = Literal["sum", "min", "max", "concat"] | Callable[[Any, Any], Any]

ELEMENTWISE: dict[Any, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}
_ON_OBJECTS: dict[str, Callable[[Any, Any], Any]] = {
    "sum": operator.add,
    "min": min,
    "max": max,
    "concat": operator.add,
}


def checked(combiner: Combiner) -> Combiner:
    if callable(combiner) or combiner in _ON_OBJECTS:
        return combiner
    raise ValueError(f"a combiner is sum, min, max, concat or a function f(a, b), not {combiner!r}")


def is_elementwise(combiner: Combiner) -> bool:
    return isinstance(combiner, str) and combiner in ELEMENTWISE


def is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def as_partition(value: Any, combiner: Combiner) -> Any:
    """Numbers become arrays for the named combiners, so that "sum" never joins two lists."""
    if callable(combiner):
        return value
    if isinstance(value, bool):
        return np.asarray(int(value))
    if isinstance(value, int | float | complex | np.generic):
        return np.asarray(value)
    if isinstance(value, list | tuple) and combiner != "concat":
        return np.asarray(value)
    return value


def combine(combiner: Combiner, id: int, left: Any, right: Any) -> Any:
    """A new partition. The named combiners never broadcast, nor mix numbers with text."""
    if callable(combiner):
        return combiner(left, right)
    try:
        if not isinstance(left, np.ndarray) and not isinstance(right, np.ndarray):
            return _ON_OBJECTS[combiner](left, right)
        if type(left) is type(right) and is_numeric(left) == is_numeric(right):
            if combiner == "concat":
                return np.concatenate([np.atleast_1d(left), np.atleast_1d(right)])
            if left.shape == right.shape:
                return np.asarray(ELEMENTWISE[combiner](left, right))
    except (TypeError, ValueError):
        pass
    raise CollectiveError(
        f"partition {id}: cannot {combiner} {_describe(left)} with {_describe(right)}"
    )


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} of shape {value.shape}"
    return f"a {type(value).__name__}"
