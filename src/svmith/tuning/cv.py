"""SVCCV and SVRCV."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from svmith.data.partitions.lazy import by_partition
from svmith.data.weights import class_factors
from svmith.estimators.classifiers import SVC
from svmith.estimators.regressors import SVR
from svmith.estimators.validation.inputs import (
    check_labels,
    check_values,
)
from svmith.estimators.validation.parameters import (
    keep_arguments,
)
from svmith.kernels import Matrix, Vector
from svmith.tuning.grid_search import GridSearch
from svmith.tuning.held_out import (
    CLASS_METRICS,
    VALUE_METRICS,
    HeldOutClassifier,
)

_DOCS = """

    The scores equal those of `GridSearchCV` on the same grid and folds, up to `tol`. X is taken
    as given, so scale it first.

    Parameters
    ----------
    Cs : array-like, default=None
        The values of C. None is 2**-3, 2**-1, ..., 2**13.
    gammas : array-like, default=None
        The values of gamma. None is that of `gamma="scale"` times 2**-8, 2**-6, ..., 2**4.
    cv : int, splitter or iterable of (train, test), default=5
        As in `GridSearchCV`.
    scoring : str or callable, default=None
        Any scikit-learn scorer. None is the estimator's own score.
    refit : bool, default=True
        Fit the best setting on all rows, for `predict`.
    **others
        Fixed parameters of `{0}`.

    Attributes
    ----------
    cv_results_ : dict of arrays
        As in `GridSearchCV`, with C as the outer loop.
    best_params_ : dict
        The best `C` and `gamma`; the first in the grid among equals.
    best_score_, best_index_, n_splits_, refit_time_
        As in `GridSearchCV`.
    best_estimator_ : {0}
        The refitted model.
    n_iter_
        Of the refitted model.
    """


class SVCCV(ClassifierMixin, GridSearch):
    __doc__ = "`SVC` with C and gamma chosen by a grid search." + _DOCS.format("SVC")

    _estimator, _metrics = SVC, CLASS_METRICS
    score = GridSearch.score
    class_weight: Any
    probability: bool

    def __init__(
        self,
        Cs: ArrayLike | None = None,
        gammas: ArrayLike | None = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool = True,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        cache_size: float = 200,
        max_iter: int = -1,
        n_jobs: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
        probability: bool = False,
        random_state: Any = None,
    ) -> None:
        keep_arguments(self, locals())

    def _targets(self, y: Any, weights: Vector) -> tuple[NDArray[Any], NDArray[Any]]:
        # A class that `class_weight` leaves out is still scored, as in GridSearchCV.
        self.classes_, codes, _ = check_labels(self, y, weights)
        check_labels(self, y, weights, self.class_weight)
        return np.asarray(y).ravel(), codes

    def _fold_weights(self, targets: NDArray[Any], weights: Vector) -> Vector:
        totals = np.bincount(targets + 1, weights, len(self.classes_) + 1)[1:]
        return weights * class_factors(self.class_weight, self.classes_, totals).clip(0)[targets]

    def _stand_in(self, rows: Matrix, values: Vector, train: Callable[[], Any]) -> Any:
        return HeldOutClassifier(rows, values, train, self.classes_)

    @by_partition
    def decision_function(self, X: ArrayLike) -> Vector:
        """The best model's decision values."""
        return self._best.decision_function(X)

    @available_if(lambda search: search.probability)
    @by_partition
    def predict_proba(self, X: ArrayLike) -> Vector:
        """The best model's probabilities."""
        return self._best.predict_proba(X)


class SVRCV(RegressorMixin, GridSearch):
    __doc__ = "`SVR` with C and gamma chosen by a grid search." + _DOCS.format("SVR")

    _estimator, _metrics = SVR, VALUE_METRICS
    score = GridSearch.score

    def __init__(
        self,
        Cs: ArrayLike | None = None,
        gammas: ArrayLike | None = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool = True,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        cache_size: float = 200,
        max_iter: int = -1,
        n_jobs: int | None = None,
        epsilon: float = 0.1,
    ) -> None:
        keep_arguments(self, locals())

    def _targets(self, y: Any, weights: Vector) -> tuple[NDArray[Any], NDArray[Any]]:
        values = check_values(self, y, len(weights))
        return values, values
