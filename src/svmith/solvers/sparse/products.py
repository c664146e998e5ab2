"""Weighted sums of a matrix's rows. BLAS spends most of so thin a product on repacking."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices
from svmith.runtime import jit
from svmith.runtime.simd import (
    fma,
    item,
    lane_count,
    lane_numbers,
    lanes,
    load,
    splat,
    store,
    where_greater,
)

_RUN = 64  # rows that stay in the nearest cache while all sums read them


def combine_rows(factors: NDArray[Any], matrix: NDArray[Any], which: Indices) -> NDArray[Any]:
    """`factors.T @ matrix[which]`, in the matrix's precision."""
    factors, (_, count), width = factors.astype(matrix.dtype), factors.shape, matrix.shape[1]
    if (
        matrix.dtype != np.float32
        or not isinstance(factors, np.ndarray)
        or width < lane_count(np.float32)
    ):
        return factors.T @ matrix[which]
    sums = np.zeros((count, width), np.float32)
    factors, matrix = np.ascontiguousarray(factors), np.ascontiguousarray(matrix)
    _combine(factors, matrix, which, sums)
    return sums


@jit(allocates=False)
def _combine(
    factors: NDArray[Any], matrix: NDArray[Any], which: Indices, sums: NDArray[Any]
) -> None:
    count, width = sums.shape
    for first in range(0, len(which), _RUN):
        for start in range(0, width, lanes(sums)):
            column = min(start, width - lanes(sums))
            for a in range(0, count, 4):
                b, c, d = min(a + 1, count - 1), min(a + 2, count - 1), min(a + 3, count - 1)
                sa = sb = sc = sd = splat(sums, 0.0)
                for at in range(first, min(first + _RUN, len(which))):
                    part, row = load(matrix, item(which, at) * width + column), at * count
                    sa, sb = (
                        fma(part, item(factors, row + a), sa),
                        fma(part, item(factors, row + b), sb),
                    )
                    sc, sd = (
                        fma(part, item(factors, row + c), sc),
                        fma(part, item(factors, row + d), sd),
                    )
                # The last vector overlaps the one before, and the last group repeats a sum.
                fresh = where_greater(lane_numbers(sums), start - column - 0.5, 1.0, 0.0)
                sa, sb = (
                    fma(sa, fresh, load(sums, a * width + column)),
                    fma(sb, fresh, load(sums, b * width + column)),
                )
                sc, sd = (
                    fma(sc, fresh, load(sums, c * width + column)),
                    fma(sd, fresh, load(sums, d * width + column)),
                )
                store(sums, a * width + column, sa)
                store(sums, b * width + column, sb)
                store(sums, c * width + column, sc)
                store(sums, d * width + column, sd)
