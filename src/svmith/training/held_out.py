"""Cross-validated decision values of fitted pairs of classes, at a small part of the usual cost."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices, Vector
from svmith.solvers.problem import DualSolution
from svmith.solvers.solve import DualSolver
from svmith.training.pairs import PairBatch
from svmith.training.solving import Formulation

N_FOLDS = 3
_FOLD_TOL = 0.05  # far below the held-out values' own sampling error
_ENOUGH = 400  # held-out support vectors of a pair, after which no more folds are needed


def held_out_values(
    solver: DualSolver,
    batch: PairBatch,
    full: DualSolution,
    formulation: Formulation,
    folds: Indices,
    solve: Callable[[DualSolver, PairBatch], DualSolution] | None = None,
) -> Vector:
    """Return each variable's decision value by the fit that leaves out its fold.

    The value of the `full` fit stands where the fold is -1, or its fit does not converge. The
    folds that were not needed get NaN. `solve` is the method that gave `full`, if not the solver's.
    """
    values = batch.decision_values(full)
    solver = solver.with_tol(max(solver.tol, _FOLD_TOL * min(1.0, np.ptp(values) / 2)))
    if formulation.nu is not None:
        # Each pair's nu-SVC solution also solves C-SVC, with C at its largest multiplier.
        C = np.maximum.reduceat(np.abs(full.coef[0]) / batch.weights, batch.offsets[:-1])
        costs = np.maximum(C, 1e-12).repeat(np.diff(batch.offsets)) * batch.weights
        batch = batch._replace(weights=costs)
        formulation = Formulation(C=1.0)
    fewest = np.add.reduceat(full.coef[0] != 0, batch.offsets[:-1]).min()
    n_folds = min(N_FOLDS, -(-_ENOUGH * N_FOLDS // max(1, fewest)))

    near = np.arange(len(values)) if solve else _near_margin(batch.signs, values)
    part = batch.take(near)
    fitted = values[near]
    firsts = part.offsets[:-1]
    sizes = np.diff(part.offsets)
    for fold in range(n_folds):
        held = folds[near] == fold
        weights = _training_weights(part, held)
        if solve:
            solution = solve(solver, part._replace(weights=weights))
        else:
            problem = formulation.classification(part.rows, part.signs, weights, part.offsets)
            solution = solver.solve(problem)
        found = part.decision_values(solution)
        # At a small C the intercept is all but arbitrary. It is set to match the full fit on the
        # rows that both were trained on.
        shift = np.add.reduceat((fitted - found) * ~held, firsts) / np.add.reduceat(~held, firsts)
        held &= (solution.stop[0] == "tol").repeat(sizes)
        values[near[held]] = (found + shift.repeat(sizes))[held]
    values[folds >= n_folds] = np.nan
    return values


def _near_margin(signs: Vector, values: Vector) -> Indices:
    """Return the variables that may be support vectors in a fold.

    Leaving out any of the others changes nothing, so their values are held out as they are.
    """
    margins = signs * values
    near = np.ones(len(signs), bool)
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(signs)) + 1), len(signs)]):
        side = margins[first:last]
        count = 50 + 3 * np.count_nonzero(side <= 1 + _FOLD_TOL / 10)
        if count < len(side):
            near[first:last] = side <= np.partition(side, count)[count]
    return np.flatnonzero(near)


def _training_weights(batch: PairBatch, held: NDArray[np.bool_]) -> Vector:
    """Give `held` rows no weight. Each class keeps its total, so the values keep their scale."""
    sides = (np.diff(batch.signs, prepend=batch.signs[0]) != 0).cumsum()
    kept = batch.weights * ~held
    left = np.bincount(sides, kept)
    return kept * (np.bincount(sides, batch.weights) / np.where(left > 0, left, 1))[sides]
