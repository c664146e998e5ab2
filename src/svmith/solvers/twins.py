"""Solving for equal variables as one, which makes repeated rows cost nothing."""

from typing import NamedTuple

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.kernels.source import KernelSource
from svmith.solvers.problems import DualProblem

MERGED = 1000  # variables of one problem, from which merging can repay the search


class Twins(NamedTuple):
    """Problems with each set of equal variables merged, and the way back."""

    merged: DualProblem
    starts: Indices
    given: DualProblem
    places: Indices  # of each given variable among the merged ones
    ranks: Indices  # and among its twins

    def spread(self, coef: Vector, scale: float) -> Vector:
        """Share out merged multipliers. Twins fill up in turn, so that few are support vectors."""
        coef = coef[self.places]
        bound = scale * np.where(coef > 0, self.given.high, self.given.low)
        copies = coef / np.where(bound == 0, 1.0, bound)
        whole = copies.round()
        copies = np.where(np.abs(copies - whole) <= 1e-13 * whole, whole, copies)
        return bound * (copies - self.ranks).clip(0, 1)


def find_twins(source: KernelSource, problems: DualProblem, starts: Indices) -> Twins | None:
    """For problems that lie end to end from `starts`. None if too few of the rows repeat."""
    n = len(problems.rows)
    if n < MERGED * (len(starts) - 1) or source.originals is None:
        return None
    numbers = np.arange(n)
    groups = starts.searchsorted(numbers, "right") + (numbers >= (problems.split or n))
    keys = groups * len(source.originals) + source.originals[problems.rows]
    order, begins = keys.argsort(kind="stable"), numbers == 0
    for field in (keys, problems.linear, problems.low, problems.high):
        begins[1:] |= field[order[1:]] != field[order[:-1]]
    first = np.maximum.accumulate(numbers * begins)
    leaders, ranks = np.empty((2, n), np.intp)
    leaders[order], ranks[order] = order[first], numbers - first
    kept = np.flatnonzero(ranks == 0)
    places = ((ranks == 0).cumsum() - 1)[leaders]
    counts = np.bincount(places)
    merged = problems._replace(
        rows=problems.rows[kept],
        linear=problems.linear[kept],
        low=problems.low[kept] * counts,
        high=problems.high[kept] * counts,
        split=problems.split and int(kept.searchsorted(problems.split)),
    )
    if problems.start is not None:
        start = np.bincount(places, problems.start).clip(merged.low, merged.high)
        merged = merged._replace(start=start)
    return Twins(merged, kept.searchsorted(starts), problems, places, ranks)
