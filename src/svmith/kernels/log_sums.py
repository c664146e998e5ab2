"""Logarithms of kernel sums from explicit distances: for any metric, many gammas, and far rows."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from svmith.kernels.kernel import Indices, Kernel, Matrix, Vector, overflow_error
from svmith.runtime import jit
from svmith.runtime.simd import aligned_empty, exp2, fma, lane_count, lanes, load, splat, total

DISTANCES = ("squared", "plain")
_BLOCK_VALUES = 2**20


def row_blocks(n_rows: int, n_centers: int) -> Iterator[slice]:
    """Runs of rows whose distances to all centers take a few megabytes."""
    step = min(max(16, _BLOCK_VALUES // n_centers), 1024)
    return (slice(first, first + step) for first in range(0, n_rows, step))


def distances(X: Matrix, centers: Matrix, distance: str) -> Vector:
    """The Euclidean distances, "squared" or "plain", as an array of rows x centers."""
    from scipy.spatial.distance import cdist
    from sklearn.metrics.pairwise import euclidean_distances

    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(centers):
            squares = euclidean_distances(X, centers, squared=True)
        else:
            squares = cdist(X.toarray() if sparse.issparse(X) else X, centers, "sqeuclidean")
    if not squares.max() < 1e290:
        raise overflow_error(Kernel("rbf"))
    return np.ascontiguousarray(squares if distance == "squared" else np.sqrt(squares, out=squares))


def log_sums(lengths: Vector, weights: Matrix, gammas: Vector) -> Vector:
    """log sum_j weights[j, group] exp(-gamma lengths[row, j]), as gammas x groups x rows.

    `weights` is a sparse array of positive numbers. Each sum is taken relative to its nearest
    center, so none underflows. An empty group gives -inf.
    """
    weights = sparse.csc_array(weights)
    starts, members = weights.indptr.astype(np.intp), weights.indices.astype(np.intp)
    sums = np.empty((len(gammas), weights.shape[1], len(lengths)))
    padded = len(members) + lane_count(np.float64)
    excess, shares = aligned_empty(padded, np.float64), aligned_empty(padded, np.float64)
    _log_sums(lengths, starts, members, weights.data, np.array(gammas, float), excess, shares, sums)
    return sums


@jit(allocates=False)
def _log_sums(
    lengths: Vector,
    starts: Indices,
    members: Indices,
    weights: Vector,
    gammas: Vector,
    excess: Vector,
    shares: Vector,
    sums: Vector,
) -> None:
    width = lanes(excess)
    for group in range(len(starts) - 1):
        first, count = starts[group], starts[group + 1] - starts[group]
        for j in range(count + width):
            excess[j], shares[j] = 0.0, weights[first + j] if j < count else 0.0
        for row in range(len(lengths)):
            nearest = np.inf
            for j in range(count):
                excess[j] = lengths[row, np.uintp(members[np.uintp(first + j)])]
                nearest = min(nearest, excess[j])
            for j in range(count):
                excess[j] -= nearest
            for at in range(len(gammas)):
                rate, part = -gammas[at] / math.log(2), splat(excess, 0.0)
                for j in range(0, count, width):
                    part = fma(exp2(load(excess, j) * rate), load(shares, j), part)
                sums[at, group, row] = np.log(total(part)) - gammas[at] * nearest
