"""Training a one-vs-one classifier: solve each pair of classes, check it, and calibrate it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.sampling import assign_folds
from svmith.kernels import Indices, Kernel, Matrix, Vector
from svmith.runtime.deadline import Deadline
from svmith.runtime.executor import Executor, choose_executor
from svmith.runtime.threads import thread_count
from svmith.solvers.initial import with_earlier_solution
from svmith.solvers.nu_svc import solve_nu_svc
from svmith.solvers.problem import DualSolution
from svmith.solvers.solve import DualSolver
from svmith.solvers.thresholds import LARGE_PROBLEM
from svmith.training import null_pairs
from svmith.training.calibration import fit_calibration
from svmith.training.held_out import N_FOLDS, held_out_values
from svmith.training.model import DecisionRule, FitReport, KernelModel
from svmith.training.pairs import ClassPairs, PairBatch, pair_classes, to_dual_coef
from svmith.training.solving import Formulation, Functions, SolverOptions, make_expansion

PairSolver = Callable[[DualSolver, PairBatch], DualSolution]


class LabeledRows(NamedTuple):
    """Training rows with their classes. Every class has some weight."""

    X: Matrix
    codes: Indices  # each row's position in `classes`, or -1 to leave it out
    classes: NDArray[Any]
    weights: Vector  # the sample weights
    class_weights: Vector


class _Task(NamedTuple):
    """What the batches of one fit share. A cluster's workers get a copy."""

    data: LabeledRows
    weights: Vector  # each row's weight times its class's
    pairs: ClassPairs
    kernel: Kernel
    formulation: Formulation
    start: Vector | None  # rows x (classes - 1)
    folds: Indices | None  # of each row, if held-out values are wanted
    solve: PairSolver | None


class _BatchFit(NamedTuple):
    functions: Functions
    lowest: Vector  # of each pair's decision values on its own rows
    highest: Vector
    null: dict[int, Any]  # the proof for each pair whose optimum is w = 0
    margins: tuple[Indices, Indices, Vector] | None  # held out: the rows, their rivals, the values


def fit_classifier(
    data: LabeledRows,
    kernel: Kernel,
    formulation: Formulation,
    options: SolverOptions,
    *,
    start: KernelModel | None = None,
    calibration_seed: int | None = None,
    calibration_weights: Vector | None = None,
    solve: PairSolver | None = None,
) -> KernelModel:
    """Fit C-SVC or nu-SVC to each pair of classes.

    Parameters
    ----------
    start : KernelModel, optional
        A model of the same classes, whose `support` numbers rows of this X. It changes only the
        time that the fit takes.
    calibration_seed : int, optional
        If given, probabilities are fitted on folds that this seeds. They estimate the true rates,
        and the model predicts the class with the largest probability times its class weight.
    calibration_weights : ndarray, optional
        How much each row counts in those rates, if not by its sample weight.
    solve : callable, optional
        Solves a batch of C-SVC pairs in place of the solver's own method, as pruning does.
    """
    n_classes = len(data.classes)
    pairs = ClassPairs(data.codes, n_classes)
    if formulation.nu is not None:
        _require_feasible(data, formulation.nu)
    folds = None if calibration_seed is None else calibration_folds(pairs, data, calibration_seed)
    guess = None if start is None else _multipliers(start, data.codes)
    weights = data.weights * data.class_weights[data.codes]
    task = _Task(data, weights, pairs, kernel, formulation, guess, folds, solve)
    fits = _fit_batches(task, options)

    functions = Functions.join([fit.functions for fit in fits])
    support, terms = functions.terms.on_support()
    codes = pairs.codes[support]
    support = pairs.order[support]
    dual_coef = to_dual_coef(terms, codes, n_classes)
    warning = ""
    if null := {pair: proof for fit in fits for pair, proof in fit.null.items()}:
        # The multipliers of a null pair cancel, and this makes them do so exactly.
        terms.weights[np.isin(terms.functions, list(null))] = 0
        proofs = list(null.values())
        warning = null_pairs.null_message(
            proofs, data.classes, data.class_weights, options.deadline
        )
    elif set(functions.stop.tolist()) == {"tol"}:
        lowest = np.concatenate([fit.lowest for fit in fits])
        highest = np.concatenate([fit.highest for fit in fits])
        warning = null_pairs.constant_message(lowest, highest, data.classes, formulation.nu)

    calibration = None
    rule = DecisionRule()
    if folds is not None:
        margins = np.full((len(data.codes), n_classes - 1), np.nan)
        for rows, rivals, values in (fit.margins for fit in fits if fit.margins):
            margins[rows, rivals] = values
        rates = data.weights if calibration_weights is None else calibration_weights
        costs = data.class_weights if np.ptp(data.class_weights) else None
        calibration = fit_calibration(margins, data.codes, rates)
        rule = DecisionRule(by_probability=True, costs=costs)

    coef = terms.matrix(len(support))
    expansion = make_expansion(
        kernel, data.X, support, coef, functions.intercept, functions.direction
    )
    n_support = np.bincount(codes, minlength=n_classes)
    report = FitReport(
        functions.n_iter, functions.violation, functions.stop, n_support, dual_coef, warning
    )
    return KernelModel(
        "pairs", expansion, data.classes, calibration, rule, support=support, report=report
    )


def _fit_batches(task: _Task, options: SolverOptions) -> list[_BatchFit]:
    """Fit all pairs, on threads that share one kernel cache or on a cluster."""
    batches = task.pairs.batches(LARGE_PROBLEM)
    if len(batches) == 1:
        solver, rows = options.solver_on(task.kernel, task.data.X, task.pairs.order)
        fit = _fit_batch(solver.deadline, task, solver, rows, batches[0])
        solver.release()
        return [fit]
    sizes = [int(task.pairs.sizes[batch.start]) for batch in batches]
    # A pair solver of the caller's may record what it does, so it stays in this process.
    if not task.solve and (executor := choose_executor(1)).is_remote:
        shared = executor.share(task), options._replace(n_jobs=executor.task_jobs, deadline=None)
        jobs = [(*shared, batch) for batch in batches]
        return executor.map(_fit_batch_remotely, jobs, options.deadline, costs=sizes)

    solver, rows = options.solver_on(task.kernel, task.data.X, task.pairs.order)
    # A few large pairs go one at a time, with all threads on each. Other batches get one thread.
    in_turn = [at for at, size in enumerate(sizes) if size >= LARGE_PROBLEM]
    if len(in_turn) >= 2 * thread_count(options.n_jobs):
        in_turn = []
    fits = {at: _fit_batch(solver.deadline, task, solver, rows, batches[at]) for at in in_turn}
    if others := [at for at in range(len(batches)) if at not in fits]:
        tasks = [(task, solver, rows, batches[at]) for at in others]
        costs = [sizes[at] for at in others]
        done = Executor(options.n_jobs).map(_fit_batch, tasks, solver.deadline, costs=costs)
        fits.update(zip(others, done, strict=True))
    solver.release()
    return [fits[at] for at in range(len(batches))]


def _fit_batch_remotely(
    deadline: Deadline, task: _Task, options: SolverOptions, span: slice
) -> _BatchFit:
    options = options._replace(deadline=deadline)
    solver, rows = options.solver_on(task.kernel, task.data.X, task.pairs.order)
    return _fit_batch(deadline, task, solver, rows, span)


def _fit_batch(
    deadline: Deadline, task: _Task, solver: DualSolver, rows: Indices, span: slice
) -> _BatchFit:
    """Fit the pairs of `span`. `rows` has the solver's number for each row in `pairs.order`."""
    data = task.data
    pairs = task.pairs
    formulation = task.formulation
    places, signs, offsets = pairs.variables(span)
    numbers = pairs.order[places]
    weights = task.weights[numbers]
    batch = PairBatch(rows[places], numbers, signs, weights, offsets)
    start = None if task.start is None else task.start[numbers, pairs.rival_columns(span, places)]

    if task.solve:
        solution = task.solve(solver, batch)
    elif formulation.nu is None:
        problem = formulation.classification(batch.rows, signs, weights, offsets)
        solution = solver.solve(problem if start is None else with_earlier_solution(problem, start))
    else:
        solution = solve_nu_svc(solver, batch.rows, signs, weights, offsets, formulation.nu, start)

    values = batch.decision_values(solution)
    lowest = np.minimum.reduceat(values, offsets[:-1])
    highest = np.maximum.reduceat(values, offsets[:-1])
    null = {}
    if formulation.nu is None and not formulation.squared and math.isfinite(formulation.C):
        for at in null_pairs.suspects(solution, signs, highest - lowest, solver.tol):
            pair = span.start + at
            labels = data.classes[[pairs.negative[pair], pairs.positive[pair]]].tolist()
            one = batch.pair(at)
            proof = null_pairs.prove_null(data.X, task.kernel, one, formulation.C, labels, deadline)
            if proof:
                null[pair] = proof
                null_pairs.make_exact(solution, at, one, proof)

    margins = None
    if task.folds is not None:
        folds = task.folds[numbers]
        values = held_out_values(solver, batch, solution, formulation, folds, task.solve)
        margins = numbers, pairs.rival_columns(span, places), signs * values
    return _BatchFit(Functions.of(solution, places), lowest, highest, null, margins)


def _require_feasible(data: LabeledRows, nu: float) -> None:
    totals = np.bincount(data.codes + 1, data.weights)[1:] * data.class_weights
    light, heavy = totals.argmin(), totals.argmax()
    limit = 2 * totals[light] / (totals[light] + totals[heavy])
    if nu > limit * (1 + 1e-12):
        labels = data.classes.tolist()
        raise ValueError(
            f"nu={nu} is infeasible: class {labels[light]!r} weighs {totals[light]:g} "
            f"against {totals[heavy]:g} for class {labels[heavy]!r}. Set nu to at most "
            f"{np.floor(limit * 1e6) / 1e6:g}, or use class_weight='balanced'."
        )


def calibration_folds(pairs: ClassPairs, data: LabeledRows, seed: int) -> Indices:
    """Return a stratified fold for each row, or -1 for the only row of its class."""
    sizes = np.bincount(pairs.codes)[pairs.codes]
    by_class = assign_folds(pairs.codes, N_FOLDS, seed=seed)
    # Classes of two rows share their two folds. Otherwise a held-out row's class would have one
    # row left against a rival's two, and lose more often than in the full fit.
    by_class[sizes == 2] = np.arange(np.count_nonzero(sizes == 2)) % 2
    by_class[sizes == 1] = -1
    folds = np.full(len(data.codes), -1)
    folds[pairs.order] = by_class
    return folds


def _multipliers(start: KernelModel, codes: Indices) -> Vector:
    """Return the weight that a model gives to each row against each other class."""
    n_classes = len(start.classes)
    terms = sparse.coo_array(start.expansion.weights)
    rows = start.training_rows()[terms.row]
    positive, negative = (side[terms.col] for side in pair_classes(n_classes))
    own = np.where(terms.data > 0, positive, negative)
    other = positive + negative - own
    valid = own == np.append(codes, -1)[np.minimum(rows, len(codes))]  # the row may have changed
    multipliers = np.zeros((len(codes), n_classes - 1))
    multipliers[rows[valid], (other - (other > own))[valid]] = terms.data[valid]
    return multipliers
