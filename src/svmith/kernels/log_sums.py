"""Kernel sums without underflow, from explicit distances: for far rows and for many gammas."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from svmith.kernels.kernel import Indices, Kernel, Matrix, Vector, overflow_error
from svmith.runtime import jit
from svmith.runtime.simd import aligned_empty, exp2, fma, lane_count, lanes, load, splat, total

DISTANCES = ("squared", "plain")
LEAST_LOG = math.log(1e-250)  # of the largest kernel value in `faint_sums`
_BLOCK_VALUES = 2**20


def row_blocks(n_rows: int, n_centers: int) -> Iterator[slice]:
    """Slices of rows whose distances to all centers take a few megabytes."""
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
        raise overflow_error(Kernel())
    return np.ascontiguousarray(squares if distance == "squared" else np.sqrt(squares, out=squares))


def faint_sums(kernel: Kernel, X: Matrix, centers: Matrix, weights: Matrix) -> Vector:
    """K(X, centers) @ weights for a shift-invariant kernel, accurate however small it is.

    The weights must not be negative. A row whose sums would underflow has them scaled up
    together, which keeps their ratios.
    """
    from sklearn.metrics.pairwise import manhattan_distances

    log_formula = kernel.definition.log_formula
    if log_formula is None:
        raise ValueError(f"The {kernel.title} kernel is not a function of a distance.")
    blocks = []
    for span in row_blocks(X.shape[0], centers.shape[0]):
        if kernel.metric == "manhattan":
            reduced = -kernel.scale * manhattan_distances(X[span], centers)
        else:
            reduced = -0.5 * kernel.scale**2 * distances(X[span], centers, "squared")
        lengths = -log_formula(reduced)
        nearest = lengths.min(axis=1, keepdims=True)
        relative = log_sums(lengths - nearest, weights, np.ones(1))[0].T
        blocks.append(np.exp(relative + np.maximum(-nearest, LEAST_LOG)))
    return np.concatenate(blocks)


def log_sums(lengths: Vector, weights: Matrix, gammas: Vector) -> Vector:
    """log sum_j weights[j, group] exp(-gamma lengths[row, j]), as gammas x groups x rows.

    `weights` is a sparse array of positive numbers. Each sum is taken relative to its nearest
    center, so none underflows. An empty group gives -inf.
    """
    weights = sparse.csc_array(weights)
    starts = weights.indptr.astype(np.intp)
    members = weights.indices.astype(np.intp)
    sums = np.empty((len(gammas), weights.shape[1], len(lengths)))
    padded = len(members) + lane_count(np.float64)
    excess = aligned_empty(padded, np.float64)  # one group's lengths beyond the nearest
    shares = aligned_empty(padded, np.float64)  # its weights, padded with zeros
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
        first = starts[group]
        count = starts[group + 1] - first
        for j in range(count + width):
            excess[j] = 0.0
            shares[j] = weights[first + j] if j < count else 0.0
        for row in range(len(lengths)):
            nearest = np.inf
            for j in range(count):
                excess[j] = lengths[row, np.uintp(members[np.uintp(first + j)])]
                nearest = min(nearest, excess[j])
            for j in range(count):
                excess[j] -= nearest
            for at in range(len(gammas)):
                rate = -gammas[at] / math.log(2)
                part = splat(excess, 0.0)
                for j in range(0, count, width):
                    part = fma(exp2(load(excess, j) * rate), load(shares, j), part)
                sums[at, group, row] = np.log(total(part)) - gammas[at] * nearest
