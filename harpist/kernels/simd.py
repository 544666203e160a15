"""Vectors for Numba kernels.

Numba will not vectorise a running sum or a search. These intrinsics emit LLVM's portable
vector types, so a kernel stays plain Python and names no instruction set. Vectors take the
usual operators, with each other or with a number. An index counts elements from the start
of a contiguous array, and is checked only under NUMBA_BOUNDSCHECK=1.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_WIDE = binding.get_host_cpu_features().get("avx512f") and not config.CPU_NAME
REGISTER_BYTES = 64 if _WIDE else 32

_INT = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def call_llvm(builder: Any, name: str, returns: Any, args: list[Any]) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def address(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: Any) -> Any:
    """A pointer to `count` elements of an array; None elements for a mere hint."""
    array = context.make_array(kind)(context, builder, array)
    if config.BOUNDSCHECK and count is not None:
        end = builder.add(index, index.type(count) if isinstance(count, int) else count)
        below, above = ("<", index, index.type(0)), (">", end, array.nitems)
        with builder.if_then(builder.or_(builder.icmp_signed(*below), builder.icmp_signed(*above))):
            context.call_conv.return_user_exc(builder, IndexError, ("vector out of bounds",))
    return builder.gep(array.data, [index])


def _suffix(vector: Vector) -> str:
    kind = "f" if isinstance(vector.dtype, types.Float) else "i"
    return f"v{vector.lanes}{kind}{vector.dtype.bitwidth}"


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(kind, Vector):
        return value
    empty = context.get_value_type(vector)(None)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _INT(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT, vector.lanes)(None))


def _operands(context: Any, builder: Any, kinds: Any, args: Any, vector: Vector) -> list[Any]:
    return [_spread(context, builder, a, k, vector) for a, k in zip(args, kinds, strict=True)]


def _common(*kinds: Any) -> Vector | None:
    """The one vector type among operands that are otherwise numbers."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number)}
    vector = vectors.pop() if len(vectors) == 1 else None
    return vector if isinstance(vector, Vector) else None


@intrinsic(prefer_literal=True)
def splat(_: Any, number: Any, lanes: Any) -> Any:
    """A number in every lane."""
    vector = Vector(types.unliteral(number), lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _spread(context, builder, args[0], number, vector)

    return vector(number, lanes), emit


def _loader(array: Any, lanes: int, last: Any) -> Any:
    vector = Vector(array.dtype, lanes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = address(context, builder, array, args[0], args[1], lanes)
        pointer = builder.bitcast(start, context.get_value_type(vector).as_pointer())
        return builder.load(pointer, align=1)

    return vector(array, types.intp, last), emit


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """array.flat[index : index + lanes]"""
    return _loader(array, lanes.literal_value, lanes)


@intrinsic
def load_like(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Likewise, with as many lanes as another vector has."""
    return _loader(array, vector.lanes, vector)


@intrinsic(prefer_literal=True)
def load_first(_: Any, array: Any, index: Any, count: Any, lanes: Any) -> Any:
    """array.flat[index : index + count], with zeros in the remaining lanes."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = context.get_value_type(vector)
        start = address(context, builder, array, *args[:3])
        limit = _spread(context, builder, args[2], types.intp, Vector(types.int32, vector.lanes))
        mask = builder.icmp_signed("<", limit.type(list(range(vector.lanes))), limit)
        operands = [builder.bitcast(start, kind.as_pointer()), _INT(1), mask, kind(None)]
        return call_llvm(builder, f"llvm.masked.load.{_suffix(vector)}.p0", kind, operands)

    return vector(array, types.intp, types.intp, lanes), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """array.flat[index : index + lanes] = vector"""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        start = address(context, builder, array, args[0], args[1], vector.lanes)
        builder.store(args[2], builder.bitcast(start, args[2].type.as_pointer()), align=1)

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def gather(_: Any, array: Any, indices: Any, kind: Any) -> Any:
    """A `kind` of number, such as `uint64`, from the memory at each of array.flat[indices]."""
    vector = Vector(kind.instance_type, indices.lanes)
    count = max(1, vector.dtype.bitwidth // array.dtype.bitwidth)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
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
        name = f"llvm.masked.gather.{_suffix(vector)}.v{vector.lanes}p0"
        return call_llvm(builder, name, kind, [pointers, _INT(1), every, kind(None)])

    return vector(array, indices, kind), emit


@intrinsic
def view(_: Any, vector: Any, kind: Any) -> Any:
    """The same bits as another kind of number, in more or fewer lanes if its size differs."""
    dtype = kind.instance_type
    viewed = Vector(dtype, vector.lanes * vector.dtype.bitwidth // dtype.bitwidth)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(viewed))

    return viewed(vector, kind), emit


@intrinsic
def convert(_: Any, vector: Any, kind: Any) -> Any:
    """Each lane as another kind of number. Floats become integers by truncation."""
    old, new = vector.dtype, kind.instance_type
    converted = Vector(new, vector.lanes)
    if isinstance(old, types.Float):
        narrower = "fptrunc" if new.bitwidth < old.bitwidth else "fpext"
        instruction = narrower if isinstance(new, types.Float) else "fptosi"
    elif isinstance(new, types.Float):
        instruction = "sitofp" if old.signed else "uitofp"
    else:
        instruction = "trunc" if new.bitwidth <= old.bitwidth else "sext" if old.signed else "zext"

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return getattr(builder, instruction)(args[0], context.get_value_type(converted))

    return converted(vector, kind), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading the cache line of array.flat[index], which may lie past the end."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        start = address(context, builder, array, args[0], args[1], None)
        line = builder.bitcast(start, ir.IntType(8).as_pointer())
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [line, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), emit


@intrinsic
def cells_a_line(_: Any, array: Any) -> Any:
    """How many of the array's elements fill a cache line, as a constant."""
    return types.intp(array), lambda c, b, s, a: ir.IntType(64)(512 // array.dtype.bitwidth)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane by lane, `chosen if mask else otherwise`."""
    vector = _common(chosen, otherwise)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        assert vector
        operands = _operands(context, builder, signature.args[1:], args[1:], vector)
        return builder.select(args[0], *operands)

    return vector and (vector(mask, chosen, otherwise), emit)


def _multiply_add(instruction: str) -> Any:
    @intrinsic
    def operation(_: Any, left: Any, right: Any, addend: Any) -> Any:
        vector = _common(left, right, addend)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            assert vector
            operands = _operands(context, builder, signature.args, args, vector)
            return call_llvm(
                builder, f"{instruction}.{_suffix(vector)}", operands[0].type, operands
            )

        return vector and (vector(left, right, addend), emit)

    return operation


# left * right + addend: in the fastest way, and with a single rounding on every machine.
multiply_add = _multiply_add("llvm.fmuladd")
fused_multiply_add = _multiply_add("llvm.fma")


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A comparison's result as an integer, with lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        packed = builder.bitcast(args[0], ir.IntType(mask.lanes))
        return packed if mask.lanes == 64 else builder.zext(packed, ir.IntType(64))

    return types.uint64(mask), emit


def _define(operation: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    @type_callable(operation)
    def typing(_: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            vector = _common(left, right)
            return Vector(types.boolean, vector.lanes) if vector and gives_mask else vector

        return result

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, Vector, types.Number)
    @lower_builtin(operation, types.Number, Vector)
    def lowering(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _common(*signature.args)
        assert vector
        operands = _operands(context, builder, signature.args, args, vector)
        return emit(builder, vector.dtype, *operands)


def _arithmetic(on_floats: str, on_integers: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        name = on_floats if isinstance(dtype, types.Float) else on_integers
        return getattr(builder, name)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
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
