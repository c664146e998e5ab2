"""Newton steps on the free variables of a subproblem, which end SMO's zigzag in a narrow valley.

    maximize g'd - d'Hd / 2  subject to  c'd = 0 for each constraint c,

where g is the gradient and H the kernel matrix of the free variables. With H = U'U, the step is
U^-1 r, where r is U^-T g made orthogonal to every U^-T c. Each group's sum is a constraint, and so
is each variable that reaches a bound on the way, so holding it there needs no new factorization.
This is the range-space form of an active-set method: see Nocedal and Wright, "Numerical
Optimization", 2nd edition, 2006, sections 16.2 and 16.5.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Vector
from svmith.runtime import inner
from svmith.runtime.simd import fma, item, lanes, load, splat, store, total
from svmith.solvers.smo.state import (
    DIRECTION,
    LEAST_MOVE,
    MOST_CONSTRAINTS,
    MOST_MOVE,
    MOVE,
    RESIDUAL,
    NewtonWork,
)

_ROW_GAP = 8  # spare places after each row of U; the last holds the reciprocal of its diagonal


@inner
def newton_move(
    K: NDArray[Any],
    kernel_stride: int,
    gradient: NDArray[Any],
    count: int,
    split: int,
    relative_ridge: float,
    work: NewtonWork,
) -> float:
    """Find the MOVE of the first `count` free variables, and return its cost in cycles.

    The move lies between LEAST_MOVE and MOST_MOVE, and sums to zero on either side of `split`.
    """
    free = work.free
    U = work.factor
    padded = -(-count // lanes(U)) * lanes(U)
    stride = padded + _ROW_GAP
    scale = 0.0
    for a in range(count):
        scale += abs(K[free[a] * kernel_stride + free[a]]) / count
        work.vectors[RESIDUAL, a] = gradient[free[a]] - gradient[free[0 if a < split else split]]
    for a in range(count + 3):  # the factorization takes four rows at a time
        row = U[a * stride :]
        kernel_row = free[min(a, count - 1)] * kernel_stride
        for c in range(a - a % lanes(U), padded):
            row[c] = item(K, kernel_row + item(free, c)) if c < count else 0.0
        # A constant within a group changes no feasible step, and makes H definite.
        for c in range(a, split if a < split else count):
            row[c] += scale
        row[a] += relative_ridge * scale
    _factorize(U, count, stride, relative_ridge * scale)
    n_held = _ascend(U, work.basis, work.vectors, count, split, stride)
    return count * (count * (count / 50 + 1) + n_held * (count / 4 + n_held / 6 + 60))


@inner
def _factorize(U: Vector, count: int, stride: int, ridge: float) -> None:
    """Replace H with its Cholesky factor, whose diagonal is kept apart as reciprocals.

    A variable without positive curvature, from an indefinite kernel, gets a reciprocal of 0.
    """
    width = lanes(U)
    for top in range(0, count, 4):
        for at in range(top - top % width, count, width):
            place = top * stride + at
            a = load(U, place)
            b = load(U, place + stride)
            c = load(U, place + 2 * stride)
            d = load(U, place + 3 * stride)
            for k in range(0, top * stride, stride):
                above = load(U, k + at)
                a = fma(above, -item(U, k + top), a)
                b = fma(above, -item(U, k + top + 1), b)
                c = fma(above, -item(U, k + top + 2), c)
                d = fma(above, -item(U, k + top + 3), d)
            store(U, place, a)
            store(U, place + stride, b)
            store(U, place + 2 * stride, c)
            store(U, place + 3 * stride, d)
        for j in range(top, min(top + 4, count)):
            row = U[j * stride :]
            for k in range(top, j):
                _axpy(row, -U[k * stride + j], U[k * stride :], j, count)
            reciprocal = 1 / np.sqrt(row[j]) if row[j] > 0.01 * ridge else 0.0
            for at in range(j - j % width, j + 1):
                row[at] = 0.0
            for at in range(j - j % width, count, width):
                store(row, at, load(row, at) * reciprocal)
            row[stride - 1] = reciprocal


@inner
def _ascend(U: Vector, basis: Vector, vectors: Vector, count: int, split: int, stride: int) -> int:
    """Step toward the maximum, and hold each variable that reaches a bound, until none does.

    Returns about the number of constraints that were used.
    """
    residual = vectors[RESIDUAL]
    direction = vectors[DIRECTION]
    for a in range(stride - _ROW_GAP):
        residual[a] = residual[a] if a < count else 0.0
        vectors[MOVE, a] = direction[a] = 0.0
    _forward_solve(U, residual, 0, count, stride)
    first, last = 0, split  # the next constraint fixes the sum of these variables
    number = 0
    for number in range(min(MOST_CONSTRAINTS, count - 1)):
        normal = basis[number * stride :]
        for a in range(stride - _ROW_GAP):
            normal[a] = 1.0 if first <= a < last else 0.0
        _forward_solve(U, normal, first, count, stride)
        for earlier in range(number):
            other = basis[earlier * stride :]
            _axpy(normal, -_dot(normal, other, 0, count), other, 0, count)
        length = np.sqrt(_dot(normal, normal, 0, count))
        for a in range(count):
            normal[a] = normal[a] / length if length > 0 else 0.0
        _axpy(residual, -_dot(residual, normal, 0, count), normal, 0, count)
        if number == 0:
            first, last = split, count
            continue
        for j in range(count - 1, -1, -1):
            row = U[j * stride :]
            direction[j] = (residual[j] - _dot(row, direction, j, count)) * row[stride - 1]
        blocking = _step_to_first_bound(vectors, count, split)
        if blocking == count:
            break
        first, last = blocking, blocking + 1
    return number


@inner
def _step_to_first_bound(vectors: Vector, count: int, split: int) -> int:
    """Add DIRECTION to MOVE as far as the bounds allow.

    Returns the variable that blocks the step, or `count` if the whole step was taken.
    """
    direction = vectors[DIRECTION]
    move = vectors[MOVE]
    least, most = vectors[LEAST_MOVE], vectors[MOST_MOVE]
    step = 1.0
    blocking = count
    for first, last in ((0, split), (split, count)):
        drift = 0.0
        n_moving = 0
        for a in range(first, last):
            if not least[a] < move[a] < most[a]:
                direction[a] = 0.0
            drift += direction[a]
            n_moving += direction[a] != 0
        for a in range(first, last):
            if direction[a] != 0:
                direction[a] -= drift / n_moving  # rounding must not change the group's sum
                room = (most[a] if direction[a] > 0 else least[a]) - move[a]
                if abs(room) < step * abs(direction[a]):
                    step = room / direction[a]
                    blocking = a
    for a in range(count):
        move[a] = min(max(move[a] + step * direction[a], least[a]), most[a])
        vectors[RESIDUAL, a] *= 1 - step
    if blocking < count:
        move[blocking] = most[blocking] if direction[blocking] > 0 else least[blocking]
    return blocking


@inner
def _forward_solve(U: Vector, x: Vector, first: int, count: int, stride: int) -> None:
    """Replace x, which is zero before `first`, with U^-T x."""
    for j in range(first, count):
        x[j] *= U[j * stride + stride - 1]
        _axpy(x, -x[j], U[j * stride :], j, count)


@inner
def _axpy(y: Vector, factor: float, x: Vector, first: int, last: int) -> None:
    """Add factor * x to y, over the whole vectors that cover first..last."""
    for at in range(first - first % lanes(y), last, lanes(y)):
        store(y, at, fma(load(x, at), factor, load(y, at)))


@inner
def _dot(x: Vector, y: Vector, first: int, last: int) -> float:
    product = splat(x, 0.0)
    for at in range(first - first % lanes(x), last, lanes(x)):
        product = fma(load(x, at), load(y, at), product)
    return total(product)
