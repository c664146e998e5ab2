"""One float64 judge for every contender's solution. It shares no code with svmith."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from benchmarks.datasets import Split

_BLOCK_ROWS = 512
_FEASIBLE = 1e-5  # relative slack in a constraint, wide enough for float32 multipliers


class Solution(NamedTuple):
    """A fitted model in scikit-learn's layout, but with its classes in any order."""

    support: np.ndarray
    dual_coef: np.ndarray
    intercept: np.ndarray


def solution_of(model: Any) -> Solution:
    """The solution held by an estimator with the attributes of `sklearn.svm`."""
    coef = model.dual_coef_
    coef = coef.toarray() if sparse.issparse(coef) else coef
    return Solution(np.ravel(model.support_), np.array(coef, float), np.array(model.intercept_))


def objective(estimator: str, params: dict[str, Any], split: Split, solution: Solution) -> float:
    """The dual objective in the form that is minimized, summed over the class pairs.

    Multipliers that break a constraint score infinity.
    """
    total = 0.0
    C, nu = params.get("C", 1.0), params.get("nu", 0.5)
    for rows, coef, n in _problems(estimator, split.y, solution):
        size, balance, upper, linear = np.abs(coef).sum(), 0.0, C, 0.0
        if estimator == "SVC":
            linear = -size
        elif estimator == "NuSVC":  # reported after division by the margin
            coef, size, upper = coef * nu * n / size, nu * n, 1.0
        elif estimator == "OneClassSVM":
            balance, upper = nu * n, 1.0
        elif estimator == "SVR":
            linear = params.get("epsilon", 0.1) * size - split.y[rows] @ coef
        else:
            linear = -split.y[rows] @ coef
        if (
            np.abs(coef).max(initial=0.0) > upper * (1 + _FEASIBLE)
            or abs(coef.sum() - balance) > _FEASIBLE * size
            or (estimator == "NuSVR" and size > C * nu * n * (1 + _FEASIBLE))
        ):
            return np.inf
        total += _quadratic(params, split.X, rows, coef) / 2 + linear
    return float(total)


def hyperplane(split: Split, solution: Solution) -> tuple[np.ndarray, float]:
    """Weights and intercept of a linear regression, or of a model positive for class 1."""
    coef, labels = solution.dual_coef[0], split.y[solution.support]
    sign = 1.0 if split.y.dtype.kind == "f" else np.sign(coef @ (2 * labels - 1))
    return sign * (split.X[solution.support].T @ coef), sign * float(solution.intercept[0])


def primal_objective(params: dict[str, Any], split: Split, w: np.ndarray, b: float) -> float:
    """|w|^2 / 2 + C * loss: the hinge loss for two classes, or the epsilon-insensitive loss."""
    scores = split.X @ w + b
    if split.y.dtype.kind == "f":
        excess = np.abs(split.y - scores) - params.get("epsilon", 0.1)
    else:
        excess = 1 - (2 * split.y - 1) * scores
    return float(w @ w / 2 + params.get("C", 1.0) * np.maximum(excess, 0).sum())


def _problems(estimator, y, solution) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Support rows, signed multipliers and the number of training rows of each dual problem."""
    support, coef, _ = solution
    if not estimator.endswith("SVC"):
        yield support, coef[0], len(y)
        return
    labels = y[support]
    order = list(dict.fromkeys(labels))
    for i, j in combinations(range(len(order)), 2):
        first, second = labels == order[i], labels == order[j]
        pair = np.where(first, coef[j - 1], 0.0) + np.where(second, coef[i], 0.0)
        used = pair != 0
        yield support[used], pair[used], int(np.isin(y, [order[i], order[j]]).sum())


def _quadratic(params, X, rows, coef) -> float:
    """coef' K coef, from the blocks on and above the diagonal."""
    kernel = params["kernel"]
    if kernel == "precomputed":
        return coef @ X[np.ix_(rows, rows)] @ coef
    X = X[rows]
    if kernel == "linear":
        return np.square(X.T @ coef).sum()
    if sparse.issparse(X) and X.nnz > 0.02 * np.prod(X.shape):
        X = X.toarray()
    options = {"degree": 3, "coef0": 0.0, **params}
    total = 0.0
    for start in range(0, len(coef), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        if callable(kernel):
            gram = kernel(X[block], X[start:])
        else:
            gram = pairwise_kernels(X[block], X[start:], kernel, filter_params=True, **options)
        twice = 2 * coef[start:]
        twice[:_BLOCK_ROWS] /= 2
        total += coef[block] @ gram @ twice
    return total
