"""The whole kernel matrix of some rows, at half the cost: each tile serves its mirror image too."""

import threading
from functools import partial

import numpy as np

from svmith.kernels.kernel import Formula
from svmith.kernels.rows import Rows
from svmith.kernels.sweep import fill_matrix
from svmith.kernels.tiles import make_scratch
from svmith.runtime.deadline import Deadline
from svmith.runtime.simd import aligned_empty, lane_count
from svmith.runtime.threads import fan_out


class Gram:
    """Every thread that needs the matrix helps to fill it. Its values equal the tiles' own."""

    def __init__(self, formula: Formula, rows: Rows) -> None:
        self._formula, self._rows, n = formula, rows, len(rows.offsets)
        self._width = lane_count(rows.dense.dtype)
        self._locks = {first: threading.Lock() for first in range(0, n, self._width)[::-1]}
        self._left = set(self._locks)
        # Rows start on a cache line, and an odd number of lines apart, so they share no cache set.
        line = 64 // rows.dense.itemsize
        stride = (-(-n // line) | 1) * line
        self.matrix = aligned_empty(n * stride, rows.dense.dtype).reshape(n, stride)

    def complete(self, deadline: Deadline, n_jobs: int | None) -> bool:
        """Fill what is left, unless time runs out first. Returns whether it is whole."""
        for wait in (False, True):
            if self._left:
                fan_out(partial(self._fill, deadline, wait), self._locks, n_jobs)
        return not self._left

    def _fill(self, deadline: Deadline, wait: bool, first: int) -> None:
        if first not in self._left or not self._locks[first].acquire(wait):
            return
        try:
            if first in self._left and not deadline.expired:
                rows, matrix = self._rows, self.matrix
                numbers = np.arange(min(first + self._width, len(matrix)))
                sides = (rows, numbers[first:]), (rows, numbers)
                fill_matrix(self._formula, *sides, make_scratch(rows), matrix)
                matrix[first : len(numbers), :first] = matrix[:first, first : len(numbers)].T
                self._left.remove(first)
        finally:
            self._locks[first].release()
