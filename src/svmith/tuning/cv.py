"""SVCCV and SVRCV."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from svmith.estimators.classifiers import SVC
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.regressors import SVR
from svmith.estimators.validation.parameters import keep_arguments
from svmith.kernels import Vector
from svmith.tuning.search_cv import GridSearch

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
        Fixed parameters of `{0}`. A kernel function is called once, for the whole search.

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


class ClassifierSearch(ClassifierMixin, GridSearch):
    """A search that passes on the best classifier's scores and probabilities."""

    score = GridSearch.score

    @by_partition
    def decision_function(self, X: ArrayLike) -> Vector:
        """Return the best model's decision values."""
        return self._best.decision_function(X)

    @available_if(lambda search: search.probability)
    @by_partition
    def predict_proba(self, X: ArrayLike) -> Vector:
        """Return the best model's probabilities."""
        return self._best.predict_proba(X)


class SVCCV(ClassifierSearch):
    __doc__ = "`SVC` with C and gamma chosen by a grid search." + _DOCS.format("SVC")

    _estimator = SVC

    def __init__(
        self,
        Cs: ArrayLike | None = None,
        gammas: ArrayLike | None = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool = True,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        cache_size: float = 200,
        max_iter: int = -1,
        n_jobs: int | None = None,
        loss: str = "hinge",
        class_weight: dict[Any, float] | str | None = None,
        probability: bool = False,
        random_state: Any = None,
    ) -> None:
        keep_arguments(self, locals())


class SVRCV(RegressorMixin, GridSearch):
    __doc__ = "`SVR` with C and gamma chosen by a grid search." + _DOCS.format("SVR")

    _estimator = SVR
    score = GridSearch.score

    def __init__(
        self,
        Cs: ArrayLike | None = None,
        gammas: ArrayLike | None = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool = True,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        cache_size: float = 200,
        max_iter: int = -1,
        n_jobs: int | None = None,
        epsilon: float = 0.1,
        loss: str = "epsilon_insensitive",
    ) -> None:
        keep_arguments(self, locals())
