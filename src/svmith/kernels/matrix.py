"""Kernel matrices between two sets of rows."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from svmith.kernels.kernel import Kernel, Matrix, overflow_error
from svmith.kernels.tiles.formula import Formula
from svmith.kernels.tiles.rows import cost_per_value, encode, plan_rows
from svmith.kernels.tiles.sweep import fill_matrix, row_spans
from svmith.kernels.tiles.tile import make_scratch
from svmith.runtime.simd import aligned_empty
from svmith.runtime.threads import fan_out

_FLOAT32_TOLERANCE = 2e-4


class KernelAgainst:
    """The kernel matrix of any rows A against B, with B prepared once.

    Values are computed in `dtype`, or in float64 if float32 could be off by over `tolerance`.
    """

    def __init__(
        self, kernel: Kernel, B: Matrix, dtype: DTypeLike = np.float64, tolerance: float = np.inf
    ) -> None:
        self._dtype = dtype
        self._layout, (self._targets, _, units) = plan_rows(kernel, B, dtype)
        if self._targets.dense.dtype == np.float32 and units.max(initial=0) > tolerance:
            self._targets = encode(self._layout, B, np.float64).rows

    def __call__(self, A: Matrix, n_jobs: int | None = None) -> NDArray[Any]:
        kernel = self._layout.kernel
        matrix = self._fill(self._layout.formula, A, n_jobs)
        if not kernel.is_shift_invariant and not np.isfinite(matrix).all():
            raise overflow_error(kernel)
        return matrix.astype(self._dtype, copy=False)

    def reduced(self, A: Matrix, n_jobs: int | None = None) -> NDArray[Any]:
        """The kernel's reduction, before its formula is applied."""
        return self._fill(self._layout.formula.reduction_only(), A, n_jobs)

    def _fill(self, formula: Formula, A: Matrix, n_jobs: int | None) -> NDArray[Any]:
        targets = self._targets
        dtype = targets.dense.dtype
        shape = A.shape[0], len(targets.offsets)
        matrix = aligned_empty(shape[0] * shape[1], dtype).reshape(shape)

        def fill(span: slice) -> None:
            rows = encode(self._layout, A[span], dtype).rows
            sides = (targets, np.arange(shape[1])), (rows, np.arange(len(rows.offsets)))
            fill_matrix(formula, *sides, make_scratch(targets), matrix[span])

        if matrix.size:
            fan_out(fill, row_spans(A, cost_per_value(targets) * shape[1], 0, n_jobs), n_jobs)
        return matrix


def kernel_matrix(
    kernel: Kernel, A: Matrix, B: Matrix, dtype: DTypeLike = np.float64, n_jobs: int | None = None
) -> NDArray[Any]:
    """K(A[i], B[j]) for any kernel but a precomputed one, computed in `dtype` where it can be."""
    return KernelAgainst(kernel, B, dtype, _FLOAT32_TOLERANCE)(A, n_jobs)
