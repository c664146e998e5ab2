"""The lines that `svm-train` prints about each problem that it solved."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from svmith.estimators.base import model_of
from svmith.estimators.classifiers import SVC, NuSVC
from svmith.estimators.regressors import SVR, NuSVR
from svmith.formats.libsvm.model import file_sign
from svmith.kernels import Indices, Matrix, Vector
from svmith.training.pairs import moved_pairs

_BLOCK_VALUES = 1 << 22
_AT_BOUND = 1 - 1e-9


def solution_lines(model: Any, X: Matrix, y: Vector, order: Indices) -> Iterator[str]:
    """Describe a model fitted on X and y, with its classes taken in `order`."""
    weights = sparse.csc_array(model_of(model).expansion.weights)
    k = len(order)
    halves = _squared_norms(model, X[model.support_], weights.tocsr()) / 2
    functions, signs = moved_pairs(order) if k else ([0], [1])
    sides = np.array(np.triu_indices(k, 1)).T
    sizes = np.array([(y == label).sum() for label in getattr(model, "classes_", ())])
    for function, sign in zip(functions, signs, strict=True):
        span = slice(*weights.indptr[function : function + 2])
        coef = weights.data[span]
        rows = model.support_[weights.indices[span]]
        total = np.abs(coef).sum()
        objective = halves[function]
        n_rows = sizes[sides[function]].sum() if k else len(y)
        bounds = getattr(model, "C", 1.0)
        yield f"*\noptimization finished, #iter = {np.ravel(model.n_iter_)[function]}"
        if isinstance(model, SVC):
            costs = model.C * model.class_weight_
            bounds = costs[np.searchsorted(model.classes_, y[rows])]
            objective = objective - total
            if not np.ptp(costs[sides[function]]):
                yield f"nu = {total / (costs[sides[function][0]] * n_rows):f}"
        elif isinstance(model, NuSVC):
            bounds = total / (model.nu * n_rows)
            yield f"C = {bounds:f}"
        elif isinstance(model, SVR):
            objective += model.epsilon * total - y[rows] @ coef
            yield f"nu = {total / (model.C * n_rows):f}"
        elif isinstance(model, NuSVR):
            objective -= y[rows] @ coef
            yield f"epsilon = {_tube(model, X[rows], y[rows], coef):f}"
        rho = -sign * file_sign(k) * model.intercept_[function] + 0.0
        yield f"obj = {objective:f}, rho = {rho:f}"
        yield f"nSV = {len(coef)}, nBSV = {(np.abs(coef) >= _AT_BOUND * bounds).sum()}"
    if k:
        yield f"Total nSV = {len(model.support_)}"


def _squared_norms(model: Any, vectors: Matrix, weights: sparse.csr_array) -> Vector:
    """|w|^2 of each function: its weights times its values at the support vectors."""
    norms = np.zeros(weights.shape[1])
    step = max(1, _BLOCK_VALUES // weights.shape[1])
    for first in range(0, weights.shape[0], step):
        values = model_of(model).expansion.values(vectors[first : first + step]) - model.intercept_
        norms += weights[first : first + step].multiply(values).sum(axis=0)
    return norms


def _tube(model: NuSVR, X: Matrix, y: Vector, coef: Vector) -> float:
    """The half width that nu led to: free support vectors lie on the tube, the others outside."""
    if not len(coef):
        return 0.0
    errors = np.sign(coef) * (y - model.predict(X))
    free = np.abs(coef) < _AT_BOUND * model.C
    return errors[free].mean() if free.any() else errors.min()
