"""The whole path of a non-negative lasso: minimize a'Ga - 2 h'a over a >= 0, sum(a) <= D.

The solution is piecewise linear in D. The homotopy of Osborne, Presnell and Turlach (2000), "A new
approach to variable selection in least squares problems", follows it from one change of the active
set to the next.
"""

from typing import NamedTuple

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.runtime import inner, jit
from svmith.runtime.deadline import Deadline
from svmith.runtime.simd import dot

_RIDGE = 1e-10  # of the mean diagonal
_LEAST_RATE = 1e-10  # at which a candidate must gain on the active ones to enter
_LEAST_RESIDUAL = 1e-8  # of the first level
_STEPS_PER_VARIABLE = 20
_WORK_PER_CALL = 2e8  # multiply-adds between returns to Python
_RUNNING, _REACHED, _FULL = range(3)


class LassoPath(NamedTuple):
    """One row of `alphas` for each budget. `finished` is false if the path was cut short."""

    alphas: Vector
    n_steps: int
    finished: bool


class _State(NamedTuple):
    alpha: Vector
    residual: Vector  # linear - gram @ alpha
    level: Vector  # one number: the residual that all active variables share
    active: Indices
    factor: Vector  # lower Cholesky factor of the active variables' Gram matrix
    direction: Vector
    rates: Vector
    counts: Indices  # active variables, steps taken


def lasso_path(
    gram: Vector, linear: Vector, budgets: Vector, *, max_active: int, deadline: Deadline
) -> LassoPath:
    """Minimize `a'Ga - 2 linear'a` over `a >= 0`, `sum(a) <= D`, for each D of rising `budgets`.

    The path also ends where it would need more than `max_active` nonzero variables.
    """
    size = len(linear)
    room = min(max_active, size)
    state = _State(
        alpha=np.zeros(size),
        residual=linear.copy(),
        level=np.array([linear.max()]),
        active=np.zeros(room, np.intp),
        factor=np.zeros((room, room)),
        direction=np.zeros(room),
        rates=np.zeros(size),
        counts=np.zeros(2, np.intp),
    )
    ridge = _RIDGE * gram.trace() / size
    floor = _LEAST_RESIDUAL * linear.max()
    max_steps = _STEPS_PER_VARIABLE * size + 100
    alphas = np.empty((len(budgets), size))
    finished = True
    status = _REACHED
    for at, budget in enumerate(budgets):
        if status == _REACHED:
            status = _RUNNING
        while status == _RUNNING and finished:
            steps = int(_WORK_PER_CALL / (size * (state.counts[0] + 256))) + 1
            status = _advance(gram, ridge, floor, float(budget), steps, state)
            n_active, n_steps = state.counts
            finished = status != _RUNNING or not (deadline(n_active) or n_steps > max_steps)
        alphas[at] = state.alpha
    return LassoPath(alphas, int(state.counts[1]), finished)


@jit(allocates=False)
def _advance(
    gram: Vector, ridge: float, floor: float, budget: float, steps: int, state: _State
) -> int:
    alpha, residual, level, active, factor, direction, rates, counts = state
    for _ in range(steps):
        n_active = counts[0]
        spent = growth = 0.0
        if level[0] <= 0:
            return _REACHED
        _solve_for_ones(factor, n_active, direction)
        for i in range(len(rates)):
            rates[i] = 0.0
        for at in range(n_active):
            column = gram[active[at]]
            speed = direction[at]
            for i in range(len(rates)):
                rates[i] += speed * column[i]
            spent += alpha[active[at]]
            growth += speed
        step = level[0]
        entering = leaving = -1
        if growth > 0:
            step = min(step, max(budget - spent, 0.0) / growth)
        for at in range(n_active):
            rates[active[at]] = 1.0
            if direction[at] < 0 and alpha[active[at]] < -direction[at] * step:
                step, leaving = -alpha[active[at]] / direction[at], at
        # Without the ridge, a variable that the active ones span would only tie with the path's
        # end. So one enters only if it would be left with a residual there.
        for i in range(len(rates)):
            gain = 1.0 - rates[i]
            distance = max(level[0] - residual[i], 0.0)
            if gain > _LEAST_RATE and distance < min(gain * step, gain * level[0] - floor):
                step = distance / gain
                entering, leaving = i, -1
        for at in range(n_active):
            alpha[active[at]] = max(alpha[active[at]] + step * direction[at], 0.0)
        for i in range(len(rates)):
            residual[i] -= step * rates[i]
        level[0] -= step
        counts[1] += 1
        if leaving >= 0:
            alpha[active[leaving]] = 0.0
            _remove(factor, active, n_active, leaving)
            counts[0] -= 1
        elif entering < 0:
            return _REACHED
        elif n_active == len(active):
            return _FULL
        else:
            active[n_active] = entering
            _append(factor, active, n_active, gram[entering], ridge)
            counts[0] += 1
    return _RUNNING


@inner
def _solve_for_ones(factor: Vector, size: int, out: Vector) -> None:
    for i in range(size):
        out[i] = (1.0 - dot(factor[i][:i], out)) / factor[i, i]
    for i in range(size - 1, -1, -1):
        row = factor[i]
        value = out[i] / factor[i, i]
        out[i] = value
        for j in range(i):
            out[j] -= value * row[j]


@inner
def _append(factor: Vector, active: Indices, size: int, column: Vector, ridge: float) -> None:
    row = factor[size]
    for i in range(size):
        row[i] = (column[active[i]] - dot(factor[i][:i], row)) / factor[i, i]
    # In exact arithmetic the pivot is at least the ridge.
    row[size] = np.sqrt(max(column[active[size]] + ridge - dot(row[:size], row), ridge))


@inner
def _remove(factor: Vector, active: Indices, size: int, gone: int) -> None:
    """Drop one row, then rotate pairs of columns until the factor is triangular again."""
    for i in range(gone, size - 1):
        active[i] = active[i + 1]
        for j in range(i + 2):
            factor[i, j] = factor[i + 1, j]
    for j in range(gone, size - 1):
        length = np.sqrt(factor[j, j] ** 2 + factor[j, j + 1] ** 2)
        cosine, sine = factor[j, j] / length, factor[j, j + 1] / length
        for i in range(j, size - 1):
            left, right = factor[i, j], factor[i, j + 1]
            factor[i, j] = cosine * left + sine * right
            factor[i, j + 1] = cosine * right - sine * left
