"""Choosing rows: cross-validation folds, stratified samples, row hashes and equal rows.

Where a function takes a `seed`, None means that the rows are already in random order, and that
earlier rows go first.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Indices = NDArray[np.intp]
Hashes = NDArray[np.uint64]

_TARGET_BINS = 10  # a numeric target is stratified by its deciles
_BLOCK_VALUES = 2**15  # hashed or compared at a time, so that temporaries stay in the cache


def assign_folds(
    y: NDArray[Any],
    n_folds: int,
    *,
    numeric: bool = False,
    groups: NDArray[Any] | None = None,
    seed: int | None = 0,
) -> Indices:
    """Give each row a fold from 0 to `n_folds` - 1, stratified by `y`.

    `y` holds class labels, or with `numeric` the values of a regression target. Without groups,
    the folds' sizes differ by at most one row, overall and within each class. Rows with equal
    `groups` share a fold; a group counts as its rarest class, or as its mean target. A fold is
    empty only if there are fewer rows, or groups, than folds.
    """
    sizes = np.ones(len(y), np.intp)
    if groups is not None:
        _, first_rows, group_of_row, sizes = np.unique(
            groups, return_index=True, return_inverse=True, return_counts=True
        )
        y = np.bincount(group_of_row, y) / sizes if numeric else _rarest_class(y, group_of_row)
    if numeric:
        y = np.searchsorted(np.sort(y), y) * _TARGET_BINS // len(y)
    if seed is not None:
        ties = np.random.default_rng(seed).permutation(len(y))
    else:
        ties = np.arange(len(y)) if groups is None else first_rows
    # Sort by stratum, with large groups first, and hand out the folds in turn.
    folds = np.empty(len(y), np.intp)
    folds[np.lexsort((ties, -sizes, y))] = np.arange(len(y)) % n_folds
    return folds if groups is None else folds[group_of_row]


def _rarest_class(y: NDArray[Any], group_of_row: Indices) -> Indices:
    """The rarest class in each group, with the classes numbered from the rarest."""
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    rarity = counts.argsort(kind="stable").argsort()
    rarest = np.full(group_of_row.max() + 1, len(counts))
    np.minimum.at(rarest, group_of_row, rarity[codes])
    return rarest


def fold_splits(folds: Indices) -> list[tuple[Indices, Indices]]:
    """The training rows and test rows of each fold. Rows of fold -1 are never tested."""
    return [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in np.unique(folds[folds >= 0])
    ]


def stratified_sample(
    codes: Indices, size: int, *, min_per_class: int = 1, seed: int | None = 0
) -> Indices:
    """The ascending row numbers of a sample of `size` rows, topped up for rare classes.

    `codes` are class numbers from 0; give zeros for a plain sample. Each class gets its share of
    the rows, and at least `min_per_class` if it has that many. With `seed=None` the sample is the
    first `size` rows and the first `min_per_class` of each class, so the sample of a union can be
    drawn from the samples of its parts.
    """
    n_rows = len(codes)
    if n_rows <= size:
        return np.arange(n_rows)
    if seed is None:
        chosen = ranks_within(codes) < min_per_class
        chosen[:size] = True
        return np.flatnonzero(chosen)
    order = np.random.default_rng(seed).permutation(n_rows)
    codes = codes[order]
    ranks = ranks_within(codes)
    quantiles = (ranks + 0.5) / np.bincount(codes)[codes]
    chosen = ranks < min_per_class
    chosen[np.argpartition(quantiles, size)[:size]] = True
    return np.sort(order[chosen])


def systematic_sample(weights: NDArray[np.float64], size: int) -> Indices:
    """The rows at `size` equal steps along the running total of the weights. Heavy rows recur."""
    return weights.cumsum().searchsorted((np.arange(size) + 0.5) * weights.sum() / max(size, 1))


def restore_class_totals(
    codes: Indices, weights: NDArray[np.float64], totals: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Scale a sample's positive weights so that each class weighs its entry of `totals`."""
    return weights * (totals[codes] / np.bincount(codes, weights)[codes])


def ranks_within(codes: Indices) -> Indices:
    """For each entry, the number of earlier entries with the same code."""
    sizes = np.bincount(codes)
    starts = np.repeat(sizes.cumsum() - sizes, sizes)
    ranks = np.empty(len(codes), np.intp)
    ranks[np.argsort(codes, kind="stable")] = np.arange(len(codes)) - starts
    return ranks


def hash_rows(X: Any, y: NDArray[Any] | None = None, seed: int = 0) -> Hashes:
    """A 64-bit hash of each row's values, and of its numeric target if `y` is given.

    A zero adds nothing to the hash, so dense and sparse rows with equal values hash alike.
    Sorting by hash shuffles the rows in a way that does not depend on their order.
    """
    n_rows, n_columns = X.shape
    factors = _mix(np.arange(1, n_columns + 2, dtype=np.uint64)) | np.uint64(1)
    if sparse.issparse(X):
        X = _canonical(X)
        running = np.append(np.uint64(0), _hash_values(X.data, factors[X.indices]).cumsum())
        sums = np.diff(running[X.indptr])
    else:
        sums = np.empty(n_rows, np.uint64)
        for block in _row_blocks(n_rows, n_columns):
            sums[block] = _hash_values(X[block], factors[:-1]).sum(axis=1)
    if y is not None:
        sums += _hash_values(y, factors[-1:])
    return _mix(_mix(sums) + np.uint64(seed))


def first_equal_rows(X: Any) -> Indices:
    """For each row of a dense or sparse matrix, the number of the first row with equal values.

    Rows are matched by hash and then compared, so rows that differ are never called equal.
    """
    _, first_rows, inverse = np.unique(hash_rows(X), return_index=True, return_inverse=True)
    firsts = first_rows[inverse]
    copies = np.flatnonzero(firsts != np.arange(len(firsts)))
    if sparse.issparse(X):
        X = _canonical(X)
    values_per_row = X.size // max(1, len(firsts))
    for block in _row_blocks(len(copies), values_per_row):
        rows = copies[block]
        differing = rows[(X[rows] != X[firsts[rows]]).sum(axis=1) > 0]
        firsts[differing] = differing
    return firsts


def _row_blocks(n_rows: int, values_per_row: int) -> list[slice]:
    step = _BLOCK_VALUES // max(1, values_per_row) + 1
    return [slice(first, first + step) for first in range(0, n_rows, step)]


def _canonical(X: Any) -> sparse.csr_array:
    """A CSR array that stores each cell at most once. The caller's matrix is left as it is."""
    X = sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _hash_values(values: NDArray[Any], factors: Hashes) -> Hashes:
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # adding 0.0 turns -0.0 into 0.0
    bits ^= bits >> np.uint64(32)
    bits *= factors
    return _mix(bits)


def _mix(bits: Hashes) -> Hashes:
    """Scramble 64-bit words in place, one to one, with SplitMix64's factors. Zero stays zero."""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(31)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits
