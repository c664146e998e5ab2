"""A start for a large problem, from the solution on a sample of its rows.

From nothing, a solver moves each multiplier several times, and each move costs a kernel row. The
sample's decision values tell which rows are clearly at one bound or the other. Those are put there
and left dormant, so that only the rows in doubt pay for the solver's wandering.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Vector
from svmith.solvers.problems import DualProblem, DualSolution

_STRIDE = 6  # one variable in so many is kept
_FEWEST = 200  # variables that are kept of either sign


class Guess(NamedTuple):
    start: Vector
    dormant: NDArray[np.bool_]


def _groups(problem: DualProblem) -> list[slice]:
    return [slice(problem.split), slice(problem.split, None)][: 2 if problem.split else 1]


def _total(problem: DualProblem, group: slice) -> float:
    return 0.0 if problem.start is None else float(problem.start[group].sum())


def _pour(coef: Vector, problem: DualProblem, order: NDArray[np.intp], amount: float) -> bool:
    """Add `amount` to the sum of `coef`, moving the variables to their bounds in `order`."""
    bound = (problem.high if amount > 0 else problem.low)[order]
    room = np.abs(bound - coef[order])
    left = abs(amount) - (room.cumsum() - room)
    coef[order] = np.where(left >= room, bound, coef[order] + np.copysign(left.clip(0), amount))
    return bool(room.sum() >= abs(amount) * (1 - 1e-12))


def thinned(problem: DualProblem) -> DualProblem:
    """The problem with most variables held at 0, and the others' bounds grown to make up."""
    factors, span = np.zeros(len(problem.rows)), problem.high - problem.low
    for side in (problem.high > 0, problem.low < 0):
        members = np.flatnonzero(side)
        sample = members[:: max(1, min(_STRIDE, len(members) // _FEWEST))]
        factors[sample] = span[members].sum() / (span[sample].sum() or 1.0)
    thin = problem._replace(low=problem.low * factors, high=problem.high * factors)
    if problem.start is None:
        return thin
    start, numbers = np.zeros(len(factors)), np.arange(len(factors))
    for group in _groups(problem):
        _pour(start, thin, numbers[group], _total(problem, group))
    return thin._replace(start=start)


def guess(problem: DualProblem, coarse: DualSolution) -> Guess | None:
    """A feasible start, given the solution of `thinned(problem)`; None if there is no good one."""
    excess, numbers = coarse.gradient.copy(), np.arange(len(problem.rows))
    for group, level in zip(_groups(problem), coarse.levels, strict=False):
        excess[group] -= level
    doubt = np.where(problem.high > problem.low, np.abs(excess), np.inf)
    count = min(len(doubt) - 1, _STRIDE * int(np.count_nonzero(coarse.coef)) + 256)
    dormant = doubt > np.partition(doubt, count)[count]
    start = np.where(excess > 0, problem.high, problem.low) * dormant
    for group in _groups(problem):
        band, amount = numbers[group][~dormant[group]], _total(problem, group) - start[group].sum()
        order = band[np.argsort(-np.sign(amount) * excess[band], kind="stable")]
        if not _pour(start, problem, order, amount):
            return None
    return Guess(start, dormant)
