"""Rows as points of a kernel's feature space."""

import numpy as np

from svmith.analysis.inputs import Array
from svmith.analysis.null.program import require_time
from svmith.kernels import Kernel, KernelExpansion, Matrix, kernel_matrix
from svmith.runtime.deadline import Deadline

MAX_FEATURE_VALUES = 2**27
_BLOCK_VALUES = 2**26  # kernel values between looks at the deadline


def kernel_sums(
    kernel: Kernel, X: Matrix, weights: Matrix, deadline: Deadline | None = None
) -> Array:
    """K(X, X) @ weights, without the matrix K."""
    centers = np.arange(X.shape[0]) if kernel.is_precomputed else X
    expansion = KernelExpansion(kernel, centers, weights, np.zeros(weights.shape[1]))
    step = max(256, _BLOCK_VALUES // X.shape[0])
    blocks = []
    for first in range(0, X.shape[0], step):
        require_time(deadline)
        blocks.append(expansion.values(X[first : first + step], accuracy=0.0))
    return np.concatenate(blocks)


def explicit_features(
    kernel: Kernel, X: Matrix, deadline: Deadline | None = None
) -> tuple[Array, Array]:
    """F with K = FF', by pivoted Cholesky, and the pivot rows. F[pivots] is lower triangular."""
    count = X.shape[0]
    diagonal = kernel.diagonal(X)
    size = np.maximum(np.abs(diagonal), np.finfo(float).tiny)
    left = diagonal.copy()
    factor = np.zeros((min(count, 64), count))
    pivots: list[int] = []
    while (left > 1e-10 * size).any() and (left > -1e-4 * size).all():
        require_time(deadline)
        rank = len(pivots)
        pivot = int(np.argmax(np.where(left > 1e-10 * size, left, 0.0)))
        if rank == len(factor):
            if 2 * factor.size > MAX_FEATURE_VALUES:
                raise ValueError(
                    f"The {kernel.title} kernel spans over {rank} dimensions on these {count} "
                    "rows, too many for the null-solution test. Test a sample of the rows."
                )
            factor = np.r_[factor, np.zeros_like(factor)]
        column = X[pivot] if kernel.is_precomputed else kernel_matrix(kernel, X, X[[pivot]])[:, 0]
        factor[rank] = (column - factor[:rank, pivot] @ factor[:rank]) / np.sqrt(left[pivot])
        left -= factor[rank] ** 2
        left[pivot] = 0.0
        pivots.append(pivot)
    if (left <= -1e-4 * size).any():
        raise ValueError(
            f"The {kernel.title} kernel is not positive semidefinite on these rows, so it has no "
            "feature space to test. Use a linear, polynomial or RBF kernel."
        )
    return np.ascontiguousarray(factor[: max(len(pivots), 1)].T), np.array(pivots, dtype=np.intp)
