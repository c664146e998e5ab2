"""The best weights for fixed centers: a convex problem, solved by preconditioned L-BFGS."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from svmith.data.blocks import RowBlocks
from svmith.kernels import Vector
from svmith.runtime.deadline import Deadline
from svmith.solvers.reduced_set.lbfgs import Minimum, minimize_lbfgs
from svmith.solvers.reduced_set.objective import ReducedSet, loss_and_gradient

MANY_ROWS = 10_000
_SAFE_MARGIN = 1.4
_SUBSAMPLING = 8
_TOL = 1e-4


def subsample_easy_rows(
    rows: RowBlocks, model: ReducedSet, random: np.random.Generator
) -> RowBlocks:
    """Of many rows, keep few of those well beyond the margin, and raise their weights to match."""
    if not rows.n_classes or rows.size <= MANY_ROWS:
        return rows
    is_easy = ~model.residuals(model.scores(rows) / _SAFE_MARGIN, rows).any(axis=1)
    kept = np.flatnonzero(~is_easy | (random.integers(_SUBSAMPLING, size=rows.size) == 0))
    return rows._replace(weights=rows.weights * np.where(is_easy, _SUBSAMPLING, 1)).take(kept)


def cholesky_solver(hessian: Vector) -> Callable[[Vector], Vector]:
    """A function that applies the inverse Hessian to each output of a flattened `coef`."""
    factor = linalg.cho_factor(hessian, check_finite=False)

    def solve(flat: Vector) -> Vector:
        return linalg.cho_solve(factor, flat.reshape(len(hessian), -1), check_finite=False).ravel()

    return solve


def fit_weights(
    model: ReducedSet, rows: RowBlocks, hessian: Vector, *, passes: int, deadline: Deadline
) -> tuple[ReducedSet, Minimum]:
    """Improve the weights in at most `passes` over the rows, given an estimate of the Hessian."""
    penalty = model.centers.penalty

    def model_at(flat: Vector) -> ReducedSet:
        return model._replace(coef=flat.reshape(model.coef.shape))

    def objective(flat: Vector) -> tuple[float, Vector]:
        trial = model_at(flat)
        loss, gradient = rows.total(lambda block: loss_and_gradient(trial, block), len(trial.coef))
        shrinkage = penalty @ trial.weights
        gradient[1:] += shrinkage
        return loss + np.vdot(shrinkage, trial.weights) / 2, gradient.ravel()

    found = minimize_lbfgs(
        objective,
        cholesky_solver(hessian),
        model.coef.ravel(),
        tol=_TOL,
        max_evaluations=passes,
        deadline=deadline,
    )
    return model_at(found.point), found
