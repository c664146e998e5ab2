"""The rows z = (x, bias) of a linear model, and their products with vectors.

Whether rows are stored densely depends only on their values, and long sums are split into fixed
blocks. So neither the container of X nor the number of threads changes a result.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.kernels import Indices, Matrix, Vector
from svmith.runtime import inner, jit
from svmith.runtime.simd import dot, fma, item, load_lanes, store, total, zero_lanes
from svmith.runtime.threads import fan_out

ONE_LANE = (0,)

_BLOCK_CYCLES = 4e5  # are worth a thread
_MOST_BLOCKS = 32
_GRAM_ENTRIES = 2**16  # of dense rows, which are gathered for BLAS at a time
_NONE = np.empty(0)


class Entries(NamedTuple):
    """Compressed rows. Dense ones need no `columns`."""

    values: Vector
    columns: NDArray[np.uint32]
    starts: Indices
    is_dense: bool


@inner
def _four_places(entries: Entries, first: int, at: int, lanes: int) -> tuple[Any, Any, Any, Any]:
    """Return where W holds the columns of four entries, of a row that starts at `first`."""
    if entries.is_dense:
        place = (at - first) * lanes
        return place, place + lanes, place + 2 * lanes, place + 3 * lanes
    return (
        np.intp(item(entries.columns, at)) * lanes,
        np.intp(item(entries.columns, at + 1)) * lanes,
        np.intp(item(entries.columns, at + 2)) * lanes,
        np.intp(item(entries.columns, at + 3)) * lanes,
    )


@inner
def row_product(entries: Entries, row: int, W: Any, width: Any) -> Any:
    """Return x @ W, where the flat W has `len(width)` lanes for each column."""
    values, columns, starts, is_dense = entries
    first = item(starts, row)
    last = item(starts, row + 1)
    lanes = len(width)
    a = b = c = d = zero_lanes(W, width)
    if is_dense and lanes == 1:
        return a + dot(values[first:last], W)
    rest = last - (last - first) % 4
    for at in range(first, rest, 4):  # four sums, since each addition waits for the one before
        i, j, k, m = _four_places(entries, first, at, lanes)
        a = fma(item(values, at), load_lanes(W, i, width), a)
        b = fma(item(values, at + 1), load_lanes(W, j, width), b)
        c = fma(item(values, at + 2), load_lanes(W, k, width), c)
        d = fma(item(values, at + 3), load_lanes(W, m, width), d)
    for at in range(rest, last):
        i = at - first if is_dense else np.intp(item(columns, at))
        a = fma(item(values, at), load_lanes(W, i * lanes, width), a)
    return (a + b) + (c + d)


@inner
def add_row(entries: Entries, row: int, factors: Any, W: Any, width: Any) -> None:
    """Add x times each lane of `factors` to that lane of W."""
    values, columns, starts, is_dense = entries
    first = item(starts, row)
    last = item(starts, row + 1)
    if is_dense and len(width) == 1:
        factor = total(factors)
        x = values[first:last]
        for column in range(len(x)):
            W[column] += factor * x[column]
        return
    lanes = len(width)
    rest = last - (last - first) % 4
    for at in range(first, rest, 4):  # a row's columns differ, so loads may go before stores
        i, j, k, m = _four_places(entries, first, at, lanes)
        a = fma(item(values, at), factors, load_lanes(W, i, width))
        b = fma(item(values, at + 1), factors, load_lanes(W, j, width))
        c = fma(item(values, at + 2), factors, load_lanes(W, k, width))
        d = fma(item(values, at + 3), factors, load_lanes(W, m, width))
        store(W, i, a)
        store(W, j, b)
        store(W, k, c)
        store(W, m, d)
    for at in range(rest, last):
        i = lanes * (at - first if is_dense else np.intp(item(columns, at)))
        store(W, i, fma(item(values, at), factors, load_lanes(W, i, width)))


@jit(allocates=False)
def measure_rows(entries: Entries, first: int, last: int, norms: Vector) -> int:
    """Write the rows' squared norms, and count their nonzero entries."""
    count = 0
    for row in range(first, last):
        x = entries.values[entries.starts[row] : entries.starts[row + 1]]
        norms[row] = dot(x, x)
        for at in range(len(x)):
            count += x[at] != 0
    return count


@jit(allocates=False)
def _multiply(entries: Entries, first: int, last: int, bias: float, w: Vector, out: Vector) -> None:
    constant = bias * w[-1]
    for row in range(first, last):
        out[row] = total(row_product(entries, row, w, ONE_LANE)) + constant


@jit(allocates=False)
def _combine(
    entries: Entries, first: int, last: int, bias: float, factors: Vector, v: Vector, out: Vector
) -> None:
    constant = 0.0
    for row in range(first, last):
        factor = item(factors, row)
        if factor != 0:
            if len(v):
                factor *= total(row_product(entries, row, v, ONE_LANE)) + bias * v[-1]
            add_row(entries, row, zero_lanes(out, ONE_LANE) + factor, out, ONE_LANE)
            constant += factor
    out[-1] += bias * constant


@jit(allocates=False)
def add_rows(entries: Entries, chosen: Indices, factors: Vector, out: Vector) -> None:
    """Add `factors @ X[chosen]` to `out`."""
    for at in range(len(chosen)):
        if factors[at] != 0:
            add_row(entries, chosen[at], zero_lanes(out, ONE_LANE) + factors[at], out, ONE_LANE)


@jit(allocates=False)
def _add_squares(entries: Entries, first: int, last: int, factors: Vector, out: Vector) -> None:
    for row in range(first, last):
        factor = factors[row]
        if factor == 0:
            continue
        span = slice(entries.starts[row], entries.starts[row + 1])
        x = entries.values[span]
        if entries.is_dense:
            for at in range(len(x)):
                out[at] += factor * x[at] ** 2
        else:
            columns = entries.columns[span]
            for at in range(len(x)):
                out[columns[at]] += factor * x[at] ** 2


@jit(allocates=False)
def _add_outer_products(
    entries: Entries, first: int, last: int, bias: float, factors: Vector, gram: Vector
) -> None:
    """Add to the lower triangle, for sparse rows."""
    border = gram[-1]
    for row in range(first, last):
        factor = factors[row]
        if factor == 0:
            continue
        span = slice(entries.starts[row], entries.starts[row + 1])
        x = entries.values[span]
        columns = entries.columns[span]
        for at in range(len(x)):
            target = gram[columns[at]]
            scaled = factor * x[at]
            for other in range(at + 1):
                target[item(columns, other)] += scaled * item(x, other)
            border[columns[at]] += scaled * bias
        border[-1] += factor * bias**2


@jit(allocates=False)
def _gather(X: Vector, chosen: Indices, bias: float, factors: Vector, out: Vector) -> None:
    """Write the chosen rows, each times the root of its factor's size."""
    for at in range(len(chosen)):
        root = np.sqrt(abs(factors[chosen[at]]))
        x = X[chosen[at]]
        z = out[at]
        for column in range(len(x)):
            z[column] = root * x[column]
        z[-1] = root * bias


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that has one type for numba, whether or not the user's array is writable."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def entries_of(X: Matrix) -> Entries:
    """Return views of an array, or of a CSR matrix."""
    if sparse.issparse(X):
        columns = X.indices[: X.nnz].astype(np.int32, copy=False).view(np.uint32)
        return Entries(_read_only(X.data), _read_only(columns), X.indptr.astype(np.intp), False)
    starts = np.arange(len(X) + 1) * X.shape[1]
    return Entries(_read_only(X.reshape(-1)), _read_only(np.empty(0, np.uint32)), starts, True)


class Rows:
    """The matrix Z = [X, bias]. X is float64, as an array or in canonical CSR form.

    Attributes
    ----------
    X : ndarray or sparse matrix
        It is dense if that takes no more than about the memory of the sparse form.
    norms : ndarray
        The squared norm of each x.
    shape : tuple
        That of Z. A `bias` of 0 stands for no intercept.
    pass_cycles : float
        An estimate of the processor cycles for a product with each row, and an update by it.
    """

    def __init__(self, X: Matrix, bias: float, n_jobs: int | None = None) -> None:
        self.bias = float(bias)
        self.n_jobs = n_jobs
        self.shape = X.shape[0], X.shape[1] + 1
        n_nonzero = self._store(X)
        if 2 * n_nonzero >= X.shape[0] * X.shape[1]:
            if sparse.issparse(X):
                self._store(X.toarray())
        elif not sparse.issparse(X):
            self._store(_compressed(X, n_nonzero))
        elif n_nonzero < X.nnz:
            X = X.copy()
            X.eliminate_zeros()
            self._store(X)
        if not self.norms.max() + self.bias * self.bias < 1e200:
            raise ValueError(
                "X or intercept_scaling holds values beyond 1e100, whose products would overflow. "
                "Scale the columns."
            )

    def _store(self, X: Matrix) -> int:
        self.X = X
        self.entries = entries_of(X)
        n_rows, n_columns = self.shape
        self.size = int(self.entries.starts[-1]) + n_rows
        self.pass_cycles = (0.7 if self.entries.is_dense else 3.0) * self.size + 30.0 * n_rows
        count = int(min(self.pass_cycles / (_BLOCK_CYCLES + 30 * n_columns), _MOST_BLOCKS, n_rows))
        count = 1 << max(count.bit_length() - 1, 0)  # a power of 2 suits most numbers of threads
        self._blocks = list(pairwise(n_rows * at // count for at in range(count + 1)))
        self.norms = np.empty(n_rows)
        return sum(self._map(lambda *block: measure_rows(self.entries, *block, self.norms)))

    def _map[Result](self, function: Callable[[int, int], Result]) -> list[Result]:
        if len(self._blocks) == 1:
            return [function(*self._blocks[0])]
        return fan_out(lambda block: function(*block), self._blocks, self.n_jobs)

    def _sum(self, add: Callable[..., None], *arguments: Any) -> Vector:
        def part(first: int, last: int) -> Vector:
            out = np.zeros(self.shape[1])
            add(self.entries, first, last, *arguments, out)
            return out

        first, *others = self._map(part)
        return sum(others, first)

    def times(self, w: Vector) -> Vector:
        """Z @ w."""
        out = np.empty(self.shape[0])
        self._map(lambda *block: _multiply(self.entries, *block, self.bias, w, out))
        return out

    def combine(self, factors: Vector, v: Vector = _NONE) -> Vector:
        """Z' factors, or with v, Z' diag(factors) Z v. Rows with a factor of 0 cost nothing."""
        return self._sum(_combine, self.bias, factors, v)

    def gram_diagonal(self, factors: Vector) -> Vector:
        """The diagonal of Z' diag(factors) Z."""
        diagonal = self._sum(_add_squares, factors)
        diagonal[-1] = factors.sum() * self.bias**2
        return diagonal

    def gram(self, factors: Vector) -> Vector:
        """Z' diag(factors) Z, of which only the lower triangle may be read."""
        n_rows, width = self.shape

        def part(span: tuple[int, int]) -> Vector:
            gram = np.zeros((width, width))
            if not self.entries.is_dense:
                _add_outer_products(self.entries, *span, self.bias, factors, gram)
                return gram
            X = self.entries.values.reshape(n_rows, -1)
            own = factors[slice(*span)]
            step = max(512, _GRAM_ENTRIES // width)
            for add, is_chosen in (np.add, own > 0), (np.subtract, own < 0):
                chosen = is_chosen.nonzero()[0] + span[0]
                buffer = np.empty((min(step, len(chosen)), width))
                for at in range(0, len(chosen), step):
                    Z = buffer[: len(chosen) - at]
                    _gather(X, chosen[at : at + step], self.bias, factors, Z)
                    add(gram, Z.T @ Z, out=gram)
            return gram

        # Each part holds a matrix, so wide rows get few parts.
        count = min(len(self._blocks), 1 << (self.size // (4 * width**2)).bit_length())
        spans = pairwise(n_rows * at // count for at in range(count + 1))
        first, *others = fan_out(part, spans, self.n_jobs)
        return sum(others, first)

    @cached_property
    def gram_cycles(self) -> float:
        """An estimate of the processor cycles for `gram` on all rows."""
        if self.entries.is_dense:
            return self.pass_cycles + self.size * self.shape[1] / 10
        lengths = np.diff(self.entries.starts).astype(float)
        return self.pass_cycles + float(lengths @ lengths)


def _compressed(X: Vector, n_nonzero: int) -> sparse.csr_array:
    """Return a dense matrix in CSR form, several times sooner than SciPy would."""
    values = np.empty(n_nonzero + 1)
    columns = np.empty(n_nonzero + 1, np.int32)
    starts = np.zeros(len(X) + 1, np.int32 if n_nonzero < 2**31 else np.int64)
    _compress(_read_only(X), values, columns, starts)
    return sparse.csr_array((values[:-1], columns[:-1], starts), X.shape)


@jit(allocates=False)
def _compress(X: Vector, values: Vector, columns: NDArray[np.int32], starts: Indices) -> None:
    count = 0
    for row in range(len(X)):
        for column in range(X.shape[1]):
            values[count] = X[row, column]
            columns[count] = column
            count += X[row, column] != 0
        starts[row + 1] = count
