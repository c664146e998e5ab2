"""A training set's kernel matrix, from which any number of solvers draw."""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from svmith.kernels import rounding
from svmith.kernels.cache import RowCache, make_cache
from svmith.kernels.gram import Gram
from svmith.kernels.kernel import (
    PRECOMPUTED,
    Formula,
    Indices,
    Kernel,
    Matrix,
    Vector,
    overflow_error,
)
from svmith.kernels.operator import KernelOperator, make_operator
from svmith.kernels.rows import Rows, cost_per_value, encode, first_equals, plan_rows, stored_rows
from svmith.kernels.sweep import Runs, weighted_sums
from svmith.kernels.tiles import make_scratch
from svmith.runtime.deadline import Deadline
from svmith.runtime.simd import aligned_empty, lane_count

_WIDE = 90  # the `cost_per_value` from which reading a value beats computing it
_BLOCK_VALUES = 2**17
FEW_VARIABLES = 384  # up to here, one float64 block holds the whole problem
_CURVED = "rbf", "poly", "sigmoid"


class KernelSource:
    """The kernel between the rows `X[order]`, with a cache of `cache_size` megabytes.

    Rows that are solved together, such as those of a class, should lie together. A linear
    kernel's rows are centered if `shift` allows it: where the multipliers sum to zero, that
    changes only the intercept. A precomputed kernel takes no `order`.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Matrix,
        cache_size: float = 200.0,
        *,
        shift: bool = True,
        order: Indices | None = None,
        n_jobs: int | None = 1,
    ) -> None:
        self.kernel, self._given, self._n_jobs = kernel, (X, order), n_jobs
        curved = kernel.name in _CURVED
        dtype = np.float32 if curved and X.shape[0] > FEW_VARIABLES else np.float64
        self.layout, (rows, self.norms, self.units) = plan_rows(
            kernel, X, dtype, shift=shift and kernel.name == "linear", order=order, n_jobs=n_jobs
        )
        self.magnitudes = rounding.magnitudes(kernel, self.norms)
        self.largest = float(self.magnitudes.max())
        if not self.largest < 1e120:
            raise overflow_error(kernel)
        self.cost = cost_per_value(rows)
        self.is_wide = curved and self.cost >= _WIDE
        self.wants_all: bool | None = None  # whether the solver will touch most of the matrix
        self._budget = self.is_wide * cache_size * 2**20
        self._rows: dict[Any, Rows] = {rows.dense.dtype.type: rows}
        self._stores: dict[Any, RowCache | Gram] = {}
        self._lock = threading.RLock()

    @cached_property
    def allows_float32(self) -> bool:
        return (
            self.kernel.name in _CURVED
            and self.largest < 1e6
            and not self.layout.formula.differences
            and bool((self.units < 0.01 * np.maximum(1, self.magnitudes)).all())
        )

    @cached_property
    def sizes(self) -> Vector:
        return rounding.sizes(self.kernel, self.norms)

    @cached_property
    def typical(self) -> float:
        """The median magnitude of a row."""
        sample = np.sort(self.magnitudes[:: len(self.norms) // 64 + 1])
        return float(sample[len(sample) // 2]) or self.largest or 1.0

    @cached_property
    def originals(self) -> Indices | None:
        """For each row, the first that equals it; None unless a fifth of the rows are repeats."""
        most = 0.8 * len(self.norms)
        if (
            self.kernel.name == "precomputed"
            or np.count_nonzero(np.diff(np.sort(self.norms))) > most
        ):
            return None
        originals = first_equals(self.rows())
        return (
            None if np.count_nonzero(originals == np.arange(len(originals))) > most else originals
        )

    def rows(self, dtype: type = np.float64) -> Rows:
        with self._lock:
            if dtype not in self._rows:
                X, order = self._given
                self._rows[dtype] = encode(self.layout, X, dtype, order, self._n_jobs).rows
            return self._rows[dtype]

    def part(self, rows: Indices) -> "KernelSource":
        """A source of only these rows, without a cache."""
        X, order = self._given
        return KernelSource(self.kernel, X, 0.0, order=rows if order is None else order[rows])

    def sums(
        self, targets: Indices, rows: Indices, weights: Vector, counts: Indices, intercept: Vector
    ) -> Iterator[Vector]:
        """Many functions at the rows `targets`, in float64: blocks of functions x targets.

        Function i is `intercept[i]` plus the next `counts[i]` of the weighted `rows`. The kernel
        values of all rows are held for one panel of targets, so this suits few rows.
        """
        stored, width, used = self.rows(), lane_count(float), np.zeros(len(self.norms), bool)
        used[rows] = used[0] = True
        ids, outputs = used.nonzero()[0], np.arange(len(counts))
        starts = np.concatenate([[0], counts.cumsum()])
        runs = Runs(np.array([0, len(counts)]), starts, outputs, rows * width, weights, intercept)
        values = aligned_empty(len(used) * width, float)
        scratch = make_scratch(stored)._replace(values=values, indices=ids[None] * width)
        step = width * max(1, _BLOCK_VALUES // (width * len(counts)))
        for first in range(0, max(1, len(targets)), step):
            sides = (stored, targets[first : first + step]), (stored, ids)
            yield weighted_sums(self.layout.formula, *sides, runs, scratch)[0]

    def holds_all(self, dtype: type) -> bool:
        """Whether what is left of the cache has room for the whole matrix."""
        return len(self.norms) * (len(self.norms) + 32) * np.dtype(dtype).itemsize <= self._budget

    @property
    def _rereads(self) -> bool:
        """Whether a cache of rows pays. In a single fit, short sparse rows are as cheap to redo."""
        return bool(self.wants_all) or self.layout.n_dense >= _WIDE - 10 or self.cost >= 4 * _WIDE

    def release(self) -> None:
        """Free the cache."""
        self._stores.clear()

    def operator(
        self, dtype: type, n_targets: int, block_size: int, deadline: Deadline
    ) -> KernelOperator:
        """A view for one thread's solver, of up to `n_targets` variables."""
        formula, rows = self.layout.formula, self.rows(dtype)
        with self._lock:
            if dtype not in self._stores and self.wants_all and self.holds_all(dtype):
                self._stores[dtype] = gram = Gram(formula, rows)
                self._budget -= gram.matrix.nbytes
            elif dtype not in self._stores:
                self._stores[dtype] = cache = make_cache(rows, self._budget * self._rereads)
                self._budget *= not len(cache.state)
        store = self._stores[dtype]
        if isinstance(store, Gram):
            if store.complete(deadline, self._n_jobs):
                formula, rows = Formula(PRECOMPUTED, 0, 0.0, False), stored_rows(store.matrix)
            store = make_cache(rows, 0)
        return make_operator(formula, rows, store, n_targets, block_size)
