"""Scoring one grid point from its held-out values, with any scikit-learn scorer."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from svmith.kernels import Vector
from svmith.training.pairs import count_votes, vote

# truth is a column and predicted has a column for each C; the weights sum to 1.
Metric = Callable[[NDArray[Any], NDArray[Any], Vector], Vector]


def _mean(values: NDArray[Any], weights: Vector) -> Vector:
    return (values * weights[:, None]).sum(axis=0)


def _balanced_accuracy(truth: NDArray[Any], predicted: NDArray[Any], weights: Vector) -> Vector:
    totals = np.bincount(truth[:, 0], weights)
    share = weights / np.where(totals > 0, totals, 1)[truth[:, 0]] / np.count_nonzero(totals)
    return _mean(truth == predicted, share)


def _r2(truth: Vector, predicted: Vector, weights: Vector) -> Vector:
    error = _mean((truth - predicted) ** 2, weights)
    if np.ptp(truth) == 0:
        return (error == 0) * (1.0 if len(truth) > 1 else np.nan)
    return 1 - error / _mean((truth - _mean(truth, weights)) ** 2, weights)


# One call of a scikit-learn metric costs more than a small fit, so the usual ones are here, for
# all values of C at once.
CLASS_METRICS: dict[str, Metric] = {
    "accuracy": lambda truth, predicted, weights: _mean(truth == predicted, weights),
    "balanced_accuracy": _balanced_accuracy,
}
VALUE_METRICS: dict[str, Metric] = {
    "r2": _r2,
    "neg_mean_squared_error": lambda y, f, weights: -_mean((y - f) ** 2, weights),
    "neg_root_mean_squared_error": lambda y, f, weights: -np.sqrt(_mean((y - f) ** 2, weights)),
    "neg_mean_absolute_error": lambda y, f, weights: -_mean(np.abs(y - f), weights),
}


class _HeldOut(BaseEstimator):
    """Stands in for a fitted model before a scorer.

    It answers for the held-out rows from their known values. If a scorer wants anything else,
    such as probabilities or support vectors, the real model is fitted.
    """

    def __init__(self, rows: Any, values: Vector, train: Callable[[], Any]) -> None:
        self.rows, self.values, self.train = rows, values, train

    @cached_property
    def _model(self) -> Any:
        return self.train()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._model, name)


class HeldOutRegressor(RegressorMixin, _HeldOut):
    def predict(self, X: Any) -> Any:
        return self.values[:, 0] if X is self.rows else self._model.predict(X)


class HeldOutClassifier(ClassifierMixin, _HeldOut):
    def __init__(
        self, rows: Any, values: Vector, train: Callable[[], Any], classes_: NDArray[Any]
    ) -> None:
        super().__init__(rows, values, train)
        self.classes_ = classes_

    def predict(self, X: Any) -> Any:
        if X is not self.rows:
            return self._model.predict(X)
        return self.classes_[vote(self.values, len(self.classes_))]

    def decision_function(self, X: Any) -> Any:
        if X is not self.rows:
            return self._model.decision_function(X)
        k = len(self.classes_)
        return self.values[:, 0] if k == 2 else count_votes(self.values, k, break_ties=True)
