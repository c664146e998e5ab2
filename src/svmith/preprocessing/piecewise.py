"""Monotone piecewise-linear maps of single columns, which tame far values and long tails."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmith.data.columns import dense
from svmith.preprocessing.inputs import Positions
from svmith.preprocessing.invariants import require, require_numbers, require_sorted_positions
from svmith.preprocessing.scaling import Vector

_N_QUANTILES = 33
_FENCE = 4.0  # interquartile ranges beyond the quartiles, which is six standard deviations
_WIDEST = 12**0.5  # the range of standardized ranks without ties


class PiecewiseLinear(NamedTuple):
    """Column `columns[j]` goes through the points `(knots[j], values[j])`, and is flat outside.

    The other columns stay as they are. For sparse rows, each map must take 0 to 0.
    """

    columns: Positions
    knots: Vector
    values: Vector

    def apply(self, X: Any, copy: bool = True) -> Any:
        """Return the mapped rows. Sparse rows stay sparse."""
        if sparse.issparse(X):
            mapped = sparse.csc_matrix(X, dtype=np.float64, copy=True)
            for column, knots, values in zip(*self, strict=True):
                stored = slice(*mapped.indptr[column : column + 2])
                mapped.data[stored] = np.interp(mapped.data[stored], knots, values)
            return mapped.tocsr()
        mapped = np.array(X, np.float64) if copy else X
        for column, knots, values in zip(*self, strict=True):
            mapped[:, column] = np.interp(X[:, column], knots, values)
        return mapped

    def check(self, n_outputs: int) -> None:
        """Raise ValueError unless the maps are well formed and lie within so many columns."""
        require_sorted_positions(self.columns, n_outputs)
        require_numbers(self.knots, (len(self.columns), None), "the knots")
        require_numbers(self.values, self.knots.shape, "the values at the knots")
        require(self.knots.shape[1] > 1 and (np.diff(self.knots) >= 0).all(), "bad knots")

    def to_onnx(self, graph: Any, rows: str) -> str:
        """Add `apply` to an ONNX graph, as a sum of ramps, and return its result."""
        if not len(self.columns):
            return rows
        given = graph.Gather(rows, self.columns, axis=1)
        widths = np.diff(self.knots)
        slopes = np.diff(self.values) / np.where(widths > 0, widths, np.inf)
        mapped: Any = self.values[:, 0]
        for start, width, slope in zip(self.knots.T, widths.T, slopes.T, strict=False):
            ramp = graph.Min(graph.Max(graph.Sub(given, start), 0.0), width)
            mapped = graph.Add(graph.Mul(ramp, slope), mapped)
        places = graph.Expand(self.columns, graph.Shape(given))
        return str(graph.ScatterElements(rows, places, mapped, axis=1))


def fit_range_limits(X: Any, columns: Positions) -> PiecewiseLinear:
    """Return the maps that hold each of the columns within its range in X."""
    values = dense(X[:, columns])
    ends = np.column_stack([values.min(axis=0), values.max(axis=0)])
    return PiecewiseLinear(columns, ends, ends)


def fit_rank_maps(X: Any, columns: Positions, weights: Vector) -> PiecewiseLinear:
    """Map each of the columns to the mean of its standardized rank and its standardized value.

    Ranks spread out a skewed column, and values keep the shape of one that is not. For the
    value, cells beyond the column's fences count as lying on them, so that a far cell cannot
    flatten the others. A nearly constant column is shrunk until its ranks span no more than other
    columns' do, or its few odd cells would outweigh them all.
    """
    knots, values = np.empty((2, len(columns), _N_QUANTILES + 3))
    shares = weights / weights.sum()
    for at, cells in enumerate(dense(X[:, columns]).T):
        distinct, places = np.unique(cells, return_inverse=True)
        knots[at], values[at] = _rank_map(distinct, np.bincount(places, shares))
        if sparse.issparse(X):
            values[at] -= np.interp(0.0, knots[at], values[at])
    return PiecewiseLinear(columns, knots, values)


def _rank_map(distinct: Vector, shares: Vector) -> tuple[Vector, Vector]:
    """The knots and values for one column, given its sorted distinct values and their shares."""
    cumulative = shares.cumsum()
    ranks = cumulative - shares / 2
    # Quartiles of the distinct values differ even if one value fills most of the column.
    lower = distinct[len(distinct) // 4]
    upper = distinct[-1 - len(distinct) // 4]
    reach = _FENCE * (upper / 2 - lower / 2) * 2
    low, high = max(lower - reach, distinct[0]), min(upper + reach, distinct[-1])
    places = cumulative.searchsorted(np.arange(_N_QUANTILES - 1) / (_N_QUANTILES - 1))
    zero = min(max(0.0, distinct[0]), distinct[-1])  # a knot here keeps a sparse column's zeros
    knots = np.sort(np.append(distinct[places], [low, high, zero, distinct[-1]]))
    if low == high:
        return knots, np.zeros(len(knots))
    fenced = (distinct.clip(low, high) / 2 - low / 2) / (high / 2 - low / 2)
    ranks = _standardized(ranks, shares)
    blend = (ranks + _standardized(fenced, shares)) / 2
    return knots, np.interp(knots, distinct, blend / max(1.0, np.ptp(ranks) / _WIDEST))


def _standardized(values: Vector, shares: Vector) -> Vector:
    centered = values - shares @ values
    return centered / np.sqrt(shares @ centered**2)
