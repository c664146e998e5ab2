"""Exact nearest neighbors in input or kernel space, in memory linear in the rows."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmith.analysis.inputs import LINEAR, Array, take
from svmith.data.columns import dense
from svmith.data.sampling import first_equal_rows, ranks_within
from svmith.kernels import Kernel, Matrix, kernel_matrix
from svmith.kernels.kernel import squared_norms
from svmith.runtime.threads import fan_out, single_threaded_blas, thread_count

_TREE_COLUMNS = 8  # above this a k-d tree visits most rows anyway
_BLOCK_VALUES = 2**20
_GROUPS = 512

# From a block of queries to pairs: the place in the block, the row, their squared distance.
_Candidates = Callable[[Array], tuple[Array, Array, Array]]


class Neighbors(NamedTuple):
    """For each row, its nearest other rows: nearest first, ties by row number."""

    rows: Array
    distances: Array


def nearest_neighbors(
    X: Matrix, count: int, kernel: Kernel = LINEAR, n_jobs: int | None = None
) -> Neighbors:
    """Each row's `count` nearest other rows. X must have more than `count` rows."""
    if kernel.is_shift_invariant and kernel.metric == "euclidean":  # it has the same neighbors
        rows, distances = nearest_neighbors(X, count, LINEAR, n_jobs)
        log_formula: Any = kernel.definition.log_formula
        logs = log_formula(-((kernel.scale * distances) ** 2) / 2)
        return Neighbors(rows, np.sqrt(np.abs(2 * np.expm1(logs))))
    n_rows = X.shape[0]
    # Equal rows have the same neighbors, and only the first few of them can be anyone's.
    firsts = np.arange(n_rows) if kernel.is_precomputed else first_equal_rows(X)
    distinct, points = np.unique(firsts, return_inverse=True)
    pool = np.flatnonzero(ranks_within(points) <= count)
    queries = np.searchsorted(pool, distinct)
    if len(pool) < n_rows:
        X = take(kernel, X, pool)
    if kernel.is_linear and X.shape[1] <= _TREE_COLUMNS:
        found = _search_tree(dense(X), queries, count + 1, n_jobs)
    else:
        found = _search_blocks(kernel, X, queries, count + 1, n_jobs)
    rows = pool[found.rows][points]
    distances = found.distances[points]
    # Each list loses the row itself or, if that is not in it, its last entry.
    others = rows != np.arange(n_rows)[:, None]
    others[others.all(axis=1), -1] = False
    return Neighbors(rows[others].reshape(n_rows, count), distances[others].reshape(n_rows, count))


def _search_tree(X: Array, queries: Array, count: int, n_jobs: int | None) -> Neighbors:
    from scipy.spatial import KDTree

    tree = KDTree(X, leafsize=32, balanced_tree=False)
    width = count + 1
    result = Neighbors(np.empty((len(queries), count), np.intp), np.empty((len(queries), count)))
    pending = np.argsort(np.argsort(tree.indices)[queries])  # the tree's order is cache-friendly
    while len(pending):  # widen the search until it has passed the last neighbor's ties
        width = min(width, len(X))
        tied = []
        for part in np.array_split(pending, 1 + len(pending) * width // _BLOCK_VALUES):
            distances, found = tree.query(X[queries[part]], width, workers=thread_count(n_jobs))
            order = np.lexsort((found, distances))[:, :count]
            result.rows[part] = np.take_along_axis(found, order, axis=1)
            result.distances[part] = distances[:, :count]
            tied.append(part[(distances[:, -1] == distances[:, count - 1]) & (width < len(X))])
        pending = np.concatenate(tied)
        width *= 4
    return result


def _search_blocks(
    kernel: Kernel, X: Matrix, queries: Array, count: int, n_jobs: int | None
) -> Neighbors:
    candidates = _euclidean(X, count) if kernel.is_linear else _in_kernel(kernel, X, count)

    def search(part: Array) -> Neighbors:
        query, found, squares = candidates(part)
        order = np.lexsort((found, squares, query))
        firsts = np.searchsorted(query[order], np.arange(len(part)))
        best = order[firsts[:, None] + np.arange(count)]
        return Neighbors(found[best], np.sqrt(squares[best]))

    step = min(256, max(64, _BLOCK_VALUES // X.shape[0]))
    with single_threaded_blas():
        parts = fan_out(search, np.split(queries, range(step, len(queries), step)), n_jobs)
    return Neighbors(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def _in_kernel(kernel: Kernel, X: Matrix, count: int) -> _Candidates:
    norms = kernel.diagonal(X)

    def candidates(part: Array) -> tuple[Array, Array, Array]:
        gram = X[part] if kernel.is_precomputed else kernel_matrix(kernel, X[part], X)
        squares = np.maximum(norms[part, None] + norms - 2 * gram, 0.0)
        query, found = _shortlist(squares, count, 0.0, 0.0)
        return query, found, squares[query, found]

    return candidates


def _euclidean(X: Matrix, count: int) -> _Candidates:
    """Shortlist by dot products, with room for their rounding; then measure the list exactly."""
    n_rows, width = X.shape
    if sparse.issparse(X) and 25 * X.nnz > n_rows * width:
        X = X.toarray()
    is_sparse = sparse.issparse(X)
    centered = X if is_sparse else X - np.median(X[:: max(1, n_rows // 101)], axis=0)
    norms = squared_norms(centered)
    width = int(np.diff(X.indptr).max()) if is_sparse else width  # the terms of a dot product

    @cache
    def factors(dtype: Any) -> tuple[Matrix, Matrix, float]:
        """Their product is |z|^2 - 2 x'z, less z's share of the rounding."""
        unit = float(np.finfo(dtype).eps) * (width + 8)
        left = [centered, np.ones((n_rows, 1))]
        right = [-2 * centered, (1 - unit) * norms[:, None]]
        if is_sparse:
            return sparse.hstack(left, "csr"), sparse.hstack(right, "csc").T, unit
        return np.hstack(left, dtype=dtype), np.hstack(right, dtype=dtype).T, unit

    narrow = not is_sparse and width < 10_000 and 1e-20 < np.median(norms) <= norms.max() < 1e30

    def candidates(part: Array) -> tuple[Array, Array, Array]:
        for dtype in (np.float32, np.float64) if narrow else (np.float64,):
            left, right, unit = factors(dtype)
            rough = dense(left[part] @ right)
            query, found = _shortlist(rough, count, 16 * unit * norms[part], 8 * unit)
            if len(query) < 10 * count * len(part):  # else the rounding let too many in
                break
        else:
            query, found = _without_surplus_ties(rough, norms[part], count, 16 * unit)
        return query, found, _squared_distances(X, part[query], found)

    return candidates


def _shortlist(values: Array, count: int, room: Any, relative_room: float) -> tuple[Array, Array]:
    """Places that include each row's `count` smallest values, and all within the room of those."""
    groups = min(max(_GROUPS, 2 * count), values.shape[1])
    whole = values.shape[1] // groups * groups
    folded = values[:, :whole].reshape(len(values), -1, groups)
    minima = folded.min(axis=1)
    # The count-th smallest of the groups' minima bounds the count-th smallest of all.
    limit = np.partition(minima, count - 1, axis=1)[:, count - 1, None]
    limit = limit + np.reshape(room, (-1, 1)) + relative_room * np.abs(limit)
    query, group = np.nonzero(minima <= limit)
    at, layer = np.nonzero(folded[query, :, group] <= limit[query])
    tail_queries, tail = np.nonzero(values[:, whole:] <= limit)
    return np.r_[query[at], tail_queries], np.r_[layer * groups + group[at], whole + tail]


def _without_surplus_ties(rough: Array, norms: Array, count: int, unit: float) -> tuple[Array, ...]:
    """A shortlist with only the first of distances that agree to rounding, as sparse rows' do."""
    last = np.partition(rough, count - 1, axis=1)[:, count - 1, None]
    room = unit * (norms[:, None] + np.abs(last))
    near = rough <= last + room
    tied = near & (rough >= last - room) & (room < 1e-10 * (last + norms[:, None]))
    return np.nonzero(near & ~(tied & (tied.cumsum(axis=1, dtype=np.int32) > count)))


def _squared_distances(X: Matrix, first: Array, second: Array) -> Array:
    step = max(1, _BLOCK_VALUES * X.shape[0] // max(X.size, X.shape[0]))
    spans = (slice(at, at + step) for at in range(0, len(first), step))
    return np.concatenate([squared_norms(X[first[span]] - X[second[span]]) for span in spans])
