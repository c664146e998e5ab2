"""The estimators with a single function: SVR, NuSVR and OneClassSVM."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OutlierMixin, RegressorMixin

from svmith.data.partitions.lazy import by_partition
from svmith.estimators.base import ExactSVM, NullSolutionWarning, make_expansion
from svmith.estimators.reference import documented
from svmith.estimators.validation.inputs import check_values, check_weights
from svmith.estimators.validation.parameters import keep_arguments
from svmith.kernels import Indices, Matrix, Vector
from svmith.solvers.problem import (
    DualProblem,
    DualSolution,
    nu_svr_problem,
    one_class_problem,
    svr_problem,
)
from svmith.solvers.solve import DualSolver
from svmith.training.model import FitReport, KernelModel


class _OneFunction(ExactSVM):
    def _store(self, X: Matrix, solver: DualSolver, kept: Indices, solution: DualSolution) -> None:
        coef = solution.coef.reshape(-1, len(kept)).sum(axis=0)
        used = coef != 0
        solver.release()
        w = None if solution.direction is None else solution.direction[0]
        functions = coef[used, None], solution.intercept[0], w
        expansion = make_expansion(solver.source.kernel, X, kept[used], *functions)
        status = solution.n_iter[0], solution.violation[0], solution.stop[0]
        report = FitReport(*status, np.array([used.sum()]), coef[None, used])
        kind: Any = "regression" if isinstance(self, BaseSVR) else "one_class"
        self._finish_fit(KernelModel(kind, expansion, support=kept[used], report=report))


class BaseSVR(RegressorMixin, _OneFunction):
    C: float

    def _problem(self, rows: Indices, y: Vector, costs: Vector) -> DualProblem:
        raise NotImplementedError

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
        X, deadline = self._begin_fit(X)
        target, weights = (
            check_values(self, y, X.shape[0]),
            check_weights(sample_weight, X.shape[0]),
        )
        kept = np.flatnonzero(weights)
        solver, rows = self._make_solver(X, weights, kept, deadline)
        target = target[kept]
        middle = target.max() / 2 + target.min() / 2  # an offset would only cost precision
        if not np.abs(target - middle).max() < 1e30:
            raise ValueError("y holds values too large to fit: they overflow. Scale the target.")
        problem = self._problem(rows, target - middle, min(self.C, 1e200) * weights[kept])
        solution = solver.solve(problem)
        level = solution.intercept[0] + middle
        self._store(
            X, solver, kept, solution._replace(group_intercepts=solution.group_intercepts + middle)
        )
        spread = np.ptp(problem.linear - solution.gradient)
        if spread < min(self.tol, 1e-3 * np.ptp(target)) and not self.fit_status_:
            warnings.warn(
                f"The model is the constant {level[0]:g} (w = 0), although y varies by "
                f"{np.ptp(target):.3g}. Scale the target and the columns, or lower epsilon.",
                NullSolutionWarning,
                stacklevel=2,
            )
        return self

    @by_partition
    def predict(self, X: ArrayLike) -> Vector:
        """The fitted function at each row."""
        return self._model_in_use().predict(*self._query(X))


@documented
class SVR(BaseSVR):
    """Epsilon-support vector regression, with the interface of `sklearn.svm.SVR`."""

    epsilon: float

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        C: float = 1.0,
        epsilon: float = 0.1,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def _problem(self, rows: Indices, y: Vector, costs: Vector) -> DualProblem:
        return svr_problem(rows, y, costs, self.epsilon)


@documented
class NuSVR(BaseSVR):
    """Nu-support vector regression, with the interface of `sklearn.svm.NuSVR`."""

    nu: float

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
    ) -> None:
        keep_arguments(self, locals())

    def _problem(self, rows: Indices, y: Vector, costs: Vector) -> DualProblem:
        if costs.max() > 1e15:
            raise ValueError(
                f"C={self.C:g} is too large for NuSVR, whose multipliers must sum to C * nu for "
                "each row: they would overflow float64's precision. Lower C, or use SVR."
            )
        return nu_svr_problem(rows, y, costs, self.nu)


@documented
class OneClassSVM(OutlierMixin, _OneFunction):
    """Outlier detection, with the interface of `sklearn.svm.OneClassSVM`."""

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
    ) -> None:
        keep_arguments(self, locals())

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find a region that holds all but a share `nu` of the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or the kernel between them for `kernel="precomputed"`.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row. One of 0 or less leaves it out.

        Returns
        -------
        self
        """
        X, deadline = self._begin_fit(X)
        weights = check_weights(sample_weight, X.shape[0])
        kept = np.flatnonzero(weights)
        solver, rows = self._make_solver(X, weights, kept, deadline, shift=False)
        solution = solver.solve(one_class_problem(rows, weights[kept], self.nu))
        self._store(X, solver, kept, solution)
        if (
            np.abs(solution.gradient).max() <= 2 * self.tol * min(1, solution.coef.sum())
            and not self.fit_status_
        ):
            warnings.warn(
                "The model is constant (w = 0): the rows surround the origin of the kernel's "
                "space, from which it must separate them. Use kernel='rbf', or do not center X.",
                NullSolutionWarning,
                stacklevel=2,
            )
        return self

    def _keep(self, model: KernelModel) -> None:
        super()._keep(model)
        self.offset_ = -self.intercept_

    @by_partition
    def decision_function(self, X: ArrayLike) -> Vector:
        """Positive for rows inside the region, negative for outliers."""
        return self._model_in_use().decision_function(*self._query(X))

    @by_partition
    def score_samples(self, X: ArrayLike) -> Vector:
        """`decision_function` without its offset: the lower, the more unusual the row."""
        return self.decision_function(X) + self.offset_

    @by_partition
    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """+1 for rows inside the region, -1 for outliers."""
        return self._model_in_use().predict(*self._query(X))
