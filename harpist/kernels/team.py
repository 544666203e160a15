"""Threads that stay in compiled code, so that a kernel can hand them tasks in a microsecond.

They share a board of 64-bit words. A kernel posts a function and a number of tasks there, and every
thread that is awake, its own included, draws tasks until none is left. An idle thread watches the
board for a moment, and then sleeps on a pipe.
"""

import functools
import os
import threading

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.dispatcher import Dispatcher
from numba.extending import intrinsic

from harpist.kernels.cache import helper, kernel
from harpist.kernels.memory import aligned_zeros
from harpist.kernels.simd import (
    Builder,
    Context,
    Lowering,
    Signature,
    TypingContext,
    Values,
    address,
)
from harpist.kernels.words import at, put

# The board's words. Those that different threads write lie on different cache lines.
_HELPERS, _READ_END, _WRITE_END, _IS_BUSY = range(4)
_UNCLAIMED, _COUNT, _FUNCTION, _ARGUMENTS = range(16, 20)
_UNFINISHED, _FAILURES = 32, 33
_SLEEPERS, _NOISE, _WORDS = 48, 56, 64  # The bytes that cross the pipe are those of `_NOISE`.

_LOOKS, _PATIENCE = 256, 500  # A thread yields its core after so many looks, so many times.
_NAP_MICROSECONDS = 50

_WORD = ir.IntType(64)
_TASK = ir.FunctionType(_WORD, [_WORD, _WORD])  # From its number and arguments, to 1 if it failed.
_TRANSFER = types.intp(types.intc, types.uintp, types.uintp)
_read, _write = (types.ExternalFunction(name, _TRANSFER) for name in ("read", "write"))
_yield = types.ExternalFunction("sched_yield", types.intc())
_sleep = types.ExternalFunction("usleep", types.intc(types.uintc))


@functools.cache
def team_of(threads: int) -> np.ndarray:
    """Start a team, and return its board. More threads than cores would only take turns."""
    has_mask = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_mask else os.cpu_count() or 1
    board = aligned_zeros((_WORDS,), np.int64)
    if helpers := min(threads, cores) - 1:
        board[:_IS_BUSY] = helpers, *os.pipe()
        _serve(board, False)  # Loads the kernel here, where a failure is seen.
        for _ in range(helpers):
            threading.Thread(target=_serve, args=(board, True), daemon=True).start()
    return board


os.register_at_fork(after_in_child=team_of.cache_clear)


@intrinsic
def spread(
    _typing: TypingContext,
    team: types.Array,
    count: types.Integer,
    task: types.Dispatcher,
    arguments: types.BaseTuple,
) -> Lowering:
    """Inside a kernel, call `task(number, *arguments)` for each number below `count`, on threads.

    It returns when all calls have. Any thread may take any of them, so a result is repeatable if
    each call writes only to places that follow from its number.

    Args:
        team: The `team` of a `ThreadPool`.
        count: The number of calls.
        task: A helper or a kernel. What it returns is dropped.
        arguments: A tuple of its other arguments.
    """
    of_task = task.get_call_type(_typing, (types.intp, *arguments), {})
    of_post = types.Dispatcher(_post).get_call_type(_typing, (team, *[types.intp] * 3), {})

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> None:
        name = builder.module.get_unique_name("task")
        entry = ir.Function(builder.module, _TASK, name)
        entry.linkage = "internal"
        inner, (number, place) = ir.IRBuilder(entry.append_basic_block()), entry.args
        given = cgutils.unpack_tuple(
            inner, inner.load(inner.inttoptr(place, args[3].type.as_pointer()))
        )
        given = [
            context.cast(inner, *each)
            for each in zip([number, *given], (types.intp, *arguments), of_task.args, strict=True)
        ]
        has_failed, _ = _emit_call(context, inner, task.dispatcher, of_task, given)
        inner.ret(inner.zext(has_failed, _WORD))

        stored = cgutils.alloca_once_value(builder, args[3])
        posted = [*args[:2], builder.ptrtoint(entry, _WORD), builder.ptrtoint(stored, _WORD)]
        _, failures = _emit_call(context, builder, _post, of_post, posted)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, failures)):
            message = "a task of `spread` raised an error, such as that of an index out of bounds"
            context.call_conv.return_user_exc(builder, RuntimeError, (message,))

    return types.void(team, types.intp, task, arguments), emit


def _emit_call(
    context: Context, builder: Builder, function: Dispatcher, signature: Signature, args: Values
) -> tuple[ir.Value, ir.Value]:
    """Emit a call of a compiled function. Returns whether it raised, and its result."""
    compiled = function.overloads[signature.args]
    context.add_linking_libs([compiled.library])
    status, result = context.call_internal_no_propagate(builder, compiled.fndesc, signature, args)
    return status.is_error, result


@kernel
def _post(board: np.ndarray, count: int, function: int, arguments: int) -> int:
    """Run tasks with the team or, if another caller has it, alone. Returns how many failed."""
    if count < 2 or not at(board, _HELPERS) or _swap(board, _IS_BUSY, 1):
        failures = 0
        for number in range(count):
            failures += _call(function, number, arguments)
        return failures
    put(board, _COUNT, count)
    put(board, _FUNCTION, function)
    put(board, _ARGUMENTS, arguments)
    put(board, _UNFINISHED, count)
    _swap(board, _UNCLAIMED, count)
    _wake(board)
    _work(board)
    while not _watch(board, _UNFINISHED, False):
        _sleep(_NAP_MICROSECONDS)
    failures = _swap(board, _FAILURES, 0)
    _swap(board, _IS_BUSY, 0)
    return failures


@kernel
def _serve(board: np.ndarray, is_meant: bool) -> None:
    """Be one of the team's threads, for good."""
    while is_meant:
        if _watch(board, _UNCLAIMED, True):
            _work(board)
            continue
        _add(board, _SLEEPERS, 1)
        if _peek(board, _UNCLAIMED) > 0:  # Whoever posted these may have seen no sleeper.
            _wake(board)
        _read(at(board, _READ_END), board[_NOISE:].ctypes.data, 1)


@helper
def _work(board: np.ndarray) -> None:
    """Draw tasks until none is left. What was posted cannot change while one is unfinished."""
    while True:
        left = _add(board, _UNCLAIMED, -1)
        if left <= 0:
            return
        if _call(at(board, _FUNCTION), at(board, _COUNT) - left, at(board, _ARGUMENTS)):
            _add(board, _FAILURES, 1)
        _add(board, _UNFINISHED, -1)


@helper
def _watch(board: np.ndarray, word: int, is_positive: bool) -> bool:
    """Wait a moment for a word to be above zero, or else not to be. Returns whether it came."""
    for _ in range(_PATIENCE):
        for _ in range(_LOOKS):
            if (_peek(board, word) > 0) == is_positive:
                return True
        _yield()
    return False


@helper
def _wake(board: np.ndarray) -> None:
    """Write a byte to the pipe for each thread that sleeps."""
    left = _swap(board, _SLEEPERS, 0) if _peek(board, _SLEEPERS) else 0
    while left > 0:
        size = min(left, 8 * (_WORDS - _NOISE))
        _write(at(board, _WRITE_END), board[_NOISE:].ctypes.data, size)
        left -= size


@intrinsic
def _call(
    _: TypingContext, function: types.Integer, number: types.Integer, arguments: types.Integer
) -> Lowering:
    """Run one task, given the addresses that `spread` posted. Returns 1 if it failed."""

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        return builder.call(builder.inttoptr(args[0], _TASK.as_pointer()), args[1:])

    return types.int64(types.int64, types.int64, types.int64), emit


@intrinsic
def _peek(_: TypingContext, board: types.Array, word: types.Integer) -> Lowering:
    """Read a word that other threads change."""

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        cell = address(context, builder, board, args[0], args[1], None)
        return builder.load_atomic(cell, "seq_cst", 8)

    return types.int64(board, types.intp), emit


@intrinsic
def _add(
    _: TypingContext, board: types.Array, word: types.Integer, amount: types.Integer
) -> Lowering:
    """Add to a word atomically, and return what it was."""
    return _atomic("add", board)


@intrinsic
def _swap(
    _: TypingContext, board: types.Array, word: types.Integer, value: types.Integer
) -> Lowering:
    """Set a word atomically, and return what it was."""
    return _atomic("xchg", board)


def _atomic(operation: str, board: types.Array) -> Lowering:
    """Lower one of LLVM's atomic operations on a word of the board."""

    def emit(context: Context, builder: Builder, _: Signature, args: Values) -> ir.Value:
        word = address(context, builder, board, args[0], args[1], None)
        return builder.atomic_rmw(operation, word, args[2], "seq_cst")

    return types.int64(board, types.intp, types.int64), emit
