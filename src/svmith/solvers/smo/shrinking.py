"""The outer loop of SMO: the stopping rule, and shrinking.

With the gradient g = linear - Kb, a problem is solved once, in each group,

    max(g[i] for b[i] < high[i]) - min(g[j] for b[j] > low[j]) < tol,

even with each g moved by its float32 error bound. The intercept lies halfway between the two.
See Keerthi, Shevade, Bhattacharyya and Murthy, "Improvements to Platt's SMO algorithm for SVM
classifier design", Neural Computation 13(3), 2001.

The work goes in phases. Each shrinks away the variables that are far from violating, reduces the
violation of the active ones, and then brings the shrunk variables' gradients up to date.
"""

from typing import Any

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.kernels.operator import set_targets
from svmith.runtime import inner
from svmith.solvers.smo.decomposition import BOUND_SLACK, check_limits, run_phase, sum_terms
from svmith.solvers.smo.state import (
    BARRED,
    CONVERGED,
    CURRENT,
    IMPRECISE,
    OLD_COEF,
    ORDER,
    OUT_OF_TIME,
    PLACES,
    RUNNING,
    SCREENED_OUT,
    STALE,
    STALLED,
    TERM_ROWS,
    TERM_WEIGHTS,
    Settings,
    State,
    Workspace,
)


@inner
def solve_point(space: Workspace, state: State, settings: Settings) -> int:
    """Solve a problem at one value of C, as far as this precision allows. Returns the status."""
    tol = settings.tol
    in_float64 = space.subproblem.epsilon < 1e-10
    status = RUNNING
    while True:
        stale, n_terms, squares = _list_stale(space.lists, space.vectors, state)
        if not _subtract_terms(space, state, settings, stale, n_terms, squares):
            status = OUT_OF_TIME
        worst, any_screened = measure(state)
        violation = state.progress.violation
        if status == OUT_OF_TIME:
            return status
        hands_over = status >= IMPRECISE and not in_float64
        is_final = worst < tol or (status != RUNNING and not hands_over)
        readmits = any_screened and (is_final or violation < settings.readmission_tol)
        if readmits and _readmit(state, is_final):
            continue
        if worst < tol:
            return CONVERGED
        if status != RUNNING:
            return status
        status = _find_obstacle(state.progress, settings, worst - violation, in_float64)
        if status == RUNNING:
            status = _shrink_and_solve(space, state, settings, worst - violation, in_float64)


@inner
def _find_obstacle(progress: Any, settings: Settings, doubt: float, in_float64: bool) -> int:
    """Return RUNNING, or the reason to stop. `doubt` is what float32 may add to the violation."""
    violation = progress.violation
    if not violation < np.inf:
        return STALLED
    status = check_limits(progress, settings)
    # float32 goes on for as long as its errors are not what is left to fix.
    allowed = 0.5 * settings.tol if violation < settings.tol else BOUND_SLACK * violation
    return IMPRECISE if status == RUNNING and not in_float64 and doubt > allowed else status


@inner
def _shrink_and_solve(
    space: Workspace, state: State, settings: Settings, doubt: float, in_float64: bool
) -> int:
    """Run one phase, and return the status."""
    progress = state.progress
    tol = settings.tol
    n = len(state.rows)
    lists = space.lists
    n_active, split, n_shrunk = _shrink(state, settings, lists[ORDER])
    active, shrunk = lists[ORDER][:n_active], lists[ORDER][n - n_shrunk : n]
    if in_float64 and _mark_imprecise(state, active, 0.05 * tol):
        return RUNNING
    goal = 0.97 * tol - (doubt if doubt <= 0.5 * tol else 0.0)
    if n > progress.working_set_size:
        # With few active variables, updating the shrunk ones costs more than a longer phase.
        reduction = settings.phase_reduction if 3 * n_active > n_shrunk else 0.03
        goal = max(goal, reduction * progress.violation)
    steps_before = progress.steps
    status, squared_moves = run_phase(space, state, settings, n_active, split, goal)
    if status == RUNNING and progress.steps == steps_before:  # the next phase would do no more
        status = STALLED
    if in_float64 and n_shrunk == 0:
        return status
    n_terms, squares = _list_changes(lists, space.vectors, state, active)
    if not in_float64:
        for at in range(n_active):
            variable = state.variables[active[at]]
            added = variable.unit**2 * max(squares, squared_moves)
            variable.error = np.sqrt(variable.error**2 + added)
    if status != OUT_OF_TIME and _subtract_terms(space, state, settings, shrunk, n_terms, squares):
        return status
    for at in range(n_shrunk):  # their gradients are out of date, and must not sway the intercept
        variable = state.variables[shrunk[at]]
        variable.low = variable.high = variable.coef
    return OUT_OF_TIME


@inner
def measure(state: State) -> tuple[float, bool]:
    """Record the intercepts and the violation.

    Returns the most that the violation could be, given the gradient's errors, and whether any
    variable is screened out.
    """
    worst = state.progress.violation = 0.0
    any_screened = False
    for group in range(2):
        first, last = (0, state.split) if group == 0 else (state.split, len(state.rows))
        top = worst_top = -np.inf
        bottom = worst_bottom = np.inf
        for i in range(np.uintp(first), np.uintp(last)):
            variable = state.variables[i]
            counts = variable.status != SCREENED_OUT
            up = variable.gradient if counts & (variable.coef < variable.high) else -np.inf
            down = variable.gradient if counts & (variable.coef > variable.low) else np.inf
            top = max(top, up)
            bottom = min(bottom, down)
            worst_top = max(worst_top, up + variable.error)
            worst_bottom = min(worst_bottom, down - variable.error)
            any_screened |= not counts
        record_gap(state.progress, group, top, bottom)
        worst = max(worst, worst_top - worst_bottom)
    return worst, any_screened


@inner
def record_gap(progress: Any, group: int, top: float, bottom: float) -> None:
    """Record a group's highest gradient that may rise, and its lowest that may fall."""
    rises, falls = top > BARRED / 2, bottom < -BARRED / 2
    # A group that can move only one way has its intercept at its one edge.
    upper = top if rises else bottom if falls else 0.0
    progress.intercepts[group] = (upper + (bottom if falls else upper)) / 2
    gap = top - bottom if rises and falls else -np.inf
    progress.gaps[group] = gap
    progress.violation = max(progress.violation, gap)


@inner
def _shrink(state: State, settings: Settings, order: Indices) -> tuple[int, int, int]:
    """List the active variables at the start of `order`, and the shrunk ones at its end.

    Returns the number of active ones, of those in the first group, and of shrunk ones.
    """
    progress = state.progress
    n = len(state.rows)
    n_active = n_shrunk = split = 0
    for group in range(2):
        first, last = (0, state.split) if group == 0 else (state.split, n)
        # Where nothing violates, the variables at the edges of the gap may still be in doubt.
        reach = abs(progress.gaps[group]) / 2 + settings.tol
        if not settings.shrinking or n <= progress.working_set_size:
            reach = np.inf
        top, bottom = progress.intercepts[group] + reach, progress.intercepts[group] - reach
        for i in range(np.uintp(first), np.uintp(last)):
            variable = state.variables[i]
            rises = (variable.coef < variable.high) & (variable.gradient + variable.error >= bottom)
            falls = (variable.coef > variable.low) & (variable.gradient - variable.error <= top)
            is_active = rises | falls
            counts = variable.status != SCREENED_OUT
            order[n_active if is_active else n - 1 - n_shrunk] = i
            n_active += counts & is_active
            n_shrunk += counts & (not is_active)
        if group == 0:
            split = n_active
    return n_active, split, n_shrunk


@inner
def _readmit(state: State, even_fixed: bool) -> bool:
    """Let the screened-out variables back in, and return whether there were any."""
    found = False
    for i in range(len(state.rows)):
        variable = state.variables[i]
        if variable.status == SCREENED_OUT and (even_fixed or variable.low < variable.high):
            variable.status = STALE
            found = True
    return found


@inner
def _mark_imprecise(state: State, listed: Indices, allowed: float) -> bool:
    """Mark the listed gradients with a larger error as stale, and return whether there were any."""
    found = False
    for at in range(len(listed)):
        variable = state.variables[listed[at]]
        if variable.error > allowed:
            variable.status = STALE
            found = True
    return found


@inner
def _list_stale(lists: Indices, vectors: Vector, state: State) -> tuple[Indices, int, float]:
    """Find the stale gradients, and list all multipliers as the terms that will renew them.

    Returns those variables, the number of terms, and the sum of (multiplier * size)^2.
    """
    n_stale = n_terms = 0
    squares = 0.0
    for i in range(len(state.rows)):
        lists[ORDER, n_stale] = i
        n_stale += state.variables[i].status == STALE
    stale = lists[ORDER][:n_stale]
    if n_stale == 0:
        return stale, n_terms, squares
    for i in range(len(state.rows)):
        variable = state.variables[i]
        lists[TERM_ROWS, n_terms] = state.rows[i]
        vectors[TERM_WEIGHTS, n_terms] = variable.coef
        n_terms += variable.coef != 0
        squares += (variable.coef * variable.size) ** 2
    return stale, n_terms, squares


@inner
def _list_changes(
    lists: Indices, vectors: Vector, state: State, active: Indices
) -> tuple[int, float]:
    """List the phase's changes as terms. Returns their number, and the sum of (change * size)^2."""
    n_terms = 0
    squares = 0.0
    for at in range(len(active)):
        variable = state.variables[active[at]]
        change = variable.coef - vectors[OLD_COEF, at]
        lists[TERM_ROWS, n_terms] = state.rows[active[at]]
        vectors[TERM_WEIGHTS, n_terms] = change
        n_terms += change != 0
        squares += (change * variable.size) ** 2
    return n_terms, squares


@inner
def _subtract_terms(
    space: Workspace,
    state: State,
    settings: Settings,
    targets: Indices,
    n_terms: int,
    squares: float,
) -> bool:
    """Subtract the listed terms from the gradient at `targets`. Returns False if time ran out."""
    if len(targets) == 0:
        return True
    places = space.lists[PLACES][: len(targets)]
    for at in range(len(targets)):
        places[at] = state.rows[targets[at]]
    set_targets(space.operator, places)
    must_finish = state.progress.cycles == 0  # without any gradient there would be no intercept
    late = sum_terms(space, state.progress, settings.deadline_id, n_terms, must_finish)
    if late and not must_finish:
        return False
    for at in range(len(targets)):
        variable = state.variables[np.uintp(targets[at])]
        change = space.operator.sums[np.uintp(places[at])]
        if variable.status == STALE:
            variable.gradient = variable.linear
            if len(state.ridge):
                variable.gradient -= variable.coef * state.ridge[targets[at]]
            variable.error = 0.0
            variable.status = CURRENT
        variable.gradient -= change
        variable.error = np.sqrt(variable.error**2 + variable.unit**2 * (squares + change**2 / 64))
    return True
