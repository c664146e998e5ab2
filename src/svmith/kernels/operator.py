"""What a compiled solver sees of the kernel: square blocks, and weighted sums at chosen rows.

The solver's thread submits one job at a time to a queue, split into tasks of a few panels. It
then calls `run_tasks`, and so do any helper threads, until the job is done.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels.cache import LOCK, PACKED, RowCache, look_up
from svmith.kernels.kernel import Indices, Vector
from svmith.kernels.tiles.formula import IDENTITY, STORED, Formula
from svmith.kernels.tiles.rows import Rows, cost_per_value
from svmith.kernels.tiles.tile import (
    CHUNK,
    MISSING_IDS,
    MISSING_PLACES,
    PLACES,
    VALUE_PLACES,
    Scratch,
    fill,
    pack,
    scatter,
    unscatter,
    weighted_total,
)
from svmith.runtime import inner
from svmith.runtime.atomics import atomic_add, atomic_claim, atomic_read
from svmith.runtime.simd import accumulate, aligned_empty, dot, item, lane_count, lanes

_MAX_TERMS = 4 * CHUNK

# The entries of the queue. Counters that different threads write lie on different cache lines.
_CLAIMED = 0  # tasks that a thread has taken, over all jobs
_DONE = 8  # tasks that are finished
_SUBMITTED = 16  # tasks that were submitted
_DISMISSED = 17  # whether helper threads should return
_FIRST_TASK = 24  # of the current job
_N_PANELS = 25  # of the current job
_PANELS_PER_TASK = 26
_N_IDS = 27  # the terms of a sum, or the rows of a block
_STRIDE = 28  # between the block's rows; 0 if the job is a sum
_N_TARGETS = 29
_READS = 30  # whether the sums read the cache or the stored matrix, not compute all values
_N_TARGET_PANELS = 31

_TASK_WORK = 2e5  # in `cost_per_value` units: a few microseconds
_READ_COST = 16  # of a cached value, in the same units
_GATHER_COST = 60.0  # of a value picked out of a stored matrix


class KernelOperator(NamedTuple):
    """One solver's view of a kernel matrix."""

    formula: Formula
    rows: Rows
    cache: RowCache
    cost: float  # of one kernel value
    queue: Indices
    targets: Indices  # the rows where sums are taken; if values are read, the panels that hold them
    seen: Indices  # for each row or panel, 1 + its position in `targets`; zeros between calls
    panels: NDArray[Any]  # of the targets
    packed: NDArray[np.bool_]  # which of those panels are written
    ids: Indices  # the current job's rows
    weights: NDArray[Any]  # and their weights
    direction: Vector  # the weighted sum of rows, for the linear kernel
    sums: Vector
    block: NDArray[Any]


def make_operator(
    formula: Formula, rows: Rows, cache: RowCache, n_targets: int, block_size: int
) -> KernelOperator:
    dtype = rows.dense.dtype
    width = lane_count(dtype)
    n_rows = len(rows.offsets)
    n_panels = -(-min(n_targets, n_rows) // width)
    is_linear = formula.kind == IDENTITY
    is_stored = formula.reduction == STORED
    n_sums = n_rows + width if is_stored or len(cache.state) else n_panels * width
    return KernelOperator(
        formula=formula,
        rows=rows,
        cache=cache,
        cost=_GATHER_COST if is_stored else cost_per_value(rows),
        queue=np.zeros(32, np.int64),
        targets=np.empty(n_targets, np.intp),
        seen=np.zeros(n_rows, np.intp),
        panels=aligned_empty(0 if is_linear else n_panels * (rows.n_dense + 1) * width, dtype),
        packed=np.empty(n_panels, bool),
        ids=np.empty(max(_MAX_TERMS, block_size), np.intp),
        weights=np.empty(_MAX_TERMS, dtype),
        direction=np.zeros(rows.n_dense + rows.n_sparse if is_linear else 0),
        sums=aligned_empty(n_sums, np.float64),
        block=aligned_empty(block_size * block_size, dtype),
    )


def admit_helpers(operator: KernelOperator) -> None:
    """Let helper threads stay in `run_tasks` between jobs."""
    operator.queue[_DISMISSED] = 0


def dismiss_helpers(operator: KernelOperator) -> None:
    """Make helper threads return from `run_tasks`."""
    operator.queue[_DISMISSED] = 1


@inner
def set_targets(operator: KernelOperator, rows: Indices) -> None:
    """Take later sums at `rows`, and replace each of them with its position in `operator.sums`."""
    queue = operator.queue
    targets = operator.targets
    seen = operator.seen
    width = lanes(operator.weights)
    reads = len(operator.cache.state) > 0 or operator.formula.reduction == STORED
    while True:  # at most twice: first by panels that are read, then by rows that are computed
        count = 0
        for at in range(len(rows)):
            key = np.uintp(rows[at] // width if reads else rows[at])
            if seen[key] == 0:
                targets[count] = key
                count += 1
                seen[key] = count
        # A few rows spread over many panels are cheaper to compute than to read.
        reading_cost = count * width * (_READ_COST + operator.cost / 8)
        accepted = not reads or reading_cost < len(rows) * operator.cost
        if accepted:
            for at in range(len(rows)):
                if reads:
                    rows[at] = (seen[rows[at] // width] - 1) * width + rows[at] % width
                else:
                    rows[at] = seen[np.uintp(rows[at])] - 1
        for at in range(count):
            seen[targets[at]] = 0
        if accepted:
            break
        reads = False
    queue[_READS] = reads
    queue[_N_TARGETS] = count
    queue[_N_TARGET_PANELS] = count if reads else -(-count // width)
    if not reads:
        for panel in range(queue[_N_TARGET_PANELS]):
            operator.packed[panel] = False


@inner
def clear_sums(operator: KernelOperator) -> None:
    for at in range(operator.queue[_N_TARGET_PANELS] * lanes(operator.weights)):
        operator.sums[at] = 0.0


@inner
def most_terms(operator: KernelOperator) -> int:
    """The terms of one `submit_sums`. The linear kernel adds any number of rows up first."""
    return 2**62 if operator.formula.kind == IDENTITY else _MAX_TERMS


@inner
def submit_sums(operator: KernelOperator, rows: Indices, weights: Vector) -> float:
    """Submit the job of adding `weights @ K(rows, targets)` to the sums, and return its work."""
    queue = operator.queue
    if operator.formula.kind == IDENTITY:
        _add_linear_sums(operator, rows, weights)
        return (queue[_N_TARGETS] + len(rows)) * operator.cost * 8
    for at in range(len(rows)):
        operator.ids[at] = rows[at]
        operator.weights[at] = weights[at]
    vector_cost = lanes(operator.weights) * operator.cost
    return _submit(queue, queue[_N_TARGET_PANELS], len(rows), 0, vector_cost)


@inner
def submit_block(operator: KernelOperator, rows: Indices, stride: int) -> float:
    """Submit the job of writing K(rows, rows) into `operator.block`, and return its work."""
    width = lanes(operator.weights)
    for at in range(len(rows)):
        operator.ids[at] = rows[at]
    return _submit(operator.queue, -(-len(rows) // width), len(rows), stride, width * operator.cost)


@inner
def _submit(queue: Indices, n_panels: int, n_ids: int, stride: int, vector_cost: float) -> float:
    per_task = max(int(_TASK_WORK / (vector_cost * n_ids)), n_panels // 128) + 1
    queue[_FIRST_TASK] = queue[_SUBMITTED]
    queue[_N_PANELS] = n_panels
    queue[_PANELS_PER_TASK] = per_task
    queue[_N_IDS] = n_ids
    queue[_STRIDE] = stride
    atomic_add(queue, _SUBMITTED, -(-n_panels // per_task))
    return n_panels * n_ids * vector_cost


@inner
def run_tasks(operator: KernelOperator, scratch: Scratch, helping: bool) -> None:
    """Take tasks from the queue until the job is done or, if `helping`, until dismissed."""
    queue = operator.queue
    while True:
        task = atomic_read(queue, _CLAIMED)
        submitted = atomic_read(queue, _SUBMITTED)
        if task >= submitted:
            if helping and atomic_read(queue, _DISMISSED):
                return
            if not helping and atomic_read(queue, _DONE) == submitted:
                return
            continue
        if not atomic_claim(queue, _CLAIMED, task):
            continue
        first = (task - queue[_FIRST_TASK]) * queue[_PANELS_PER_TASK]
        ids = operator.ids[: queue[_N_IDS]]
        for at in range(first, min(first + queue[_PANELS_PER_TASK], queue[_N_PANELS])):
            if queue[_STRIDE]:
                _fill_block(operator, scratch, ids, at)
            elif not queue[_READS]:
                _add_computed_sums(operator, scratch, ids, at)
            elif operator.formula.reduction == STORED:
                _add_stored_sums(operator, scratch, ids, at)
            else:
                _add_cached_sums(operator, scratch, ids, at)
        atomic_add(queue, _DONE, 1)


@inner
def _fill_block(operator: KernelOperator, scratch: Scratch, ids: Indices, at: int) -> None:
    """Write the block's columns that make up panel `at`."""
    rows = operator.rows
    width = lanes(operator.weights)
    places = scratch.indices[PLACES]
    members = ids[at * width : at * width + width]
    pack(rows, members, scratch.panel)
    scatter(rows, members, scratch)
    for start in range(0, len(ids), CHUNK):
        for j in range(CHUNK):
            places[j] = (start + j) * operator.queue[_STRIDE] + at * width
        chunk = ids[start : start + CHUNK]
        fill(operator.formula, rows, chunk, scratch.panel, scratch, operator.block, places)
    unscatter(rows, members, scratch.slots)


@inner
def _add_computed_sums(operator: KernelOperator, scratch: Scratch, ids: Indices, at: int) -> None:
    """Add to the sums of one panel of targets, which stays packed until the next `set_targets`."""
    rows = operator.rows
    width = lanes(operator.weights)
    places = scratch.indices[VALUE_PLACES]
    members = operator.targets[at * width : min(at * width + width, operator.queue[_N_TARGETS])]
    panel = operator.panels[at * (rows.n_dense + 1) * width :]
    if not operator.packed[at]:
        pack(rows, members, panel)
        operator.packed[at] = True
    scatter(rows, members, scratch)
    for start in range(0, len(ids), CHUNK):
        chunk = ids[start : start + CHUNK]
        fill(operator.formula, rows, chunk, panel, scratch, scratch.values, places)
        weights = operator.weights[start : start + len(chunk)]
        accumulate(operator.sums, at * width, weighted_total(scratch.values, places, weights))
    unscatter(rows, members, scratch.slots)


@inner
def _add_cached_sums(operator: KernelOperator, scratch: Scratch, ids: Indices, at: int) -> None:
    """Add to the sums of one panel of the cache, computing only the values that it lacks."""
    rows = operator.rows
    cache = operator.cache
    indices = scratch.indices
    width = lanes(operator.weights)
    number = operator.targets[at]
    members = cache.numbers[number * width : number * width + width]
    panel = cache.panels[number * (rows.n_dense + 1) * width :]
    while not atomic_claim(cache.state[number], LOCK, 0):
        pass
    if not cache.state[number, PACKED]:
        pack(rows, members, panel)
        cache.state[number, PACKED] = 1
    scattered = False
    for start in range(0, len(ids), CHUNK):
        chunk = ids[start : start + CHUNK]
        missing = indices[MISSING_IDS][: look_up(cache, number, chunk, indices)]
        if len(missing) and not scattered:
            scatter(rows, members, scratch)
            scattered = True
        fill(operator.formula, rows, missing, panel, scratch, cache.values, indices[MISSING_PLACES])
        weights = operator.weights[start : start + len(chunk)]
        total = weighted_total(cache.values, indices[PLACES], weights)
        accumulate(operator.sums, at * width, total)
    if scattered:
        unscatter(rows, members, scratch.slots)
    atomic_add(cache.state[number], LOCK, -1)


@inner
def _add_stored_sums(operator: KernelOperator, scratch: Scratch, ids: Indices, at: int) -> None:
    """Add to the sums of one panel of columns of a stored matrix."""
    matrix = operator.rows.dense
    width = lanes(operator.weights)
    places = scratch.indices[PLACES]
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
            total = weighted_total(scratch.values, scratch.indices[VALUE_PLACES], weights)
        accumulate(operator.sums, at * width, total)


@inner
def _add_linear_sums(operator: KernelOperator, ids: Indices, weights: Vector) -> None:
    """Add `targets @ (weights @ rows)`, which needs no kernel values."""
    rows = operator.rows
    n_dense = rows.n_dense
    dense = operator.direction[:n_dense]
    stored = operator.direction[n_dense:]
    for j in range(len(ids)):
        row = ids[j]
        weight = weights[j]
        for k in range(n_dense):
            dense[k] += weight * item(rows.dense, row * n_dense + k)
        for at in range(rows.starts[row], rows.starts[row + 1]):
            stored[np.uintp(item(rows.columns, at))] += weight * item(rows.values, at)
    for target in range(operator.queue[_N_TARGETS]):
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
