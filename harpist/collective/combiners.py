"""How two partitions with one id become one."""

import operator
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from harpist.errors import CollectiveError

Value: TypeAlias = Any
"""What a plugin hands to a collective: usually an array, but anything that can be pickled."""

Combiner = Literal["sum", "min", "max", "concat"] | Callable[[Value, Value], Value]

ELEMENTWISE: dict[Combiner, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}
_ON_OBJECTS: dict[str, Callable[[Value, Value], Value]] = {
    "sum": operator.add,
    "min": min,
    "max": max,
    "concat": operator.add,
}


def checked(combiner: Combiner) -> Combiner:
    """The combiner itself, or a ValueError if it is none."""
    if callable(combiner) or combiner in _ON_OBJECTS:
        return combiner
    raise ValueError(f"a combiner is sum, min, max, concat or a function f(a, b), not {combiner!r}")


def is_elementwise(combiner: Combiner) -> bool:
    """Whether the combiner is sum, min or max."""
    return isinstance(combiner, str) and combiner in ELEMENTWISE


def is_numeric(value: Value) -> bool:
    """Whether the value is a NumPy array of numbers."""
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def as_partition(value: Value, combiner: Combiner) -> Value:
    """The value as a table holds it.

    For the named combiners numbers become arrays, so that "sum" never joins two lists.
    """
    if callable(combiner):
        return value
    if isinstance(value, bool):
        return np.asarray(int(value))
    if isinstance(value, int | float | complex | np.generic):
        return np.asarray(value)
    if isinstance(value, list | tuple) and combiner != "concat":
        return np.asarray(value)
    return value


def combine(combiner: Combiner, id: int, left: Value, right: Value) -> Value:
    """Two partitions as one. The named combiners never broadcast, nor mix numbers with text."""
    if callable(combiner):
        return combiner(left, right)
    try:
        if not isinstance(left, np.ndarray) and not isinstance(right, np.ndarray):
            return _ON_OBJECTS[combiner](left, right)
        if type(left) is type(right) and _holds_numbers(left) == _holds_numbers(right):
            if combiner == "concat":
                return np.concatenate([np.atleast_1d(left), np.atleast_1d(right)])
            if left.shape == right.shape:
                return elementwise(combiner, left, right)
    except CollectiveError as error:
        raise CollectiveError(f"partition {id}: {error}") from None
    except (TypeError, ValueError):
        pass
    raise CollectiveError(
        f"partition {id}: cannot {combiner} {_describe(left)} with {_describe(right)}"
    )


def elementwise(combiner: Combiner, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A new array of sums, minima or maxima. Whole numbers are exact, or else it is an error."""
    dtype = np.result_type(left, right)
    combined = np.asarray(ELEMENTWISE[combiner](left, right), dtype)
    if left.dtype.kind in "iu" and right.dtype.kind in "iu":
        if dtype.kind == "f":  # NumPy's type for signed and unsigned 64-bit numbers together.
            require_exact(combined, ELEMENTWISE[combiner](left.astype(object), right))
        elif combiner == "sum" and ((combined < left) != (right < 0)).any():
            require_exact(combined, left.astype(object) + right)
    return combined


def may_overflow(array: np.ndarray, terms: int) -> bool:
    """Whether a sum of this many whole numbers like the array's might not fit in their type."""
    if array.dtype.kind not in "iu" or not array.size:
        return False
    reach = abs(array.item()) if array.size == 1 else max(int(array.max()), -int(array.min()))
    return reach * terms >= 1 << (8 * array.itemsize - (array.dtype.kind == "i"))


def require_exact(found: np.ndarray, exact: Value) -> None:
    """Raise unless NumPy's result equals `exact`, which was computed with Python's integers."""
    exact = np.asarray(exact, object).reshape(-1)
    if len(wrong := exact[exact != found.reshape(-1).astype(object)]):
        raise CollectiveError(
            f"the result {wrong[0]:,} does not fit in {found.dtype}; convert the values to a "
            "wider type first"
        )


def _holds_numbers(array: np.ndarray) -> bool:
    """Whether an array is numeric, or is one whole number too large for NumPy's types."""
    return is_numeric(array) or (array.ndim == 0 and isinstance(array.item(), int))


def _describe(value: Value) -> str:
    """A partition's type and shape, for a message."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype} of shape {value.shape}"
    return f"a {type(value).__name__}"
