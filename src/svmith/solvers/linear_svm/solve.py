"""The one way to solve linear problems: which method runs, and when the next takes over.

Coordinate descent is the fastest where rows are nearly orthogonal, as in text. It may run for as
long as Newton's method is expected to take, and that method finishes whatever is left.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Matrix
from svmith.solvers.linear_svm.coordinate import LANES, CoordinateDescent
from svmith.solvers.linear_svm.hessian import NewtonSystem, factor_cycles
from svmith.solvers.linear_svm.l1 import solve_l1
from svmith.solvers.linear_svm.newton import RowLoss, solve_newton
from svmith.solvers.linear_svm.problem import Limits, Loss, Solution
from svmith.solvers.linear_svm.rows import Rows

_FLOAT32_TOL = 1e-5  # the least gap that lanes of float32 can confirm
_NEWTON_STEPS = 10  # expected for a squared loss
_KINK_FACTOR = 5  # times as many for the others
_PASSES_PER_STEP = 10  # with conjugate gradients


class Found(NamedTuple):
    """Problems of a group, from its `first` on, at one point of a path."""

    point: int
    first: int
    solutions: list[Solution]
    values: NDArray[Any]  # for each problem a column: Zw if scores are wanted, and otherwise w

    @classmethod
    def of(cls, point: int, first: int, solution: Solution, rows: Rows, scores: bool) -> Found:
        w = np.ascontiguousarray(solution.w, np.float64)
        return cls(point, first, [solution], (rows.times(w) if scores else w)[:, None])


def descent_passes(rows: Rows, loss: Loss, C: float, lanes: int = 1) -> float:
    """Return how many passes coordinate descent may take, which is 0 if it stands no chance."""
    n_rows, width = rows.shape
    direct = (rows.gram_cycles / 5 + factor_cycles(width, rows)) / rows.pass_cycles + 1
    passes = _NEWTON_STEPS * min(direct, _PASSES_PER_STEP) * max(1, lanes / 2)
    passes *= 1 if loss.squared else _KINK_FACTOR
    # With more rows than columns, only the ridge bounds the dual's curvature from below.
    condition = 1 + 2 * C * float(np.abs(loss.costs) @ rows.norms) / n_rows
    expected = 4 * condition if n_rows > width else _NEWTON_STEPS
    return passes if expected < passes else 0.0


def group_size(rows: Rows, loss: Loss, C: float, n_problems: int, tol: float) -> int:
    """Return how many problems like this one should share their passes."""
    size = math.ceil(n_problems / math.ceil(n_problems / LANES))
    has_lanes = size > 2 and tol >= _FLOAT32_TOL and not len(loss.targets)
    return size if has_lanes and descent_passes(rows, loss, C, size) else 1


def solve_l2_path(
    rows: Rows,
    losses: Sequence[Callable[[], Loss]],
    Cs: Sequence[float],
    limits: Limits,
    seed: int,
    wants_scores: bool,
) -> Iterator[Found]:
    """Solve a group of problems with their costs times each of the rising `Cs`.

    A loss is built when it is needed. What is yielded is valid only until the next item.
    """
    loss = losses[0]()
    starts = [Solution(np.zeros(rows.shape[1]))] * len(losses)
    descent = None
    point = 0
    while point < len(Cs) and (passes := descent_passes(rows, loss, Cs[point], len(losses))):
        if descent is None:
            descent = CoordinateDescent(rows, len(losses), seed)
            costs = np.zeros_like(descent.state.b)
            scores = np.empty(len(costs) * wants_scores, costs.dtype)
        with np.errstate(over="ignore"):
            for lane, own in enumerate(losses):
                descent.lanes_of(costs)[:, lane] = (own() if lane else loss).costs * Cs[point]
        passes = min(passes, limits.max_iter / 2)
        starts = descent.solve(loss._replace(costs=costs), limits, passes, scores)
        if not all(solution.stop for solution in starts):
            break
        yield Found(point, 0, starts, descent.lanes_of(scores if wants_scores else descent.state.W))
        starts = [Solution(solution.w, gap=solution.gap) for solution in starts]
        point += 1

    for lane, solution in enumerate(starts if point < len(Cs) else []):
        loss = losses[lane]() if lane else loss
        if not solution.gap < 1:  # descent has found nothing of use
            solution = solution._replace(w=np.zeros(rows.shape[1]))
        for later in range(point, len(Cs)):
            if not solution.stop:
                scaled = loss._replace(costs=loss.costs * Cs[later])
                smoothed = RowLoss(NewtonSystem(rows, limits.deadline), scaled)
                if descent and solution.gap < 1:
                    smoothed.sharpen(descent.lanes_of(descent.state.b)[:, lane], 1.0)
                solution = solve_newton(smoothed, solution, limits)
            yield Found.of(later, lane, solution, rows, wants_scores)
            solution = Solution(solution.w)


def solve_l1_path(
    rows: Rows,
    columns: Matrix | None,
    loss: Loss,
    Cs: Sequence[float],
    limits: Limits,
    wants_scores: bool,
) -> Iterator[Found]:
    """Solve one problem with the L1 penalty, as `solve_l2_path` does."""
    w = np.zeros(rows.shape[1])
    for point, C in enumerate(Cs):
        solution = solve_l1(rows, columns, loss._replace(costs=loss.costs * C), w, limits)
        w = solution.w
        yield Found.of(point, 0, solution, rows, wants_scores)
