"""AutoOneClassSVM.

The score of a row x is log sum_i a[i] exp(-gamma |x - x[i]|_1), where the a[i] solve the dual of a
one-class SVM (Schölkopf et al., Estimating the support of a high-dimensional distribution, Neural
Computation 13, 2001).
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.metrics.pairwise import manhattan_distances

from svmith.analysis.shapley import N_ORDERS
from svmith.data.columns import as_columns, dense
from svmith.data.sampling import hash_rows, systematic_sample
from svmith.estimators.base import adopt_model
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.outliers import OneClassSVM
from svmith.estimators.validation.inputs import check_weights
from svmith.estimators.validation.parameters import (
    RULES,
    SHARE,
    Rule,
    check_parameters,
    draw_seed,
    keep_arguments,
)
from svmith.kernels import Kernel, KernelExpansion, Matrix, Vector
from svmith.preprocessing.encoders.one_hot import OneHot
from svmith.preprocessing.interfaces import Step
from svmith.preprocessing.piecewise import fit_range_limits
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.preprocessing.scaling import fit_scaling
from svmith.training.model import KernelModel
from svmith.training.regression import fit_one_class
from svmith.training.solving import SolverOptions
from svmith.tuning.auto.base import TableEstimator
from svmith.tuning.auto.table import encode_table

LEAST_SUM = 1e-250  # below this, kernel sums near the floor of the tiles' exponential
_MOST_ROWS = 3000  # that the SVM is fitted on
_DISTANCE_ROWS = 300
_NU = 0.5
_DECAY = 6.0  # gamma times the median distance between rows
_DOUBTFUL = 0.1  # the least share of lone rows that the last fit leaves out
_NORMAL_SPREAD = 2.563  # from the 10% to the 90% quantile, in standard deviations
_RULES = RULES | {
    "contamination": Rule(lambda v: SHARE.accepts(v) and v <= 0.5, "above 0 and at most 0.5")
}


class AutoOneClassSVM(OutlierMixin, TableEstimator):
    """An outlier detector for a raw table without labels.

    X may be an array, a sparse matrix or a data frame with numbers, text, dates and missing values.
    A one-class SVM with the Laplacian kernel is fitted on up to 3,000 scaled rows, less those
    that earlier fits find unusual, so that outliers cannot vouch for themselves or each other.

    Parameters
    ----------
    contamination : float, default=0.05
        The share of the training rows that `predict` flags, at most 0.5.
    roles, missing, random_state, n_jobs
        As in `AutoSVC`.

    Attributes
    ----------
    offset_ : float
        The value of `score_samples` below which a row is an outlier.
    best_estimator_ : OneClassSVM
        The model, on the rows that `plan_.transform` gives. It flags the same rows, but its scores
        are kernel sums and not their logarithms.
    best_params_ : dict
        Its `kernel`, `gamma` and `nu`, and the `scale` of the columns.
    plan_, background_, n_centers_, n_rows_, n_features_in_, feature_names_in_
        As in `AutoSVC`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> AutoOneClassSVM().fit(X).predict([[0, 0], [0, 5]])
    array([ 1, -1])
    """

    contamination: float
    roles: Any
    missing: Any
    n_jobs: int | None

    def __init__(
        self,
        *,
        contamination: float = 0.05,
        roles: Any = None,
        missing: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn what is usual. A weight of k counts as k copies of the row, and y is ignored."""
        check_parameters(self, _RULES)
        self._forget()
        columns = as_columns(X)
        weights = check_weights(sample_weight, columns.shape[0])
        table = encode_table(columns, weights, self.roles, self.missing)
        weights = weights[table.rows]
        plan, rows = table.plan, table.X
        if one_hot := plan.encoder(OneHot):
            # With 0 in all outputs, an unseen category would seem more usual than a known one.
            wider = one_hot._replace(routes=[np.arange(len(x) + 2) for x in one_hot.levels])
            plan = replace(plan, encoders=[wider if x is one_hot else x for x in plan.encoders])
            rows = plan.encode(table.columns)

        # Equal rows are merged. The order of their hashes is random, whatever their order in X.
        hashes = hash_rows(rows, seed=draw_seed(self.random_state))
        _, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
        rows = rows[firsts]
        weights = np.bincount(places, weights)
        plan = plan.with_steps(*_steps(plan, rows, weights))
        rows = plan.apply_steps(rows, copy=False)
        sample = np.arange(len(weights))
        counts: Any = weights
        if len(weights) > _MOST_ROWS:
            sample, counts = np.unique(systematic_sample(weights, _MOST_ROWS), return_counts=True)
        model, kept = _trimmed_fit(rows[sample], counts, self.contamination, self.n_jobs)

        self._expansion = replace(model.expansion, intercept=np.zeros(1))
        scores = _log_sums(self._expansion, rows, self.n_jobs)
        self.offset_ = _cut(scores, weights, self.contamination)
        model = model.with_expansion(intercept=-np.exp([self.offset_]))
        model = replace(model, support=table.rows[firsts[sample[model.training_rows()]]])
        self.best_estimator_ = adopt_model(OneClassSVM(nu=_NU, n_jobs=self.n_jobs), model)
        name, gamma, *_ = model.expansion.kernel
        self.best_params_ = {"kernel": name, "gamma": gamma, "nu": _NU, "scale": "robust"}
        self.plan_ = plan.with_profile(table.columns)
        self.background_ = rows[sample[systematic_sample(kept, N_ORDERS)]]
        self.n_centers_ = model.expansion.weights.shape[0]
        self.n_rows_ = len(table.rows)
        self._keep_columns(columns)
        return self

    @by_partition
    def score_samples(self, X: Any) -> Vector:
        """Return the logarithm of each row's kernel sum, which is lower for more unusual rows."""
        rows = self._transform(X)
        return _log_sums(self._expansion, rows, self.best_estimator_.n_jobs)

    @by_partition
    def decision_function(self, X: Any) -> Vector:
        """Return `score_samples` less `offset_`, which is negative for outliers."""
        return self.decide_scaled(self._transform(X))

    def decide_scaled(self, rows: Matrix) -> Vector:
        """Return `decision_function` for the rows that `plan_.transform` gives."""
        return _log_sums(self._expansion, rows, self.best_estimator_.n_jobs) - self.offset_


def _steps(plan: Preprocessor, X: Matrix, weights: Vector) -> list[Step]:
    """Scale numbers by a spread that outliers cannot inflate, and categories by their rarity."""
    n_numbers = len(plan.numbers)
    scaling = fit_scaling(X, "standard", weights, n_numbers)._replace(method="robust")
    # A column that mostly holds one value has no such spread, and keeps its standard deviation.
    some = X[systematic_sample(weights, _MOST_ROWS)][:, :n_numbers]
    filled = np.flatnonzero(np.ravel((some != 0).mean(axis=0)) > 0.1)
    low, high = np.quantile(dense(some[:, filled]), [0.1, 0.9], axis=0)
    scaling.factor[filled[high > low]] = _NORMAL_SPREAD / (high - low)[high > low]
    if one_hot := plan.encoder(OneHot):
        # Two categories lie apart by the mean of their surprises, -log(share).
        levels = np.flatnonzero(np.isin(plan.sources, one_hot.columns))
        least = min(1.0, weights.min())  # an unseen category counts as one more row
        shares = np.maximum((weights @ X)[levels], least) / (weights.sum() + least)
        scaling.factor[levels] = -np.log(shares) / 2
    # A date is not unusual for being later than the training rows.
    return [fit_range_limits(X, plan.dates), scaling] if len(plan.dates) else [scaling]


def _trimmed_fit(
    X: Matrix, counts: Vector, contamination: float, n_jobs: int | None
) -> tuple[KernelModel, Vector]:
    """The SVM of the rows that two earlier ones find usual, and the weights of the rows."""
    some = X[systematic_sample(counts, _DISTANCE_ROWS)]
    distances = manhattan_distances(some)
    distances = distances[distances > 0]
    kernel = Kernel("laplacian", _DECAY / float(np.median(distances) if distances.size else 1.0))
    weights = counts * (_MOST_ROWS / counts.sum())  # so that tol means the same for any table
    options = SolverOptions(n_jobs=n_jobs)
    # A wide kernel finds far clumps, which look dense to the narrow one that finds lone rows.
    for factor, share in ((1 / _DECAY, contamination), (1.0, max(contamination, _DOUBTFUL))):
        trial = kernel._replace(gamma=factor * kernel.gamma)
        model = fit_one_class(X, weights, trial, _NU, options)
        scores = model.decision_function(X, 0.0, n_jobs)
        # Without its own term, a row is scored as a new one would be. Its copies still count.
        support = model.training_rows()
        scores[support] -= dense(model.expansion.weights)[:, 0] / np.maximum(counts[support], 1)
        weights *= scores >= _cut(scores, weights, share)
    return fit_one_class(X, weights, kernel, _NU, options), weights


def _log_sums(expansion: KernelExpansion, rows: Matrix, n_jobs: int | None) -> Vector:
    sums = expansion.values(rows, accuracy=0.0, n_jobs=n_jobs)[:, 0]
    return np.log(np.maximum(sums, LEAST_SUM))


def _cut(scores: Vector, weights: Vector, share: float) -> float:
    """A value between two scores, with as much of the weight below it as `share` allows."""
    order = scores.argsort(kind="stable")
    count = weights[order].cumsum().searchsorted(share * weights.sum() * (1 + 1e-9), side="right")
    above = scores[order[count]]
    below = scores[scores < above].max(initial=above - 1)
    return float(above + below) / 2
