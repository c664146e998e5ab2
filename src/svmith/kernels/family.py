"""Several kernels on the same rows. On wide rows, kernels of one distance compute it only once."""

from collections.abc import Sequence

import numpy as np

from svmith.kernels.definitions import POWERS
from svmith.kernels.gram import Gram
from svmith.kernels.kernel import Indices, Kernel, Matrix, Vector
from svmith.kernels.source import KernelSource
from svmith.kernels.tiles.formula import Formula, apply_formula, make_formula
from svmith.runtime import jit
from svmith.runtime.deadline import Deadline
from svmith.runtime.simd import aligned_empty, lanes, load, store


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
        self._X = X
        self._order = order
        self._n_jobs = n_jobs
        self._cache_size = cache_size / at_once
        # The narrowest kernel is the most sensitive to rounding, so its layout serves them all.
        self._narrowest = max(kernels, key=lambda kernel: kernel.scale)
        self._reduced: Gram | None = None  # the narrowest kernel's reduction
        if (
            len(kernels) > 1
            and all(k.is_shift_invariant and k.metric == self._narrowest.metric for k in kernels)
            and self._narrowest.scale > 0
            and 8 * X.shape[0] ** 2 * (1 + at_once) <= cache_size * 2**20
            and (source := self.source(self._narrowest)).is_wide
        ):
            self._reduced = Gram(source.layout.formula.reduction_only(), source.rows())
            self._reduced.complete(Deadline(), n_jobs)
            np.fill_diagonal(self._reduced.matrix, 0.0)

    def source(self, kernel: Kernel) -> KernelSource:
        if self._reduced is None:
            return KernelSource(
                kernel, self._X, self._cache_size, order=self._order, n_jobs=self._n_jobs
            )
        factor = (kernel.scale / self._narrowest.scale) ** POWERS[kernel.definition.reduction]
        values = aligned_empty(len(self._reduced.memory), float)
        _apply(make_formula(kernel), self._reduced.memory, factor, values)
        shape = self._reduced.matrix.shape
        return KernelSource(kernel, values[: shape[0] * shape[1]].reshape(shape), stored=True)


@jit(allocates=False)
def _apply(formula: Formula, reduced: Vector, factor: float, out: Vector) -> None:
    for at in range(0, len(reduced), lanes(reduced)):
        value = load(reduced, at) * factor
        store(out, at, apply_formula(formula, value, value))
