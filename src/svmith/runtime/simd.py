"""A wide vector of float32 or float64 for numba. LLVM splits it into the host's registers.

Arithmetic operators work on vectors, and a number beside a vector stands for all its lanes.
Only target-independent LLVM instructions are used.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

from svmith.runtime.compiler import inner, intrinsic

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = llvm.get_host_cpu_features().flatten()
# Four vectors must fit in half of the register file: 4 x 4 zmm, 4 x 2 ymm, 4 x 4 NEON q.
VECTOR_BYTES = 256 if "+avx512f" in _FEATURES else 64

TAGS = 2048  # how many lanes `tagged` can tell apart

_INT = ir.IntType(32)


def lane_count(dtype: DTypeLike) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def aligned_empty(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """A flat array that starts on a cache line, so that no vector load straddles two."""
    raw = np.empty(size + 16, dtype)
    skip = -raw.__array_interface__["data"][0] % 64 // raw.itemsize
    return raw[skip : skip + size]


class VectorType(types.Type):
    def __init__(self, dtype: types.Float, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"{dtype}x{self.lanes}")


def _ir_type(vector: VectorType) -> ir.VectorType:
    element = ir.FloatType() if vector.dtype == types.float32 else ir.DoubleType()
    return ir.VectorType(element, vector.lanes)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, _ir_type(vector))


def _broadcast(builder: Any, scalar: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, count)(None))


def _call(builder: Any, name: str, result: Any, args: Sequence[Any], *flags: str) -> Any:
    vector = args[-1].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, args, fastmath=flags)


def _address(context: Any, builder: Any, array: Any, args: Sequence[Any], pointee: Any) -> Any:
    data = context.make_array(array)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _first_vector(*kinds: Any) -> VectorType | None:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """The lowering that applies `emit(builder, *vectors)` after broadcasting any numbers."""

    def lower(context: Any, builder: Any, signature: Any, args: Sequence[Any]) -> Any:
        vector = signature.return_type
        vectors = [
            arg
            if kind == vector
            else _broadcast(builder, context.cast(builder, arg, kind, vector.dtype), vector.lanes)
            for kind, arg in zip(signature.args, args, strict=True)
        ]
        return emit(builder, *vectors)

    return lower


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: _first_vector(a, b))
    lower = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for kinds in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *kinds)(lower)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "fmuladd", a.type, [a, b, c])


def _emit_where_greater(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), yes, no)


@cache
def _exp2_polynomial(degree: int) -> list[float]:
    """Coefficients for 2**f on [-0.5, 0.5], the highest first."""
    # (2**f - 1) / f is interpolated at Chebyshev points, so that 2**0 is exactly 1.
    slope = np.polynomial.Chebyshev.interpolate(
        lambda f: np.expm1((f + 1e-30) * np.log(2)) / (f + 1e-30), degree, (-0.5, 0.5)
    )
    return [*slope.convert(kind=np.polynomial.Polynomial).coef[::-1], 1.0]


def _emit_exp2(builder: Any, x: Any) -> Any:
    bits = 8 * VECTOR_BYTES // x.type.count
    mantissa, degree, floor = (23, 4, -80.0) if bits == 32 else (52, 10, -900.0)
    integers = ir.VectorType(ir.IntType(bits), x.type.count)

    def constant(value: float) -> Any:
        return _as_vector(builder, x.type, value)

    # The floor keeps products with small coefficients clear of denormals, which are slow.
    x = _emit_where_greater(builder, x, constant(floor), x, constant(floor))
    # Adding 1.5 * 2**mantissa rounds to an integer and leaves it in the low bits.
    magic = constant(1.5 * 2.0**mantissa)
    rounded = builder.fadd(x, magic)
    fraction = builder.fsub(x, builder.fsub(rounded, magic))
    highest, *others = _exp2_polynomial(degree)
    power = constant(highest)
    for coefficient in others:
        power = _emit_fma(builder, power, fraction, constant(coefficient))
    exponent = builder.shl(builder.bitcast(rounded, integers), integers([mantissa] * x.type.count))
    return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), x.type)


def _emit_power(builder: Any, x: Any, degree: Any) -> Any:
    product = cgutils.alloca_once_value(builder, _as_vector(builder, x.type, 1.0))
    with cgutils.for_range(builder, degree):
        builder.store(builder.fmul(builder.load(product), x), product)
    return builder.load(product)


def _emit_tanh(builder: Any, x: Any) -> Any:
    """2 / (1 + exp(-2x)) - 1, with x kept above -25 so that exp stays in range."""
    emit = partial(emit_operation, builder, x.type)
    power = emit("exp2", emit("multiply", emit("fmax", x, -25.0), -2 / math.log(2)))
    return emit("subtract", emit("divide", 2.0, emit("add", 1.0, power)), 1.0)


# By NumPy's names. In fmin and fmax, only the first operand may be NaN.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": ir.IRBuilder.fadd,
    "subtract": ir.IRBuilder.fsub,
    "multiply": ir.IRBuilder.fmul,
    "divide": ir.IRBuilder.fdiv,
    "fma": _emit_fma,
    "fmin": lambda builder, a, b: _emit_where_greater(builder, b, a, a, b),
    "fmax": lambda builder, a, b: _emit_where_greater(builder, a, b, a, b),
    "absolute": lambda builder, x: _call(builder, "fabs", x.type, [x]),
    "sqrt": lambda builder, x: _call(builder, "sqrt", x.type, [x]),
    "exp2": _emit_exp2,
    "tanh": _emit_tanh,
}


def _as_vector(builder: Any, vector: Any, value: Any) -> Any:
    """A Python number, or an LLVM scalar or vector, as an LLVM vector of the type `vector`."""
    if not isinstance(value, ir.Value):
        return _broadcast(builder, vector.element(float(value)), vector.count)
    if value.type == vector:
        return value
    convert = builder.sitofp if isinstance(value.type, ir.IntType) else builder.fptrunc
    return _broadcast(builder, convert(value, vector.element), vector.count)


def emit_operation(builder: Any, vector: Any, name: str, *operands: Any) -> Any:
    """Emit the NumPy ufunc `name` on LLVM vectors of the type `vector`. A power must be whole."""
    if name == "power":
        base, degree = operands
        degree = degree if isinstance(degree, ir.Value) else _INT(operator.index(degree))
        return _emit_power(builder, _as_vector(builder, vector, base), degree)
    return _OPERATIONS[name](builder, *(_as_vector(builder, vector, each) for each in operands))


def emit_load(context: Any, builder: Any, kind: Any, array: Any, offset: Any, result: Any) -> Any:
    """Emit the load of an LLVM type `result` at a flat offset of an array of numba type `kind`."""
    address = _address(context, builder, kind, (array, offset), result)
    return builder.load(address, align=4, typ=result)


def _typed(result: Any, *kinds: Any) -> Any:
    return result(*map(types.unliteral, kinds))


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of the array's elements make one vector."""
    return types.intp(array), lambda context, *_: context.get_constant(
        types.intp, VectorType(array.dtype).lanes
    )


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """One vector from a contiguous array, at a flat offset."""
    vector = VectorType(array.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return emit_load(context, builder, array, args[0], args[1], _ir_type(vector))

    return vector(array, types.intp), emit


@intrinsic
def load_lanes(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """`load` for a vector with as many lanes as the tuple `width` has items."""
    vector = VectorType(array.dtype, len(width))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return emit_load(context, builder, array, args[0], args[1], _ir_type(vector))

    return vector(array, types.intp, width), emit


@intrinsic
def zero_lanes(_: Any, array: Any, width: Any) -> Any:
    """Zeros of the type that `load_lanes` gives."""
    vector = VectorType(array.dtype, len(width))
    return vector(array, width), lambda *_: _ir_type(vector)(None)


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """One element at a flat offset, without the test for negative indices."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = context.get_data_type(array.dtype)
        return builder.load(_address(context, builder, array, args, kind), typ=kind)

    return array.dtype(array, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at a flat offset, which need not lie within the array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args, args[2].type), align=4)

    return types.void(array, types.intp, VectorType(array.dtype, value.lanes)), emit


@intrinsic
def accumulate(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Add a vector of either precision to as many elements of a float64 array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        wide = ir.VectorType(ir.DoubleType(), value.lanes)
        address = _address(context, builder, array, args, wide)
        term = args[2] if args[2].type == wide else builder.fpext(args[2], wide)
        total = builder.fadd(builder.load(address, align=4, typ=wide), term)
        builder.store(total, address, align=4)

    return types.void(array, types.intp, value), emit


@intrinsic
def splat(_: Any, array: Any, number: Any) -> Any:
    """A vector of the array's precision with `number` in every lane."""
    lower = _lanewise(lambda _, value: value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return lower(context, builder, signature.return_type(signature.args[1]), args[1:])

    return _typed(VectorType(array.dtype), array, number), emit


@intrinsic
def lane_numbers(_: Any, array: Any) -> Any:
    """The vector 0, 1, 2, ... in the array's precision."""
    vector = VectorType(array.dtype)
    return vector(array), lambda *_: _ir_type(vector)([float(i) for i in range(vector.lanes)])


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _typed(_first_vector(a, b, c), a, b, c), _lanewise(_emit_fma)


@intrinsic
def where_greater(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    return _typed(_first_vector(a, b), a, b, yes, no), _lanewise(_emit_where_greater)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The greater of each lane; `b` where `a` is NaN."""
    emit = _lanewise(_OPERATIONS["fmax"])
    return _typed(_first_vector(a, b), a, b), emit


@intrinsic
def exp2(_: Any, x: Any) -> Any:
    """2**x for x below 100. NaN and very negative x give almost 0."""
    return x(x), _lanewise(_emit_exp2)


def _bits(builder: Any, x: Any) -> Any:
    return builder.bitcast(
        x, ir.VectorType(ir.IntType(8 * VECTOR_BYTES // x.type.count), x.type.count)
    )


@intrinsic
def rough_rsqrt(_: Any, x: Any) -> Any:
    """1 / sqrt(x) within 4%, for positive x: halving the bits halves the logarithm."""

    def emit(builder: Any, x: Any) -> Any:
        bits = _bits(builder, x)
        mantissa, bias = (23, 127) if bits.type.element.width == 32 else (52, 1023)
        magic = int(1.5 * (bias - 0.045) * 2**mantissa)
        half = builder.lshr(bits, bits.type([1] * x.type.count))
        return builder.bitcast(builder.sub(bits.type([magic] * x.type.count), half), x.type)

    return x(x), _lanewise(emit)


@intrinsic
def tagged(_: Any, x: Any, first: Any) -> Any:
    """Finite x with the numbers from `first` on in its last bits, so that `largest` keeps one."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        bits = _bits(builder, args[0])
        count = x.lanes
        first = _broadcast(builder, builder.trunc(args[1], bits.type.element), count)
        tags = builder.add(first, bits.type(list(range(count))))
        kept = builder.and_(bits, bits.type([-TAGS] * count))
        return builder.bitcast(builder.or_(kept, tags), args[0].type)

    return x(x, types.int64), emit


@intrinsic
def tag_of(_: Any, number: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(number.bitwidth))
        return builder.zext(builder.and_(bits, bits.type(TAGS - 1)), ir.IntType(64))

    return types.int64(number), emit


@intrinsic
def largest(_: Any, x: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _call(builder, "vector.reduce.fmax", args[0].type.element, args, "nnan", "nsz")

    return x.dtype(x), emit


@intrinsic
def total(_: Any, x: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        element = args[0].type.element
        return _call(builder, "vector.reduce.fadd", element, [element(-0.0), *args], "reassoc")

    return x.dtype(x), emit


def _dot(a: NDArray[Any], b: NDArray[Any]) -> float:
    product = 0.0
    for at in range(len(a)):
        product += np.float64(a[at]) * b[at]
    return product


dot = inner(_dot, fastmath={"reassoc", "contract"})  # free to vectorize, at any length
