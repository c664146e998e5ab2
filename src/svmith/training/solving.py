"""What all training shares: the formulations, the solver's options, and solutions as functions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.kernels import Indices, Kernel, KernelExpansion, Matrix, Vector
from svmith.kernels.source import KernelSource
from svmith.runtime.deadline import Deadline
from svmith.solvers.problem import (
    DualProblem,
    DualSolution,
    c_svc_problem,
    nu_svr_problem,
    svr_problem,
)
from svmith.solvers.solve import DualSolver
from svmith.training.pairs import Terms

_LARGEST_C = 1e200  # stands for infinity, and leaves room for the rows' weights


class Formulation(NamedTuple):
    """Which SVM to fit.

    A row with slack s costs C * s, or C * s**2 if `squared`. That square goes on as a straight
    line from a slack of `huber`. With `nu`, the loss is never squared, a classifier ignores `C`,
    and a regressor ignores `epsilon`.
    """

    C: float = 1.0
    nu: float | None = None
    epsilon: float = 0.1
    squared: bool = False
    huber: float = np.inf

    def costs(self, weights: Vector) -> Vector:
        return min(self.C, _LARGEST_C) * weights

    def classification(
        self, rows: Indices, signs: Vector, weights: Vector, offsets: Indices | None = None
    ) -> DualProblem:
        """State C-SVC for pairs of classes that lie end to end."""
        return self._with_loss(c_svc_problem(rows, signs, self.costs(weights), offsets))

    def regression(self, rows: Indices, y: Vector, weights: Vector) -> DualProblem:
        """State epsilon-SVR or nu-SVR."""
        costs = self.costs(weights)
        if self.nu is None:
            return self._with_loss(svr_problem(rows, y, costs, self.epsilon))
        if costs.max() > 1e15:
            raise ValueError(
                f"C={self.C:g} is too large for NuSVR, whose multipliers must sum to C * nu for "
                "each row: they would overflow float64's precision. Lower C, or use SVR."
            )
        return nu_svr_problem(rows, y, costs, self.nu)

    def _with_loss(self, problem: DualProblem) -> DualProblem:
        return problem.with_squared_loss(self.huber) if self.squared else problem


class SolverOptions(NamedTuple):
    """How exactly to solve, and with what resources. The names are the estimators' parameters."""

    tol: float = 1e-3
    max_iter: int = -1
    shrinking: bool = True
    cache_size: float = 200.0
    n_jobs: int | None = None
    deadline: Deadline | None = None

    def solver(self, source: KernelSource) -> DualSolver:
        return DualSolver(
            source,
            tol=self.tol,
            max_iter=self.max_iter,
            shrinking=self.shrinking,
            deadline=self.deadline,
            n_jobs=self.n_jobs,
        )

    def solver_on(
        self, kernel: Kernel, X: Matrix, kept: Indices, *, shift: bool = True
    ) -> tuple[DualSolver, Indices]:
        """Return a solver on the rows `kept` of X, and the numbers by which it knows them."""
        order = None if kernel.is_precomputed else kept
        source = KernelSource(
            kernel, X, self.cache_size, shift=shift, order=order, n_jobs=self.n_jobs
        )
        return self.solver(source), kept if order is None else np.arange(len(kept))


class Functions(NamedTuple):
    """The decision functions of solved problems, without the zeros among their multipliers.

    Each problem gives one function for each point of its C path, and these lie together. Every
    field but `terms` has one entry for each function.
    """

    terms: Terms
    intercept: Vector
    direction: Vector | None  # w, where the solver found it
    n_iter: Indices
    violation: Vector
    stop: NDArray[np.str_]

    @classmethod
    def of(
        cls, solution: DualSolution, places: Indices, first: int = 0, last: int | None = None
    ) -> Functions:
        """Take the problems from `first` up to `last`. `places` has the row of each variable."""
        span = slice(first, last)
        offsets = solution.offsets[first : None if last is None else last + 1]
        direction = solution.direction
        if direction is not None:
            direction = direction[:, span].swapaxes(0, 1).reshape(-1, direction.shape[2])
        return cls(
            Terms.of(places, solution.coef, offsets),
            solution.intercept[:, span].T.ravel(),
            direction,
            solution.n_iter[:, span].T.ravel(),
            solution.violation[:, span].T.ravel(),
            solution.stop[:, span].T.ravel(),
        )

    @classmethod
    def join(cls, parts: Sequence[Functions]) -> Functions:
        if len(parts) == 1:
            return parts[0]
        terms, intercepts, directions, *status = zip(*parts, strict=True)
        direction = None if any(w is None for w in directions) else np.concatenate(directions)
        return cls(
            Terms.join(terms), np.concatenate(intercepts), direction, *map(np.concatenate, status)
        )


def make_expansion(
    kernel: Kernel,
    X: Matrix,
    support: Indices,
    weights: Matrix,
    intercept: Vector,
    direction: Vector | None,
) -> KernelExpansion:
    """Return the functions with these weights on the rows `support` of X."""
    if kernel.is_precomputed:
        return KernelExpansion(kernel, support, weights, intercept)
    centers = X[support]
    if kernel.is_linear and direction is None:
        by_function = sparse.csr_array(weights.T) if sparse.issparse(centers) else weights.T
        direction = by_function @ centers
    return KernelExpansion(kernel, centers, weights, intercept, direction)
