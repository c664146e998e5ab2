"""SMO on one working set, whose kernel matrix stays in the processor's cache.

A step raises b[i] and lowers b[j] by t. With the gradient g, the objective gains

    (g[i] - g[j]) t - (K[i, i] + K[j, j] - 2 K[i, j]) t^2 / 2.

i has the largest gradient of the variables that may rise. Of those that may fall, j promises the
largest gain. This is the rule of Fan, Chen and Lin, "Working set selection using second order
information for training support vector machines", JMLR 6, 2005.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Vector
from svmith.runtime import inner
from svmith.runtime.simd import (
    fma,
    item,
    lanes,
    largest,
    load,
    maximum,
    rough_rsqrt,
    splat,
    store,
    tag_of,
    tagged,
)
from svmith.solvers.smo.newton import newton_move
from svmith.solvers.smo.state import (
    BARRED,
    COEF,
    FALL,
    GRADIENT,
    HALF_DIAGONAL,
    HIGH,
    LEAST_MOVE,
    LOW,
    MOST_MOVE,
    MOVE,
    RISE,
    Subproblem,
)

_MOST_CYCLES = 1e8  # for one call, so that the caller can check the deadline


@inner
def stride_for(K: NDArray[Any], count: int) -> int:
    """Return a distance between the rows of K that keeps them in different cache sets."""
    return -(-count // lanes(K)) * lanes(K) + 16


@inner
def solve_subproblem(
    sub: Subproblem, K: NDArray[Any], count: int, split: int, goal: float, max_steps: int
) -> tuple[int, float]:
    """Take SMO steps until the violation is below `goal`. Returns their number and cost in cycles.

    Whenever SMO has cost as much as a Newton step would, one is taken.
    """
    vectors = sub.vectors
    gradient = vectors[GRADIENT]
    width = lanes(K)
    stride = stride_for(K, count)
    padded = -(-count // width) * width
    n_groups = 1 if split == count else 2
    n_free = _prepare(sub.box, vectors, K, count, split)
    step_cycles = 120.0 + 24 * padded // width
    newton_cycles = newton_due = step = 0.0
    i = j = group = steps = 0
    # An index rides in the last bits of each value, so gradients are compared relative to their
    # group's last top. The first pass over a group only finds that, and cannot settle the group.
    origin = other_origin = 0.0
    n_settled = -n_groups
    while True:  # a step reaches the gradient in the next pass, so only that pass may leave
        group = n_groups - 1 - group
        rise, fall = vectors[RISE + group], vectors[FALL + group]
        if n_groups == 2:
            origin, other_origin = other_origin, origin
        tops = negated_bottoms = splat(K, BARRED)
        for at in range(0, padded, width):
            change = load(K, j * stride + at) - load(K, i * stride + at)
            value = fma(change, step, load(gradient, at))
            store(gradient, at, value)
            tops = maximum(tagged(value + (load(rise, at) - origin), at), tops)
            negated_bottoms = maximum(load(fall, at) - value, negated_bottoms)
        step = 0.0
        highest = min(tag_of(largest(tops)), count - 1)  # NaN may have any tag
        top = item(gradient, highest) + item(rise, highest)
        if steps >= max_steps or steps * step_cycles + newton_cycles >= _MOST_CYCLES:
            break
        if top > BARRED / 2:
            origin = top
        if not top + largest(negated_bottoms) >= goal:
            n_settled += 1
            if n_settled == n_groups:
                break
            continue
        n_settled = min(n_settled + 1, 0)
        steps += 1
        expected = n_free * (n_free * (n_free / 50 + 4) + 500 + 16 * padded / width)
        if n_free > 2 and 2 * steps > 3 * n_free and steps * step_cycles > newton_due + expected:
            cycles, n_free = _take_newton_step(sub, K, count, split)
            newton_cycles += cycles
            newton_due = steps * step_cycles + 0.5 * (cycles - expected)
            continue
        i = highest
        # Duplicate rows have no curvature, and an indefinite kernel may have less. The floor
        # sends such a pair to the edge of the box.
        halves = vectors[HALF_DIAGONAL]
        floor = 4 * sub.epsilon * abs(halves[i]) + 1e-20
        own = splat(K, halves[i])
        scores = splat(K, -1e30)  # the square roots of the gains
        for at in range(0, padded, width):
            gap = maximum(top - load(gradient, at) + load(fall, at), -1.0)
            half_curvature = maximum(own + load(halves, at) - load(K, i * stride + at), floor)
            scores = maximum(tagged(gap * rough_rsqrt(half_curvature), at), scores)
        j = min(tag_of(largest(scores)), count - 1)
        curvature = 2.0 * max(halves[i] + halves[j] - K[i * stride + j], floor)
        box = sub.box
        room_i = box[HIGH, i] - box[COEF, i]
        room_j = box[COEF, j] - box[LOW, j]
        step = max(0.0, min((top - gradient[j]) / curvature, min(room_i, room_j)))
        raised = box[HIGH, i] if step >= room_i * (1 - 1e-13) else box[COEF, i] + step
        lowered = box[LOW, j] if step >= room_j * (1 - 1e-13) else box[COEF, j] - step
        n_free += _set_coef(box, vectors, i, group, raised)
        n_free += _set_coef(box, vectors, j, group, lowered)
    return steps, steps * step_cycles + newton_cycles


@inner
def _prepare(box: Vector, vectors: NDArray[Any], K: NDArray[Any], count: int, split: int) -> int:
    """Set the barriers, the diagonal and the padding. Returns the number of free variables."""
    width = lanes(K)
    padded = -(-count // width) * width
    n_free = 0
    for group in range(1 if split == count else 2):
        first, last = (0, split) if group == 0 else (split, count)
        rise, fall = vectors[RISE + group], vectors[FALL + group]
        for at in range(0, padded, width):
            store(rise, at, splat(K, BARRED))
            store(fall, at, splat(K, BARRED))
        for k in range(np.uintp(first), np.uintp(last)):
            rises, falls = box[COEF, k] < box[HIGH, k], box[COEF, k] > box[LOW, k]
            rise[k] = 0.0 if rises else BARRED
            fall[k] = 0.0 if falls else BARRED
            n_free += rises & falls
    diagonal_stride = stride_for(K, count) + 1
    for at in range(count):
        vectors[HALF_DIAGONAL, at] = item(K, at * diagonal_stride) / 2
    for at in range(count, padded):
        vectors[HALF_DIAGONAL, at] = vectors[GRADIENT, at] = 0.0
    return n_free


@inner
def _set_coef(box: Vector, vectors: NDArray[Any], at: int, group: int, coef: float) -> int:
    """Give a variable a new value, and return the change in the number of free variables."""
    was_free = vectors[RISE + group, at] == 0 and vectors[FALL + group, at] == 0
    rises, falls = coef < box[HIGH, at], coef > box[LOW, at]
    box[COEF, at] = coef
    vectors[RISE + group, at] = 0.0 if rises else BARRED
    vectors[FALL + group, at] = 0.0 if falls else BARRED
    return (rises & falls) * 1 - was_free * 1


@inner
def _take_newton_step(
    sub: Subproblem, K: NDArray[Any], count: int, split: int
) -> tuple[float, int]:
    """Move all free variables at once. Returns the cost in cycles, and how many stay free."""
    box = sub.box
    gradient = sub.vectors[GRADIENT]
    free = sub.newton.free
    move = sub.newton.vectors[MOVE]
    least, most = sub.newton.vectors[LEAST_MOVE], sub.newton.vectors[MOST_MOVE]
    stride = stride_for(K, count)
    n_free = free_split = 0
    for at in range(count):
        if box[LOW, at] < box[COEF, at] < box[HIGH, at]:
            free[n_free] = at
            least[n_free] = box[LOW, at] - box[COEF, at]
            most[n_free] = box[HIGH, at] - box[COEF, at]
            n_free += 1
            free_split += at < split
    ridge = max(1e-12, 2 * sub.epsilon * np.sqrt(n_free))
    cycles = newton_move(K, stride, gradient, n_free, free_split, ridge, sub.newton)
    cycles += n_free * count / 4
    gain = 0.0  # by the trapezoid rule, which is exact for a quadratic
    for sign in (-1.0, 1.0):  # the second round takes back a step that rounding has spoiled
        for a in range(n_free):
            gain += move[a] * gradient[free[a]]
        for a in range(n_free):
            for at in range(0, count, lanes(K)):
                row = load(K, free[a] * stride + at)
                store(gradient, at, fma(row, sign * move[a], load(gradient, at)))
        for a in range(n_free):
            gain += move[a] * gradient[free[a]]
        if sign < 0 and gain > 0:
            still_free = n_free
            for a in range(n_free):
                at = free[a]
                coef = min(max(box[COEF, at] + move[a], box[LOW, at]), box[HIGH, at])
                coef = box[LOW, at] if move[a] == least[a] else coef
                coef = box[HIGH, at] if move[a] == most[a] else coef
                still_free += _set_coef(box, sub.vectors, at, (at >= split) * 1, coef)
            return cycles, still_free
    return cycles, n_free
