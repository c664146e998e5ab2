"""Sparse rows as slices of shared arrays, so that choosing and joining them takes one copy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.preprocessing.inputs import Positions
from svmith.runtime import jit


class RowSlices(NamedTuple):
    """Row i holds `values[starts[i]:ends[i]]`, in those `columns`, which ascend."""

    values: NDArray[Any]
    columns: NDArray[np.int32]
    starts: Positions
    ends: Positions
    width: int

    @classmethod
    def of(cls, X: Any) -> RowSlices:
        X = sparse.csr_array(X)
        edges = X.indptr.astype(np.intp)
        return cls(X.data, X.indices.astype(np.int32), edges[:-1], edges[1:], X.shape[1])

    def take(self, rows: Positions) -> RowSlices:
        return self._replace(starts=self.starts[rows], ends=self.ends[rows])


def side_by_side(parts: Sequence[RowSlices]) -> sparse.csr_matrix:
    """Return the parts, which have equally many rows, as one float64 matrix."""
    edges = np.append(0, np.sum([part.ends - part.starts for part in parts], axis=0).cumsum())
    values = np.empty(edges[-1])
    columns = np.empty(edges[-1], np.int32)
    cursors = edges[:-1].copy()
    width = 0
    for part in parts:
        _append(part, width, cursors, values, columns)
        width += part.width
    pointers = edges.astype(np.int32) if edges[-1] < 2**31 else edges
    return sparse.csr_matrix((values, columns, pointers), (len(cursors), width))


@jit(allocates=False)
def _append(
    part: RowSlices, shift: int, cursors: Positions, values: Any, columns: NDArray[np.int32]
) -> None:
    for row in range(len(cursors)):
        source = slice(part.starts[row], part.ends[row])
        own_values, own_columns = part.values[source], part.columns[source]
        new_values, new_columns = values[cursors[row] :], columns[cursors[row] :]
        for at in range(len(own_values)):
            new_values[at] = own_values[at]
            new_columns[at] = own_columns[at] + shift
        cursors[row] += len(own_values)
