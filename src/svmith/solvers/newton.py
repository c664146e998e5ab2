"""Newton steps on the free variables of a block, which end SMO's zigzag in a narrow valley.

With H = U'U over the free variables, the step is U^-1 r, where r is U^-T g made orthogonal to
U^-T c for every constraint c'step = 0. The equality constraints are such constraints, and so is
each variable that reaches a bound: no new factorization is needed to hold it there.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices, Vector
from svmith.runtime import inner
from svmith.runtime.simd import aligned_empty, fma, item, lanes, load, splat, store, total

_MOST_HELD = 192  # constraints in one call


class NewtonWork(NamedTuple):
    free: Indices  # the variables, group by group
    factor: Vector
    basis: Vector  # orthonormal rows U^-T c
    vectors: Vector  # rows: residual, direction, move, room below, room above


def make_newton_work(size: int) -> NewtonWork:
    return NewtonWork(
        np.empty(size, np.intp),
        aligned_empty((size + 4) * (size + 8), np.float64),
        aligned_empty(_MOST_HELD * (size + 8), np.float64),
        aligned_empty(5 * size, np.float64).reshape(5, size),
    )


@inner
def _axpy(y: Vector, factor: float, x: Vector, first: int, last: int) -> None:
    """y += factor * x, over the whole vectors that cover first..last."""
    for at in range(first - first % lanes(y), last, lanes(y)):
        store(y, at, fma(load(x, at), factor, load(y, at)))


@inner
def _dot(x: Vector, y: Vector, first: int, last: int) -> float:
    product = splat(x, 0.0)
    for at in range(first - first % lanes(x), last, lanes(x)):
        product = fma(load(x, at), load(y, at), product)
    return total(product)


@inner
def _factorize(U: Vector, count: int, stride: int, ridge: float) -> None:
    """Replace H with U, storing the reciprocal of the diagonal in the last place of each row.

    A variable without positive curvature, from an indefinite kernel, gets a reciprocal of 0.
    """
    width = lanes(U)
    for top in range(0, count, 4):
        for at in range(top - top % width, count, width):
            place = top * stride + at
            a, b = load(U, place), load(U, place + stride)
            c, d = load(U, place + 2 * stride), load(U, place + 3 * stride)
            for k in range(0, top * stride, stride):
                above = load(U, k + at)
                a, b = fma(above, -item(U, k + top), a), fma(above, -item(U, k + top + 1), b)
                c, d = fma(above, -item(U, k + top + 2), c), fma(above, -item(U, k + top + 3), d)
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
def _whiten(U: Vector, x: Vector, first: int, count: int, stride: int) -> None:
    """Replace x, which is zero before `first`, with U^-T x."""
    for j in range(first, count):
        x[j] *= U[j * stride + stride - 1]
        _axpy(x, -x[j], U[j * stride :], j, count)


@inner
def newton_move(
    K: NDArray[Any],
    block_stride: int,
    gradient: NDArray[Any],
    count: int,
    split: int,
    relative_ridge: float,
    work: NewtonWork,
) -> float:
    """Write to `work.vectors[2]` a move of the first `count` free variables; return its work.

    `work.vectors[3]` and `[4]` bound the move. It sums to zero on either side of `split`.
    """
    free, U, residual = work.free, work.factor, work.vectors[0]
    padded = -(-count // lanes(U)) * lanes(U)
    stride, scale = padded + 8, 0.0
    for a in range(count):
        scale += abs(K[free[a] * block_stride + free[a]]) / count
        residual[a] = gradient[free[a]] - gradient[free[0 if a < split else split]]
    for a in range(count + 3):
        row, source = U[a * stride :], free[min(a, count - 1)] * block_stride
        for c in range(a - a % lanes(U), padded):
            row[c] = item(K, source + item(free, c)) if c < count else 0.0
        # A constant within a group changes no feasible step, and makes H definite.
        for c in range(a, split if a < split else count):
            row[c] += scale
        row[a] += relative_ridge * scale
    _factorize(U, count, stride, relative_ridge * scale)
    return _descend(U, work.basis, work.vectors, count, split, stride)


@inner
def _descend(
    U: Vector, basis: Vector, vectors: Vector, count: int, split: int, stride: int
) -> float:
    """Step toward the minimum, holding each variable that reaches a bound, until none does."""
    residual, direction, move = vectors[0], vectors[1], vectors[2]
    below, above, padded = vectors[3], vectors[4], stride - 8
    for a in range(padded):
        residual[a] = residual[a] if a < count else 0.0
        move[a] = direction[a] = 0.0
    _whiten(U, residual, 0, count, stride)
    blocker, held = 0, 0
    for held in range(min(_MOST_HELD, count - 1)):
        first, last = (
            (0, split) if held == 0 else (split, count) if held == 1 else (blocker, blocker + 1)
        )
        normal = basis[held * stride :]
        for a in range(padded):
            normal[a] = 1.0 if first <= a < last else 0.0
        _whiten(U, normal, first, count, stride)
        for earlier in range(held):
            other = basis[earlier * stride :]
            _axpy(normal, -_dot(normal, other, 0, count), other, 0, count)
        length = np.sqrt(_dot(normal, normal, 0, count))
        for a in range(count):
            normal[a] = normal[a] / length if length > 0 else 0.0
        _axpy(residual, -_dot(residual, normal, 0, count), normal, 0, count)
        if held == 0:
            continue
        for j in range(count - 1, -1, -1):
            row = U[j * stride :]
            direction[j] = (residual[j] - _dot(row, direction, j, count)) * row[stride - 1]
        step = 1.0
        for first, last in ((0, split), (split, count)):
            drift, movers = 0.0, 0
            for a in range(first, last):
                if not below[a] < move[a] < above[a]:
                    direction[a] = 0.0
                drift, movers = drift + direction[a], movers + (direction[a] != 0)
            for a in range(first, last):
                if direction[a] != 0:  # rounding must not break the equality constraint
                    direction[a] -= drift / movers
                    room = (above[a] if direction[a] > 0 else below[a]) - move[a]
                    if abs(room) < step * abs(direction[a]):
                        step, blocker = room / direction[a], a
        for a in range(count):
            move[a] = min(max(move[a] + step * direction[a], below[a]), above[a])
            residual[a] *= 1 - step
        if step == 1:
            break
        move[blocker] = above[blocker] if direction[blocker] > 0 else below[blocker]
    return count * (count * (count / 50 + 1) + held * (count / 4 + held / 6 + 60))
