"""Rows in the form that the tiles read: centered, scaled, and split by density.

A column that mostly holds one value (one-hot, standardized or not) is stored sparsely, as its
departures from that value. The split follows the numbers, never their container.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from svmith.kernels.kernel import KERNEL_NAMES, Formula, Indices, Kernel, Matrix, Vector
from svmith.runtime import jit

_SAMPLE = 63  # rows that decide each column's center and density
_SPARSE_COST = 3  # of a stored entry, in dense columns
_SPARSE_OVERHEAD = 16  # of a row's sparse loop, in dense columns
_FAR = 300.0  # a scaled distance from the center at which dot products lose 1e-11


class Rows(NamedTuple):
    """Scaled rows. A precomputed kernel keeps its matrix in `dense`, with `n_dense` 0."""

    dense: NDArray[Any]
    n_dense: int
    starts: Indices  # the sparse columns, as CSR
    columns: NDArray[np.int32]
    values: NDArray[Any]
    n_sparse: int
    offsets: NDArray[Any]  # added to each dot product: -|z|^2 / 2 for RBF; else the row's number


class Layout(NamedTuple):
    """How the columns of a table become `Rows` for one kernel."""

    kernel: Kernel
    center: Vector
    place: Indices  # of each column: its position if dense, ~position if sparse
    n_dense: int
    differences: bool = False

    @property
    def formula(self) -> Formula:
        name, _, degree, coef0 = self.kernel
        return Formula(KERNEL_NAMES.index(name), int(degree), float(coef0), self.differences)


def plan_rows(kernel: Kernel, X: Matrix, *, shift: bool = False) -> tuple[Layout, Rows, Vector]:
    """A layout that suits X, X in it as float64, and the rows' squared norms.

    Rows are centered for the RBF kernel, which cannot tell, and for any other with `shift`.
    """
    if kernel.name == "precomputed":
        starts, numbers = np.zeros(len(X) + 1, np.intp), np.arange(len(X), dtype=float)
        X = np.require(X, requirements=["C", "W"])
        rows = Rows(X, 0, starts, np.empty(0, np.int32), np.empty(0), 0, numbers)
        return Layout(kernel, np.empty(0), starts[:0], 0), rows, np.abs(X.diagonal())
    center, is_dense = _survey(X, centered=shift or kernel.name == "rbf")
    layout = _layout(kernel, center, is_dense)
    rows, norms = encode(layout, X, np.float64)
    if kernel.name == "rbf" and not norms.max(initial=0) < _FAR**2:
        # Differences are taken in dense columns only, so those with huge entries join them.
        peaks = np.zeros(rows.n_sparse)
        np.maximum.at(peaks, rows.columns, np.abs(rows.values))
        affordable = max(4 * len(rows.values), 10**7) // len(norms)
        highest = np.argsort(-peaks, kind="stable")[:affordable]
        is_dense[np.flatnonzero(~is_dense)[highest[peaks[highest] > _FAR]]] = True
        del rows
        layout = _layout(kernel, center, is_dense)._replace(differences=True)
        rows, norms = encode(layout, X, np.float64)
    return layout, rows, norms


def _survey(X: Matrix, *, centered: bool) -> tuple[Vector, NDArray[np.bool_]]:
    """Each column's center (a median, which outliers cannot move), and whether it is dense."""
    n_columns = X.shape[1]
    sample = X[:: max(1, X.shape[0] // _SAMPLE)]
    count = sample.shape[0]
    if sparse.issparse(X):
        stored = np.bincount(sample.indices[sample.data != 0], minlength=n_columns)
    else:
        stored = (sample != 0).sum(axis=0)
    center = np.zeros(n_columns)
    if centered and count:
        full = np.flatnonzero(2 * stored >= count)
        part = sample[:, full].toarray() if sparse.issparse(X) else sample[:, full]
        center[full] = np.sort(part, axis=0)[count // 2]
        if 4 * len(full) > n_columns:  # else sparse input would have to be filled in
            stored[full] = (part != center[full]).sum(axis=0)
    saving = 1 - _SPARSE_COST * stored / max(count, 1)
    is_dense = saving <= 0
    if saving[~is_dense].sum() < _SPARSE_OVERHEAD:
        is_dense[:] = True
    return center, is_dense


def _layout(kernel: Kernel, center: Vector, is_dense: NDArray[np.bool_]) -> Layout:
    dense_so_far = is_dense.cumsum()
    place = np.where(is_dense, dense_so_far - 1, dense_so_far - 1 - np.arange(len(center)))
    return Layout(kernel, center, place, int(dense_so_far[-1]))


def encode(layout: Layout, X: Matrix, dtype: DTypeLike) -> tuple[Rows, Vector]:
    """X as `Rows`, and the squared norms of those."""
    kernel, center, place, n_dense, differences = layout
    n_rows, n_sparse = X.shape[0], len(place) - n_dense
    dense = np.empty((n_rows, n_dense), dtype)
    if sparse.issparse(X) and center[place < 0].any():
        X = X.toarray()  # such a layout comes only from rows that are mostly filled
    if sparse.issparse(X):
        dense[:] = -center[place >= 0] * kernel.scale
        entries, indices, indptr = X.data, X.indices.astype(np.int32), X.indptr.astype(np.intp)
    else:
        entries, indices, indptr = X.ravel(), np.empty(0, np.int32), np.empty(0, np.intp)
    entries = entries.view()
    entries.flags.writeable = False  # one specialization serves read-only input too
    room = len(entries) + 1 if n_sparse else 0  # pages that are never written cost nothing
    starts, norms = np.zeros(n_rows + 1, np.intp), np.empty((2, n_rows))
    columns, values = np.empty(room, np.int32), np.empty(room, dtype)
    rows = Rows(dense, n_dense, starts, columns, values, n_sparse, np.zeros(n_rows, dtype))
    _encode(entries, indices, indptr, center, place, kernel.scale, rows, norms)
    if kernel.name == "rbf":
        with np.errstate(over="ignore"):
            np.multiply(norms[int(differences)], -0.5, out=rows.offsets)
    return rows._replace(columns=columns[: starts[-1]], values=values[: starts[-1]]), norms[0]


@jit(allocates=False)
def _encode(
    entries: Vector,
    indices: NDArray[np.int32],
    indptr: Indices,
    center: Vector,
    place: Indices,
    scale: float,
    rows: Rows,
    norms: Vector,
) -> None:
    """Fill `rows` from CSR, or from a flat array if `indptr` is empty.

    `norms` gets each row's squared norm, then that of its sparse part.
    """
    width, count, is_csr = len(center), 0, len(indptr) > 0
    for row in range(len(rows.offsets)):
        dense = rows.dense[row]
        first, last = (
            (indptr[row], indptr[row + 1]) if is_csr else (row * width, row * width + width)
        )
        part = entries[first:last]
        if is_csr or rows.n_sparse:
            for at in range(len(part)):
                column = indices[first + at] if is_csr else at
                value = (part[at] - center[column]) * scale
                if place[column] >= 0:
                    dense[place[column]] = value
                else:
                    rows.columns[count], rows.values[count] = ~place[column], value
                    count += value != 0
        else:
            for at in range(len(part)):
                dense[at] = (part[at] - center[at]) * scale
        rows.starts[row + 1] = count
        even = odd = stored = 0.0
        for at in range(1, len(dense), 2):
            even += np.float64(dense[at - 1]) ** 2
            odd += np.float64(dense[at]) ** 2
        if len(dense) % 2:
            even += np.float64(dense[-1]) ** 2
        for at in range(rows.starts[row], count):
            stored += np.float64(rows.values[at]) ** 2
        norms[0, row], norms[1, row] = even + odd + stored, stored


def narrowed(rows: Rows) -> Rows:
    """The same rows in float32."""
    dense, values, offsets = (a.astype(np.float32) for a in (rows.dense, rows.values, rows.offsets))
    return rows._replace(dense=dense, values=values, offsets=offsets)


def cost_per_value(rows: Rows) -> float:
    """The work of one kernel value, in dense columns."""
    stored = len(rows.values) / max(1, len(rows.offsets))
    return 10.0 + rows.n_dense + (_SPARSE_OVERHEAD + _SPARSE_COST * stored if rows.n_sparse else 0)
