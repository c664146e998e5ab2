"""A kernel that the user gives as a function of two sets of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from svmith.estimators.validation.inputs import is_finite
from svmith.kernels import Indices, Vector
from svmith.runtime.memory import require_memory
from svmith.runtime.threads import fan_out

_FEW_ROWS = 1000  # up to here, one call on all rows is quick enough
_STRIP_VALUES = 2**19  # of one call, so that the function's own arrays stay in cache


class KernelFunction:
    """Calls `function` against the training `rows`, always from the caller's thread.

    If a trial shows that a value depends on its two rows alone, half of the matrix is enough for a
    fit, and the support vectors for a prediction. Any other function gets all rows, as in
    scikit-learn.
    """

    # Pickles hold these attributes under this module's name, so neither may be renamed.
    def __init__(self, function: Callable[[Any, Any], Any], rows: Any) -> None:
        self._function = function
        self._rows = rows
        count = _count(rows)
        remedy = "Use a built-in kernel, which needs no matrix, or fewer rows."
        require_memory(8 * count**2, f"A kernel function's matrix for {count:,} rows", remedy)
        sliceable = type(rows) in (np.ndarray, sparse.csr_array, sparse.csr_matrix)
        self._pairwise = sliceable and count > _FEW_ROWS and self._seems_pairwise()

    @property
    def function(self) -> Callable[[Any, Any], Any]:
        return self._function

    def gram(self, n_jobs: int | None) -> Vector:
        """Return the kernel matrix between all training rows."""
        rows = self._rows
        count = _count(self._rows)
        if not self._pairwise:
            return self._call(rows, rows)
        matrix = np.empty((count, count))
        step = max(64, _STRIP_VALUES // count)
        strips = [slice(first, min(first + step, count)) for first in range(0, count, step)]
        for strip in strips:
            matrix[strip, : strip.stop] = self._call(rows[strip], rows[: strip.stop])

        def mirror(strip: slice) -> None:
            matrix[: strip.start, strip] = matrix[strip, : strip.start].T

        fan_out(mirror, strips[::-1], n_jobs)
        return matrix

    def narrow_to(self, support: Indices) -> Indices:
        """Keep only the support vectors, if that is safe, and return their columns in `against`."""
        if not (self._pairwise and len(support)):
            return support
        self._rows = self._rows[support]
        return np.arange(len(support))

    def against(self, X: Any) -> Vector:
        """Return the kernel matrix between X and the rows that were kept."""
        return self._call(X, self._rows)

    def _seems_pairwise(self) -> bool:
        """Whether, on a sample, the function is symmetric and ignores the other rows of a call."""
        picked = slice(None, None, _count(self._rows) // 40)
        sample = self._rows[picked].copy()
        try:
            whole = self._call(sample, sample)
            pairs = [
                (whole.T, whole),
                (self._call(sample[:25], sample[10:]), whole[:25, 10:]),
                (self._call(sample[:3], self._rows)[:, picked], whole[:3]),
            ]
        except Exception:  # it may be written for the whole table; if not, that call will fail too
            return False
        return all(np.abs(a - b).max() <= 1e-11 * np.abs(b).mean() for a, b in pairs)

    def _call(self, A: Any, B: Any) -> Vector:
        matrix = self._function(A, B)
        shape = (_count(A), _count(B))
        matrix = np.ascontiguousarray(
            matrix.toarray() if sparse.issparse(matrix) else matrix, float
        )
        if matrix.shape != shape:
            raise ValueError(
                f"The kernel function returned shape {matrix.shape} for {shape[0]} and {shape[1]} "
                f"rows. It must return a matrix of shape {shape}."
            )
        if not is_finite(matrix):
            raise ValueError(
                "The kernel function returned NaN or infinity. If it overflows, scale the columns."
            )
        return matrix


def _count(rows: Any) -> int:
    return int(rows.shape[0] if hasattr(rows, "shape") else len(rows))
