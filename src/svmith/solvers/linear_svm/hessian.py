"""Newton directions: solving (I + Z' diag(curvatures) Z) step = -gradient.

Conjugate gradients are cheap on well-scaled columns. A Cholesky factor costs the same at any
scale. The first are used until they have cost as much as the second would, so the choice is never
worse than twice the better one.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from svmith.kernels import Vector
from svmith.runtime.deadline import Deadline
from svmith.solvers.linear_svm.rows import Rows

_SMALL_MATRIX = 2**22  # entries, which are allowed however small the data is
_FEW_PRODUCTS = 8  # any solve by conjugate gradients is expected to cost so many
_MOST_PRODUCTS = 2000
_CALL_CYCLES = 5e4  # that Python spends on one product


def factor_cycles(size: int, rows: Rows) -> float:
    """Estimate the cycles for a Cholesky factor; infinite if its matrix would outgrow the data."""
    return size**3 / 20 + 30 * size**2 if size**2 <= max(_SMALL_MATRIX, rows.size / 4) else math.inf


def cholesky(matrix: Vector) -> Vector:
    """Return the factor of a semidefinite matrix, given by its lower triangle, and change it.

    The diagonal is raised by the least share that rounding calls for.
    """
    diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
    diagonal[diagonal <= 0] = 1e-100
    for share in 1e-15, 1e-13, 1e-11, 1e-8, 1e-4:
        diagonal *= 1 + share
        try:
            return np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            continue
    return np.diag(np.sqrt(diagonal))


def cholesky_solve(matrix: Vector, right: Vector) -> Vector:
    return lapack.dpotrs(cholesky(matrix).T, right)[0]


def conjugate_gradients(
    product: Callable[[Vector], Vector],
    diagonal: Vector,
    right: Vector,
    accuracy: float,
    most_products: float,
    deadline: Deadline,
) -> tuple[Vector, int, bool]:
    """Shrink the preconditioned residual by the factor `accuracy`.

    Returns the solution, the number of products, and whether that was reached.
    """
    solution = np.zeros_like(right)
    residual = right.copy()
    direction = residual / diagonal
    size = first = residual @ direction
    count = 0
    while size > accuracy**2 * first:
        if count >= min(most_products, _MOST_PRODUCTS) or (count and deadline(math.nan)):
            return solution, count, False
        image = product(direction)
        count += 1
        length = size / (direction @ image)
        solution += length * direction
        residual -= length * image
        scaled = residual / diagonal
        before, size = size, residual @ scaled
        direction *= size / before
        direction += scaled
    return solution, count, True


class Gram:
    """Z' diag(curvatures) Z, kept up to date through the rows whose curvature changes."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._curvatures = self._matrix = self._peak = np.empty(0)

    def rows_to_update(self, curvatures: Vector) -> int:
        count = np.count_nonzero(curvatures)
        if len(self._curvatures):
            count = min(count, np.count_nonzero(curvatures != self._curvatures))
        return int(count)

    def at(self, curvatures: Vector) -> Vector:
        """Return a copy of the matrix, whose lower triangle may be read."""
        is_current = False
        if self.rows_to_update(curvatures) < np.count_nonzero(curvatures):
            self._matrix += self.rows.gram(curvatures - self._curvatures)
            diagonal = self._matrix.diagonal()
            self._peak = np.maximum(self._peak, diagonal)
            is_current = bool((self._peak <= 1e4 * (diagonal + 1)).all())  # little has cancelled
        if not is_current:
            self._matrix = self.rows.gram(curvatures)
            self._peak = self._matrix.diagonal().copy()
        self._curvatures = curvatures
        return self._matrix.copy()


class NewtonSystem:
    """Solves the systems of one problem's successive steps."""

    def __init__(self, rows: Rows, deadline: Deadline) -> None:
        self.rows = rows
        self._deadline = deadline
        self._gram = Gram(rows)
        self._spent = 0.0  # cycles in conjugate gradients

    def solve(self, curvatures: Vector, right: Vector, accuracy: float) -> Vector:
        rows = self.rows
        n_rows, width = rows.shape
        product_cycles = rows.pass_cycles * np.count_nonzero(curvatures) / n_rows
        product_cycles += _CALL_CYCLES + 10 * width + n_rows
        price = rows.gram_cycles * self._gram.rows_to_update(curvatures) / n_rows
        price += factor_cycles(width, rows) - self._spent
        if price > _FEW_PRODUCTS * product_cycles + rows.pass_cycles:
            step, count, is_solved = conjugate_gradients(
                lambda v: rows.combine(curvatures, v) + v,
                # The whole diagonal would spread the many eigenvalues that are exactly 1 (Hsia,
                # Chiang and Lin, ACML 2018).
                1 + 0.01 * rows.gram_diagonal(curvatures),
                right,
                accuracy,
                price / product_cycles,
                self._deadline,
            )
            self._spent += count * product_cycles
            if is_solved or price == math.inf or self._deadline.expired:
                return step
        matrix = self._gram.at(curvatures)
        matrix.reshape(-1)[:: width + 1] += 1
        return cholesky_solve(matrix, right)
