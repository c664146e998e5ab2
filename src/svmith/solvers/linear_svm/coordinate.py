"""Dual coordinate descent, for up to eight problems on the same rows at once.

Each step maximizes the dual of `problem.py` in one multiplier and keeps w = Z'b, as in Hsieh,
Chang, Lin, Keerthi and Sundararajan, "A dual coordinate descent method for large-scale linear
SVM", ICML 2008. Problems lie in the lanes of a vector, so that classes and folds share each pass.

The bias is common to all rows, and would shorten every step. So a step counts only a small part of
its curvature, and the method of multipliers makes up for the rest after each pass.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices, Vector
from svmith.runtime import inner, jit
from svmith.runtime.simd import (
    accumulate,
    aligned_empty,
    item,
    largest,
    load_lanes,
    maximum,
    prefetch,
    store,
    where_greater,
    zero_lanes,
)
from svmith.solvers.linear_svm.problem import Limits, Loss, Solution, relative_gap
from svmith.solvers.linear_svm.rows import ONE_LANE, Entries, Rows, add_row, row_product

LANES = 8

_ENTRIES_PER_CALL = 2**24  # after which Python looks at Ctrl-C and the deadline
_UNBOUNDED = 1e30
_TINY = 1e-30
_FLOAT32_ERROR = 3e-7  # of a score near 1
_BIAS_PART = 0.03  # of the mean squared norm
_SLACK = 0.3  # of the largest violation


class State(NamedTuple):
    """The arrays that the steps change. Each row, or column, has its lanes side by side."""

    b: NDArray[Any]
    W: NDArray[Any]  # X'b
    intercept: NDArray[Any]
    sums: Vector  # for each lane, in the order below
    order: Indices  # the rows that shrinking has left come first
    random: NDArray[np.uint64]


_MULTIPLIERS, _DUAL, _GAP, _PRIMAL = range(4)


class Steps(NamedTuple):
    """How long the steps are."""

    norms: Vector
    bias_curvature: float  # the part of bias**2 that a step counts
    bias_share: float  # that part over bias**2
    length: float  # in units of the exact step; 0 only measures the gap


def new_state(n_rows: int, n_columns: int, lanes: int, seed: int) -> State:
    """Return the state at b = 0. Several lanes work in float32."""
    dtype = np.float64 if lanes == 1 else np.float32
    b, W, intercept = (aligned_empty(size * lanes, dtype) for size in (n_rows, n_columns, 1))
    b[:] = W[:] = intercept[:] = 0
    random = np.array([seed], np.uint64)
    return State(b, W, intercept, np.zeros((4, lanes)), np.arange(n_rows), random)


@inner
def shuffle(order: Indices, count: int, random: NDArray[np.uint64]) -> None:
    """Shuffle the first `count` items, with Knuth's linear congruential generator."""
    bits = random[0]
    for at in range(count - 1, 0, -1):
        bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = np.intp((bits >> np.uint64(32)) * np.uint64(at + 1) >> np.uint64(32))
        order[at], order[other] = order[other], order[at]
    random[0] = bits


@inner
def _size(x: Any) -> Any:
    return maximum(x, 0 - x)


@inner
def _project(x: Any, threshold: Any, low: Any, high: Any) -> Any:
    """Move x toward 0 by `threshold`, and then into its bounds."""
    x = maximum(x - threshold, 0) - maximum(0 - x - threshold, 0)
    return where_greater(x, high, high, maximum(x, low))


@inner
def _sweep(
    entries: Entries,
    loss: Loss,
    steps: Steps,
    state: State,
    count: int,
    slack: float,
    scores: NDArray[Any],
    width: Any,
) -> tuple[int, float]:
    """Step once in each of the first `count` rows of the order.

    Returns how many rows stay, and the largest KKT violation. A row is set aside if its
    multipliers would not move even were its residual off by `slack`.
    """
    b, W, _, sums, order, _ = state
    lanes = len(width)
    epsilon = loss.epsilon
    reach = _UNBOUNDED if loss.squared else 1.0
    intercept = load_lanes(state.intercept, 0, width)
    zero = zero_lanes(W, width)
    violation = zero
    kept = 0
    for at in range(count):
        row = item(order, at)
        if at + 8 < count:  # the order is random, so the processor cannot fetch ahead by itself
            later = item(order, at + 8)
            prefetch(entries.starts, later)
            prefetch(steps.norms, later)
            prefetch(loss.costs, later * lanes)
            prefetch(b, later * lanes)
            later = item(order, at + 3)
            start = item(entries.starts, later)
            for entry in range(start, min(item(entries.starts, later + 1) + 15, start + 128), 16):
                prefetch(entries.values, entry)
                prefetch(entries.values, entry + 8)
                prefetch(entries.columns, entry)
        signed = load_lanes(loss.costs, row * lanes, width)
        cost = _size(signed)
        old = load_lanes(b, row * lanes, width)
        score = row_product(entries, row, W, width) + intercept
        if len(loss.targets):
            residual = item(loss.targets, row) - score
            excess = maximum(_size(residual) - epsilon, 0)
            high = cost * reach
            low = 0 - high
        else:
            target = where_greater(signed, 0, 1, -1)
            residual = target - score
            excess = maximum(target * residual, 0)
            high = maximum(signed, 0) * reach
            low = where_greater(signed, 0, 0, signed) * reach
        ridge = 0.5 / maximum(cost, _TINY) if loss.squared else zero
        paid = cost * excess * excess if loss.squared else cost * excess
        gap = paid + epsilon * _size(old) - old * (residual - 0.5 * ridge * old)
        accumulate(sums, _GAP * lanes, gap)

        curvature = ridge + (item(steps.norms, row) + steps.bias_curvature + _TINY)
        inverse = 1 / curvature
        gradient = residual - ridge * old
        aim = old + gradient * inverse
        above = _project(aim + slack * inverse, epsilon * inverse, low, high)
        below = _project(aim - slack * inverse, epsilon * inverse, low, high)
        if largest(_size(above - old) + _size(below - old)) > 0:
            order[at] = order[kept]
            order[kept] = row
            kept += 1
        if steps.length == 0:
            accumulate(sums, _PRIMAL * lanes, paid + 0.5 * old * (score - intercept))
            if len(scores):
                store(scores, row * lanes, score)
            continue

        inverse = inverse * steps.length
        new = _project(old + gradient * inverse, epsilon * inverse, low, high)
        change = new - old
        if largest(_size(change)) > 0:
            store(b, row * lanes, new)
            add_row(entries, row, change, W, width)
            intercept = intercept + steps.bias_curvature * change
            violation = maximum(violation, _size(change) * curvature)
            gain = change * (gradient - 0.5 * curvature * change)
            accumulate(sums, _DUAL * lanes, gain - epsilon * (_size(new) - _size(old)))
            accumulate(sums, _MULTIPLIERS * lanes, change)
    store(state.intercept, 0, intercept)
    return kept, largest(violation)


@jit(allocates=False)
def descend(
    entries: Entries,
    loss: Loss,
    steps: Steps,
    state: State,
    count: int,
    slack: float,
    goals: tuple[float, float, int],
    scores: NDArray[Any],
    width: Any,
) -> tuple[int, float, int, bool]:
    """Sweep until one of the `goals` is met: a relative gap, a violation, a number of row visits.

    The gap is only an estimate, from the rows as they were visited. Returns the next `count` and
    `slack`, the visits, and whether the gap or the violation was met.
    """
    sums = state.sums
    visits = 0
    before = np.inf
    while True:
        if steps.length:
            shuffle(state.order, count, state.random)
        for lane in range(len(width)):
            sums[_GAP, lane] = sums[_PRIMAL, lane] = 0.0
            if steps.length:  # at the optimum, the intercept is bias**2 * sum(b)
                state.intercept[lane] *= 1 - steps.bias_share
                state.intercept[lane] += steps.bias_curvature * sums[_MULTIPLIERS, lane]
        visits += count + 1
        count, violation = _sweep(entries, loss, steps, state, count, slack, scores, width)
        slack = _SLACK * violation
        gap = 0.0
        for lane in range(len(width)):
            gap = max(gap, sums[_GAP, lane] / max(sums[_DUAL, lane], _TINY))
        # The estimate lags by about half a sweep.
        expected = gap * math.sqrt(min(1.0, gap / before)) if before < np.inf else gap
        before = gap
        is_met = expected <= goals[0] or violation <= goals[1]
        if is_met or visits >= goals[2]:
            return count, slack, visits, is_met


class CoordinateDescent:
    """Solves a group of problems, and then again from there for other costs."""

    def __init__(self, rows: Rows, n_problems: int, seed: int) -> None:
        self.rows = rows
        self.n_problems = n_problems
        self.width = ONE_LANE if n_problems == 1 else ONE_LANE * LANES
        self.state = new_state(*rows.shape, len(self.width), seed)

    def lanes_of(self, flat: NDArray[Any]) -> NDArray[Any]:
        """Return a view with a column for each problem."""
        return flat.reshape(-1, len(self.width))[:, : self.n_problems]

    @np.errstate(all="ignore")
    def solve(
        self, loss: Loss, limits: Limits, most_passes: float, scores: NDArray[Any]
    ) -> list[Solution]:
        """Return views of the solutions, which are unfinished if `most_passes` were too few.

        `loss.costs` has the shape and type of `state.b`. So has `scores`, which receives Zw, unless
        it is empty.
        """
        rows, state = self.rows, self.state
        n_rows = rows.shape[0]
        # Enough of the bias must count for the rows that move to pin the intercept down.
        part = min(rows.bias**2, float(rows.norms.mean()) * (_BIAS_PART + 50 / n_rows) or math.inf)
        steps = Steps(rows.norms, part, part / (rows.bias**2 or 1), 1.0)
        per_call = max(_ENTRIES_PER_CALL * n_rows // rows.size, 1)
        most_visits = min(most_passes, limits.max_iter) * n_rows
        count = n_rows
        slack = _UNBOUNDED
        goal = limits.tol
        visits = checked = 0
        while True:
            is_due = True
            if visits < most_visits:
                allowed = min(per_call, most_visits - visits, max(visits, 10 * n_rows))
                goals = goal, 0.0, int(allowed)
                count, slack, made, is_met = descend(
                    rows.entries, loss, steps, state, count, slack, goals, scores, self.width
                )
                visits += made
                estimate = (state.sums[_GAP] / state.sums[_DUAL])[: self.n_problems].max()
                # Rows that were set aside wrongly must come back before long.
                is_due = is_met or visits >= min(most_visits, 2 * checked + 10 * n_rows)
                is_due |= limits.deadline(float(estimate))
            if not is_due:
                continue
            count, gaps = self._measure(loss, steps, slack, scores)
            checked = visits
            n_iter = int(min(-(-visits // n_rows), limits.max_iter))
            if limits.stop(max(gaps), n_iter) or visits >= most_visits or max(gaps) == np.inf:
                break
            goal = limits.tol / 2
        W = self.lanes_of(state.W)
        W[-1] = state.intercept[: self.n_problems] / (rows.bias or 1)
        return [
            Solution(w, n_iter, gap, limits.stop(gap, n_iter))
            for w, gap in zip(W.T, gaps, strict=True)
        ]

    def _measure(
        self, loss: Loss, steps: Steps, slack: float, scores: NDArray[Any]
    ) -> tuple[int, list[float]]:
        """Visit all rows without a step. Return how many stay, and each problem's true gap."""
        rows, state = self.rows, self.state
        state.order[:] = np.arange(rows.shape[0])
        still = steps._replace(length=0.0)
        one_sweep = 0.0, 0.0, 0
        count, *_ = descend(
            rows.entries, loss, still, state, rows.shape[0], slack, one_sweep, scores, self.width
        )
        sums = state.sums
        weight = state.intercept.astype(float) / (rows.bias or 1)
        objectives = sums[_PRIMAL] + weight**2 / 2
        gaps = sums[_GAP] + (weight - rows.bias * sums[_MULTIPLIERS]) ** 2 / 2
        sums[_DUAL] = objectives - gaps
        if len(self.width) > 1 and not loss.squared:  # a score's rounding may hide its row's loss
            hidden = np.abs(loss.costs, where=state.b != 0, out=np.zeros_like(state.b))
            gaps += _FLOAT32_ERROR * hidden.reshape(-1, LANES).sum(axis=0)
        return count, [relative_gap(gaps[at], objectives[at]) for at in range(self.n_problems)]
