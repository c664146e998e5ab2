"""Block SMO with shrinking: the compiled loop of the dual solver.

The solve goes in phases. Each lets the variables that cannot be in a violating pair rest, cuts
the violation of the others block by block, and then brings the resting gradients up to date.
"""

from typing import NamedTuple

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.kernels.operator import (
    BATCH,
    KernelOperator,
    aim,
    clear_sums,
    post_block,
    post_sums,
    work,
)
from svmith.kernels.tiles import Scratch
from svmith.runtime import inner, jit
from svmith.runtime.simd import lanes
from svmith.runtime.watch import consult
from svmith.solvers.block import BARRED, COEF, GRADIENT, HIGH, LOW, Block, solve_block
from svmith.solvers.selection import extreme, pick

CONVERGED, OUT_OF_STEPS, OUT_OF_TIME, IMPRECISE, STALLED = range(5)
# Rows of `State.variables`, after COEF, LOW and HIGH. ERROR bounds that of SLOPE, the gradient.
SLOPE, ERROR, LINEAR, UNIT, SIZE = range(3, 8)
# Entries of `State.tally`.
STEPS, CYCLES, NEXT_CONSULT, VIOLATION, BLOCK_SIZE, STAGE, TOP, BOTTOM = 0, 1, 2, 3, 4, 5, 6, 8
_CONSULT_CYCLES = 5e7
_KERNEL_CYCLES = 1 / 30  # for one unit of kernel work
KNOBS = 10


class State(NamedTuple):
    """A problem and how far it has been solved."""

    rows: Indices
    split: int  # the first variable of the second group
    variables: Vector
    tally: Vector


class Settings(NamedTuple):
    tol: float
    max_steps: float  # for each stage of a path
    max_cycles: float
    shrinking: bool
    watch_id: np.uintp


class Workspace(NamedTuple):
    block: Block
    buckets: Vector
    chosen: Indices  # rows: the block, as places among the active variables; the block before
    numbers: Vector  # rows for the active variables: gradient, two bars, old coef; then weights
    lists: Indices  # rows: active then resting variables, their places in the sums, moved rows


class Path(NamedTuple):
    """Stages whose bounds grow by `ratios`, and the results of each."""

    ratios: Vector
    coef: Vector
    gradient: Vector
    summary: Vector  # stages x (steps, then the top and bottom gradient of either group)


@inner
def _sum(
    operator: KernelOperator,
    scratch: Scratch,
    tally: Vector,
    watch_id: np.uintp,
    rows: Indices,
    weights: Vector,
    must_finish: bool,
) -> bool:
    """Set the operator's sums to `weights @ K(rows, targets)`. Returns whether time is up."""
    clear_sums(operator)
    late = False
    for start in range(0, len(rows), BATCH):
        batch = slice(start, start + BATCH)
        tally[CYCLES] += _KERNEL_CYCLES * post_sums(operator, rows[batch], weights[batch])
        work(operator, scratch, False)
        if tally[CYCLES] > tally[NEXT_CONSULT]:
            tally[NEXT_CONSULT] = tally[CYCLES] + _CONSULT_CYCLES
            late = consult(watch_id, tally[VIOLATION])
            if late and not must_finish:
                break
    return late


@inner
def _survey(state: State, settings: Settings, order: Indices) -> tuple[int, int, float]:
    """Measure the violation, and list the active variables before the resting ones.

    Returns the number of active variables, how many of them are in the first group, and the
    most that the violation could be, given the gradient's errors.
    """
    v, tally, n = state.variables, state.tally, len(state.rows)
    coef, low, high, slope, error = v[COEF], v[LOW], v[HIGH], v[SLOPE], v[ERROR]
    n_active = n_resting = split = 0
    worst = tally[VIOLATION] = 0.0
    for group in range(2):
        first, last = (0, state.split) if group == 0 else (state.split, n)
        top = may_top = -np.inf
        bottom = may_bottom = np.inf
        for i in range(np.uintp(first), np.uintp(last)):
            up = slope[i] if coef[i] < high[i] else -np.inf
            down = slope[i] if coef[i] > low[i] else np.inf
            top, may_top = max(top, up), max(may_top, up + error[i])
            bottom, may_bottom = min(bottom, down), min(may_bottom, down - error[i])
        tally[TOP + group], tally[BOTTOM + group] = top, bottom
        tally[VIOLATION], worst = (
            max(tally[VIOLATION], top - bottom),
            max(worst, may_top - may_bottom),
        )
        margin = settings.tol if settings.shrinking and n > tally[BLOCK_SIZE] else np.inf
        for i in range(np.uintp(first), np.uintp(last)):
            active = (coef[i] < high[i]) & (slope[i] + error[i] > bottom - margin)
            active |= (coef[i] > low[i]) & (slope[i] - error[i] < top + margin)
            order[n_active if active else n - 1 - n_resting] = i
            n_active, n_resting = n_active + active, n_resting + (not active)
        split = n_active if group == 0 else split
    return n_active, split, worst


@inner
def _select(
    space: Workspace, n_active: int, split: int, n_before: int, size: int, keep_all: bool
) -> tuple[int, int, float]:
    """Write the next block. Returns its size, its first group's, and the violation."""
    gradient, rise, fall = space.numbers[0], space.numbers[1], space.numbers[2]
    chosen, before = space.chosen[0], space.chosen[1]
    count = block_split = 0
    violation = 0.0
    for first, last in ((0, split), (split, n_active)):
        block_split = count
        top, bottom = (
            extreme(gradient, 1.0, rise, first, last),
            -extreme(gradient, -1.0, fall, first, last),
        )
        violation = max(violation, top - bottom)
        if n_active <= size:
            for at in range(first, last):
                chosen[at] = at
            count = last
            continue
        share = size if last == n_active else size // 2
        room = (share - count) * (3 if keep_all else 2) // 4 + count
        for k in range(n_before + (last - first if keep_all else 0)):
            at = before[n_before - 1 - k] if k < n_before else first + k - n_before
            if count < room and first <= at < last and rise[at] == 0 and fall[at] == 0:
                chosen[count], rise[at], fall[at] = at, BARRED, BARRED
                count += 1
        for side in range(2 if top > bottom else 0):
            sign, bar, scores = (
                (1.0, rise, (bottom, top)) if side == 0 else (-1.0, fall, (-top, -bottom))
            )
            wanted = chosen[count : (count + share) // 2 if side == 0 else share]
            scores = scores[0] - (top - bottom) * 1e-3, scores[1]
            for k in range(pick(gradient, sign, bar, (first, last), scores, space.buckets, wanted)):
                rise[wanted[k]] = fall[wanted[k]] = BARRED
                count += 1
    return count, block_split if block_split else count, violation


@inner
def _run_phase(
    operator: KernelOperator,
    scratch: Scratch,
    space: Workspace,
    state: State,
    settings: Settings,
    n_active: int,
    split: int,
    goal: float,
) -> tuple[int, float]:
    """Cut the active variables' violation to `goal`.

    Returns the status, and the square of the norm that the rounding bound needs.
    """
    v, tally, block = state.variables, state.tally, space.block
    gradient, rise, fall, old, weights = (
        space.numbers[0],
        space.numbers[1],
        space.numbers[2],
        space.numbers[3],
        space.numbers[4],
    )
    active, places, moved, chosen = space.lists[0], space.lists[1], space.lists[2], space.chosen[0]
    unit = 0.0
    for at in range(n_active):
        i = np.uintp(active[at])
        gradient[at], old[at], places[at] = v[SLOPE, i], v[COEF, i], state.rows[i]
        rise[at] = 0.0 if v[COEF, i] < v[HIGH, i] else BARRED
        fall[at] = 0.0 if v[COEF, i] > v[LOW, i] else BARRED
        unit += v[UNIT, i] / n_active
    aim(operator, places[:n_active])
    status, count, traffic, base_size, entered = (CONVERGED, 0, 0.0, space.chosen.shape[1], 0)
    while status == CONVERGED:
        size = int(tally[BLOCK_SIZE])
        count, block_split, violation = _select(
            space, n_active, split, count, size, tally[KNOBS] > 0
        )
        if violation < goal:
            break
        tally[VIOLATION] = violation
        stride = -(-count // lanes(operator.block)) * lanes(operator.block) + 16
        center = 0.0
        for k in range(count):
            moved[k], center = state.rows[active[chosen[k]]], center + gradient[chosen[k]] / count
        tally[CYCLES] += _KERNEL_CYCLES * post_block(operator, moved[:count], stride)
        for k in range(count):
            for row in range(3):
                block.state[row, k] = v[row, active[chosen[k]]]
            block.vectors[GRADIENT, k] = gradient[chosen[k]] - center
        work(operator, scratch, False)
        target = (
            max(0.9 * goal, 1e3 * block.epsilon * violation)
            if count == n_active
            else max(tally[KNOBS + 1] * violation, 0.5 * settings.tol)
        )
        limit = int(min(settings.max_steps - tally[STEPS], 1e9))
        steps, cycles, newton_cycles = solve_block(
            block, operator.block, stride, count, block_split, target, limit
        )
        tally[STEPS] += steps
        tally[CYCLES] += cycles + 4 * n_active
        tally[KNOBS + 4] += 1
        tally[KNOBS + 5] += cycles
        tally[KNOBS + 6] += newton_cycles
        n_moved = n_free = 0
        for k in range(count):
            at, coef = chosen[k], block.state[COEF, k]
            i, space.chosen[1, k] = active[at], at
            rise[at] = 0.0 if coef < v[HIGH, i] else BARRED
            fall[at] = 0.0 if coef > v[LOW, i] else BARRED
            n_free += rise[at] == 0 and fall[at] == 0
            if coef != v[COEF, i]:
                moved[n_moved], weights[n_moved], v[COEF, i] = moved[k], coef - v[COEF, i], coef
                traffic += (weights[n_moved] * v[SIZE, i]) ** 2
                n_moved += 1
        late = _sum(
            operator, scratch, tally, settings.watch_id, moved[:n_moved], weights[:n_moved], True
        )
        for at in range(n_active):
            gradient[at] -= operator.sums[np.uintp(places[at])]
        # Free variables that keep coming back are strongly coupled: they need one larger block.
        entered += n_moved
        if entered > tally[KNOBS + 2] * n_active and 2 * n_free > count and size < base_size:
            tally[BLOCK_SIZE], tally[KNOBS], entered = (
                min(base_size, -(-size * 3 // 128) * 64),
                1,
                0,
            )
        if late:
            status = OUT_OF_TIME
        elif tally[STEPS] >= settings.max_steps or tally[CYCLES] > settings.max_cycles:
            status = OUT_OF_STEPS
        elif n_moved == 0:
            status = STALLED
        elif unit * np.sqrt(traffic) > 300 * violation:
            status = IMPRECISE
    for at in range(n_active):
        v[SLOPE, np.uintp(active[at])] = gradient[at]
    return status, traffic


@inner
def _update(
    operator: KernelOperator,
    scratch: Scratch,
    space: Workspace,
    state: State,
    settings: Settings,
    targets: Indices,
    n_terms: int,
    size: float,
) -> bool:
    """Subtract the listed terms from the gradient at `targets`. Returns whether time is up."""
    v, places = state.variables, space.lists[1][: len(targets)]
    if len(targets) == 0:
        return False
    for at in range(len(targets)):
        places[at] = state.rows[targets[at]]
    aim(operator, places)
    rows, weights = space.lists[2][:n_terms], space.numbers[4][:n_terms]
    late = _sum(operator, scratch, state.tally, settings.watch_id, rows, weights, False)
    for at in range(len(targets)):
        i, change = np.uintp(targets[at]), operator.sums[np.uintp(places[at])]
        v[SLOPE, i] -= change
        v[ERROR, i] = np.sqrt(v[ERROR, i] ** 2 + v[UNIT, i] ** 2 * (size + change**2 / 64))
    return late


@inner
def _solve(
    operator: KernelOperator, scratch: Scratch, space: Workspace, state: State, settings: Settings
) -> int:
    v, tally, n, tol = state.variables, state.tally, len(state.rows), settings.tol
    order, moved, old, weights = space.lists[0], space.lists[2], space.numbers[3], space.numbers[4]
    precise, status = space.block.epsilon < 1e-10, CONVERGED
    while True:
        # An infinite error marks a gradient that is yet to be computed.
        n_stale = 0
        for i in range(n):
            order[n_stale] = i
            n_stale += v[ERROR, i] == np.inf
        if n_stale:
            n_terms, size = 0, 0.0
            for i in range(n):
                moved[n_terms], weights[n_terms] = state.rows[i], v[COEF, i]
                n_terms, size = n_terms + (v[COEF, i] != 0), size + (v[COEF, i] * v[SIZE, i]) ** 2
            for i in order[:n_stale]:
                v[SLOPE, i], v[ERROR, i] = v[LINEAR, i], 0.0
            if _update(operator, scratch, space, state, settings, order[:n_stale], n_terms, size):
                status = OUT_OF_TIME
        n_active, split, worst = _survey(state, settings, order)
        violation = tally[VIOLATION]
        if worst < tol or status != CONVERGED:
            return CONVERGED if worst < tol and status != OUT_OF_TIME else status
        if not violation < np.inf:
            return STALLED
        if tally[STEPS] >= settings.max_steps or tally[CYCLES] > settings.max_cycles:
            return OUT_OF_STEPS
        doubt = 0.0
        for i in order[:n_active]:
            if precise and v[ERROR, i] > 0.05 * tol:
                v[ERROR, i] = np.inf
            doubt = max(doubt, v[ERROR, i])
        if doubt == np.inf:
            continue
        if not precise and worst - violation > (
            0.5 * tol if violation < tol else tally[KNOBS + 7] * violation
        ):
            return IMPRECISE
        goal = (
            max(0.97 * tol - (worst - violation), 0.45 * tol)
            if worst - violation <= 0.5 * tol
            else 0.97 * tol
        )
        if n > tally[BLOCK_SIZE]:
            goal = max(goal, violation * tally[KNOBS + 3])
        status, traffic = _run_phase(
            operator, scratch, space, state, settings, n_active, split, goal
        )
        n_terms, size = 0, 0.0
        for at in range(n_active):
            i = order[at]
            moved[n_terms], weights[n_terms] = state.rows[i], v[COEF, i] - old[at]
            n_terms, size = (
                n_terms + (v[COEF, i] != old[at]),
                size + ((v[COEF, i] - old[at]) * v[SIZE, i]) ** 2,
            )
        for i in order[:n_active]:
            v[ERROR, i] = np.sqrt(v[ERROR, i] ** 2 + v[UNIT, i] ** 2 * max(size, traffic))
        tally[KNOBS + 8] += 1
        if status == OUT_OF_TIME or _update(
            operator, scratch, space, state, settings, order[n_active:n], n_terms, size
        ):
            for i in order[n_active:n]:  # out of date, so they must not sway the intercept
                v[LOW, i] = v[HIGH, i] = v[COEF, i]
            status = OUT_OF_TIME


@jit(allocates=False)
def run_smo(
    operator: KernelOperator,
    scratch: Scratch,
    space: Workspace,
    state: State,
    settings: Settings,
    path: Path,
    helping: bool,
) -> int:
    """Solve the stages of `path` from `tally[STAGE]` on, until one does not converge.

    A helper thread enters here too, so that the tiles are compiled only once.
    """
    if helping:
        work(operator, scratch, helping)
        return CONVERGED
    v, tally = state.variables, state.tally
    while True:
        status, stage = _solve(operator, scratch, space, state, settings), int(tally[STAGE])
        path.summary[stage, 0] = tally[STEPS]
        for at in range(4):
            path.summary[stage, 1 + at] = tally[TOP + at]
        n_bounded = 0
        for i in range(len(state.rows)):
            path.coef[stage, i], path.gradient[stage, i] = v[COEF, i], v[SLOPE, i]
            n_bounded += (v[COEF, i] != 0) & (
                (v[COEF, i] == v[LOW, i]) | (v[COEF, i] == v[HIGH, i])
            )
        if status != CONVERGED or stage == len(path.ratios):
            return status
        # Multipliers at their bounds mostly stay there, so all grow with the bounds. If there
        # are none, the solution stands.
        ratio, growth = path.ratios[stage], path.ratios[stage] if n_bounded else 1.0
        for i in range(len(state.rows)):
            v[LOW, i], v[HIGH, i] = v[LOW, i] * ratio, v[HIGH, i] * ratio
            v[COEF, i], v[ERROR, i] = v[COEF, i] * growth, v[ERROR, i] * growth
            v[SLOPE, i] += (growth - 1) * (v[SLOPE, i] - v[LINEAR, i])
        tally[STAGE], tally[STEPS] = stage + 1, 0
