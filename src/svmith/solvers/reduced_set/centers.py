"""Centers, and the features that they give to rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from svmith.data.blocks import RowBlocks
from svmith.data.columns import dense
from svmith.kernels import Indices, Kernel, KernelAgainst, KernelExpansion, Matrix, Vector

_RIDGE = 1e-6  # of the mean diagonal: keeps the weights of near-equal centers finite


@dataclass(frozen=True, eq=False)
class Centers:
    """Points, with the numbers of the training rows that they are or started from."""

    kernel: Kernel
    points: Matrix
    numbers: Indices

    def __reduce__(self) -> tuple[Any, ...]:
        return Centers, (self.kernel, self.points, self.numbers)  # cached values do not travel

    @classmethod
    def among(cls, kernel: Kernel, rows: RowBlocks, which: Indices) -> Centers:
        return cls(kernel, rows.X[which], rows.places(which))

    def take(self, which: Indices) -> Centers:
        return Centers(self.kernel, self.points[which], self.numbers[which])

    def features(self, X: Matrix, *, precise: bool = True) -> NDArray[Any]:
        """K(X[i], points[j]). Unless `precise`, a kernel of a distance comes in float32."""
        if self.kernel.is_precomputed:
            return dense(X[:, self.numbers])
        is_quick = self.kernel.is_shift_invariant and not precise
        return self._quick(X, 1) if is_quick else self._precise(X, 1)

    def expansion(
        self, X: Matrix, weights: Vector, intercept: Vector
    ) -> tuple[KernelExpansion, Indices]:
        """The functions with these centers x outputs weights, and their centers' row numbers.

        The centers come in the order of the training rows X, and in the same kind of matrix.
        """
        order = np.argsort(self.numbers)
        numbers = self.numbers[order]
        weights = weights[order]
        if self.kernel.is_precomputed:
            return KernelExpansion(self.kernel, numbers, weights, intercept), numbers
        points = type(X)(self.points[order]) if sparse.issparse(X) else dense(self.points[order])
        coef = np.ascontiguousarray((points.T @ weights).T) if self.kernel.is_linear else None
        return KernelExpansion(self.kernel, points, weights, intercept, coef), numbers

    @cached_property
    def _precise(self) -> KernelAgainst:
        return KernelAgainst(self.kernel, self.points, np.float64)

    @cached_property
    def _quick(self) -> KernelAgainst:
        return KernelAgainst(self.kernel, self.points, np.float32)

    @cached_property
    def penalty(self) -> Vector:
        """The centers' own kernel matrix, shifted as far as it takes to be positive definite."""
        matrix = self.features(self.points)
        diagonal = np.einsum("ii->i", matrix)
        if not matrix.size:
            return matrix
        if not self.kernel.is_semidefinite:
            diagonal -= 1.01 * min(0.0, linalg.eigvalsh(matrix, subset_by_index=[0, 0])[0])
        diagonal += _RIDGE * (diagonal.mean() or 1.0)
        return matrix
