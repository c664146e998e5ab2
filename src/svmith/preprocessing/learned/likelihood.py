"""The marginal likelihood of a Gaussian process on a batch of rows, and its gradient.

The targets Y are modelled as Gaussian with the covariance a (K + noise D + shared G). K is the
kernel on the scaled rows, D holds each row's relative variance, and G is 1 for two rows of one
group. The gradient of the log likelihood by the covariance is (alpha alpha' / a - inverse) / 2,
where alpha = inverse Y (Rasmussen and Williams, Gaussian Processes for Machine Learning, 2006,
sections 3.6 and 5.4). An SVM with a squared loss is close to such a process, so the scales that
suit the one suit the other.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri

from svmith.kernels import Indices, Kernel, Matrix, Vector, kernel_gradient, kernel_matrix
from svmith.runtime.lapack import invert_definite

Floats = NDArray[np.float32]

_DAMPING = 0.7  # the share of the way that a row's pseudo-observation moves in one update
_LEAST_PRECISION = 1e-4
_NUDGE = 0.01  # the step of a difference quotient


class Observations(Protocol):
    """How the rows' labels appear to the Gaussian process."""

    targets: Floats  # rows x outputs
    variances: Vector  # of each row, relative to the noise

    def amplitude(self, batch: Indices, alpha: Floats, noise: float) -> float:
        """Return the factor a on the covariance."""

    def update(self, batch: Indices, means: Floats, variances: Vector) -> None:
        """Learn from what the other rows of the batch predict for each row."""


class GaussianObservations:
    """Values, or one 0/1 column for each class, observed with Gaussian noise."""

    def __init__(self, targets: Vector, weights: Vector) -> None:
        self.targets = (targets - np.average(targets, axis=0, weights=weights)).astype(np.float32)
        self.variances = 1 / weights

    def amplitude(self, batch: Indices, alpha: Floats, noise: float) -> float:
        """The most likely amplitude has a closed form."""
        return max(float(np.vdot(alpha, self.targets[batch])) / alpha.size, 1e-12)

    def update(self, batch: Indices, means: Floats, variances: Vector) -> None:
        pass


class ProbitObservations:
    """Two classes under the probit likelihood, by expectation propagation.

    Each label is replaced with a Gaussian pseudo-observation, which is refined whenever its row
    is in a batch. A row that lies far on its own side gets a large variance. Regression on 0/1
    values would instead narrow the kernel to reproduce their step.
    """

    def __init__(self, is_positive: NDArray[np.bool_], weights: Vector, share: float) -> None:
        self._signs = np.where(is_positive, 1.0, -1.0)
        self._weights = weights
        self._prior_mean = float(ndtri(share))
        self.targets = np.zeros((len(weights), 1), np.float32)
        self.variances = np.full(len(weights), np.inf)
        self.update(np.arange(len(weights)), self.targets, np.ones(len(weights)), damping=1.0)

    def amplitude(self, batch: Indices, alpha: Floats, noise: float) -> float:
        """The probit's own noise has the variance 1."""
        return 1 / noise

    def update(
        self, batch: Indices, means: Floats, variances: Vector, damping: float = _DAMPING
    ) -> None:
        signs, spread = self._signs[batch], np.sqrt(1 + variances)
        z = signs * (means[:, 0] + self._prior_mean) / spread
        hazard = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        slope = signs * hazard / spread
        curvature = np.maximum(hazard * (z + hazard) / spread**2, _LEAST_PRECISION / spread**2)
        new = damping * self._weights[batch] * curvature / (1 - curvature * variances)
        old = (1 - damping) / self.variances[batch]
        pulled = new * (means[:, 0] + slope / curvature) + old * self.targets[batch, 0]
        self.targets[batch, 0] = pulled / (new + old)
        self.variances[batch] = 1 / (new + old)


class Gradient(NamedTuple):
    """The derivatives of the log likelihood of one output, each by a logarithm."""

    columns: Vector  # by each column's weight
    noise: float
    shared: float
    squared_error: float  # the weighted mean, over the batch, of each row's leave-one-out error


def likelihood_gradient(
    kernel: Kernel,
    rows: Matrix,
    batch: Indices,
    observations: Observations,
    noise: float,
    shared: Floats | None,
    *,
    by_column: bool,
) -> Gradient | None:
    """Evaluate a batch of scaled `rows`, or return None if rounding leaves no Cholesky factor.

    `shared` is the covariance that the rows have through their groups. Without `by_column`, there
    is one weight for all columns, and the rows may be sparse.
    """
    K = kernel_matrix(kernel, rows, rows, np.float32, n_jobs=1)
    row_noise = noise * observations.variances[batch]
    covariance = K.copy() if shared is None else K + shared
    covariance.flat[:: len(K) + 1] += row_noise
    inverse = invert_definite(covariance)
    if inverse is None:
        return None
    targets = observations.targets[batch]
    alpha = inverse @ targets
    amplitude = observations.amplitude(batch, alpha, noise)
    precisions = inverse.diagonal()
    errors = alpha / precisions[:, None]
    uncertainty = amplitude * np.maximum(1 / precisions - row_noise, 0)
    observations.update(batch, targets - errors, uncertainty)

    # This is twice the gradient by the covariance. Each row is on both sides of the kernel, which
    # makes up for that in the gradient by the rows.
    slopes = np.dot(alpha * np.float32(1 / (amplitude * alpha.shape[1])), alpha.T)
    slopes -= inverse
    if not by_column:
        nudged = rows * (1 + _NUDGE)
        change = kernel_matrix(kernel, nudged, nudged, np.float32, n_jobs=1) - K
        by_columns = np.array([np.vdot(slopes, change) / (2 * _NUDGE)])
    elif kernel.is_linear:
        by_columns = np.einsum("ij,ij->j", slopes @ rows, rows)
    else:
        by_columns = np.einsum("ij,ij->j", kernel_gradient(kernel, rows, rows, slopes, K), rows)
    by_shared = 0.0 if shared is None else float(np.vdot(slopes, shared)) / 2
    if isinstance(observations, ProbitObservations):  # the noise is the reciprocal amplitude
        by_noise = -float(np.vdot(slopes, K)) / 2 - by_shared
    else:
        by_noise = float(slopes.diagonal() @ row_noise) / 2
    squared_error = np.average((errors**2).mean(axis=1), weights=1 / row_noise)
    return Gradient(by_columns, by_noise, by_shared, float(squared_error))
