"""A primal-dual interior-point method for the dual with a linear kernel.

Its steps cost O(n d^2), and their number hardly depends on C or on the columns' scales. It keeps
w as a variable of its own, so w stays accurate where Z'b would cancel. The conditions are

    Z w + E levels - linear = lower_price - upper_price,   w = Z'b,   E'b = totals,
    (b - low) lower_price = (high - b) upper_price = mu,

with E the indicator of the groups, and Mehrotra's predictor and corrector take mu to 0.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import linalg

from svmith.kernels import Vector
from svmith.kernels.features import Features
from svmith.runtime.deadline import Deadline
from svmith.runtime.threads import single_threaded_blas
from svmith.solvers.problems import DualProblem, DualSolution

_MOST_STEPS = 200
_SIDES = np.array([[1.0], [-1.0]])  # how b moves the slack to its lower and its upper bound


def interior_cycles(features: Features) -> float:
    """About how many processor cycles a solve takes; infinite if there are too many columns."""
    (n, d), dense = features.shape, features.n_dense
    step = n * (150 + dense**2 / 20) + 8 * features.n_entries + 8 * features.n_products + d**3 / 40
    return 25 * (step + 6e5) if features.is_narrow else math.inf


class _Iterate:
    def __init__(self, Z: Features, problem: DualProblem) -> None:
        n, span = len(problem.rows), problem.high - problem.low
        self.Z, self.problem, self.moves = Z, problem, span > 0
        second = np.arange(n) >= (problem.split or n)
        self.groups = np.array([~second, second][: 1 + second.any()], float)
        self.totals = self.groups @ (np.zeros(n) if problem.start is None else problem.start)
        self.slack = np.tile(np.where(self.moves, span / 2, 1.0), (2, 1))
        self.w, self.levels = np.zeros(Z.shape[1]), np.full(len(self.groups), problem.linear.mean())
        # Each step cuts |w - Z'b| by a known share, long after rounding hides it.
        self.drift = float(np.abs(Z.combine(self.coef)).max())
        self.unit = float(np.abs(self.reduced_gradient()).mean()) or 1.0
        self.price = (np.maximum(-_SIDES * self.reduced_gradient(), 0) + self.unit) * self.moves

    @property
    def coef(self) -> Vector:
        """From the nearer bound, which the slack holds to full precision."""
        (below, above), problem = self.slack, self.problem
        return np.where(below < above, problem.low + below, problem.high - above) * self.moves

    def reduced_gradient(self) -> Vector:
        return self.problem.linear - self.Z.apply(self.w) - self.levels @ self.groups

    def _normal_solver(self, weights: Vector, ridge: float) -> Callable[[Vector], Vector]:
        """Solves with [Z E]' diag(weights) [Z E], plus `ridge` on the diagonal of Z's part."""
        Z, groups, d = self.Z, self.groups, len(self.w)
        H = np.diag(np.concatenate([np.full(d, ridge), groups @ weights]))
        H[:d, :d] += Z.gram(weights)
        H[d:, :d] = [Z.combine(group * weights) for group in groups]
        scale = 1 / np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), 1))
        H = H * scale * scale[:, None] + 1e-14 * len(H) * np.eye(len(H))
        factor = linalg.cho_factor(H, lower=True, check_finite=False)
        return lambda right: scale * linalg.cho_solve(factor, scale * right, check_finite=False)

    def step(self, coef: Vector, reduced: Vector, mu: float) -> None:
        Z, groups, slack, price, d = self.Z, self.groups, self.slack, self.price, len(self.w)
        ratio = price / slack
        freedom = self.moves / (ratio[0] + ratio[1] + ~self.moves)
        solve = self._normal_solver(freedom, 1.0)

        def direction(aims: Vector) -> tuple[Vector, Vector, Vector, float]:
            pull = reduced + aims[0] - aims[1]
            pulled = freedom * pull + coef
            right = np.concatenate([Z.combine(pulled) - self.w, groups @ pulled - self.totals])
            change = solve(right)
            d_slack = _SIDES * (freedom * (pull - Z.apply(change[:d]) - change[d:] @ groups))
            d_price = aims - price - ratio * d_slack
            worst = min((d_slack / slack).min(), (d_price / (price + ~self.moves)).min())
            return change, d_slack, d_price, 1 / max(-worst, 1e-300)

        _, d_slack, d_price, reach = direction(np.zeros((2, 1)))
        reach = min(reach, 1.0)
        hoped = np.vdot(slack + reach * d_slack, price + reach * d_price) / np.vdot(slack, price)
        aims = (hoped**3 * mu * self.moves - d_slack * d_price) / slack
        change, d_slack, d_price, reach = direction(aims)
        reach = min(1.0, 0.995 * reach)
        self.drift *= 1 - reach
        slack += reach * d_slack
        price += reach * d_price
        self.w, self.levels = self.w + reach * change[:d], self.levels + reach * change[d:]

    def rounded(self, coef: Vector, held: Vector, w: Vector) -> Vector:
        """`coef` with the `held` variables put on their bounds, and w and the sums restored."""
        low, high = self.problem.low, self.problem.high
        coef = np.where(held[0], low, np.where(held[1], high, coef))
        room = np.minimum(coef - low, high - coef).clip(0, np.abs(coef).max())
        with suppress(linalg.LinAlgError):  # the least change of the free variables that does it
            solve = self._normal_solver(room, 0.0)
            for _ in range(2):
                change = solve(
                    np.concatenate([w - self.Z.combine(coef), self.totals - self.groups @ coef])
                )
                pull = self.Z.apply(change[: len(w)]) + change[len(w) :] @ self.groups
                coef = np.clip(coef + room * np.nan_to_num(pull), low, high)
        for group, total in zip(self.groups, self.totals, strict=True):
            excess = group @ coef - total
            room = group * (coef - low if excess > 0 else high - coef)
            inside = np.minimum(room, np.abs(coef)) * ~(held[0] | held[1])
            room = inside if inside.sum() > abs(excess) else room
            coef -= room * (excess / (room.sum() or 1.0))
        return np.clip(coef, low, high)


def solve_interior(
    Z: Features, problem: DualProblem, tol: float, max_iter: int, deadline: Deadline
) -> DualSolution:
    """Solve a problem with finite bounds. Its `start` gives only the sums."""
    best: tuple[Any, ...] = (math.inf,)
    stop = "conditioning"
    with single_threaded_blas(), np.errstate(all="ignore"):
        point = _Iterate(Z, problem)
        for steps in range(_MOST_STEPS):
            coef, reduced = point.coef, point.reduced_gradient()
            mu = np.vdot(point.slack, point.price) / (2 * point.moves.sum())
            # A variable violates by its gradient if it is not yet at the bound that this points to.
            distance = np.where(reduced > 0, point.slack[1], point.slack[0]) * point.moves
            size = np.abs(coef).max() or 1.0
            violation = float(np.minimum(np.abs(reduced), distance / size * point.unit).max())
            imbalance = np.abs(point.groups @ coef - point.totals).max() / size
            error = max(violation, imbalance, point.drift * Z.largest)
            if error < best[0] or steps == 0:
                best = (
                    error,
                    coef,
                    point.slack < point.price * (size / point.unit),
                    point.w,
                    point.levels,
                )
            late = deadline(violation)
            if (
                error < 1e-4 * tol
                or (best[0] < tol and error > 2 * best[0])
                or not np.isfinite(error)
                or late
                or steps == max_iter
            ):
                stop = "max_time" if late else "max_iter" if steps == max_iter else stop
                break
            try:
                point.step(coef, reduced, mu)
            except linalg.LinAlgError:
                break
        error, coef, held, w, levels = best
        coef = point.rounded(coef, held, w)
        gradient = problem.linear - Z.apply(w)
    return DualSolution(coef, gradient, levels, steps, error, "tol" if error < tol else stop, w)
