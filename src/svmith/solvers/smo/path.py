"""The compiled entry: each problem of a batch along its C path, with warm starts.

When the bounds grow by a ratio r, the next point starts from b or from r * b. The gradient of r * b
follows without the kernel, as g + (r - 1) (g - linear). See DeCoste and Wagstaff, "Alpha seeding
for support vector machines", KDD 2000.
"""

import numpy as np

from svmith.kernels import Vector
from svmith.kernels.operator import run_tasks, submit_block
from svmith.runtime import inner, keyed
from svmith.runtime.simd import dot, fma, lanes, load, store
from svmith.solvers.smo.decomposition import KERNEL_CYCLES, spend
from svmith.solvers.smo.shrinking import measure, record_gap, solve_point
from svmith.solvers.smo.state import (
    ACTIVE_GRADIENT,
    COEF,
    CONVERGED,
    CURRENT,
    FALL,
    GRADIENT,
    HIGH,
    IMPRECISE,
    LOW,
    OUT_OF_TIME,
    RISE,
    Batch,
    Settings,
    State,
    Workspace,
)
from svmith.solvers.smo.subproblem import solve_subproblem, stride_for
from svmith.solvers.smo.working_set import extreme

Box = tuple[Vector, Vector, Vector]  # the multipliers, and their lower and upper bounds

_SUM_ROUNDING = 1e-11  # of the sum of |b|: what the rounding of weights and steps may add up to


@keyed
def run_paths(
    space: Workspace, batch: Batch, settings: Settings, in_float64: bool | None, helping: bool
) -> None:
    """Take each problem through the points that it has left, as far as this precision allows.

    In float32, `in_float64` is None, which keeps numba from compiling what only float64 needs.
    A helper thread enters here too, so that the tiles are compiled only once.
    """
    if helping:
        run_tasks(space.operator, space.scratch, helping)
        return
    for problem in range(len(batch.splits)):
        first, last = batch.offsets[problem], batch.offsets[problem + 1]
        variables = batch.variables[first:last]
        progress = batch.progress[problem]
        ridge = batch.ridge[first:last]
        state = State(batch.rows[first:last], batch.splits[problem], variables, ridge, progress)
        if in_float64 is not None:
            _follow_in_block(space, state, settings, batch, problem)
        box = variables.coef, variables.low, variables.high
        changed = True
        for point in range(progress.point, len(batch.coef)):
            if changed and progress.status != OUT_OF_TIME:
                progress.status = solve_point(space, state, settings)
                if in_float64 is None and progress.status >= IMPRECISE:
                    break
                converged = progress.status == CONVERGED
                if converged and _snap_to_bounds(box, state, batch.magnitudes, settings):
                    measure(state)
            _record(batch, problem, variables.coef, variables.gradient, settings)
            if point < len(batch.ratios) and progress.status != OUT_OF_TIME:
                ratio = batch.ratios[point]
                changed, growth = _widen(box, variables.gradient, variables.linear, ratio)
                changed |= progress.status != CONVERGED
                for i in range(len(variables)):
                    variables[i].error *= growth


@inner
def _follow_in_block(
    space: Workspace, state: State, settings: Settings, batch: Batch, problem: int
) -> None:
    """Follow the path within one subproblem, if the problem fits there and starts at 0.

    The kernel matrix is then computed once. A point that does not converge is left to the caller.
    """
    progress = state.progress
    n = len(state.rows)
    is_new = progress.point == 0 and progress.steps == 0 and progress.cycle_limit > 0
    if not (is_new and 0 < n == state.split <= progress.working_set_size):
        return
    sub = space.subproblem
    K = space.operator.block
    gradient = sub.vectors[GRADIENT][:n]
    linear = space.vectors[ACTIVE_GRADIENT][:n]  # the gradient at 0
    box = sub.box[COEF][:n], sub.box[LOW][:n], sub.box[HIGH][:n]
    coef, low, high = box
    for i in range(n):
        variable = state.variables[i]
        if variable.coef != 0:
            return
        coef[i] = 0.0
        low[i], high[i] = variable.low, variable.high
        gradient[i] = linear[i] = variable.linear
    stride = stride_for(K, n)
    cycles = KERNEL_CYCLES * submit_block(space.operator, state.rows, stride)
    run_tasks(space.operator, space.scratch, False)
    for i in range(len(state.ridge)):
        K[i * stride + i] += state.ridge[i]
    if len(batch.ratios):
        _try_the_corner(box, gradient, linear, K)
    changed = True
    is_snapped = False
    while True:
        if changed:
            max_steps = int(min(settings.max_steps - progress.steps, 1e9))
            steps, spent = solve_subproblem(sub, K, n, n, 0.99 * settings.tol, max_steps)
            progress.steps += steps
            top = extreme(gradient, 1.0, sub.vectors[RISE], 0, n)
            bottom = -extreme(gradient, -1.0, sub.vectors[FALL], 0, n)
            progress.violation = 0.0
            record_gap(progress, 0, top, bottom)
            late = spend(cycles + spent, space.unreported, progress, settings.deadline_id)
            cycles = 0.0
            if late or not (progress.violation < settings.tol and np.isfinite(dot(gradient, coef))):
                break
            if not is_snapped and _snap_to_bounds(box, state, batch.magnitudes, settings):
                is_snapped = True
                continue  # to measure again
        is_snapped = False
        progress.status = CONVERGED
        _record(batch, problem, coef, gradient, settings)
        if progress.point == len(batch.coef):
            return
        changed, _ = _widen(box, gradient, linear, batch.ratios[progress.point - 1])
    for i in range(n):
        variable = state.variables[i]
        variable.coef = coef[i]
        variable.low, variable.high = low[i], high[i]
        variable.gradient = gradient[i]
        variable.error = 0.0
        variable.status = CURRENT


@inner
def _try_the_corner(box: Box, gradient: Vector, linear: Vector, K: Vector) -> None:
    """Start with as many multipliers at their bounds as can be, if the objective rises that far.

    A path begins at a small C, where SMO would otherwise spend a step on each two of them.
    """
    coef, low, high = box
    n = len(coef)
    up = down = 0.0
    for i in range(n):
        up += high[i] * (linear[i] > 0)
        down -= low[i] * (linear[i] < 0)
    up = down = min(up, down)
    rounding = 1e-13 * up
    stride = stride_for(K, n)
    for i in range(n):
        if linear[i] > 0 and up > rounding:
            coef[i] = high[i] if high[i] < up + rounding else up
            up -= coef[i]
        elif linear[i] < 0 and down > rounding:
            coef[i] = low[i] if -low[i] < down + rounding else -down
            down += coef[i]
        else:
            continue
        for at in range(0, n, lanes(K)):
            store(gradient, at, fma(load(K, i * stride + at), -coef[i], load(gradient, at)))
    if not dot(coef, gradient) >= 0:
        for i in range(n):
            coef[i] = 0.0
            gradient[i] = linear[i]


@inner
def _snap_to_bounds(box: Box, state: State, magnitudes: Vector, settings: Settings) -> bool:
    """Put multipliers on a bound if only rounding keeps them off it. Returns whether any moved.

    Such a multiplier would count as free, and pull the intercept to one end of its interval.
    A tiny multiplier of a far row is real, so all moves together must leave the gradient as it is.
    """
    coef, low, high = box
    mass = 0.0
    for i in range(len(coef)):
        mass += abs(coef[i])
    allowance = settings.negligible
    moved = False
    for i in range(len(coef)):
        distance = min(coef[i] - low[i], high[i] - coef[i])
        if (distance > 0) & (distance < _SUM_ROUNDING * mass):
            ridge = state.ridge[i] if len(state.ridge) else 0.0
            effect = distance * (magnitudes[state.rows[i]] + ridge)
            if effect < allowance:
                coef[i] = low[i] if distance == coef[i] - low[i] else high[i]
                allowance -= effect
                moved = True
    return moved


@inner
def _record(batch: Batch, problem: int, coef: Vector, gradient: Vector, settings: Settings) -> None:
    """Keep a problem's result at this point of the path, and move on to the next point."""
    progress = batch.progress[problem]
    first = batch.offsets[problem]
    batch.outcomes[progress.point, problem] = progress
    kept_coef = batch.coef[progress.point][first:]
    kept_gradient = batch.gradient[progress.point][first:]
    for i in range(len(coef)):
        kept_coef[i] = coef[i]
        kept_gradient[i] = gradient[i]
    progress.point += 1
    progress.steps = 0
    if progress.status == CONVERGED:  # else a larger C would only be harder
        progress.cycle_limit = progress.cycles + settings.max_cycles


@inner
def _widen(box: Box, gradient: Vector, linear: Vector, ratio: float) -> tuple[bool, float]:
    """Widen the bounds. Returns whether that can change the solution, and the multipliers' growth.

    Multipliers at their bounds mostly stay there, so all grow with the bounds, unless the
    objective peaks nearer to the solution as it stands.
    """
    coef, low, high = box
    n_binding = 0
    for i in range(len(coef)):
        n_binding += (coef[i] != 0) & ((coef[i] == low[i]) | (coef[i] == high[i]))
        low[i] *= ratio
        high[i] *= ratio
    if n_binding == 0:
        return False, 1.0
    gain = dot(coef, linear)
    if gain <= (gain - dot(coef, gradient)) * (1 + (ratio - 1) / 8):
        return True, 1.0
    for i in range(len(coef)):
        coef[i] *= ratio
        gradient[i] += (ratio - 1) * (gradient[i] - linear[i])
    return True, ratio
