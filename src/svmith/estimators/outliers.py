"""OneClassSVM."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OutlierMixin

from svmith.estimators.base import ExactSVM
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.reference import documented
from svmith.estimators.validation.inputs import check_weights
from svmith.estimators.validation.parameters import keep_arguments, kernel_of, solver_options
from svmith.kernels import Vector
from svmith.training.model import KernelModel
from svmith.training.regression import fit_one_class
from svmith.training.warm_start import located


@documented
class OneClassSVM(OutlierMixin, ExactSVM):
    """Outlier detection, with the interface of `sklearn.svm.OneClassSVM`.

    It separates the rows from the origin of the kernel's feature space with the widest margin,
    and leaves at most a share `nu` of them outside.
    """

    nu: float

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        nu: float = 0.5,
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

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the region. The arguments are those of `SVR.fit`, but y is ignored."""
        earlier = self._earlier_model()
        X, deadline = self._begin_fit(X)
        weights = check_weights(sample_weight, X.shape[0])
        kernel = kernel_of(self, X, weights)
        options = solver_options(self, deadline)
        start = located(earlier, X)
        return self._finish_fit(fit_one_class(X, weights, kernel, self.nu, options, start=start))

    def _keep(self, model: KernelModel) -> None:
        super()._keep(model)
        self.offset_ = -self.intercept_

    @by_partition
    def decision_function(self, X: ArrayLike) -> Vector:
        """Return a value that is positive for rows inside the region, and negative for outliers."""
        return self._model_in_use().decision_function(*self._query(X))

    @by_partition
    def score_samples(self, X: ArrayLike) -> Vector:
        """Return `decision_function` without its offset. It is lower for more unusual rows."""
        return self.decision_function(X) + self.offset_

    @by_partition
    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """Return +1 for rows inside the region or on its boundary, and -1 for outliers."""
        return self._model_in_use().predict(*self._query(X))
