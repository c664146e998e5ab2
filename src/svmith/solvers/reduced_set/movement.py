"""Minimizing the objective in the weights and the centers' positions together.

This is the sparse large-margin classifier of Wu, Schoelkopf and Bakir (2006), "A direct method for
building sparse kernel learning algorithms", solved in the primal. It finds a local minimum.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.blocks import RowBlocks
from svmith.data.columns import dense
from svmith.kernels import Kernel, Vector, kernel_gradient, kernel_matrix
from svmith.runtime.deadline import Deadline
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.lbfgs import Minimum, minimize_lbfgs
from svmith.solvers.reduced_set.objective import ReducedSet, block_loss
from svmith.solvers.reduced_set.products import combine_rows
from svmith.solvers.reduced_set.weights import cholesky_solver

_WIDEST_FILL = 1024  # columns up to which sparse centers may become dense by moving
_TOL = 1e-5


def can_move(model: ReducedSet) -> bool:
    """Whether the kernel is one of a distance, the centers may be dense, and some have weight."""
    kernel = model.centers.kernel
    points = model.centers.points
    may_fill = not sparse.issparse(points) or points.shape[1] <= _WIDEST_FILL
    return kernel.is_shift_invariant and kernel.gamma > 0 and may_fill and bool(model.weights.any())


def move_centers(
    model: ReducedSet, rows: RowBlocks, hessian: Vector, *, passes: int, deadline: Deadline
) -> tuple[ReducedSet, Minimum]:
    """Take at most `passes` over the rows, given an estimate of the Hessian in the weights."""
    kernel = model.centers.kernel
    numbers = model.centers.numbers
    points = dense(model.centers.points)
    n_coef = model.coef.size
    # Float32 products need the rows near the origin, in units that make gamma 1.
    unit_kernel = kernel._replace(gamma=1.0)
    scale = kernel.scale / unit_kernel.scale
    origin = np.zeros(points.shape[1]) if sparse.issparse(rows.X) else np.median(points, axis=0)
    rows = rows._replace(X=(rows.X - origin if origin.any() else rows.X) * scale)

    def model_at(flat: Vector) -> ReducedSet:
        centers = Centers(unit_kernel, flat[n_coef:].reshape(points.shape), numbers)
        return model._replace(centers=centers, coef=flat[:n_coef].reshape(model.coef.shape))

    def objective(flat: Vector) -> tuple[float, Vector]:
        trial = model_at(flat)
        Z, W = trial.centers.points, trial.weights
        loss, by_coef, by_position = rows.total(lambda block: _block_terms(trial, block), len(W))
        penalty = trial.centers.penalty
        shrinkage = penalty @ W
        by_coef[1:] += shrinkage
        by_position += kernel_gradient(unit_kernel, Z, Z, W @ W.T, penalty)
        return loss + np.vdot(shrinkage, W) / 2, np.append(by_coef, by_position)

    solve = cholesky_solver(hessian)
    curvature = _position_curvature(unit_kernel, model.weights, hessian, points.shape[1])
    inverse_curvature = np.repeat(1 / curvature, points.shape[1])

    def precondition(flat: Vector) -> Vector:
        return np.append(solve(flat[:n_coef]), inverse_curvature * flat[n_coef:])

    start = np.append(model.coef, (points - origin) * scale)
    found = minimize_lbfgs(
        objective, precondition, start, tol=_TOL, max_evaluations=passes, deadline=deadline
    )
    moved = model_at(found.point)
    centers = Centers(kernel, moved.centers.points / scale + origin, numbers)
    return moved._replace(centers=centers), found


def _block_terms(model: ReducedSet, block: RowBlocks) -> list[Any]:
    """A block's loss, its gradient in `coef`, and its gradient in the centers' positions."""
    loss, by_coef, K, active, slopes = block_loss(model, block)
    kernel = model.centers.kernel
    Z = model.centers.points
    W = model.weights
    X = block.X[active]
    if not len(active):
        return [loss, by_coef, np.zeros_like(Z)]
    if not kernel.is_gaussian:
        factors = W.astype(K.dtype) @ slopes.T.astype(K.dtype)
        return [loss, by_coef, kernel_gradient(kernel, Z, dense(X), factors).astype(np.float64)]
    # d K(x, z) / dz = 2 K(x, z) (x - z) reuses K, and the factors of z sum to W . by_coef.
    toward_rows: NDArray[Any]
    if W.shape[1] == 1 and not sparse.issparse(X):
        toward_rows = combine_rows(X * slopes, K, active).T * W
    else:
        factors = combine_rows(slopes.T, W.T.astype(K.dtype), np.arange(W.shape[1]))
        factors *= K[active]
        toward_rows = combine_rows(X, factors, np.arange(len(active))).T
    return [loss, by_coef, 2 * (toward_rows - np.vecdot(W, by_coef[1:])[:, None] * Z)]


def _position_curvature(kernel: Kernel, W: Vector, hessian: Vector, n_columns: int) -> Vector:
    """Roughly the Gauss-Newton curvature along one coordinate of each center.

    It is the squared weight times the sum of (dK / dz)^2 over the rows. The Hessian's diagonal has
    the sum of K^2, and the ratio of the two is taken at a distance of 1.
    """
    origin = np.zeros((1, n_columns))
    row = origin + 1 / (n_columns if kernel.metric == "manhattan" else np.sqrt(n_columns))
    slope = kernel_gradient(kernel, origin, row, 1 / kernel_matrix(kernel, origin, row))[0, 0]
    squares = np.vecdot(W, W)
    squares += 0.3 * squares.mean()  # so that centers with hardly any weight do not leap
    return squares * slope**2 * (hessian.diagonal()[1:] + n_columns / 2)
