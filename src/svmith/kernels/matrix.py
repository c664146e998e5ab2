"""Kernel matrices between two sets of rows."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from svmith.kernels.kernel import Kernel, Matrix, overflow_error
from svmith.kernels.tiles.rows import cost_per_value, encode, plan_rows
from svmith.kernels.tiles.sweep import fill_matrix, row_spans
from svmith.kernels.tiles.tile import make_scratch
from svmith.runtime.simd import aligned_empty
from svmith.runtime.threads import fan_out


class KernelAgainst:
    """`kernel_matrix` as a function of A, with B prepared once."""

    def __init__(self, kernel: Kernel, B: Matrix, dtype: DTypeLike = np.float64) -> None:
        self._layout, (self._targets, _, _) = plan_rows(kernel, B, dtype)
        self._dtype = dtype

    def __call__(self, A: Matrix, n_jobs: int | None = None) -> NDArray[Any]:
        layout = self._layout
        targets = self._targets
        working = targets.dense.dtype
        shape = A.shape[0], len(targets.offsets)
        matrix = aligned_empty(shape[0] * shape[1], working).reshape(shape)

        def fill(span: slice) -> None:
            rows = encode(layout, A[span], working).rows
            sides = (targets, np.arange(shape[1])), (rows, np.arange(len(rows.offsets)))
            fill_matrix(layout.formula, *sides, make_scratch(targets), matrix[span])

        if matrix.size:
            fan_out(fill, row_spans(A, cost_per_value(targets) * shape[1], 0, n_jobs), n_jobs)
        if not layout.kernel.is_shift_invariant and not np.isfinite(matrix).all():
            raise overflow_error(layout.kernel)
        return matrix.astype(self._dtype, copy=False)


def kernel_matrix(
    kernel: Kernel, A: Matrix, B: Matrix, dtype: DTypeLike = np.float64, n_jobs: int | None = None
) -> NDArray[Any]:
    """K(A[i], B[j]) for any kernel but a precomputed one, computed in `dtype` where it can be."""
    return KernelAgainst(kernel, B, dtype)(A, n_jobs)
