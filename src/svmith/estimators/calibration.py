"""Held-out decision values for each pair of classes, and the sigmoids that are fitted to them."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from svmith.kernels import Indices, Vector
from svmith.solvers.problem import DualSolution
from svmith.training.probability import fit_sigmoid, sharpness

FOLD_TOL = 0.05  # far below the held-out values' own sampling error
_FOLDS = 3
_ENOUGH = 400  # held-out support vectors of a pair, after which no more folds are needed

# Solves the pairs on some of their variables, with those of a mask held out, and their starts.
SolveFold = Callable[[Indices, Any, Indices], DualSolution]


class Calibration(NamedTuple):
    """Some pairs' sigmoids, and the first fold's duels: a row's own class against another."""

    sigmoids: Vector
    rows: Indices
    log_odds: Vector
    weights: Vector


def decision_values(solutions: DualSolution, signs: Vector) -> Vector:
    lengths = solutions.offsets[1:] - solutions.offsets[:-1]
    return signs - solutions.gradient[0] + solutions.intercept[0].repeat(lengths)


def deal_folds(codes: Indices, random_state: Any) -> Indices:
    """A stratified fold for each row, given their sorted classes; -1 in a tiny class."""
    seed = 0 if random_state is None else check_random_state(random_state).randint(2**31 - 1)
    folds = np.argsort(codes + np.random.default_rng(seed).random(len(codes))) % _FOLDS
    return np.where(np.bincount(codes)[codes] >= _FOLDS, folds, -1)


def near_margin(signs: Vector, values: Vector) -> Indices:
    """The variables that may be support vectors in a fold.

    Leaving out any of the others changes nothing, so their values are held out as they are.
    """
    margins, near = signs * values, np.ones(len(signs), bool)
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(signs)) + 1), len(signs)]):
        side = margins[first:last]
        count = 50 + 3 * np.count_nonzero(side <= 1 + FOLD_TOL / 10)
        if count < len(side):
            near[first:last] = side <= np.partition(side, count)[count]
    return np.flatnonzero(near)


def fold_weights(signs: Vector, weights: Vector, held: Any) -> Vector:
    """No weight for `held` rows. Each class keeps its total, and so the values keep their scale."""
    sides, kept = (np.diff(signs, prepend=signs[0]) != 0).cumsum(), weights * ~held
    left = np.bincount(sides, kept)
    return kept * (np.bincount(sides, weights) / np.where(left > 0, left, 1))[sides]


def _anchored_sigmoid(values: Vector, signs: Vector, weights: Vector) -> tuple[float, float]:
    """The sigmoid of a pair with a class too small to hold out.

    Nothing there can show a better boundary than the SVM's, so it stays if it parts the classes.
    The larger class keeps its fitted log odds.
    """
    A, B = fit_sigmoid(values, signs, weights)
    negative, positive = values[signs < 0].mean(), values[signs > 0].mean()
    if not negative < 0 < positive:
        return A, B
    return min(A, A + B / (positive if signs.sum() > 0 else negative)), 0.0


def fit_sigmoids(
    solve: SolveFold,
    full: DualSolution,
    variables: tuple[Indices, Vector, Vector],
    folds: Indices,
    near: Indices,
) -> Calibration:
    """Each pair's sigmoid, given its variables' rows, signs and weights.

    The `full` fit's values stand where a fold cannot give any.
    """
    numbers, signs, weights = variables
    values, edges = decision_values(full, signs), near.searchsorted(full.offsets)
    fewest = np.add.reduceat(full.coef[0] != 0, full.offsets[:-1]).min()
    n_folds = min(_FOLDS, -(-_ENOUGH * _FOLDS // max(1, fewest)))
    fitted, firsts, lengths = values[near], edges[:-1], np.diff(edges)
    for fold in range(n_folds):
        held = folds[near] == fold
        solutions = solve(near, held, edges)
        # At a small C the intercept is all but arbitrary. It is set to match the full fit on the
        # rows that both were trained on.
        found = decision_values(solutions, signs[near])
        shift = np.add.reduceat((fitted - found) * ~held, firsts) / np.add.reduceat(~held, firsts)
        held &= (solutions.stop[0] == "tol").repeat(lengths)
        values[near[held]] = (found + shift.repeat(lengths))[held]
    sigmoids, used = [], np.flatnonzero(folds < n_folds)
    for first, last in pairwise(used.searchsorted(full.offsets)):
        rows = used[first:last]
        fit = fit_sigmoid if folds[rows].min() >= 0 else _anchored_sigmoid
        sigmoids.append(fit(values[rows], signs[rows], weights[rows]))
    A, B = np.repeat(sigmoids, np.diff(full.offsets), axis=0).T
    tested = np.flatnonzero(folds == 0)
    log_odds = -(signs * (A * values + B))[tested]
    return Calibration(np.array(sigmoids), numbers[tested], log_odds, weights[tested])


def join_sigmoids(parts: Sequence[Calibration]) -> Vector:
    """Pairs x (A, B). With many classes, all are sharpened alike to suit the held-out rows."""
    if not parts:
        return np.empty((0, 2))
    sigmoids, rows, log_odds, weights = map(np.concatenate, zip(*parts, strict=True))
    if len(sigmoids) == 1 or not len(rows):
        return sigmoids
    duels = np.argsort(rows, kind="stable").reshape(-1, np.count_nonzero(rows == rows[0]))
    return sigmoids * sharpness(log_odds[duels], weights[duels[:, 0]])
