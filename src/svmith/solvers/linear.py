"""The routes for a linear kernel: SMO while it is quick, else the interior-point method."""

import math
from itertools import takewhile

import numpy as np
from scipy import sparse

from svmith.kernels import Indices, Vector
from svmith.kernels.features import Features
from svmith.kernels.source import FEW_VARIABLES
from svmith.solvers.interior import interior_cycles, solve_interior
from svmith.solvers.problems import DualProblem, DualSolution, Scales, Solutions
from svmith.solvers.resolution import noise
from svmith.solvers.routes import KernelRoutes

_HARD_MARGIN = 1e15  # stands for any larger bound in the interior-point method
_SMALL_BUDGET = 2e7  # cycles, about what the interior-point method takes on a few rows
_MOST_WEIGHTS = 10**7  # in the directions of a batch


def solve_path(routes: KernelRoutes, problem: DualProblem, scales: Scales) -> list[DualSolution]:
    features = Features(routes.runner.source, problem.rows)
    return [_uncentered(features, found) for found in _centered(routes, features, problem, scales)]


def solve_small(
    routes: KernelRoutes,
    problems: DualProblem,
    starts: Indices,
    scales: Scales,
    splits: Indices | None,
) -> Solutions | None:
    """Many small problems in one run of SMO, or None if they are not all easy."""
    source, sizes = routes.runner.source, np.diff(starts)
    n_outputs, bounds = len(scales) * len(sizes), np.maximum(problems.high, -problems.low)
    if len(sizes) == 1 or sizes.max() > FEW_VARIABLES:
        return None
    if n_outputs * len(source.layout.center) > _MOST_WEIGHTS:
        return None
    if not _expressible(routes, problems, bounds * scales[-1]):
        return None
    budget = _SMALL_BUDGET * len(scales)
    found = routes.runner.run(problems, starts, scales, routes.tol, budget, splits=splits)
    if (found.stop == "conditioning").any():
        return None
    features = Features(source, np.arange(len(source.norms)))
    ends = np.concatenate([[0], np.tile(sizes, len(scales)).cumsum()])
    entries = found.coef.ravel(), np.tile(problems.rows, len(scales)), ends
    w = features.combine(sparse.csr_array(entries, (n_outputs, features.shape[0])))
    directions = features.in_columns(w).reshape(len(scales), len(sizes), -1)
    shifts = (directions * features.center).sum(axis=2)
    return found._replace(
        gradient=found.gradient - shifts.repeat(sizes, axis=1),
        levels=found.levels - shifts[:, :, None],
        direction=directions if features.is_narrow else None,
    )


def _expressible(routes: KernelRoutes, problem: DualProblem, coef: Vector) -> bool:
    """Whether such multipliers give w well within `tol`, despite the columns' scales."""
    source = routes.runner.source
    return source.typical * noise(source, problem.rows, coef) <= 0.03 * routes.tol


def _centered(
    routes: KernelRoutes, features: Features, problem: DualProblem, scales: Scales
) -> list[DualSolution]:
    """SMO, for as long as the interior-point method would take; then that method.

    Its result is handed back to SMO, which makes the support vectors exact, unless the columns'
    scales leave w beyond what the multipliers can express in float64.
    """
    if not (problem.high.any() and problem.low.any()) and problem.start is None:  # one class
        return routes.smo(problem, scales)
    runner, budget = routes.runner, interior_cycles(features)
    if budget == math.inf:
        return routes.solve_path(problem, scales)
    n, bounds = len(problem.rows), np.maximum(problem.high, -problem.low)
    quick = n / 30 * (runner.source.cost * (n / 2 + 2000) + 1e5) < budget  # a round for 30 rows
    sound = [scale for scale in scales if quick and _expressible(routes, problem, scale * bounds)]
    tried = routes.smo(problem, sound, budget) if sound else []
    solutions = list(takewhile(lambda solution: solution.stop != "conditioning", tried))
    for scale in scales[len(solutions) :]:
        scaled = problem.scaled(scale, _HARD_MARGIN)
        found = solve_interior(features, scaled, routes.tol, runner.max_iter, runner.deadline)
        if found.stop in ("tol", "conditioning") and _expressible(routes, problem, found.coef):
            exact = routes.smo(scaled._replace(start=found.coef), max_cycles=3 * budget)[0]
            if exact.stop == "tol":
                found = exact._replace(n_iter=exact.n_iter + found.n_iter)
        if np.abs(found.coef).max() >= _HARD_MARGIN:
            found = found._replace(stop="conditioning")
        solutions.append(found)
    return solutions


def _uncentered(features: Features, solution: DualSolution) -> DualSolution:
    """A solution on centered rows, for the rows as they were given."""
    w = features.combine(solution.coef) if solution.direction is None else solution.direction
    direction = features.in_columns(w)
    shift = (direction * features.center).sum()
    return solution._replace(
        gradient=solution.gradient - shift,
        levels=solution.levels - shift,
        direction=direction if features.is_narrow else None,
    )
