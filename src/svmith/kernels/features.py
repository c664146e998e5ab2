"""Rows as explicit features, for the solvers of the linear kernel."""

from functools import cached_property

import numpy as np
from scipy import sparse

from svmith.kernels.kernel import Indices, Matrix, Vector
from svmith.kernels.source import KernelSource

_MOST_COLUMNS = 3000
_BLOCK = 2**16  # entries that are weighted at a time


class Features:
    """The centered matrix Z with one row for each of `rows`: dense columns, then sparse ones."""

    def __init__(self, source: KernelSource, rows: Indices) -> None:
        self._stored = source.rows()
        self._rows = rows
        self._place = source.layout.place
        self.center = source.layout.center
        self.n_dense = source.layout.n_dense
        self.largest = source.largest  # norm of a row
        self.shape = len(rows), len(self.center)
        self.is_narrow = len(self.center) <= _MOST_COLUMNS  # enough for a d x d matrix
        lengths = np.diff(self._stored.starts)[rows] + self.n_dense
        self.n_entries = float(lengths.sum())
        self.n_products = float((lengths * (lengths - self.n_dense)).sum())  # with sparse entries

    @cached_property
    def _parts(self) -> tuple[Vector, sparse.csr_array | None]:
        stored = self._stored
        rows = self._rows
        dense = stored.dense[rows]
        if not stored.n_sparse:
            return dense, None
        shape = len(stored.offsets), stored.n_sparse
        return dense, sparse.csr_array((stored.values, stored.columns, stored.starts), shape)[rows]

    def apply(self, w: Vector) -> Vector:
        """Z @ w."""
        dense, stored = self._parts
        product = dense @ w[: self.n_dense]
        return product if stored is None else product + stored @ w[self.n_dense :]

    def combine(self, weights: Matrix) -> Vector:
        """weights @ Z, for a vector of weights or a sparse matrix of them."""
        dense, stored = self._parts
        product = weights @ dense
        if stored is None:
            return product
        rest = weights @ stored
        return np.concatenate([product, rest.toarray() if sparse.issparse(rest) else rest], axis=-1)

    def gram(self, weights: Vector) -> Vector:
        """Z' diag(weights) Z, for weights of 0 or more."""
        dense, stored = self._parts
        split = self.n_dense
        gram = np.zeros((self.shape[1], self.shape[1]))
        roots = np.sqrt(weights)[:, None]
        step = max(512, _BLOCK // max(1, split))
        for first in range(0, len(dense), step):
            part = dense[first : first + step] * roots[first : first + step]
            gram[:split, :split] += part.T @ part
        if stored is not None:
            weighted = stored.copy()
            weighted.data *= np.repeat(weights, np.diff(stored.indptr))
            gram[split:, :split] = weighted.T @ dense
            gram[:split, split:] = gram[split:, :split].T
            gram[split:, split:] = (weighted.T @ stored).toarray()
        return gram

    def in_columns(self, w: Vector) -> Vector:
        """A direction in the order of the table's own columns."""
        return w[..., np.where(self._place >= 0, self._place, self.n_dense + ~self._place)]
