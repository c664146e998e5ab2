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

from svmith.estimators.pairs import ClassPairs, Terms, gather_support
from svmith.kernels import Indices, Kernel, KernelExpansion, Matrix, Vector
from svmith.kernels.source import KernelSource
from svmith.runtime.compiler import clock
from svmith.runtime.threads import fan_out, thread_count
from svmith.runtime.watch import Watch
from svmith.solvers.dual import DualSolver
from svmith.solvers.problems import Solutions, c_svc_problem, svr_problem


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
        self.n_classes = n_classes
        if n_classes:  # each class's rows lie together in the kernel's cache
            self._order = np.argsort(y, kind="stable")
            self._ranks = np.argsort(self._order)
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

        k = self.n_classes
        prepared = [
            (f, ClassPairs(np.where(f.weights > 0, self.y, -1), k) if k else None) for f in folds
        ]

        def task(number: int) -> PathResult:
            at, fold = divmod(number, len(folds))
            with lock:
                if at not in solvers:
                    solvers[at] = self._solver(kernels[at], self.cache_size / at_once)
            result = self._follow_path(
                solvers[at], prepared[fold], np.asarray(Cs, float), epsilon, then
            )
            with lock:
                pending[at] -= 1
                if not pending[at]:
                    del solvers[at]
            return result

        results = fan_out(task, range(len(kernels) * len(folds)), self.n_jobs)
        return [results[at : at + len(folds)] for at in range(0, len(results), len(folds))]

    def _solver(self, kernel: Kernel, cache_size: float) -> DualSolver:
        X = self.X if kernel.name == "precomputed" or not self.n_classes else self.X[self._order]
        return DualSolver(KernelSource(kernel, X, cache_size), n_jobs=self.n_jobs, **self._options)

    def _follow_path(
        self,
        solver: DualSolver,
        prepared: tuple[Fold, ClassPairs | None],
        Cs: Vector,
        epsilon: float,
        then: Callable[[Vector], NDArray[Any]] | None,
    ) -> PathResult:
        began, kernel, (fold, pairs) = clock(), solver.source.kernel, prepared
        parts = (
            self._solve_pairs(solver, fold, pairs, Cs)
            if pairs
            else [self._regress(solver, fold, Cs, epsilon)]
        )
        support, terms = gather_support([terms for terms, _ in parts])
        coefs = terms.matrix(len(support))
        # The columns run through the stages of each part in turn; `columns` puts them in order.
        ends = np.cumsum([found.n_iter.size for _, found in parts])
        columns = np.hstack(
            [
                np.arange(end - found.n_iter.size, end).reshape(len(Cs), -1)
                for end, (_, found) in zip(ends, parts, strict=True)
            ]
        )
        coefs = coefs[:, columns.ravel()] if len(parts) > 1 else coefs

        def field(name: str) -> NDArray[Any]:
            return np.concatenate([getattr(found, name) for _, found in parts], axis=1)

        intercepts, coef = field("levels")[:, :, 0], None
        if all(found.direction is not None for _, found in parts):
            coef = field("direction").reshape(intercepts.size, -1)
        centers = support if kernel.name == "precomputed" else self.X[support]
        expansion = KernelExpansion(kernel, centers, coefs, intercepts.ravel(), coef)

        def shaped(values: Vector) -> NDArray[Any]:
            values = values.reshape(len(values), *intercepts.shape)
            return then(values) if then else values

        values = expansion.values(
            self.X[fold.test], accuracy=solver.tol, n_jobs=self.n_jobs, then=shaped
        )
        used = np.zeros((len(Cs), len(support)), bool)
        used[(columns.ravel().argsort() // columns.shape[1]).repeat(terms.counts), terms.places] = (
            True
        )
        n_iter, converged = field("n_iter").sum(axis=1), (field("stop") == "tol").all(axis=1)
        return PathResult(values, used.sum(axis=1), n_iter, converged, clock() - began)

    def _solve_pairs(
        self, solver: DualSolver, fold: Fold, pairs: ClassPairs, Cs: Vector
    ) -> list[tuple[Terms, Solutions]]:
        parts = []
        for batch in pairs.batches():
            places, signs, starts = pairs.lay_out(batch)
            numbers = pairs.order[places]
            rows = numbers if solver.source.kernel.name == "precomputed" else self._ranks[numbers]
            found = solver.solve_batch(
                c_svc_problem(rows, signs, fold.weights[numbers]), starts, Cs
            )
            parts.append((Terms.of(numbers, found.coef, starts), _brief(found)))
        return parts

    def _regress(
        self, solver: DualSolver, fold: Fold, Cs: Vector, epsilon: float
    ) -> tuple[Terms, Solutions]:
        rows = np.flatnonzero(fold.weights)
        problem, whole = (
            svr_problem(rows, self.y[rows], fold.weights[rows], epsilon),
            np.array([0, len(rows)]),
        )
        found = solver.solve_batch(problem, 2 * whole, Cs)
        return Terms.of(
            rows, found.coef[:, : len(rows)] + found.coef[:, len(rows) :], whole
        ), _brief(found)


def _brief(found: Solutions) -> Solutions:
    return found._replace(coef=np.empty(0), gradient=np.empty(0))
