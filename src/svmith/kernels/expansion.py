"""Kernel sums and kernel matrices between two sets of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from svmith.kernels import rounding
from svmith.kernels.kernel import Formula, Indices, Kernel, Matrix, Vector, overflow_error
from svmith.kernels.rows import Layout, Rows, cost_per_value, encode, narrowed, plan_rows
from svmith.kernels.tiles import (
    CHUNK,
    Scratch,
    fill,
    make_scratch,
    pack,
    scatter,
    unscatter,
    weighted_total,
)
from svmith.runtime import jit
from svmith.runtime.simd import accumulate, aligned_empty, lane_count, lanes
from svmith.runtime.threads import fan_out, thread_count

_FEW_CENTERS = 200  # up to here float32 would save next to nothing
_SMALLEST_TASK, _LARGEST_TASK = 1.5e7, 2e9  # in `cost_per_value` units
_TASK_VALUES = 2**19  # of a task's input and output, so that they stay in cache


class _Terms(NamedTuple):
    """Nonzero weights, in runs that share a chunk of centers and an output."""

    chunk_runs: Indices
    run_starts: Indices
    run_outputs: Indices
    places: Indices  # in the scratch values
    weights: NDArray[Any]


class _Sums(NamedTuple):
    intercept: Vector
    per_spread: Vector  # the reciprocal of each output's share of the rounding bound
    panel: Vector  # running totals, a vector for each output
    values: Vector  # outputs x targets
    nearest: Vector  # for each target, the least of |value| * per_spread


@jit(allocates=False)
def _evaluate(
    formula: Formula,
    targets: Rows,
    centers: Rows,
    numbers: Indices,
    terms: _Terms,
    scratch: Scratch,
    sums: _Sums,
    matrix: NDArray[Any],
) -> None:
    """Fill `sums.values`, or else `matrix[center, target]`."""
    width, n_targets, n_centers = lanes(matrix), len(targets.offsets), len(centers.offsets)
    for first in range(0, n_targets, width):
        members = numbers[first : min(first + width, n_targets)]
        pack(targets, members, scratch.panel)
        scatter(targets, members, scratch)
        for start in range(0, n_centers, CHUNK):
            ids, values = numbers[start : min(start + CHUNK, n_centers)], scratch.values
            fill(formula, centers, ids, scratch.panel, scratch, values, scratch.indices[0])
            if matrix.size:
                for j in range(len(ids)):
                    source, row = values[j * width :], matrix[start + j][first:]
                    for lane in range(len(members)):
                        row[lane] = source[lane]
                continue
            for run in range(
                terms.chunk_runs[start // CHUNK], terms.chunk_runs[start // CHUNK + 1]
            ):
                low, high = terms.run_starts[run], terms.run_starts[run + 1]
                part = weighted_total(values, terms.places[low:high], terms.weights[low:high])
                accumulate(sums.panel, terms.run_outputs[run] * width, part)
        for output in range(len(sums.intercept)):
            found, out, nearest = (
                sums.panel[output * width :],
                sums.values[output][first:],
                sums.nearest[first:],
            )
            intercept, per_spread = sums.intercept[output], sums.per_spread[output]
            for lane in range(len(members)):
                out[lane], found[lane] = found[lane] + intercept, 0.0
            for lane in range(len(members)):
                distance = abs(out[lane]) * per_spread
                nearest[lane] = distance if distance < nearest[lane] else nearest[lane]
        unscatter(targets, members, scratch.slots)


def _gather_terms(weights: Matrix, dtype: DTypeLike) -> _Terms:
    n_centers, n_outputs = weights.shape
    if sparse.issparse(weights):
        entries = weights.tocsc().tocoo()
        centers, outputs, values = entries.row.astype(np.intp), entries.col, entries.data
    else:
        outputs, centers = weights.T.nonzero()
        values = weights[centers, outputs]
    keys = centers // CHUNK * n_outputs + outputs
    # The entries come output by output, so a stable sort by chunk will do: a radix sort if narrow.
    order = (centers // CHUNK).astype(np.min_scalar_type(n_centers // CHUNK)).argsort(kind="stable")
    keys = np.concatenate([[-1], keys[order], [-1]])
    starts = (keys[1:] != keys[:-1]).nonzero()[0]
    runs = keys[starts[:-1] + 1]
    return _Terms(
        runs.searchsorted(np.arange(n_centers // CHUNK + 2) * n_outputs),
        starts,
        runs % n_outputs,
        centers[order] % CHUNK * lane_count(dtype),
        values[order].astype(dtype),
    )


def _spans(n_rows: int, row_cost: float, row_values: float, n_jobs: int | None) -> list[slice]:
    """Even runs of rows: long enough to repay a hand-over, short enough for Ctrl-C and caches."""
    work, threads = n_rows * row_cost, thread_count(n_jobs)
    count = max(work / _LARGEST_TASK, n_rows * row_values / _TASK_VALUES, 1)
    if work > 2 * _SMALLEST_TASK:
        count = max(-(-count // threads) * threads, min(work // _SMALLEST_TASK, threads))
    step = int(-(-n_rows // (64 * count))) * 64
    return [slice(first, first + step) for first in range(0, n_rows, max(step, 64))]


def _row_values(X: Matrix) -> float:
    return float(X.nnz / max(1, X.shape[0]) if sparse.issparse(X) else X.shape[1])


class _Centers:
    """An expansion's centers and weights, made ready for the tiles as each is first needed."""

    def __init__(self, kernel: Kernel, centers: Matrix, weights: Matrix, intercept: Vector) -> None:
        self.layout, self.rows, norms = plan_rows(kernel, centers)
        self.weights, self.cost = weights, cost_per_value(self.rows) * len(norms)
        self.intercept = np.zeros(weights.shape[1]) + np.ravel(intercept)
        self.ready: dict[Any, tuple[Rows, _Terms]] = {}
        self.spread, self.per_spread = np.inf, self.intercept  # infinite where float32 is out
        many = len(norms) > _FEW_CENTERS and not self.layout.differences
        if many and rounding.magnitudes(kernel, norms).max() < 1e12:
            squares = (weights * weights).T @ rounding.sizes(kernel, norms) ** 2
            if squares.max() < 1e24:
                self.spread, self.per_spread = squares.max() ** 0.5, (squares + 1e-200) ** -0.5

    def sums(self, targets: Rows) -> _Sums:
        dtype, count, n_outputs = targets.dense.dtype, len(targets.offsets), len(self.intercept)
        if dtype not in self.ready:
            rows = self.rows if dtype == np.float64 else narrowed(self.rows)
            self.ready[dtype] = rows, _gather_terms(self.weights, dtype)
        rows, terms = self.ready[dtype]
        buffers = np.zeros(n_outputs * lane_count(dtype)), np.empty((n_outputs, count))
        sums = _Sums(self.intercept, self.per_spread, *buffers, np.full(count, np.inf))
        numbers, nothing = np.arange(max(count, len(rows.offsets))), np.empty((0, 0), dtype)
        _evaluate(
            self.layout.formula, targets, rows, numbers, terms, make_scratch(targets), sums, nothing
        )
        return sums


@dataclass(eq=False)
class KernelExpansion:
    """The functions `f(x) = sum_j weights[j] K(x, centers[j]) + intercept`.

    `weights` is an array or a sparse array with one column for each function. A linear kernel
    may have `coef`, one row for each function, to stand for `weights.T @ centers`. For a
    precomputed kernel, `centers` holds the numbers of the columns that the weights apply to.
    """

    kernel: Kernel
    centers: Matrix
    weights: Matrix
    intercept: Vector
    coef: Matrix | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _centers(self) -> _Centers:
        return _Centers(self.kernel, self.centers, self.weights, self.intercept)

    def values(
        self,
        X: Matrix,
        *,
        accuracy: float = 1e-3,
        n_jobs: int | None = None,
        then: Callable[[Vector], NDArray[Any]] | None = None,
    ) -> NDArray[Any]:
        """The functions at each row of X, as an array of rows x functions.

        A row is computed in float32 only if its error bound is below `accuracy` and leaves no
        sign in doubt. `then` maps each block of values to what is returned for its rows, so that
        the values of many functions never have to be held at once.
        """
        direct = self.kernel.name in ("linear", "precomputed") or not self.weights.shape[0]
        width, n_outputs = _row_values(X), self.weights.shape[1]
        cost = 8 * width * n_outputs if direct else self._centers.cost

        def block(span: slice) -> NDArray[Any]:
            part = X if len(spans) == 1 else X[span]
            with np.errstate(over="ignore", invalid="ignore"):
                values = self._direct(part) if direct else self._tiled(part, accuracy).T
                if self.kernel.name != "rbf" and not np.isfinite(values).all():
                    raise overflow_error(self.kernel)
            return then(values) if then else values

        spans = _spans(X.shape[0], cost, width + n_outputs, n_jobs) or [slice(0)]
        blocks = fan_out(block, spans, n_jobs)
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def _direct(self, X: Matrix) -> Vector:
        if not self.weights.shape[0]:
            return np.zeros((X.shape[0], 1)) + self.intercept
        if self.kernel.name == "precomputed":
            product = X[:, self.centers] @ self.weights
        else:
            coef = self.weights.T @ self.centers if self.coef is None else self.coef
            plain = not sparse.issparse(X) and not sparse.issparse(coef) and coef.shape[0] == 1
            product = np.einsum("ij,kj->ik", X, coef) if plain else X @ coef.T
        return (product.toarray() if sparse.issparse(product) else product) + self.intercept

    def _tiled(self, X: Matrix, accuracy: float) -> Vector:
        centers = self._centers

        def precise(X: Matrix) -> Vector:
            return centers.sums(encode(centers.layout, X, np.float64)[0]).values

        if not rounding.SMALLEST_UNIT * centers.spread < accuracy:
            return precise(X)
        targets, norms = encode(centers.layout, X, np.float32)
        units = rounding.units(self.kernel, targets, norms)
        trusted = units < min(0.01, accuracy / (centers.spread + 1e-300))
        if not trusted.any():
            return precise(X)
        sums = centers.sums(targets)
        trusted &= sums.nearest > units
        if not trusted.all():
            doubtful = np.flatnonzero(~trusted)
            sums.values[:, doubtful] = precise(X[doubtful])
        return sums.values


def kernel_matrix(
    kernel: Kernel, A: Matrix, B: Matrix, dtype: DTypeLike = np.float64, n_jobs: int | None = None
) -> NDArray[Any]:
    """K(A[i], B[j]) for any kernel but a precomputed one, computed in `dtype` where it can be."""
    layout, targets, _ = plan_rows(kernel, B)
    working = np.float64 if layout.differences else dtype
    targets = targets if np.dtype(working) == np.float64 else narrowed(targets)
    shape = A.shape[0], B.shape[0]
    matrix = aligned_empty(shape[0] * shape[1], working).reshape(shape)
    spans = _spans(shape[0], cost_per_value(targets) * shape[1], _row_values(A), n_jobs)
    if matrix.size:
        fan_out(lambda span: _fill_matrix(layout, A[span], targets, matrix[span]), spans, n_jobs)
    if kernel.name != "rbf" and not np.isfinite(matrix).all():
        raise overflow_error(kernel)
    return matrix.astype(dtype, copy=False)


def _fill_matrix(layout: Layout, A: Matrix, targets: Rows, matrix: NDArray[Any]) -> None:
    rows, numbers = encode(layout, A, matrix.dtype)[0], np.arange(max(matrix.shape))
    terms = _Terms(numbers, numbers, numbers, numbers, rows.offsets)  # not read
    none = np.empty(0)
    scratch, nothing = make_scratch(targets), _Sums(none, none, none, none[:, None], none)
    _evaluate(layout.formula, targets, rows, numbers, terms, scratch, nothing, matrix)
