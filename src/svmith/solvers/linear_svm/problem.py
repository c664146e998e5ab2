"""What the linear solvers take and return. With z = (x, bias) and r = target - z'w, they minimize

    P(w) = |w|^2 / 2 + sum_i cost[i] * excess[i]**p,        p = 1 or 2,

where the excess is max(0, target * r) for targets of +1 and -1, and max(0, |r| - epsilon) for
regression. The L1 penalty has |w|_1 in place of the first term. The dual is to maximize

    D(b) = target'b - epsilon |b|_1 - |Z'b|^2 / 2 - sum_i ridge[i] b[i]^2 / 2,

with b of its target's sign in classification. For p = 1 the ridge is 0 and |b| <= cost; for p = 2
it is 1 / (2 cost). Any D(b) lies below the optimum, so a solver that stops once
P(w) - D(b) <= tol * P(w) has proved that it is within `tol` of it, whatever the columns' scales.
"""

from typing import NamedTuple

import numpy as np

from svmith.kernels import Vector
from svmith.runtime.deadline import Deadline

LEAST_GAP = 1e-14  # float64 can confirm no smaller one
_PATIENCE = 50  # steps without progress


class Loss(NamedTuple):
    """The loss of one problem. In classification, `costs` has the sign of each row's target."""

    costs: Vector
    targets: Vector  # empty in classification
    squared: bool
    epsilon: float = 0.0


class Limits(NamedTuple):
    """When to stop. An iteration is a Newton step, or a pass's worth of coordinate steps."""

    tol: float
    max_iter: float
    deadline: Deadline

    def stop(self, gap: float, n_iter: int) -> str | None:
        """Return the name of the limit that has been reached, if any."""
        is_late = self.deadline(gap)
        if gap <= max(self.tol, LEAST_GAP):
            return "tol"
        if n_iter >= self.max_iter:
            return "max_iter"
        return "max_time" if is_late else None


class Solution(NamedTuple):
    """The weights of one problem, with the bias's last, and how the solver ended."""

    w: Vector
    n_iter: int = 0
    gap: float = np.inf  # relative to P(w)
    stop: str | None = None  # "tol", "max_iter", "max_time" or "conditioning"; None if unfinished


class Progress:
    """Tells when rounding or an overflow keeps a method from going further."""

    def __init__(self) -> None:
        self._objective = self._gap = np.inf
        self._idle = 0

    def has_stalled(self, objective: float, gap: float) -> bool:
        self._idle += 1
        if objective < self._objective * (1 - 1e-12):
            self._objective = objective
            self._idle = 0
        if gap < self._gap / 2:
            self._gap = gap
            self._idle = 0
        return self._idle > _PATIENCE or not np.isfinite(gap)


def relative_gap(gap: float, objective: float) -> float:
    """Return the duality gap as a share of the objective, or infinity after an overflow."""
    if objective == 0:
        return 0.0
    return max(gap / objective, 0.0) if np.isfinite(gap) and np.isfinite(objective) else np.inf
