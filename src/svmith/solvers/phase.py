"""One phase of block SMO: cutting the active variables' violation, block by block."""

import numpy as np

from svmith.kernels import Vector
from svmith.kernels.operator import (
    MAX_TERMS,
    clear_sums,
    run_tasks,
    set_targets,
    submit_block,
    submit_sums,
)
from svmith.runtime import inner
from svmith.runtime.deadline import consult
from svmith.solvers.block import BARRED, COEF, GRADIENT, HIGH, LOW, solve_block, stride_for
from svmith.solvers.selection import select_block
from svmith.solvers.state import (
    BLOCK_SIZE,
    CONVERGED,
    COUPLED,
    CYCLES,
    IMPRECISE,
    OUT_OF_STEPS,
    OUT_OF_TIME,
    SIZE,
    SLOPE,
    STALLED,
    STEPS,
    UNIT,
    VIOLATION,
    Settings,
    State,
    Workspace,
)

BOUND_SLACK = 30.0  # about how far the rounding bound lies above the true error
_CONSULT_CYCLES = 5e7
KERNEL_CYCLES = 1 / 30  # for one unit of kernel work


@inner
def spend(cycles: float, unreported: Vector, tally: Vector, deadline_id: np.uintp) -> bool:
    """Count work, and now and then consult the deadline. Returns whether time is up."""
    tally[CYCLES] += cycles
    unreported[0] += cycles
    if unreported[0] < _CONSULT_CYCLES:
        return False
    late = consult(deadline_id, tally[VIOLATION])
    unreported[0] = _CONSULT_CYCLES if late else 0.0
    return late


@inner
def take_sums(
    space: Workspace, tally: Vector, deadline_id: np.uintp, n_terms: int, must_finish: bool
) -> bool:
    """Sum the listed rows with their weights at the rows aimed at. Returns whether time is up."""
    operator, rows, weights = space.operator, space.lists[2], space.numbers[4]
    clear_sums(operator)
    late = False
    for start in range(0, n_terms, MAX_TERMS):
        if late and not must_finish:
            return True
        stop = min(start + MAX_TERMS, n_terms)
        cycles = KERNEL_CYCLES * submit_sums(operator, rows[start:stop], weights[start:stop])
        run_tasks(operator, space.scratch, False)
        late = spend(cycles, space.cycles, tally, deadline_id)
    return late and must_finish


@inner
def run_phase(
    space: Workspace, state: State, settings: Settings, n_active: int, split: int, goal: float
) -> tuple[int, float]:
    """Cut the violation of the first `n_active` listed variables to `goal`.

    Returns the status, and the square of the norm that the rounding bound needs.
    """
    v, tally, block, operator, numbers = (
        state.variables,
        state.tally,
        space.block,
        space.operator,
        space.numbers,
    )
    gradient, rise, fall, old, weights = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    active, places, moved, chosen = space.lists[0], space.lists[1], space.lists[2], space.chosen[0]
    unit = 0.0
    for at in range(n_active):
        i = np.uintp(active[at])
        gradient[at], old[at], places[at] = v[i, SLOPE], v[i, COEF], state.rows[i]
        rise[at] = 0.0 if v[i, COEF] < v[i, HIGH] else BARRED
        fall[at] = 0.0 if v[i, COEF] > v[i, LOW] else BARRED
        unit += v[i, UNIT]
    set_targets(operator, places[:n_active])
    status, count, traffic, revisits = CONVERGED, 0, 0.0, 0
    while status == CONVERGED:
        size = int(tally[BLOCK_SIZE])
        count, block_split, violation = select_block(
            numbers, space.buckets, space.chosen, n_active, split, count, size, tally[COUPLED] > 0
        )
        if violation < goal:
            break
        tally[VIOLATION] = violation
        stride = stride_for(operator.block, count)
        # The block holds gradients relative to one of their group's, which float32 can resolve.
        centers = gradient[chosen[0]], gradient[chosen[count - 1 if block_split < count else 0]]
        for k in range(count):
            moved[k] = state.rows[active[chosen[k]]]
        kernel_work = submit_block(operator, moved[:count], stride)
        for k in range(count):
            for column in range(3):
                block.state[column, k] = v[active[chosen[k]], column]
            block.vectors[GRADIENT, k] = gradient[chosen[k]] - centers[(k >= block_split) * 1]
        run_tasks(operator, space.scratch, False)
        if count == n_active:
            target = max(0.9 * goal, 1e3 * block.epsilon * violation)
        else:
            target = max((0.2 if tally[COUPLED] else 0.1) * violation, 0.5 * settings.tol)
        limit = int(min(settings.max_steps - tally[STEPS], 1e9))
        steps, cycles = solve_block(
            block, operator.block, stride, count, block_split, target, limit
        )
        tally[STEPS] += steps
        late = spend(
            cycles + 4 * n_active + KERNEL_CYCLES * kernel_work,
            space.cycles,
            tally,
            settings.deadline_id,
        )
        n_moved = n_free = 0
        for k in range(count):
            at, coef = chosen[k], block.state[COEF, k]
            i, space.chosen[1, k] = active[at], at
            rise[at] = 0.0 if coef < v[i, HIGH] else BARRED
            fall[at] = 0.0 if coef > v[i, LOW] else BARRED
            n_free += v[i, LOW] < coef < v[i, HIGH]
            if coef != v[i, COEF]:
                revisits += v[i, COEF] != old[at]
                moved[n_moved], weights[n_moved], v[i, COEF] = moved[k], coef - v[i, COEF], coef
                traffic += (weights[n_moved] * v[i, SIZE]) ** 2
                n_moved += 1
        if count == n_active and block.epsilon < 1e-10:  # the block's own gradient will do
            for at in range(n_active):
                gradient[at] = block.vectors[GRADIENT, at] + centers[(at >= block_split) * 1]
        else:
            late |= take_sums(space, tally, settings.deadline_id, n_moved, True)
            for at in range(n_active):
                gradient[at] -= operator.sums[np.uintp(places[at])]
        # Free variables that keep coming back are strongly coupled: they need one larger block.
        if revisits > settings.patience * size and 2 * n_free > size:
            tally[BLOCK_SIZE] = min(len(chosen), -(-size * 3 // 128) * 64)
            tally[COUPLED], revisits = 1, 0
        if late:
            status = OUT_OF_TIME
        elif tally[STEPS] >= settings.max_steps or tally[CYCLES] > settings.max_cycles:
            status = OUT_OF_STEPS
        elif n_moved == 0:
            status = STALLED
        elif unit / n_active * np.sqrt(traffic) > 10 * BOUND_SLACK * violation:
            status = IMPRECISE
    for at in range(n_active):
        v[np.uintp(active[at]), SLOPE] = gradient[at]
    return status, traffic
