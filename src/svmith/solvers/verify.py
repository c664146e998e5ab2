"""Verifying solutions where the rounding of float64 could fake the stopping rule.

With |K[i, j]| <= m[i] m[j], a gradient that is computed afresh from b is off by about

    epsilon * m[i] * norm(b * m).

SMO's running gradient also holds the rounding of every move on the way, which may have been far
larger than b. Both matter only with huge bounds, huge kernel values or a tiny `tol`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from svmith.kernels.source import KernelSource
from svmith.solvers.initial import make_feasible
from svmith.solvers.problem import DualProblem, DualSolution
from svmith.solvers.smo.driver import SMO

EPSILON = 2.0**-53
SAFE_SHARE = 0.03  # of `tol`: with less `worst_rounding`, even a long run's errors stay small
_ROUNDS = 6  # a fresh gradient that still violates after so many is ruled by rounding


def tolerable_rounding(tol: float) -> float:
    """Rounding below the default `tol` is no reason to give up, however small `tol` is."""
    return max(tol, 1e-3)


def worst_rounding(source: KernelSource, problem: DualProblem) -> float:
    """Return the largest rounding of a fresh gradient at any multipliers within the bounds."""
    reach = float(max(problem.high.max(initial=0), -problem.low.min(initial=0)))
    return reach * EPSILON * math.sqrt(problem.longest) * source.largest**2


def verify(
    smo: SMO, problem: DualProblem, found: DualSolution, tol: float, max_cycles: float
) -> None:
    """Keep "tol" as the stop of a solution only if a fresh float64 gradient confirms it.

    Where that gradient shows a violation, SMO goes on from it, and the result is checked again.
    `found` holds one point of a path, and is updated in place.
    """
    pending = np.flatnonzero(found.stop[0] == "tol")
    for _ in range(_ROUNDS):
        if len(pending) == 0:
            return
        resumed = make_feasible(problem._replace(start=found.coef[0]).select(pending))
        again = smo.run(resumed, tol, max_cycles=max_cycles, float32=False)
        found.assign(pending, again)
        pending = pending[(again.stop[0] == "tol") & (again.n_iter[0] > 0)]
    found.stop[0, pending] = "conditioning"


def withdraw(found: DualSolution, doubtful: NDArray[np.bool_]) -> None:
    """Take back the claim that these problems are solved."""
    found.stop[0, doubtful & (found.stop[0] == "tol")] = "conditioning"


def may_hide_violation(
    source: KernelSource, problem: DualProblem, found: DualSolution, size: float
) -> NDArray[np.bool_]:
    """Tell for each problem whether even a fresh gradient could hide a violation of this size."""
    groups = problem.groups
    magnitudes = source.magnitudes[problem.rows]
    with np.errstate(over="ignore"):
        norms = np.sqrt(np.bincount(groups // 2, (found.coef[0] * magnitudes) ** 2))
    errors = 4 * EPSILON * magnitudes * norms[groups // 2]
    excess = found.gradient[0] - found.group_intercepts[0].ravel()[groups]
    slack = np.abs(excess if problem.ridge is None else excess - problem.ridge * found.coef[0])
    return problem.any_of((errors - slack > size) & (problem.low < problem.high))
