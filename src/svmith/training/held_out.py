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
_FEW_VARIABLES = 400  # up to here, leaving out the rows far beyond the margin saves no time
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

    uses_all = solve or len(values) <= _FEW_VARIABLES
    near = np.arange(len(values)) if uses_all else _near_margin(batch.signs, values)
    part = batch if uses_all else batch.take(near)
    held = folds[near] == np.arange(n_folds)[:, None]  # folds x variables
    every = _in_folds(part, held)
    if solve:
        solution = solve(solver, every)
    else:
        problem = formulation.classification(every.rows, every.signs, every.weights, every.offsets)
        solution = solver.solve(problem)
    found = every.decision_values(solution).reshape(held.shape)
    # At a small C the intercept is all but arbitrary. It is set to match the full fit on the rows
    # that both were trained on.
    trained = ~held
    firsts = part.offsets[:-1]
    sizes = part.offsets[1:] - firsts
    shift = np.add.reduceat((values[near] - found) * trained, firsts, axis=1)
    found += (shift / np.add.reduceat(trained, firsts, axis=1)).repeat(sizes, axis=1)
    held &= (solution.stop == "tol").reshape(n_folds, -1).repeat(sizes, axis=1)
    values[near[held.nonzero()[1]]] = found[held]
    values[folds >= n_folds] = np.nan
    return values


def _near_margin(signs: Vector, values: Vector) -> Indices:
    """Return the variables that may be support vectors in a fold.

    Leaving out any of the others changes nothing, so their values are held out as they are.
    """
    margins = signs * values
    near = np.ones(len(signs), bool)
    for first, last in pairwise(_class_edges(signs).tolist()):
        side = margins[first:last]
        count = 50 + 3 * np.count_nonzero(side <= 1 + _FOLD_TOL / 10)
        if count < len(side):
            near[first:last] = side <= np.partition(side, count)[count]
    return np.flatnonzero(near)


def _in_folds(batch: PairBatch, held: NDArray[np.bool_]) -> PairBatch:
    """Repeat the pairs for each fold, with no weight on its `held` variables.

    Each class keeps its total weight, so that the decision values keep their scale.
    """
    n_folds, n_variables = held.shape
    edges = _class_edges(batch.signs)
    kept = batch.weights * ~held
    left = np.add.reduceat(kept, edges[:-1], axis=1)
    factors = np.add.reduceat(batch.weights, edges[:-1]) / np.where(left > 0, left, 1)
    firsts = batch.offsets[:-1] + n_variables * np.arange(n_folds)[:, None]
    return PairBatch(
        np.concatenate([batch.rows] * n_folds),
        np.concatenate([batch.numbers] * n_folds),
        np.concatenate([batch.signs] * n_folds),
        (kept * factors.repeat(edges[1:] - edges[:-1], axis=1)).ravel(),
        np.concatenate([firsts.ravel(), [held.size]]),
    )


def _class_edges(signs: Vector) -> Indices:
    """Return where each class of each pair begins, and then the end."""
    return np.concatenate([[0], (signs[1:] != signs[:-1]).nonzero()[0] + 1, [len(signs)]])
