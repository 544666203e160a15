"""Fast access to single elements of arrays, and operations on 64-bit words, for kernels.

An index counts elements from the start of a contiguous array. It must not be negative, and is
checked only under NUMBA_BOUNDSCHECK=1.
"""

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from harpist.kernels.simd import (
    Builder,
    Context,
    Lowering,
    Signature,
    TypingContext,
    Values,
    address,
)

__all__ = ["add_at", "at", "put", "trailing_zeros"]

_WORD = ir.IntType(64)


@intrinsic
def load_word(_: TypingContext, data: types.Array, index: types.Integer) -> Lowering:
    """Load the eight bytes from data[index] as a word, with the first in the lowest bits."""

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        start = address(context, builder, data, args[0], args[1], 8)
        return builder.load(builder.bitcast(start, _WORD.as_pointer()), align=1)

    return types.uint64(data, types.intp), emit


@intrinsic
def at(_: TypingContext, array: types.Array, index: types.Integer) -> Lowering:
    """Read array.flat[index], without Numba's test for a negative index.

    Args:
        array: A contiguous array.
        index: The element's position.

    Returns:
        The element.
    """

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        return builder.load(address(context, builder, array, args[0], args[1], 1))

    return array.dtype(array, types.intp), emit


@intrinsic
def put(
    _: TypingContext, array: types.Array, index: types.Integer, value: types.Number
) -> Lowering:
    """Set array.flat[index], without Numba's test for a negative index.

    Args:
        array: A contiguous array.
        index: The element's position.
        value: The new value, which is converted to the array's type.
    """

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> None:
        builder.store(args[2], address(context, builder, array, args[0], args[1], 1))

    return types.void(array, types.intp, array.dtype), emit


@intrinsic
def trailing_zeros(_: TypingContext, word: types.Integer) -> Lowering:
    """Count the zero bits below the lowest one bit.

    Args:
        word: A 64-bit integer, such as the result of `simd.bits`.

    Returns:
        The position of the lowest one bit, or 64 if there is none.
    """
    return types.intp(types.uint64), lambda c, builder, s, args: builder.cttz(*args, _DEFINED)


@intrinsic
def leading_zeros(_: TypingContext, word: types.Integer) -> Lowering:
    """Count the zero bits above the highest one bit of a 64-bit word."""
    return types.intp(types.uint64), lambda c, builder, s, args: builder.ctlz(*args, _DEFINED)


@intrinsic
def count_ones(_: TypingContext, word: types.Integer) -> Lowering:
    """Count the one bits of a 64-bit word."""
    return types.intp(types.uint64), lambda c, builder, s, args: builder.ctpop(*args)


@intrinsic
def add_at(
    _: TypingContext, array: types.Array, index: types.Integer, amount: types.Integer
) -> Lowering:
    """Add to array.flat[index], without Numba's test for a negative index. It is not atomic.

    Args:
        array: A contiguous array of integers.
        index: The element's position.
        amount: The whole number to add.
    """

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> None:
        cell = address(context, builder, array, args[0], args[1], 1)
        builder.store(builder.add(builder.load(cell), args[2]), cell)

    return types.void(array, types.intp, array.dtype), emit


_DEFINED = ir.IntType(1)(0)  # A word of zeros has 64 of them.


@intrinsic
def multiply_high(_: TypingContext, left: types.Integer, right: types.Integer) -> Lowering:
    """Return the upper half of the 128-bit product of two words."""

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(arg, wide) for arg in args))
        return builder.trunc(builder.lshr(product, wide(64)), _WORD)

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def as_float(_: TypingContext, word: types.Integer) -> Lowering:
    """Return the double that has the bits of this word."""

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.uint64), emit
