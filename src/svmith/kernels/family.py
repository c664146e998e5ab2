"""Several kernels on the same rows. On wide rows, RBF kernels share one pass over the columns."""

from collections.abc import Sequence

import numpy as np

from svmith.kernels.gram import Gram
from svmith.kernels.kernel import Indices, Kernel, Matrix, Vector
from svmith.kernels.source import KernelSource
from svmith.runtime.deadline import Deadline
from svmith.runtime.simd import aligned_empty

_WIDEST_RANGE = 2.0**20  # of gamma: the largest multiplies the smallest one's rounding by this
_LEAST_EXPONENT = -600.0  # keeps products clear of denormals, which are slow


class KernelFamily:
    """Sources on `X[order]`, of which `at_once` at a time fit in `cache_size` megabytes."""

    def __init__(
        self,
        kernels: Sequence[Kernel],
        X: Matrix,
        order: Indices | None,
        cache_size: float,
        at_once: int,
        n_jobs: int | None,
    ) -> None:
        self._X, self._order, self._n_jobs = X, order, n_jobs
        self._cache_size = cache_size / at_once
        self._least = min(kernel.gamma for kernel in kernels)
        self._exponents: Vector | None = None  # of the kernel with the least gamma
        if (
            len(kernels) > 1
            and all(k.name == "rbf" and k.gamma < self._least * _WIDEST_RANGE for k in kernels)
            and 8 * X.shape[0] ** 2 * (1 + at_once) <= cache_size * 2**20
            and (widest := self.source(Kernel("rbf", self._least))).is_wide
        ):
            gram = Gram(widest.layout.formula, widest.rows())
            gram.complete(Deadline(), n_jobs)
            matrix = gram.matrix[:, : X.shape[0]]
            self._exponents = np.log(matrix, out=matrix)
            np.fill_diagonal(self._exponents, 0.0)

    def source(self, kernel: Kernel) -> KernelSource:
        if self._exponents is None:
            options = self._X, self._cache_size
            return KernelSource(kernel, *options, order=self._order, n_jobs=self._n_jobs)
        matrix = aligned_empty(self._exponents.size, float).reshape(self._exponents.shape)
        for first in range(0, len(matrix), 32):  # a few rows at a time stay in the cache
            span = slice(first, first + 32)
            part = np.multiply(self._exponents[span], kernel.gamma / self._least, out=matrix[span])
            np.exp(part.clip(_LEAST_EXPONENT, 0.0, out=part), out=part)
        return KernelSource(Kernel("precomputed"), matrix)
