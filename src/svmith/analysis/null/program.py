"""The linear program behind the null-solution test.

With z_j the offset of heavy row j from the light class's centroid,

    T = max sum(a)  subject to  sum_j a_j z_j = 0,  0 <= a <= penalties
      = min over v of  sum_j penalties_j * max(0, 1 - v'z_j).

Any feasible `a` bounds T from below and any `v` from above. A verdict only needs T's side of
the light class's total penalty, so the bounds are tightened step by step, and no further than
the caller asks. This is Theorem 3 of Liu, Zuo and Wu (2012), "A new method for discrimination and
modification of null solutions in support vector machines", stated as one linear program.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from svmith.analysis.inputs import Array
from svmith.runtime.deadline import Deadline

# Both in units of a column's mean absolute spread.
ROUNDING = 1e-12  # a smaller offset is rounding error, and cannot separate the classes
FEASIBLE = 1e-10  # a weighted mean this close to the centroid is on it
GAP = 1e-9
LOOSE_GAP = 1e-5  # accepted when Newton's steps run out, sooner than start the simplex method
MAX_STEPS = 200
MAX_CG_STEPS = 300


def require_time(deadline: Deadline | None) -> None:
    """Raise TimeoutError after the deadline. `NullSolution.verdict` then leaves the test open."""
    if deadline is not None and deadline.expired:
        raise TimeoutError


class Offsets:
    """The heavy rows minus the light centroid, in columns of unit spread. Sparse stays sparse."""

    def __init__(self, heavy: Any, light: Any, light_weights: Array) -> None:
        self.is_sparse = not isinstance(heavy, np.ndarray)
        # Subtracting an actual row first is exact in constant columns and in large offsets.
        if self.is_sparse:
            n_rows = heavy.shape[0] + light.shape[0]
            stored = np.bincount(np.r_[heavy.indices, light.indices], minlength=heavy.shape[1])
            origin = np.where(stored == n_rows, light[[0]].toarray().ravel(), 0.0)
            heavy, light = heavy.copy(), light.copy()
            for part in (heavy, light):
                part.data -= origin[part.indices]
        else:
            origin = light[0]
            heavy, light = heavy - origin, light - origin
        spread = sum(np.ones(p.shape[0]) @ abs(p) / p.shape[0] for p in (heavy, light))
        center = light_weights @ light / light_weights.sum()
        self.scale = np.where(spread > 0, spread, 1.0)
        self.centroid = origin + center
        if self.is_sparse:
            heavy.data /= self.scale[heavy.indices]
            self.center = center / self.scale
        else:
            heavy -= center
            heavy /= self.scale
            self.center = np.zeros_like(center)
        self.rows = heavy

    def project(self, direction: Array) -> Array:
        """Z v."""
        return self.rows @ direction - self.center @ direction

    def combine(self, weights: Array) -> Array:
        """Z'a."""
        return weights @ self.rows - weights.sum() * self.center

    def balances(self, weights: Array) -> bool:
        """Whether Z'a = 0, to within rounding."""
        return bool(np.abs(self.combine(weights)).max() <= FEASIBLE * weights.sum())

    def normal_solver(
        self, weights: Array, mass: float, deadline: Deadline | None = None
    ) -> Callable[[Array], Array]:
        """A solver of Z' diag(weights) Z v = b whose memory is linear in the data."""
        rows = self.rows
        center = self.center
        width = rows.shape[1]
        floor = 1e-16 * mass + np.finfo(float).tiny
        near = weights > 1e-18 * weights.max()
        if near.mean() < 0.5:
            rows, weights = rows[near], weights[near]
        total = weights.sum()
        sums = weights @ rows
        if width <= 400 or (width <= 1500 and width**2 <= 4 * self.rows.size):
            root = np.sqrt(weights)[:, None]
            weighted = rows.multiply(root).tocsr() if self.is_sparse else rows * root
            gram = weighted.T @ weighted
            gram = gram.toarray() if self.is_sparse else gram
            ridge = 1e-14 * (gram.diagonal() + total * center**2) + floor
            gram += np.outer(center, total * center - sums) - np.outer(sums, center)
            gram[np.diag_indices(width)] += ridge
            return lambda b: np.linalg.solve(gram, b)

        from scipy.sparse import diags_array
        from scipy.sparse.linalg import LinearOperator, cg

        diagonal = weights @ (rows * rows) + total * center**2
        ridge = 1e-12 * diagonal + floor

        def multiply(direction: Array) -> Array:
            require_time(deadline)
            pulled = weights * (rows @ direction - center @ direction)
            return pulled @ rows - pulled.sum() * center + ridge * direction

        operator = LinearOperator((width, width), matvec=multiply, dtype=float)
        jacobi = diags_array(1 / (np.abs(diagonal - 2 * center * sums) + ridge))
        return lambda b: cg(operator, b, rtol=1e-4, maxiter=MAX_CG_STEPS, M=jacobi)[0]


class BalanceProgram:
    """Bounds `lower` <= T <= `upper`, proved by `weights` and by `direction`.

    The first bounds come from the centroids, later ones from Newton's method, and if that stalls,
    the exact value from the simplex method. A step that runs out of time changes nothing.
    """

    def __init__(self, offsets: Offsets, penalties: Array) -> None:
        self.offsets = offsets
        self.penalties = penalties
        self.lower = 0.0
        self.weights = np.zeros_like(penalties)
        self.upper = float(penalties.sum())
        self.direction = np.zeros_like(offsets.scale)
        self._n_steps = 0
        self._iterate = np.zeros_like(offsets.scale)
        self._smoothing = 0.5

    def reaches(
        self, level: float, max_steps: int | None = None, deadline: Deadline | None = None
    ) -> bool | None:
        """Whether T >= level; None if `max_steps` steps leave it open."""
        taken = 0
        while self.lower < level <= self.upper:
            if taken == max_steps:
                return None
            require_time(deadline)
            if not self._tighten(deadline):
                self._solve_exactly(deadline)
            taken += 1
        return bool(self.upper >= level)

    def value(self) -> float:
        """T itself."""
        while self.upper - self.lower > GAP * self.upper and self._tighten(None):
            pass
        if self.upper - self.lower > LOOSE_GAP * self.upper:
            self._solve_exactly(None)
        return self.upper

    def _tighten(self, deadline: Deadline | None) -> bool:
        """Take one step, or return False if Newton's method can do no more."""
        if self._n_steps > MAX_STEPS or self._smoothing < 1e-12:
            return False
        if self._n_steps == 0:
            self._try_weights(self.penalties)
            self._try_direction(self.offsets.combine(self.penalties))
        else:
            try:
                self._newton_step(deadline)
            except np.linalg.LinAlgError:
                return False
        self._n_steps += 1
        return True

    def _newton_step(self, deadline: Deadline | None) -> None:
        """A step toward the minimum over v, with the kink rounded over a shrinking width.

        With softplus in place of max(0, .), the gradient is -Z'a for a = penalties * sigmoid, so
        the minimum at any width gives a feasible `a`. Unlike an interior-point step, a step here
        is not cut short by a single outlying row.
        """
        offsets = self.offsets
        penalties = self.penalties
        level = (1 - offsets.project(self._iterate)) / self._smoothing
        weights = penalties * expit(level)
        curvature = weights * expit(-level)
        solve = offsets.normal_solver(curvature, weights.sum(), deadline)
        step = solve(offsets.combine(weights))
        fall = offsets.project(step)
        length = self._smoothing * _step_length(penalties, level, fall)
        self._iterate = self._iterate + length * step
        # The linear model of the weights meets the constraint even where the weights do not.
        weights = np.clip(weights - curvature * fall, 0.0, penalties)
        self._try_weights(weights)
        self._try_direction(self._iterate)
        if offsets.balances(weights):
            self._smoothing /= 4

    def _solve_exactly(self, deadline: Deadline | None) -> None:
        solution = solve_by_simplex(self.offsets, self.penalties, deadline)
        self.upper, self.weights, self.direction = solution
        self.lower = self.upper

    def _try_weights(self, weights: Array) -> None:
        total = float(weights.sum())
        if total > self.lower and self.offsets.balances(weights):
            self.lower, self.weights = total, weights

    def _try_direction(self, direction: Array) -> None:
        """Take the best multiple t of `direction`: a weighted quantile of the projections."""
        along = self.offsets.project(direction) - ROUNDING * np.linalg.norm(direction)
        ahead = along > 0
        order = np.argsort(along[ahead])
        knots = along[ahead][order]
        # The bound's slope at t is -sum(penalty * along) over the rows with t * along < 1.
        pull = np.cumsum(self.penalties[ahead][order] * knots)
        turn = np.searchsorted(pull, -self.penalties[~ahead] @ along[~ahead])
        if turn < len(knots):
            bound = float(self.penalties @ np.maximum(0.0, 1.0 - along / knots[turn]))
            if bound < self.upper:
                self.upper, self.direction = bound, direction / knots[turn]


def _step_length(penalties: Array, level: Array, fall: Array) -> float:
    """Roughly the t that minimizes sum(penalties * softplus(level - t * fall))."""
    pull = penalties * fall
    start = pull @ expit(level)
    if not start > 0:
        return 0.0
    low, high = 0.0, np.inf
    step = 1.0
    for _ in range(60):
        descent = pull @ expit(level - step * fall)
        if abs(descent) <= 0.1 * start:
            return step
        low, high = (step, high) if descent > 0 else (low, step)
        if high == np.inf:
            step = 2 * low
        elif low == 0:
            step = high / 8
        else:
            step = np.sqrt(low * high)
    return low


def solve_by_simplex(
    offsets: Offsets, penalties: Array, deadline: Deadline | None = None
) -> tuple[float, Array, Array]:
    """T, a and v from HiGHS. Penalties may be infinite, and then T may be."""
    from scipy import sparse
    from scipy.optimize import linprog

    count = len(penalties)
    unit = np.median(np.r_[penalties[np.isfinite(penalties)], 1.0])
    # A last variable holds sum(a), so that centering does not fill in sparse rows.
    equalities = sparse.block_array(
        [
            [sparse.csr_array(offsets.rows.T), sparse.csr_array(-offsets.center[:, None])],
            [sparse.csr_array(np.ones((1, count))), sparse.csr_array([[-1.0]])],
        ]
    )
    result = linprog(
        np.r_[np.zeros(count), -1.0],
        A_eq=equalities,
        b_eq=np.zeros(equalities.shape[0]),
        bounds=np.c_[np.zeros(count + 1), np.r_[penalties / unit, np.inf]],
        options={
            "primal_feasibility_tolerance": 1e-9,
            "dual_feasibility_tolerance": 1e-9,
            "time_limit": np.inf if deadline is None else max(deadline.remaining, 0.0),
        },
    )
    if result.status == 1 and deadline is not None:
        raise TimeoutError
    if result.status == 3:  # unbounded
        return np.inf, penalties, np.zeros_like(offsets.scale)
    if result.status != 0:
        raise ValueError(
            f"The null-solution test could not be solved ({result.message}). "
            "Remove extreme outliers and columns that nearly repeat others."
        )
    weights = np.clip(result.x[:-1] * unit, 0.0, penalties)
    return float(weights.sum()), weights, -result.eqlin.marginals[:-1]
