"""The whole kernel matrix of some rows, computed as one triangle and mirrored."""

import threading
from functools import partial

import numpy as np

from svmith.kernels.tiles.formula import Formula
from svmith.kernels.tiles.rows import Rows
from svmith.kernels.tiles.sweep import fill_matrix
from svmith.kernels.tiles.tile import make_scratch
from svmith.runtime.deadline import Deadline
from svmith.runtime.simd import aligned_empty, lane_count
from svmith.runtime.threads import fan_out


class Gram:
    """Every thread that needs the matrix helps to fill it, one panel of columns at a time.

    `matrix` has spare columns at its right, and lies at the start of `memory`, whose length is a
    whole number of vectors.
    """

    def __init__(self, formula: Formula, rows: Rows) -> None:
        self._formula = formula
        self._rows = rows
        n = len(rows.offsets)
        self._width = lane_count(rows.dense.dtype)
        self._locks = {first: threading.Lock() for first in range(0, n, self._width)[::-1]}
        self._left = set(self._locks)
        # Rows start on a cache line, and an odd number of lines apart, so they share no cache set.
        line = 64 // rows.dense.itemsize
        stride = (-(-n // line) | 1) * line
        self.memory = aligned_empty(-(-n * stride // self._width) * self._width, rows.dense.dtype)
        self.matrix = self.memory[: n * stride].reshape(n, stride)

    def complete(self, deadline: Deadline, n_jobs: int | None) -> bool:
        """Fill what is left, unless time runs out first. Returns whether it is whole."""
        for wait in (False, True):  # first the panels that no other thread is filling
            if self._left:
                fan_out(partial(self._fill, deadline, wait), self._locks, n_jobs)
        return not self._left

    def _fill(self, deadline: Deadline, wait: bool, first: int) -> None:
        if first not in self._left or not self._locks[first].acquire(wait):
            return
        try:
            if first in self._left and not deadline.expired:
                rows = self._rows
                matrix = self.matrix
                numbers = np.arange(min(first + self._width, len(matrix)))
                sides = (rows, numbers[first:]), (rows, numbers)
                fill_matrix(self._formula, *sides, make_scratch(rows), matrix)
                matrix[first : len(numbers), :first] = matrix[:first, first : len(numbers)].T
                self._left.remove(first)
        finally:
            self._locks[first].release()
