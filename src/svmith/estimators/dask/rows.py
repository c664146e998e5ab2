"""Checked training rows in Dask partitions, and the sums and samples that fits take of them."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svmith.data.blocks import RowBlocks, Span, class_quota
from svmith.data.partitions.collection import Part, Partitions
from svmith.estimators.validation.inputs import check_labels, check_weights, is_precomputed
from svmith.estimators.validation.parameters import kernel_of
from svmith.kernels import Kernel, Vector
from svmith.kernels.gamma import entry_spread
from svmith.runtime.threads import single_threaded_blas
from svmith.training.partitioned import Reader, merge


def open_partitions(
    estimator: Any, X: Any, y: Any, sample_weight: Any, targets: str | None
) -> Partitions:
    """Open a Dask collection or Parquet files, and record the columns as `validate_data` does."""
    if callable(getattr(estimator, "kernel", None)) or is_precomputed(estimator):
        raise ValueError(
            "A precomputed or callable kernel needs all rows on one machine. Pass X.compute(), or "
            "use a built-in kernel, such as 'rbf'."
        )
    parts = Partitions(X, y, sample_weight, targets)
    estimator.n_features_in_ = parts.n_columns
    vars(estimator).pop("feature_names_in_", None)
    if parts.names and all(isinstance(name, str) for name in parts.names):
        estimator.feature_names_in_ = np.array(parts.names, dtype=object)
    return parts


class PartitionedRows:
    """Rows that stay with their workers, and have the methods of `RowBlocks`.

    `counts`, `totals` and `factors` hold the rows, the weight and the class weight of each of the
    `classes`. Regression has one class, and targets that are reduced by their `span`.
    """

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any, *, labels: bool) -> None:
        targets = "labels" if labels else "values"
        self.parts = open_partitions(estimator, X, y, sample_weight, targets)
        surveys = self.parts.survey(_survey)
        self.X = surveys[0][0]  # no rows, but their kind of matrix
        values, counts, totals = (
            np.concatenate([survey[at] for survey in surveys if len(survey[1])]) for at in (1, 2, 3)
        )
        check_weights(totals, len(totals))
        self.size = self.parts.shape[0]
        self.read: Reader
        if labels:
            with warnings.catch_warnings():  # each label occurs once for a partition
                warnings.filterwarnings("ignore", "The number of unique classes")
                classes, codes, factors = check_labels(
                    estimator, values, totals, estimator.class_weight
                )
            self.classes = classes
            self.n_classes = len(classes)
            self.read = partial(_with_classes, classes, factors)
        else:
            self.span = Span.of(values[totals > 0])
            codes = np.zeros(len(values), np.intp)
            factors = np.ones(1)
            self.n_classes = 0
            self.read = partial(_with_values, self.span)
        self.factors = factors
        self.counts = np.bincount(codes + 1, counts)[1:]
        self.totals = np.bincount(codes + 1, totals)[1:] * factors

    def kernel(self, estimator: Any) -> Kernel:
        """The estimator's kernel, with the gamma that it would get from the rows in memory."""

        def moments(power: int, center: float | None) -> Vector:
            measure = partial(_moments, self.read, self.factors, power, center)
            return np.array(self.parts.map(measure)).T

        def spread(power: int) -> float:
            weights, means, variances = moments(2, None)
            with np.errstate(over="ignore", invalid="ignore"):
                mean = np.average(means, weights=weights)
                # Variances add up, which saves a second pass.
                spreads = variances + (means - mean) ** 2 if power == 2 else moments(power, mean)[2]
                total = np.average(spreads, weights=weights)
            return 0.0 if total < abs(1e-14 * mean) ** power else float(total)

        return kernel_of(estimator, self.X, np.empty(0), spread)

    def total(
        self, function: Callable[[RowBlocks], Sequence[Any]], width: int, values: int = 2**21
    ) -> list[Any]:
        """The term-by-term sum of `function(block)`. Only the function and the sums travel."""
        return self.parts.total(partial(_total, self.read, function, width, values))

    def sample(self, size: int, seed: int) -> tuple[RowBlocks, bool]:
        """The sample that the rows would give in memory. Little more than it travels.

        It consists of the smallest hashes, so the workers send the rows below a bound, which
        rises if copies of rows have left too few distinct ones below it.
        """
        quota = class_quota(size, self.n_classes)
        share = (1.05 * size + 200) / self.counts.sum()
        own = (1.2 * quota + 50) / self.counts
        while True:
            shares = np.maximum(share, own)
            rows = merge(self.parts.map(partial(_below, self.read, shares, seed)))
            if (shares >= 1).all():
                return rows.sample(size, seed, self.totals)
            if rows.size:
                keys, firsts = np.unique(rows.hashes(seed), return_index=True)
                each = np.bincount(rows.strata[firsts], minlength=len(shares))
                enough = (keys < share * 2.0**64).sum() > size
                if enough and ((each >= quota) | (shares >= 1)).all():
                    return rows.sample(size, seed, self.totals)
            share = 4 * share
            own = 4 * own


def _survey(part: Part) -> tuple[Any, ...]:
    """Return an empty slice of X, and the labels or extreme targets with counts and weights."""
    used = part.weights > 0
    empty = part.X[:0].copy()
    if part.labels is not None:
        counts, totals = (np.bincount(part.y, w, len(part.labels)) for w in (used, part.weights))
        return empty, part.labels, counts, totals
    y = part.y[used] if used.any() else part.y
    ends = np.array([y.min(), y.max()] if len(y) else [])
    halves = np.full(len(ends), 0.5)
    return empty, ends, used.sum() * halves, part.weights.sum() * halves


def _numbers(part: Part) -> NDArray[np.intp]:
    return np.arange(part.first, part.first + len(part.y))


def _with_classes(classes: NDArray[Any], factors: Vector, part: Part) -> RowBlocks:
    codes = pd.Index(classes).get_indexer(part.labels)[part.y]
    weights = part.weights * np.append(factors, 0.0)[codes]
    return RowBlocks(part.X, codes.clip(0), weights, len(classes), 1, _numbers(part))


def _with_values(span: Span, part: Part) -> RowBlocks:
    return RowBlocks(part.X, span.reduce(part.y), part.weights, 0, 1, _numbers(part))


def _moments(
    read: Reader, factors: Vector, power: int, center: float | None, part: Part
) -> tuple[float, float, float]:
    """The rows' weight, their entries' mean, and their spread about `center` or that mean."""
    rows = read(part)
    weights = rows.weights / factors[rows.strata]
    if not (total := weights.sum()):
        return 0.0, 0.0, 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        mean = (weights / total * rows.X.sum(axis=1)).sum() / rows.X.shape[1]
    return total, mean, entry_spread(rows.X, weights, power, center)


def _total(
    read: Reader, function: Callable[..., Any], width: int, values: int, part: Part
) -> list[Any]:
    with single_threaded_blas():
        return read(part).total(function, width, values)


def _below(read: Reader, shares: Vector, seed: int, part: Part) -> RowBlocks:
    """The distinct rows whose hashes lie in the lowest share of their range."""
    rows = read(part)
    keys = rows.hashes(seed)
    low = np.flatnonzero((keys <= shares[rows.strata] * 2.0**64) & (rows.weights > 0))
    _, firsts, copies = np.unique(keys[low], return_index=True, return_inverse=True)
    weights: NDArray[Any] = np.bincount(copies, rows.weights[low])
    return rows.take(low[firsts])._replace(weights=weights)
