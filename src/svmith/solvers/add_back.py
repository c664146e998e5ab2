"""The add-back loop: solve on some rows, add those that violate KKT, and go on from there.

Rows outside the working set have multipliers of 0. Once none of them violates the KKT conditions,
the working set's solution is that of the whole problem. The set only grows, so the loop ends.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.solvers.problem import DualProblem, DualSolution
from svmith.solvers.solve import DualSolver

Solve = Callable[[Indices, Vector | None], DualSolution]
Scan = Callable[[Indices, DualSolution], Indices]


def add_back(solve: Solve, scan: Scan, members: Indices) -> tuple[Indices, DualSolution]:
    """Grow `members` until `scan` finds no violator, and return them with their solution.

    The loop knows rows only by number, so they may lie anywhere, such as in partitions.
    `solve(members, start)` solves on those rows, with `coef` in their order. `scan(members,
    solution)` returns some or all of the other rows that violate, and none only if there are none.
    """
    start = None
    steps: Any = 0
    while True:
        solution = solve(members, start)
        steps = steps + solution.n_iter
        if solution.stop[0, 0] != "tol" or not len(added := scan(members, solution)):
            return members, solution._replace(n_iter=steps)
        members = np.concatenate([members, added])
        start = np.concatenate([solution.coef[0], np.zeros(len(added))])


def violators(excess: Vector, low: Vector, high: Vector, tol: float, limit: int) -> Indices:
    """Of rows whose multipliers are 0, up to `limit` that most want to move, in their order.

    `excess` is the gradient less the solution's level: for a classifier, `sign - f(x)`.
    """
    pull = np.maximum(excess * (high > 0), -excess * (low < 0))
    # The working set's own rows lie within tol / 2 of the level, so no pair differs by over tol.
    found = np.flatnonzero(pull > tol / 2)
    return np.sort(found[np.argsort(-pull[found], kind="stable")[:limit]])


def solve_on(
    solver: DualSolver, problem: DualProblem, members: Indices, start: Vector | None = None
) -> DualSolution:
    """Solve with only `members` free. The solution covers every variable."""
    low, high, coef = np.zeros((3, len(problem.rows)))
    low[members], high[members] = problem.low[members], problem.high[members]
    coef[members] = 0.0 if start is None else start
    return solver.solve(problem._replace(low=low, high=high, start=None if start is None else coef))


def solve_from_subset(
    solver: DualSolver, problem: DualProblem, first: Indices
) -> tuple[Indices, DualSolution]:
    """`solver.solve(problem)` by way of the variables `first`, and the final working set.

    The problem must have no `start` or `splits`.
    """

    def solve(members: Indices, start: Vector | None) -> DualSolution:
        solution = solve_on(solver, problem, members, start)
        return solution._replace(coef=solution.coef[:, members])

    def scan(members: Indices, solution: DualSolution) -> Indices:
        excess = solution.gradient[0] - solution.intercept[0]
        excess[members] = 0.0
        return violators(excess, problem.low, problem.high, solver.tol, max(len(members), 1000))

    members, solution = add_back(solve, scan, first)
    coef = np.zeros((1, len(problem.rows)))
    coef[:, members] = solution.coef
    return members, solution._replace(coef=coef)
