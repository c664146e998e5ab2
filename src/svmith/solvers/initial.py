"""Initial points for SMO: zero, a given guess, or a guess from the solution on a sample.

From zero, SMO moves each multiplier several times, and each move costs a kernel row. A sample's
decision values tell which multipliers are clearly at one bound or the other. Those are put there
and screened out, so that only the variables in doubt pay for the search.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Vector
from svmith.solvers import thresholds
from svmith.solvers.problem import DualProblem, DualSolution
from svmith.solvers.smo.driver import SMO


def make_feasible(problem: DualProblem) -> DualProblem:
    """Return the problem with a feasible start, or with none if it can start at zero.

    A given start is clipped to the bounds. Its sums are then restored by the free multipliers
    first, and by those at zero last, so that few rows become support vectors.
    """
    if problem.start is None:
        if problem.sums is None:
            return problem
        zeros = np.zeros(len(problem.rows))
        return problem._replace(start=fill_to_bounds(problem, zeros, problem.sums.ravel()))
    start = np.clip(np.where(np.isnan(problem.start), 0, problem.start), problem.low, problem.high)
    missing = _missing_sums(problem, start)
    if missing.any():
        at_bound = (start == problem.low) | (start == problem.high)
        start = fill_to_bounds(problem, start, missing, np.where(start == 0, 2, at_bound))
    return problem._replace(start=start)


def with_earlier_solution(problem: DualProblem, coef: Vector) -> DualProblem:
    """Start from the solution for other bounds, such as those of another C.

    Multipliers at their bounds mostly stay there. They are known by filling the same, largest
    share of their new bounds, and all of their sign grow or shrink with them.
    """
    bounds = np.where(coef > 0, problem.high, problem.low)
    shares = coef / np.where(bounds == 0, np.inf, bounds)
    sides = problem.groups // 2 * 2 + (coef > 0)
    largest = np.zeros(2 * len(problem.sizes))
    np.maximum.at(largest, sides, shares)
    is_bounded = (shares > 0) & (shares >= largest[sides] * (1 - 1e-9))
    moves = np.bincount(sides, is_bounded, len(largest))[sides] >= thresholds.BOUNDED_TIES
    moves &= largest[sides] * thresholds.LARGEST_GROWTH >= 1
    start = coef / np.where(moves, largest[sides], 1.0)
    return problem._replace(start=np.where(moves & is_bounded, bounds, start))


def _missing_sums(problem: DualProblem, coef: Vector) -> Vector:
    """Return what each group's sum lacks, or 0 where that is only rounding."""
    groups = problem.groups
    n_groups = 2 * len(problem.sizes)
    wanted = 0.0 if problem.sums is None else problem.sums.ravel()
    missing = wanted - np.bincount(groups, coef, n_groups)
    return missing * (np.abs(missing) > 1e-12 * np.bincount(groups, np.abs(coef), n_groups))


def fill_to_bounds(
    problem: DualProblem, coef: Vector, amounts: Vector, keys: Vector | None = None
) -> Vector:
    """Add `amounts` to the groups' sums by moving variables to their bounds, one after another.

    The variables go in the order of `keys`, or else in their own.
    """
    edges = problem.group_offsets
    sizes = edges[1:] - edges[:-1]
    order = slice(None) if keys is None else np.lexsort((keys, problem.groups))
    # Each group is measured in a power of two near its amount, so that in the running sum over
    # the whole batch a heavy group does not round away a light one.
    shares, exponents = np.frexp(amounts)
    wanted = np.abs(shares).repeat(sizes)
    units = np.ldexp(np.copysign(1.0, shares), exponents).repeat(sizes)
    bounds = np.where(units > 0, problem.high, problem.low)
    with np.errstate(over="ignore"):
        room = (bounds - coef) / units
    running = np.zeros(len(coef) + 1)
    np.minimum(room, wanted)[order].cumsum(out=running[1:])
    left = np.empty(len(coef))
    left[order] = wanted - (running[:-1] - running[edges[:-1]].repeat(sizes))
    return np.where(left >= room, bounds, coef + units * np.maximum(left, 0))


def samples_of(problem: DualProblem) -> list[DualProblem]:
    """Return ever larger samples to solve on the way to the problem; none if it is small."""
    samples: list[DualProblem] = []
    while _sample_pays(problem):
        problem = _subsample(problem)
        samples.insert(0, problem)
    return samples


def _sample_pays(problem: DualProblem) -> bool:
    has_sums = problem.sums is not None
    fewest = thresholds.SAMPLED_NU_PROBLEM if has_sums else thresholds.SAMPLED_PROBLEM
    n_problems = len(problem.offsets) - 1
    if len(problem.rows) < fewest * n_problems or problem.start is not None:
        return False
    if problem.ridge is not None:  # few multipliers are at a bound
        return False
    n_rows = rarer = 0
    for first, last in pairwise(problem.offsets):
        low, high = problem.low[first:last], problem.high[first:last]
        n_rows += int(np.count_nonzero(np.bincount(problem.rows[first:last], low < high)))
        rarer += int(min(np.count_nonzero(low), np.count_nonzero(high)))
    is_even = has_sums or rarer >= thresholds.SAMPLED_RARER_SIDE * n_problems
    return is_even and n_rows >= fewest * n_problems


def _subsample(problem: DualProblem) -> DualProblem:
    """Hold most variables at 0, and widen the bounds of the others to make up for them."""
    factors = np.zeros(len(problem.rows))
    widths = problem.high - problem.low
    for first, last in pairwise(problem.offsets):
        for bounds in (problem.high, problem.low):
            side = first + np.flatnonzero(bounds[first:last])
            stride = min(thresholds.SAMPLE_STRIDE, len(side) // thresholds.SAMPLE_FEWEST)
            kept = side[:: max(1, stride)]
            factors[kept] = widths[side].sum() / (widths[kept].sum() or 1.0)
    return problem._replace(low=problem.low * factors, high=problem.high * factors)


def start_from_sample(
    problem: DualProblem, coarse: DualSolution
) -> tuple[DualProblem, NDArray[np.bool_]]:
    """Return the problem with a start from its sample's solution, and what to screen out."""
    groups = problem.groups
    excess = coarse.gradient[0] - coarse.group_intercepts[0].ravel()[groups]
    certainty = np.where(problem.low < problem.high, np.abs(excess), np.inf)
    screened_out = np.zeros(len(excess), bool)
    for first, last in pairwise(problem.offsets):
        n_support = np.count_nonzero(coarse.coef[0, first:last])
        n_in_doubt = thresholds.SAMPLE_STRIDE * n_support + 256
        if n_in_doubt < last - first:
            own = certainty[first:last]
            screened_out[first:last] = own > np.partition(own, n_in_doubt)[n_in_doubt]
    guess = np.where(excess > 0, problem.high, problem.low) * screened_out
    missing = _missing_sums(problem, guess)
    start = fill_to_bounds(problem, guess, missing, -np.sign(missing)[groups] * excess)
    return problem._replace(start=start), screened_out & (start == guess)


def reads_most_of_kernel(smo: SMO, problem: DualProblem, n_points: int) -> bool:
    """Predict whether SMO will read over half of the rows of a wide kernel that could be kept.

    The whole matrix then costs less than its rows do one by one, because half of it is a mirror.
    """
    source = smo.source
    if not source.is_wide:
        return False
    if n_points > 1 or problem.longest <= thresholds.whole_problem_size(n_points):
        return True
    fits = source.holds_all(np.float32)
    if not fits or problem.ridge is not None or len(source.norms) <= thresholds.ESTIMATED_SUPPORT:
        return fits
    problem = make_feasible(problem.select([0]))
    moves = problem.low < problem.high
    if problem.start is not None:  # a start holds about half of the rows that will be read
        return bool(4 * np.count_nonzero(problem.start) > len(np.unique(problem.rows[moves])))
    kept = np.flatnonzero(moves & (problem.rows % 7 == 0))
    rows, numbers = np.unique(problem.rows[kept], return_inverse=True)
    if len(rows) < 10:
        return True
    bounds = problem.low[kept], problem.high[kept]
    sample = DualProblem(numbers, problem.linear[kept], *bounds, np.array([0, len(kept)]))
    pilot = SMO(source.part(rows), 10 * len(kept), True, smo.deadline, smo.n_jobs)
    return bool(2 * np.count_nonzero(pilot.run(sample, thresholds.SAMPLE_TOL).coef) > len(rows))
