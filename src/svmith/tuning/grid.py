"""Held-out decision values over a grid of kernels, folds and C, with the work shared.

The folds and class pairs of one kernel share its prepared rows and its cache, and on wide rows the
RBF kernels share their distances. Each problem follows the rising path of C from the solution
before, at no cost once no multiplier is at its bound. One pass of the kernel over the held-out rows
then serves every C and every pair.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices, Kernel, KernelExpansion, Matrix, Vector
from svmith.kernels.family import KernelFamily
from svmith.kernels.source import KernelSource
from svmith.runtime.cluster import Cluster, chosen_cluster
from svmith.runtime.compiler import clock
from svmith.runtime.deadline import Deadline
from svmith.runtime.threads import fan_out, single_threaded_blas, thread_count
from svmith.solvers.problem import DualProblem, DualSolution, c_svc_problem, svr_problem
from svmith.solvers.solve import DualSolver
from svmith.solvers.thresholds import LARGE_PROBLEM
from svmith.training.pairs import ClassPairs, Terms

Then = Callable[[Vector], NDArray[Any]]

_FEW_ROWS = 12_000  # up to here, the solver's own rows give the held-out values
_FEW_VARIABLES = 10**6  # up to here, the folds' problems are stated once for all kernels
_TASK_VARIABLES = 1500  # up to here, folds are solved together, to spare the interpreter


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
    """The problems of some folds end to end, at C = 1."""

    problems: DualProblem
    starts: Indices
    edges: list[int]  # each fold's first problem, then their number

    @classmethod
    def join(cls, batches: Sequence["_Batch"]) -> "_Batch":
        columns = zip(*(batch.problems[:4] for batch in batches), strict=True)
        rows, linear, low, high = map(np.concatenate, columns)
        sizes = np.concatenate([[0], *(np.diff(batch.starts) for batch in batches)])
        edges = np.cumsum([0, *(batch.edges[1] for batch in batches)]).tolist()
        return cls(DualProblem(rows, linear, low, high, sizes.cumsum()), sizes.cumsum(), edges)


class _Functions(NamedTuple):
    """What a fold keeps of some problems' solutions. The stages are the inner loop."""

    terms: Terms
    levels: Vector
    directions: Vector | None
    n_iter: Indices  # this and the next have one entry for each stage
    converged: NDArray[np.bool_]

    @classmethod
    def of(cls, found: DualSolution, rows: Indices, first: int, last: int) -> "_Functions":
        span, w = slice(first, last), found.direction
        return cls(
            Terms.of(rows, found.coef, found.offsets[first : last + 1]),
            found.intercept[:, span].T.ravel(),
            None if w is None else w[:, span].transpose(1, 0, 2).reshape(-1, w.shape[2]),
            found.n_iter[:, span].sum(axis=1),
            (found.stop[:, span] == "tol").all(axis=1),
        )

    @classmethod
    def join(cls, parts: Sequence["_Functions"]) -> "_Functions":
        if len(parts) == 1:
            return parts[0]
        terms, levels, directions, n_iter, converged = zip(*parts, strict=True)
        w = None if any(w is None for w in directions) else np.concatenate(directions)
        totals = np.sum(n_iter, axis=0), np.all(converged, axis=0)
        return cls(Terms.join(terms), np.concatenate(levels), w, *totals)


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
        deadline: Deadline | None = None,
    ) -> None:
        self.X, self.y, self.n_classes = X, y, n_classes
        self.cache_size, self.n_jobs = cache_size, n_jobs
        # Each class's rows lie together in the kernel's cache.
        self._order = np.argsort(y, kind="stable") if n_classes else np.arange(len(y))
        self._options: dict[str, Any] = {"tol": tol, "max_iter": max_iter, "deadline": deadline}

    def evaluate(
        self,
        kernels: Sequence[Kernel],
        folds: Sequence[Fold],
        Cs: Sequence[float] | Vector,
        *,
        epsilon: float = 0.1,
        then: Then | None = None,
    ) -> list[list[PathResult]]:
        """The result of each kernel on each fold, for the rising `Cs`.

        The kernels must all be precomputed, or none. `then` maps blocks of rows x Cs x functions
        to what is kept of them, for each row and C.
        """
        if len(kernels) * len(folds) > 1 and (cluster := chosen_cluster()):
            return self._evaluate_on(cluster, kernels, folds, (Cs, epsilon, then))
        order = None if kernels[0].name == "precomputed" else self._order
        rows = np.arange(len(self.y)) if order is None else np.argsort(order)
        runs, stated = self._plan(folds, rows, epsilon)
        at_once = min(len(kernels), 1 + -(-(thread_count(self.n_jobs) - 1) // len(runs)))
        family = KernelFamily(kernels, self.X, order, self.cache_size, at_once, self.n_jobs)
        solvers: dict[int, DualSolver] = {}
        pending, locks = [len(runs)] * len(kernels), [threading.Lock() for _ in kernels]

        def task(number: int) -> list[PathResult]:
            at, run = divmod(number, len(runs))
            with locks[at]:
                if at not in solvers:
                    source = family.source(kernels[at])
                    solvers[at] = DualSolver(source, n_jobs=self.n_jobs, **self._options)
            batches = stated[run] if stated else self._state(runs[run][0], rows, epsilon)
            tests = [rows[fold.test] for fold in runs[run]]
            results = self._follow_paths(solvers[at], batches, tests, Cs, then)
            with locks[at]:
                pending[at] -= 1
                if not pending[at]:
                    del solvers[at]
            return results

        # The last kernels usually have the largest gamma and take longest, so they go first.
        with single_threaded_blas():
            done = fan_out(task, range(len(kernels) * len(runs))[::-1], self.n_jobs)
        results = [result for run in done[::-1] for result in run]
        return [results[at : at + len(folds)] for at in range(0, len(results), len(folds))]

    def _evaluate_on(
        self, cluster: Cluster, kernels: Sequence[Kernel], folds: Sequence[Fold], path: Any
    ) -> list[list[PathResult]]:
        """A task is a kernel on a fold, so it keeps the warm starts along its whole path of C."""
        options: dict[str, Any] = self._options | {"cache_size": self.cache_size}
        deadline, data = options.pop("deadline"), cluster.send((self.X, self.y, self.n_classes))
        splits = cluster.send(list(folds))
        tasks = [
            (data, options, kernel, splits, fold, *path)
            for kernel in kernels
            for fold in range(len(folds))
        ]
        results = cluster.run(_grid_path, tasks[::-1], deadline)[::-1]
        return [results[at : at + len(folds)] for at in range(0, len(results), len(folds))]

    def _plan(
        self, folds: Sequence[Fold], rows: Indices, epsilon: float
    ) -> tuple[list[Sequence[Fold]], list[list[_Batch]] | None]:
        """The runs of folds that make a task each, and their problems if those take little room."""
        n_variables = len(self.y) * (self.n_classes - 1 if self.n_classes else 2)
        length = max(1, _TASK_VARIABLES // max(1, n_variables))
        runs = [folds[at : at + length] for at in range(0, len(folds), length)]
        if length == 1 and len(folds) * n_variables > _FEW_VARIABLES:
            return runs, None
        stated = [[b for fold in run for b in self._state(fold, rows, epsilon)] for run in runs]
        return runs, stated if length == 1 else [[_Batch.join(batches)] for batches in stated]

    def _state(self, fold: Fold, rows: Indices, epsilon: float) -> Iterator[_Batch]:
        """A fold's problems. `rows` has the solver's number for each row of X."""
        if not self.n_classes:
            kept = np.flatnonzero(fold.weights)
            problem = svr_problem(rows[kept], self.y[kept], fold.weights[kept], epsilon)
            yield _Batch(problem, np.array([0, 2 * len(kept)]), [0, 1])
            return
        pairs = ClassPairs(np.where(fold.weights > 0, self.y, -1), self.n_classes)
        for batch in pairs.batches(LARGE_PROBLEM, shares=1):
            places, signs, starts = pairs.variables(batch)
            numbers = pairs.order[places]
            problems = c_svc_problem(rows[numbers], signs, fold.weights[numbers], starts)
            yield _Batch(problems, starts, [0, batch.stop - batch.start])

    def _follow_paths(
        self,
        solver: DualSolver,
        batches: Iterable[_Batch],
        tests: list[Indices],
        Cs: Sequence[float] | Vector,
        then: Then | None,
    ) -> list[PathResult]:
        """Solve the problems of a run of folds. `tests` has the solver's numbers for their rows."""
        began, parts, results = clock(), [], []
        for problems, _, edges in batches:
            found = solver.solve(problems, Cs)
            if isinstance(batches, list) and len(batches) == 1:
                found = found.until_still()
            parts.append([_Functions.of(found, problems.rows, *span) for span in pairwise(edges)])
        for test, pieces in zip(tests, zip(*parts, strict=True), strict=True):
            functions = _Functions.join(pieces)
            (places, _, counts), kept = functions.terms, len(functions.n_iter)
            used = np.zeros((kept, len(self.y)), bool)
            used.put((np.arange(len(counts)) % kept * len(self.y)).repeat(counts) + places, True)
            values = self._held_out(solver, functions, test, partial(_by_stage, kept, then))
            stages = np.minimum(np.arange(len(Cs)), kept - 1)
            n_iter = functions.n_iter[stages] * (np.arange(len(Cs)) < kept)
            values = values if kept == len(Cs) else values[:, stages]
            results.append((values, used.sum(axis=1)[stages], n_iter, functions.converged[stages]))
        return [PathResult(*result, (clock() - began) / len(tests)) for result in results]

    def _held_out(
        self, solver: DualSolver, functions: _Functions, test: Indices, then: Then
    ) -> NDArray[Any]:
        source, (terms, levels, directions, *_) = solver.source, functions
        if _sums_itself(source):
            blocks = [then(sums.T) for sums in source.sums(test, *terms, levels)]
            return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        support, terms = terms.on_support()
        centers, weights = self.X[self._order[support]], terms.matrix(len(support))
        expansion = KernelExpansion(source.kernel, centers, weights, levels, directions)
        X = self.X[self._order[test]]
        return expansion.values(X, accuracy=solver.tol, n_jobs=self.n_jobs, then=then)


def _sums_itself(source: KernelSource) -> bool:
    """Else an expansion does better: it has w, or float32, and holds little at a time."""
    few = len(source.norms) <= (300 if source.is_wide else _FEW_ROWS)
    return source.is_stored or (few and not source.has_features)


def _by_stage(n_stages: int, then: Then | None, values: Vector) -> NDArray[Any]:
    shape = values.shape[1] // n_stages, n_stages, len(values)
    values = values.T.reshape(shape).T
    return then(values) if then else values


def _grid_path(
    deadline: Deadline,
    data: tuple[Matrix, NDArray[Any], int | None],
    options: dict[str, Any],
    kernel: Kernel,
    folds: list[Fold],
    fold: int,
    Cs: Vector,
    epsilon: float,
    then: Then | None,
) -> PathResult:
    grid = Grid(*data, **options, n_jobs=1, deadline=deadline)
    return grid.evaluate([kernel], [folds[fold]], Cs, epsilon=epsilon, then=then)[0][0]
