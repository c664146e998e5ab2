"""Newton's method on the primal of `problem.py`, which the columns' scales hardly affect.

A squared loss is piecewise quadratic, so the method ends in a few steps (Keerthi and DeCoste, "A
modified finite Newton method for fast solution of large scale linear SVMs", JMLR 6, 2005).

The other losses have kinks. The augmented Lagrangian method smooths them: it takes the multipliers

    b = cost * project(anchor + sharpness * residual),

minimizes the function whose gradient is w - Z'b, moves the anchor to b / cost, and raises the
sharpness. See Yan and Li, "An efficient augmented Lagrangian method for support vector machine",
Optimization Methods and Software 35(4), 2020.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from svmith.kernels import Vector
from svmith.runtime import inner, jit
from svmith.solvers.linear_svm.hessian import NewtonSystem
from svmith.solvers.linear_svm.problem import Limits, Loss, Progress, Solution, relative_gap

_SHARPENING = 3.0
_NEARLY_SOLVED = 0.15  # a step's decrease, as a share of the gap that smoothing leaves
_STEP_ACCURACY = 0.1


class Point(NamedTuple):
    """The loss at some scores."""

    value: float
    gap: float  # the rows' part of the duality gap, which is 0 for a squared loss
    b: Vector
    curvatures: Vector  # of the smoothed loss


class SmoothedLoss(Protocol):
    """A loss as a function of w, through the scores Zw."""

    n_scores: int
    has_kinks: bool

    def scores(self, w: Vector) -> Vector: ...

    def at(self, scores: Vector) -> Point: ...

    def combine(self, b: Vector) -> Vector:
        """Return Z'b."""

    def newton_step(self, point: Point, downhill: Vector, accuracy: float) -> Vector: ...

    def derivatives(self, scores: Vector, changes: Vector, length: float) -> tuple[float, float]:
        """Return the first two derivatives along `changes`, at `scores + length * changes`."""

    def sharpen(self, b: Vector, factor: float) -> None:
        """Move the anchor to these multipliers, and multiply the sharpness."""


@inner
def _multiplier(
    loss: Loss, row: int, score: float, anchor: float, sharpness: float
) -> tuple[float, float, float]:
    """Return a row's residual, its multiplier, and that one's derivative in the residual."""
    signed = loss.costs[row]
    is_regression = len(loss.targets) > 0
    residual = (loss.targets[row] if is_regression else math.copysign(1.0, signed)) - score
    aim = anchor + sharpness * residual
    side = math.copysign(1.0, aim if is_regression else signed)
    size = side * aim - sharpness * loss.epsilon
    reach = np.inf if loss.squared else 1.0
    is_free = (size > 0) & (size < reach)
    cost = abs(signed)
    return residual, cost * side * min(max(size, 0.0), reach), cost * sharpness * is_free


def _sum_losses(
    loss: Loss, scores: Vector, anchors: Vector, sharpness: float, b: Vector, curvatures: Vector
) -> tuple[float, float]:
    value = gap = 0.0
    for row in range(len(scores)):
        anchor = 0.0 if loss.squared else anchors[row]
        residual, own, curvature = _multiplier(loss, row, scores[row], anchor, sharpness)
        b[row] = own
        curvatures[row] = curvature
        signed = loss.costs[row]
        side = math.copysign(1.0, residual if len(loss.targets) else signed)
        excess = max(side * residual - loss.epsilon, 0.0)
        paid = abs(signed) * excess
        value += paid * excess if loss.squared else paid
        gap += paid + loss.epsilon * abs(own) - own * residual
    return value, 0.0 if loss.squared else gap


def _sum_derivatives(
    loss: Loss, scores: Vector, anchors: Vector, sharpness: float, changes: Vector, length: float
) -> tuple[float, float]:
    first = second = 0.0
    for row in range(len(scores)):
        anchor = 0.0 if loss.squared else anchors[row]
        change = changes[row]
        _, own, curvature = _multiplier(loss, row, scores[row] + length * change, anchor, sharpness)
        first -= own * change
        second += curvature * change * change
    return first, second


# These sums may be reordered, so that they run in vectors.
_sum_losses = inner(_sum_losses, fastmath={"reassoc", "nsz"})
_sum_derivatives = inner(_sum_derivatives, fastmath={"reassoc", "nsz"})


@jit(allocates=False)
def _evaluate(
    loss: Loss, scores: Vector, anchors: Vector, sharpness: float, b: Vector, curvatures: Vector
) -> tuple[float, float]:
    return _sum_losses(loss, scores, anchors, sharpness, b, curvatures)


@jit(allocates=False)
def _differentiate(
    loss: Loss, scores: Vector, anchors: Vector, sharpness: float, changes: Vector, length: float
) -> tuple[float, float]:
    return _sum_derivatives(loss, scores, anchors, sharpness, changes, length)


class RowLoss:
    """The `SmoothedLoss` of one problem, in which each row has one score."""

    def __init__(self, system: NewtonSystem, loss: Loss) -> None:
        self.n_scores = len(loss.costs)
        self.has_kinks = not loss.squared
        self.scores = system.rows.times
        self.combine = system.rows.combine
        self._system = system
        self._loss = loss
        self._anchors = np.zeros(0 if loss.squared else len(loss.costs))
        self._sharpness = 2.0 if loss.squared else 1.0
        if len(loss.targets) and not loss.squared:
            sizes = np.abs(loss.targets)
            self._sharpness /= float(np.average(sizes, weights=loss.costs)) or 1.0

    def at(self, scores: Vector) -> Point:
        b = np.empty(len(scores))
        curvatures = np.empty(len(scores))
        value, gap = _evaluate(self._loss, scores, self._anchors, self._sharpness, b, curvatures)
        return Point(value, gap, b, curvatures)

    def newton_step(self, point: Point, downhill: Vector, accuracy: float) -> Vector:
        return self._system.solve(point.curvatures, downhill, accuracy)

    def derivatives(self, scores: Vector, changes: Vector, length: float) -> tuple[float, float]:
        return _differentiate(self._loss, scores, self._anchors, self._sharpness, changes, length)

    def sharpen(self, b: Vector, factor: float) -> None:
        if not self._loss.squared:
            costs = np.abs(self._loss.costs)
            np.divide(b, costs, out=self._anchors, where=costs > 0)
            self._sharpness *= factor


def line_search(derivatives: Callable[[float], tuple[float, float]], slope: float) -> float:
    """Minimize a convex function of the step's length, whose derivative at 0 is `slope`.

    This is Newton's method from 1, with bisection where that would leave the bracket.
    """
    low, high = 0.0, math.inf
    length = 1.0
    for _ in range(60):
        first, second = derivatives(length)
        if abs(first) <= -0.01 * slope or high - low < 1e-3 * low:
            return length
        low, high = (length, high) if first < 0 else (low, length)
        length -= first / second if second > 0 else math.inf
        if not low < length < high:
            length = 2 * low if high == math.inf else (low + high) / 2 if low else high / 4
    return low


@np.errstate(all="ignore")
def solve_newton(loss: SmoothedLoss, start: Solution, limits: Limits) -> Solution:
    """Minimize |w|^2 / 2 plus the loss, and count on from the iterations of `start`."""
    w = np.array(start.w, np.float64)
    # The scores follow the steps and are not recomputed, so that a step can refine them by less
    # than the rounding of w.
    scores = loss.scores(w) if w.any() else np.zeros(loss.n_scores)
    best, lowest, bound = w, math.inf, 0.0
    n_iter = start.n_iter
    progress = Progress()
    decrease = math.inf
    while True:
        point = loss.at(scores)
        objective = point.value + float(w @ w) / 2
        # Once the smoothed problem is nearly solved, the smoothing is what is left of the gap.
        is_nearly_solved = decrease < _NEARLY_SOLVED * min(point.gap, objective - point.gap)
        if is_nearly_solved and point.gap > limits.tol * objective / 2:
            loss.sharpen(point.b, _SHARPENING)
            point = loss.at(scores)
        downhill = loss.combine(point.b) - w
        gap = point.gap + float(downhill @ downhill) / 2
        if objective <= lowest * (1 + 1e-14):
            best, lowest = w, objective
        if point.gap > point.value / 2:
            # The margin is hard. A little more of w removes violations that cost more than it.
            stretch = 1 + limits.tol / 8
            stretched = loss.at(stretch * scores).value + stretch**2 * float(w @ w) / 2
            if stretched < lowest:
                best, lowest = stretch * w, stretched
        bound = max(bound, objective - gap)
        share = relative_gap(lowest - bound, lowest)
        stop = limits.stop(share, n_iter)
        if stop == "tol" and loss.has_kinks:
            # At a kink, the drift of the scores counts in full, so fresh ones must confirm this.
            lowest = loss.at(loss.scores(best)).value + float(best @ best) / 2
            share = relative_gap(lowest - bound, lowest)
            if not (stop := limits.stop(share, n_iter)):
                scores = loss.scores(w)
        if stop or progress.has_stalled(objective, gap):
            return Solution(best, n_iter, share, stop or "conditioning")

        step = loss.newton_step(point, downhill, _STEP_ACCURACY)
        changes = loss.scores(step)
        decrease = float(downhill @ step)
        length = _step_length(loss, scores, changes, w, step, -decrease)
        w = w + length * step
        changes *= length
        scores += changes
        n_iter += 1


def _step_length(
    loss: SmoothedLoss, scores: Vector, changes: Vector, w: Vector, step: Vector, slope: float
) -> float:
    along = float(w @ step)
    square = float(step @ step)

    def derivatives(length: float) -> tuple[float, float]:
        first, second = loss.derivatives(scores, changes, length)
        return first + along + length * square, second + square

    return line_search(derivatives, slope)
