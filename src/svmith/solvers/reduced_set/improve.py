"""Improving a small model's weights, alone or together with its centers' positions."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse

from svmith.data.blocks import RowBlocks
from svmith.kernels import Kernel, Vector
from svmith.runtime.deadline import Deadline
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.descent import Descent, descend
from svmith.solvers.reduced_set.objective import SmallModel, loss_terms

MANY_ROWS = 10_000
_SAFE_MARGIN, _THINNING = 1.4, 8
_TOL = 1e-4
_WIDEST_FILL = 1024  # columns up to which sparse centers may become dense by moving


def thinned(rows: RowBlocks, model: SmallModel, random: np.random.Generator) -> RowBlocks:
    """The rows, with a few heavier stand-ins for those that lie well outside the margin."""
    if not rows.n_classes or rows.size <= MANY_ROWS:
        return rows
    safe = ~model.residuals(model.scores(rows) / _SAFE_MARGIN, rows).any(axis=1)
    kept = np.flatnonzero(~safe | (random.integers(_THINNING, size=rows.size) == 0))
    return rows._replace(weights=rows.weights * np.where(safe, _THINNING, 1)).take(kept)


def _inverse(matrix: Vector) -> Callable[[Vector], Vector]:
    factor = linalg.cho_factor(matrix, check_finite=False)
    return lambda flat: linalg.cho_solve(
        factor, flat.reshape(len(matrix), -1), check_finite=False
    ).ravel()


def refit(
    model: SmallModel, rows: RowBlocks, curvature: Vector, *, passes: int, deadline: Deadline
) -> tuple[SmallModel, Descent]:
    """The best weights for the model's centers. `curvature` estimates the Hessian."""
    penalty = model.centers.penalty

    def at(flat: Vector) -> SmallModel:
        return model._replace(coef=flat.reshape(model.coef.shape))

    def objective(flat: Vector) -> tuple[float, Vector]:
        trial = at(flat)
        loss, gradient = rows.total(lambda block: loss_terms(trial, block), len(trial.coef))
        shrinkage = penalty @ trial.coef[1:]
        gradient[1:] += shrinkage
        return loss + np.vdot(shrinkage, trial.coef[1:]) / 2, gradient.ravel()

    start, inverse = model.coef.ravel(), _inverse(curvature)
    found = descend(objective, inverse, start, tol=_TOL, max_evaluations=passes, deadline=deadline)
    return at(found.point), found


def can_move(model: SmallModel) -> bool:
    kernel, points = model.centers.kernel, model.centers.points
    fillable = not sparse.issparse(points) or points.shape[1] <= _WIDEST_FILL
    return kernel.name == "rbf" and kernel.gamma > 0 and fillable and bool(model.coef[1:].any())


def move(
    model: SmallModel, rows: RowBlocks, curvature: Vector, *, passes: int, deadline: Deadline
) -> tuple[SmallModel, Descent]:
    """Lower the objective in the weights and the positions of RBF centers together."""
    kernel, points, numbers = model.centers.kernel, model.centers.points, model.centers.numbers
    split = model.coef.size
    points = points.toarray() if sparse.issparse(points) else points
    # Float32 products need the rows near the origin, in units that make gamma 1.
    origin, scale = np.zeros(points.shape[1]), np.sqrt(kernel.gamma)
    if not sparse.issparse(rows.X):
        origin = np.median(points, axis=0)
    rows = rows._replace(X=(rows.X - origin if origin.any() else rows.X) * scale)

    def at(flat: Vector) -> SmallModel:
        centers = Centers(Kernel("rbf", 1.0), flat[split:].reshape(points.shape), numbers)
        return model._replace(centers=centers, coef=flat[:split].reshape(model.coef.shape))

    def objective(flat: Vector) -> tuple[float, Vector]:
        trial = at(flat)
        Z, W, penalty = trial.centers.points, trial.coef[1:], trial.centers.penalty
        loss, gradient, pull = rows.total(lambda b: loss_terms(trial, b, moving=True), len(W))
        shrinkage = penalty @ W
        gradient[1:] += shrinkage
        # d K(x, z) / dz = 2 K(x, z) (x - z), and the factors of z sum to W . gradient.
        pull += (W @ W.T * penalty) @ Z - (W * gradient[1:]).sum(axis=1)[:, None] * Z
        return loss + np.vdot(shrinkage, W) / 2, np.append(gradient, 2 * pull)

    # A center's Gauss-Newton curvature, taking |x - z|^2 as 1 for the rows that it reaches.
    squares = (model.coef[1:] ** 2).sum(axis=1)
    reach = 1 + 2 * curvature.diagonal()[1:] / points.shape[1]
    stiffness = 2 * (squares + 0.3 * squares.mean()) * reach
    inverse, mobility = _inverse(curvature), np.repeat(1 / stiffness, points.shape[1])

    def precondition(flat: Vector) -> Vector:
        return np.append(inverse(flat[:split]), mobility * flat[split:])

    start = np.append(model.coef, (points - origin) * scale)
    found = descend(
        objective, precondition, start, tol=1e-5, max_evaluations=passes, deadline=deadline
    )
    moved = at(found.point)
    centers = Centers(kernel, moved.centers.points / scale + origin, numbers)
    return moved._replace(centers=centers), found
