"""Solving nu-SVC, whose decision function is divided by its margin rho to match C-SVC's.

See Chang and Lin, "Training nu-support vector classifiers", Neural Computation 13(9), 2001.
"""

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.solvers.problem import DualSolution, nu_svc_problem
from svmith.solvers.solve import DualSolver


def solve_nu_svc(
    solver: DualSolver,
    rows: Indices,
    signs: Vector,
    weights: Vector,
    offsets: Indices,
    nu: float,
    start: Vector | None = None,
) -> DualSolution:
    """Solve pairs of classes that lie end to end, each with the rows of either class together.

    As for C-SVC, the decision values are `signs - gradient + intercept`. Only the proportions of
    each pair's `start` count, so it may hold the multipliers of a fitted model.
    """
    firsts = offsets[:-1]
    sizes = offsets[1:] - firsts
    # Small units of the weights or the kernel cancel in the model, but would hide its margin.
    units = np.minimum(1.0, np.add.reduceat(weights, firsts) / sizes)
    units *= min(1.0, max(solver.source.largest**2, 1e-12))
    problem = nu_svc_problem(rows, signs, weights / units.repeat(sizes), offsets, nu)
    if start is not None and problem.sums is not None:
        mass = np.add.reduceat(np.abs(start), firsts)
        factors = np.abs(problem.sums).sum(axis=1) / np.where(mass > 0, mass, 1.0)
        problem = problem._replace(start=start * factors.repeat(sizes))
    found = solver.solve(problem)
    tol = solver.tol
    goal = min(tol, 0.5)  # any more leaves the margin in doubt
    while True:
        first, second = found.group_intercepts[0].T
        margins = signs[firsts] * (second - first) / 2
        # The violation is divided by the margin too, so a small margin needs a tighter solve.
        rough = np.flatnonzero((found.violation[0] > goal * margins) & (found.stop[0] == "tol"))
        if len(rough) == 0 or tol < 1e-9:
            break
        tol = 0.8 * goal * max(float(np.median(margins[rough])), tol)
        finer = solver.with_tol(tol).solve(problem._replace(start=found.coef[0]).select(rough))
        in_time = np.flatnonzero(finer.stop[0] != "max_time")  # else the gradient is unfinished
        found.stop[0, rough] = "max_time"
        found.assign(rough[in_time], finer.select(in_time))
    heavier = np.copysign(1.0, np.add.reduceat(signs * weights, firsts))
    return _divided_by_margins(found, signs, margins, heavier, solver.tol)


def _divided_by_margins(
    found: DualSolution, signs: Vector, margins: Vector, heavier: Vector, tol: float
) -> DualSolution:
    """Without a margin the optimum is w = 0, and the model is the sign of the `heavier` class."""
    converged = found.stop[0] == "tol"
    null = converged & (margins <= np.maximum(found.violation[0], 1e-12))
    factors = ~null / np.where(margins > 0, margins, 1.0)
    by_variable = factors.repeat(np.diff(found.offsets))
    violation = found.violation * factors
    intercept = np.where(null, heavier, found.intercept * factors)
    return found._replace(
        coef=found.coef * by_variable,
        gradient=signs + found.gradient * by_variable,
        group_intercepts=intercept[:, :, None].repeat(2, axis=2),
        violation=violation,
        stop=np.where(converged & (violation > tol), "conditioning", found.stop),
        direction=None if found.direction is None else found.direction * factors[:, None],
    )
