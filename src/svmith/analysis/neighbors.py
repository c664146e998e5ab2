"""Exact nearest neighbors in input or kernel space, in memory linear in the rows."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmith.analysis.feature_space import kernel_diagonal, point_numbers, squared_norms
from svmith.analysis.inputs import LINEAR, Array, dense, take
from svmith.kernels import Kernel, Matrix, kernel_matrix
from svmith.runtime.threads import fan_out, single_threaded_blas, thread_count

_TREE_COLUMNS = 10  # above this a k-d tree visits most rows anyway
_BLOCK_VALUES = 2**21
_GROUPS = 512


class Neighbors(NamedTuple):
    """For each row, its nearest other rows: nearest first, ties by row number."""

    rows: Array
    distances: Array


def nearest_neighbors(
    X: Matrix,
    count: int,
    kernel: Kernel = LINEAR,
    n_jobs: int | None = None,
    among: int | None = None,
) -> Neighbors:
    """Each row's `count` nearest other rows, of the first `among` (default: all) > count."""
    if kernel.name == "rbf":  # its distance rises with the Euclidean one
        rows, distances = nearest_neighbors(X, count, LINEAR, n_jobs, among)
        return Neighbors(rows, np.sqrt(-2 * np.expm1(-kernel.gamma * distances**2)))
    n_rows = X.shape[0]
    # Copies of a point have the same neighbors, and only its first few can be anyone's.
    points = np.arange(n_rows) if kernel.name == "precomputed" else point_numbers(X)
    order = np.argsort(points, kind="stable")
    copy_number = np.arange(n_rows) - np.searchsorted(points[order], points[order])
    pool, firsts = np.sort(order[copy_number <= count]), order[copy_number == 0]
    queries = np.searchsorted(pool, firsts)
    X = X if len(pool) == n_rows else take(kernel, X, pool)
    size = int(np.searchsorted(pool, among or n_rows))
    if kernel.name == "linear" and X.shape[1] <= _TREE_COLUMNS:
        found, distances = _search_tree(dense(X), size, queries, count + 1, n_jobs)
    else:
        found, distances = _search_blocks(kernel, X, size, queries, count + 1, n_jobs)
    found, distances = pool[found][points], distances[points]
    others = found != np.arange(n_rows)[:, None]
    others[others.all(axis=1), -1] = False
    return Neighbors(found[others].reshape(n_rows, count), distances[others].reshape(n_rows, count))


def _search_tree(X: Array, size: int, queries: Array, count: int, n_jobs: int | None) -> Neighbors:
    from scipy.spatial import KDTree

    tree, width = KDTree(X[:size], leafsize=32, balanced_tree=False), count + 1
    result = Neighbors(np.empty((len(queries), count), np.intp), np.empty((len(queries), count)))
    open_ = np.argsort(np.argsort(tree.indices).take(queries, mode="clip"))  # keeps the cache warm
    while len(open_):  # widen the search until it has passed the last neighbor's ties
        width, tied = min(width, size), []
        for part in np.array_split(open_, 1 + len(open_) * width // _BLOCK_VALUES):
            distances, found = tree.query(X[queries[part]], width, workers=thread_count(n_jobs))
            order = np.lexsort((found, distances))[:, :count]
            result.rows[part] = np.take_along_axis(found, order, axis=1)
            result.distances[part] = distances[:, :count]
            tied.append(part[(distances[:, -1] == distances[:, count - 1]) & (width < size)])
        open_, width = np.concatenate(tied), 4 * width
    return result


def _search_blocks(
    kernel: Kernel, X: Matrix, size: int, queries: Array, count: int, n_jobs: int | None
) -> Neighbors:
    """Shortlist by dot products, with room for their rounding; then measure the list exactly."""
    n_rows, euclidean = X.shape[0], kernel.name == "linear"
    if euclidean and sparse.issparse(X) and 8 * X.nnz > n_rows * X.shape[1]:
        X = X.toarray()
    centered = X
    if euclidean and not sparse.issparse(X):
        centered = X - np.median(X[:: max(1, n_rows // 101)], axis=0)
    norms = kernel_diagonal(kernel, centered)
    slack = 1e-15 * (X.shape[1] + 8) * np.abs(norms) if euclidean else np.zeros(n_rows)
    if euclidean:  # one product then gives |z|^2 - 2 x'z, less z's share of the rounding
        stack = sparse.hstack if sparse.issparse(X) else np.hstack
        left = stack([centered, np.ones((n_rows, 1))])
        right = stack([-2 * centered[:size], (norms - slack)[:size, None]]).T
        if sparse.issparse(X):
            left, right = sparse.csr_array(left), sparse.csr_array(right)
    groups = min(max(_GROUPS, 2 * count), size)
    whole = size // groups * groups

    def search(part: Array) -> Neighbors:
        if euclidean:
            rough = dense(left[part] @ right)
        else:
            gram = X[part] if kernel.name == "precomputed" else kernel_matrix(kernel, X[part], X)
            rough = (norms - 2 * gram)[:, :size]
        # The count-th smallest of the groups' minima bounds the count-th smallest of all.
        folded = rough[:, :whole].reshape(len(part), -1, groups)
        minima = folded.min(axis=1)
        limit = np.partition(minima, count - 1, axis=1)[:, count - 1]
        limit += 16 * slack[part] + 1e-14 * (X.shape[1] + 8) * np.abs(limit)
        who, group = np.nonzero(minima <= limit[:, None])
        at, layer = np.nonzero(folded[who, :, group] <= limit[who, None])
        late_who, late = np.nonzero(rough[:, whole:] <= limit[:, None])
        who, found = np.r_[who[at], late_who], np.r_[layer * groups + group[at], whole + late]
        if euclidean:
            squares = _squared_distances(X, part[who], found)
        else:
            squares = np.maximum(rough[who, found] + norms[part[who]], 0.0)
        order = np.lexsort((found, squares, who))
        best = order[np.searchsorted(who[order], np.arange(len(part)))[:, None] + np.arange(count)]
        return Neighbors(found[best], np.sqrt(squares[best]))

    step = min(256, max(16, _BLOCK_VALUES // size))
    with single_threaded_blas():
        parts = fan_out(search, np.split(queries, range(step, len(queries), step)), n_jobs)
    return Neighbors(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def _squared_distances(X: Matrix, first: Array, second: Array) -> Array:
    step = max(1, _BLOCK_VALUES * X.shape[0] // max(X.size, X.shape[0]))
    spans = (slice(at, at + step) for at in range(0, len(first), step))
    return np.concatenate([squared_norms(X[first[span]] - X[second[span]]) for span in spans])
