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
from svmith.kernels.tiles.rows import (
    Encoded,
    Rows,
    allocate,
    cost_per_value,
    densify_if_needed,
    encode,
    encode_into,
    plan_rows,
)
from svmith.kernels.tiles.sweep import (
    CenterPanels,
    ErrorCheck,
    SparseWeights,
    make_center_panels,
    row_spans,
    weighted_sums,
)
from svmith.kernels.tiles.tile import CHUNK, Scratch, make_scratch
from svmith.runtime.simd import lane_count
from svmith.runtime.threads import fan_out

_FEW_CENTERS = 200  # up to here float32 would save next to nothing
_KEPT_ENTRIES = 2**15  # of a batch, up to which its workspace is kept for the next


def _group_weights(
    weights: Matrix, dtype: DTypeLike, intercept: Vector, inverse_norms: Vector
) -> SparseWeights:
    """Sort the nonzero weights, given as centers x outputs, by chunk of centers and by output."""
    n_centers, n_outputs = weights.shape
    if sparse.issparse(weights):
        stored = weights.tocsc()
        outputs = np.arange(n_outputs, dtype=np.int32).repeat(np.diff(stored.indptr))
        centers = stored.indices
        values = stored.data
    else:
        outputs, centers = weights.T.nonzero()
        values = weights[centers, outputs]
    # The entries come output by output, so a stable sort by chunk will do: a radix sort if narrow.
    chunks = (centers // CHUNK).astype(np.min_scalar_type(n_centers // CHUNK + 1))
    order = chunks.argsort(kind="stable")
    chunks = chunks[order]
    outputs = outputs[order]
    begins_group = np.ones(len(order) + 1, bool)
    begins_group[1:-1] = (chunks[1:] != chunks[:-1]) | (outputs[1:] != outputs[:-1])
    starts = begins_group.nonzero()[0]
    return SparseWeights(
        chunk_starts=chunks[starts[:-1]].searchsorted(np.arange(n_centers // CHUNK + 2)),
        group_starts=starts,
        group_outputs=outputs[starts[:-1]].astype(np.intp),
        places=((centers % CHUNK).astype(np.int16)[order] * lane_count(dtype)).astype(np.intp),
        values=values.astype(dtype, copy=False)[order],
        intercept=intercept,
        inverse_norms=inverse_norms,
    )


class _Workspace(NamedTuple):
    """The working memory for batches of one size."""

    size: tuple[int, int]  # rows, and the most entries in one
    batch: Encoded
    ids: Indices
    scratch: Scratch
    margins: Vector
    center_panels: CenterPanels


class _Evaluator:
    """Computes an expansion on the tiles. Each precision is prepared when it is first needed."""

    def __init__(self, kernel: Kernel, centers: Matrix, weights: Matrix, intercept: Vector) -> None:
        many = centers.shape[0] > _FEW_CENTERS
        likely_dtype = np.float32 if many else np.float64
        self.layout, (rows, norms, _) = plan_rows(kernel, centers, likely_dtype)
        self.cost = cost_per_value(rows) * len(norms)  # of one row
        self._centers = centers
        self._center_ids = np.arange(len(norms))
        self._weights = weights
        self._intercept = np.zeros(weights.shape[1]) + np.ravel(intercept)
        self._rows: dict[type, Rows] = {rows.dense.dtype.type: rows}
        self._grouped: dict[type, SparseWeights] = {}
        self._workspaces: dict[type, _Workspace] = {}
        # The error bound is a row's unit times an output's norm(weight * size); see `rounding`.
        self._largest_norm = np.inf  # rules out float32
        self._inverse_norms = np.zeros(weights.shape[1])
        if many and not self.layout.formula.differences and norms.max() < 1e24:
            with np.errstate(over="ignore", invalid="ignore"):
                squares = (weights * weights).T @ rounding.sizes(kernel, norms) ** 2
            if rounding.magnitudes(kernel, norms).max() < 1e12 and squares.max() < 1e24:
                self._largest_norm = float(squares.max() ** 0.5)
                self._inverse_norms = (squares + 1e-200) ** -0.5
        # Near a decision boundary, the kernel sum is as large as the intercept.
        shared = rounding.SHARED * float(np.abs(self._intercept).max(initial=0))
        self._likely_error = rounding.SMALLEST_UNIT * max(self._largest_norm, shared)

    def values(self, X: Matrix, accuracy: float) -> Vector:
        """The functions at the rows of X, as functions x rows."""
        X = densify_if_needed(self.layout, X)
        if not self._likely_error < accuracy:
            return self._sums(X, np.float64, np.inf)
        return self._sums(X, np.float32, min(0.01, accuracy / (self._largest_norm + 1e-300)))

    def _sums(self, X: Matrix, dtype: type, largest_unit: float) -> Vector:
        if dtype not in self._grouped:
            if dtype not in self._rows:
                self._rows[dtype] = encode(self.layout, self._centers, dtype).rows
            self._grouped[dtype] = _group_weights(
                self._weights, dtype, self._intercept, self._inverse_norms
            )
        centers = self._rows[dtype]
        n_rows, longest = X.shape
        if not isinstance(X, np.ndarray):  # rounded up, so that the next batch likely fits too
            longest = 1 << int((X.indptr[1:] - X.indptr[:-1]).max(initial=0)).bit_length()
        is_kept = n_rows * longest <= _KEPT_ENTRIES
        space = self._workspaces.pop(dtype, None)  # no other thread can take it now
        if space is None or space.size != (n_rows, longest):
            space = _Workspace(
                (n_rows, longest),
                allocate(self.layout, n_rows, n_rows * longest if is_kept else X.size, dtype),
                np.arange(n_rows),
                make_scratch(centers, longest),
                np.empty(n_rows),
                make_center_panels(centers, n_rows),
            )
        encode_into(space.batch, self.layout, X, space.ids)
        sums, n_failed = weighted_sums(
            self.layout.formula,
            (space.batch.rows, space.ids),
            (centers, self._center_ids),
            self._grouped[dtype],
            space.scratch,
            ErrorCheck(largest_unit, space.batch.units, space.margins),
            space.center_panels,
        )
        if n_failed:
            failed = np.flatnonzero(space.margins <= 0)
            sums[:, failed] = self._sums(X[failed], np.float64, np.inf)
        if is_kept:
            self._workspaces[dtype] = space
        return sums


@dataclass(eq=False)
class KernelExpansion:
    """The functions `f(x) = sum_j weights[j] K(x, centers[j]) + intercept`.

    `weights` is an array or a sparse array with one column for each function. A linear kernel
    may have `coef`, one row for each function, to stand for `weights.T @ centers`, and then
    needs no centers. For a precomputed kernel, `centers` holds the numbers of the columns that the
    weights apply to.
    """

    kernel: Kernel
    centers: Matrix
    weights: Matrix
    intercept: Vector
    coef: Matrix | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _is_direct(self) -> bool:
        return self.kernel.is_linear or self.kernel.is_precomputed or not self.weights.shape[0]

    @cached_property
    def _may_overflow(self) -> bool:
        return not self.kernel.is_shift_invariant

    @cached_property
    def _evaluator(self) -> _Evaluator:
        return _Evaluator(self.kernel, self.centers, self.weights, self.intercept)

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
        direct = self._is_direct

        def block(part: Matrix) -> NDArray[Any]:
            values = self._direct(part) if direct else self._evaluator.values(part, accuracy).T
            if self._may_overflow and not np.isfinite(values).all():
                raise overflow_error(self.kernel)
            return then(values) if then else values

        if X.shape[0] <= 64:
            return block(X)
        n_outputs = self.weights.shape[1]
        cost = 8 * X.size / X.shape[0] * n_outputs if direct else self._evaluator.cost
        spans = row_spans(X, cost, n_outputs, n_jobs)
        if len(spans) == 1:
            return block(X)
        return np.concatenate(fan_out(lambda span: block(X[span]), spans, n_jobs))

    @np.errstate(over="ignore", invalid="ignore")
    def _direct(self, X: Matrix) -> Vector:
        """The functions as one matrix product, where no kernel value has to be computed."""
        if not self.weights.shape[0] and self.coef is None:
            return np.zeros((X.shape[0], 1)) + self.intercept
        if self.kernel.is_precomputed:
            product = X[:, self.centers] @ self.weights
        else:
            coef = self.weights.T @ self.centers if self.coef is None else self.coef
            plain = not sparse.issparse(X) and not sparse.issparse(coef) and coef.shape[0] == 1
            product = np.einsum("ij,kj->ik", X, coef) if plain else X @ coef.T
        return (product.toarray() if sparse.issparse(product) else product) + self.intercept
