"""The dual restricted to one block of variables, whose kernel stays in the processor's cache."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from svmith.kernels import Vector
from svmith.runtime import inner
from svmith.runtime.simd import (
    aligned_empty,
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
from svmith.solvers.newton import NewtonWork, make_newton_work, newton_move

BARRED = -1e36  # added to the gradient of a variable that may not move that way
_MOST_CYCLES = 1e8  # for one block, so that the caller can look up from its work
GRADIENT, DIAGONAL, RISE, FALL = 0, 1, 2, 4
COEF, LOW, HIGH = range(3)


class Block(NamedTuple):
    state: Vector  # rows: COEF, LOW, HIGH
    vectors: NDArray[Any]  # rows: GRADIENT, DIAGONAL, then RISE and FALL for either group
    epsilon: float  # of the kernel's precision
    newton: NewtonWork


def make_block(size: int, dtype: DTypeLike) -> Block:
    vectors = aligned_empty(6 * size, dtype).reshape(6, size)
    return Block(np.empty((3, size)), vectors, float(np.finfo(dtype).eps), make_newton_work(size))


@inner
def stride_for(K: NDArray[Any], count: int) -> int:
    """The distance between a block kernel's rows, which keeps them in different cache sets."""
    return -(-count // lanes(K)) * lanes(K) + 16


@inner
def _set(state: Vector, vectors: NDArray[Any], at: int, group: int, coef: float) -> int:
    """Give a variable a new value, and return the change in the number of free variables."""
    was_free = vectors[RISE + group, at] == 0 and vectors[FALL + group, at] == 0
    rises, falls = coef < state[HIGH, at], coef > state[LOW, at]
    state[COEF, at] = coef
    vectors[RISE + group, at] = 0.0 if rises else BARRED
    vectors[FALL + group, at] = 0.0 if falls else BARRED
    return (rises & falls) * 1 - was_free * 1


@inner
def solve_block(
    block: Block, K: NDArray[Any], stride: int, count: int, split: int, goal: float, limit: int
) -> tuple[int, float]:
    """Second-order SMO until the violation is below `goal`, for at most `limit` steps.

    Whenever SMO has cost as much as a Newton step would, one is taken. Returns the number of
    steps, and their cost in processor cycles.
    """
    state, vectors, width = block.state, block.vectors, lanes(K)
    gradient, diagonal, padded = vectors[GRADIENT], vectors[DIAGONAL], -(-count // width) * width
    n_free, n_groups = 0, 1 if split == count else 2
    for group in range(n_groups):
        first, last = (0, split) if group == 0 else (split, count)
        rise, fall = vectors[RISE + group], vectors[FALL + group]
        for at in range(0, padded, width):
            store(rise, at, splat(K, BARRED))
            store(fall, at, splat(K, BARRED))
        coef, low, high = state[COEF], state[LOW], state[HIGH]
        for k in range(np.uintp(first), np.uintp(last)):
            rises, falls = coef[k] < high[k], coef[k] > low[k]
            rise[k], fall[k] = 0.0 if rises else BARRED, 0.0 if falls else BARRED
            n_free += rises & falls
    store(diagonal, padded - width, splat(K, 0.0))
    for at in range(count):
        diagonal[at] = item(K, at * stride + at) / 2
    for at in range(count, padded):
        gradient[at] = 0.0
    i, j, step, group, steps = 0, 0, 0.0, 0, 0
    # Tags blur the last bits, so gradients are compared relative to their group's last top. The
    # first look at a group only finds that, and cannot settle it.
    near, other_near, settled = 0.0, 0.0, -n_groups
    step_cycles, newton_cycles, due = 120.0 + 24 * padded // width, 0.0, 0.0
    while True:  # a step reaches the gradient in the next pass, so only that pass may leave
        group = n_groups - 1 - group
        rise, fall = vectors[RISE + group], vectors[FALL + group]
        if n_groups == 2:
            near, other_near = other_near, near
        best = worst = splat(K, BARRED)
        for at in range(0, padded, width):
            change = load(K, j * stride + at) - load(K, i * stride + at)
            value = fma(change, step, load(gradient, at))
            store(gradient, at, value)
            best = maximum(tagged(value + (load(rise, at) - near), at), best)
            worst = maximum(load(fall, at) - value, worst)
        highest, step = min(tag_of(largest(best)), count - 1), 0.0  # NaN may have any tag
        top = item(gradient, highest) + item(rise, highest)
        if steps >= limit or steps * step_cycles + newton_cycles >= _MOST_CYCLES:
            break
        near = top if top > BARRED / 2 else near
        if not top + largest(worst) >= goal:
            settled += 1
            if settled == n_groups:
                break
            continue
        settled = min(settled + 1, 0)
        steps += 1
        expected = n_free * (n_free * (n_free / 50 + 4) + 500 + 16 * padded / width)
        if n_free > 2 and 2 * steps > 3 * n_free and steps * step_cycles > due + expected:
            cycles, change_in_free = _take_newton_step(block, K, stride, count, split, n_free)
            n_free, newton_cycles = n_free + change_in_free, newton_cycles + cycles
            due = steps * step_cycles + 0.5 * (cycles - expected)
            continue
        i = highest
        own, flat = splat(K, diagonal[i]), 4 * block.epsilon * abs(diagonal[i]) + 1e-20
        best = splat(K, -1e30)
        for at in range(0, padded, width):
            gap = maximum(top - load(gradient, at) + load(fall, at), -1.0)
            half_curvature = own + load(diagonal, at) - load(K, i * stride + at)
            best = maximum(tagged(gap * rough_rsqrt(maximum(half_curvature, flat)), at), best)
        j = min(tag_of(largest(best)), count - 1)
        # A step t gains gap * t - curvature * t^2 / 2. Duplicate rows have no curvature, and an
        # indefinite kernel may have less: the floor sends them to the edge of the box.
        curvature = 2.0 * max(diagonal[i] + diagonal[j] - K[i * stride + j], flat)
        room_i, room_j = state[HIGH, i] - state[COEF, i], state[COEF, j] - state[LOW, j]
        step = max(0.0, min((top - gradient[j]) / curvature, min(room_i, room_j)))
        raised = state[HIGH, i] if step >= room_i * (1 - 1e-13) else state[COEF, i] + step
        lowered = state[LOW, j] if step >= room_j * (1 - 1e-13) else state[COEF, j] - step
        n_free += _set(state, vectors, i, group, raised) + _set(state, vectors, j, group, lowered)
    return steps, steps * step_cycles + newton_cycles


@inner
def _take_newton_step(
    block: Block, K: NDArray[Any], stride: int, count: int, split: int, n_free: int
) -> tuple[float, int]:
    """Returns the cost in cycles, and the change in the number of free variables."""
    state, vectors, work = block.state, block.vectors, block.newton
    gradient, free = vectors[GRADIENT], work.free
    move, below, above = work.vectors[2], work.vectors[3], work.vectors[4]
    n_free = free_split = change_in_free = 0
    for at in range(count):
        if state[LOW, at] < state[COEF, at] < state[HIGH, at]:
            free[n_free] = at
            below[n_free] = state[LOW, at] - state[COEF, at]
            above[n_free] = state[HIGH, at] - state[COEF, at]
            n_free, free_split = n_free + 1, free_split + (at < split)
    ridge = max(1e-12, 2 * block.epsilon * np.sqrt(n_free))
    cycles = newton_move(K, stride, gradient, n_free, free_split, ridge, work)
    gain = 0.0  # by the trapezoid rule, which is exact for a quadratic
    for sign in (-1.0, 1.0):
        for a in range(n_free):
            gain += move[a] * gradient[free[a]]
        for a in range(n_free):
            for at in range(0, count, lanes(K)):
                row = load(K, free[a] * stride + at)
                store(gradient, at, fma(row, sign * move[a], load(gradient, at)))
        for a in range(n_free):
            gain += move[a] * gradient[free[a]]
        if sign < 0 and gain > 0:  # else rounding has spoiled the step, and it is taken back
            for a in range(n_free):
                at = free[a]
                coef = min(max(state[COEF, at] + move[a], state[LOW, at]), state[HIGH, at])
                coef = state[LOW, at] if move[a] == below[a] else coef
                coef = state[HIGH, at] if move[a] == above[a] else coef
                change_in_free += _set(state, vectors, at, (at >= split) * 1, coef)
            break
    return cycles + n_free * count / 4, change_in_free
