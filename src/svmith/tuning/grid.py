"""Held-out decision values over a grid of kernels, folds and C, with the work shared.

The folds and class pairs of one kernel share its prepared rows and its cache. Each problem
follows the rising path of C from the solution before, at no cost once no multiplier is at its
bound. One pass of the kernel over the held-out rows then serves every C and every pair.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.estimators.pairs import ClassPairs, Terms, gather_support
from svmith.kernels import Indices, Kernel, KernelExpansion, Matrix, Vector, kernel_matrix
from svmith.kernels.source import KernelSource
from svmith.runtime.cluster import Cluster, chosen_cluster
from svmith.runtime.compiler import clock
from svmith.runtime.threads import fan_out, single_threaded_blas, thread_count
from svmith.runtime.watch import Watch
from svmith.solvers.dual import DualSolver
from svmith.solvers.problems import DualProblem, c_svc_problem, svr_problem

_FEW_TERMS = 3200  # rows x classes, up to which one kernel matrix gives all held-out values
_FEW_VARIABLES = 10**6  # up to here, the folds' problems are stated once for all kernels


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


class _Batch(NamedTuple):
    """Problems end to end, at C = 1, and the row of X behind each of their multipliers."""

    problems: DualProblem
    starts: Indices
    numbers: Indices


class _Shared(NamedTuple):
    """What the folds of one kernel share."""

    solver: DualSolver
    matrix: Vector | None  # the kernel between all rows, if there are few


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
        self.X, self.y, self.n_classes = X, y, n_classes
        self.cache_size, self.n_jobs = cache_size, n_jobs
        # Each class's rows lie together in the kernel's cache.
        self._order = np.argsort(y, kind="stable") if n_classes else np.arange(len(y))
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

        The kernels must all be precomputed, or none. `then` maps blocks of rows x Cs x functions
        to what is kept of them.
        """
        if len(kernels) * len(folds) > 1 and (cluster := chosen_cluster()):
            return self._evaluate_on(cluster, kernels, folds, (Cs, epsilon, then))
        precomputed = kernels[0].name == "precomputed"
        rows = np.arange(len(self.y)) if precomputed else np.argsort(self._order)
        few = len(folds) * len(self.y) * (self.n_classes or 2) < _FEW_VARIABLES
        stated = [list(self._state(fold, rows, epsilon)) for fold in folds] if few else None
        shared: dict[int, _Shared] = {}
        pending, lock = [len(folds)] * len(kernels), threading.Lock()
        at_once = min(len(kernels), 1 + -(-(thread_count(self.n_jobs) - 1) // len(folds)))

        def task(number: int) -> PathResult:
            at, fold = divmod(number, len(folds))
            with lock:
                if at not in shared:
                    shared[at] = self._share(kernels[at], self.cache_size / at_once, folds)
            batches = stated[fold] if stated else self._state(folds[fold], rows, epsilon)
            result = self._follow_path(shared[at], batches, folds[fold].test, Cs, then)
            with lock:
                pending[at] -= 1
                if not pending[at]:
                    del shared[at]
            return result

        # The last kernels usually have the largest gamma and take longest, so they go first.
        with single_threaded_blas():
            results = fan_out(task, range(len(kernels) * len(folds))[::-1], self.n_jobs)[::-1]
        return [results[at : at + len(folds)] for at in range(0, len(results), len(folds))]

    def _evaluate_on(
        self, cluster: Cluster, kernels: Sequence[Kernel], folds: Sequence[Fold], path: Any
    ) -> list[list[PathResult]]:
        """A task is a kernel on a fold, so it keeps the warm starts along its whole path of C."""
        options: dict[str, Any] = self._options | {"cache_size": self.cache_size}
        watch, data = options.pop("watch"), cluster.send((self.X, self.y, self.n_classes))
        splits = cluster.send(list(folds))
        tasks = [
            (data, options, kernel, splits, fold, *path)
            for kernel in kernels
            for fold in range(len(folds))
        ]
        results = cluster.run(_grid_path, tasks[::-1], watch)[::-1]
        return [results[at : at + len(folds)] for at in range(0, len(results), len(folds))]

    def _share(self, kernel: Kernel, cache_size: float, folds: Sequence[Fold]) -> _Shared:
        given, matrix = kernel.name == "precomputed", None
        source = KernelSource(kernel, self.X if given else self.X[self._order], cache_size)
        if given:
            matrix = self.X
        elif (
            kernel.name != "linear"
            and len(self.y) * (self.n_classes or 2) <= _FEW_TERMS
            and len(folds) > 1
        ):
            matrix = kernel_matrix(kernel, self.X, self.X, n_jobs=1)
        return _Shared(DualSolver(source, n_jobs=self.n_jobs, **self._options), matrix)

    def _state(self, fold: Fold, rows: Indices, epsilon: float) -> Iterator[_Batch]:
        """A fold's problems. `rows` has the solver's number for each row of X."""
        if not self.n_classes:
            kept = np.flatnonzero(fold.weights)
            problem = svr_problem(rows[kept], self.y[kept], fold.weights[kept], epsilon)
            yield _Batch(problem, np.array([0, 2 * len(kept)]), kept)
            return
        pairs = ClassPairs(np.where(fold.weights > 0, self.y, -1), self.n_classes)
        for batch in pairs.batches(shares=1):
            places, signs, starts = pairs.lay_out(batch)
            numbers = pairs.order[places]
            yield _Batch(
                c_svc_problem(rows[numbers], signs, fold.weights[numbers]), starts, numbers
            )

    def _follow_path(
        self,
        shared: _Shared,
        batches: Iterable[_Batch],
        test: Indices,
        Cs: Sequence[float] | Vector,
        then: Callable[[Vector], NDArray[Any]] | None,
    ) -> PathResult:
        began, (solver, matrix) = clock(), shared
        parts, solved = [], []
        used = np.zeros((len(Cs), len(self.y)), bool)
        for problems, starts, numbers in batches:
            found = solver.solve_batch(problems, starts, Cs)
            coef = found.coef
            if not self.n_classes:  # a row's two multipliers act as one
                coef, starts = coef.reshape(len(Cs), 2, -1).sum(axis=1), starts // 2
            parts.append(Terms.of(numbers, coef, starts))
            used[np.arange(len(Cs)).repeat((coef != 0).sum(axis=1)), parts[-1].places] = True
            solved.append(found._replace(coef=np.empty(0), gradient=np.empty(0)))

        def flat(name: str) -> NDArray[Any]:
            """A field with one entry for each output: the stages of each batch in turn."""
            fields = [getattr(found, name) for found in solved]
            return np.concatenate([field.reshape(-1, *field.shape[2:]) for field in fields])

        def by_stage(values: NDArray[Any]) -> NDArray[Any]:
            """From outputs x rows to stages x functions x rows."""
            ends = np.cumsum([found.n_iter.size for found in solved]).tolist()
            blocks = [
                values[end - found.n_iter.size : end].reshape(*found.n_iter.shape, values.shape[1])
                for found, end in zip(solved, ends, strict=True)
            ]
            return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)

        def shaped(values: Vector) -> NDArray[Any]:
            values = by_stage(values.T).transpose(2, 0, 1)
            return then(values) if then else values

        support, terms = gather_support(parts)
        functions = terms.matrix(len(support), 0 if matrix is None else 10**6), flat("levels")[:, 0]
        if matrix is not None:
            expansion, X = KernelExpansion(Kernel("precomputed"), support, *functions), matrix
        else:
            w = flat("direction") if all(found.direction is not None for found in solved) else None
            expansion, X = (
                KernelExpansion(solver.source.kernel, self.X[support], *functions, w),
                self.X,
            )
        values = expansion.values(X[test], accuracy=solver.tol, n_jobs=self.n_jobs, then=shaped)
        n_iter = np.sum([found.n_iter.sum(axis=1) for found in solved], axis=0)
        converged = np.all([(found.stop == "tol").all(axis=1) for found in solved], axis=0)
        return PathResult(values, used.sum(axis=1), n_iter, converged, clock() - began)


def _grid_path(
    watch: Watch,
    data: tuple[Matrix, NDArray[Any], int | None],
    options: dict[str, Any],
    kernel: Kernel,
    folds: list[Fold],
    fold: int,
    Cs: Vector,
    epsilon: float,
    then: Callable[[Vector], NDArray[Any]] | None,
) -> PathResult:
    grid = Grid(*data, **options, n_jobs=1, watch=watch)
    return grid.evaluate([kernel], [folds[fold]], Cs, epsilon=epsilon, then=then)[0][0]
