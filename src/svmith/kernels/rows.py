"""Rows in the form that the tiles read: centered, scaled, and split by density.

A column that mostly holds one value (one-hot, standardized or not) is stored sparsely, as its
departures from that value. The split follows the numbers, never their container.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from svmith.kernels.kernel import KERNEL_NAMES, RBF, Formula, Indices, Kernel, Matrix, Vector
from svmith.kernels.rounding import unit
from svmith.runtime import keyed
from svmith.runtime.simd import dot
from svmith.runtime.threads import fan_out

_SAMPLE = 63  # rows that decide each column's center and density
_SPARSE_COST = 3  # of a stored entry, in dense columns
_SPARSE_OVERHEAD = 16  # of a row's sparse loop, in dense columns
_FAR = 300.0  # a scaled distance from the center at which dot products lose 1e-11
_TASK = 2**17  # entries that are worth a thread's while
_NO_COLUMNS, _NO_STARTS = np.empty(0, np.int32), np.empty(0, np.intp)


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
    formula: Formula


class Encoded(NamedTuple):
    rows: Rows
    norms: Vector  # squared
    units: Vector  # see `rounding`


def plan_rows(
    kernel: Kernel,
    X: Matrix,
    dtype: DTypeLike = np.float64,
    *,
    shift: bool = False,
    order: Indices | None = None,
    n_jobs: int | None = 1,
) -> tuple[Layout, Encoded]:
    """A layout that suits `X[order]`, and those rows in it: in float64 if `dtype` is too narrow.

    Rows are centered for the RBF kernel, which cannot tell, and for any other with `shift`.
    """
    if kernel.name == "precomputed":
        layout, norms = _layout(kernel, np.empty(0), np.empty(0, bool)), np.abs(X.diagonal())
        return layout, Encoded(stored_rows(np.require(X, float, ["C", "W"])), norms, 0 * norms)
    step = max(1, (X.shape[0] if order is None else len(order)) // _SAMPLE)
    sample = X[::step] if order is None else X[order[::step]]
    center, is_dense = _survey(sample, centered=shift or kernel.name == "rbf")
    layout = _layout(kernel, center, is_dense)
    encoded = encode(layout, X, dtype, order, n_jobs)
    if encoded.norms.max(initial=0) < _FAR**2:
        return layout, encoded
    if kernel.name == "rbf":
        # Differences are taken in dense columns only, so those with huge entries join them.
        rows, peaks = encoded.rows, np.zeros(encoded.rows.n_sparse)
        np.maximum.at(peaks, rows.columns, np.abs(rows.values))
        affordable = max(4 * len(rows.values), 10**7) // len(rows.offsets)
        highest = np.argsort(-peaks, kind="stable")[:affordable]
        is_dense[np.flatnonzero(~is_dense)[highest[peaks[highest] > _FAR]]] = True
        layout = _layout(kernel, center, is_dense, differences=True)
        del rows
    elif dtype == np.float64:
        return layout, encoded
    del encoded
    return layout, encode(layout, X, np.float64, order, n_jobs)


def stored_rows(matrix: NDArray[Any]) -> Rows:
    """The rows of a precomputed kernel."""
    starts, numbers = np.zeros(len(matrix) + 1, np.intp), np.arange(len(matrix), dtype=matrix.dtype)
    return Rows(matrix, 0, starts, _NO_COLUMNS, numbers[:0], 0, numbers)


def _survey(sample: Matrix, *, centered: bool) -> tuple[Vector, NDArray[np.bool_]]:
    """Each column's center (a median, which outliers cannot move), and whether it is dense."""
    (count, n_columns), is_csr = sample.shape, not isinstance(sample, np.ndarray)
    if n_columns < _SPARSE_OVERHEAD and centered and count:  # too few for any to be sparse
        ordered = np.sort(sample.toarray() if is_csr else sample, axis=0)
        return ordered[count // 2].astype(float), np.ones(n_columns, bool)
    if is_csr:
        stored = np.bincount(sample.indices[sample.data != 0], minlength=n_columns)
    else:
        stored = (sample != 0).sum(axis=0)
    center = np.zeros(n_columns)
    if centered and count:
        full = np.flatnonzero(2 * stored >= count)
        part = sample[:, full].toarray() if is_csr else sample[:, full]
        center[full] = np.sort(part, axis=0)[count // 2]
        if 4 * len(full) > n_columns:  # else sparse input would have to be filled in
            stored[full] = (part != center[full]).sum(axis=0)
    saving = 1 - _SPARSE_COST * stored / max(count, 1)
    is_dense = saving <= 0
    if saving[~is_dense].sum() < _SPARSE_OVERHEAD:
        is_dense[:] = True
    return center, is_dense


def _layout(
    kernel: Kernel, center: Vector, is_dense: NDArray[np.bool_], *, differences: bool = False
) -> Layout:
    place, n_dense = np.arange(len(center)), int(np.count_nonzero(is_dense))
    if n_dense < len(center):
        place = is_dense.cumsum() - 1 - place * ~is_dense
    name, _, degree, coef0 = kernel
    formula = Formula(KERNEL_NAMES.index(name), int(degree), float(coef0), differences)
    return Layout(kernel, center, place, n_dense, formula)


def make_room(layout: Layout, n_rows: int, n_entries: int, dtype: DTypeLike) -> Encoded:
    """Arrays for `encode_into`. Pages that are never written cost nothing."""
    n_dense, n_sparse = layout.n_dense, len(layout.place) - layout.n_dense
    room, starts = n_entries + 1 if n_sparse else 0, np.zeros(n_rows + 1, np.intp)
    dense, offsets = np.empty((n_rows, n_dense), dtype), np.empty(n_rows, dtype)
    columns, values = np.empty(room, np.int32), np.empty(room, dtype)
    rows = Rows(dense, n_dense, starts, columns, values, n_sparse, offsets)
    return Encoded(rows, np.empty(n_rows), np.empty(n_rows))


def in_container(layout: Layout, X: Matrix) -> Matrix:
    """X as an array, if its zeros would be stored. Such a layout comes only from filled rows."""
    filled = not isinstance(X, np.ndarray) and layout.center[layout.place < 0].any()
    return X.toarray() if filled else X


def encode(
    layout: Layout,
    X: Matrix,
    dtype: DTypeLike,
    order: Indices | None = None,
    n_jobs: int | None = 1,
) -> Encoded:
    """`X[order]` in a layout. `order` names no row twice."""
    X = in_container(layout, X)
    order = np.arange(X.shape[0]) if order is None else np.ascontiguousarray(order, np.intp)
    room = make_room(layout, len(order), X.size, dtype)
    if room.rows.n_sparse or room.rows.dense.size < 2 * _TASK or not isinstance(X, np.ndarray):
        encode_into(room, layout, X, order)
        rows, end = room.rows, room.rows.starts[-1]
        return room._replace(
            rows=rows._replace(columns=rows.columns[:end], values=rows.values[:end])
        )
    X, step = np.ascontiguousarray(X, float), _TASK // X.shape[1] + 1
    firsts = range(0, len(order), step)
    fan_out(lambda at: encode_into(room, layout, X, order[at : at + step], at), firsts, n_jobs)
    return room


def encode_into(room: Encoded, layout: Layout, X: Matrix, order: Indices, first: int = 0) -> None:
    """Write `X[order]` to the rows of `room` from `first` on. X must be `in_container`."""
    if isinstance(X, np.ndarray):
        given = np.ascontiguousarray(X, float).ravel(), _NO_COLUMNS, _NO_STARTS
    else:
        kinds = (X.data, float), (X.indices, np.int32), (X.indptr, np.intp)
        given = tuple(np.ascontiguousarray(*kind) for kind in kinds)  # type: ignore[assignment]
    kernel, center, place, _, formula = layout
    dtype = room.rows.dense.dtype
    _encode(dtype, *given, order, first, center, place, kernel.scale, formula, room)


@keyed
def _encode(
    entries: Vector,
    indices: NDArray[np.int32],
    indptr: Indices,
    order: Indices,
    first: int,
    center: Vector,
    place: Indices,
    scale: float,
    formula: Formula,
    room: Encoded,
) -> None:
    """Fill `room` from CSR, or from a flat array if `indptr` is empty."""
    rows, width, count, is_csr = room.rows, len(center), 0, len(indptr) > 0
    for row in range(first, first + len(order)):
        dense, source = rows.dense[row], order[row - first]
        begin = indptr[source] if is_csr else source * width
        part = entries[begin : indptr[source + 1] if is_csr else begin + width]
        if is_csr and row == first:  # the last row keeps a row of zeros until its own turn
            for column in range(width if rows.n_dense else 0):
                if place[column] >= 0:
                    rows.dense[-1, place[column]] = -center[column] * scale
        zeros = rows.dense[-1]
        for at in range(len(dense) if is_csr else 0):
            dense[at] = zeros[at]
        if is_csr or rows.n_sparse:
            for at in range(len(part)):
                column = indices[begin + at] if is_csr else at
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
        values = rows.values[rows.starts[row] : count]
        stored = dot(values, values)
        norm = room.norms[row] = dot(dense, dense) + stored
        room.units[row] = unit(formula, rows.n_dense, len(values), norm)
        rows.offsets[row] = (
            -0.5 * (stored if formula.differences else norm) if formula.kind == RBF else 0.0
        )


def first_equals(rows: Rows) -> Indices:
    """For each row, the first with the same random projection if the two are equal; else itself."""
    count, random = len(rows.offsets), np.random.default_rng(0)
    stored = sparse.csr_array((rows.values, rows.columns, rows.starts), (count, rows.n_sparse))
    keys = np.einsum("ij,j->i", rows.dense, random.normal(size=rows.n_dense))
    keys += stored @ random.normal(size=rows.n_sparse)
    _, originals, inverse = np.unique(keys, return_index=True, return_inverse=True)
    originals = originals[inverse]
    differs = np.diff((stored[originals] != stored).indptr) > 0
    step = _TASK // max(1, rows.n_dense) + 1
    for span in (slice(first, first + step) for first in range(0, count, step)):
        differs[span] |= (rows.dense[originals[span]] != rows.dense[span]).any(axis=1)
    return np.where(differs, np.arange(count), originals)


def cost_per_value(rows: Rows) -> float:
    """The work of one kernel value, in dense columns."""
    stored = len(rows.values) / max(1, len(rows.offsets))
    return 10.0 + rows.n_dense + (_SPARSE_OVERHEAD + _SPARSE_COST * stored if rows.n_sparse else 0)
