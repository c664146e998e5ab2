"""Held-out decision values over a grid of kernels, folds and C, with the work shared.

The folds and class pairs of one kernel share its prepared rows and its cache, and on wide rows the
kernels share their distances. Each problem follows the rising path of C from the solution before,
at no cost once no multiplier is at its bound. One pass of the kernel over the held-out rows then
serves every C and every pair.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices, Kernel, KernelExpansion, Matrix, Vector
from svmith.kernels.family import KernelFamily
from svmith.runtime.compiler import clock
from svmith.runtime.deadline import Deadline
from svmith.runtime.executor import Executor, choose_executor
from svmith.runtime.threads import single_threaded_blas, thread_count
from svmith.solvers.problem import DualProblem, DualSolution, Path
from svmith.solvers.solve import DualSolver
from svmith.solvers.thresholds import LARGE_PROBLEM
from svmith.training.pairs import ClassPairs
from svmith.training.solving import Formulation, Functions, SolverOptions

Then = Callable[[Vector], NDArray[Any]]

_FEW_ROWS = 12_000  # up to here, the solver's own rows give the held-out values
_FEW_WIDE_ROWS = 300
_FEW_VARIABLES = 10**6  # up to here, the folds' problems are stated once for all kernels
_TASK_VARIABLES = 1500  # up to here, folds are solved together, to spare the interpreter
_FARTHEST_STEP = 9.0  # of an extrapolation, in units of the step before


class Fold(NamedTuple):
    """Each row's training weight (class weight included; 0 if left out), and the test rows.

    `y` gives the fold targets of its own, such as those of one class against the rest.
    """

    weights: Vector
    test: Indices
    y: NDArray[Any] | None = None


class PathResult(NamedTuple):
    """One kernel on one fold. The middle three fields have an entry for each C."""

    values: NDArray[Any]  # test rows x Cs x functions, or what `then` made of that
    n_support: Indices
    n_iter: Indices
    converged: NDArray[np.bool_]
    seconds: float


class _Grid(NamedTuple):
    """What every point of a grid shares. A cluster's workers get a copy."""

    X: Matrix
    y: NDArray[Any]
    n_classes: int | None
    Cs: Path
    formulation: Formulation  # whose C the path multiplies
    then: Then | None


def evaluate_grid(
    X: Matrix,
    y: NDArray[Any],
    n_classes: int | None,
    kernels: Sequence[Kernel],
    folds: Sequence[Fold],
    Cs: Path,
    formulation: Formulation,
    options: SolverOptions,
    then: Then | None = None,
) -> list[list[PathResult]]:
    """Return the result of each kernel on each fold, for the rising `Cs`.

    With `n_classes`, y holds class numbers from 0, and a pair with a class that has no weight in
    a fold gets a constant in favor of the other one. With None, it is a regression target. The
    formulation's own C is ignored, and it has no nu. The kernels are all precomputed, or none is.
    `then` maps blocks of rows x Cs x functions to what is kept of them, for each row and C.
    """
    grid = _Grid(X, y, n_classes, Cs, formulation._replace(C=1.0), then)
    if len(kernels) * len(folds) > 1 and (executor := choose_executor(1)).is_remote:
        # A task is a kernel on a fold, so it keeps the warm starts along its whole path of C.
        remote = options._replace(n_jobs=executor.task_jobs, deadline=None)
        shared = executor.share(grid), remote, executor.share(list(folds))
        tasks = [(*shared, kernel, fold) for kernel in kernels for fold in range(len(folds))]
        results = executor.map(_evaluate_remotely, tasks, options.deadline, costs=range(len(tasks)))
    else:
        results = _evaluate(grid, kernels, folds, options)
    return [results[at : at + len(folds)] for at in range(0, len(results), len(folds))]


def evaluate_gamma_path(
    X: Matrix,
    y: NDArray[Any],
    n_classes: int | None,
    kernels: Sequence[Kernel],
    folds: Sequence[Fold],
    formulation: Formulation,
    options: SolverOptions,
) -> Iterator[list[PathResult]]:
    """Yield what `evaluate_grid` returns, for one C and a fine grid of rising gammas.

    The kernels are solved in turn. Each starts from the last two solutions, whose free multipliers
    are extrapolated along log(gamma).
    """
    grid = _Grid(X, y, n_classes, (1.0,), formulation, None)
    rows = np.arange(len(y))
    problem = DualProblem.join([part for fold in folds for part in _problems(grid, fold, rows)])
    log_gammas = np.log([kernel.gamma for kernel in kernels])
    previous: list[Vector] = []
    for at, kernel in enumerate(kernels):
        began = clock()
        start = previous[-1] if previous else None
        if len(previous) == 2:
            old_step, new_step = np.diff(log_gammas[at - 2 : at + 1])
            reach = min(new_step / old_step, _FARTHEST_STEP)
            start = _extrapolate(problem, previous[0], previous[1], reach)
        solver, _ = options.solver_on(kernel, X, rows)
        solution = solver.solve(problem._replace(start=start), grid.Cs)
        previous = [*previous[-1:], solution.coef[0]]
        tests = [fold.test for fold in folds]
        yield _path_results(grid, solver, [(problem, solution)], tests, rows, began)


def _extrapolate(problem: DualProblem, before: Vector, last: Vector, reach: float) -> Vector:
    """Move the free multipliers on by `reach` times their last step, and keep them feasible."""
    below, above = problem.low - last, problem.high - last
    step = np.clip(reach * (last - before), below, above) * ((below < 0) & (above > 0))
    # Shortening the longer of each problem's rises and falls keeps its sum at 0.
    sides = np.array([np.maximum(step, 0), np.minimum(step, 0)])
    lengths = np.abs(np.add.reduceat(sides, problem.offsets[:-1], axis=1))
    shares = lengths.min(axis=0) / np.where(lengths > 0, lengths, 1)
    return last + (sides * shares.repeat(problem.sizes, axis=1)).sum(axis=0)


def _evaluate_remotely(
    deadline: Deadline,
    grid: _Grid,
    options: SolverOptions,
    folds: list[Fold],
    kernel: Kernel,
    fold: int,
) -> PathResult:
    return _evaluate(grid, [kernel], [folds[fold]], options._replace(deadline=deadline))[0]


def _evaluate(
    grid: _Grid, kernels: Sequence[Kernel], folds: Sequence[Fold], options: SolverOptions
) -> list[PathResult]:
    """Evaluate on threads. A task is one kernel on a run of folds."""
    n_rows = len(grid.y)
    is_precomputed = kernels[0].is_precomputed
    order = np.arange(n_rows)
    if grid.n_classes and not is_precomputed:  # each class lies together in the kernel's cache
        order = np.argsort(grid.y, kind="stable")
    rows = np.argsort(order)  # the solver's number for each row of X

    n_variables = n_rows * (grid.n_classes - 1 if grid.n_classes else 2)
    length = max(1, _TASK_VARIABLES // max(1, n_variables))
    runs = [folds[at : at + length] for at in range(0, len(folds), length)]
    stated = None
    if length > 1 or len(folds) * n_variables <= _FEW_VARIABLES:
        stated = [[p for fold in run for p in _problems(grid, fold, rows)] for run in runs]
        if length > 1:
            stated = [[DualProblem.join(problems)] for problems in stated]

    at_once = min(len(kernels), 1 + -(-(thread_count(options.n_jobs) - 1) // len(runs)))
    kept = None if is_precomputed else order
    family = KernelFamily(kernels, grid.X, kept, options.cache_size, at_once, options.n_jobs)
    # A kernel's solver lives from its first task to its last, which bounds the memory.
    solvers: dict[int, DualSolver] = {}
    pending = [len(runs)] * len(kernels)
    locks = [threading.Lock() for _ in kernels]

    def evaluate_run(_: Deadline, at: int, run: int) -> list[PathResult]:
        with locks[at]:
            if at not in solvers:
                solvers[at] = options.solver(family.source(kernels[at]))
        problems = stated[run] if stated else _problems(grid, runs[run][0], rows)
        tests = [rows[fold.test] for fold in runs[run]]
        results = _follow_paths(grid, solvers[at], problems, tests, order)
        with locks[at]:
            pending[at] -= 1
            if pending[at] == 0:
                del solvers[at]
        return results

    # The last kernels usually have the largest gamma and take longest, so they go first.
    tasks = [(at, run) for at in range(len(kernels)) for run in range(len(runs))]
    with single_threaded_blas():
        done = Executor(options.n_jobs).map(evaluate_run, tasks, costs=range(len(tasks)))
    return [result for results in done for result in results]


def _problems(grid: _Grid, fold: Fold, rows: Indices) -> Iterator[DualProblem]:
    """State a fold's problems in batches. `rows` has the solver's number for each row of X."""
    y = grid.y if fold.y is None else fold.y
    if not grid.n_classes:
        kept = np.flatnonzero(fold.weights)
        yield grid.formulation.regression(rows[kept], y[kept], fold.weights[kept])
        return
    pairs = ClassPairs(np.where(fold.weights > 0, y, -1), grid.n_classes)
    for span in pairs.batches(LARGE_PROBLEM, shares=1):
        places, signs, offsets = pairs.variables(span)
        numbers = pairs.order[places]
        yield grid.formulation.classification(rows[numbers], signs, fold.weights[numbers], offsets)


def _follow_paths(
    grid: _Grid,
    solver: DualSolver,
    batches: Iterable[DualProblem],
    tests: list[Indices],
    order: Indices,
) -> list[PathResult]:
    """Solve the problems of a run of folds. Several folds come in one batch, one after another."""
    began = clock()
    solved: Iterable[tuple[DualProblem, DualSolution]]
    if isinstance(batches, list) and len(batches) == 1:
        solved = [(batches[0], solver.solve(batches[0], grid.Cs).until_still())]
    else:
        solved = ((problem, solver.solve(problem, grid.Cs)) for problem in batches)
    return _path_results(grid, solver, solved, tests, order, began)


def _path_results(
    grid: _Grid,
    solver: DualSolver,
    solved: Iterable[tuple[DualProblem, DualSolution]],
    tests: list[Indices],
    order: Indices,
    began: float,
) -> list[PathResult]:
    """Evaluate the solutions of a run of folds on each fold's test rows."""
    parts = []
    for problem, solution in solved:
        n_points, n_problems = solution.stop.shape
        edges = range(0, n_problems + 1, n_problems // len(tests))
        parts.append([Functions.of(solution, problem.rows, *span) for span in pairwise(edges)])

    # Values of C beyond the last point that was kept repeat its solution, in no steps.
    points = np.minimum(np.arange(len(grid.Cs)), n_points - 1)
    is_new = np.arange(len(grid.Cs)) < n_points
    results = []
    for test, pieces in zip(tests, zip(*parts, strict=True), strict=True):
        functions = Functions.join(pieces)
        places, _, counts = functions.terms
        used = np.zeros((n_points, len(order)), bool)
        used.put((np.arange(len(counts)) % n_points * len(order)).repeat(counts) + places, True)
        values = _held_out(grid, solver, functions, n_points, test, order)
        results.append(
            (
                values if n_points == len(points) else values[:, points],
                used.sum(axis=1)[points],
                functions.n_iter.reshape(-1, n_points).sum(axis=0)[points] * is_new,
                (functions.stop == "tol").reshape(-1, n_points).all(axis=0)[points],
            )
        )
    seconds = (clock() - began) / len(tests)
    return [PathResult(*result, seconds) for result in results]


def _held_out(
    grid: _Grid,
    solver: DualSolver,
    functions: Functions,
    n_points: int,
    test: Indices,
    order: Indices,
) -> NDArray[Any]:
    """Return the functions at the solver's rows `test`, as rows x points x problems."""

    def by_point(values: Vector) -> NDArray[Any]:
        values = values.T.reshape(values.shape[1] // n_points, n_points, len(values)).T
        return grid.then(values) if grid.then else values

    source = solver.source
    is_small = len(order) <= (_FEW_WIDE_ROWS if source.is_wide else _FEW_ROWS)
    if source.is_stored or (is_small and not source.has_features):
        blocks = [by_point(x.T) for x in source.sums(test, *functions.terms, functions.intercept)]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    # On many rows an expansion is faster, since it can use w or float32, and needs less memory.
    support, terms = functions.terms.on_support()
    expansion = KernelExpansion(
        source.kernel,
        grid.X[order[support]],
        terms.matrix(len(support)),
        functions.intercept,
        functions.direction,
    )
    X = grid.X[order[test]]
    return expansion.values(X, accuracy=solver.tol, n_jobs=solver.n_jobs, then=by_point)
