"""Operations across the lanes of a vector, and drawing from weights by means of them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, float64, int32, types
from numba.extending import intrinsic

from harpist.kernels.cache import helper
from harpist.kernels.simd import Vector, address, bits, call_llvm, convert, load_like, view, where
from harpist.kernels.words import count_ones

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


@intrinsic(prefer_literal=True)
def transpose(_: Any, array: Any, start: Any, stride: Any, into: Any, lanes: Any) -> Any:
    """Of a square whose rows begin at array.flat[start::stride], to the start of `into`."""
    size = lanes.literal_value

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        kind = context.get_value_type(Vector(array.dtype, size))

        def place(of: Any, index: Any) -> Any:
            return builder.bitcast(
                address(context, builder, array, of, index, size), kind.as_pointer()
            )

        number, half = args[1].type, size // 2
        starts = [builder.add(args[1], builder.mul(args[2], number(row))) for row in range(size)]
        rows = [builder.load(place(args[0], index), align=1) for index in starts]
        zips = [[first + n // 2 + n % 2 * size for n in range(size)] for first in (0, half)]
        for _ in range(size.bit_length() - 1):  # So many perfect shuffles make a transposition.
            rows = [
                builder.shuffle_vector(
                    rows[row], rows[row + half], ir.VectorType(_INT, size)(order)
                )
                for row in range(half)
                for order in zips
            ]
        for row, vector in enumerate(rows):
            builder.store(vector, place(args[3], number(row * size)), align=1)

    return types.void(array, types.intp, types.intp, array, lanes), emit


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """Of any number of floats, in whichever order is fastest on this machine."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = args[0].type.element
        name = f"llvm.vector.reduce.fadd.v{vector.lanes}f{vector.dtype.bitwidth}"
        total = call_llvm(builder, name, kind, [kind(-0.0), args[0]])
        total.fastmath.add("reassoc")
        return total

    return vector.dtype(vector), emit


@helper
def as_float32(counts: Any) -> Any:
    """From int64 below 2**51, through a double's bits: AVX2 would convert lane by lane."""
    return convert(view(counts + 0x4338000000000000, float64) - 1.5 * 2.0**52, float32)


@helper
def choose_lane(sums: Any, ends: Any, target: Any) -> tuple[int, Any]:
    """The first half of a draw from weights that lie in several vectors.

    `sums` are the lanes' totals and `ends` is their prefix sum. Returns the lane that a point of
    the whole falls in, and for each lane how far the point is past its start.
    """
    return min(count_ones(bits(ends <= target)), lane_count(sums) - 1), target - (ends - sums)


@helper
def choose_row(running: np.ndarray, start: int, rows: int, column: int, rests: Any) -> int:
    """The second half: the weight's position, by the lanes' running sums at running[start:].

    Rounding may give one in the last row's padding, so the caller must clamp it.
    """
    lanes, passed = lane_count(rests), convert(rests, int32) & 0
    for row in range(rows - 1):
        is_past = load_like(running, start + row * lanes, rests) <= rests
        passed = where(is_past, passed + 1, passed)
    return lane(passed, column) * lanes + column
