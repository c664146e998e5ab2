"""Constraint generation: solve on some rows, add those that violate KKT, and solve again.

Rows outside the working set have multipliers of 0. Once none of them violates the KKT conditions,
the working set's solution is that of the whole problem. The set only grows, so the loop ends.
"""

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.solvers.problem import DualProblem, DualSolution
from svmith.solvers.solve import DualSolver


def violators(pull: Vector, tol: float, limit: int) -> Indices:
    """Of rows whose multipliers are 0, return up to `limit` that violate KKT most, in their order.

    `pull` is the objective's slope as a multiplier leaves 0. For a classifier it is 1 - y f(x).
    """
    # The working set's own rows lie within tol / 2 of the intercept, so no two differ by over tol.
    found = np.flatnonzero(pull > tol / 2)
    return np.sort(found[np.argsort(-pull[found], kind="stable")[:limit]])


def solve_on(solver: DualSolver, problem: DualProblem, members: Indices) -> DualSolution:
    """Solve a single problem with only `members` free. The solution covers every variable."""
    low, high = np.zeros((2, len(problem.rows)))
    low[members] = problem.low[members]
    high[members] = problem.high[members]
    return solver.solve(problem._replace(low=low, high=high))


def solve_from_subset(
    solver: DualSolver, problem: DualProblem, members: Indices
) -> tuple[Indices, DualSolution]:
    """Solve a single C-SVC or epsilon-SVR problem, with `members` as the first working set.

    Returns the final working set and the solution.
    """
    n_iter = np.zeros((1, 1), np.intp)
    while True:
        solution = solve_on(solver, problem, members)
        n_iter += solution.n_iter
        excess = solution.gradient[0] - solution.intercept[0]
        pull = np.maximum(excess * (problem.high > 0), -excess * (problem.low < 0))
        pull[members] = 0.0
        added = violators(pull, solver.tol, max(len(members), 1000))
        if solution.stop[0, 0] != "tol" or len(added) == 0:
            return members, solution._replace(n_iter=n_iter)
        members = np.concatenate([members, added])
        problem = problem._replace(start=solution.coef[0])
