"""The compiled pass of some rows against others, which gives weighted sums or a matrix."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels.kernel import Formula, Indices, Matrix, Vector
from svmith.kernels.rows import Rows
from svmith.kernels.tiles import (
    Scratch,
    fill,
    finish,
    multiply,
    pack,
    scatter,
    unscatter,
    weighted_total,
)
from svmith.runtime import inner, keyed
from svmith.runtime.simd import accumulate, aligned_empty, item, lane_count, lanes
from svmith.runtime.threads import thread_count

_SMALLEST_TASK, _LARGEST_TASK = 1.5e7, 2e9  # in `cost_per_value` units
_TASK_VALUES = 2**19  # of a task's input and output, so that they stay in cache
_NO_INDICES, _NO_VALUES = np.empty(0, np.intp), np.empty(0)


class Runs(NamedTuple):
    """Nonzero weights, in runs that share a chunk of centers and an output.

    A chunk has as many centers as the scratch has places in its first list.
    """

    chunk_runs: Indices
    run_starts: Indices
    run_outputs: Indices
    places: Indices  # in the scratch values
    weights: NDArray[Any]
    intercept: Vector
    per_spread: Vector = _NO_VALUES  # the reciprocal of each output's share of the rounding bound


class Check(NamedTuple):
    """Which targets' sums are in doubt: those with a unit of `limit` or more, or an unsure sign."""

    limit: float = np.inf
    units: Vector = _NO_VALUES
    margins: Vector = _NO_VALUES  # left at 0 or below for those in doubt


class Turned(NamedTuple):
    """Room to keep the centers as panels, so that a few targets can stream past them."""

    panels: NDArray[Any]
    ready: NDArray[np.bool_]


def make_turned(centers: Rows, n_targets: int) -> Turned:
    """Empty if so many targets make a better panel, or if nearly all columns are sparse."""
    width = lane_count(centers.dense.dtype)
    pays = 4 * n_targets <= width and (centers.n_dense >= 8 or not centers.n_sparse)
    count = -(-len(centers.offsets) // width) * pays
    size = (count * (centers.n_dense + 1) + n_targets) * width if count else 0
    return Turned(aligned_empty(size, centers.dense.dtype), np.zeros(count, bool))


_UNTURNED = {np.dtype(t): Turned(np.empty(0, t), np.empty(0, bool)) for t in ("f4", "f8")}
_NO_MATRIX = {dtype: np.empty((0, 0), dtype) for dtype in _UNTURNED}
_NO_RUNS = {
    dtype: Runs(_NO_INDICES, _NO_INDICES, _NO_INDICES, _NO_INDICES, np.empty(0, dtype), _NO_VALUES)
    for dtype in _UNTURNED
}
_UNCHECKED, _NO_SUMS = Check(), np.empty((0, 0))


def row_spans(X: Matrix, row_cost: float, n_outputs: int, n_jobs: int | None) -> list[slice]:
    """Even runs of rows: long enough to repay a hand-over, short enough for Ctrl-C and caches."""
    n_rows, threads = X.shape[0], thread_count(n_jobs)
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
    runs: Runs,
    scratch: Scratch,
    check: Check = _UNCHECKED,
    turned: Turned | None = None,
) -> tuple[Vector, int]:
    """The sums, as outputs x targets, and the number of targets in doubt."""
    dtype, n_outputs = scratch.values.dtype, len(runs.intercept)
    totals = np.empty(n_outputs * lane_count(dtype))
    sums = np.empty((n_outputs, len(targets[1])))
    rest = runs, scratch, turned or _UNTURNED[dtype], check, totals, sums, _NO_MATRIX[dtype]
    return sums, _sweep(dtype, formula, *targets, *centers, *rest)


def fill_matrix(
    formula: Formula,
    targets: tuple[Rows, Indices],
    centers: tuple[Rows, Indices],
    scratch: Scratch,
    matrix: NDArray[Any],
) -> None:
    """Write `matrix[center, target]` for the given numbers. The targets' must be consecutive."""
    dtype = matrix.dtype
    rest = _NO_RUNS[dtype], scratch, _UNTURNED[dtype], _UNCHECKED, _NO_VALUES, _NO_SUMS, matrix
    _sweep(dtype, formula, *targets, *centers, *rest)


@keyed
def _sweep(
    formula: Formula,
    targets: Rows,
    numbers: Indices,
    centers: Rows,
    ids: Indices,
    runs: Runs,
    scratch: Scratch,
    turned: Turned,
    check: Check,
    totals: Vector,
    sums: Vector,
    matrix: NDArray[Any],
) -> int:
    width, places, values, n_doubts = lanes(matrix), scratch.indices[0], scratch.values, 0
    chunk, checked, few = len(places), check.limit < np.inf, len(turned.ready) > 0
    for first in range(0, len(numbers), width):
        members, hopeful = numbers[first : first + width], not checked
        for at in range(first, first + len(members) if checked else 0):
            check.margins[at] = np.inf if check.units[at] < check.limit else 0.0
            hopeful |= check.margins[at] > 0
        if not hopeful:
            n_doubts += len(members)
            continue
        if not few:
            pack(targets, members, scratch.panel)
        scatter(targets, members, scratch)
        for at in range(len(totals)):
            totals[at] = 0.0
        for start in range(0, len(ids), chunk):
            part = ids[start : start + chunk]
            if few:
                _fill_turned(formula, targets, members, centers, part, start, scratch, turned)
            else:
                fill(formula, centers, part, scratch.panel, scratch, values, places)
            for j in range(len(part) if matrix.size else 0):
                source, row = values[j * width :], matrix[part[j]][members[0] :]
                for lane in range(len(members)):
                    row[lane] = source[lane]
            if not matrix.size:
                number = start // chunk
                for run in range(runs.chunk_runs[number], runs.chunk_runs[number + 1]):
                    low, high = runs.run_starts[run], runs.run_starts[run + 1]
                    total = weighted_total(values, runs.places[low:high], runs.weights[low:high])
                    accumulate(totals, runs.run_outputs[run] * width, total)
        for output in range(len(sums)):
            out = sums[output][first : first + len(members)]
            found = totals[output * width :]
            for lane in range(len(out)):
                out[lane] = found[lane] + runs.intercept[output]
            margins, units = check.margins[first:], check.units[first:]
            for lane in range(len(out) if checked else 0):
                margin = abs(out[lane]) * runs.per_spread[output] - units[lane]
                margins[lane] = margin if margin < margins[lane] else margins[lane]
        for at in range(first, first + len(members) if checked else 0):
            n_doubts += not check.margins[at] > 0
        unscatter(targets, members, scratch.slots)
    return n_doubts


@inner
def _fill_turned(
    formula: Formula,
    targets: Rows,
    members: Indices,
    centers: Rows,
    ids: Indices,
    start: int,
    scratch: Scratch,
    turned: Turned,
) -> None:
    """Leave in the scratch values what `fill` would, to the last bit, for the members' lanes."""
    width, places = lanes(turned.panels), scratch.indices[0]
    size = (centers.n_dense + 1) * width
    found = turned.panels[len(turned.ready) * size :]
    for first in range(0, len(ids), width):
        number = (start + first) // width
        panel = turned.panels[number * size :]
        if not turned.ready[number]:
            pack(centers, ids[first : first + width], panel)
            turned.ready[number] = True
        multiply(formula, targets, members, panel, found, places)
        if not centers.n_sparse:
            finish(formula, targets, members, scratch, found, places)
        for lane in range(len(members)):
            for j in range(width):
                scratch.values[np.uintp((first + j) * width + lane)] = item(found, lane * width + j)
    if centers.n_sparse:
        finish(formula, centers, ids, scratch, scratch.values, places)
