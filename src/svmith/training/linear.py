"""Training linear models that hold w itself: one class against the rest, jointly, or regression.

The classes and folds of a fit are problems on the same rows, and share their passes over them.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices, Kernel, KernelExpansion, Matrix, Vector
from svmith.runtime.deadline import Deadline
from svmith.runtime.executor import Executor, choose_executor
from svmith.runtime.memory import require_memory, reuse_freed_pages
from svmith.runtime.threads import single_threaded_blas
from svmith.solvers.linear_svm.crammer_singer import solve_crammer_singer
from svmith.solvers.linear_svm.l1 import columns_of
from svmith.solvers.linear_svm.problem import Limits, Loss
from svmith.solvers.linear_svm.rows import Rows
from svmith.solvers.linear_svm.solve import Found, group_size, solve_l1_path, solve_l2_path
from svmith.training.classification import LabeledRows, calibration_folds
from svmith.training.held_out import N_FOLDS
from svmith.training.model import DecisionRule, FitReport, KernelModel
from svmith.training.pairs import ClassPairs
from svmith.training.score_calibration import fit_score_calibration
from svmith.training.solving import SolverOptions

HELD_OUT_TOL = 1e-2  # leaves an error far below the held-out values' own sampling error

_SMALL_FIT = 2**17  # entries, below which threads would mostly wait for the interpreter


class LinearFormulation(NamedTuple):
    """Which linear SVM to fit. See `solvers/linear_svm/problem.py`."""

    C: float = 1.0
    squared: bool = True
    epsilon: float = 0.0
    bias: float = 1.0  # the value of the constant feature, or 0 for no intercept
    l1: bool = False
    crammer_singer: bool = False
    seed: int = 0  # of the order in which rows are visited


class LinearFold(NamedTuple):
    """Each row's sample weight (0 if left out), the class weights, and any rows to test on.

    As in LIBLINEAR, a class's weight counts only in its own problem against the rest.
    """

    weights: Vector
    class_weights: Vector | None = None
    test: Indices | None = None


class LinearPath(NamedTuple):
    """One fold's results. The last three fields are Cs x problems."""

    values: Vector  # test rows x Cs x functions; without test rows, the weights of each column
    n_iter: Indices
    gap: Vector
    stop: NDArray[np.str_]


class _Job(NamedTuple):
    """What the tasks of one fit share. A cluster's workers get a copy."""

    rows: Rows
    columns: Matrix | None
    y: NDArray[Any]
    n_classes: int | None
    folds: Sequence[LinearFold]
    Cs: Sequence[float]
    formulation: LinearFormulation

    def loss(self, function: int, fold: int) -> Loss:
        weights, class_weights, _ = self.folds[fold]
        squared = self.formulation.squared
        if self.n_classes is None:
            return Loss(weights, self.y, squared, float(self.formulation.epsilon))
        factors = np.ones(self.n_classes) if class_weights is None else class_weights
        if self.n_classes == 2:
            signed = factors * [-1, 1]
        else:
            signed = np.where(np.arange(self.n_classes) == function, factors, -1)
        return Loss(weights * np.append(signed, 0)[self.y], np.empty(0), squared)

    def solve(self, members: list[tuple[int, int]], limits: Limits) -> Iterator[Found]:
        """Solve a group of problems, each given as its function and its fold."""
        rows, Cs, formulation = self.rows, self.Cs, self.formulation
        wants_scores = self.folds[0].test is not None
        if formulation.crammer_singer:
            return self._solve_jointly(self.folds[members[0][1]], limits)
        if formulation.l1:
            loss = self.loss(*members[0])
            return solve_l1_path(rows, self.columns, loss, Cs, limits, wants_scores)
        losses = [partial(self.loss, *member) for member in members]
        return solve_l2_path(rows, losses, Cs, limits, formulation.seed, wants_scores)

    def _solve_jointly(self, fold: LinearFold, limits: Limits) -> Iterator[Found]:
        assert self.n_classes
        factors = np.ones(self.n_classes) if fold.class_weights is None else fold.class_weights
        costs = fold.weights * np.append(factors, 0)[self.y]
        for point, C in enumerate(self.Cs):
            solution = solve_crammer_singer(
                self.rows, self.y, C * costs, self.n_classes, limits, self.formulation.seed
            )
            W = solution.w.T
            for function, w in enumerate(W[1:] - W[:1] if self.n_classes == 2 else W):
                wants_scores = fold.test is not None
                yield Found.of(point, function, solution._replace(w=w), self.rows, wants_scores)


def linear_paths(
    X: Matrix,
    y: NDArray[Any],
    n_classes: int | None,
    folds: Sequence[LinearFold],
    Cs: Sequence[float],
    formulation: LinearFormulation,
    options: SolverOptions,
) -> list[LinearPath]:
    """Return the result of each fold for the rising `Cs`, which replace the formulation's C.

    With `n_classes`, y holds class numbers from 0, or -1 for a row to leave out. With None, it is
    a regression target. Every fold has test rows, or else there is just one.
    """
    n_functions = n_classes if n_classes and n_classes > 2 else 1
    lengths = [X.shape[1] + 1 if fold.test is None else len(fold.test) for fold in folds]
    require_memory(
        8.0 * sum(lengths) * len(Cs) * n_functions,
        f"A linear model of {X.shape[1]:,} columns and {n_functions:,} decision functions",
        "Use fewer columns or classes.",
    )
    reuse_freed_pages()
    rows = Rows(X, formulation.bias, options.n_jobs)
    columns = columns_of(rows) if formulation.l1 else None
    job = _Job(rows, columns, y, n_classes, folds, Cs, formulation)
    # The folds of a class have much the same support vectors, so they lie together.
    problems = [(function, fold) for function in range(n_functions) for fold in range(len(folds))]
    if formulation.crammer_singer:
        groups = [problems[fold :: len(folds)] for fold in range(len(folds))]
    else:
        size = 1
        if len(problems) > 1 and not formulation.l1:
            size = group_size(rows, job.loss(0, 0), Cs[0], len(problems), options.tol)
        groups = [problems[at : at + size] for at in range(0, len(problems), size)]

    shape = len(Cs), n_functions
    paths = [
        LinearPath(
            np.zeros((n, *shape)), np.zeros(shape, int), np.zeros(shape), np.empty(shape, "U12")
        )
        for n in lengths
    ]
    limits = options.tol, math.inf if options.max_iter < 0 else options.max_iter
    executor = choose_executor(1) if len(groups) > 1 else Executor(1)
    with single_threaded_blas():
        if executor.is_remote:
            shared = executor.share(job)
            tasks = [(shared, group, limits) for group in groups]
            results = executor.map(_solve_remotely, tasks, options.deadline)
            for group, found in zip(groups, results, strict=True):
                _record(paths, folds, group, found)
        else:

            def solve(deadline: Deadline, group: list[tuple[int, int]]) -> None:
                _record(paths, folds, group, job.solve(group, Limits(*limits, deadline)))

            threads = Executor(options.n_jobs if rows.size > _SMALL_FIT else 1)
            threads.map(solve, [(group,) for group in groups], options.deadline)
    return paths


def _solve_remotely(
    deadline: Deadline, job: _Job, group: list[tuple[int, int]], limits: tuple[float, float]
) -> list[Found]:
    results = job.solve(group, Limits(*limits, deadline))
    return [found._replace(values=found.values.copy()) for found in results]


def _record(
    paths: list[LinearPath],
    folds: Sequence[LinearFold],
    group: list[tuple[int, int]],
    results: Iterable[Found],
) -> None:
    for point, first, solutions, values in results:
        members = group[first : first + len(solutions)]
        # One function among many is written with a stride, so its zeros are better skipped.
        is_scattered = len(members) == 1 < paths[0].values.shape[2]
        for (function, fold), solution, column in zip(members, solutions, values.T, strict=True):
            path = paths[fold]
            path.n_iter[point, function] = solution.n_iter
            path.gap[point, function] = solution.gap
            path.stop[point, function] = solution.stop
            if (test := folds[fold].test) is not None:
                path.values[:, point, function] = column[test]
            elif is_scattered:
                used = (column != 0).nonzero()[0]
                path.values[used, point, function] = column[used]
        if test is None and not is_scattered:
            path.values[:, point, members[0][0] : function + 1] = values


def linear_expansion(coef: Matrix, intercept: Vector) -> KernelExpansion:
    """Return the functions `X @ coef.T + intercept`, which need no support vectors."""
    n_functions, n_columns = coef.shape
    centers, weights = np.empty((0, n_columns)), np.empty((0, n_functions))
    return KernelExpansion(Kernel("linear", 0.0), centers, weights, intercept, coef)


def _fit(
    X: Matrix,
    y: NDArray[Any],
    n_classes: int | None,
    fold: LinearFold,
    formulation: LinearFormulation,
    options: SolverOptions,
) -> tuple[KernelExpansion, FitReport]:
    (path,) = linear_paths(X, y, n_classes, [fold], [formulation.C], formulation, options)
    W = path.values[:, 0]
    report = FitReport(path.n_iter[0], path.gap[0], path.stop[0], np.empty(0, int), np.empty(0))
    return linear_expansion(W[:-1].T, formulation.bias * W[-1]), report


def fit_linear_regressor(
    X: Matrix, y: Vector, weights: Vector, formulation: LinearFormulation, options: SolverOptions
) -> KernelModel:
    """Fit linear epsilon-SVR."""
    expansion, report = _fit(X, y, None, LinearFold(weights), formulation, options)
    return KernelModel("regression", expansion, report=report)


def fit_linear_classifier(
    data: LabeledRows,
    formulation: LinearFormulation,
    options: SolverOptions,
    *,
    calibration_seed: int | None = None,
) -> KernelModel:
    """Fit a score for each class, or one for two classes.

    With a `calibration_seed`, probabilities are fitted on folds that it seeds, as in
    `fit_classifier`.
    """
    X, codes, classes, weights, class_weights = data
    whole = LinearFold(weights, class_weights)
    expansion, report = _fit(X, codes, len(classes), whole, formulation, options)
    if calibration_seed is None:
        return KernelModel("scores", expansion, classes, report=report)

    numbers = calibration_folds(ClassPairs(codes, len(classes)), data, calibration_seed)
    folds = []
    for number in range(N_FOLDS):
        # Each class keeps its total weight, so that the scores keep their scale.
        kept = weights * (numbers != number)
        totals, left = (np.bincount(codes + 1, each) for each in (weights, kept))
        kept *= (totals / np.where(left > 0, left, 1))[codes + 1]
        folds.append(LinearFold(kept, class_weights, np.flatnonzero(numbers == number)))
    loose = options._replace(tol=max(options.tol, HELD_OUT_TOL))
    paths = linear_paths(X, codes, len(classes), folds, [formulation.C], formulation, loose)
    # The full fit's scores stand for rows that cannot be held out, and for folds that ran late.
    scores = expansion.values(X, n_jobs=options.n_jobs)
    for fold, path in zip(folds, paths, strict=True):
        if (path.stop == "max_time").any():
            report.stop[:] = "max_time"
        else:
            scores[fold.test] = path.values[:, 0]
    kept = codes >= 0
    calibration = fit_score_calibration(scores[kept], codes[kept], weights[kept])
    costs = class_weights if np.ptp(class_weights) else None
    rule = DecisionRule(by_probability=True, costs=costs)
    return KernelModel("scores", expansion, classes, calibration, rule, report=report)
