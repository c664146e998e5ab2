"""SVR and NuSVR."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from svmith.estimators.base import ExactSVM
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.outliers import OneClassSVM  # noqa: F401 (pickles of 0.1.0 look for it here)
from svmith.estimators.reference import documented
from svmith.estimators.validation.inputs import check_values, check_weights
from svmith.estimators.validation.parameters import (
    RULES,
    formulation_of,
    keep_arguments,
    kernel_of,
    one_of,
    solver_options,
)
from svmith.kernels import Vector
from svmith.training.regression import fit_regressor
from svmith.training.warm_start import located


class BaseSVR(RegressorMixin, ExactSVM):
    """Support vector regression, with the attributes and methods of `sklearn.svm.SVR`."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the regressor.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or the kernel between them for `kernel="precomputed"`.
        y : array-like of shape (n_samples,)
            Target values.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row. One of 0 or less leaves it out.

        Returns
        -------
        self
        """
        earlier = self._earlier_model()
        X, deadline = self._begin_fit(X)
        target = check_values(self, y, X.shape[0])
        weights = check_weights(sample_weight, X.shape[0])
        kernel = kernel_of(self, X, weights)
        options = solver_options(self, deadline)
        start = located(earlier, X)
        return self._finish_fit(
            fit_regressor(X, target, weights, kernel, formulation_of(self), options, start=start)
        )

    @by_partition
    def predict(self, X: ArrayLike) -> Vector:
        """Return each row's predicted value."""
        return self._model_in_use().predict(*self._query(X))


@documented
class SVR(BaseSVR):
    """Epsilon-support vector regression, with the interface of `sklearn.svm.SVR`.

    It minimizes |w|^2 / 2 + C * (the sum of the rows' losses), where an error within `epsilon`
    costs nothing. X and y are taken as given, so scale them first.
    """

    _rules = RULES | {"loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive")}

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        C: float = 1.0,
        epsilon: float = 0.1,
        loss: str = "epsilon_insensitive",
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
    ) -> None:
        keep_arguments(self, locals())


@documented
class NuSVR(BaseSVR):
    """Nu-support vector regression, with the interface of `sklearn.svm.NuSVR`.

    This is `SVR` with `nu`, which bounds the share of rows outside the tube, in place of epsilon.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
    ) -> None:
        keep_arguments(self, locals())
