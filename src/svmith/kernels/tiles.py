"""The register tile behind every kernel value.

A panel holds one vector's worth of target rows, feature-major, followed by their offsets. Other
rows stream past it four at a time. Each lane's arithmetic depends on its own two rows alone, so
no value depends on its batch, its position or the thread that computed it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels.kernel import POLY, PRECOMPUTED, RBF, SIGMOID, Formula, Indices
from svmith.kernels.rounding import SPAN
from svmith.kernels.rows import Rows
from svmith.runtime import inner
from svmith.runtime.simd import (
    aligned_empty,
    exp2,
    fma,
    item,
    lane_count,
    lanes,
    load,
    maximum,
    prefetch,
    splat,
    store,
)

CHUNK = 64  # rows streamed at a time; also the longest sum that is taken in float32
_SLAB = 16 * SPAN  # columns of a panel that stay in the second cache while the rows pass


class Scratch(NamedTuple):
    """One thread's working memory."""

    panel: NDArray[Any]
    values: NDArray[Any]  # CHUNK vectors of kernel values
    table: NDArray[Any]  # the panel's sparse columns, one vector each, after one of zeros
    slots: NDArray[np.int32]  # of each sparse column: its offset in `table`
    indices: Indices  # four lists of CHUNK; the first holds the offsets in `values`


def make_scratch(targets: Rows, longest: int | None = None) -> Scratch:
    """For panels of `targets`, or of any rows like them with up to `longest` stored entries."""
    dtype = targets.dense.dtype
    width = lane_count(dtype)
    if longest is None:
        longest = int(np.diff(targets.starts).max(initial=0)) if targets.n_sparse else 0
    panel, values = (targets.n_dense + 1) * width, (targets.n_dense + 1 + CHUNK) * width
    memory = aligned_empty(values + (1 + min(targets.n_sparse, width * longest)) * width, dtype)
    memory[panel : values + width] = 0
    return Scratch(
        memory[:panel],
        memory[panel:values],
        memory[values:],
        np.zeros(targets.n_sparse, np.int32),
        np.arange(0, 4 * CHUNK * width, width).reshape(4, CHUNK),
    )


@inner
def pack(rows: Rows, members: Indices, panel: NDArray[Any]) -> None:
    """Write the dense columns of `members` into a panel. Spare lanes repeat the last row."""
    width, n_dense = lanes(panel), rows.n_dense
    for first in range(0, n_dense, SPAN):  # a span of the panel stays in the first cache
        for lane in range(width):
            row = members[min(lane, len(members) - 1)]
            for k in range(first, min(first + SPAN, n_dense)):
                panel[np.uintp(k * width + lane)] = item(rows.dense, row * n_dense + k)
    for lane in range(width):
        panel[n_dense * width + lane] = rows.offsets[members[min(lane, len(members) - 1)]]


@inner
def scatter(rows: Rows, members: Indices, scratch: Scratch) -> None:
    """Write the sparse columns of `members` into the scratch table."""
    table, slots, used = scratch.table, scratch.slots, 0
    for lane in range(len(members) if rows.n_sparse else 0):
        for at in range(rows.starts[members[lane]], rows.starts[members[lane] + 1]):
            column = np.uintp(item(rows.columns, at))
            if slots[column] == 0:
                used += lanes(table)
                slots[column] = used
                store(table, used, splat(table, 0.0))
            table[np.uintp(slots[column] + lane)] = item(rows.values, at)


@inner
def unscatter(rows: Rows, members: Indices, slots: NDArray[np.int32]) -> None:
    for lane in range(len(members) if rows.n_sparse else 0):
        for at in range(rows.starts[members[lane]], rows.starts[members[lane] + 1]):
            slots[np.uintp(item(rows.columns, at))] = 0


@inner
def fill(
    formula: Formula,
    rows: Rows,
    ids: Indices,
    panel: NDArray[Any],
    scratch: Scratch,
    out: NDArray[Any],
    places: Indices,
) -> None:
    """Store the kernel between a packed, scattered panel and row `ids[j]` at `out[places[j]]`."""
    if formula.kind == PRECOMPUTED:
        for j in range(len(ids)):
            row, place = ids[j] * rows.dense.shape[1], places[j]
            for lane in range(lanes(panel)):
                out[np.uintp(place + lane)] = item(rows.dense, row + np.intp(item(panel, lane)))
        return
    multiply(formula, rows, ids, panel, out, places)
    finish(formula, rows, ids, scratch, out, places)


@inner
def multiply(
    formula: Formula,
    rows: Rows,
    ids: Indices,
    panel: NDArray[Any],
    out: NDArray[Any],
    places: Indices,
) -> None:
    """The first half of `fill`: the dense columns' products, or all of a dense RBF kernel."""
    width, n_dense, dense, last = lanes(panel), rows.n_dense, rows.dense, len(ids) - 1
    finished = formula.kind == RBF and rows.n_sparse == 0
    for begin in range(0, max(n_dense, 1), _SLAB):
        for j in range(0, len(ids), 4):
            j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
            a, b, c, d = item(ids, j), item(ids, j1), item(ids, j2), item(ids, j3)
            ka = kb = kc = kd = splat(out, 0.0)
            if begin == 0:
                base = load(panel, n_dense * width)
                ka, kb = base + item(rows.offsets, a), base + item(rows.offsets, b)
                kc, kd = base + item(rows.offsets, c), base + item(rows.offsets, d)
            a, b, c, d = a * n_dense, b * n_dense, c * n_dense, d * n_dense
            first = begin
            while True:
                end = min(first + SPAN, n_dense)
                for ahead in range(j + 4, min(j + 8, len(ids)) if n_dense > SPAN else 0):
                    for k in range(0, SPAN, 64 // dense.itemsize):
                        prefetch(dense, item(ids, ahead) * n_dense + first + k)
                if formula.differences:
                    for k in range(first, end):
                        column = load(panel, k * width)
                        da, db = column - item(dense, a + k), column - item(dense, b + k)
                        dc, dd = column - item(dense, c + k), column - item(dense, d + k)
                        ka, kb = fma(da * -0.5, da, ka), fma(db * -0.5, db, kb)
                        kc, kd = fma(dc * -0.5, dc, kc), fma(dd * -0.5, dd, kd)
                else:
                    for k in range(first, end):
                        x = load(panel, k * width)
                        ka, kb = fma(x, item(dense, a + k), ka), fma(x, item(dense, b + k), kb)
                        kc, kd = fma(x, item(dense, c + k), kc), fma(x, item(dense, d + k), kd)
                pa, pb, pc, pd = (
                    item(places, j),
                    item(places, j1),
                    item(places, j2),
                    item(places, j3),
                )
                if first:
                    ka, kb = ka + load(out, pa), kb + load(out, pb)
                    kc, kd = kc + load(out, pc), kd + load(out, pd)
                if finished and end == n_dense:
                    ka, kb, kc, kd = exp2(ka), exp2(kb), exp2(kc), exp2(kd)
                store(out, pa, ka)
                store(out, pb, kb)
                store(out, pc, kc)
                store(out, pd, kd)
                if end == n_dense or end == begin + _SLAB:
                    break
                ka = kb = kc = kd = splat(out, 0.0)
                first = end


@inner
def finish(
    formula: Formula, rows: Rows, ids: Indices, scratch: Scratch, out: NDArray[Any], places: Indices
) -> None:
    """The second half of `fill`: add the sparse columns' products, and apply the formula."""
    if formula.kind == RBF and rows.n_sparse == 0:
        return
    for j in range(len(ids)):
        value, row = load(out, item(places, j)), item(ids, j)
        for at in range(item(rows.starts, row), item(rows.starts, row + 1)):
            column = load(scratch.table, item(scratch.slots, item(rows.columns, at)))
            value = fma(column, item(rows.values, at), value)
        if formula.kind == RBF:
            value = exp2(0.0 - maximum(0.0 - value, 0.0))
        elif formula.kind == POLY:
            factor, value = value + formula.coef0, splat(out, 1.0)
            for _ in range(formula.degree):
                value = value * factor
        elif formula.kind == SIGMOID:  # tanh(x) = 2 / (1 + exp(-2x)) - 1
            value = maximum(value + formula.coef0, -25.0)
            value = 2.0 / (1.0 + exp2(value * -2.8853900817779268)) - 1.0
        store(out, item(places, j), value)


@inner
def weighted_total(values: NDArray[Any], places: Indices, weights: NDArray[Any]) -> Any:
    """The sum of `weights[j]` times the vector at `values[places[j]]`."""
    even, odd = splat(values, 0.0), splat(values, 0.0)
    for j in range(1, len(weights), 2):
        even = fma(load(values, item(places, j - 1)), item(weights, j - 1), even)
        odd = fma(load(values, item(places, j)), item(weights, j), odd)
    if len(weights) % 2:
        even = fma(load(values, places[len(weights) - 1]), weights[len(weights) - 1], even)
    return even + odd
