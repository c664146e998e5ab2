"""One phase of SMO: reducing the active variables' violation, one working set at a time.

A round chooses a working set W, solves the dual in b[W] with the rest of b fixed, and then updates
the gradient once for all of W:

    g[active] -= K[active, W] @ (the change in b[W]).

This is the decomposition method of Osuna, Freund and Girosi, "An improved training algorithm for
support vector machines", 1997.
"""

from typing import Any

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.kernels.operator import (
    clear_sums,
    most_terms,
    run_tasks,
    set_targets,
    submit_block,
    submit_sums,
)
from svmith.runtime import inner
from svmith.runtime.deadline import call_deadline
from svmith.solvers.smo.state import (
    ACTIVE_FALL,
    ACTIVE_GRADIENT,
    ACTIVE_RISE,
    BARRED,
    COEF,
    GRADIENT,
    HIGH,
    IMPRECISE,
    LAST_WORKING_SET,
    LOW,
    OLD_COEF,
    ORDER,
    OUT_OF_CYCLES,
    OUT_OF_STEPS,
    OUT_OF_TIME,
    PLACES,
    RUNNING,
    STALLED,
    TERM_ROWS,
    TERM_WEIGHTS,
    WORKING_SET,
    Settings,
    State,
    Workspace,
)
from svmith.solvers.smo.subproblem import solve_subproblem, stride_for
from svmith.solvers.smo.working_set import select_working_set

BOUND_SLACK = 30.0  # about how far the float32 bound lies above the true error
KERNEL_CYCLES = 1 / 30  # for one unit of kernel work
_CYCLES_BETWEEN_CHECKS = 5e7  # of the deadline: about 20 ms


@inner
def run_phase(
    space: Workspace, state: State, settings: Settings, n_active: int, split: int, goal: float
) -> tuple[int, float]:
    """Reduce the violation of the first `n_active` variables of ORDER to `goal`.

    Returns the status, and the sum of (move * size)^2 over all moves, for the float32 bound.
    """
    progress = state.progress
    sub = space.subproblem
    lists, vectors = space.lists, space.vectors
    chosen = lists[WORKING_SET]
    gradient = vectors[ACTIVE_GRADIENT]
    mean_unit = _gather_active(lists, vectors, state, n_active)
    set_targets(space.operator, lists[PLACES][:n_active])
    status = RUNNING
    count = n_revisits = 0
    squared_moves = 0.0
    while status == RUNNING:
        size = progress.working_set_size
        before = lists[LAST_WORKING_SET][:count]
        count, n_first, violation = select_working_set(
            vectors, space.buckets, chosen[:size], before, n_active, split, progress.is_coupled
        )
        if violation < goal:
            break
        progress.violation = violation
        for k in range(count):
            lists[TERM_ROWS, k] = state.rows[lists[ORDER, chosen[k]]]
        K = space.operator.block
        stride = stride_for(K, count)
        kernel_work = submit_block(space.operator, lists[TERM_ROWS][:count], stride)
        # The subproblem holds gradients relative to one of their group, which float32 can resolve.
        origins = gradient[chosen[0]], gradient[chosen[count - 1 if n_first < count else 0]]
        for k in range(count):
            variable = state.variables[lists[ORDER, chosen[k]]]
            sub.box[COEF, k] = variable.coef
            sub.box[LOW, k] = variable.low
            sub.box[HIGH, k] = variable.high
            sub.vectors[GRADIENT, k] = gradient[chosen[k]] - origins[(k >= n_first) * 1]
        run_tasks(space.operator, space.scratch, False)
        if len(state.ridge):
            for k in range(count):
                K[k * stride + k] += state.ridge[lists[ORDER, chosen[k]]]
        if count == n_active:
            target = max(0.9 * goal, 1e3 * sub.epsilon * violation)
        else:  # the other variables would undo a finer solution
            target = max((0.2 if progress.is_coupled else 0.1) * violation, 0.5 * settings.tol)
        max_steps = int(min(settings.max_steps - progress.steps, 1e9))
        steps, cycles = solve_subproblem(sub, K, count, n_first, target, max_steps)
        progress.steps += steps
        cycles += 4 * n_active + KERNEL_CYCLES * kernel_work
        late = spend(cycles, space.unreported, progress, settings.deadline_id)

        n_moved, n_free, n_moved_before, squares = _accept_moves(
            lists, vectors, sub.box[COEF], state, count
        )
        n_revisits += n_moved_before
        squared_moves += squares
        if count == n_active and sub.epsilon < 1e-10:  # the subproblem's own gradient will do
            for at in range(n_active):
                gradient[at] = sub.vectors[GRADIENT, at] + origins[(at >= n_first) * 1]
        else:
            late |= sum_terms(space, progress, settings.deadline_id, n_moved, True)
            for at in range(n_active):
                gradient[at] -= space.operator.sums[np.uintp(lists[PLACES, at])]
        # Free variables that keep coming back are strongly coupled, and must be solved together.
        if n_revisits > settings.patience * size and 2 * n_free > size:
            progress.working_set_size = min(sub.box.shape[1], -(-size * 3 // 128) * 64)
            progress.is_coupled = True
            n_revisits = 0
        status = OUT_OF_TIME if late else check_limits(progress, settings)
        if status == RUNNING and n_moved == 0:
            status = STALLED
        if status == RUNNING and mean_unit * np.sqrt(squared_moves) > 10 * BOUND_SLACK * violation:
            status = IMPRECISE
    for at in range(n_active):
        state.variables[np.uintp(lists[ORDER, at])].gradient = gradient[at]
    return status, squared_moves


@inner
def _gather_active(lists: Indices, vectors: Vector, state: State, n_active: int) -> float:
    """Copy the active variables into vectors, and their rows to PLACES. Returns their mean unit."""
    units = 0.0
    for at in range(n_active):
        i = np.uintp(lists[ORDER, at])
        variable = state.variables[i]
        vectors[ACTIVE_GRADIENT, at] = variable.gradient
        vectors[ACTIVE_RISE, at] = 0.0 if variable.coef < variable.high else BARRED
        vectors[ACTIVE_FALL, at] = 0.0 if variable.coef > variable.low else BARRED
        vectors[OLD_COEF, at] = variable.coef
        lists[PLACES, at] = state.rows[i]
        units += variable.unit
    return units / n_active


@inner
def _accept_moves(
    lists: Indices, vectors: Vector, solved: Vector, state: State, count: int
) -> tuple[int, int, int, float]:
    """Take over the working set's `solved` multipliers, and list their changes as terms.

    Returns how many moved, how many are free, how many of those that moved had done so before in
    this phase, and the sum of (move * size)^2.
    """
    n_moved = n_free = n_moved_before = 0
    squares = 0.0
    for k in range(count):
        at = lists[LAST_WORKING_SET, k] = lists[WORKING_SET, k]
        variable = state.variables[lists[ORDER, at]]
        coef = solved[k]
        vectors[ACTIVE_RISE, at] = 0.0 if coef < variable.high else BARRED
        vectors[ACTIVE_FALL, at] = 0.0 if coef > variable.low else BARRED
        n_free += variable.low < coef < variable.high
        if coef != variable.coef:
            n_moved_before += variable.coef != vectors[OLD_COEF, at]
            lists[TERM_ROWS, n_moved] = lists[TERM_ROWS, k]
            move = vectors[TERM_WEIGHTS, n_moved] = coef - variable.coef
            squares += (move * variable.size) ** 2
            if len(state.ridge):
                vectors[ACTIVE_GRADIENT, at] -= move * state.ridge[lists[ORDER, at]]
            variable.coef = coef
            n_moved += 1
    return n_moved, n_free, n_moved_before, squares


@inner
def sum_terms(
    space: Workspace, progress: Any, deadline_id: np.uintp, n_terms: int, must_finish: bool
) -> bool:
    """Set `operator.sums` to K[targets, TERM_ROWS] @ TERM_WEIGHTS.

    Returns whether the deadline left the sums unfinished or, if they `must_finish`, has passed.
    """
    clear_sums(space.operator)
    late = False
    step = most_terms(space.operator)
    for first in range(0, n_terms, step):
        if late and not must_finish:
            return True
        last = min(first + step, n_terms)
        rows, weights = space.lists[TERM_ROWS][first:last], space.vectors[TERM_WEIGHTS][first:last]
        cycles = KERNEL_CYCLES * submit_sums(space.operator, rows, weights)
        run_tasks(space.operator, space.scratch, False)
        late = spend(cycles, space.unreported, progress, deadline_id)
    return late and must_finish


@inner
def spend(cycles: float, unreported: Vector, progress: Any, deadline_id: np.uintp) -> bool:
    """Count work, and check the deadline now and then. Returns whether it has passed."""
    progress.cycles += cycles
    unreported[0] += cycles
    if unreported[0] < _CYCLES_BETWEEN_CHECKS:
        return False
    late = call_deadline(deadline_id, progress.violation)
    unreported[0] = _CYCLES_BETWEEN_CHECKS if late else 0.0
    return late


@inner
def check_limits(progress: Any, settings: Settings) -> int:
    """Return RUNNING, or the limit that has been reached."""
    if progress.steps >= settings.max_steps:
        return OUT_OF_STEPS
    return OUT_OF_CYCLES if progress.cycles >= progress.cycle_limit else RUNNING
