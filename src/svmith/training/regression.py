"""Training the models with a single function: support vector regression and the one-class SVM."""

import numpy as np
from scipy import sparse

from svmith.kernels import Indices, Kernel, Matrix, Vector
from svmith.solvers.initial import with_earlier_solution
from svmith.solvers.problem import DualSolution, one_class_problem
from svmith.training.model import FitReport, KernelModel, Kind
from svmith.training.solving import Formulation, SolverOptions, make_expansion


def fit_regressor(
    X: Matrix,
    y: Vector,
    weights: Vector,
    kernel: Kernel,
    formulation: Formulation,
    options: SolverOptions,
    *,
    start: KernelModel | None = None,
) -> KernelModel:
    """Fit epsilon-SVR or nu-SVR. A row of weight 0 is left out.

    `start` is a model whose `support` numbers rows of this X. It changes only the time.
    """
    kept = np.flatnonzero(weights)
    solver, rows = options.solver_on(kernel, X, kept)
    y = y[kept]
    middle = y.max() / 2 + y.min() / 2  # an offset would only cost precision
    if not np.abs(y - middle).max() < 1e30:
        raise ValueError("y holds values too large to fit: they overflow. Scale the target.")
    problem = formulation.regression(rows, y - middle, weights[kept])
    if start is not None:
        guess = _multipliers(start, len(weights))[kept]
        problem = with_earlier_solution(problem, np.r_[np.maximum(guess, 0), np.minimum(guess, 0)])
    solution = solver.solve(problem)
    solver.release()

    intercept = solution.intercept[0] + middle
    warning = ""
    spread = np.ptp(problem.linear - solution.gradient)  # of the function on the training rows
    if spread < min(options.tol, 1e-3 * np.ptp(y)):
        warning = (
            f"The model is the constant {intercept[0]:g} (w = 0), although y varies by "
            f"{np.ptp(y):.3g}. Scale the target and the columns, or lower epsilon."
        )
    return _model("regression", kernel, X, kept, solution, intercept, warning)


def fit_one_class(
    X: Matrix,
    weights: Vector,
    kernel: Kernel,
    nu: float,
    options: SolverOptions,
    *,
    start: KernelModel | None = None,
) -> KernelModel:
    """Fit the one-class SVM. The other arguments are those of `fit_regressor`."""
    kept = np.flatnonzero(weights)
    solver, rows = options.solver_on(kernel, X, kept, shift=False)
    problem = one_class_problem(rows, weights[kept], nu)
    if start is not None:
        problem = problem._replace(start=_multipliers(start, len(weights))[kept])
    solution = solver.solve(problem)
    solver.release()

    warning = ""
    if np.abs(solution.gradient).max() <= 2 * options.tol * min(1, solution.coef.sum()):
        warning = (
            "The model is constant (w = 0): the rows surround the origin of the kernel's "
            "space, from which it must separate them. Use kernel='rbf', or do not center X."
        )
    return _model("one_class", kernel, X, kept, solution, solution.intercept[0], warning)


def _multipliers(start: KernelModel, n_rows: int) -> Vector:
    """Return the weight that a model gives to each row."""
    terms = sparse.coo_array(start.expansion.weights)
    return np.bincount(start.training_rows()[terms.row], terms.data, n_rows)[:n_rows].astype(float)


def _model(
    kind: Kind,
    kernel: Kernel,
    X: Matrix,
    kept: Indices,
    solution: DualSolution,
    intercept: Vector,
    null_warning: str,
) -> KernelModel:
    coef = solution.coef.reshape(-1, len(kept)).sum(axis=0)  # a row may have two variables
    used = coef != 0
    support = kept[used]
    direction = None if solution.direction is None else solution.direction[0]
    expansion = make_expansion(kernel, X, support, coef[used, None], intercept, direction)
    report = FitReport(
        solution.n_iter[0],
        solution.violation[0],
        solution.stop[0],
        n_support=np.array([len(support)]),
        dual_coef=coef[None, used],
        null_warning=null_warning if solution.stop[0, 0] == "tol" else "",
    )
    return KernelModel(kind, expansion, support=support, report=report)
