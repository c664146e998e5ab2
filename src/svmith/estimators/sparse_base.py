"""What the estimators with few centers share: fitted attributes and prediction."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from svmith.data.blocks import RowBlocks
from svmith.estimators.base import BaseSVM, row_numbers
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.validation.compact_targets import class_numbers, compact_weights
from svmith.estimators.validation.parameters import (
    COUNT,
    POSITIVE_OR_INFINITE,
    RULES,
    one_of,
    optional,
)
from svmith.kernels import Kernel, Matrix, Vector
from svmith.runtime.deadline import Deadline
from svmith.training.model import KernelModel
from svmith.training.reduced_set.fit import ReducedFit
from svmith.training.reduced_set.published import VoteSettings


class BaseSparseSVM(BaseSVM):
    """A kernel expansion on few centers."""

    max_centers: int | None
    random_state: Any
    classes_: NDArray[Any]
    verbose = False
    tol = 1e-6  # of predicted values

    _rules = RULES | {
        "C": optional(RULES["C"]),
        "gamma": optional(RULES["gamma"]),
        "D": optional(POSITIVE_OR_INFINITE),
        "max_centers": optional(COUNT),
        "n_candidates": COUNT,
        "multi_class": one_of("one", "rest"),
    }

    def _begin_partitions(
        self, X: Any, y: Any, sample_weight: Any, *, labels: bool
    ) -> tuple[Any, Kernel, Deadline]:
        """Rows that stay in their Dask partitions, the kernel for them, and the clock."""
        from svmith.estimators.dask.rows import PartitionedRows

        deadline = self._start()
        rows = PartitionedRows(self, X, y, sample_weight, labels=labels)
        self.shape_fit_ = rows.parts.shape
        if labels:
            self.classes_ = rows.classes
            self.class_weight_ = rows.factors
        return rows, rows.kernel(self), deadline

    def _keep(self, model: KernelModel) -> None:
        expansion = model.expansion
        self.n_centers_, n_functions = expansion.weights.shape
        self.support_ = row_numbers(model.training_rows())
        self.centers_ = np.empty((0, 0)) if expansion.kernel.is_precomputed else expansion.centers
        one_each = n_functions == 1 or model.kind == "votes"
        self.alpha_ = expansion.weights.sum(axis=1) if one_each else expansion.weights
        self.intercept_ = expansion.intercept
        if len(model.classes):
            self.classes_ = model.classes
        self._model = model

    def _finish_fit(self, fit: ReducedFit) -> None:
        """Keep a newly trained model, and warn if it was cut short."""
        has_classes = len(fit.model.classes) > 0
        self._keep(replace(fit.model, classes=self.classes_) if has_classes else fit.model)
        self.objective_ = fit.objective
        self.C_ = fit.C
        self.fit_status_ = int(not fit.finished)
        if not fit.finished:
            cause = (
                "The path ran out of steps. Lower D, or raise gamma."
                if self.max_time is None
                else f"The fit was cut short to keep max_time={self.max_time}. Raise max_time."
            )
            message = f"{cause} The model is the best so far, with {self.n_centers_} centers."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    @property
    def gamma_(self) -> float:
        """The gamma that was used; 0 for a kernel that has none."""
        return self._model.expansion.kernel.gamma

    @property
    def support_vectors_(self) -> Matrix:
        """`centers_`, under the name that the exact estimators use."""
        return self.centers_


class BaseSparseSVC(ClassifierMixin, BaseSparseSVM):
    """One score for each class, of which the highest wins."""

    class_weight: Any
    class_weight_: Vector
    multi_class: str
    n_candidates: int

    def _vote_settings(self) -> VoteSettings:
        return VoteSettings(self.multi_class == "rest", self.n_candidates, self.max_centers)

    def _begin_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[RowBlocks, Vector, Deadline]:
        """The checked rows, their weights without the classes' factors, and the clock."""
        X, deadline = self._begin_fit(X)
        weights = compact_weights(sample_weight, X.shape[0])
        self.classes_, self.class_weight_, codes, costs = class_numbers(self, y, weights)
        return RowBlocks(X, codes, costs, len(self.classes_), self.n_jobs), weights, deadline

    @by_partition
    def decision_function(self, X: ArrayLike) -> Vector:
        """Each class's score. With two classes, one value that is positive for `classes_[1]`."""
        return self._model_in_use().decision_function(*self._query(X))

    @by_partition
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Each row's class with the highest score: the largest probability times class weight."""
        return self._model_in_use().predict(*self._query(X))

    @by_partition
    def predict_proba(self, X: ArrayLike) -> Vector:
        """The probability of each class, in the order of `classes_`, whatever `class_weight` is."""
        return self._model_in_use().predict_proba(*self._query(X))

    @by_partition
    def predict_log_proba(self, X: ArrayLike) -> Vector:
        """The logarithm of `predict_proba`."""
        return self._model_in_use().predict_log_proba(*self._query(X))
