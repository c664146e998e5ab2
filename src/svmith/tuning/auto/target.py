"""The target: its classes or values, and what a regression must know about its tails."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import skew
from sklearn.base import is_classifier
from sklearn.utils import column_or_1d

from svmith.estimators.validation.inputs import check_labels, check_values, check_weights
from svmith.kernels import Vector

_MOST_WILD = 0.05  # of the rows, at either end
_WILD_GAP = 3.0  # times the range of all values on the near side of the gap


class Target(NamedTuple):
    """The target of every row of X. Rows to leave out have the weight 0."""

    y: NDArray[Any]  # class numbers, or values
    weights: Vector
    classes: NDArray[Any]  # empty for regression
    class_weights: Vector  # as the user gave them, or ones
    n_missing: int


def read_target(estimator: Any, y: Any, sample_weight: Any, n_rows: int) -> Target:
    """Check the target and the weights. A row without a target gets the weight 0."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    if isinstance(y, list | tuple) and pd.isna(np.array(y, object)).any():
        y = np.array(y, object)  # NumPy would turn NaN among words into the word "nan"
    y = column_or_1d(y, warn=True)
    if len(y) != n_rows or not n_rows:
        raise ValueError(
            f"X has {n_rows} sample(s) and y has {len(y)}. Pass rows, and one target for each."
        )
    known = ~pd.isna(y)
    weights = check_weights(sample_weight, n_rows) * known
    n_missing = int((~known).sum())
    if not weights.any():
        raise ValueError("y is empty or NaN in every row that has a weight. Fill in the target.")
    if not is_classifier(estimator):
        values = np.zeros(n_rows)
        values[known] = check_values(estimator, y[known], n_rows - n_missing)
        return Target(values, weights, np.empty(0), np.empty(0), n_missing)
    # Checking the distinct labels spares a sort of all rows, which is slow on text.
    codes, distinct = pd.factorize(y)
    if y.dtype == object:
        distinct = np.array(distinct.tolist())
    totals = np.bincount(codes[known], weights[known]).astype(float)
    asked = None if estimator.class_weight == "auto" else estimator.class_weight
    labels, numbers, class_weights = check_labels(estimator, distinct, totals, asked)
    if labels.dtype.kind == "U":
        labels = labels.astype(y.dtype)
    codes = np.where(known, numbers[codes], -1)
    return Target(codes.clip(0), weights * (codes >= 0), labels, class_weights, n_missing)


def log_shift(y: Vector) -> float:
    """Return what to add to values of 0 or more, so that they have logarithms."""
    return 0.0 if y.min() > 0 else float(np.quantile(y[y > 0], 0.1))


def is_long_tailed(y: Vector) -> bool:
    """Whether the values are never negative, and skewed in a way that logarithms would lessen."""
    if y.min() < 0 or len(np.unique(y[:10_000])) < 10:
        return False
    skewness = skew(y / y.max())
    return bool(skewness > max(0.5, abs(skew(np.log(y + log_shift(y))))))


def tame_range(y: Vector) -> tuple[float, float]:
    """Return the range of the values without the few that lie beyond a wide gap.

    A long tail has gaps of its own, so it is judged by its logarithms.
    """
    ordered = np.sort(y)
    n_outer = int(np.ceil(_MOST_WILD * len(y)))
    bulk = ordered[n_outer:-n_outer]
    if len(bulk) < 10 or bulk[0] == bulk[-1]:
        return ordered[0], ordered[-1]
    places = ordered
    if ordered[0] >= 0 and is_long_tailed(bulk):
        places = np.log(ordered + log_shift(ordered))
    gaps = np.diff(places) / _WILD_GAP
    above = np.flatnonzero((gaps > places[:-1] - places[n_outer])[-n_outer:])
    below = np.flatnonzero((gaps > places[-n_outer - 1] - places[1:])[:n_outer])
    low = ordered[below[-1] + 1 if len(below) else 0]
    return low, ordered[above[0] - n_outer - 1 if len(above) else -1]
