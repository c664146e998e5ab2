"""Weighted kernel sums over fixed centers, which is what every model predicts with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from svmith.kernels import rounding
from svmith.kernels.kernel import Indices, Kernel, Matrix, Vector, overflow_error
from svmith.kernels.rows import (
    Encoded,
    Rows,
    cost_per_value,
    encode,
    encode_into,
    in_container,
    make_room,
    plan_rows,
)
from svmith.kernels.sweep import Check, Runs, Turned, make_turned, row_spans, weighted_sums
from svmith.kernels.tiles import CHUNK, Scratch, make_scratch
from svmith.runtime.simd import lane_count
from svmith.runtime.threads import fan_out

_FEW_CENTERS = 200  # up to here float32 would save next to nothing
_KEPT_ENTRIES = 2**15  # of a batch, up to which its working memory is kept for the next


def _gather_runs(weights: Matrix, dtype: DTypeLike, *rest: Vector) -> Runs:
    n_centers, n_outputs = weights.shape
    if sparse.issparse(weights):
        stored = weights.tocsc()
        outputs = np.arange(n_outputs, dtype=np.int32).repeat(np.diff(stored.indptr))
        centers, values = stored.indices, stored.data
    else:
        outputs, centers = weights.T.nonzero()
        values = weights[centers, outputs]
    # The entries come output by output, so a stable sort by chunk will do: a radix sort if narrow.
    chunks = (centers // CHUNK).astype(np.min_scalar_type(n_centers // CHUNK + 1))
    order = chunks.argsort(kind="stable")
    chunks, outputs, begins = chunks[order], outputs[order], np.ones(len(order) + 1, bool)
    begins[1:-1] = (chunks[1:] != chunks[:-1]) | (outputs[1:] != outputs[:-1])
    starts = begins.nonzero()[0]
    return Runs(
        chunks[starts[:-1]].searchsorted(np.arange(n_centers // CHUNK + 2)),
        starts,
        outputs[starts[:-1]].astype(np.intp),
        ((centers % CHUNK).astype(np.int16)[order] * lane_count(dtype)).astype(np.intp),
        values.astype(dtype, copy=False)[order],
        *rest,
    )


class _Desk(NamedTuple):
    """The working memory for batches of one size."""

    size: tuple[int, int]  # rows, and the most entries in one
    room: Encoded
    numbers: Indices
    scratch: Scratch
    margins: Vector
    turned: Turned


class _Centers:
    """An expansion's centers and weights, made ready for the tiles as each is first needed."""

    def __init__(self, kernel: Kernel, centers: Matrix, weights: Matrix, intercept: Vector) -> None:
        many = centers.shape[0] > _FEW_CENTERS
        likely = np.float32 if many else np.float64
        self.layout, (rows, norms, _) = plan_rows(kernel, centers, likely)
        self.centers, self.weights = centers, weights
        self.numbers, self.cost = np.arange(len(norms)), cost_per_value(rows) * len(norms)
        self.intercept = np.zeros(weights.shape[1]) + np.ravel(intercept)
        self._rows: dict[type, Rows] = {rows.dense.dtype.type: rows}
        self._runs: dict[type, Runs] = {}
        self._desks: dict[type, _Desk] = {}
        self.spread, self.per_spread = np.inf, self.intercept  # infinite where float32 is out
        if many and not self.layout.formula.differences:
            with np.errstate(over="ignore", invalid="ignore"):
                squares = (weights * weights).T @ rounding.sizes(kernel, norms) ** 2
            if rounding.magnitudes(kernel, norms).max() < 1e12 and squares.max() < 1e24:
                self.spread = float(squares.max() ** 0.5)
                self.per_spread = (squares + 1e-200) ** -0.5

    def values(self, X: Matrix, accuracy: float) -> Vector:
        """Functions x rows."""
        X = in_container(self.layout, X)
        if not rounding.SMALLEST_UNIT * self.spread < accuracy:
            return self._sums(X, np.float64, np.inf)
        return self._sums(X, np.float32, min(0.01, accuracy / (self.spread + 1e-300)))

    def _sums(self, X: Matrix, dtype: type, limit: float) -> Vector:
        if dtype not in self._runs:
            if dtype not in self._rows:
                self._rows[dtype] = encode(self.layout, self.centers, dtype).rows
            self._runs[dtype] = _gather_runs(self.weights, dtype, self.intercept, self.per_spread)
        rows, size = self._rows[dtype], X.shape
        if not isinstance(X, np.ndarray):
            size = size[0], 1 << int((X.indptr[1:] - X.indptr[:-1]).max(initial=0)).bit_length()
        desk = self._desks.pop(dtype, None)  # no other thread can take it now
        if desk is None or desk.size != size:
            kept = size[0] * size[1] <= _KEPT_ENTRIES
            room = make_room(self.layout, size[0], size[0] * size[1] if kept else X.size, dtype)
            scratch, turned = make_scratch(rows, size[1]), make_turned(rows, size[0])
            desk = _Desk(size, room, np.arange(size[0]), scratch, np.empty(size[0]), turned)
        _, room, numbers, scratch, margins, turned = desk
        encode_into(room, self.layout, X, numbers)
        sums, n_doubts = weighted_sums(
            self.layout.formula,
            (room.rows, numbers),
            (rows, self.numbers),
            self._runs[dtype],
            scratch,
            Check(limit, room.units, margins),
            turned,
        )
        if n_doubts:
            doubtful = np.flatnonzero(margins <= 0)
            sums[:, doubtful] = self._sums(X[doubtful], np.float64, np.inf)
        if size[0] * size[1] <= _KEPT_ENTRIES:
            self._desks[dtype] = desk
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

        def block(part: Matrix) -> NDArray[Any]:
            values = self._direct(part) if direct else self._centers.values(part, accuracy).T
            if self.kernel.name != "rbf" and not np.isfinite(values).all():
                raise overflow_error(self.kernel)
            return then(values) if then else values

        if X.shape[0] <= 64:
            return block(X)
        n_outputs = self.weights.shape[1]
        cost = 8 * X.size / X.shape[0] * n_outputs if direct else self._centers.cost
        spans = row_spans(X, cost, n_outputs, n_jobs)
        if len(spans) == 1:
            return block(X)
        return np.concatenate(fan_out(lambda span: block(X[span]), spans, n_jobs))

    @np.errstate(over="ignore", invalid="ignore")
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
