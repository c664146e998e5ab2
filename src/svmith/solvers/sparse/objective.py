"""What a small model minimizes, and its derivatives.

With scores `f(x) = sum_j W[j] K(x, z_j) + b`, one for each output, the objective is

    trace(W' K(Z, Z) W) / 2  +  C sum_i weight_i |residual_i|^2.

A residual is a score's distance from the interval that its row asks for: beyond the margin for
a class against the rest (the squared hinge), or within epsilon of the target in regression.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Vector
from svmith.runtime.threads import fan_out
from svmith.solvers.sparse.blocks import RowBlocks
from svmith.solvers.sparse.centers import Centers

_HESSIAN_ROWS, _HESSIAN_ROWS_PER_CENTER = 4096, 3


class SmallModel(NamedTuple):
    """Centers with their weights. The first row of `coef` holds the intercepts."""

    centers: Centers
    coef: Vector
    C: float
    epsilon: float = 0.0

    def scores(self, rows: RowBlocks) -> Vector:
        if len(self.coef) == 1:
            return np.repeat(self.coef, rows.size, axis=0)
        spans = rows.spans(len(self.coef), 2**21)
        return np.concatenate(fan_out(lambda span: self.apply(rows.X[span])[1], spans, rows.n_jobs))

    def apply(self, X: Any) -> tuple[NDArray[Any], Vector]:
        """The rows' features and their scores."""
        K = self.centers.features(X, precise=False)
        return K, K @ self.coef[1:].astype(K.dtype) + self.coef[0]

    def residuals(self, scores: Vector, rows: RowBlocks) -> Vector:
        targets = rows.targets[:, None]
        if not rows.n_classes:
            return scores - scores.clip(targets - self.epsilon, targets + self.epsilon)
        member = targets == np.arange(rows.n_classes)[-scores.shape[1] :]
        return np.where(member, np.minimum(scores - 1, 0), np.maximum(scores + 1, 0))


def count_outputs(rows: RowBlocks) -> int:
    return rows.n_classes if rows.n_classes > 2 else 1


def loss_terms(model: SmallModel, block: RowBlocks, *, moving: bool = False) -> list[Any]:
    """A block's loss and its gradient in `coef`; if `moving`, also the pull on each center.

    The pull on center j is `sum_i (slope_i . W[j]) K(x_i, z_j) x_i`.
    """
    K, scores = model.apply(block.X)
    residuals = model.residuals(scores, block)
    slopes = residuals * (2 * model.C * block.weights[:, None])
    loss, X = np.vdot(slopes, residuals) / 2, block.X
    active = np.flatnonzero(slopes.any(axis=1))
    if 2 * len(active) < len(slopes):
        K, slopes, X = K[active], slopes[active], X[active] if moving else X
    narrow = slopes.astype(K.dtype)
    terms = [loss, np.vstack([slopes.sum(axis=0), (narrow.T @ K).T])]
    if moving:
        X, weights = X.astype(K.dtype), model.coef[1:].astype(K.dtype)
        if narrow.shape[1] == 1 and isinstance(X, np.ndarray):
            return [*terms, ((X * narrow).T @ K).T * model.coef[1:]]
        K *= narrow @ weights.T
        terms.append((X.T @ K).T.astype(np.float64))
    return terms


def hessian(
    centers: Centers,
    penalty: Vector,
    C: float,
    rows: RowBlocks,
    residuals: Vector,
    random: np.random.Generator,
) -> Vector:
    """The Hessian in `coef`, averaged over the outputs and estimated from some of the rows."""
    size = len(centers.numbers) + 1
    curvature = 2 * C * rows.weights * np.maximum((residuals != 0).mean(axis=1), 1e-3)
    wanted = max(_HESSIAN_ROWS, _HESSIAN_ROWS_PER_CENTER * size)
    chance = np.minimum(curvature * (wanted / curvature.sum()), 1.0)
    drawn = np.flatnonzero(random.random(rows.size) < chance)

    def outer(block: RowBlocks) -> list[Vector]:
        roots, scaled = np.sqrt(block.weights)[:, None], np.empty((block.size, size))
        scaled[:, :1] = roots
        np.multiply(centers.features(block.X, precise=False), roots, out=scaled[:, 1:])
        return [scaled.T @ scaled]

    part = rows.take(drawn)._replace(weights=curvature[drawn] / chance[drawn])
    matrix: Vector = part.total(outer, size, max(2**21, size * size // 2))[0]
    matrix[1:, 1:] += penalty
    np.einsum("ii->i", matrix)[:] *= 1 + 1e-11  # outweighs the rounding errors of the sums
    return matrix
