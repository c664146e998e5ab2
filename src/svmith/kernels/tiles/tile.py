"""The register tile behind every kernel value.

A panel holds as many target rows as a vector has lanes: one vector for each dense column, then
one of the rows' offsets. A tile is a panel against four other rows, and stays in registers. Each
lane's arithmetic depends on its own two rows alone, so no value depends on its batch, its
position or the thread that computed it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels.kernel import Indices
from svmith.kernels.rounding import SPAN
from svmith.kernels.tiles.formula import (
    DOT,
    MANHATTAN,
    STORED,
    Formula,
    apply_formula,
    reduce_columns,
)
from svmith.kernels.tiles.rows import Rows
from svmith.runtime import inner
from svmith.runtime.simd import (
    aligned_empty,
    exp2,
    fma,
    item,
    lane_count,
    lanes,
    load,
    prefetch,
    splat,
    store,
    where_greater,
)

CHUNK = 64  # rows that pass a panel at a time; also the longest sum that is taken in float32
_SLAB = 16 * SPAN  # columns of a panel that stay in the L2 cache while the rows pass
# The rows of `Scratch.indices`. A place is the flat offset of a vector in an array.
VALUE_PLACES = 0  # constant: the places in `Scratch.values`
PLACES = 1  # where the vectors of the current chunk lie in a block, a cache or a matrix
MISSING_IDS = 2  # the rows of the current chunk that the cache lacks
MISSING_PLACES = 3  # where they go in the cache


class Scratch(NamedTuple):
    """One thread's working memory."""

    panel: NDArray[Any]
    values: NDArray[Any]  # CHUNK vectors of kernel values
    table: NDArray[Any]  # a vector of zeros, then one for each sparse column that the panel uses
    slots: NDArray[np.int32]  # each sparse column's place in `table`
    indices: Indices  # four lists of CHUNK numbers, named above


def make_scratch(targets: Rows, longest: int | None = None) -> Scratch:
    """Scratch for panels of `targets`, or of rows in their layout with up to `longest` entries."""
    dtype = targets.dense.dtype
    width = lane_count(dtype)
    if longest is None:
        longest = int(np.diff(targets.starts).max(initial=0)) if targets.n_sparse else 0
    panel_end = (targets.n_dense + 1) * width
    values_end = panel_end + CHUNK * width
    table_size = (1 + min(targets.n_sparse, width * longest)) * width
    memory = aligned_empty(values_end + table_size, dtype)
    memory[panel_end : values_end + width] = 0
    return Scratch(
        memory[:panel_end],
        memory[panel_end:values_end],
        memory[values_end:],
        np.zeros(targets.n_sparse, np.int32),
        np.arange(0, 4 * CHUNK * width, width).reshape(4, CHUNK),
    )


@inner
def pack(rows: Rows, members: Indices, panel: NDArray[Any]) -> None:
    """Write the dense columns and offsets of `members` as a panel. Spare lanes repeat the last."""
    width = lanes(panel)
    n_dense = rows.n_dense
    for first in range(0, n_dense, SPAN):  # a span of the panel stays in the L1 cache
        for lane in range(width):
            row = members[min(lane, len(members) - 1)]
            for k in range(first, min(first + SPAN, n_dense)):
                panel[np.uintp(k * width + lane)] = item(rows.dense, row * n_dense + k)
    for lane in range(width):
        panel[n_dense * width + lane] = rows.offsets[members[min(lane, len(members) - 1)]]


@inner
def scatter(rows: Rows, members: Indices, scratch: Scratch) -> None:
    """Write the sparse columns of `members` into the scratch table."""
    if rows.n_sparse == 0:
        return
    table = scratch.table
    slots = scratch.slots
    used = 0
    for lane in range(len(members)):
        for at in range(rows.starts[members[lane]], rows.starts[members[lane] + 1]):
            column = np.uintp(item(rows.columns, at))
            if slots[column] == 0:
                used += lanes(table)
                slots[column] = used
                store(table, used, splat(table, 0.0))
            table[np.uintp(slots[column] + lane)] = item(rows.values, at)


@inner
def unscatter(rows: Rows, members: Indices, slots: NDArray[np.int32]) -> None:
    """Undo `scatter`, so that all columns point at the vector of zeros again."""
    if rows.n_sparse == 0:
        return
    for lane in range(len(members)):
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
    if formula.reduction == STORED:  # the panel holds only its members' numbers
        for j in range(len(ids)):
            row = ids[j] * rows.dense.shape[1]
            place = places[j]
            for lane in range(lanes(panel)):
                out[np.uintp(place + lane)] = item(rows.dense, row + np.intp(item(panel, lane)))
        return
    reduce_dense(formula, rows, ids, panel, out, places)
    finish(formula, rows, ids, panel, scratch, out, places)


@inner
def reduce_dense(
    formula: Formula,
    rows: Rows,
    ids: Indices,
    panel: NDArray[Any],
    out: NDArray[Any],
    places: Indices,
) -> None:
    """The first half of `fill`: the reduction over the dense columns.

    An exponential kernel without sparse columns is finished here, while it is in registers.
    The four rows of a tile are a, b, c and d; at the end of `ids` the last row repeats.
    """
    n_dense = rows.n_dense
    last = len(ids) - 1
    finishes = formula.is_exponential and rows.n_sparse == 0
    zero = splat(out, 0.0)
    for slab in range(0, max(n_dense, 1), _SLAB):
        for ja in range(0, len(ids), 4):
            jb, jc, jd = min(ja + 1, last), min(ja + 2, last), min(ja + 3, last)
            a, b, c, d = item(ids, ja), item(ids, jb), item(ids, jc), item(ids, jd)
            ka = kb = kc = kd = zero
            if slab == 0 and formula.reduction != DOT:
                offsets = load(panel, n_dense * lanes(panel))
                ka = offsets + item(rows.offsets, a)
                kb = offsets + item(rows.offsets, b)
                kc = offsets + item(rows.offsets, c)
                kd = offsets + item(rows.offsets, d)
            starts = a * n_dense, b * n_dense, c * n_dense, d * n_dense
            first = slab
            while True:  # over the spans of this slab
                end = min(first + SPAN, n_dense)
                if n_dense > SPAN:
                    for ahead in range(ja + 4, min(ja + 8, len(ids))):
                        for k in range(0, SPAN, 64 // rows.dense.itemsize):
                            prefetch(rows.dense, item(ids, ahead) * n_dense + first + k)
                ka, kb, kc, kd = reduce_columns(
                    formula, panel, rows.dense, starts, first, end, (ka, kb, kc, kd)
                )
                pa, pb = item(places, ja), item(places, jb)
                pc, pd = item(places, jc), item(places, jd)
                if first > 0:
                    ka = ka + load(out, pa)
                    kb = kb + load(out, pb)
                    kc = kc + load(out, pc)
                    kd = kd + load(out, pd)
                if finishes and end == n_dense:
                    ka, kb, kc, kd = exp2(ka), exp2(kb), exp2(kc), exp2(kd)
                store(out, pa, ka)
                store(out, pb, kb)
                store(out, pc, kc)
                store(out, pd, kd)
                if end == n_dense or end == slab + _SLAB:
                    break
                ka = kb = kc = kd = zero
                first = end


@inner
def finish(
    formula: Formula,
    rows: Rows,
    ids: Indices,
    panel: NDArray[Any],
    scratch: Scratch,
    out: NDArray[Any],
    places: Indices,
) -> None:
    """The second half of `fill`: add the sparse columns, and apply the kernel's formula.

    A column where a row has no entry adds nothing: x * 0 = 0, and min(x, 0) = 0 because the
    entries for the Manhattan distance are positive. Of the panel, only the offsets are read.
    """
    if formula.is_exponential and rows.n_sparse == 0:
        return
    offsets = rows.n_dense * lanes(panel)
    for j in range(len(ids)):
        row = item(ids, j)
        value = load(out, item(places, j))
        entries = range(item(rows.starts, row), item(rows.starts, row + 1))
        if formula.reduction == MANHATTAN:
            for at in entries:
                x = load(scratch.table, item(scratch.slots, item(rows.columns, at)))
                z = item(rows.values, at)
                value = fma(where_greater(z, x, x, z), 2.0, value)
        else:
            for at in entries:
                x = load(scratch.table, item(scratch.slots, item(rows.columns, at)))
                value = fma(x, item(rows.values, at), value)
        if formula.reduction != DOT:  # rounding must not make a distance negative
            value = where_greater(value, 0.0, 0.0, value)
        norms = load(panel, offsets) + item(rows.offsets, row)
        store(out, item(places, j), apply_formula(formula, value, norms))


@inner
def weighted_total(values: NDArray[Any], places: Indices, weights: NDArray[Any]) -> Any:
    """The sum of `weights[j]` times the vector at `values[places[j]]`."""
    even = odd = splat(values, 0.0)
    for j in range(1, len(weights), 2):
        even = fma(load(values, item(places, j - 1)), item(weights, j - 1), even)
        odd = fma(load(values, item(places, j)), item(weights, j), odd)
    if len(weights) % 2:
        even = fma(load(values, places[len(weights) - 1]), weights[len(weights) - 1], even)
    return even + odd
