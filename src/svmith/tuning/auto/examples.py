"""The rows to learn from: checked, shuffled, and with their copies merged."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import column_or_1d

from svmith.data.columns import Columns, as_text_column
from svmith.data.measures import read_times
from svmith.data.sampling import ranks_within
from svmith.estimators.validation.inputs import check_labels, check_values, check_weights
from svmith.kernels import Indices, Matrix, Vector
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.tuning.auto.tables import Encoded

_HASHED_CELLS = 1 << 15
_MANY_REPEATS = 10


class Target(NamedTuple):
    """The target of every row of X. Rows to leave out have the weight 0."""

    y: NDArray[Any]  # class numbers, or values
    weights: Vector
    classes: NDArray[Any]  # empty for regression
    factors: Vector  # the user's weight for each class
    n_gaps: int


class Examples(NamedTuple):
    """Rows in random order. `source`, `plan` and `factors` are those of the whole table."""

    source: Columns
    plan: Preprocessor
    factors: Vector
    rows: Indices  # in the source
    y: NDArray[Any]
    weights: Vector
    points: Indices  # shared by rows that are copies of each other
    groups: Indices | None
    times: Vector | None

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def n_classes(self) -> int:
        return len(self.factors)

    @property
    def units(self) -> Indices:
        """Shared by rows that are not independent of each other."""
        return self.points if self.groups is None else self.groups

    def take(self, places: Indices) -> Examples:
        parts: list[Any] = [None if part is None else part[places] for part in self[3:]]
        return Examples(self.source, self.plan, self.factors, *parts)

    def columns(self) -> Columns:
        return self.source.take(self.rows)

    def sample(self, size: int) -> tuple[Indices, Vector]:
        """The places of about `size` rows, and their weights. Rare classes get more than their
        share of the rows, and keep their share of the weight."""
        if size >= self.size or not self.n_classes:
            return np.arange(min(size, self.size)), self.weights[:size]
        counts = np.bincount(self.y)
        due = counts * size / self.size
        quotas = np.minimum(counts, np.maximum(due, size / (6 * self.n_classes)).astype(int) + 1)
        places = np.flatnonzero(ranks_within(self.y) < quotas[self.y])
        return places, self.weights[places] * (due / quotas.clip(1))[self.y[places]]

    def sampled(self, size: int) -> Examples:
        places, weights = self.sample(size)
        return self.take(places)._replace(weights=weights)


def read_target(estimator: Any, y: Any, sample_weight: Any, n_rows: int) -> Target:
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
    weights, n_gaps = check_weights(sample_weight, n_rows) * known, int((~known).sum())
    if not weights.any():
        raise ValueError("y is empty or NaN in every row that has a weight. Fill in the target.")
    if not is_classifier(estimator):
        values = np.zeros(n_rows)
        values[known] = check_values(estimator, y[known], n_rows - n_gaps)
        return Target(values, weights, np.empty(0), np.empty(0), n_gaps)
    # Checking the distinct labels spares a sort of all rows, which is slow on text.
    codes, distinct = pd.factorize(y)
    distinct = np.array(distinct.tolist()) if y.dtype == object else distinct
    totals, fixed = np.bincount(codes[known], weights[known]).astype(float), estimator.class_weight
    labels, numbers, factors = check_labels(
        estimator, distinct, totals, fixed if isinstance(fixed, dict) else None
    )
    codes = np.where(known, numbers[codes], -1)
    labels = labels.astype(y.dtype) if labels.dtype.kind == "U" else labels
    return Target(codes.clip(0), weights * (codes >= 0), labels, factors, n_gaps)


def gather(
    columns: Columns, encoded: Encoded, target: Target, groups: Any, times: Any, seed: int
) -> Examples:
    (plan, X, weights), rows = encoded, np.flatnonzero(target.weights)
    if groups is not None:
        groups = as_text_column(_one_each("groups", groups, len(weights))).merged().codes
        groups = np.unique(groups[rows], return_inverse=True)[1]  # gaps make one group
        if not groups.any():
            raise ValueError(
                "All rows are in one group, so none can be held out. Give at least two groups."
            )
    if times is not None:
        times = _moments(_one_each("times", times, len(weights)), rows)
    random = np.random.default_rng(seed)
    keys = _hashes(X, random)[rows]
    points = np.unique(keys, return_inverse=True)[1]
    y, n_distinct = target.y[rows], int(points.max()) + 1
    if n_distinct < len(rows) and _is_coarse(X[rows], plan.sources, n_distinct):
        points[np.lexsort((weights[rows], y, points))] = random.permutation(len(rows))
    examples = Examples(
        columns, plan, target.factors, rows, y, weights[rows], points, groups, times
    )
    # Hashes shuffle the rows in a way that their order in X has no part in.
    examples = examples.take(np.lexsort((y, points)))
    if groups is None and times is None:
        new = np.flatnonzero(
            np.r_[True, (np.diff(examples.points) != 0) | (np.diff(examples.y) != 0)]
        )
        examples = examples.take(new)._replace(weights=np.add.reduceat(examples.weights, new))
    return examples


def _one_each(name: str, values: Any, n_rows: int) -> pd.Series:
    if np.shape(values) != (n_rows,):
        raise ValueError(
            f"{name} has shape {np.shape(values)}, but X has {n_rows} rows. Pass one for each row."
        )
    return pd.Series(values)


def _moments(times: pd.Series, rows: Indices) -> Vector:
    """Numbers, or dates of any spelling, as numbers."""
    moments = read_times(times)[rows]
    if np.isnan(moments).any():
        raise ValueError(
            f"The time of row {rows[np.isnan(moments).argmax()] + 1:,} is missing. Fill it in, or "
            "remove the row."
        )
    if not np.ptp(moments):
        raise ValueError("All rows have the same time, so none is later. Give times that vary.")
    return moments


def _hashes(X: Matrix, random: np.random.Generator) -> NDArray[np.uint64]:
    """Equal for equal rows, dense or sparse: the hash of a zero is 0."""
    odd = random.integers(2**64, size=X.shape[1], dtype=np.uint64) | np.uint64(1)
    if sparse.issparse(X):
        terms = pd.util.hash_array(X.data + 0.0) * odd[X.indices]
        return np.diff(np.append(np.uint64(0), terms.cumsum())[X.indptr])
    step = _HASHED_CELLS // X.shape[1] + 1
    blocks = (X[first : first + step] + 0.0 for first in range(0, len(X), step))
    return np.concatenate([pd.util.hash_array(x.ravel()).reshape(x.shape) @ odd for x in blocks])


def _is_coarse(X: Matrix, sources: Indices, n_distinct: int) -> bool:
    """Whether the columns allow so few combinations that rows must repeat, new rows included.

    Such repeats are no copies. Holding them out together would test on cases that never occur.
    """
    n_rows, combinations = X.shape[0], 1
    # A few copies of each row must not tip this. Many repeats come of columns that go together.
    most = 2 * (n_rows if n_rows > _MANY_REPEATS * n_distinct else n_distinct)
    for source in np.unique(sources):
        part = X[:, np.flatnonzero(sources == source)]
        n_values = len(pd.unique(_hashes(part, np.random.default_rng(0))))
        combinations *= n_values
        if combinations > most or n_rows < _MANY_REPEATS * n_values:
            return False
    return True
