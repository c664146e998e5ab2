"""Scores of held-out outputs: the probabilities of classes, or values."""

import difflib
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from svmith.data.targets import match_labels
from svmith.kernels import Indices, Vector
from svmith.tuning.scoring import CLASS_METRICS, VALUE_METRICS

_BLOCKS = 20  # of the jackknife


def log_odds(probabilities: Vector) -> Vector:
    logs = np.log(probabilities.clip(1e-300))
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs


class _Regressor(RegressorMixin, BaseEstimator):
    """Stands in for a model before a scorer. X holds the numbers of held-out rows."""

    def __init__(self, outputs: Vector) -> None:
        self.outputs = outputs

    def predict(self, X: Indices) -> Vector:
        return self.outputs[X[:, 0]]


class _Classifier(ClassifierMixin, BaseEstimator):
    def __init__(self, outputs: Vector, classes_: NDArray[Any]) -> None:
        self.outputs, self.classes_ = outputs, classes_

    def predict_proba(self, X: Indices) -> Vector:
        return self.outputs[X[:, 0]]

    def decision_function(self, X: Indices) -> Vector:
        return log_odds(self.predict_proba(X))

    def predict(self, X: Indices) -> NDArray[Any]:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class Judge:
    """One score. `classes` is empty for regression; otherwise y holds positions in it."""

    def __init__(self, scoring: Any, classes: NDArray[Any]) -> None:
        metrics = CLASS_METRICS if len(classes) else VALUE_METRICS
        scoring = next(iter(metrics)) if scoring is None else scoring
        self.classes, self._scorer, self._metric = classes, scoring, None
        if not isinstance(scoring, str):
            self.name = getattr(scoring, "__name__", "score")
            return
        self.name, self._metric = scoring, metrics.get(scoring)
        if scoring not in get_scorer_names():
            close = difflib.get_close_matches(scoring, get_scorer_names(), cutoff=0.4)
            raise ValueError(
                f"The score '{scoring}' is unknown. Choose a scikit-learn scorer's name, such as "
                f"{', '.join(close or metrics)}."
            )
        self._scorer = get_scorer(scoring)
        # The positive class is the second of two, unless the first one spells the number 1.
        self.classes = np.arange(len(classes))
        if len(classes) == 2 and match_labels(["1"], classes.tolist())[0] == 0:
            self.classes = np.array([1, 2])

    def check(self, y: NDArray[Any], outputs: Vector) -> None:
        """Refuse a score that does not suit the target, before any work is done."""
        try:
            self._call(y, outputs, np.ones(len(y)))
        except (ValueError, AttributeError) as error:
            task = f"{len(self.classes)} classes" if len(self.classes) else "this regression"
            others = "f1_macro, roc_auc_ovr or accuracy" if len(self.classes) else "r2"
            raise ValueError(
                f"The score '{self.name}' cannot be used for {task}. Choose another, such as "
                f"{others}. ({str(error).splitlines()[0]})"
            ) from error

    def score(self, y: NDArray[Any], outputs: Vector, weights: Vector) -> float:
        """NaN where the score is undefined."""
        try:
            return self._call(y, outputs, weights)
        except ValueError:
            # Scores of probabilities want every class among the rows.
            absent = np.setdiff1d(np.arange(len(self.classes)), y)
            if not len(absent):
                return np.nan
            padded = np.r_[y, absent], np.r_[outputs, np.eye(len(self.classes))[absent]]
            return self.score(*padded, np.r_[weights, np.full(len(absent), 1e-9 * weights.min())])

    def standard_error(
        self, y: NDArray[Any], outputs: Vector, weights: Vector, units: Indices
    ) -> float:
        """By the jackknife over blocks of whole units."""
        units = np.unique(units, return_inverse=True)[1]
        n_units = int(units.max()) + 1
        count = min(n_units, _BLOCKS * (3 if self._metric else 1))
        blocks = units * count // n_units
        rests = (blocks != block for block in range(count if count > 1 else 0))
        scores = np.array([self.score(y[rest], outputs[rest], weights[rest]) for rest in rests])
        scores = scores[np.isfinite(scores)]
        error = float(np.sqrt((count - 1) * scores.var())) if len(scores) > 1 else np.nan
        # A share of 0 or 1 has no spread, and is still not certain.
        return max(error, 1 / (len(y) + 2)) if self.name in CLASS_METRICS else error

    def _call(self, y: NDArray[Any], outputs: Vector, weights: Vector) -> float:
        classify = len(self.classes) > 0
        if self._metric:
            predicted = outputs.argmax(axis=1) if classify else outputs
            return float(self._metric(y[:, None], predicted[:, None], weights / weights.sum())[0])
        model = _Classifier(outputs, self.classes) if classify else _Regressor(outputs)
        arguments = model, np.arange(len(y))[:, None], self.classes[y] if classify else y
        with warnings.catch_warnings(action="ignore"):  # about undefined parts of a score
            if np.ptp(weights):
                try:
                    return float(self._scorer(*arguments, sample_weight=weights))
                except TypeError:  # a scorer that takes no weights
                    pass
            return float(self._scorer(*arguments))
