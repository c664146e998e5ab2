"""A kernel expansion as ONNX operators, in float64.

ONNX's own SVM operators work in float32 only, which changes labels where C is large.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import helper
from scipy import sparse

from svmith.formats.onnx.graph import DOUBLE, Graph, declare
from svmith.kernels import Kernel, Matrix, Vector
from svmith.kernels.definitions import POWERS, Reduction
from svmith.kernels.kernel import squared_norms
from svmith.kernels.log_sums import LEAST_LOG
from svmith.runtime.tracing import Traced
from svmith.training.model import KernelModel
from svmith.training.pairs import group_by_class, pair_classes

_OPERATORS = {  # for NumPy's ufuncs
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "absolute": "Abs",
    "sqrt": "Sqrt",
    "log": "Log",
    "tanh": "Tanh",
}


def function_values(graph: Graph, rows: str, model: KernelModel) -> str:
    """Rows x functions."""
    expansion = model.expansion
    kernel, centers, weights = expansion.kernel, expansion.centers, expansion.weights
    k = len(model.classes)
    if expansion.coef is not None:
        sums = graph.MatMul(rows, expansion.coef.T)
    elif not abs(weights).sum():
        sums = graph.MatMul(graph.part(rows, 0, 1), np.zeros((1, weights.shape[1])))
    elif model.kind == "votes" and kernel.is_shift_invariant:
        # Far from every center the votes would underflow, so they are scaled up together.
        logs = _log_values(graph, rows, kernel, centers)
        top = graph.largest(logs)
        votes = graph.MatMul(graph.Exp(graph.Sub(logs, top)), weights)
        sums = graph.Mul(votes, graph.Exp(graph.Max(top, LEAST_LOG)))
    elif k > 4 and model.kind == "pairs":
        # A support vector takes part only in the k - 1 pairs of its class.
        numbers, counts, coef = group_by_class(weights, k)
        values, ends = _kernel_values(graph, rows, kernel, centers[numbers]), counts.cumsum()
        shares = [
            graph.MatMul(graph.part(values, start, stop), coef[:, start:stop].T)
            for start, stop in zip((ends - counts).tolist(), ends.tolist(), strict=True)
        ]
        table, (a, b) = graph.Concat(*shares, axis=1), pair_classes(k)
        sides = a * (k - 1) + b - 1, b * (k - 1) + a
        sums = graph.Add(*(graph.Gather(table, places, axis=1) for places in sides))
    else:
        sums = graph.MatMul(_kernel_values(graph, rows, kernel, centers), weights)
    return graph.Add(sums, expansion.intercept)


def parzen_probabilities(graph: Graph, rows: str, pnn: Any) -> str:
    """Rows x classes, as `PNNClassifier.predict_proba` gives them."""
    expansion = pnn._expansion
    logs = _euclidean(graph, rows, expansion.centers, 2.0)
    if pnn.distance != "squared":
        logs = graph.Neg(graph.Sqrt(graph.Abs(logs)))
    values = graph.Exp(graph.Mul(graph.Sub(logs, graph.largest(logs)), float(pnn.gamma_)))
    joint = graph.Mul(graph.MatMul(values, expansion.weights), pnn.class_prior_)
    return graph.Div(joint, graph.ReduceSum(joint, [1]))


def _kernel_values(graph: Graph, rows: str, kernel: Kernel, centers: Matrix) -> str:
    """Rows x centers, from the kernel's own formula."""
    definition = kernel.definition
    if kernel.is_precomputed:
        return graph.Gather(rows, centers, axis=1)
    if definition.is_exponential:
        return graph.Exp(_log_values(graph, rows, kernel, centers))
    reduced = _REDUCTIONS[definition.reduction](graph, rows, centers, _factor(kernel))
    # These nodes are written only if the formula uses them.
    norms = _symbol(graph, partial(_norm_sums, graph, rows, centers, kernel.scale**2))
    return definition.formula(_symbol(graph, reduced), norms, kernel).value


def _log_values(graph: Graph, rows: str, kernel: Kernel, centers: Matrix) -> str:
    """The logarithms of a shift-invariant kernel's values."""
    definition = kernel.definition
    reduce = partial(_REDUCTIONS[definition.reduction], graph, rows, centers)
    assert definition.log_formula
    if definition.is_exponential:  # the logarithm is a multiple of the reduction
        return reduce(definition.log_formula(_factor(kernel)))
    return definition.log_formula(_symbol(graph, reduce(_factor(kernel)))).value


def _factor(kernel: Kernel) -> float:
    """What scaling the rows multiplies their reduction by."""
    return kernel.scale ** POWERS[kernel.definition.reduction]


def _symbol(graph: Graph, value: str | Callable[[], str]) -> Traced:
    """A value of the graph, or a function that adds one, for use in a NumPy formula."""

    def emit(ufunc: str, *operands: Any) -> str:
        inputs = [x if isinstance(x, str) else x() if callable(x) else float(x) for x in operands]
        if ufunc == "exp2":
            return graph.Exp(graph.Mul(*inputs, math.log(2)))
        if ufunc == "fmin":  # ONNX's Min would pass NaN on
            return graph.Where(graph.Less(*inputs), *inputs)
        return getattr(graph, _OPERATORS[ufunc])(*inputs)

    return Traced(emit, value)


def _norm_sums(graph: Graph, rows: str, centers: Matrix, factor: float) -> str:
    squares = graph.Mul(graph.ReduceSum(graph.Mul(rows, rows), [1]), factor)
    return graph.Add(squares, factor * squared_norms(centers))


def _dense(graph: Graph, centers: Matrix) -> Vector:
    graph.make_room(centers.shape)
    return centers.toarray() if sparse.issparse(centers) else centers


def _dot(graph: Graph, rows: str, centers: Matrix, factor: float) -> str:
    return graph.MatMul(rows, factor * centers.T)


def _euclidean(graph: Graph, rows: str, centers: Matrix, factor: float) -> str:
    """-factor |x - c|^2 / 2, as one product of [x, |x|^2, 1] with a matrix."""
    centers = _dense(graph, centers)
    middle = np.median(centers, axis=0)  # large offsets would cancel in the product
    rows = graph.Sub(rows, middle)
    centers = centers - middle
    matrix = (
        factor / 2 * np.vstack([2 * centers.T, -np.ones(len(centers)), -squared_norms(centers)])
    )
    squares = graph.ReduceSum(graph.Mul(rows, rows), [1])
    return graph.MatMul(graph.Pad(graph.Concat(rows, squares, axis=1), [0, 0, 0, 1], 1.0), matrix)


def _manhattan(graph: Graph, rows: str, centers: Matrix, factor: float) -> str:
    """-factor |x - c|_1, in no more memory than the result takes.

    Where the centers have only two values in a column, as one-hot columns do, the distance is
    |x - low| plus, for centers at the high value, |x - high| - |x - low|: a matrix product.
    The other columns are added one at a time.
    """
    centers = _dense(graph, centers)
    low, high = centers.min(axis=0), centers.max(axis=0)
    is_binary = ((centers == low) | (centers == high)).all(axis=0)
    binary, others = np.flatnonzero(is_binary), np.flatnonzero(~is_binary)
    if len(binary):
        x = graph.Gather(rows, binary, axis=1)
        to_low = graph.Abs(graph.Sub(x, low[binary]))
        extra = graph.Sub(graph.Abs(graph.Sub(x, high[binary])), to_low)
        is_high = (centers != low)[:, binary].T.astype(float)
        total = graph.Add(graph.MatMul(extra, is_high), graph.ReduceSum(to_low, [1]))
    else:
        total = graph.Expand(0.0, graph.Concat(graph.count(rows), [len(centers)], axis=0))
    if len(others):
        columns = graph.Unsqueeze(graph.Transpose(graph.Gather(rows, others, axis=1)), [2])
        total = _add_distances(graph, total, columns, centers[:, others].T)
    return graph.Mul(total, -factor)


def _add_distances(graph: Graph, total: str, columns: str, center_columns: Vector) -> str:
    """Add |column - center column| to `total` for each column, in a loop of the graph."""
    n_centers = center_columns.shape[1]
    before, x, c, result = (graph.name() for _ in range(4))
    outer, graph.nodes = graph.nodes, []
    after = graph.Add(before, graph.Abs(graph.Sub(x, c)))
    inputs = [declare(before, DOUBLE, [n_centers]), declare(x, DOUBLE, [1]), declare(c, DOUBLE, [])]
    body = helper.make_graph(graph.nodes, "column", inputs, [declare(after, DOUBLE, [n_centers])])
    graph.nodes = outer
    scanned = [total, columns, graph.constant(center_columns)]
    outer.append(helper.make_node("Scan", scanned, [result], body=body, num_scan_inputs=2))
    return result


_REDUCTIONS = {
    Reduction.DOT: _dot,
    Reduction.EUCLIDEAN: _euclidean,
    Reduction.MANHATTAN: _manhattan,
}
