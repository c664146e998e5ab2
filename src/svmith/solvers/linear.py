"""The weights of a linear kernel, w = Z'b, where Z holds the rows less their center."""

import numpy as np
from scipy import sparse

from svmith.kernels import Matrix
from svmith.kernels.features import Features
from svmith.kernels.source import KernelSource
from svmith.solvers.problem import DualProblem, DualSolution


def with_directions(
    source: KernelSource, features: Features, problem: DualProblem, found: DualSolution
) -> DualSolution:
    """Add w to each solution. `features` are those of the batch's longest problem."""
    features, weights = _as_weights(source, features, problem, found)
    direction = features.in_columns(features.combine(weights))
    return found._replace(direction=direction.reshape(*found.stop.shape, -1))


def uncenter(
    source: KernelSource, features: Features, problem: DualProblem, found: DualSolution
) -> DualSolution:
    """Restate solutions for the rows as they were given, which shifts them by w'center."""
    if found.direction is not None:
        shifts = (found.direction * features.center).sum(axis=2)
    else:  # too many columns to hold every w
        features, weights = _as_weights(source, features, problem, found)
        center = np.empty(len(features.center))
        places = features.in_columns(np.arange(len(center), dtype=float)).astype(np.intp)
        center[places] = features.center
        shifts = np.reshape(weights @ features.apply(center), found.stop.shape)
    return found._replace(
        gradient=found.gradient - shifts.repeat(problem.sizes, axis=1),
        group_intercepts=found.group_intercepts - shifts[:, :, None],
    )


def _as_weights(
    source: KernelSource, features: Features, problem: DualProblem, found: DualSolution
) -> tuple[Features, Matrix]:
    """Return rows, and a matrix of their multipliers with a row for each point and problem."""
    if len(problem.sizes) == 1:
        return features, found.coef[0] if len(found.coef) == 1 else found.coef
    n_points = len(found.coef)
    n_rows = len(source.norms)
    ends = np.concatenate([[0], np.tile(problem.sizes, n_points).cumsum()])
    entries = found.coef.ravel(), np.tile(problem.rows, n_points), ends
    return Features(source, np.arange(n_rows)), sparse.csr_array(entries, (len(ends) - 1, n_rows))
