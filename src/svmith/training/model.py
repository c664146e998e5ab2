"""The model record: all that a fitted kernel machine needs in order to predict."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.kernels import Indices, KernelExpansion, Matrix, Vector
from svmith.kernels.log_sums import faint_sums
from svmith.training.pairs import count_votes, moved_pairs, vote
from svmith.training.probability import pairwise_probabilities

Kind = Literal["pairs", "scores", "votes", "regression", "one_class"]

LARGEST_EXPONENT = 500.0  # keeps the inverse of a log target finite
_FAINT_VOTE = 1e-25  # smaller votes are computed again from their logarithms


class Calibration(NamedTuple):
    """`slope * value + offset` for each function: a pair's log odds, or a class's logit."""

    slope: Vector
    offset: Vector

    @classmethod
    def of_temperature(cls, inverse_temperature: float, n_functions: int) -> Calibration:
        """Return the calibration that multiplies all functions by one factor."""
        return cls(np.full(n_functions, float(inverse_temperature)), np.zeros(n_functions))

    @classmethod
    def of_platt(cls, A: Vector, B: Vector) -> Calibration:
        """Take LIBSVM's probA and probB. With two classes, they are for the first one."""
        return cls(-A, B if len(B) == 1 else -B)

    def to_platt(self) -> tuple[Vector, Vector]:
        """Return LIBSVM's probA and probB."""
        return -self.slope, self.offset.copy() if len(self.offset) == 1 else -self.offset


class DecisionRule(NamedTuple):
    """How a classifier chooses a class.

    With `by_probability`, the class with the largest probability times its cost wins. Otherwise
    the highest score wins, or the vote of the pairs. `break_ties` settles a tied vote by the
    decision values, and any tie that remains goes to the class that is first in `tie_order`.
    """

    by_probability: bool = False
    costs: Vector | None = None
    tie_order: Indices | None = None
    break_ties: bool = False


class PositiveTarget(NamedTuple):
    """A regression whose predictions are never below 0.

    With `is_log`, the function f was fitted to `log(y + shift)`, and `factor * exp(f) - shift` is
    predicted. Otherwise f is.
    """

    is_log: bool
    factor: float = 1.0
    shift: Any = 0.0

    def invert(self, values: Vector) -> Vector:
        if self.is_log:
            values = self.factor * np.exp(np.minimum(values, LARGEST_EXPONENT)) - self.shift
        return np.maximum(values, 0.0)


class FitReport(NamedTuple):
    """What training found besides the model. It is not saved."""

    n_iter: Indices  # this and the next two have an entry for each problem
    violation: Vector
    stop: NDArray[np.str_]
    n_support: Indices  # for each class
    dual_coef: Vector  # in scikit-learn's layout
    null_warning: str = ""  # why the model is constant, if it is


@dataclass(eq=False)
class KernelModel:
    """A fitted kernel machine. Treat it as immutable, and change it with `dataclasses.replace`.

    The methods take checked rows: float64, as an array or in canonical CSR form. Their `accuracy`
    and `n_jobs` are those of `KernelExpansion.values`.

    Attributes
    ----------
    kind : str
        What the expansion's functions are. "pairs" has one for each pair of classes, as
        `training.pairs` numbers them. "scores" has one for each class, or one for two classes.
        "votes" has a non-negative sum for each class. "regression" and "one_class" have one.
    expansion : KernelExpansion
    classes : ndarray
        The labels, or none.
    calibration : Calibration or None
        What turns the functions into probabilities.
    rule : DecisionRule
    target : PositiveTarget or None
        What turns a regressor's function into its prediction.
    support : ndarray or None
        The number of each center among the training rows, if that is known.
    report : FitReport or None
    """

    kind: Kind
    expansion: KernelExpansion
    classes: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    calibration: Calibration | None = None
    rule: DecisionRule = field(default_factory=DecisionRule)
    target: PositiveTarget | None = None
    support: Indices | None = None
    report: FitReport | None = None

    def decision_function(
        self, X: Matrix, accuracy: float = 1e-3, n_jobs: int | None = None, *, by_pair: bool = False
    ) -> Vector:
        """Return one value a row, or with three or more classes one for each class or pair."""
        n_classes = len(self.classes)

        def shaped(values: Vector) -> Vector:
            if n_classes <= 2:
                return values[:, 0] if values.shape[1] == 1 else values[:, 1] - values[:, 0]
            if self.kind == "pairs" and not by_pair:
                return count_votes(values, n_classes, break_ties=True)
            return values

        return np.ascontiguousarray(self._evaluate(X, accuracy, n_jobs, shaped))

    def predict(self, X: Matrix, accuracy: float = 1e-3, n_jobs: int | None = None) -> NDArray[Any]:
        """Return each row's label or value. A one-class model gives +1 inside and -1 outside."""
        if self.kind == "regression":
            values = self.decision_function(X, accuracy, n_jobs)
            return values if self.target is None else self.target.invert(values)
        if self.kind == "one_class":
            return np.where(self.decision_function(X, np.inf, n_jobs) >= 0, 1, -1)
        by_signs = self.kind == "pairs" or len(self.expansion.intercept) == 1
        if by_signs and not (self.rule.by_probability or self.rule.break_ties):
            accuracy = np.inf  # signs are exact at any accuracy
        return self.classes[self._evaluate(X, accuracy, n_jobs, self.decide)]

    def predict_proba(self, X: Matrix, accuracy: float = 1e-3, n_jobs: int | None = None) -> Vector:
        """Return rows x classes. The model must have a calibration."""
        return self._evaluate(X, accuracy, n_jobs, self.probabilities)

    def predict_log_proba(
        self, X: Matrix, accuracy: float = 1e-3, n_jobs: int | None = None
    ) -> Vector:
        """Return the logarithm of `predict_proba`, which is finite even where that rounds to 0."""
        if self.kind == "pairs":
            return np.log(self.predict_proba(X, accuracy, n_jobs))
        logits = class_scores(self._evaluate(X, accuracy, n_jobs, self._calibrated))
        logits = logits - logits.max(axis=1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def decide(self, values: Vector) -> Indices:
        """Return the number of each row's class, given rows x functions."""
        rule = self.rule
        if rule.by_probability:
            chances = self.probabilities(values)
            return (chances if rule.costs is None else chances * rule.costs).argmax(axis=1)
        if self.kind == "pairs":
            return vote(values, len(self.classes), break_ties=rule.break_ties, order=rule.tie_order)
        return class_scores(values).argmax(axis=1)

    def probabilities(self, values: Vector) -> Vector:
        """Return rows x classes, given rows x functions."""
        if self.kind == "pairs":
            return pairwise_probabilities(self._calibrated(values), len(self.classes))
        logits = class_scores(self._calibrated(values))
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        # Tiny logits round to equal probabilities, which must not hide the highest.
        best = logits.argmax(axis=1)
        hidden = np.flatnonzero(chances.argmax(axis=1) != best)
        chances[hidden, best[hidden]] = np.nextafter(chances[hidden].max(axis=1), 1)
        return chances

    def training_rows(self) -> Indices:
        """Return each center's number among the training rows, or else among the centers."""
        if self.support is not None:
            return self.support
        centers = self.expansion.centers
        return centers if self.expansion.kernel.is_precomputed else np.arange(centers.shape[0])

    def with_expansion(self, **changes: Any) -> KernelModel:
        """Return the model with other fields in its expansion, and without their old `coef`."""
        changes.setdefault("coef", None)
        return replace(self, expansion=replace(self.expansion, **changes), report=None)

    def reordered(self, order: Indices) -> KernelModel:
        """Return the same functions of pairs for the classes `classes[order]`, under a new rule."""
        pairs, signs = moved_pairs(order)
        old = self.expansion
        model = self.with_expansion(
            weights=sparse.csc_array(old.weights)[:, pairs] @ sparse.diags_array(signs),
            intercept=old.intercept[pairs] * signs,
            coef=None if old.coef is None else sparse.diags_array(signs) @ old.coef[pairs],
        )
        calibration = self.calibration
        if calibration is not None:
            calibration = Calibration(calibration.slope[pairs], calibration.offset[pairs] * signs)
        classes = self.classes[order]
        return replace(model, classes=classes, calibration=calibration, rule=DecisionRule())

    def _calibrated(self, values: Vector) -> Vector:
        if self.calibration is None:
            raise ValueError("This model has no probabilities. Fit it with probability=True.")
        return values * self.calibration.slope + self.calibration.offset

    def _evaluate(self, X: Matrix, accuracy: float, n_jobs: int | None, then: Any) -> NDArray[Any]:
        """Pass the functions at X through `then`, which maps rows x functions to the result."""
        expansion = self.expansion
        kernel = expansion.kernel
        if self.kind != "votes" or not kernel.is_shift_invariant or not expansion.weights.shape[0]:
            return expansion.values(X, accuracy=accuracy, n_jobs=n_jobs, then=then)
        votes = expansion.values(X, accuracy=accuracy, n_jobs=n_jobs)
        far = np.flatnonzero(votes.max(axis=1) < _FAINT_VOTE)
        if len(far):
            votes[far] = faint_sums(kernel, X[far], expansion.centers, expansion.weights)
        return then(votes)


def class_scores(values: Vector) -> Vector:
    """Return a column for each class, also where two classes share one function."""
    return np.hstack([np.zeros_like(values), values]) if values.shape[1] == 1 else values
