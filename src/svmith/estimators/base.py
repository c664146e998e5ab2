"""What the estimators that hold a `KernelModel` share."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags

from svmith.estimators.kernel_function import KernelFunction
from svmith.estimators.stored.pickling import StoredEstimator
from svmith.estimators.validation.inputs import check_rows, is_precomputed
from svmith.estimators.validation.parameters import RULES, check_parameters
from svmith.kernels import Indices, Kernel, Matrix
from svmith.runtime.deadline import Deadline
from svmith.training.model import FitReport, KernelModel
from svmith.training.pairs import group_by_class


class NullSolutionWarning(UserWarning):
    """The fitted model gives every training row the same answer."""


def model_of(estimator: BaseSVM) -> KernelModel:
    """Return the record that a fitted estimator predicts with."""
    return estimator._model_in_use()


def adopt_model[Estimator: "BaseSVM"](
    estimator: Estimator,
    model: KernelModel,
    n_features: int | None = None,
    function: KernelFunction | None = None,
) -> Estimator:
    """Make `estimator` the fitted estimator of `model`, without training, and return it.

    The fitted attributes, such as `classes_`, `support_` and `dual_coef_`, follow from the record,
    and so do the parameters that `predict` reads. An estimator that was not fitted before also
    takes the record's kernel. `n_features` is needed only for a precomputed kernel, and
    `function` is the kernel function that such a kernel came from, if any.
    """
    expansion = model.expansion
    parameters = {"probability": model.calibration is not None, "break_ties": model.rule.break_ties}
    if not estimator.__sklearn_is_fitted__():
        name, gamma, degree, coef0 = expansion.kernel
        parameters |= {"kernel": name, "gamma": gamma, "degree": degree, "coef0": coef0}  # type: ignore[dict-item]
        estimator.n_features_in_ = int(n_features or expansion.centers.shape[1])
        estimator.fit_status_ = 0
    for name in parameters.keys() & vars(estimator).keys():
        setattr(estimator, name, parameters[name])
    if expansion.kernel.is_linear and expansion.coef is None:
        coef = sparse.csr_array(expansion.weights.T) @ expansion.centers
        model = replace(model, expansion=replace(expansion, coef=coef))
    if function is not None:
        estimator.kernel = function.function
        estimator._kernel_function = function
        model = estimator._with_narrowed_function(model)
    estimator._keep(model)
    return estimator


def sparse_like(X: Matrix, matrix: Any) -> Matrix:
    """Return `matrix` as CSR, in X's family: SciPy's sparse arrays or its sparse matrices."""
    return (sparse.csr_array if isinstance(X, sparse.sparray) else sparse.csr_matrix)(matrix)


def row_numbers(numbers: Indices) -> Indices:
    """Return row numbers as int32, as scikit-learn has them, if they fit."""
    return numbers.astype(np.int32 if np.count_nonzero(numbers >= 2**31) == 0 else np.int64)


class BaseSVM(StoredEstimator):
    """Checks parameters and input, and keeps the fitted record."""

    _rules = RULES
    _model: KernelModel
    kernel: Any
    tol: float
    verbose: bool | int
    n_jobs: int | None
    max_time: float | None
    n_features_in_: int
    fit_status_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self)
        tags.input_tags.sparse = not is_precomputed(self)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def _keep(self, model: KernelModel) -> None:
        """Store the record, and the fitted attributes that follow from it."""
        raise NotImplementedError

    def _model_in_use(self) -> KernelModel:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def _start(self) -> Deadline:
        """Check the parameters, forget an earlier fit, and start the clock."""
        check_parameters(self, self._rules)
        self.__dict__.pop("_model", None)
        self.__dict__.pop("_kernel_function", None)
        return Deadline(self.max_time, _progress_printer(self.tol) if self.verbose else None)

    def _begin_fit(self, X: Any) -> tuple[Matrix, Deadline]:
        """Start, and check X. A kernel function is applied here."""
        deadline = self._start()
        if callable(self.kernel):
            self._kernel_function = KernelFunction(self.kernel, X)
            self.shape_fit_ = getattr(X, "shape", None) or (len(X),)
            return self._kernel_function.gram(self.n_jobs), deadline
        X = check_rows(self, X, reset=True)
        self.shape_fit_ = X.shape
        return X, deadline

    def _query(self, X: Any) -> tuple[Matrix, float, int | None]:
        """Return the arguments of the record's methods: checked rows, accuracy and threads."""
        if callable(self.kernel):
            return self._kernel_function.against(X), self.tol, self.n_jobs
        return check_rows(self, X, reset=False), self.tol, self.n_jobs

    @property
    def coef_(self) -> Matrix:
        """The weight of each feature in each function, for the linear kernel. Read-only."""
        if not Kernel(self.kernel).is_linear:
            raise AttributeError("coef_ exists only for kernel='linear'.")
        expansion = self._model_in_use().expansion
        coef: Any = expansion.coef
        if sparse.issparse(expansion.centers):
            coef = sparse_like(expansion.centers, coef).copy()
            coef.data.flags.writeable = False
        else:
            coef = coef.view()
            coef.flags.writeable = False
        return coef


class ExactSVM(BaseSVM):
    """An SVM at the optimum of its dual, with scikit-learn's fitted attributes."""

    n_iter_: Any

    @property
    def _gamma(self) -> float:
        """The gamma in use, under the name at which tools for scikit-learn's SVMs read it."""
        return self._model_in_use().expansion.kernel.gamma

    def _keep(self, model: KernelModel) -> None:
        expansion = model.expansion
        report = model.report
        precomputed = expansion.kernel.is_precomputed
        vectors = np.empty((0, 0)) if precomputed else expansion.centers
        support = model.training_rows()
        if report is None:
            order, n_support, dual_coef = group_by_class(expansion.weights, len(model.classes))
            if not np.array_equal(order, np.arange(len(support))):
                support = support[order]
                vectors = vectors if precomputed else vectors[order]
        else:
            n_support = report.n_support
            dual_coef = report.dual_coef
            self.n_iter_ = (
                report.n_iter.astype(np.int32) if len(model.classes) else report.n_iter.item()
            )
            self.fit_status_ = int(set(report.stop.tolist()) != {"tol"})
        self.support_ = row_numbers(support)
        self.support_vectors_ = vectors
        self.n_support_ = n_support.astype(np.int32)
        self.dual_coef_ = sparse_like(vectors, dual_coef) if sparse.issparse(vectors) else dual_coef
        self.intercept_ = expansion.intercept
        self._model = model

    def _earlier_model(self) -> KernelModel | None:
        """Return the model that `warm_start` asks to start from. A new fit forgets it."""
        return vars(self).get("_model") if getattr(self, "warm_start", False) else None

    def _with_narrowed_function(self, model: KernelModel) -> KernelModel:
        """Let the kernel function forget the rows that the model does not need."""
        columns = self._kernel_function.narrow_to(model.expansion.centers)
        return replace(model, expansion=replace(model.expansion, centers=columns))

    def _finish_fit(self, model: KernelModel) -> Self:
        """Keep a newly trained model, and warn of what its report holds."""
        report: FitReport = model.report  # type: ignore[assignment]
        self._keep(self._with_narrowed_function(model) if callable(self.kernel) else model)
        if self.verbose:
            print(
                f"[svmith] {report.n_iter.sum()} iterations, violation {report.violation.max():.2g}"
                f" (tol {self.tol:g}), {len(self.support_)} support vectors"
            )
        if self.fit_status_:
            for stop in sorted(set(report.stop.tolist()) - {"tol"}):
                message = self._shortfall(stop, report.violation.max())
                warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if report.null_warning:
            warnings.warn(report.null_warning, NullSolutionWarning, stacklevel=3)
        return self

    def _shortfall(self, stop: str, violation: float) -> str:
        scale = "scale the columns (for example with StandardScaler)"
        if np.isnan(violation):
            return (
                f"The fit stopped at max_time={self.max_time}, before every row was checked. The "
                "model is the best so far. Raise max_time."
            )
        if stop == "conditioning":
            return (
                f"The problem is too ill-conditioned to solve to tol={self.tol:g}: C or the "
                "kernel's values are too large for float64. The model is the best that was found. "
                f"To reach the optimum, {scale}, or lower C."
            )
        return (
            f"The solver stopped early at {stop}={getattr(self, stop)}, with a KKT violation of "
            f"{violation:.2g} against tol={self.tol:g}. The model is the best so far. "
            f"Raise {stop}, or {scale}."
        )


def _progress_printer(tol: float) -> Callable[[float], None]:
    last = -np.inf

    def report(violation: float) -> None:
        nonlocal last
        if time.monotonic() > last + 1:
            last = time.monotonic()
            print(f"[svmith] violation {violation:.3g}, toward tol {tol:g}", flush=True)

    return report
