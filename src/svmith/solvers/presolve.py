"""Presolve and postsolve: merging duplicate rows, and capping bounds that float64 cannot resolve.

k equal variables, with the bounds [low, high], act as one with the bounds [k low, k high] and 1/k
of the ridge.
"""

import math
from typing import NamedTuple

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.kernels.source import KernelSource
from svmith.solvers import thresholds
from svmith.solvers.problem import DualProblem, DualSolution
from svmith.solvers.verify import EPSILON, tolerable_rounding


class Duplicates(NamedTuple):
    """A batch with each set of equal variables merged, and the way back."""

    merged: DualProblem
    given: DualProblem
    places: Indices  # of each given variable among the merged ones
    ranks: Indices  # and among its duplicates

    def restore(self, found: DualSolution, path: Vector) -> DualSolution:
        """Share out the merged multipliers.

        Duplicates fill up in turn, so that few are support vectors. A ridge gives each the same.
        """
        shared = found.coef[:, self.places]
        for coef, factor in zip(shared, path, strict=True):
            bound = factor * np.where(coef > 0, self.given.high, self.given.low)
            if self.given.ridge is not None:
                coef /= np.bincount(self.places)[self.places]
                coef[:] = np.where(np.isclose(coef, bound, rtol=1e-13, atol=0), bound, coef)
                continue
            copies = coef / np.where(bound == 0, 1.0, bound)
            whole = copies.round()
            copies = np.where(np.abs(copies - whole) <= 1e-13 * whole, whole, copies)
            coef[:] = bound * (copies - self.ranks).clip(0, 1)
        gradient = found.gradient[:, self.places]
        return found._replace(offsets=self.given.offsets, coef=shared, gradient=gradient)


def merge_duplicates(source: KernelSource, problem: DualProblem) -> Duplicates | None:
    """Merge the variables of a group that are equal in all respects; None if that would not pay."""
    n = len(problem.rows)
    if n < thresholds.MERGED_PROBLEM * (len(problem.offsets) - 1) or source.originals is None:
        return None
    numbers = np.arange(n)
    keys = problem.groups * len(source.originals) + source.originals[problem.rows]
    order = keys.argsort(kind="stable")
    begins_run = numbers == 0
    for field in (keys, problem.linear, problem.low, problem.high, problem.ridge):
        if field is not None:
            begins_run[1:] |= field[order[1:]] != field[order[:-1]]
    run_starts = np.maximum.accumulate(numbers * begins_run)
    leaders, ranks = np.empty((2, n), np.intp)
    leaders[order] = order[run_starts]
    ranks[order] = numbers - run_starts
    kept = np.flatnonzero(ranks == 0)
    places = ((ranks == 0).cumsum() - 1)[leaders]
    counts = np.bincount(places)
    edges = kept.searchsorted(problem.group_offsets)
    merged = DualProblem(
        rows=problem.rows[kept],
        linear=problem.linear[kept],
        low=problem.low[kept] * counts,
        high=problem.high[kept] * counts,
        offsets=edges[::2],
        splits=None if problem.splits is None else edges[1::2] - edges[:-1:2],
        sums=problem.sums,
        start=None if problem.start is None else np.bincount(places, problem.start).astype(float),
        ridge=None if problem.ridge is None else problem.ridge[kept] / counts,
    )
    return Duplicates(merged, problem, places, ranks)


def widest_bounds(source: KernelSource, problem: DualProblem, tol: float) -> Vector:
    """Return the bounds up to which the gradient's rounding is tolerable at a typical row.

    Where none of them binds, the capped problem has the same solution. Fixed sums may need the
    whole of the bounds, so those problems are not capped.
    """
    if problem.sums is not None:
        return np.full(len(problem.rows), math.inf)
    magnitudes = np.maximum(source.magnitudes[problem.rows], 1e-8 * source.typical)
    roots = np.sqrt(problem.sizes).repeat(problem.sizes)
    return tolerable_rounding(tol) / (EPSILON * roots * source.typical * magnitudes)


def implied_bounds(problem: DualProblem) -> Vector:
    """Return bounds that the ridge keeps the optimum well within, if the kernel is semidefinite.

    With sums of 0, no multiple of the optimum is better, so b'diag(ridge)b <= linear'b. The
    Cauchy-Schwarz inequality then gives ridge[i] b[i]^2 <= sum(linear^2 / ridge).
    """
    moves = problem.low < problem.high
    if problem.ridge is None or problem.sums is not None or not problem.ridge[moves].all():
        return np.full(len(moves), math.inf)
    ridge = np.where(moves, problem.ridge, 1.0)
    numbers = problem.groups // 2
    totals = np.bincount(numbers, moves * problem.linear**2 / ridge)
    return 2 * np.sqrt(np.where(totals > 0, totals, 1.0))[numbers] / np.sqrt(ridge)


def cap_bounds(problem: DualProblem, cap: Vector | float) -> DualProblem:
    """Return the problem with no bound larger in size than `cap`."""
    return problem._replace(low=np.maximum(problem.low, -cap), high=np.minimum(problem.high, cap))
