"""Weighted sums of a matrix's rows. BLAS spends most of so thin a product on repacking."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.kernels import Indices, Matrix
from svmith.runtime import jit
from svmith.runtime.simd import fma, item, lane_count, lanes, load, splat, store

_RUN = 64  # rows that stay in the nearest cache while all sums read them


def combine_rows(factors: Matrix, matrix: NDArray[Any], which: Indices) -> NDArray[Any]:
    """`factors.T @ matrix[which]`, in the matrix's precision."""
    count = factors.shape[1]
    width = matrix.shape[1]
    step = lane_count(np.float32)
    if matrix.dtype != np.float32 or sparse.issparse(factors) or width < step:
        return factors.T.astype(matrix.dtype) @ matrix[which]
    padded = np.zeros((len(which), count + -count % 4), np.float32)
    padded[:, :count] = factors
    sums = np.zeros((padded.shape[1], width + -width % step), np.float32)
    _combine(padded, np.ascontiguousarray(matrix), which, sums)
    last = sums.shape[1] - step  # the last vector was read from the end of each row
    sums[:, width - step : width] = sums[:, last:]
    return sums[:count, :width]


@jit(allocates=False)
def _combine(
    padded: NDArray[Any], matrix: NDArray[Any], which: Indices, sums: NDArray[Any]
) -> None:
    """Add to four rows of `sums` at a time, so that each load of the matrix serves four."""
    count, room = sums.shape
    width = matrix.shape[1]
    for first in range(0, len(which), _RUN):
        for start in range(0, room, lanes(sums)):
            column = min(start, width - lanes(sums))
            for group in range(0, count, 4):
                a = b = c = d = splat(sums, 0.0)
                for at in range(first, min(first + _RUN, len(which))):
                    part = load(matrix, item(which, at) * width + column)
                    k = at * count + group
                    a = fma(part, item(padded, k), a)
                    b = fma(part, item(padded, k + 1), b)
                    c = fma(part, item(padded, k + 2), c)
                    d = fma(part, item(padded, k + 3), d)
                place = group * room + start
                for total in (a, b, c, d):
                    store(sums, place, load(sums, place) + total)
                    place += room
