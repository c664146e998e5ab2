"""Centers, and the features that they give to rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from svmith.kernels import Indices, Kernel, Matrix, Vector, kernel_matrix
from svmith.solvers.sparse.blocks import RowBlocks

_RIDGE = 1e-6  # of the mean diagonal: keeps the weights of near-equal centers finite


class Centers(NamedTuple):
    """Points, with the numbers of the training rows that they are or started from."""

    kernel: Kernel
    points: Matrix
    numbers: Indices

    @classmethod
    def among(cls, kernel: Kernel, rows: RowBlocks, which: Indices) -> "Centers":
        return cls(kernel, rows.X[which], rows.places(which))

    def take(self, which: Indices) -> "Centers":
        return Centers(self.kernel, self.points[which], self.numbers[which])

    def features(self, X: Matrix, *, precise: bool = True) -> NDArray[Any]:
        """K(X[i], points[j]). Unless `precise`, the bounded RBF kernel comes in float32."""
        if self.kernel.name == "precomputed":
            return X[:, self.numbers].toarray() if sparse.issparse(X) else X[:, self.numbers]
        dtype = np.float64 if precise or self.kernel.name != "rbf" else np.float32
        return kernel_matrix(self.kernel, X, self.points, dtype, n_jobs=1)

    def penalty(self) -> Vector:
        """The centers' own kernel matrix, shifted as far as it takes to be positive definite."""
        matrix = self.features(self.points)
        diagonal = np.einsum("ii->i", matrix)
        if not matrix.size:
            return matrix
        if self.kernel.name not in ("rbf", "linear"):
            diagonal -= 1.01 * min(0.0, linalg.eigvalsh(matrix, subset_by_index=[0, 0])[0])
        diagonal += _RIDGE * (diagonal.mean() or 1.0)
        return matrix
