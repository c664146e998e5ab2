"""A scaling of rows in Dask partitions: one pass for ranges and means, and one for deviations."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from svmith.data.partitions.collection import Part
from svmith.estimators.dask.rows import open_partitions
from svmith.estimators.validation.inputs import check_weights
from svmith.preprocessing.scaling import (
    Scaling,
    Vector,
    center_and_factor,
    column_ranges,
    mean_deviation,
    weighted_rows,
)


def fit_partitioned_scaling(scaler: Any, X: Any, y: Any, sample_weight: Any) -> Scaling:
    """What `fit_scaling` would give for the scaler's method on the rows in memory."""
    parts = open_partitions(scaler, X, y, sample_weight, None)
    found = [summary for summary in parts.survey(_summary) if summary]
    totals = check_weights([summary[0] for summary in found] or 0, len(found))
    lows, highs, means = (np.array([summary[at] for summary in found]) for at in (1, 2, 3))

    def deviation(center: Vector, unit: Vector, power: int) -> Vector:
        return parts.total(partial(_deviation, totals.sum(), center, unit, power))[0]

    low = lows.min(axis=0)
    high = highs.max(axis=0)
    shares = totals / totals.sum()
    center, factor = center_and_factor(scaler.method, low, high, lambda: shares @ means, deviation)
    return Scaling(scaler.method, center, factor)


def _summary(part: Part) -> tuple[Any, ...]:
    """The weight, and each column's least, greatest and mean value; nothing without weight."""
    if sparse.issparse(part.X):
        raise TypeError("Sparse rows would fill up when shifted. Scale only dense columns.")
    if not (total := part.weights.sum()):
        return ()
    low, high = column_ranges(weighted_rows(part.X, part.weights)[0])
    return total, low, high, part.weights / total @ part.X


def _deviation(total: float, center: Vector, unit: Vector, power: int, part: Part) -> list[Vector]:
    used = part.weights > 0
    X = part.X if used.all() else part.X[used]
    return [mean_deviation(X, part.weights[used] / total, center, unit, power)]
