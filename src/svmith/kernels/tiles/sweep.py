"""The compiled pass of target rows against centers, which gives weighted sums or a matrix."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels.kernel import Indices, Matrix, Vector
from svmith.kernels.rounding import SHARED
from svmith.kernels.tiles.formula import Formula
from svmith.kernels.tiles.rows import Rows
from svmith.kernels.tiles.tile import (
    VALUE_PLACES,
    Scratch,
    fill,
    finish,
    pack,
    reduce_dense,
    scatter,
    unscatter,
    weighted_total,
)
from svmith.runtime import inner, keyed
from svmith.runtime.simd import accumulate, aligned_empty, item, lane_count, lanes
from svmith.runtime.threads import thread_count

_SMALLEST_TASK = 1.5e7  # in `cost_per_value` units
_LARGEST_TASK = 2e9
_TASK_VALUES = 2**19  # of a task's input and output, so that they stay in cache
_NO_INDICES = np.empty(0, np.intp)
_NO_VALUES = np.empty(0)


class SparseWeights(NamedTuple):
    """The nonzero weights of many outputs, in groups that share a chunk of centers and an output.

    A chunk has as many centers as the scratch has `VALUE_PLACES`.
    """

    chunk_starts: Indices  # each chunk's first group
    group_starts: Indices  # each group's first weight
    group_outputs: Indices
    places: Indices  # of each weight's center in the scratch values
    values: NDArray[Any]
    intercept: Vector
    inverse_norms: Vector = _NO_VALUES  # for each output, 1 / norm(weight * size); see `rounding`


class ErrorCheck(NamedTuple):
    """Finds the targets whose float32 sums will not do.

    Those have a sum within its error bound of 0, or a bound of `limit` or more times the output's
    norm. Their `margins` are left at 0 or below. An infinite `limit` turns the check off.
    """

    limit: float = np.inf
    units: Vector = _NO_VALUES
    margins: Vector = _NO_VALUES


class CenterPanels(NamedTuple):
    """The centers packed as panels, for so few targets that a panel of them would be mostly idle.

    `panels` ends with room for one vector of results for each target.
    """

    panels: NDArray[Any]
    packed: NDArray[np.bool_]


def make_center_panels(centers: Rows, n_targets: int) -> CenterPanels:
    """Empty if there are enough targets to fill a panel, or if nearly all columns are sparse."""
    dtype = centers.dense.dtype
    width = lane_count(dtype)
    if 4 * n_targets > width or (centers.n_dense < 8 and centers.n_sparse):
        return _NO_PANELS[dtype]
    count = -(-len(centers.offsets) // width)
    size = (count * (centers.n_dense + 1) + n_targets) * width
    return CenterPanels(aligned_empty(size, dtype), np.zeros(count, bool))


# Stand-ins for unused arguments, so that sums and matrices share one compiled function.
_DTYPES = np.dtype(np.float32), np.dtype(np.float64)
_NO_PANELS = {dtype: CenterPanels(np.empty(0, dtype), np.empty(0, bool)) for dtype in _DTYPES}
_NO_MATRIX = {dtype: np.empty((0, 0), dtype) for dtype in _DTYPES}
_NO_WEIGHTS = {
    dtype: SparseWeights(
        _NO_INDICES, _NO_INDICES, _NO_INDICES, _NO_INDICES, np.empty(0, dtype), _NO_VALUES
    )
    for dtype in _DTYPES
}
_NO_CHECK = ErrorCheck()
_NO_SUMS = np.empty((0, 0))


def row_spans(X: Matrix, row_cost: float, n_outputs: int, n_jobs: int | None) -> list[slice]:
    """Split the rows into equal tasks: long enough for a thread, short for Ctrl-C and the cache."""
    n_rows = X.shape[0]
    threads = thread_count(n_jobs)
    work = n_rows * row_cost
    count = max(work / _LARGEST_TASK, (X.size + n_rows * n_outputs) / _TASK_VALUES, 1)
    if work > 2 * _SMALLEST_TASK:
        count = max(-(-count // threads) * threads, min(work // _SMALLEST_TASK, threads))
    step = int(-(-n_rows // (64 * count))) * 64
    return [slice(first, first + step) for first in range(0, n_rows, max(step, 64))]


def weighted_sums(
    formula: Formula,
    targets: tuple[Rows, Indices],
    centers: tuple[Rows, Indices],
    weights: SparseWeights,
    scratch: Scratch,
    check: ErrorCheck = _NO_CHECK,
    center_panels: CenterPanels | None = None,
) -> tuple[Vector, int]:
    """Return the sums, as outputs x targets, and how many targets fail the check."""
    dtype = scratch.values.dtype
    n_outputs = len(weights.intercept)
    totals = np.empty(n_outputs * lane_count(dtype))
    sums = np.empty((n_outputs, len(targets[1])))
    inputs = formula, *targets, *centers, weights, scratch, center_panels or _NO_PANELS[dtype]
    return sums, _sweep(dtype, *inputs, check, totals, sums, _NO_MATRIX[dtype])


def fill_matrix(
    formula: Formula,
    targets: tuple[Rows, Indices],
    centers: tuple[Rows, Indices],
    scratch: Scratch,
    matrix: NDArray[Any],
) -> None:
    """Write `matrix[center, target]` for the given numbers. The targets' must be consecutive."""
    dtype = matrix.dtype
    inputs = formula, *targets, *centers, _NO_WEIGHTS[dtype], scratch, _NO_PANELS[dtype]
    _sweep(dtype, *inputs, _NO_CHECK, _NO_VALUES, _NO_SUMS, matrix)


@keyed
def _sweep(
    formula: Formula,
    targets: Rows,
    target_ids: Indices,
    centers: Rows,
    center_ids: Indices,
    weights: SparseWeights,
    scratch: Scratch,
    center_panels: CenterPanels,
    check: ErrorCheck,
    totals: Vector,
    sums: Vector,
    matrix: NDArray[Any],
) -> int:
    """Fill `matrix` if it is not empty, or else `sums`, for one panel of targets at a time."""
    width = lanes(matrix)
    places = scratch.indices[VALUE_PLACES]
    values = scratch.values
    is_checked = check.limit < np.inf
    is_transposed = len(center_panels.packed) > 0
    n_failed = 0
    for first in range(0, len(target_ids), width):
        members = target_ids[first : first + width]
        margins = check.margins[first:]
        units = check.units[first:]
        if is_checked:
            any_may_pass = False
            for lane in range(len(members)):
                margins[lane] = np.inf if units[lane] < check.limit else 0.0
                any_may_pass |= margins[lane] > 0
            if not any_may_pass:
                n_failed += len(members)
                continue

        if not is_transposed:
            pack(targets, members, scratch.panel)
        scatter(targets, members, scratch)
        for at in range(len(totals)):
            totals[at] = 0.0
        for start in range(0, len(center_ids), len(places)):
            ids = center_ids[start : start + len(places)]
            if is_transposed:
                _fill_transposed(
                    formula, targets, members, centers, ids, start, scratch, center_panels
                )
            else:
                fill(formula, centers, ids, scratch.panel, scratch, values, places)
            if matrix.size:
                for j in range(len(ids)):
                    vector = values[j * width :]
                    row = matrix[ids[j]][members[0] :]
                    for lane in range(len(members)):
                        row[lane] = vector[lane]
                continue
            chunk = start // len(places)
            for group in range(weights.chunk_starts[chunk], weights.chunk_starts[chunk + 1]):
                low, high = weights.group_starts[group], weights.group_starts[group + 1]
                total = weighted_total(values, weights.places[low:high], weights.values[low:high])
                accumulate(totals, weights.group_outputs[group] * width, total)
        unscatter(targets, members, scratch.slots)

        for output in range(len(sums)):
            out = sums[output][first : first + len(members)]
            found = totals[output * width :]
            for lane in range(len(out)):
                out[lane] = found[lane] + weights.intercept[output]
            if is_checked:
                inverse_norm = weights.inverse_norms[output]
                for lane in range(len(out)):
                    error = units[lane] * max(1.0, SHARED * abs(found[lane]) * inverse_norm)
                    margin = min(abs(out[lane]) * inverse_norm, check.limit) - error
                    margins[lane] = margin if margin < margins[lane] else margins[lane]
        if is_checked:
            for lane in range(len(members)):
                n_failed += not margins[lane] > 0
    return n_failed


@inner
def _fill_transposed(
    formula: Formula,
    targets: Rows,
    members: Indices,
    centers: Rows,
    ids: Indices,
    start: int,
    scratch: Scratch,
    center_panels: CenterPanels,
) -> None:
    """Give the members' lanes of the scratch values what `fill` would, to the last bit.

    The dense columns are reduced with the roles swapped: the members pass panels of centers.
    """
    width = lanes(center_panels.panels)
    places = scratch.indices[VALUE_PLACES]
    size = (centers.n_dense + 1) * width
    found = center_panels.panels[len(center_panels.packed) * size :]
    for first in range(0, len(ids), width):
        number = (start + first) // width
        panel = center_panels.panels[number * size :]
        if not center_panels.packed[number]:
            pack(centers, ids[first : first + width], panel)
            center_panels.packed[number] = True
        reduce_dense(formula, targets, members, panel, found, places)
        if not centers.n_sparse:
            finish(formula, targets, members, panel, scratch, found, places)
        for lane in range(len(members)):
            for j in range(width):
                scratch.values[np.uintp((first + j) * width + lane)] = item(found, lane * width + j)
    if centers.n_sparse:
        for lane in range(width):
            row = members[min(lane, len(members) - 1)]
            scratch.panel[size - width + lane] = targets.offsets[row]
        finish(formula, centers, ids, scratch.panel, scratch, scratch.values, places)
