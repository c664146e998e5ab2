"""Prediction intervals f(x) ± q s(x), from the errors of a regression on held-out rows.

The scale s(x) is a ridge regression of log |y - f(x)| on the prediction and the columns. The factor
q is a quantile of |y - f(x)| / s(x), over rows that neither f nor s was fitted on. This is locally
weighted conformal prediction (Lei et al., Distribution-free predictive inference for regression,
JASA 113, 2018).
"""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from svmith.data.columns import dense
from svmith.kernels import Indices, Matrix, Vector
from svmith.preprocessing.invariants import require, require_numbers, require_positions
from svmith.preprocessing.scaling import column_ranges, fit_scaling
from svmith.tuning.auto.fitting import Fit
from svmith.tuning.auto.held_out import HeldOut

_MOST_ROWS, _MOST_COLUMNS = 10_000, 100
_KNOTS = 5  # of the scale's dependence on the prediction
_KNOT_SIZE = 10.0  # against standardized columns, since the prediction is the likelier cause
_PENALTIES = 1e6, 1e4, 3e3, 1e3, 3e2, 1e2
_FLOOR = 0.05  # of the mean error. It keeps the logarithms of tiny errors from steering the fit.
_STEPS = 1000  # between the quantiles that are kept


class Intervals(NamedTuple):
    """log s(x) is `interp(f(x), knots, heights) + x[columns] @ slopes`, held within `limits`."""

    knots: Vector
    heights: Vector
    columns: Indices
    slopes: Vector
    limits: Vector
    quantiles: Vector  # of |y - f(x)| / s(x), at equal steps from 0 to 1
    n_rows: float  # the number of independent rows that the held-out ones are worth
    lowest: float  # that a target can be

    def around(self, predicted: Vector, rows: Matrix, coverage: float) -> Vector:
        """Return the lower and upper ends for scaled rows and their predictions."""
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(
                f"The coverage must be a number between 0 and 1, such as 0.9. Got {coverage!r}."
            )
        level = coverage * (1 + 1 / self.n_rows) - 1e-9  # the new row is one more
        if level > 1:
            most = math.floor(1000 * self.n_rows / (self.n_rows + 1)) / 1000
            raise ValueError(
                f"The held-out rows are worth {self.n_rows:,.0f} independent ones, which is too "
                f"few for a coverage of {coverage}. Ask for at most {most}, or fit on more rows, "
                "groups or periods."
            )
        logs = np.interp(predicted, self.knots, self.heights)
        logs += np.vecdot(dense(rows[:, self.columns]), self.slopes)
        factor = self.quantiles[math.ceil(level * (len(self.quantiles) - 1))]
        reach = factor * np.exp(logs.clip(*self.limits))
        return np.column_stack([np.maximum(predicted - reach, self.lowest), predicted + reach])

    def check(self, n_outputs: int) -> None:
        """Raise ValueError unless the fields agree with each other and with so many columns."""
        require_positions(self.columns, n_outputs, "a column of the intervals")
        shapes = [(None,), self.knots.shape, self.columns.shape, (2,), (None,)]
        arrays = self.knots, self.heights, self.slopes, self.limits, self.quantiles
        for array, shape in zip(arrays, shapes, strict=True):
            require_numbers(array, shape, "the intervals")
        require(len(self.knots) and len(self.quantiles) and self.n_rows > 0, "bad intervals")


def intervals_of(model: Any) -> Intervals:
    """Return a fitted model's intervals, or say why it has none."""
    if not hasattr(model, "intervals_"):
        raise ValueError(
            f"This {type(model).__name__} has no prediction intervals. They need a regression "
            "from AutoSVR or 'svmith fit' of this release, with enough rows to hold some out."
        )
    intervals: Intervals = model.intervals_
    return intervals


def fit_intervals(held_out: HeldOut, predicted: Vector, fit: Fit, is_positive: bool) -> Intervals:
    """Learn the intervals of a final fit, given the predictions for the held-out rows."""
    kept = np.argsort(held_out.rows.points, kind="stable")[:_MOST_ROWS]
    rows = held_out.rows.take(kept)
    predicted = predicted[kept]
    weights = rows.weights / rows.weights.mean()
    errors = np.abs(rows.y - predicted)
    logs = np.log(errors + (_FLOOR * np.average(errors, weights=weights) or 1.0))
    logs -= np.average(logs, weights=weights)

    knots = np.unique(_quantiles(predicted, weights, _KNOTS - 1))
    hats = np.column_stack([np.interp(predicted, knots, unit) for unit in np.eye(len(knots))])
    X = np.empty((rows.size, 0))
    columns = np.empty(0, np.intp)
    if not fit.model.expansion.kernel.is_precomputed:
        X = fit.plan.apply_steps(rows.matrix(), copy=False)
        low, high = column_ranges(X)
        columns = np.argsort(low - high, kind="stable")[:_MOST_COLUMNS]
        X = dense(X[:, columns])
    scaling = fit_scaling(X, "standard", weights)
    features = np.hstack([_KNOT_SIZE * hats, scaling.apply(X)])

    parts = [(others[held_out.blocks[kept]], own[kept]) for others, own in held_out.parts()]
    coef, fitted = _ridge(features, logs, weights, parts)
    slopes = coef[len(knots) :] * scaling.factor
    heights = _KNOT_SIZE * coef[: len(knots)] - scaling.offset @ slopes
    limits = _quantiles(features @ coef, weights, 100)[[1, -2]]
    ratios = errors / np.exp(fitted.clip(*limits))
    units = rows.units if rows.times is None else held_out.blocks[kept]
    return Intervals(
        knots,
        heights,
        columns,
        slopes,
        limits,
        _quantiles(ratios, weights, _STEPS),
        _effective_rows(ratios, weights, units),
        0.0 if is_positive else -math.inf,
    )


def _quantiles(values: Vector, weights: Vector, n_steps: int) -> Vector:
    levels = np.linspace(0, 1, n_steps + 1)
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")


def _ridge(X: Vector, y: Vector, weights: Vector, parts: list[Any]) -> tuple[Vector, Vector]:
    """The coefficients at the best penalty, and each part's values when fitted on the others."""

    def solve(rows: Any) -> Vector:
        weighted = X[rows].T * weights[rows]
        values, vectors = np.linalg.eigh(weighted @ X[rows])
        return vectors @ ((weighted @ y[rows] @ vectors) / np.add.outer(_PENALTIES, values)).T

    fitted = np.empty((len(y), len(_PENALTIES)))
    for others, own in parts:
        fitted[own] = X[own] @ solve(others)
    best = (weights @ (fitted - y[:, None]) ** 2).argmin()
    return solve(slice(None))[:, best], fitted[:, best]


def _effective_rows(ratios: Vector, weights: Vector, units: Indices) -> float:
    """The number of independent rows whose mean rank would be as certain as that of these.

    It nears the number of units if the rows of each have like errors (Kish's design effect).
    """
    units = np.unique(units, return_inverse=True)[1]
    shares = weights / weights.sum()
    fewest = 1 / np.square(np.bincount(units, shares)).sum()
    most = 1 / (shares @ shares)
    ranks = np.searchsorted(np.sort(ratios), ratios).astype(float)
    ranks -= shares @ ranks
    between = np.square(np.bincount(units, shares * ranks)).sum()
    if not (units.any() and between):  # nothing shows how units differ
        return float(most)
    return float(np.clip((shares @ ranks**2) / between * (1 - 1 / fewest), fewest, most))
