"""Operations on 64-bit words that Numba lacks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from harpist.kernels.simd import address

_WORD = ir.IntType(64)


@intrinsic
def load_word(_: Any, data: Any, index: Any) -> Any:
    """The eight bytes from data[index], with the first in the lowest bits."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = address(context, builder, data, args[0], args[1], 8)
        return builder.load(builder.bitcast(start, _WORD.as_pointer()), align=1)

    return types.uint64(data, types.intp), emit


@intrinsic
def at(_: Any, array: Any, index: Any) -> Any:
    """array.flat[index], without Numba's test for a negative index."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(address(context, builder, array, args[0], args[1], 1))

    return array.dtype(array, types.intp), emit


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """array.flat[index] = value, without Numba's test for a negative index."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, array, args[0], args[1], 1))

    return types.void(array, types.intp, array.dtype), emit


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    return types.intp(types.uint64), lambda c, builder, s, args: builder.cttz(*args, _DEFINED)


@intrinsic
def leading_zeros(_: Any, word: Any) -> Any:
    return types.intp(types.uint64), lambda c, builder, s, args: builder.ctlz(*args, _DEFINED)


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    return types.intp(types.uint64), lambda c, builder, s, args: builder.ctpop(*args)


@intrinsic
def add_at(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """array.flat[index] += amount, for integers."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        cell = address(context, builder, array, args[0], args[1], 1)
        builder.store(builder.add(builder.load(cell), args[2]), cell)

    return types.void(array, types.intp, array.dtype), emit


_DEFINED = ir.IntType(1)(0)  # A word of zeros has 64 of them.


@intrinsic
def multiply_high(_: Any, left: Any, right: Any) -> Any:
    """The upper half of the 128-bit product."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(arg, wide) for arg in args))
        return builder.trunc(builder.lshr(product, wide(64)), _WORD)

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def as_float(_: Any, word: Any) -> Any:
    """The double with these bits."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.uint64), emit
