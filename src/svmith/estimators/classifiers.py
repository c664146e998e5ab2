"""SVC and NuSVC."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmith.estimators.one_against_one import BaseSVC
from svmith.estimators.reference import documented
from svmith.estimators.validation.parameters import keep_arguments
from svmith.kernels import Indices, Vector
from svmith.solvers.nu_svc import solve_nu_svc
from svmith.solvers.problem import DualSolution, c_svc_problem
from svmith.solvers.solve import DualSolver


@documented
class SVC(BaseSVC):
    """C-support vector classification, with the interface of `sklearn.svm.SVC`."""

    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def _solve_pairs(
        self, solver: DualSolver, rows: Indices, signs: Vector, weights: Vector, starts: Indices
    ) -> DualSolution:
        return solver.solve(c_svc_problem(rows, signs, min(self.C, 1e200) * weights, starts))

    def _fold_costs(self, full: DualSolution, weights: Vector) -> Vector | None:
        return min(self.C, 1e200) * weights

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any) -> bool:
        if self._spreads:
            from svmith.estimators.dask.svc import fit_partitioned

            fit_partitioned(self, X, y, sample_weight)
        return self._spreads


@documented
class NuSVC(BaseSVC):
    """Nu-support vector classification, with the interface of `sklearn.svm.NuSVC`."""

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def _fold_costs(self, full: DualSolution, weights: Vector) -> Vector | None:
        C = np.maximum.reduceat(np.abs(full.coef[0]) / weights, full.offsets[:-1])
        return np.maximum(C, 1e-12).repeat(np.diff(full.offsets)) * weights

    def _check_feasible(self, totals: NDArray[Any]) -> None:
        light, heavy = totals.argmin(), totals.argmax()
        limit, labels = 2 * totals[light] / (totals[light] + totals[heavy]), self.classes_.tolist()
        if self.nu > limit * (1 + 1e-12):
            raise ValueError(
                f"nu={self.nu} is infeasible: class {labels[light]!r} weighs {totals[light]:g} "
                f"against {totals[heavy]:g} for class {labels[heavy]!r}. Set nu to at most "
                f"{np.floor(limit * 1e6) / 1e6:g}, or use class_weight='balanced'."
            )

    def _solve_pairs(
        self, solver: DualSolver, rows: Indices, signs: Vector, weights: Vector, starts: Indices
    ) -> DualSolution:
        return solve_nu_svc(solver, rows, signs, weights, starts, self.nu)
