"""Rows in the form that the tiles read: centered, scaled, and split into dense and sparse columns.

A column that mostly holds one value (one-hot, standardized or not) is stored sparsely, as its
departures from that value. The split depends on the numbers, not on whether X is a sparse matrix.

For the Manhattan distance each sparse column is stored as two, its positive part and its negative
part, since |x - z| = |x+ - z+| + |x- - z-|. All sparse entries are then positive.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from svmith.kernels.kernel import Indices, Kernel, Matrix, Vector
from svmith.kernels.rounding import EPSILON, SPAN
from svmith.kernels.tiles.formula import DOT, MANHATTAN, Formula, formula_error, make_formula
from svmith.runtime import inner, keyed
from svmith.runtime.simd import dot
from svmith.runtime.threads import fan_out

_SAMPLE = 63  # rows that decide each column's center and density
_FORMULA_COST = 10.0  # of a kernel's formula, in dense columns
_SPARSE_COST = 3  # of a stored entry, in dense columns
_SPARSE_OVERHEAD = 16  # of a row's sparse loop, in dense columns
_FAR = 300.0  # at a norm of _FAR**2, an expanded distance is off by 1e-11
_TASK = 2**17  # entries that are worth a thread's while
_NO_COLUMNS = np.empty(0, np.int32)
_NO_STARTS = np.empty(0, np.intp)


class Rows(NamedTuple):
    """Encoded rows. A stored kernel matrix lies in `dense`, with `n_dense` 0.

    `offsets` has each row's own term: for a distance, its part of the expansion (see
    `tiles.formula`); for a dot product, its squared norm; for a stored matrix, its number.
    """

    dense: NDArray[Any]
    n_dense: int
    starts: Indices  # with `columns` and `values`, the sparse columns as CSR
    columns: NDArray[np.int32]
    values: NDArray[Any]
    n_sparse: int
    offsets: NDArray[Any]


class Layout(NamedTuple):
    """How the columns of a table become `Rows` for one kernel."""

    kernel: Kernel
    scale: float  # the kernel's
    center: Vector
    place: Indices  # of each column: its position if dense, ~position if sparse
    n_dense: int
    formula: Formula

    @property
    def parts(self) -> int:
        """How many columns of `Rows` a sparse column of the table takes."""
        return 2 if self.formula.reduction == MANHATTAN else 1


class Encoded(NamedTuple):
    rows: Rows
    norms: Vector  # |x|^2, or |x|_1 for the Manhattan distance
    units: Vector  # of the error bound; see `kernels.rounding`


def plan_rows(
    kernel: Kernel,
    X: Matrix,
    dtype: DTypeLike = np.float64,
    *,
    shift: bool = False,
    order: Indices | None = None,
    n_jobs: int | None = 1,
) -> tuple[Layout, Encoded]:
    """Choose a layout for `X[order]`, and encode those rows: in float64 if they lie far apart.

    Rows are centered for a shift-invariant kernel, and for any other with `shift`.
    """
    if kernel.is_precomputed:
        norms = np.abs(X.diagonal())
        rows = stored_rows(np.require(X, float, ["C", "W"]))
        return _layout(kernel, np.empty(0), np.empty(0, bool)), Encoded(rows, norms, 0 * norms)
    center, is_dense = _survey(_sample(X, order), centered=shift or kernel.is_shift_invariant)
    layout = _layout(kernel, center, is_dense)
    encoded = encode(layout, X, dtype, order, n_jobs)
    if encoded.norms.max(initial=0) < _FAR**2:
        return layout, encoded
    if kernel.is_shift_invariant:
        # Differences are taken in dense columns only, so those with huge entries join them.
        is_dense[np.flatnonzero(~is_dense)[_far_sparse_columns(layout, encoded.rows)]] = True
        layout = _layout(kernel, center, is_dense, differences=True)
    elif dtype == np.float64:
        return layout, encoded
    del encoded
    return layout, encode(layout, X, np.float64, order, n_jobs)


def _far_sparse_columns(layout: Layout, rows: Rows) -> Indices:
    """The sparse columns with huge entries, as far as there is memory to make them dense."""
    peaks = np.zeros(rows.n_sparse // layout.parts)
    np.maximum.at(peaks, rows.columns // layout.parts, np.abs(rows.values))
    affordable = max(4 * len(rows.values), 10**7) // len(rows.offsets)
    highest = np.argsort(-peaks, kind="stable")[:affordable]
    return highest[peaks[highest] > _FAR]


def stored_rows(matrix: NDArray[Any]) -> Rows:
    """The rows of a kernel matrix, which may have spare columns at its right."""
    numbers = np.arange(len(matrix), dtype=matrix.dtype)
    starts = np.zeros(len(matrix) + 1, np.intp)
    return Rows(matrix, 0, starts, _NO_COLUMNS, numbers[:0], 0, numbers)


def _sample(X: Matrix, order: Indices | None = None) -> Matrix:
    step = max(1, (X.shape[0] if order is None else len(order)) // _SAMPLE)
    return X[::step] if order is None else X[order[::step]]


def _survey(sample: Matrix, *, centered: bool) -> tuple[Vector, NDArray[np.bool_]]:
    """Each column's center (a median, which outliers cannot move), and whether it is dense."""
    count, n_columns = sample.shape
    is_csr = not isinstance(sample, np.ndarray)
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
    place = np.arange(len(center))
    n_dense = int(np.count_nonzero(is_dense))
    if n_dense < len(center):
        place = is_dense.cumsum() - 1 - place * ~is_dense
    formula = make_formula(kernel, differences=differences)
    return Layout(kernel, kernel.scale, center, place, n_dense, formula)


def allocate(layout: Layout, n_rows: int, n_entries: int, dtype: DTypeLike) -> Encoded:
    """Arrays for `encode_into`. Pages that are never written cost nothing."""
    n_sparse = (len(layout.place) - layout.n_dense) * layout.parts
    capacity = n_entries + 1 if n_sparse else 0
    rows = Rows(
        np.empty((n_rows, layout.n_dense), dtype),
        layout.n_dense,
        np.zeros(n_rows + 1, np.intp),
        np.empty(capacity, np.int32),
        np.empty(capacity, dtype),
        n_sparse,
        np.empty(n_rows, dtype),
    )
    return Encoded(rows, np.empty(n_rows), np.empty(n_rows))


def densify_if_needed(layout: Layout, X: Matrix) -> Matrix:
    """X as an array, if the layout stores its zeros. Only dense data gives such a layout."""
    stores_zeros = not isinstance(X, np.ndarray) and layout.center[layout.place < 0].any()
    return X.toarray() if stores_zeros else X


def encode(
    layout: Layout,
    X: Matrix,
    dtype: DTypeLike,
    order: Indices | None = None,
    n_jobs: int | None = 1,
) -> Encoded:
    """Encode `X[order]` in a layout. `order` names no row twice."""
    X = densify_if_needed(layout, X)
    order = np.arange(X.shape[0]) if order is None else np.ascontiguousarray(order, np.intp)
    out = allocate(layout, len(order), X.size, dtype)
    rows = out.rows
    if rows.n_sparse or rows.dense.size < 2 * _TASK or not isinstance(X, np.ndarray):
        encode_into(out, layout, X, order)
        end = rows.starts[-1]
        return out._replace(
            rows=rows._replace(columns=rows.columns[:end], values=rows.values[:end])
        )
    X = np.ascontiguousarray(X, float)
    step = _TASK // X.shape[1] + 1
    firsts = range(0, len(order), step)
    fan_out(lambda at: encode_into(out, layout, X, order[at : at + step], at), firsts, n_jobs)
    return out


def encode_into(out: Encoded, layout: Layout, X: Matrix, order: Indices, first: int = 0) -> None:
    """Write `X[order]` to the rows of `out` from `first` on. Call `densify_if_needed` first."""
    if isinstance(X, np.ndarray):
        given = np.ascontiguousarray(X, float).ravel(), _NO_COLUMNS, _NO_STARTS
    else:
        given = (
            np.ascontiguousarray(X.data, float),
            np.ascontiguousarray(X.indices, np.int32),
            np.ascontiguousarray(X.indptr, np.intp),
        )
    _, scale, center, place, _, formula = layout
    _encode(out.rows.dense.dtype, *given, order, first, center, place, scale, formula, out)


def _sums(values: NDArray[Any]) -> tuple[float, float]:
    """The sum of the values, and of their absolute values."""
    signed = absolute = 0.0
    for at in range(len(values)):
        signed += values[at]
        absolute += abs(values[at])
    return signed, absolute


inner(_sums, fastmath={"reassoc"})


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
    out: Encoded,
) -> None:
    """Fill `out` from CSR, or from a flat array if `indptr` is empty."""
    rows = out.rows
    width = len(center)
    is_csr = len(indptr) > 0
    is_manhattan = formula.reduction == MANHATTAN
    factor = 1.0 if formula.reduction == DOT else -1.0 if is_manhattan else -0.5  # of the offsets
    if is_csr and len(order) and rows.n_dense:
        # Until its own turn, the last row holds the encoding of a row of zeros.
        for column in range(width):
            if place[column] >= 0:
                rows.dense[-1, place[column]] = -center[column] * scale
    count = 0
    for row in range(first, first + len(order)):
        dense = rows.dense[row]
        source = order[row - first]
        begin = indptr[source] if is_csr else source * width
        given = entries[begin : indptr[source + 1] if is_csr else begin + width]
        if is_csr:
            zeros = rows.dense[-1]
            for at in range(len(dense)):
                dense[at] = zeros[at]
        if is_csr or rows.n_sparse:
            for at in range(len(given)):
                column = indices[begin + at] if is_csr else at
                value = (given[at] - center[column]) * scale
                position = place[column]
                if position >= 0:
                    dense[position] = value
                else:
                    rows.columns[count] = 2 * ~position + (value < 0) if is_manhattan else ~position
                    rows.values[count] = abs(value) if is_manhattan else value
                    count += value != 0
        else:
            for at in range(len(given)):
                dense[at] = (given[at] - center[at]) * scale
        rows.starts[row + 1] = count

        stored = rows.values[rows.starts[row] : count]
        if is_manhattan:
            sparse_term = _sums(stored)[0]
            dense_term, dense_norm = _sums(dense)
        else:
            sparse_term = dot(stored, stored)
            dense_term = dense_norm = dot(dense, dense)
        term = sparse_term if formula.differences else dense_term + sparse_term
        rows.offsets[row] = factor * term
        out.norms[row] = dense_norm + sparse_term
        n_roundings = min(rows.n_dense, 2 * SPAN) + rows.n_dense // SPAN + len(stored) + 2.0
        out.units[row] = EPSILON * formula_error(formula, np.sqrt(n_roundings), out.norms[row])


def cost_per_value(rows: Rows) -> float:
    """The work of one kernel value, in dense columns."""
    cost = _FORMULA_COST + rows.n_dense
    if rows.n_sparse:
        cost += _SPARSE_OVERHEAD + _SPARSE_COST * len(rows.values) / max(1, len(rows.offsets))
    return cost


def estimate_cost(X: Matrix) -> float:
    """The work of one kernel value between rows of X, in dense columns, judged on a sample."""
    sample = _sample(X)
    layout = _layout(Kernel(), *_survey(sample, centered=True))
    return cost_per_value(encode(layout, sample, np.float64).rows)
