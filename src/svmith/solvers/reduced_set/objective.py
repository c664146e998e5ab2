"""What a reduced-set SVM minimizes, and its derivatives.

With scores `f(x) = sum_j W[j] K(x, z_j) + b`, one for each output, the objective is

    trace(W' K(Z, Z) W) / 2  +  C sum_i weight_i |residual_i|^2.

A residual is a score's distance from the interval that its row asks for: beyond the margin for
a class against the rest (the squared hinge), or within epsilon of the target in regression.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.data.blocks import RowBlocks
from svmith.kernels import Indices, Vector
from svmith.runtime.threads import fan_out
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.products import combine_rows

_HESSIAN_ROWS = 4096
_HESSIAN_ROWS_PER_CENTER = 3


class ReducedSet(NamedTuple):
    """Centers with their weights. The first row of `coef` holds the intercepts."""

    centers: Centers
    coef: Vector
    C: float
    epsilon: float = 0.0

    @property
    def weights(self) -> Vector:
        """W, as centers x outputs."""
        return self.coef[1:]

    def scores(self, rows: RowBlocks) -> Vector:
        """f at each row, as rows x outputs."""
        if len(self.coef) == 1:
            return np.repeat(self.coef, rows.size, axis=0)
        spans = rows.spans(len(self.coef), 2**21)
        return np.concatenate(fan_out(lambda span: self.apply(rows.X[span])[1], spans, rows.n_jobs))

    def apply(self, X: Any) -> tuple[NDArray[Any], Vector]:
        """The rows' features and their scores."""
        K = self.centers.features(X, precise=False)
        return K, (self.weights.T.astype(K.dtype) @ K.T).T + self.coef[0]

    def hessian(self, of_loss: Vector) -> Vector:
        """The objective's Hessian in `coef`, from the loss's at C = 1."""
        matrix = self.C * of_loss
        matrix[1:, 1:] += self.centers.penalty
        np.einsum("ii->i", matrix)[:] *= 1 + 1e-11  # outweighs the rounding errors of the sums
        return matrix

    def residuals(self, scores: Vector, rows: RowBlocks) -> Vector:
        """Each score minus the nearest value that would cost nothing."""
        targets = rows.targets[:, None]
        if not rows.n_classes:
            return scores - scores.clip(targets - self.epsilon, targets + self.epsilon)
        member = targets == np.arange(rows.n_classes)[-scores.shape[1] :]
        return np.where(member, np.minimum(scores - 1, 0), np.maximum(scores + 1, 0))


def count_outputs(rows: RowBlocks) -> int:
    """One for regression and for two classes, else one for each class."""
    return rows.n_classes if rows.n_classes > 2 else 1


class BlockLoss(NamedTuple):
    """The loss of a block of rows, its gradient in `coef`, and the parts of that gradient."""

    loss: float
    gradient: Vector
    K: NDArray[Any]  # rows x centers
    active: Indices  # the rows that have a loss
    slopes: Vector  # the derivative of the loss in each of their scores


def block_loss(model: ReducedSet, block: RowBlocks) -> BlockLoss:
    K, scores = model.apply(block.X)
    residuals = model.residuals(scores, block)
    slopes = residuals * (2 * model.C * block.weights[:, None])
    loss = np.vdot(slopes, residuals) / 2
    active = np.flatnonzero(slopes.any(axis=1))
    slopes = slopes[active]
    gradient = np.vstack([slopes.sum(axis=0), combine_rows(slopes, K, active).T])
    return BlockLoss(loss, gradient, K, active, slopes)


def loss_and_gradient(model: ReducedSet, block: RowBlocks) -> tuple[float, Vector]:
    return block_loss(model, block)[:2]


def loss_hessian(
    centers: Centers, rows: RowBlocks, residuals: Vector, random: np.random.Generator
) -> Vector:
    """The loss's Hessian in `coef` at C = 1, averaged over the outputs, from some of the rows."""
    size = len(centers.numbers) + 1
    curvature = 2 * rows.weights * np.maximum((residuals != 0).mean(axis=1), 1e-3)
    wanted = max(_HESSIAN_ROWS, _HESSIAN_ROWS_PER_CENTER * size)
    chance = np.minimum(curvature * (wanted / curvature.sum()), 1.0)
    drawn = np.flatnonzero(random.random(rows.size) < chance)

    def outer(block: RowBlocks) -> list[Vector]:
        roots = np.sqrt(block.weights)[:, None]
        scaled = np.empty((block.size, size))
        scaled[:, :1] = roots
        np.multiply(centers.features(block.X, precise=False), roots, out=scaled[:, 1:])
        return [scaled.T @ scaled]

    part = rows.take(drawn)._replace(weights=curvature[drawn] / chance[drawn])
    matrix: Vector = part.total(outer, size, max(2**21, size * size // 2))[0]
    return matrix
