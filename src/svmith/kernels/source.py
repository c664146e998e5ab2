"""A training set's kernel matrix, which any number of solvers and threads can share."""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from svmith.data.sampling import first_equal_rows
from svmith.kernels import rounding
from svmith.kernels.cache import RowCache, make_cache
from svmith.kernels.definitions import PRECOMPUTED
from svmith.kernels.gram import Gram
from svmith.kernels.kernel import Indices, Kernel, Matrix, Vector, overflow_error
from svmith.kernels.operator import KernelOperator, make_operator
from svmith.kernels.tiles.formula import make_formula
from svmith.kernels.tiles.rows import (
    Rows,
    cost_per_value,
    encode,
    plan_rows,
    stored_rows,
)
from svmith.kernels.tiles.sweep import SparseWeights, weighted_sums
from svmith.kernels.tiles.tile import make_scratch
from svmith.runtime.deadline import Deadline
from svmith.runtime.simd import aligned_empty, lane_count

_WIDE = 90  # the `cost_per_value` from which reading a value beats computing it
_BLOCK_VALUES = 2**17
FEW_VARIABLES = 384  # up to here, one float64 block holds the whole problem
_STORED = Kernel(PRECOMPUTED.name)


class KernelSource:
    """The kernel between the rows `X[order]`, with a cache of `cache_size` megabytes.

    Rows that are solved together, such as those of a class, should lie together. A linear
    kernel's rows are centered if `shift` allows it: where the multipliers sum to zero, that
    changes only the intercept. If the kernel is precomputed or `stored` is set, X is its matrix,
    and there is no `order`.

    Attributes
    ----------
    is_stored : bool
        Whether values are read from a matrix that was given.
    has_features : bool
        Whether the rows are at hand as the features of a linear kernel.
    is_wide : bool
        Whether computing a value costs more than reading it, so that a cache pays.
    cost : float
        The work of one value, in dense columns.
    norms, units, magnitudes : ndarray
        Each row's norm, error unit and magnitude; see `kernels.rounding`.
    largest : float
        The largest magnitude.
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
        stored: bool = False,
    ) -> None:
        self.kernel = kernel
        self.is_stored = stored or kernel.is_precomputed
        self.has_features = kernel.is_linear and not self.is_stored
        self._computes = not (self.is_stored or self.has_features)
        self._X = X
        self._order = order
        self._n_jobs = n_jobs
        self.layout, (rows, self.norms, self.units) = plan_rows(
            _STORED if self.is_stored else kernel,
            X,
            np.float32 if self._computes and X.shape[0] > FEW_VARIABLES else np.float64,
            shift=shift and self.has_features,
            order=order,
            n_jobs=n_jobs,
        )
        self.magnitudes = rounding.magnitudes(self.layout.kernel, self.norms)
        self.largest = float(self.magnitudes.max())
        if not self.largest < 1e120:
            raise overflow_error(kernel)
        self.cost = cost_per_value(rows)
        self.is_wide = self._computes and self.cost >= _WIDE
        self._cache_bytes = cache_size * 2**20 if self.is_wide else 0.0  # not yet in use
        self._rows: dict[Any, Rows] = {rows.dense.dtype.type: rows}
        self._caches: dict[Any, RowCache | Gram] = {}
        self._lock = threading.RLock()

    @cached_property
    def allows_float32(self) -> bool:
        """Whether float32 gets every value to within a hundredth."""
        return (
            self._computes
            and self.largest < 1e6
            and not self.layout.formula.differences
            and bool((self.units < 0.01 * np.maximum(1, self.magnitudes)).all())
        )

    @cached_property
    def sizes(self) -> Vector:
        """Each row's factor in the error bound, as a term of a sum; see `kernels.rounding`."""
        return rounding.sizes(self.layout.kernel, self.norms)

    @cached_property
    def typical(self) -> float:
        """The median magnitude of a row."""
        sample = np.sort(self.magnitudes[:: len(self.norms) // 64 + 1])
        return float(sample[len(sample) // 2]) or self.largest or 1.0

    @cached_property
    def originals(self) -> Indices | None:
        """For each row, the first that equals it; None unless a fifth of the rows are repeats."""
        most_distinct = 0.8 * len(self.norms)
        if self.is_stored or np.count_nonzero(np.diff(np.sort(self.norms))) > most_distinct:
            return None
        originals = first_equal_rows(self._X if self._order is None else self._X[self._order])
        n_distinct = np.count_nonzero(originals == np.arange(len(originals)))
        return None if n_distinct > most_distinct else originals

    def rows(self, dtype: type = np.float64) -> Rows:
        """The encoded rows in this precision."""
        with self._lock:
            if dtype not in self._rows:
                encoded = encode(self.layout, self._X, dtype, self._order, self._n_jobs)
                self._rows[dtype] = encoded.rows
            return self._rows[dtype]

    def part(self, rows: Indices) -> KernelSource:
        """A source of only these rows, without a cache."""
        if self.is_stored:
            return KernelSource(self.kernel, self._X[np.ix_(rows, rows)], stored=True)
        order = rows if self._order is None else self._order[rows]
        return KernelSource(self.kernel, self._X, 0.0, order=order)

    def sums(
        self, targets: Indices, rows: Indices, weights: Vector, counts: Indices, intercept: Vector
    ) -> Iterator[Vector]:
        """Evaluate many functions at the rows `targets` in float64, as blocks of functions x rows.

        Function i is `intercept[i]` plus the weighted kernel at the next `counts[i]` of `rows`.
        The values of all rows against one panel of targets are held at once, so this suits a
        source with few rows.
        """
        encoded = self.rows()
        width = lane_count(float)
        used = np.zeros(len(self.norms), bool)
        used[rows] = used[0] = True
        centers = used.nonzero()[0]
        terms = SparseWeights(
            chunk_starts=np.array([0, len(counts)]),
            group_starts=np.concatenate([[0], counts.cumsum()]),
            group_outputs=np.arange(len(counts)),
            places=rows * width,
            values=weights,
            intercept=intercept,
        )
        values = aligned_empty(len(used) * width, float)
        scratch = make_scratch(encoded)._replace(values=values, indices=centers[None] * width)
        step = width * max(1, _BLOCK_VALUES // (width * len(counts)))
        for first in range(0, max(1, len(targets)), step):
            sides = (encoded, targets[first : first + step]), (encoded, centers)
            yield weighted_sums(self.layout.formula, *sides, terms, scratch)[0]

    def holds_all(self, dtype: type) -> bool:
        """Whether what is left of the cache has room for the whole matrix."""
        n_rows = len(self.norms)
        return n_rows * (n_rows + 32) * np.dtype(dtype).itemsize <= self._cache_bytes

    def release(self) -> None:
        """Free the cache."""
        self._caches.clear()

    def operator(
        self, dtype: type, n_targets: int, block_size: int, deadline: Deadline, *, reuse: bool
    ) -> KernelOperator:
        """A view for one thread's solver, of up to `n_targets` variables.

        `reuse` says that most of the matrix will be read, repeatedly. The first call for each
        precision chooses the cache by it.
        """
        formula = self.layout.formula
        rows = self.rows(dtype)
        with self._lock:
            if dtype not in self._caches:
                self._caches[dtype] = self._make_cache(dtype, reuse)
            cache = self._caches[dtype]
        if isinstance(cache, Gram):
            if cache.complete(deadline, self._n_jobs):
                formula = make_formula(_STORED)
                rows = stored_rows(cache.matrix)
            cache = make_cache(rows, 0)
        return make_operator(formula, rows, cache, n_targets, block_size)

    def _make_cache(self, dtype: type, reuse: bool) -> RowCache | Gram:
        rows = self.rows(dtype)
        if reuse and self.holds_all(dtype):
            gram = Gram(self.layout.formula, rows)
            self._cache_bytes -= gram.matrix.nbytes
            return gram
        # Within a single fit, short sparse rows are as cheap to compute again as to look up.
        pays = reuse or self.layout.n_dense >= _WIDE - 10 or self.cost >= 4 * _WIDE
        cache = make_cache(rows, self._cache_bytes if pays else 0)
        if len(cache.state):
            self._cache_bytes = 0.0
        return cache
