"""LinearSVCCV and LinearSVRCV."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin

from svmith.estimators.linear import LinearSVC, LinearSVR, linear_formulation
from svmith.estimators.validation.parameters import keep_arguments, solver_options
from svmith.kernels import Kernel, Vector
from svmith.runtime.compiler import clock
from svmith.training.grid import Fold, PathResult
from svmith.training.linear import LinearFold, linear_paths
from svmith.tuning.cv import ClassifierSearch
from svmith.tuning.search_cv import GridSearch, SearchData

_DOCS = """`{0}` with C chosen by cross-validation.

    The folds share their passes over the rows, and each C starts from the solution before. The
    scores equal those of `GridSearchCV` on the same values and folds, up to `tol`.

    Parameters
    ----------
    Cs : array-like, default=None
        The values of C. None is 2**-8, 2**-6, ..., 2**4.
    cv, scoring, refit
        As in `SVCCV`.
    **others
        Fixed parameters of `{0}`.

    Attributes
    ----------
    cv_results_, best_params_, best_score_, best_index_, n_splits_, refit_time_
        As in `GridSearchCV`.
    best_estimator_ : {0}
        The refitted model.
    n_iter_
        Of the refitted model.
    """


class LinearSearch(GridSearch):
    """The search along a path of C alone."""

    kernel = "linear"
    _bytes_per_entry = LinearSVC._bytes_per_entry
    _default_Cs = 2.0 ** np.arange(-8, 5, 2)

    def _kernels(self, model: Any, data: SearchData) -> tuple[list[Kernel], list[dict[str, float]]]:
        return [Kernel("linear", 0.0)], [{}]

    def _paths(
        self, data: SearchData, folds: list[Fold], Cs: Vector, kernels: list[Kernel], predicts: bool
    ) -> Iterable[list[PathResult]]:
        began = clock()
        y = data.targets
        own = [LinearFold(w, self._class_weights(y, w), test) for w, test, _ in folds]
        settings = Cs.tolist(), linear_formulation(self), solver_options(self)
        paths = linear_paths(data.matrix, y, self._n_classes, own, *settings)
        seconds = (clock() - began) / len(folds)
        results = []
        for values, n_iter, _, stop in paths:
            values = self._predictions(values) if predicts else values
            converged = (stop == "tol").all(axis=1)
            no_support = np.zeros(len(Cs), np.intp)
            results.append(PathResult(values, no_support, n_iter.max(axis=1), converged, seconds))
        return [results]

    def _predictions(self, values: Vector) -> NDArray[Any]:
        """The functions lie along the last axis."""
        if self._n_classes is None:
            return values[..., 0]
        return (values[..., 0] > 0).astype(np.intp) if self._n_classes == 2 else values.argmax(-1)

    def _answers(self, values: Vector) -> dict[str, NDArray[Any]]:
        answers = {"predict": self._predictions(values)}
        if self._n_classes:
            answers["decision_function"] = values[:, 0] if self._n_classes == 2 else values
        return answers


class LinearSVCCV(ClassifierSearch, LinearSearch):
    __doc__ = _DOCS.format("LinearSVC")

    _estimator = LinearSVC

    def __init__(
        self,
        Cs: ArrayLike | None = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool = True,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        tol: float = 1e-4,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        max_iter: int = 1000,
        probability: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        keep_arguments(self, locals())


class LinearSVRCV(RegressorMixin, LinearSearch):
    __doc__ = _DOCS.format("LinearSVR")

    _estimator = LinearSVR
    score = GridSearch.score

    def __init__(
        self,
        Cs: ArrayLike | None = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool = True,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        keep_arguments(self, locals())
