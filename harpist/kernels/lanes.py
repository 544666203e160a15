"""Operations across the lanes of a vector, and drawing from weights by means of them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from harpist.kernels.cache import helper
from harpist.kernels.simd import Vector, bits
from harpist.kernels.words import at, count_ones

_INT = ir.IntType(32)


@intrinsic(prefer_literal=True)
def lane_numbers(_: Any, lanes: Any) -> Any:
    """0, 1, 2, ... as int32."""
    vector = Vector(types.int32, lanes.literal_value)
    return vector(lanes), lambda c, b, s, a: c.get_value_type(vector)(list(range(vector.lanes)))


@intrinsic
def lane_count(_: Any, vector: Any) -> Any:
    return types.intp(vector), lambda c, b, s, a: ir.IntType(64)(vector.lanes)


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, types.intp), lambda c, builder, s, a: builder.extract_element(*a)


@intrinsic
def prefix_sum(_: Any, vector: Any) -> Any:
    """In each lane, the sum of the lanes up to it."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        add = builder.fadd if isinstance(vector.dtype, types.Float) else builder.add
        sums, zeros, lanes = args[0], args[0].type(None), vector.lanes
        for step in (1 << power for power in range(lanes.bit_length() - 1)):
            sources = [each - step if each >= step else lanes for each in range(lanes)]
            sums = add(
                sums, builder.shuffle_vector(sums, zeros, ir.VectorType(_INT, lanes)(sources))
            )
        return sums

    return vector(vector), emit


@helper
def locate(
    running: np.ndarray, start: int, rows: int, sums: Any, ends: Any, target: Any
) -> tuple[int, Any]:
    """Which weight a point of their total falls in, and how far into it.

    The weights are `rows` vectors. Their running sums lie at running[start:], of which `sums`
    is the last and `ends` its prefix sum. A lane is found, then a row in it, without branches.
    Rounding may give a position in the last row's padding, so the caller must clamp it.
    """
    lanes = lane_count(sums)
    column = min(count_ones(bits(ends <= target)), lanes - 1)
    rest = target - lane(ends - sums, column)
    row, passed = 0, rest - rest
    for earlier in range(rows - 1):
        so_far = at(running, start + earlier * lanes + column)
        row += so_far <= rest
        passed = so_far if so_far <= rest else passed
    return row * lanes + column, rest - passed
