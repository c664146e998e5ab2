"""Held-out decision values over a grid of kernels, folds and C, with the work shared.

The folds and class pairs of one kernel share its prepared rows and its cache. Each problem
follows the rising path of C from the solution before, at no cost once no multiplier is at its
bound. One pass of the kernel over the held-out rows then serves every C and every pair.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.estimators.pairs import ClassPairs, gather_support
from svmith.kernels import Indices, Kernel, KernelExpansion, Matrix, Vector
from svmith.kernels.source import KernelSource
from svmith.runtime.compiler import clock
from svmith.runtime.threads import fan_out, thread_count
from svmith.runtime.watch import Watch
from svmith.solvers.dual import DualSolver
from svmith.solvers.problems import c_svc_problem, svr_problem


class Fold(NamedTuple):
    """Each row's training weight (class weight included; 0 if left out), and the test rows."""

    weights: Vector
    test: Indices


class PathResult(NamedTuple):
    """One kernel on one fold, for each C."""

    values: NDArray[Any]  # test rows x Cs x functions, or what `then` made of that
    n_support: Indices
    n_iter: Indices
    converged: NDArray[np.bool_]
    seconds: float


class Grid:
    """Classification if `n_classes` is given, with class numbers from 0 in y; else regression.

    A pair with a class that has no weight in a fold gets a constant in favor of the other one.
    """

    def __init__(
        self,
        X: Matrix,
        y: NDArray[Any],
        n_classes: int | None = None,
        *,
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 200.0,
        n_jobs: int | None = None,
        watch: Watch | None = None,
    ) -> None:
        self.X, self.y, self.cache_size, self.n_jobs = X, y, cache_size, n_jobs
        self._pairs = ClassPairs(y, n_classes) if n_classes else None
        self._order = self._pairs.order if self._pairs else np.arange(len(y))
        self._options: dict[str, Any] = {"tol": tol, "max_iter": max_iter, "watch": watch}

    def evaluate(
        self,
        kernels: Sequence[Kernel],
        folds: Sequence[Fold],
        Cs: Sequence[float] | Vector,
        *,
        epsilon: float = 0.1,
        then: Callable[[Vector], NDArray[Any]] | None = None,
    ) -> list[list[PathResult]]:
        """The result of each kernel on each fold, for the rising `Cs`.

        `then` maps blocks of rows x Cs x functions to what is kept of them.
        """
        solvers: dict[int, DualSolver] = {}
        pending, lock = [len(folds)] * len(kernels), threading.Lock()
        at_once = min(len(kernels), 1 + -(-(thread_count(self.n_jobs) - 1) // len(folds)))

        def task(number: int) -> PathResult:
            at, fold = divmod(number, len(folds))
            with lock:
                if at not in solvers:
                    solvers[at] = self._solver(kernels[at], self.cache_size / at_once)
            result = self._follow_path(
                solvers[at], folds[fold], np.asarray(Cs, float), epsilon, then
            )
            with lock:
                pending[at] -= 1
                if not pending[at]:
                    del solvers[at]
            return result

        results = fan_out(task, range(len(kernels) * len(folds)), self.n_jobs)
        return [results[at : at + len(folds)] for at in range(0, len(results), len(folds))]

    def _solver(self, kernel: Kernel, cache_size: float) -> DualSolver:
        X = self.X if kernel.name == "precomputed" or not self._pairs else self.X[self._order]
        return DualSolver(KernelSource(kernel, X, cache_size), n_jobs=self.n_jobs, **self._options)

    def _follow_path(
        self,
        solver: DualSolver,
        fold: Fold,
        Cs: Vector,
        epsilon: float,
        then: Callable[[Vector], NDArray[Any]] | None,
    ) -> PathResult:
        began, kernel, weights = clock(), solver.source.kernel, fold.weights[self._order]
        rows = self._order if kernel.name == "precomputed" else np.arange(len(weights))
        n_functions = len(self._pairs.pairs) if self._pairs else 1
        terms: list[list[tuple[Indices, Vector]]] = [[] for _ in Cs]
        intercepts = np.zeros((len(Cs), n_functions))
        n_iter, converged = np.zeros(len(Cs), np.intp), np.ones(len(Cs), bool)
        directions = []
        for function in range(n_functions):
            if self._pairs:
                places, signs = self._pairs.members(function)
                places, signs = places[weights[places] > 0], signs[weights[places] > 0]
                if abs(signs.sum()) == len(signs):
                    intercepts[:, function] = np.sign(signs.sum())
                    for found in terms:
                        found.append((places[:0], signs[:0]))
                    directions.append(None)
                    continue
                problem = c_svc_problem(rows[places], signs, weights[places])
            else:
                places = np.flatnonzero(weights)
                problem = svr_problem(rows[places], self.y[places], weights[places], epsilon)
            for stage, solution in enumerate(solver.solve_path(problem, Cs)):
                coef = solution.coef.reshape(-1, len(places)).sum(axis=0)
                terms[stage].append((places[coef != 0], coef[coef != 0]))
                intercepts[stage, function] = solution.levels[0]
                n_iter[stage] += solution.n_iter
                converged[stage] &= solution.stop == "tol"
                directions.append(solution.direction)
        support, coefs = gather_support([term for stage in terms for term in stage])
        support, coef = self._order[support], None
        if all(direction is not None for direction in directions):
            coef = np.array(directions).reshape(n_functions, len(Cs), -1).swapaxes(0, 1)
            coef = coef.reshape(intercepts.size, -1)
        centers = support if kernel.name == "precomputed" else self.X[support]
        expansion = KernelExpansion(kernel, centers, coefs, intercepts.ravel(), coef)

        def shaped(values: Vector) -> NDArray[Any]:
            values = values.reshape(len(values), *intercepts.shape)
            return then(values) if then else values

        values = expansion.values(
            self.X[fold.test], accuracy=solver.tol, n_jobs=self.n_jobs, then=shaped
        )
        n_support = [len(np.unique(np.concatenate([term[0] for term in stage]))) for stage in terms]
        return PathResult(values, np.array(n_support), n_iter, converged, clock() - began)
