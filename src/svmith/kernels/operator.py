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
    board = operator.board
    while True:
        ticket, limit = atomic_read(board, _NEXT), atomic_read(board, _LIMIT)
        if ticket >= limit:
            if atomic_read(board, DISMISSED) if helping else atomic_read(board, _DONE) == limit:
                return
            continue
        if not atomic_claim(board, _NEXT, ticket):
            continue
        first, ids = (ticket - board[_BASE]) * board[_PER_TICKET], operator.ids[: board[_N_IDS]]
        for at in range(first, min(first + board[_PER_TICKET], board[_PANELS])):
            if board[_STRIDE]:
                _fill_block(operator, scratch, ids, at)
            elif not board[_CACHED]:
                _compute_sums(operator, scratch, ids, at)
            elif operator.formula.kind == PRECOMPUTED:
                _read_sums(operator, scratch, ids, at)
            else:
                _look_up_sums(operator, scratch, ids, at)
        atomic_add(board, _DONE, 1)


@inner
def _fill_block(operator: KernelOperator, scratch: Scratch, ids: Indices, at: int) -> None:
    """Write one panel of the block's columns."""
    rows, width, places = operator.rows, lanes(operator.weights), scratch.indices[1]
    members = ids[at * width : at * width + width]
    pack(rows, members, scratch.panel)
    scatter(rows, members, scratch)
    for start in range(0, len(ids), CHUNK):
        for j in range(CHUNK):
            places[j] = (start + j) * operator.board[_STRIDE] + at * width
        part = ids[start : start + CHUNK]
        fill(operator.formula, rows, part, scratch.panel, scratch, operator.block, places)
    unscatter(rows, members, scratch.slots)


@inner
def _compute_sums(operator: KernelOperator, scratch: Scratch, ids: Indices, at: int) -> None:
    """Add to the sums of one panel of targets, which stays packed until the next `aim`."""
    rows, width, places = operator.rows, lanes(operator.weights), scratch.indices[0]
    members = operator.targets[at * width : min(at * width + width, operator.board[_N_TARGETS])]
    panel = operator.panels[at * (rows.n_dense + 1) * width :]
    if not operator.packed[at]:
        pack(rows, members, panel)
        operator.packed[at] = True
    scatter(rows, members, scratch)
    for start in range(0, len(ids), CHUNK):
        part = ids[start : start + CHUNK]
        fill(operator.formula, rows, part, panel, scratch, scratch.values, places)
        weights = operator.weights[start : start + len(part)]
        accumulate(operator.sums, at * width, weighted_total(scratch.values, places, weights))
    unscatter(rows, members, scratch.slots)


@inner
def _look_up_sums(operator: KernelOperator, scratch: Scratch, ids: Indices, at: int) -> None:
    """The same for a panel of the cache, computing only what it lacks."""
    rows, cache, number, lists = (
        operator.rows,
        operator.cache,
        operator.targets[at],
        scratch.indices,
    )
    width, scattered = lanes(operator.weights), False
    members = cache.numbers[number * width : number * width + width]
    panel = cache.panels[number * (rows.n_dense + 1) * width :]
    while not atomic_claim(cache.state[number], LOCK, 0):
        pass
    if not cache.state[number, PACKED]:
        pack(rows, members, panel)
        cache.state[number, PACKED] = 1
    for start in range(0, len(ids), CHUNK):
        part = ids[start : start + CHUNK]
        missing = lists[2][: look_up(cache, number, part, lists)]
        if len(missing) and not scattered:
            scatter(rows, members, scratch)
            scattered = True
        fill(operator.formula, rows, missing, panel, scratch, cache.values, lists[3])
        weights = operator.weights[start : start + len(part)]
        accumulate(operator.sums, at * width, weighted_total(cache.values, lists[1], weights))
    if scattered:
        unscatter(rows, members, scratch.slots)
    atomic_add(cache.state[number], LOCK, -1)


@inner
def _read_sums(operator: KernelOperator, scratch: Scratch, ids: Indices, at: int) -> None:
    """The same for a panel of a precomputed kernel, straight from the matrix."""
    matrix, width, places = operator.rows.dense, lanes(operator.weights), scratch.indices[1]
    column = operator.targets[at] * width
    for start in range(0, len(ids), CHUNK):
        weights = operator.weights[start : min(start + CHUNK, len(ids))]
        for j in range(len(weights)):
            places[j] = ids[start + j] * matrix.shape[1] + column
        if column + width <= len(matrix):
            total = weighted_total(matrix, places, weights)
        else:  # the last panel must not be read past its end
            for j in range(len(weights)):
                for lane in range(len(matrix) - column):
                    scratch.values[j * width + lane] = item(matrix, places[j] + lane)
            total = weighted_total(scratch.values, scratch.indices[0], weights)
        accumulate(operator.sums, at * width, total)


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
