"""A training set's kernel matrix, from which any number of solvers draw."""

import threading
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from svmith.kernels import rounding
from svmith.kernels.cache import RowCache, make_cache
from svmith.kernels.kernel import Kernel, Matrix, Vector, overflow_error
from svmith.kernels.operator import KernelOperator, make_operator
from svmith.kernels.rows import Rows, cost_per_value, narrowed, plan_rows

_WIDE = 90  # the `cost_per_value` from which reading a value beats computing it


class KernelSource:
    """The kernel between the rows of X, with a cache of `cache_size` megabytes.

    Rows that are solved together, such as those of a class, should lie together. A linear
    kernel's rows are centered if `shift` allows it: where the multipliers sum to zero, that
    changes only the intercept.
    """

    def __init__(
        self, kernel: Kernel, X: Matrix, cache_size: float = 200.0, *, shift: bool = True
    ) -> None:
        self.kernel = kernel
        self.layout, self.rows, self.norms = plan_rows(
            kernel, X, shift=shift and kernel.name == "linear"
        )
        self.magnitudes = rounding.magnitudes(kernel, self.norms)
        self.largest = float(self.magnitudes.max())
        if not self.largest < 1e120:
            raise overflow_error(kernel)
        self.cost = cost_per_value(self.rows)
        self.allows_float32 = (
            kernel.name in ("rbf", "poly", "sigmoid")
            and self.largest < 1e6
            and bool((self.units < 0.01 * np.maximum(1, self.magnitudes)).all())
            and not self.layout.differences
        )
        wide = self.cost >= _WIDE and kernel.name != "linear"
        self._budget = wide * cache_size * 2**20
        self._ready: dict[Any, tuple[Rows, RowCache]] = {}
        self._lock = threading.Lock()

    @cached_property
    def units(self) -> Vector:
        return rounding.units(self.kernel, self.rows, self.norms)

    @cached_property
    def sizes(self) -> Vector:
        return rounding.sizes(self.kernel, self.norms)

    @cached_property
    def typical(self) -> float:
        """The median magnitude of a row."""
        sample = np.sort(self.magnitudes[:: len(self.norms) // 64 + 1])
        return float(sample[len(sample) // 2]) or self.largest or 1.0

    def release(self) -> None:
        """Free the cache and the float32 rows."""
        self._ready.clear()

    def operator(self, dtype: DTypeLike, n_targets: int, block_size: int) -> KernelOperator:
        """A view for one thread's solver, of up to `n_targets` variables."""
        with self._lock:
            if dtype not in self._ready:
                rows = self.rows if dtype == np.float64 else narrowed(self.rows)
                does_the_bulk = not any(len(cache.state) for _, cache in self._ready.values())
                self._ready[dtype] = rows, make_cache(rows, self._budget * does_the_bulk)
        return make_operator(self.layout.formula, *self._ready[dtype], n_targets, block_size)
