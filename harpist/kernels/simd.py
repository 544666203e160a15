"""SIMD vectors for kernels.

Numba will not vectorise a running sum or a search. These intrinsics emit LLVM's portable
vector types, so a kernel stays plain Python and names no instruction set. Only kernels and
helpers can call them. An index counts elements from the start of a contiguous array, and is
checked only under NUMBA_BOUNDSCHECK=1.
"""

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.core import base, cgutils, typing
from numba.core.datamodel import DataModelManager
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

__all__ = [
    "REGISTER_BYTES",
    "Vector",
    "bits",
    "cells_a_line",
    "convert",
    "gather",
    "load",
    "load_first",
    "multiply_add",
    "prefetch",
    "splat",
    "store",
    "where",
]

# Numba calls an intrinsic with a typing context and the types of the kernel's arguments. It returns
# a signature and a function that emits the LLVM code, or None if it does not take those types.
TypingContext: TypeAlias = typing.BaseContext
Context: TypeAlias = base.BaseContext
Builder: TypeAlias = ir.IRBuilder
Signature: TypeAlias = typing.Signature
Values: TypeAlias = Sequence[ir.Value]
Lowering: TypeAlias = tuple[Signature, Callable[..., ir.Value | None]] | None
Operand: TypeAlias = types.Type  # A vector, or a number that stands for itself in every lane.
_Instruction: TypeAlias = Callable[[Builder, types.Number, ir.Value, ir.Value], ir.Value]

_WIDE = binding.get_host_cpu_features().get("avx512f") and not config.CPU_NAME
REGISTER_BYTES = 64 if _WIDE else 32
"""The bytes in one of this machine's vector registers: 64 with AVX-512, and otherwise 32."""

_INT = ir.IntType(32)


class Vector(types.Type):
    """The type of a SIMD value: a fixed number of lanes that each hold a number.

    Vectors take the usual operators, with each other or with a number. A comparison gives a mask,
    which is a vector of booleans. Kernels get vectors from `load` or `splat`, and use this class
    only as an annotation.

    Args:
        dtype: The Numba type of each lane.
        lanes: The number of lanes.

    Attributes:
        dtype: The Numba type of each lane.
        lanes: The number of lanes.
    """

    def __init__(self, dtype: types.Number, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """Tells Numba to hold a `Vector` as an LLVM vector."""

    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def call_llvm(builder: Builder, name: str, returns: ir.Type, args: Values) -> ir.Value:
    """Emit a call to the LLVM intrinsic of this name."""
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def address(
    context: Context,
    builder: Builder,
    kind: types.Array,
    array: ir.Value,
    index: ir.Value,
    count: int | ir.Value | None,
) -> ir.Value:
    """Emit a pointer to `count` elements of an array. With None, bounds are never checked."""
    array = context.make_array(kind)(context, builder, array)
    if config.BOUNDSCHECK and count is not None:
        end = builder.add(index, index.type(count) if isinstance(count, int) else count)
        below, above = ("<", index, index.type(0)), (">", end, array.nitems)
        with builder.if_then(builder.or_(builder.icmp_signed(*below), builder.icmp_signed(*above))):
            context.call_conv.return_user_exc(builder, IndexError, ("vector out of bounds",))
    return builder.gep(array.data, [index])


def suffix(vector: Vector) -> str:
    """Spell a vector type as the names of LLVM's intrinsics do, such as v8f32."""
    kind = "f" if isinstance(vector.dtype, types.Float) else "i"
    return f"v{vector.lanes}{kind}{vector.dtype.bitwidth}"


def _spread(
    context: Context, builder: Builder, value: ir.Value, kind: types.Type, vector: Vector
) -> ir.Value:
    """Emit a vector with a number in every lane. A vector is returned as it is."""
    if isinstance(kind, Vector):
        return value
    empty = context.get_value_type(vector)(None)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _INT(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT, vector.lanes)(None))


def _operands(
    context: Context, builder: Builder, kinds: Sequence[types.Type], args: Values, vector: Vector
) -> list[ir.Value]:
    """Turn each operand that is a number into a vector."""
    return [_spread(context, builder, a, k, vector) for a, k in zip(args, kinds, strict=True)]


def _common(*kinds: types.Type) -> Vector | None:
    """Return the one vector type among operands that are otherwise numbers, or None."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number)}
    vector = vectors.pop() if len(vectors) == 1 else None
    return vector if isinstance(vector, Vector) else None


@intrinsic(prefer_literal=True)
def splat(_: TypingContext, number: types.Number, lanes: types.IntegerLiteral) -> Lowering:
    """Make a vector with the same number in every lane.

    Args:
        number: The value, whose type becomes that of the lanes.
        lanes: The number of lanes, a constant.

    Returns:
        The vector.
    """
    vector = Vector(types.unliteral(number), lanes.literal_value)

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        return _spread(context, builder, args[0], number, vector)

    return vector(number, lanes), emit


def _loader(array: types.Array, lanes: int, last: types.Type) -> Lowering:
    """Build a load of `lanes` elements, for an intrinsic whose last argument has type `last`."""
    vector = Vector(array.dtype, lanes)

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        start = address(context, builder, array, args[0], args[1], lanes)
        pointer = builder.bitcast(start, context.get_value_type(vector).as_pointer())
        return builder.load(pointer, align=1)

    return vector(array, types.intp, last), emit


@intrinsic(prefer_literal=True)
def load(
    _: TypingContext, array: types.Array, index: types.Integer, lanes: types.IntegerLiteral
) -> Lowering:
    """Load array.flat[index : index + lanes] as a vector.

    Args:
        array: A contiguous array.
        index: The first element's position, which need not be aligned.
        lanes: The number of lanes, a constant.

    Returns:
        A vector of the array's type.
    """
    return _loader(array, lanes.literal_value, lanes)


@intrinsic
def load_like(
    _: TypingContext, array: types.Array, index: types.Integer, vector: Vector
) -> Lowering:
    """Load from array.flat[index] as many lanes as another vector has."""
    return _loader(array, vector.lanes, vector)


@intrinsic(prefer_literal=True)
def load_first(
    _: TypingContext,
    array: types.Array,
    index: types.Integer,
    count: types.Integer,
    lanes: types.IntegerLiteral,
) -> Lowering:
    """Load array.flat[index : index + count], without touching the memory after it.

    Args:
        array: A contiguous array.
        index: The first element's position.
        count: How many elements to load, at most `lanes`.
        lanes: The number of lanes, a constant.

    Returns:
        A vector of the array's type, with zeros in the remaining lanes.
    """
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        kind = context.get_value_type(vector)
        start = address(context, builder, array, *args[:3])
        limit = _spread(context, builder, args[2], types.intp, Vector(types.int32, vector.lanes))
        mask = builder.icmp_signed("<", limit.type(list(range(vector.lanes))), limit)
        operands = [builder.bitcast(start, kind.as_pointer()), _INT(1), mask, kind(None)]
        return call_llvm(builder, f"llvm.masked.load.{suffix(vector)}.p0", kind, operands)

    return vector(array, types.intp, types.intp, lanes), emit


@intrinsic
def store(_: TypingContext, array: types.Array, index: types.Integer, vector: Vector) -> Lowering:
    """Write a vector's lanes to consecutive elements of an array.

    Args:
        array: A contiguous array of the same type as the lanes.
        index: The position that lane 0 goes to.
        vector: The values.
    """

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> None:
        start = address(context, builder, array, args[0], args[1], vector.lanes)
        builder.store(args[2], builder.bitcast(start, args[2].type.as_pointer()), align=1)

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def gather(
    _: TypingContext, array: types.Array, indices: Vector, kind: types.NumberClass
) -> Lowering:
    """Load each lane from its own position in an array.

    Args:
        array: A contiguous array.
        indices: A vector of positions.
        kind: The Numba type to read at each position, such as `uint64`. The bits are not
            converted, and a type wider than the array's spans several elements.

    Returns:
        A vector of that type, with as many lanes as `indices`.
    """
    vector = Vector(kind.instance_type, indices.lanes)
    count = max(1, vector.dtype.bitwidth // array.dtype.bitwidth)

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        kind, lanes = context.get_value_type(vector), range(vector.lanes)
        for lane in lanes if config.BOUNDSCHECK else ():
            index = builder.extract_element(args[1], _INT(lane))
            index = context.cast(builder, index, indices.dtype, types.intp)
            address(context, builder, array, args[0], index, count)
        data = context.make_array(array)(context, builder, args[0]).data
        pointers = builder.gep(data, [_INT(0)])  # llvmlite refuses to build one on a vector.
        pointers.indices = [args[1]]
        pointers.type = ir.VectorType(data.type, vector.lanes)
        every = ir.VectorType(ir.IntType(1), vector.lanes)([1] * vector.lanes)
        name = f"llvm.masked.gather.{suffix(vector)}.v{vector.lanes}p0"
        return call_llvm(builder, name, kind, [pointers, _INT(1), every, kind(None)])

    return vector(array, indices, kind), emit


@intrinsic
def view(_: TypingContext, vector: Vector, kind: types.NumberClass) -> Lowering:
    """Reinterpret a vector's bits as another type, in more or fewer lanes if its size differs."""
    dtype = kind.instance_type
    viewed = Vector(dtype, vector.lanes * vector.dtype.bitwidth // dtype.bitwidth)

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        return builder.bitcast(args[0], context.get_value_type(viewed))

    return viewed(vector, kind), emit


@intrinsic
def convert(_: TypingContext, vector: Vector, kind: types.NumberClass) -> Lowering:
    """Convert each lane to another type of number. Floats become integers by truncation.

    Args:
        vector: The values.
        kind: The new Numba type, such as `float64`.

    Returns:
        A vector of that type, with as many lanes.
    """
    old, new = vector.dtype, kind.instance_type
    converted = Vector(new, vector.lanes)
    if isinstance(old, types.Float):
        narrower = "fptrunc" if new.bitwidth < old.bitwidth else "fpext"
        instruction = narrower if isinstance(new, types.Float) else "fptosi"
    elif isinstance(new, types.Float):
        instruction = "sitofp" if old.signed else "uitofp"
    else:
        instruction = "trunc" if new.bitwidth <= old.bitwidth else "sext" if old.signed else "zext"

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        return getattr(builder, instruction)(args[0], context.get_value_type(converted))

    return converted(vector, kind), emit


@intrinsic
def prefetch(_: TypingContext, array: types.Array, index: types.Integer) -> Lowering:
    """Start loading an element's cache line, so that a later read does not wait for memory.

    Args:
        array: A contiguous array.
        index: The element's position, which may lie past the end.
    """

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> None:
        start = address(context, builder, array, args[0], args[1], None)
        line = builder.bitcast(start, ir.IntType(8).as_pointer())
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [line, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), emit


@intrinsic
def cells_a_line(_: TypingContext, array: types.Array) -> Lowering:
    """Count the elements that fill a 64-byte cache line.

    Args:
        array: An array, of which only the type matters.

    Returns:
        The count, as a constant.
    """
    return types.intp(array), lambda c, b, s, a: ir.IntType(64)(512 // array.dtype.bitwidth)


@intrinsic
def where(_: TypingContext, mask: Vector, chosen: Operand, otherwise: Operand) -> Lowering:
    """Choose between two values, lane by lane.

    Args:
        mask: The result of a comparison.
        chosen: A vector or a number, for the lanes where the mask is true.
        otherwise: A vector or a number, for the other lanes. One of the two must be a vector.

    Returns:
        The vector of the choices.
    """
    vector = _common(chosen, otherwise)

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        assert vector
        operands = _operands(context, builder, signature.args[1:], args[1:], vector)
        return builder.select(args[0], *operands)

    return (vector(mask, chosen, otherwise), emit) if vector else None


def _multiply_add(instruction: str, *kinds: Operand) -> Lowering:
    """Build a call of one of LLVM's multiply-add intrinsics."""
    vector = _common(*kinds)

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        assert vector
        operands = _operands(context, builder, signature.args, args, vector)
        return call_llvm(builder, f"{instruction}.{suffix(vector)}", operands[0].type, operands)

    return (vector(*kinds), emit) if vector else None


@intrinsic
def multiply_add(_: TypingContext, left: Operand, right: Operand, addend: Operand) -> Lowering:
    """Compute left * right + addend in the fastest way, with one rounding or two.

    Args:
        left: A vector of floats, or a number.
        right: The other factor, a vector or a number.
        addend: What is added, a vector or a number. One of the three must be a vector.

    Returns:
        The vector of the results.
    """
    return _multiply_add("llvm.fmuladd", left, right, addend)


@intrinsic
def fused_multiply_add(
    _: TypingContext, left: Operand, right: Operand, addend: Operand
) -> Lowering:
    """Compute left * right + addend with a single rounding on every machine."""
    return _multiply_add("llvm.fma", left, right, addend)


@intrinsic
def bits(_: TypingContext, mask: Vector) -> Lowering:
    """Pack a mask into an integer.

    Args:
        mask: The result of a comparison, with at most 64 lanes.

    Returns:
        A uint64 with a bit for each lane, and lane 0 in the lowest. It is 0 if no lane is true.
    """

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        packed = builder.bitcast(args[0], ir.IntType(mask.lanes))
        return packed if mask.lanes == 64 else builder.zext(packed, ir.IntType(64))

    return types.uint64(mask), emit


def _define(operation: Callable[..., object], emit: _Instruction, gives_mask: bool = False) -> None:
    """Teach Numba a binary operator on two vectors, or on a vector and a number."""

    @type_callable(operation)
    def typer(_: TypingContext) -> Callable[[Operand, Operand], Vector | None]:
        def result(left: Operand, right: Operand) -> Vector | None:
            vector = _common(left, right)
            return Vector(types.boolean, vector.lanes) if vector and gives_mask else vector

        return result

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, Vector, types.Number)
    @lower_builtin(operation, types.Number, Vector)
    def lowering(
        context: Context, builder: Builder, signature: Signature, args: Values
    ) -> ir.Value:
        vector = _common(*signature.args)
        assert vector
        operands = _operands(context, builder, signature.args, args, vector)
        return emit(builder, vector.dtype, *operands)


def _arithmetic(on_floats: str, on_integers: str) -> _Instruction:
    """Return an emitter that picks one of two LLVM instructions by the lanes' type."""

    def emit(builder: Builder, dtype: types.Number, left: ir.Value, right: ir.Value) -> ir.Value:
        name = on_floats if isinstance(dtype, types.Float) else on_integers
        return getattr(builder, name)(left, right)

    return emit


def _comparison(symbol: str) -> _Instruction:
    """Return an emitter of a comparison that treats NaN as Python does."""

    def emit(builder: Builder, dtype: types.Number, left: ir.Value, right: ir.Value) -> ir.Value:
        if isinstance(dtype, types.Float):
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
            return compare(symbol, left, right)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, left, right)

    return emit


for _name, _on_floats, _on_integers in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and", "", "and_"),
    ("or", "", "or_"),
    ("xor", "", "xor"),
    ("lshift", "", "shl"),
    ("rshift", "", "lshr"),
]:
    for _operation in (getattr(operator, f"__{_name}__"), getattr(operator, f"__i{_name}__")):
        _define(_operation, _arithmetic(_on_floats, _on_integers))
for _name, _symbol in {
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}.items():
    _define(getattr(operator, _name), _comparison(_symbol), gives_mask=True)
