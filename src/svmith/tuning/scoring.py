"""Scoring a model's answers on held-out rows, by any scikit-learn scorer, without the model."""

import difflib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from svmith.kernels import Vector

# The truth is one column, and the predictions are one for each model. The weights sum to 1.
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
# many models at once. The first of each kind is the default.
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


class Scorer:
    """The parameter `scoring`, as a function of a model's answers.

    `classes` holds the labels that the scorer is to see, or is None for regression. Targets and
    predictions are given as positions in it.

    Attributes
    ----------
    name : str
    metric : callable or None
        The same score for many columns of predictions at once, if it is one of the usual ones.
    """

    def __init__(self, scoring: Any, classes: NDArray[Any] | None = None) -> None:
        metrics = VALUE_METRICS if classes is None else CLASS_METRICS
        self.classes = classes
        self._scoring = next(iter(metrics)) if scoring is None else scoring
        self.name = getattr(scoring, "__name__", "score") if callable(scoring) else self._scoring
        self.metric = None if callable(scoring) else metrics.get(self.name)
        if not (callable(scoring) or self.metric or scoring in get_scorer_names()):
            close = difflib.get_close_matches(scoring, get_scorer_names(), cutoff=0.4)
            raise ValueError(
                f"The score '{scoring}' is unknown. For scoring, choose a scikit-learn scorer's "
                f"name, such as {', '.join(close or metrics)}."
            )

    def __call__(
        self,
        y: NDArray[Any],
        weights: Vector,
        answers: Mapping[str, NDArray[Any]],
        rows: Any = None,
        fit: Callable[[], Any] | None = None,
    ) -> float:
        """Score the `answers` that a model's methods, by name, give on the held-out `rows`.

        If the scorer asks for anything else, `fit` is called for the model itself. Without `rows`,
        the scorer gets a column of row numbers as X, and may ask about any part of it.
        """
        if self.metric:
            shares = weights / weights.sum()
            return float(self.metric(y[:, None], answers["predict"][:, None], shares)[0])
        model: _StandIn
        if self.classes is None:
            model = _StandInRegressor(answers, rows, fit)
        else:
            y = self.classes[y]
            answers = {**answers, "predict": self.classes[answers["predict"]]}
            model = _StandInClassifier(answers, rows, fit)
            model.classes_ = self.classes
        X = np.arange(len(y))[:, None] if rows is None else rows
        weighted = {"sample_weight": weights} if np.ptp(weights) else {}
        return float(self._scorer(model, X, y, **weighted))

    @cached_property
    def _scorer(self) -> Any:
        return get_scorer(self._scoring)


class _StandIn(BaseEstimator):
    """Takes the place of a fitted model before a scorer."""

    def __init__(self, answers: Mapping[str, NDArray[Any]], rows: Any, train: Any) -> None:
        self.answers = answers
        self.rows = rows
        self.train = train

    @cached_property
    def _model(self) -> Any:
        return self.train()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not (name in self.answers or self.train):
            raise AttributeError(f"A held-out model has no {name}.")
        if name not in self.answers and name != "predict_proba":
            return getattr(self._model, name)

        # Scorers look up several methods and call one, so looking one up must not fit the model.
        def method(X: Any) -> Any:
            if self.rows is None:
                return self.answers[name][X[:, 0]]
            is_known = X is self.rows and name in self.answers
            return self.answers[name] if is_known else getattr(self._model, name)(X)

        method.__name__ = name
        return method


class _StandInRegressor(RegressorMixin, _StandIn):
    pass


class _StandInClassifier(ClassifierMixin, _StandIn):
    pass
