"""Kernel matrices between two sets of rows."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from svmith.kernels.kernel import Kernel, Matrix, overflow_error
from svmith.kernels.rows import cost_per_value, encode, plan_rows
from svmith.kernels.sweep import fill_matrix, row_spans
from svmith.kernels.tiles import make_scratch
from svmith.runtime.simd import aligned_empty
from svmith.runtime.threads import fan_out


class KernelAgainst:
    """`kernel_matrix` as a function of A, with B prepared once."""

    def __init__(self, kernel: Kernel, B: Matrix, dtype: DTypeLike = np.float64) -> None:
        self._layout, (self._targets, _, _) = plan_rows(kernel, B, dtype)
        self._dtype = dtype

    def __call__(self, A: Matrix, n_jobs: int | None = None) -> NDArray[Any]:
        layout, targets = self._layout, self._targets
        working, shape = targets.dense.dtype, (A.shape[0], len(targets.offsets))
        matrix = aligned_empty(shape[0] * shape[1], working).reshape(shape)

        def fill(span: slice) -> None:
            rows, scratch = encode(layout, A[span], working).rows, make_scratch(targets)
            sides = (targets, np.arange(shape[1])), (rows, np.arange(len(rows.offsets)))
            fill_matrix(layout.formula, *sides, scratch, matrix[span])

        if matrix.size:
            fan_out(fill, row_spans(A, cost_per_value(targets) * shape[1], 0, n_jobs), n_jobs)
        if layout.kernel.name != "rbf" and not np.isfinite(matrix).all():
            raise overflow_error(layout.kernel)
        return matrix.astype(self._dtype, copy=False)


def kernel_matrix(
    kernel: Kernel, A: Matrix, B: Matrix, dtype: DTypeLike = np.float64, n_jobs: int | None = None
) -> NDArray[Any]:
    """K(A[i], B[j]) for any kernel but a precomputed one, computed in `dtype` where it can be."""
    return KernelAgainst(kernel, B, dtype)(A, n_jobs)
