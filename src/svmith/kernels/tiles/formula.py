"""The kernel definitions as vector instructions.

Each function here emits one branch for each case, so one compiled solver serves every kernel.
The branches are written straight as LLVM instructions, which spares numba's slow front end.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from svmith.kernels.definitions import DEFINITIONS, LINEAR, Reduction
from svmith.kernels.kernel import Kernel
from svmith.runtime.compiler import intrinsic
from svmith.runtime.simd import emit_load, emit_operation
from svmith.runtime.tracing import Traced

DOT = int(Reduction.DOT)
MANHATTAN = int(Reduction.MANHATTAN)
STORED = int(Reduction.STORED)
IDENTITY = DEFINITIONS.index(LINEAR)  # the `kind` whose formula leaves the reduction as it is


class Formula(NamedTuple):
    """A kernel on scaled rows, as compiled code reads it."""

    kind: int  # the position in DEFINITIONS
    reduction: int
    step: int  # the position in _STEPS
    is_exponential: bool
    degree: int
    coef0: float
    differences: bool  # whether dense columns are subtracted, not expanded into norms

    def reduction_only(self) -> Formula:
        """The formula whose values are this one's reduction."""
        return self._replace(kind=IDENTITY, is_exponential=False)


def _squared_difference(emit: Any, x: Any, z: Any, total: Any) -> Any:
    difference = emit("subtract", x, z)
    return emit("fma", emit("multiply", difference, -0.5), difference, total)


def _absolute_difference(emit: Any, x: Any, z: Any, total: Any) -> Any:
    return emit("subtract", total, emit("absolute", emit("subtract", x, z)))


def _product(emit: Any, x: Any, z: Any, total: Any) -> Any:
    return emit("fma", x, z, total)


def _minimum(emit: Any, x: Any, z: Any, total: Any) -> Any:
    return emit("fma", emit("fmin", x, z), 2.0, total)


# How one column adds to a reduction. A distance is usually expanded, with the terms of one row
# summed beforehand: -(x - z)^2 / 2 = xz - x^2/2 - z^2/2 and -|x - z| = 2 min(x, z) - x - z.
# That is quicker, but the terms cancel for rows far from the center, which take differences.
_STEPS = (_product, _minimum, _squared_difference, _absolute_difference)
_STEP_OF = {
    (Reduction.DOT, False): _product,
    (Reduction.STORED, False): _product,
    (Reduction.EUCLIDEAN, False): _product,
    (Reduction.EUCLIDEAN, True): _squared_difference,
    (Reduction.MANHATTAN, False): _minimum,
    (Reduction.MANHATTAN, True): _absolute_difference,
}


def make_formula(kernel: Kernel, *, differences: bool = False) -> Formula:
    definition = kernel.definition
    return Formula(
        kind=DEFINITIONS.index(definition),
        reduction=int(definition.reduction),
        step=_STEPS.index(_STEP_OF[definition.reduction, differences]),
        is_exponential=definition.is_exponential,
        degree=int(kernel.degree),
        coef0=float(kernel.coef0),
        differences=differences,
    )


def _field(builder: Any, formula: Any, name: str) -> Any:
    return builder.extract_value(formula, Formula._fields.index(name))


def _switch(builder: Any, which: Any, cases: Sequence[Any]) -> Iterator[Any]:
    """Yield each distinct case, with the builder inside the branch for `cases[which]`."""
    end = builder.append_basic_block()
    blocks = {case: builder.append_basic_block() for case in dict.fromkeys(cases)}
    switch = builder.switch(which, blocks[cases[0]])
    for number, case in enumerate(cases):
        switch.add_case(which.type(number), blocks[case])
    for case, block in blocks.items():
        builder.position_at_end(block)
        yield case
        builder.branch(end)
    builder.position_at_end(end)


def _trace(
    builder: Any, formula: Any, functions: Sequence[Callable[..., Any]], vector: Any, *inputs: Any
) -> Any:
    """Emit `functions[formula.kind](*inputs, parameters)` on LLVM vectors of the type `vector`."""
    symbol = partial(Traced, partial(emit_operation, builder, vector))
    parameters = SimpleNamespace(
        degree=symbol(_field(builder, formula, "degree")),
        coef0=symbol(_field(builder, formula, "coef0")),
    )
    result = cgutils.alloca_once(builder, vector)
    for function in _switch(builder, _field(builder, formula, "kind"), functions):
        builder.store(function(*map(symbol, inputs), parameters).value, result)
    return builder.load(result)


@intrinsic
def apply_formula(_: Any, formula: Any, reduced: Any, norms: Any) -> Any:
    """The kernel's values from vectors of its reduction and of |x|^2 + |z|^2."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        functions = [definition.formula for definition in DEFINITIONS]
        return _trace(builder, args[0], functions, args[1].type, args[1], args[2])

    return reduced(formula, reduced, norms), emit


@intrinsic
def formula_error(_: Any, formula: Any, growth: Any, norm: Any) -> Any:
    """The kernel's `KernelDefinition.error` for one row."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        functions = [definition.error for definition in DEFINITIONS]
        one_lane = ir.VectorType(ir.DoubleType(), 1)
        error = _trace(builder, args[0], functions, one_lane, args[1], args[2])
        return builder.extract_element(error, ir.IntType(32)(0))

    return types.float64(formula, types.float64, types.float64), emit


@intrinsic
def reduce_columns(
    _: Any, formula: Any, panel: Any, dense: Any, starts: Any, first: Any, end: Any, totals: Any
) -> Any:
    """The innermost loop: add the columns from `first` to `end` to a tuple of vectors.

    `totals[i]` belongs to the panel and the row that begins at the flat offset `starts[i]`.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = args[6].type.element
        operation = partial(emit_operation, builder, vector)
        rows = cgutils.unpack_tuple(builder, args[3])
        sums = [
            cgutils.alloca_once_value(builder, total)
            for total in cgutils.unpack_tuple(builder, args[6])
        ]
        for step in _switch(builder, _field(builder, args[0], "step"), _STEPS):
            with cgutils.for_range(builder, args[5], start=args[4]) as loop:
                offset = builder.mul(loop.index, loop.index.type(vector.count))
                x = emit_load(context, builder, panel, args[1], offset, vector)
                for row, total in zip(rows, sums, strict=True):
                    offset = builder.add(row, loop.index)
                    z = emit_load(context, builder, dense, args[2], offset, vector.element)
                    builder.store(step(operation, x, z, builder.load(total)), total)
        return cgutils.pack_array(builder, [builder.load(total) for total in sums])

    return totals(formula, panel, dense, starts, types.intp, types.intp, totals), emit
