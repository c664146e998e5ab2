"""Solving nu-SVC, whose solution must be scaled by its own margin."""

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.solvers.dual import DualSolver
from svmith.solvers.problems import DualSolution, nu_svc_problem


def solve_nu_svc(
    solver: DualSolver, rows: Indices, signs: Vector, weights: Vector, nu: float
) -> DualSolution:
    """The solution as C-SVC would have it: its decision values are `signs - gradient + level`."""
    nu = min(nu, 1 - abs((signs * weights).sum()) / weights.sum())  # against rounding
    # Small units of the weights or the kernel cancel in the model, but would hide its margin.
    unit = min(1.0, weights.mean()) * min(1.0, max(solver.source.largest**2, 1e-12))
    problem, steps, tol = nu_svc_problem(rows, signs, weights / unit, nu), 0, solver.tol
    solution, goal = solver.solve(problem), min(tol, 0.5)  # any more leaves the margin in doubt
    while True:
        margin = signs[0] * (solution.levels[1] - solution.levels[0]) / 2
        steps += solution.n_iter
        # Decision values are divided by the margin, and so is their violation.
        if solution.violation <= goal * margin or solution.stop != "tol" or tol < 1e-9:
            break
        tol = 0.8 * goal * max(margin, tol)
        finer = solver.with_tol(tol).solve(problem._replace(start=solution.coef, is_warm=True))
        if finer.stop == "max_time":  # its gradient may be unfinished
            finer = solution._replace(stop="max_time", n_iter=finer.n_iter)
        solution = finer
    if margin <= max(solution.violation, 1e-12) and solution.stop == "tol":
        heavier = np.copysign([1.0], (signs * weights).sum())  # no margin: the optimum is w = 0
        return DualSolution(np.zeros(len(rows)), signs, heavier, steps, 0.0, "tol")
    scale = 1 / margin if margin > 0 else 1.0
    unresolved = solution.stop == "tol" and solution.violation * scale > solver.tol
    return DualSolution(
        solution.coef * scale,
        signs + solution.gradient * scale,
        solution.levels.mean(keepdims=True) * scale,
        steps,
        solution.violation * scale,
        "conditioning" if unresolved else solution.stop,
        None if solution.direction is None else solution.direction * scale,
    )
