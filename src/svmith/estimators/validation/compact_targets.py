"""The checks of `validation.inputs` for very many rows, applied block by block.

Reduced-set models keep no copy of X, so targets and weights decide what a row costs in memory.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from svmith.data.blocks import Span
from svmith.estimators.validation.inputs import (
    check_column,
    check_labels,
    check_values,
    check_weights,
)
from svmith.kernels import Vector

_BLOCK_ROWS = 2**16


def _blocks(n_rows: int) -> list[slice]:
    return [slice(first, first + _BLOCK_ROWS) for first in range(0, n_rows, _BLOCK_ROWS)]


def compact_weights(sample_weight: ArrayLike | None, n_rows: int) -> Vector:
    """The checked weights. Without any, one read-only number stands for all rows."""
    if sample_weight is None:
        return np.broadcast_to(1.0, n_rows)
    return check_weights(sample_weight, n_rows)


def class_numbers(estimator: Any, y: Any, weights: Vector) -> tuple[NDArray[Any], ...]:
    """Return the classes, their weights, each row's class, and its weight times its class's."""
    labels = check_column(estimator, y, len(weights))
    blocks = _blocks(len(weights))
    values, totals = labels, weights
    if labels.dtype != object:  # objects cannot be sorted before they are checked
        surveys = [_survey(labels[block], weights[block]) for block in blocks]
        values, totals = map(np.concatenate, zip(*surveys, strict=True))
    classes, _, factors = check_labels(estimator, values, totals, estimator.class_weight)
    codes = np.empty(len(labels), np.min_scalar_type(len(classes)))
    costs = weights if estimator.class_weight is None else weights.copy()
    for block in blocks:
        codes[block] = classes[:-1].searchsorted(labels[block])
        if costs is not weights:  # a class with a weight of 0 is not among `classes`
            costs[block] *= factors[codes[block]] * (classes[codes[block]] == labels[block])
    return classes, factors, codes, costs


def _survey(labels: NDArray[Any], weights: Vector) -> tuple[NDArray[Any], NDArray[Any]]:
    values, codes = np.unique(labels, return_inverse=True)
    return values, np.bincount(codes, weights)


def reduced_values(estimator: Any, y: Any, weights: Vector) -> tuple[Vector, Span]:
    """A copy of a regression target, as its span reduces it, and that span."""
    values = check_values(estimator, y, len(weights))
    blocks = _blocks(len(weights))
    used = (values[block][weights[block] > 0] for block in blocks)
    span = Span.of(np.array([(part.min(), part.max()) for part in used if len(part)]))
    for block in blocks:
        values[block] = span.reduce(values[block])
    return values, span
