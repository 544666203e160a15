"""Operations across the lanes of a vector, and weighted random draws by means of them.

Only kernels and helpers can call these.
"""

import numpy as np
from llvmlite import ir
from numba import float32, float64, int32, types
from numba.extending import intrinsic

from harpist.kernels.cache import helper
from harpist.kernels.simd import (
    Builder,
    Context,
    Lowering,
    Signature,
    TypingContext,
    Values,
    Vector,
    address,
    bits,
    call_llvm,
    convert,
    load_like,
    suffix,
    view,
    where,
)
from harpist.kernels.words import count_ones

__all__ = [
    "as_float32",
    "choose_lane",
    "choose_row",
    "lane",
    "lane_min",
    "lane_numbers",
    "lane_sum",
    "prefix_sum",
    "transpose",
]

_INT = ir.IntType(32)


@intrinsic(prefer_literal=True)
def lane_numbers(_: TypingContext, lanes: types.IntegerLiteral) -> Lowering:
    """Make the vector 0, 1, 2 and so on.

    Args:
        lanes: The number of lanes, a constant.

    Returns:
        A vector of int32.
    """
    vector = Vector(types.int32, lanes.literal_value)
    return vector(lanes), lambda c, b, s, a: c.get_value_type(vector)(list(range(vector.lanes)))


@intrinsic
def lane_count(_: TypingContext, vector: Vector) -> Lowering:
    """Return a vector's number of lanes, as a constant."""
    return types.intp(vector), lambda c, b, s, a: ir.IntType(64)(vector.lanes)


@intrinsic
def lane(_: TypingContext, vector: Vector, index: types.Integer) -> Lowering:
    """Read one lane of a vector.

    Args:
        vector: The values.
        index: The lane's number, from 0.

    Returns:
        The number in that lane.
    """
    return vector.dtype(vector, types.intp), lambda c, builder, s, a: builder.extract_element(*a)


@intrinsic
def prefix_sum(_: TypingContext, vector: Vector) -> Lowering:
    """Compute the running sum across a vector's lanes.

    Args:
        vector: The values, in a number of lanes that is a power of two.

    Returns:
        A vector in which each lane holds the sum of the lanes up to and including it.
    """

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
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
def transpose(
    _: TypingContext,
    array: types.Array,
    start: types.Integer,
    stride: types.Integer,
    into: types.Array,
    lanes: types.IntegerLiteral,
) -> Lowering:
    """Copy a square block of an array, with its rows and columns exchanged.

    Args:
        array: A contiguous array.
        start: The position of the block's first element.
        stride: The distance from one of its rows to the next, in elements.
        into: An array of the same type, whose first `lanes` x `lanes` elements get the result.
        lanes: The block's side, a constant power of two.
    """
    size = lanes.literal_value

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> None:
        kind = context.get_value_type(Vector(array.dtype, size))

        def place(of: ir.Value, index: ir.Value) -> ir.Value:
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


def _reduction(vector: Vector, operation: str, flag: str, *start: float) -> Lowering:
    """Build one of LLVM's reductions, with a fast-math flag, and a start value if it takes one."""

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        kind, name = args[0].type.element, f"llvm.vector.reduce.{operation}.{suffix(vector)}"
        reduced = call_llvm(builder, name, kind, [*map(kind, start), args[0]])
        reduced.fastmath.add(flag)
        return reduced

    return vector.dtype(vector), emit


@intrinsic
def lane_min(_: TypingContext, vector: Vector) -> Lowering:
    """Find the least of a vector's lanes.

    Args:
        vector: Floats, none of which is NaN.

    Returns:
        The least.
    """
    return _reduction(vector, "fmin", "nnan")


@intrinsic
def lane_sum(_: TypingContext, vector: Vector) -> Lowering:
    """Add up a vector's lanes, in whichever order is fastest on this machine.

    Args:
        vector: Floats, in any number of lanes.

    Returns:
        The sum.
    """
    return _reduction(vector, "fadd", "reassoc", -0.0)


@helper
def as_float32(counts: Vector) -> Vector:
    """Convert int64 lanes to float32, faster than `convert` does on machines with only AVX2.

    Args:
        counts: A vector of int64, each less than 2**51 in size.

    Returns:
        A vector of float32.
    """
    return convert(view(counts + 0x4338000000000000, float64) - 1.5 * 2.0**52, float32)


@helper
def choose_lane(sums: Vector, ends: Vector, target: float) -> tuple[int, Vector]:
    """Do the first half of a weighted draw: find the lane that a random point falls in.

    The weights lie in several vectors, as the rows of a matrix. `choose_row` does the second half.

    Args:
        sums: Each lane's total weight over all rows.
        ends: The `prefix_sum` of `sums`.
        target: A uniform point between 0 and the total of all weights.

    Returns:
        The lane's number, and a vector of how far the point lies past the start of each lane.
    """
    return min(count_ones(bits(ends <= target)), lane_count(sums) - 1), target - (ends - sums)


@helper
def choose_row(running: np.ndarray, start: int, rows: int, column: int, rests: Vector) -> int:
    """Do the second half of a weighted draw: find the row within the lane of `choose_lane`.

    Args:
        running: An array that holds, row after row, each lane's running sum of weights.
        start: The position in `running` of the first row.
        rows: The number of rows.
        column: The lane that `choose_lane` returned.
        rests: The vector that `choose_lane` returned.

    Returns:
        The drawn weight's position, row * lanes + column. Rounding may give one in the last row's
        padding, so the caller must clamp it.
    """
    lanes, passed = lane_count(rests), convert(rests, int32) & 0
    for row in range(rows - 1):
        is_past = load_like(running, start + row * lanes, rests) <= rests
        passed = where(is_past, passed + 1, passed)
    return lane(passed, column) * lanes + column
