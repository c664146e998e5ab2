"""Block SMO with shrinking: the compiled loop of the dual solver.

A solve goes in phases. Each lets the variables that are far from violating rest, cuts the
violation of the others, and then brings the resting gradients up to date.
"""

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.kernels.operator import set_targets
from svmith.runtime import inner
from svmith.solvers.block import BARRED, COEF, HIGH, LOW
from svmith.solvers.phase import BOUND_SLACK, run_phase, take_sums
from svmith.solvers.state import (
    BLOCK_SIZE,
    CONVERGED,
    CYCLES,
    DORMANT,
    ERROR,
    GAP,
    IMPRECISE,
    LEVEL,
    LINEAR,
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


@inner
def note_gap(tally: Vector, group: int, top: float, bottom: float) -> None:
    """Record a group's highest gradient that may rise, and its lowest that may fall."""
    # A group that can move only one way is in balance at its one edge.
    rises, falls = top > BARRED / 2, bottom < -BARRED / 2
    upper = top if rises else bottom if falls else 0.0
    tally[LEVEL + group] = (upper + (bottom if falls else upper)) / 2
    tally[GAP + group] = top - bottom if rises and falls else -np.inf
    tally[VIOLATION] = max(tally[VIOLATION], tally[GAP + group])


@inner
def _measure(state: State) -> tuple[float, bool]:
    """Record the levels and the violation.

    Returns the most that the violation could be, given the gradient's errors, and whether any
    variable is dormant.
    """
    v, tally, n = state.variables, state.tally, len(state.rows)
    worst = tally[VIOLATION] = 0.0
    all_awake = True
    for group in range(2):
        first, last = (0, state.split) if group == 0 else (state.split, n)
        top = may_top = -np.inf
        bottom = may_bottom = np.inf
        for i in range(np.uintp(first), np.uintp(last)):
            awake = v[i, ERROR] != DORMANT
            up = v[i, SLOPE] if awake & (v[i, COEF] < v[i, HIGH]) else -np.inf
            down = v[i, SLOPE] if awake & (v[i, COEF] > v[i, LOW]) else np.inf
            top, may_top = max(top, up), max(may_top, up + v[i, ERROR])
            bottom, may_bottom = min(bottom, down), min(may_bottom, down - v[i, ERROR])
            all_awake &= awake
        note_gap(tally, group, top, bottom)
        worst = max(worst, may_top - may_bottom)
    return worst, not all_awake


@inner
def _shrink(state: State, settings: Settings, order: Indices) -> tuple[int, int, int]:
    """List the active variables at the start of `order`, and the resting ones at its end.

    Returns the number of active ones, of those in the first group, and of resting ones.
    """
    v, tally, n = state.variables, state.tally, len(state.rows)
    n_active = n_resting = split = 0
    for group in range(2):
        first, last = (0, state.split) if group == 0 else (state.split, n)
        # Where nothing violates, the rows at the edges of the gap may still be in doubt.
        reach = abs(tally[GAP + group]) / 2 + settings.tol
        if not settings.shrinking or n <= tally[BLOCK_SIZE]:
            reach = np.inf
        top, bottom = tally[LEVEL + group] + reach, tally[LEVEL + group] - reach
        for i in range(np.uintp(first), np.uintp(last)):
            active = (v[i, COEF] < v[i, HIGH]) & (v[i, SLOPE] + v[i, ERROR] >= bottom)
            active |= (v[i, COEF] > v[i, LOW]) & (v[i, SLOPE] - v[i, ERROR] <= top)
            awake = v[i, ERROR] != DORMANT
            order[n_active if active else n - 1 - n_resting] = i
            n_active, n_resting = n_active + (awake & active), n_resting + (awake & (not active))
        split = n_active if group == 0 else split
    return n_active, split, n_resting


@inner
def _update(
    space: Workspace, state: State, settings: Settings, targets: Indices, n_terms: int, size: float
) -> bool:
    """Subtract the listed terms from the gradient at `targets`, unless time runs out first."""
    v, places = state.variables, space.lists[1][: len(targets)]
    if len(targets) == 0:
        return True
    for at in range(len(targets)):
        places[at] = state.rows[targets[at]]
    set_targets(space.operator, places)
    first = state.tally[CYCLES] == 0  # without any gradient there would be no intercept
    if take_sums(space, state.tally, settings.deadline_id, n_terms, first) and not first:
        return False
    for at in range(len(targets)):
        i, change = np.uintp(targets[at]), space.operator.sums[np.uintp(places[at])]
        if v[i, ERROR] == np.inf:
            v[i, SLOPE], v[i, ERROR] = v[i, LINEAR], 0.0
        v[i, SLOPE] -= change
        v[i, ERROR] = np.sqrt(v[i, ERROR] ** 2 + v[i, UNIT] ** 2 * (size + change**2 / 64))
    return True


@inner
def solve(space: Workspace, state: State, settings: Settings) -> int:
    """Solve one stage of a problem as far as this precision allows, and return the status."""
    v, tally, n, tol = state.variables, state.tally, len(state.rows), settings.tol
    order, moved, old, weights = space.lists[0], space.lists[2], space.numbers[3], space.numbers[4]
    precise, status = space.block.epsilon < 1e-10, CONVERGED
    while True:
        n_stale = 0
        for i in range(n):
            order[n_stale] = i
            n_stale += v[i, ERROR] == np.inf
        n_terms, size = 0, 0.0
        for i in range(n if n_stale else 0):
            moved[n_terms], weights[n_terms] = state.rows[i], v[i, COEF]
            n_terms, size = n_terms + (v[i, COEF] != 0), size + (v[i, COEF] * v[i, SIZE]) ** 2
        if not _update(space, state, settings, order[:n_stale], n_terms, size):
            status = OUT_OF_TIME
        worst, any_dormant = _measure(state)
        violation = tally[VIOLATION]
        if any_dormant and status != OUT_OF_TIME:
            done = worst < tol or status == OUT_OF_STEPS or (precise and status == STALLED)
            woken = False
            for i in range(n if done or violation < settings.waking_tol else 0):
                if v[i, ERROR] == DORMANT and (done or v[i, LOW] < v[i, HIGH]):
                    v[i, ERROR], woken = np.inf, True
            if woken:
                continue
        if worst < tol or status != CONVERGED:
            return CONVERGED if worst < tol and status != OUT_OF_TIME else status
        if not violation < np.inf:
            return STALLED
        if tally[STEPS] >= settings.max_steps or tally[CYCLES] > settings.max_cycles:
            status = OUT_OF_STEPS
            continue
        # float32 goes on while its errors are not what is left to fix. Then float64 computes
        # the active gradients afresh.
        doubt, refresh = worst - violation, False
        if not precise and doubt > (0.5 * tol if violation < tol else BOUND_SLACK * violation):
            return IMPRECISE
        n_active, split, n_resting = _shrink(state, settings, order)
        for at in range(n_active if precise else 0):
            if v[order[at], ERROR] > 0.05 * tol:
                v[order[at], ERROR], refresh = np.inf, True
        if refresh:
            continue
        goal = 0.97 * tol - (doubt if doubt <= 0.5 * tol else 0.0)
        if n > tally[BLOCK_SIZE]:
            # With few active variables, catching up costs more than a longer phase.
            goal = max(goal, violation * (settings.phase_cut if 3 * n_active > n_resting else 0.03))
        steps = tally[STEPS]
        status, traffic = run_phase(space, state, settings, n_active, split, goal)
        if status == CONVERGED and tally[STEPS] == steps:  # the next phase would do no more
            status = STALLED
        n_terms, size = 0, 0.0
        for at in range(n_active if n_resting or not precise else 0):
            i = order[at]
            moved[n_terms], weights[n_terms] = state.rows[i], v[i, COEF] - old[at]
            size += (weights[n_terms] * v[i, SIZE]) ** 2
            n_terms += v[i, COEF] != old[at]
        for at in range(0 if precise else n_active):
            i = order[at]
            v[i, ERROR] = np.sqrt(v[i, ERROR] ** 2 + v[i, UNIT] ** 2 * max(size, traffic))
        if status == OUT_OF_TIME or not _update(
            space, state, settings, order[n - n_resting : n], n_terms, size
        ):
            for at in range(n - n_resting, n):  # out of date, so they must not sway the intercept
                v[order[at], LOW] = v[order[at], HIGH] = v[order[at], COEF]
            status = OUT_OF_TIME
