"""Column scalings, each an offset and a factor fitted on the training rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.weights import row_weights
from svmith.preprocessing.invariants import require, require_numbers

SCALINGS = ("none", "symmetric", "unit", "meanabs", "standard")
_BLOCK_CELLS = 1 << 17

Vector = NDArray[np.float64]


class Scaling(NamedTuple):
    """The map ``(x - offset) * factor``. A constant column has the factor 0."""

    method: str
    offset: Vector
    factor: Vector

    def apply(self, X: Any, copy: bool = True) -> Any:
        """Return the scaled rows. Sparse rows stay sparse."""
        if self.method == "none":
            return X
        if not sparse.issparse(X):
            scaled = np.subtract(X, self.offset, out=None if copy else X)
            scaled *= self.factor
            return scaled
        scaled = sparse.csr_matrix(X, dtype=np.float64, copy=copy)
        if self.offset.any():
            ones = sparse.csr_matrix(np.ones((X.shape[0], 1)))
            scaled = scaled - ones @ sparse.csr_matrix(self.offset)
            scaled.sort_indices()
        scaled.data *= self.factor[scaled.indices]
        return scaled

    def check(self, n_outputs: int) -> None:
        """Raise ValueError unless this is a known scaling of so many columns."""
        is_known = self.method in (*SCALINGS, "learned", "robust", "converted")
        require(is_known, f"the scaling {self.method!r} is unknown")
        require_numbers(self.offset, (n_outputs,), "the scaling")
        require_numbers(self.factor, (n_outputs,), "the scaling")

    def to_onnx(self, graph: Any, rows: str) -> str:
        """Add `apply` to an ONNX graph, and return its result."""
        if self.method == "none":
            return rows
        return str(graph.Mul(graph.Sub(rows, self.offset), self.factor))


def fit_scaling(
    X: Any, method: str, sample_weight: Any = None, n_scaled: int | None = None
) -> Scaling:
    """Fit one of `SCALINGS` to finite rows, dense or sparse.

    ``symmetric`` and ``unit`` map each column's range to [-1, 1] and [0, 1]. ``meanabs`` and
    ``standard`` subtract the mean, and divide by the mean absolute or the standard deviation.

    A sparse column that has zeros is divided but not shifted, which changes neither distances
    nor what a linear model can fit. Columns from `n_scaled` on are left as they are.
    """
    if method not in SCALINGS:
        raise ValueError(f"The scaling '{method}' is unknown. Choose one of {', '.join(SCALINGS)}.")
    offset = np.zeros(X.shape[1])
    factor = np.ones(X.shape[1])
    if method == "none" or n_scaled == 0:
        return Scaling(method, offset, factor)
    X = sparse.csr_matrix(X, dtype=np.float64) if sparse.issparse(X) else np.asarray(X, np.float64)
    X, weights = weighted_rows(X[:, :n_scaled], sample_weight)
    shares = np.full(X.shape[0], 1 / X.shape[0]) if weights is None else weights / weights.sum()
    center, factor[:n_scaled] = center_and_factor(
        method, *column_ranges(X), lambda: shares @ X, partial(mean_deviation, X, shares)
    )
    full = X.getnnz(axis=0) == X.shape[0] if sparse.issparse(X) else True
    offset[:n_scaled] = np.where(full, center, 0.0)
    return Scaling(method, offset, factor)


def center_and_factor(
    method: str,
    low: Vector,
    high: Vector,
    mean: Callable[[], Vector],
    deviation: Callable[[Vector, Vector, int], Vector],
) -> tuple[Vector, Vector]:
    """A scaling from the columns' ranges and, where the method needs them, their moments."""
    if method == "unit":
        center, spread = low, high - low
    elif method == "symmetric":
        center, spread = low / 2 + high / 2, high / 2 - low / 2
    else:
        center = np.clip(mean(), low, high)
        # Measured in ranges, deviations neither overflow nor vanish when squared.
        ranges = np.where(high > low, high - low, 1.0)
        power = 1 if method == "meanabs" else 2
        spread = ranges * deviation(center, ranges, power) ** (1 / power)
    varies = (high > low) & (spread > np.finfo(np.float64).tiny)
    return center, np.divide(1.0, spread, out=np.zeros_like(spread), where=varies)


def weighted_rows(X: Any, sample_weight: Any) -> tuple[Any, Vector | None]:
    """Return the rows that have a positive weight, and their weights."""
    if sample_weight is None:
        return X, None
    weights = row_weights(sample_weight, X.shape[0])
    kept = weights > 0
    return (X, weights) if kept.all() else (X[kept], weights[kept])


def column_ranges(X: Any) -> tuple[Vector, Vector]:
    """Return each column's least and greatest value, NaN aside."""
    if not sparse.issparse(X):
        return np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0)
    low = np.where(X.getnnz(axis=0) < X.shape[0], 0.0, np.nan)
    high = low.copy()
    np.fmin.at(low, X.indices, X.data)
    np.fmax.at(high, X.indices, X.data)
    return low, high


def mean_deviation(X: Any, shares: Vector, center: Vector, unit: Vector, power: int) -> Vector:
    """Each column's sum of ``share * abs((x - center) / unit) ** power``."""
    if sparse.issparse(X):
        columns = X.indices
        width = X.shape[1]
        entry_shares = np.repeat(shares, np.diff(X.indptr))
        stored = np.abs((X.data - center[columns]) / unit[columns]) ** power
        zero_shares = 1 - np.bincount(columns, entry_shares, width)
        zero_shares[X.getnnz(axis=0) == X.shape[0]] = 0.0
        at_zero = zero_shares.clip(0) * np.abs(center / unit) ** power
        return np.bincount(columns, entry_shares * stored, width) + at_zero
    total = np.zeros(X.shape[1])
    step = max(1, _BLOCK_CELLS // max(1, X.shape[1]))
    for start in range(0, len(X), step):
        rows = slice(start, start + step)
        total += shares[rows] @ np.abs((X[rows] - center) / unit) ** power
    return total
