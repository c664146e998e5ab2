"""What the five kernel estimators share."""

import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags

from svmith.estimators.inputs import check_rows
from svmith.estimators.kernel_function import KernelFunction
from svmith.estimators.parameters import RULES, check_parameters, resolve_kernel
from svmith.kernels import Indices, KernelExpansion, Matrix, Vector
from svmith.kernels.source import KernelSource
from svmith.runtime.deadline import Deadline
from svmith.solvers.problem import DualSolution
from svmith.solvers.solve import DualSolver


class NullSolutionWarning(UserWarning):
    """The fitted model gives every training row the same answer."""


class Outcome(NamedTuple):
    """What a model keeps of its problems' solutions, besides their multipliers."""

    intercept: Vector
    n_iter: Indices
    violation: Vector
    stop: NDArray[np.str_]
    direction: Vector | None

    @classmethod
    def of(cls, found: DualSolution) -> "Outcome":
        direction = None if found.direction is None else found.direction[0]
        return cls(
            found.intercept[0].copy(),
            found.n_iter[0],
            found.violation[0],
            found.stop[0],
            direction,
        )

    @classmethod
    def join(cls, parts: Sequence["Outcome"]) -> "Outcome":
        if len(parts) == 1:
            return parts[0]
        fields: Any = zip(*parts, strict=True)
        return cls._make(None if any(x is None for x in f) else np.concatenate(f) for f in fields)


def sparse_like(X: Matrix, matrix: Any) -> Matrix:
    """`matrix` as CSR, in X's family: SciPy's sparse arrays or its sparse matrices."""
    return (sparse.csr_array if isinstance(X, sparse.sparray) else sparse.csr_matrix)(matrix)


class BaseSVM(BaseEstimator):
    """Turns parameters and input into a solver, and its solutions into fitted attributes."""

    _rules = RULES
    kernel: Any
    tol: float
    shrinking: bool
    cache_size: float
    verbose: bool | int
    max_iter: int
    n_jobs: int | None
    max_time: float | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_expansion" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _start(self) -> Deadline:
        """Check the parameters, forget an earlier fit, and start the clock."""
        check_parameters(self, self._rules)
        for stale in ("_expansion", "_voting_order", "_given"):
            self.__dict__.pop(stale, None)
        return Deadline(self.max_time, _progress_printer(self) if self.verbose else None)

    def _begin_fit(self, X: Any) -> tuple[Matrix, Deadline]:
        """Start, and check X. A kernel function is applied here."""
        deadline = self._start()
        if callable(self.kernel):
            self._given = KernelFunction(self.kernel, X)
            self.shape_fit_ = getattr(X, "shape", None) or (len(X),)
            return self._given.gram(self.n_jobs), deadline
        if self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("A precomputed kernel cannot be sparse. Pass X.toarray().")
        X = check_rows(self, X, reset=True)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(
                f"A precomputed kernel must be a square matrix; X is {X.shape[0]}x{X.shape[1]}. "
                "Pass the kernel between all training rows."
            )
        self.shape_fit_ = X.shape
        return X, deadline

    def _make_solver(
        self, X: Matrix, weights: Vector, kept: Indices, deadline: Deadline, *, shift: bool = True
    ) -> tuple[DualSolver, Indices]:
        """A solver on the rows `kept`, and the numbers by which it knows them."""
        kernel = resolve_kernel(self, X, weights)
        rows, order = (kept, None) if kernel.name == "precomputed" else (np.arange(len(kept)), kept)
        source = KernelSource(
            kernel, X, self.cache_size, shift=shift, order=order, n_jobs=self.n_jobs
        )
        options = {name: getattr(self, name) for name in ("tol", "max_iter", "shrinking", "n_jobs")}
        self._gamma = kernel.gamma
        return DualSolver(source, deadline=deadline, **options), rows

    def _finish_fit(
        self,
        X: Matrix,
        solver: DualSolver,
        outcome: Outcome,
        support: Indices,
        weights: Matrix,
        dual_coef: Vector,
    ) -> None:
        """Store the functions that `weights` and the outcome's intercepts give."""
        kernel = solver.source.kernel
        solver.release()
        intercept = outcome.intercept
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if kernel.name == "precomputed" else X[support]
        self.dual_coef_ = sparse_like(X, dual_coef) if sparse.issparse(X) else dual_coef
        self.intercept_ = intercept
        centers, coef = self.support_vectors_, None
        if kernel.name == "precomputed":
            centers = self._given.narrow_to(support) if callable(self.kernel) else support
        elif kernel.name == "linear":
            coef = outcome.direction
            coef = (
                (sparse.csr_array(weights.T) if sparse.issparse(centers) else weights.T) @ centers
                if coef is None
                else coef
            )
        self._expansion = KernelExpansion(kernel, centers, weights, intercept, coef)
        stops = sorted(set(outcome.stop.tolist()) - {"tol"})
        self.fit_status_ = int(bool(stops))
        violation = outcome.violation.max()
        if self.verbose:
            steps = outcome.n_iter.sum()
            print(
                f"[svmith] {steps} iterations, violation {violation:.2g} (tol {self.tol:g}), "
                f"{len(support)} support vectors"
            )
        for stop in stops:
            warnings.warn(self._shortfall(stop, violation), ConvergenceWarning, stacklevel=4)

    def _shortfall(self, stop: str, violation: float) -> str:
        scale = "scale the columns (for example with StandardScaler)"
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

    def _values(
        self, X: Any, then: Callable[[Vector], NDArray[Any]], *, signs_only: bool = False
    ) -> NDArray[Any]:
        """The fitted functions at X, passed through `then`."""
        self._check_fitted()
        X = self._given.against(X) if callable(self.kernel) else check_rows(self, X, reset=False)
        accuracy = np.inf if signs_only else self.tol
        return self._expansion.values(X, accuracy=accuracy, n_jobs=self.n_jobs, then=then)

    @property
    def coef_(self) -> Matrix:
        """The weight of each feature in each function, for the linear kernel. Read-only."""
        if self.kernel != "linear":
            raise AttributeError("coef_ exists only for kernel='linear'.")
        self._check_fitted()
        coef: Any = self._expansion.coef
        if sparse.issparse(self.support_vectors_):
            coef = sparse_like(self.support_vectors_, coef).copy()
            coef.data.flags.writeable = False
        else:
            coef = coef.view()
            coef.flags.writeable = False
        return coef


def _progress_printer(estimator: BaseSVM) -> Callable[[float], None]:
    last = -np.inf

    def report(violation: float) -> None:
        nonlocal last
        if time.monotonic() > last + 1:
            last = time.monotonic()
            print(f"[svmith] violation {violation:.3g}, toward tol {estimator.tol:g}", flush=True)

    return report
