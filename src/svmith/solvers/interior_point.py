"""A primal-dual interior-point method for the dual with a linear kernel, K = ZZ'.

With E the indicator of the groups, and a price (a Lagrange multiplier) on each bound, it solves

    Z w + ridge b + E intercepts - linear = lower_price - upper_price,
    w = Z'b,   E'b = sums,   (b - low) lower_price = (high - b) upper_price = mu,

while mu goes to 0. A step costs O(n d^2), and the number of steps hardly depends on C or on the
columns' scales. w is a variable of its own, so it stays accurate where Z'b would cancel.

See Ferris and Munson, "Interior-point methods for massive support vector machines", SIAM Journal
on Optimization 13(3), 2002, and for the steps Mehrotra, "On the implementation of a primal-dual
interior point method", SIAM Journal on Optimization 2(4), 1992.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from svmith.kernels import Vector
from svmith.kernels.features import Features
from svmith.runtime.deadline import Deadline
from svmith.runtime.threads import single_threaded_blas
from svmith.solvers.problem import DualProblem, DualSolution

HARD_MARGIN = 1e15  # the largest bound that the method can take
_MOST_STEPS = 200
_SIDES = np.array([[1.0], [-1.0]])  # how b moves the slack to its lower and its upper bound


def interior_cycles(features: Features) -> float:
    """Estimate the processor cycles of a solve; infinite if there are too many columns."""
    if not features.is_narrow:
        return math.inf
    n, d = features.shape
    products = n * features.n_dense**2 / 20 + 8 * (features.n_entries + features.n_products)
    return 25 * (150 * n + products + d**3 / 40 + 6e5)


class _Estimate(NamedTuple):
    """The solution as one iterate has it."""

    error: float
    violation: float
    coef: Vector
    at_bound: NDArray[np.bool_]  # rows: the lower bound, the upper bound
    w: Vector
    intercepts: Vector


def solve_interior(
    Z: Features, problem: DualProblem, tol: float, max_iter: int, deadline: Deadline
) -> DualSolution:
    """Solve a batch of one problem, whose bounds are at most HARD_MARGIN. It takes no start."""
    stop = "conditioning"
    with single_threaded_blas(), np.errstate(all="ignore"):
        iterate = _Iterate(Z, problem)
        for steps in range(_MOST_STEPS):
            excess = iterate.excess()
            latest = iterate.estimate(excess)
            if steps == 0:
                best = latest
            best = latest if latest.error < best.error else best
            if deadline(latest.violation):
                stop = "max_time"
                break
            if steps == max_iter:
                stop = "max_iter"
                break
            # Going well past tol makes it plain which multipliers are at their bounds.
            is_worsening = best.error < tol and latest.error > 2 * best.error
            if is_worsening or not 1e-4 * tol <= latest.error < math.inf:
                break
            try:
                iterate.step(latest.coef, excess)
            except linalg.LinAlgError:
                break
        coef = iterate.round_to_bounds(best)
        gradient = problem.linear - Z.apply(best.w)
    return DualSolution(
        offsets=problem.offsets,
        coef=coef[None],
        gradient=gradient[None],
        group_intercepts=np.resize(best.intercepts, (1, 1, 2)),
        n_iter=np.array([[steps]]),
        violation=np.array([[best.error]]),
        stop=np.array([["tol" if best.error < tol else stop]], "U12"),
        direction=Z.in_columns(best.w)[None, None],
    )


class _Iterate:
    """A point inside the bounds. `slack` and `price` have a row for either bound."""

    def __init__(self, Z: Features, problem: DualProblem) -> None:
        self.Z = Z
        self.problem = problem
        widths = problem.high - problem.low
        self.moves = widths > 0
        self.ridge = 0.0 if problem.ridge is None else problem.ridge
        n_groups = 1 if problem.splits is None else 2
        self.groups = (problem.groups == np.arange(n_groups)[:, None]).astype(float)
        self.sums = np.zeros(n_groups) if problem.sums is None else problem.sums[0, :n_groups]
        self.slack = np.tile(np.where(self.moves, widths / 2, 1.0), (2, 1))
        self.w = np.zeros(Z.shape[1])
        self.intercepts = np.full(n_groups, problem.linear.mean())
        # Each step cuts |w - Z'b| by a known share, long after rounding hides it.
        self.drift = float(np.abs(Z.combine(self.coef())).max())
        excess = self.excess()
        self.unit = float(np.abs(excess).mean()) or 1.0
        self.price = (np.maximum(-_SIDES * excess, 0) + self.unit) * self.moves

    def coef(self) -> Vector:
        """Return b, measured from the nearer bound, where the slack has full precision."""
        below, above = self.slack
        low, high = self.problem.low, self.problem.high
        return np.where(below < above, low + below, high - above) * self.moves

    def excess(self) -> Vector:
        """Return the objective's gradient less the intercept."""
        excess = self.problem.linear - self.Z.apply(self.w) - self.intercepts @ self.groups
        return excess if self.problem.ridge is None else excess - self.ridge * self.coef()

    def estimate(self, excess: Vector) -> _Estimate:
        """Measure how far this point is from the optimum."""
        coef = self.coef()
        size = np.abs(coef).max() or 1.0
        # A variable violates by its excess if it is not yet at the bound that this points to.
        distance = np.where(excess > 0, self.slack[1], self.slack[0]) * self.moves
        violation = float(np.minimum(np.abs(excess), distance / size * self.unit).max())
        imbalance = np.abs(self.groups @ coef - self.sums).max() / size
        error = max(violation, imbalance, self.drift * self.Z.largest)
        at_bound = self.slack < self.price * (size / self.unit)
        return _Estimate(error, violation, coef, at_bound, self.w, self.intercepts)

    def step(self, coef: Vector, excess: Vector) -> None:
        """Take one step of Mehrotra's predictor and corrector."""
        Z = self.Z
        groups = self.groups
        slack, price = self.slack, self.price
        d = len(self.w)
        ratio = price / slack
        freedom = self.moves / (ratio[0] + ratio[1] + self.ridge + ~self.moves)
        solve = self._normal_solver(freedom, 1.0)

        def newton(targets: Vector) -> tuple[Vector, Vector, Vector, float]:
            """Return the Newton direction toward these prices, and its longest feasible step."""
            pull = excess + targets[0] - targets[1]
            pulled = freedom * pull + coef
            right = np.concatenate([Z.combine(pulled) - self.w, groups @ pulled - self.sums])
            change = solve(right)
            d_slack = _SIDES * (freedom * (pull - Z.apply(change[:d]) - change[d:] @ groups))
            d_price = targets - price - ratio * d_slack
            worst = min((d_slack / slack).min(), (d_price / (price + ~self.moves)).min())
            return change, d_slack, d_price, 1 / max(-worst, 1e-300)

        _, d_slack, d_price, length = newton(np.zeros((2, 1)))
        length = min(length, 1.0)
        gap = np.vdot(slack, price)
        mu = gap / (2 * self.moves.sum())
        centering = (np.vdot(slack + length * d_slack, price + length * d_price) / gap) ** 3
        targets = (centering * mu * self.moves - d_slack * d_price) / slack
        change, d_slack, d_price, length = newton(targets)
        length = min(1.0, 0.995 * length)
        self.drift *= 1 - length
        slack += length * d_slack
        price += length * d_price
        self.w = self.w + length * change[:d]
        self.intercepts = self.intercepts + length * change[d:]

    def round_to_bounds(self, found: _Estimate) -> Vector:
        """Put the multipliers that are `at_bound` there, and restore w and the sums."""
        low, high = self.problem.low, self.problem.high
        at_low, at_high = found.at_bound
        d = len(found.w)
        coef = np.where(at_low, low, np.where(at_high, high, found.coef))
        room = np.minimum(coef - low, high - coef).clip(0, np.abs(coef).max())
        with suppress(linalg.LinAlgError):  # the least change of the free variables that does it
            solve = self._normal_solver(room, 0.0)
            for _ in range(2):
                missing = found.w - self.Z.combine(coef), self.sums - self.groups @ coef
                change = solve(np.concatenate(missing))
                pull = self.Z.apply(change[:d]) + change[d:] @ self.groups
                coef = np.clip(coef + room * np.nan_to_num(pull), low, high)
        for group, total in zip(self.groups, self.sums, strict=True):
            surplus = group @ coef - total
            room = group * (coef - low if surplus > 0 else high - coef)
            inside = np.minimum(room, np.abs(coef)) * ~(at_low | at_high)
            room = inside if inside.sum() > abs(surplus) else room
            coef -= room * (surplus / (room.sum() or 1.0))
        return np.clip(coef, low, high)

    def _normal_solver(self, weights: Vector, shift: float) -> Callable[[Vector], Vector]:
        """Factorize [Z E]' diag(weights) [Z E], with `shift` added to the diagonal of Z's part."""
        d = len(self.w)
        H = np.diag(np.concatenate([np.full(d, shift), self.groups @ weights]))
        H[:d, :d] += self.Z.gram(weights)
        H[d:, :d] = [self.Z.combine(group * weights) for group in self.groups]
        scale = 1 / np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1))
        H = H * scale * scale[:, None] + 1e-14 * len(H) * np.eye(len(H))
        factor = linalg.cho_factor(H, lower=True, check_finite=False)
        return lambda right: scale * linalg.cho_solve(factor, scale * right, check_finite=False)
