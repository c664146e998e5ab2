"""Solving nu-SVC, whose solutions must be scaled by their own margins."""

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.solvers.dual import DualSolver
from svmith.solvers.problems import DualProblem, Solutions, nu_svc_problems


def solve_nu_svc(
    solver: DualSolver, rows: Indices, signs: Vector, weights: Vector, starts: Indices, nu: float
) -> Solutions:
    """Pairs that lie end to end, each with the rows of either class together.

    The solutions are as C-SVC would have them: the decision values are `signs - gradient + level`.
    """
    firsts, sizes = starts[:-1], np.diff(starts)
    totals, nets = np.add.reduceat(weights, firsts), np.add.reduceat(signs * weights, firsts)
    nus = np.minimum(nu, 1 - np.abs(nets) / totals)  # against rounding
    # Small units of the weights or the kernel cancel in the model, but would hide its margin.
    units = np.minimum(1.0, totals / sizes) * min(1.0, max(solver.source.largest**2, 1e-12))
    splits = np.add.reduceat(signs == signs[firsts].repeat(sizes), firsts, dtype=np.intp)
    sides = np.sort(np.concatenate([starts, firsts + splits]))
    problems = nu_svc_problems(rows, signs, weights / units.repeat(sizes), sides, nus)
    found = solver.solve_batch(problems, starts, splits=splits)
    tol, goal = solver.tol, min(solver.tol, 0.5)  # any more leaves the margin in doubt
    while True:
        margins = signs[firsts] * (found.levels[0, :, 1] - found.levels[0, :, 0]) / 2
        # Decision values are divided by the margin, and so is their violation.
        rough = (found.violation[0] > goal * margins) & (found.stop[0] == "tol")
        if not rough.any() or tol < 1e-9:
            return _scaled(found, signs, margins, np.copysign(1.0, nets), solver.tol)
        tol = 0.8 * goal * max(float(np.median(margins[rough])), tol)
        _refine(solver.with_tol(tol), problems, splits, found, np.flatnonzero(rough))


def _refine(
    solver: DualSolver, problems: DualProblem, splits: Indices, found: Solutions, pairs: Indices
) -> None:
    """Go on with some of the pairs, and update `found`."""
    sizes = np.diff(found.starts)
    places = np.flatnonzero(np.isin(np.arange(len(sizes)), pairs).repeat(sizes))
    warm = problems._replace(start=found.coef[0], is_warm=True).part(places)
    starts = np.concatenate([[0], sizes[pairs].cumsum()])
    finer = solver.solve_batch(warm, starts, splits=splits[pairs])
    found.n_iter[0, pairs] += finer.n_iter[0]
    found.stop[0, pairs] = finer.stop[0]
    whole = finer.stop[0] != "max_time"  # else its gradient may be unfinished
    for name in ("coef", "gradient", "levels", "violation", "direction"):
        by_variable = name in ("coef", "gradient")
        where, taken = (places, whole.repeat(sizes[pairs])) if by_variable else (pairs, whole)
        if getattr(found, name) is not None:
            getattr(found, name)[0, where[taken]] = getattr(finer, name)[0, taken]


def _scaled(
    found: Solutions, signs: Vector, margins: Vector, heavier: Vector, tol: float
) -> Solutions:
    """Without a margin the optimum is w = 0, and the model the constant of the heavier class."""
    converged = found.stop[0] == "tol"
    null = converged & (margins <= np.maximum(found.violation[0], 1e-12))
    scales = ~null / np.where(margins > 0, margins, 1.0)
    by_variable, violation = scales.repeat(np.diff(found.starts)), found.violation * scales
    levels = np.where(null, heavier, found.levels[0].mean(axis=1) * scales)
    return found._replace(
        coef=found.coef * by_variable,
        gradient=signs + found.gradient * by_variable,
        levels=levels[None, :, None].repeat(2, axis=2),
        violation=violation,
        stop=np.where(converged & (violation > tol), "conditioning", found.stop),
        direction=None if found.direction is None else found.direction * scales[:, None],
    )
