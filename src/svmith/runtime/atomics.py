"""Atomic operations on the elements of an int64 array, for threads inside compiled code."""

from typing import Any

from llvmlite import ir
from numba import types

from svmith.runtime.compiler import intrinsic

_WORD = ir.IntType(64)


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


@intrinsic
def atomic_read(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _element(context, builder, signature, args)
        return builder.load_atomic(address, "acquire", 8, typ=_WORD)

    return types.int64(array, types.intp), emit


@intrinsic
def atomic_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.atomic_rmw("add", _element(context, builder, signature, args), args[2], "acq_rel")

    return types.void(array, types.intp, types.int64), emit


@intrinsic
def atomic_claim(_: Any, array: Any, index: Any, expected: Any) -> Any:
    """Add 1 to the element if it equals `expected`, and say whether it did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _element(context, builder, signature, args)
        following = builder.add(args[2], _WORD(1))
        outcome = builder.cmpxchg(address, args[2], following, "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(array, types.intp, types.int64), emit
