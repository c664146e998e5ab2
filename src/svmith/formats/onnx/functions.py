"""A kernel expansion as ONNX operators, in float64.

ONNX's own SVM operators work in float32 only, which changes labels where C is large.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svmith.formats.onnx.graph import Graph
from svmith.kernels import Kernel, Matrix
from svmith.training.model import LEAST_LOG_VOTE, KernelModel
from svmith.training.pairs import group_by_class, pair_classes


def function_values(graph: Graph, rows: str, model: KernelModel) -> str:
    """Rows x functions."""
    expansion = model.expansion
    kernel, centers, weights = expansion.kernel, expansion.centers, expansion.weights
    k = len(model.classes)
    if not abs(weights).sum():
        sums = graph.MatMul(graph.part(rows, 0, 1), np.zeros((1, weights.shape[1])))
    elif kernel.name == "linear":
        sums = graph.MatMul(rows, expansion.coef.T)  # type: ignore[union-attr]
    elif model.kind == "votes" and kernel.name == "rbf":
        # Far from every center the votes would underflow, so they are scaled up together.
        logs = _exponents(graph, rows, kernel, centers)
        top = graph.ReduceMax(logs, [1])
        votes = graph.MatMul(graph.Exp(graph.Sub(logs, top)), weights)
        sums = graph.Mul(votes, graph.Exp(graph.Max(top, LEAST_LOG_VOTE)))
    elif k > 4 and model.kind == "pairs":
        # A support vector takes part only in the k - 1 pairs of its class.
        numbers, counts, coef = group_by_class(weights, k)
        values, ends = _kernel_values(graph, rows, kernel, centers[numbers]), counts.cumsum()
        shares = [
            graph.MatMul(graph.part(values, start, stop), coef[:, start:stop].T)
            for start, stop in zip(ends - counts, ends, strict=True)
        ]
        table, (a, b) = graph.Concat(*shares, axis=1), pair_classes(k)
        sides = a * (k - 1) + b - 1, b * (k - 1) + a
        sums = graph.Add(*(graph.Gather(table, places, axis=1) for places in sides))
    else:
        sums = graph.MatMul(_kernel_values(graph, rows, kernel, centers), weights)
    return graph.Add(sums, expansion.intercept)


def _kernel_values(graph: Graph, rows: str, kernel: Kernel, centers: Matrix) -> str:
    if kernel.name == "precomputed":
        return graph.Gather(rows, centers, axis=1)
    if kernel.name == "rbf":
        return graph.Exp(_exponents(graph, rows, kernel, centers))
    inner = graph.Add(graph.MatMul(rows, kernel.gamma * centers.T), float(kernel.coef0))
    return graph.Pow(inner, float(kernel.degree)) if kernel.name == "poly" else graph.Tanh(inner)


def _exponents(graph: Graph, rows: str, kernel: Kernel, centers: Matrix) -> str:
    """-gamma |x - c|^2, as one product of [x, |x|^2, 1] with a matrix."""
    graph.make_room(centers.shape)
    centers = centers.toarray() if sparse.issparse(centers) else centers
    middle = np.median(centers, axis=0)  # large offsets would cancel in the product
    rows, centers = graph.Sub(rows, middle), centers - middle
    norms = np.einsum("ij,ij->i", centers, centers)
    factors = kernel.gamma * np.vstack([2 * centers.T, -np.ones(len(norms)), -norms])
    squares = graph.ReduceSum(graph.Mul(rows, rows), [1])
    return graph.MatMul(graph.Pad(graph.Concat(rows, squares, axis=1), [0, 0, 0, 1], 1.0), factors)
