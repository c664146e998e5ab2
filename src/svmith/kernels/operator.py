"""What a compiled solver sees of the kernel: blocks, and weighted sums at chosen rows.

The thread that runs the solver posts each job on a board, as a number of panels. It works
through them itself, and any helpers that are in `work` take their share.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels.cache import LOCK, PACKED, RowCache, look_up
from svmith.kernels.kernel import LINEAR, PRECOMPUTED, Formula, Indices, Vector
from svmith.kernels.rows import Rows, cost_per_value
from svmith.kernels.tiles import CHUNK, Scratch, fill, pack, scatter, unscatter, weighted_total
from svmith.runtime import inner
from svmith.runtime.atomics import atomic_add, atomic_claim, atomic_read
from svmith.runtime.simd import accumulate, aligned_empty, dot, item, lane_count, lanes

BATCH = 4 * CHUNK  # the most terms in one `post_sums`
# The board. Counters that different threads write lie on different cache lines.
_NEXT, _DONE, _LIMIT, DISMISSED = 0, 8, 16, 17
_BASE, _PANELS, _PER_TICKET, _N_IDS, _STRIDE, _N_TARGETS, _CACHED, _N_OUT = range(24, 32)
_TICKET_WORK = 2e5  # in `cost_per_value` units: a few microseconds
_READ_COST = 16  # of a cached value, in the same units
_GATHER_COST = 60.0  # of a value picked out of a precomputed kernel


class KernelOperator(NamedTuple):
    """One solver's view of a kernel matrix."""

    formula: Formula
    rows: Rows
    cache: RowCache
    cost: float
    board: Indices
    targets: Indices  # the rows aimed at, or the cache's panels that hold them
    seen: Indices  # for each row or panel, 1 + its place in `targets`; zeros between calls
    panels: NDArray[Any]
    packed: NDArray[np.bool_]
    ids: Indices
    weights: NDArray[Any]
    direction: Vector  # the weighted sum of rows, for the linear kernel
    sums: Vector
    block: NDArray[Any]


def make_operator(
    formula: Formula, rows: Rows, cache: RowCache, n_targets: int, block_size: int
) -> KernelOperator:
    dtype, n_rows = rows.dense.dtype, len(rows.offsets)
    width, linear, stored = lane_count(dtype), formula.kind == LINEAR, formula.kind == PRECOMPUTED
    n_panels = -(-min(n_targets, n_rows) // width)
    return KernelOperator(
        formula,
        rows,
        cache,
        _GATHER_COST if stored else cost_per_value(rows),
        np.zeros(32, np.int64),
        np.empty(n_targets, np.intp),
        np.zeros(n_rows, np.intp),
        aligned_empty(0 if linear else n_panels * (rows.n_dense + 1) * width, dtype),
        np.empty(n_panels, bool),
        np.empty(max(BATCH, block_size), np.intp),
        np.empty(BATCH, dtype),
        np.zeros(rows.n_dense + rows.n_sparse if linear else 0),
        aligned_empty(
            n_rows + width if stored or len(cache.state) else n_panels * width, np.float64
        ),
        aligned_empty(block_size * block_size, dtype),
    )


@inner
def aim(operator: KernelOperator, rows: Indices) -> None:
    """Take later sums at `rows`, and replace each of them with its position in `operator.sums`."""
    board, targets, seen = operator.board, operator.targets, operator.seen
    width, count = lanes(operator.weights), 0
    cached = len(operator.cache.state) > 0 or operator.formula.kind == PRECOMPUTED
    for attempt in range(0 if cached else 1, 2):
        cached, count = attempt == 0, 0
        for at in range(len(rows)):
            key = np.uintp(rows[at] // width if cached else rows[at])
            if seen[key] == 0:
                targets[count] = key
                count += 1
                seen[key] = count
        # A few rows spread over many panels are cheaper to compute than to read.
        worthwhile = len(rows) * operator.cost > count * width * (_READ_COST + operator.cost / 8)
        for at in range(len(rows) if worthwhile or not cached else 0):
            row = np.uintp(rows[at])
            rows[at] = (
                (seen[rows[at] // width] - 1) * width + rows[at] % width
                if cached
                else seen[row] - 1
            )
        for at in range(count):
            seen[targets[at]] = 0
        if worthwhile:
            break
    board[_CACHED], board[_N_TARGETS] = cached, count
    board[_N_OUT] = count if cached else -(-count // width)
    for panel in range(0 if cached else board[_N_OUT]):
        operator.packed[panel] = False


@inner
def clear_sums(operator: KernelOperator) -> None:
    for at in range(operator.board[_N_OUT] * lanes(operator.weights)):
        operator.sums[at] = 0.0


@inner
def post_sums(operator: KernelOperator, rows: Indices, weights: Vector) -> float:
    """Post the job of adding `weights @ K(rows, targets)` to the sums; return its work."""
    board = operator.board
    if operator.formula.kind == LINEAR:
        _add_linear_sums(operator, rows, weights)
        return (board[_N_TARGETS] + len(rows)) * operator.cost * 8
    for at in range(len(rows)):
        operator.ids[at], operator.weights[at] = rows[at], weights[at]
    return _post(board, board[_N_OUT], len(rows), 0, lanes(operator.weights) * operator.cost)


@inner
def post_block(operator: KernelOperator, rows: Indices, stride: int) -> float:
    """Post the job of writing K(rows, rows) into `operator.block`; return its work."""
    width = lanes(operator.weights)
    for at in range(len(rows)):
        operator.ids[at] = rows[at]
    return _post(operator.board, -(-len(rows) // width), len(rows), stride, width * operator.cost)


@inner
def _post(board: Indices, n_panels: int, n_ids: int, stride: int, cost: float) -> float:
    per_ticket = max(int(_TICKET_WORK / (cost * n_ids)), n_panels // 128) + 1
    board[_BASE], board[_PANELS], board[_PER_TICKET] = board[_LIMIT], n_panels, per_ticket
    board[_N_IDS], board[_STRIDE] = n_ids, stride
    atomic_add(board, _LIMIT, -(-n_panels // per_ticket))
    return n_panels * n_ids * cost


@inner
def work(operator: KernelOperator, scratch: Scratch, helping: bool) -> None:
    """Take panels off the board: until the job is done or, if `helping`, until dismissed."""
    formula, rows, cache, board = operator.formula, operator.rows, operator.cache, operator.board
    width, lists = lanes(operator.weights), scratch.indices
    size = (rows.n_dense + 1) * width
    while True:
        ticket, limit = atomic_read(board, _NEXT), atomic_read(board, _LIMIT)
        if ticket >= limit:
            if atomic_read(board, DISMISSED) if helping else atomic_read(board, _DONE) == limit:
                return
            continue
        if not atomic_claim(board, _NEXT, ticket):
            continue
        first, stride = (ticket - board[_BASE]) * board[_PER_TICKET], board[_STRIDE]
        ids, aligned = operator.ids[: board[_N_IDS]], stride == 0 and board[_CACHED] != 0
        cached = aligned and formula.kind != PRECOMPUTED
        for at in range(first, min(first + board[_PER_TICKET], board[_PANELS])):
            number = operator.targets[at] if aligned else at
            if aligned and not cached and number * width + width <= len(rows.offsets):
                _read_sums(operator, ids, at, lists[1])
                continue
            if stride:
                members, panel, out, packed = ids, scratch.panel, operator.block, False
            elif cached:
                while not atomic_claim(cache.state[number], LOCK, 0):
                    pass
                members, panel, out = cache.numbers, cache.panels[number * size :], cache.values
                packed, cache.state[number, PACKED] = cache.state[number, PACKED] != 0, 1
            elif aligned:  # a precomputed kernel's last panel must not be read past its end
                members, panel, out, packed = cache.numbers, scratch.panel, scratch.values, False
            else:
                members, out = operator.targets[: board[_N_TARGETS]], scratch.values
                panel = operator.panels[at * size :]
                packed, operator.packed[at] = operator.packed[at], True
            members, scattered = members[number * width : number * width + width], False
            if not packed:
                pack(rows, members, panel)
            for start in range(0, len(ids), CHUNK):
                needed = ids[start : start + CHUNK]
                weights, places = operator.weights[start : start + len(needed)], lists[0]
                if stride:
                    places = lists[1]
                    for j in range(len(needed)):
                        places[j] = (start + j) * stride + at * width
                elif cached:
                    needed, places = lists[2][: look_up(cache, number, needed, lists)], lists[3]
                if len(needed) and not scattered:
                    scatter(rows, members, scratch)
                    scattered = True
                fill(formula, rows, needed, panel, scratch, out, places)
                if not stride:
                    part = weighted_total(out, lists[1 if cached else 0], weights)
                    accumulate(operator.sums, at * width, part)
            if scattered:
                unscatter(rows, members, scratch.slots)
            if cached:
                atomic_add(cache.state[number], LOCK, -1)
        atomic_add(board, _DONE, 1)


@inner
def _read_sums(operator: KernelOperator, ids: Indices, at: int, places: Indices) -> None:
    """Add to the sums of one panel of a precomputed kernel, straight from the matrix."""
    matrix, width = operator.rows.dense, lanes(operator.weights)
    for start in range(0, len(ids), CHUNK):
        weights = operator.weights[start : min(start + CHUNK, len(ids))]
        for j in range(len(weights)):
            places[j] = ids[start + j] * matrix.shape[1] + operator.targets[at] * width
        accumulate(operator.sums, at * width, weighted_total(matrix, places, weights))


@inner
def _add_linear_sums(operator: KernelOperator, ids: Indices, weights: Vector) -> None:
    rows, n_dense = operator.rows, operator.rows.n_dense
    dense, stored = operator.direction[:n_dense], operator.direction[n_dense:]
    for j in range(len(ids)):
        row, weight = ids[j], weights[j]
        for k in range(n_dense):
            dense[k] += weight * item(rows.dense, row * n_dense + k)
        for at in range(rows.starts[row], rows.starts[row + 1]):
            stored[np.uintp(item(rows.columns, at))] += weight * item(rows.values, at)
    for target in range(operator.board[_N_TARGETS]):
        row = operator.targets[target]
        product = dot(dense, rows.dense[row])
        for at in range(item(rows.starts, row), item(rows.starts, row + 1)):
            product += item(stored, item(rows.columns, at)) * item(rows.values, at)
        operator.sums[target] += product
    for k in range(n_dense):
        dense[k] = 0.0
    for j in range(len(ids)):
        for at in range(rows.starts[ids[j]], rows.starts[ids[j] + 1]):
            stored[np.uintp(item(rows.columns, at))] = 0.0
