"""The solver's compiled entry: each problem of a batch along its path of growing bounds."""

import numpy as np

from svmith.kernels import Vector
from svmith.kernels.operator import run_tasks, submit_block
from svmith.runtime import inner, keyed
from svmith.runtime.simd import dot, fma, lanes, load, store
from svmith.solvers.block import COEF, FALL, GRADIENT, HIGH, LOW, RISE, solve_block, stride_for
from svmith.solvers.phase import KERNEL_CYCLES, spend
from svmith.solvers.selection import extreme
from svmith.solvers.smo import note_gap, solve
from svmith.solvers.state import (
    BLOCK_SIZE,
    CONVERGED,
    ERROR,
    IMPRECISE,
    LINEAR,
    OUT_OF_TIME,
    SLOPE,
    STAGE,
    STATUS,
    STEPS,
    SUMMARY,
    VIOLATION,
    Batch,
    Settings,
    State,
    Workspace,
)


@keyed
def run_paths(space: Workspace, batch: Batch, settings: Settings, helping: bool) -> None:
    """Take each problem through the stages that it has left, as far as this precision allows.

    A helper thread enters here too, so that the tiles are compiled only once.
    """
    if helping:
        run_tasks(space.operator, space.scratch, helping)
        return
    precise = space.block.epsilon < 1e-10
    for problem in range(len(batch.splits)):
        first, last = batch.starts[problem], batch.starts[problem + 1]
        v, tally, changed = batch.variables[first:last], batch.tallies[problem], True
        state = State(batch.rows[first:last], batch.splits[problem], v, tally)
        if precise and tally[STAGE] == 0 and 0 < len(v) == state.split <= tally[BLOCK_SIZE]:
            _follow_in_block(space, state, settings, batch, problem)
        for stage in range(int(tally[STAGE]), len(batch.coef)):
            if changed and tally[STATUS] != OUT_OF_TIME:
                tally[STATUS] = solve(space, state, settings)
            if tally[STATUS] >= IMPRECISE and not precise:
                break
            _record(batch, problem, v[:, COEF], v[:, SLOPE])
            if stage < len(batch.ratios) and tally[STATUS] != OUT_OF_TIME:
                box = v[:, COEF], v[:, LOW], v[:, HIGH]
                changed, growth = _grow(box, v[:, SLOPE], v[:, LINEAR], batch.ratios[stage])
                changed |= tally[STATUS] != CONVERGED
                for i in range(len(v)):
                    v[i, ERROR] *= growth


@inner
def _follow_in_block(
    space: Workspace, state: State, settings: Settings, batch: Batch, problem: int
) -> None:
    """The short way for a problem that starts at 0 and fits one block: it never leaves that block.

    A stage that does not simply converge is left to the caller.
    """
    v, tally, n, block, K = (
        state.variables,
        state.tally,
        len(state.rows),
        space.block,
        space.operator.block,
    )
    gradient, linear = block.vectors[GRADIENT][:n], space.numbers[0][:n]
    box = block.state[COEF][:n], block.state[LOW][:n], block.state[HIGH][:n]
    for i in range(n):
        if v[i, COEF] != 0 or tally[STEPS]:
            return
        box[0][i], box[1][i], box[2][i] = v[i, COEF], v[i, LOW], v[i, HIGH]
        gradient[i] = linear[i] = v[i, LINEAR]
    stride, limit, changed = stride_for(K, n), int(min(settings.max_steps, 1e9)), True
    cycles = KERNEL_CYCLES * submit_block(space.operator, state.rows, stride)
    run_tasks(space.operator, space.scratch, False)
    if len(batch.ratios):
        _try_the_corner(box, gradient, linear, K, stride)
    for stage in range(len(batch.coef)):
        if changed:
            tally[STEPS], spent = solve_block(block, K, stride, n, n, 0.99 * settings.tol, limit)
            top = extreme(gradient, 1.0, block.vectors[RISE], 0, n)
            tally[VIOLATION] = 0.0
            note_gap(tally, 0, top, -extreme(gradient, -1.0, block.vectors[FALL], 0, n))
            late, cycles = spend(cycles + spent, space.cycles, tally, settings.deadline_id), 0.0
            if (
                late
                or not tally[VIOLATION] < settings.tol
                or not abs(dot(gradient, box[0])) < np.inf
            ):
                break
        tally[STATUS] = CONVERGED
        _record(batch, problem, box[0], gradient)
        if stage == len(batch.ratios):
            return
        changed, _ = _grow(box, gradient, linear, batch.ratios[stage])
    for i in range(n):
        v[i, COEF], v[i, LOW], v[i, HIGH] = box[0][i], box[1][i], box[2][i]
        v[i, SLOPE], v[i, ERROR] = gradient[i], 0.0


@inner
def _try_the_corner(
    box: tuple[Vector, Vector, Vector], gradient: Vector, linear: Vector, K: Vector, stride: int
) -> None:
    """Start with as many multipliers at their bounds as can be, if the objective rises that far.

    A path begins at a small C, where SMO would otherwise spend a step on each two of them.
    """
    (coef, low, high), up, down = box, 0.0, 0.0
    for i in range(len(coef)):
        up, down = up + high[i] * (linear[i] > 0), down - low[i] * (linear[i] < 0)
    up = down = min(up, down)
    dust = 1e-13 * up
    for i in range(len(coef)):
        if linear[i] > 0 and up > dust:
            coef[i] = high[i] if high[i] < up + dust else up
            up -= coef[i]
        elif linear[i] < 0 and down > dust:
            coef[i] = low[i] if -low[i] < down + dust else -down
            down += coef[i]
        for at in range(0, len(coef) if coef[i] else 0, lanes(K)):
            store(gradient, at, fma(load(K, i * stride + at), -coef[i], load(gradient, at)))
    for i in range(0 if dot(coef, gradient) >= 0 else len(coef)):
        coef[i], gradient[i] = 0.0, linear[i]


@inner
def _record(batch: Batch, problem: int, coef: Vector, gradient: Vector) -> None:
    """Keep the result of a problem's stage, and move on to the next."""
    tally, first = batch.tallies[problem], batch.starts[problem]
    stage = int(tally[STAGE])
    for at in range(SUMMARY):
        batch.summaries[stage, problem, at] = tally[at]
    kept_coef, kept_gradient = batch.coef[stage][first:], batch.gradient[stage][first:]
    for i in range(len(coef)):
        kept_coef[i], kept_gradient[i] = coef[i], gradient[i]
    tally[STAGE], tally[STEPS] = stage + 1, 0


@inner
def _grow(
    box: tuple[Vector, Vector, Vector], gradient: Vector, linear: Vector, ratio: float
) -> tuple[bool, float]:
    """Widen the bounds. Returns whether that can change the solution, and the multipliers' growth.

    Multipliers at their bounds mostly stay there, so all grow with the bounds, unless the
    objective peaks nearer to the solution as it stands.
    """
    (coef, low, high), binding = box, 0
    for i in range(len(coef)):
        binding += (coef[i] != 0) & ((coef[i] == low[i]) | (coef[i] == high[i]))
        low[i], high[i] = low[i] * ratio, high[i] * ratio
    if not binding:
        return False, 1.0
    gain = dot(coef, linear)
    if gain <= (gain - dot(coef, gradient)) * (1 + (ratio - 1) / 8):
        return True, 1.0
    for i in range(len(coef)):
        coef[i] *= ratio
        gradient[i] += (ratio - 1) * (gradient[i] - linear[i])
    return True, ratio
