"""What a small model minimizes, and its derivatives.

With scores `f(x) = sum_j W[j] K(x, z_j) + b`, one for each output, the objective is

    trace(W' K(Z, Z) W) / 2  +  C sum_i weight_i |residual_i|^2.

A residual is a score's distance from the interval that its row asks for: beyond the margin for
a class against the rest (the squared hinge), or within epsilon of the target in regression.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.blocks import RowBlocks
from svmith.kernels import Vector
from svmith.runtime.threads import fan_out
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.products import combine_rows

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
        return K, (self.coef[1:].T.astype(K.dtype) @ K.T).T + self.coef[0]

    def curvature(self, loss_hessian: Vector) -> Vector:
        """The objective's Hessian in `coef`, from the loss's at C = 1."""
        matrix = self.C * loss_hessian
        matrix[1:, 1:] += self.centers.penalty
        np.einsum("ii->i", matrix)[:] *= 1 + 1e-11  # outweighs the rounding errors of the sums
        return matrix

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
    active = np.flatnonzero(slopes.any(axis=1))
    loss, slopes = np.vdot(slopes, residuals) / 2, slopes[active]
    terms = [loss, np.vstack([slopes.sum(axis=0), combine_rows(slopes, K, active).T])]
    if not moving:
        return terms
    X, W = block.X[active], model.coef[1:]
    if W.shape[1] == 1 and not sparse.issparse(X):
        return [*terms, combine_rows(X * slopes, K, active).T * W]
    factors = combine_rows(slopes.T, W.T.astype(K.dtype), np.arange(W.shape[1]))
    factors *= K[active]
    return [*terms, combine_rows(X, factors, np.arange(len(active))).T.astype(np.float64)]


def hessian(
    centers: Centers, rows: RowBlocks, residuals: Vector, random: np.random.Generator
) -> Vector:
    """The loss's Hessian in `coef` at C = 1, averaged over the outputs, from some of the rows."""
    size = len(centers.numbers) + 1
    curvature = 2 * rows.weights * np.maximum((residuals != 0).mean(axis=1), 1e-3)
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
    return matrix
