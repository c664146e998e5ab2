"""The general dual, and the five formulations as cases of it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices, Vector

Scales = Sequence[float] | Vector  # rising factors on the bounds


class DualProblem(NamedTuple):
    """Maximize linear'b - b'Kb / 2 subject to low <= b <= high, keeping the sum of b.

    Variable i stands for the kernel's row `rows[i]`. The sum is that of `start`, which must lie
    within the bounds, or 0 without one. With `split`, the variables before it and those from it
    on each keep their own sum. A variable with low = high = 0 takes no part, but its gradient is
    returned: that is how held-out rows get their decision values.
    """

    rows: Indices
    linear: Vector
    low: Vector
    high: Vector
    start: Vector | None = None
    split: int | None = None
    is_warm: bool = True  # False if `start` is merely feasible

    @property
    def reach(self) -> float:
        """The largest size that a multiplier can have."""
        return float(max(self.high.max(initial=0), -self.low.min(initial=0)))

    def part(self, span: slice | Indices, split: int | None = None) -> "DualProblem":
        start = None if self.start is None else self.start[span]
        fields = self.rows[span], self.linear[span], self.low[span], self.high[span]
        return DualProblem(*fields, start, split, self.is_warm)

    def scaled(self, scale: float, limit: Vector | float) -> "DualProblem":
        """With the bounds and start times `scale`, and no bound larger than `limit`."""
        low, high = np.maximum(self.low * scale, -limit), np.minimum(self.high * scale, limit)
        return self._replace(
            low=low, high=high, start=None if self.start is None else self.start * scale
        )


class DualSolution(NamedTuple):
    coef: Vector
    gradient: Vector  # linear - K @ coef
    levels: Vector  # the gradient at which each group is in balance; with one, the intercept
    n_iter: int
    violation: float
    stop: str  # "tol", or why it was not reached: "max_iter", "max_time" or "conditioning"
    direction: Vector | None = None  # w, for a linear kernel on up to a few thousand columns


class Solutions(NamedTuple):
    """The solutions of problems that lie end to end, at each stage of a path.

    The fields are those of `DualSolution`. `coef` and `gradient` are stages x variables, and the
    others stages x problems.
    """

    starts: Indices
    coef: Vector
    gradient: Vector
    levels: Vector
    n_iter: Indices
    violation: Vector
    stop: NDArray[np.str_]
    direction: Vector | None = None

    def one(self, stage: int, problem: int) -> DualSolution:
        span, at = (stage, slice(*self.starts[problem : problem + 2])), (stage, problem)
        scalars = int(self.n_iter[at]), float(self.violation[at]), str(self.stop[at])
        direction = None if self.direction is None else self.direction[at]
        return DualSolution(
            self.coef[span], self.gradient[span], self.levels[at], *scalars, direction
        )

    def until_still(self) -> "Solutions":
        """Without the last stages, if they only repeat the one before."""
        kept = len(self.coef)
        while kept > 1 and not self.n_iter[kept - 1].any():
            if not all(
                (x[kept - 1] == x[kept - 2]).all() for x in (self.levels, self.coef, self.stop)
            ):
                break
            kept -= 1
        fields: list[Any] = [None if field is None else field[:kept] for field in self[1:]]
        return Solutions(self.starts, *fields)

    @classmethod
    def gather(cls, paths: Sequence[Sequence[DualSolution]]) -> "Solutions":
        """From each problem's path."""
        stages = list(zip(*paths, strict=True))

        def field(name: str, join: Callable[[list[Any]], Any] = list) -> NDArray[Any]:
            return np.array([join([getattr(one, name) for one in stage]) for stage in stages])

        return cls(
            np.cumsum([0, *(len(path[0].coef) for path in paths)]),
            field("coef", np.concatenate),
            field("gradient", np.concatenate),
            field("levels", lambda levels: [np.resize(level, 2) for level in levels]),
            field("n_iter"),
            field("violation"),
            field("stop").astype("U12"),
            None if any(path[0].direction is None for path in paths) else field("direction"),
        )


def c_svc_problem(rows: Indices, signs: Vector, costs: Vector) -> DualProblem:
    """`costs` is C times each row's weight."""
    upper = signs * costs
    return DualProblem(rows, signs, np.minimum(upper, 0), np.maximum(upper, 0))


def nu_svc_problems(
    rows: Indices, signs: Vector, weights: Vector, sides: Indices, nus: Vector
) -> DualProblem:
    """Problems end to end. `sides` has the start of either class of each, and then the end."""
    lengths, totals = np.diff(sides), np.add.reduceat(weights, sides[:-1])
    shares = (nus * (totals[::2] + totals[1::2]) / 2).repeat(2)
    # Each side is poured in its own unit, a power of two, so that a heavy one drowns no other.
    units = np.ldexp(1.0, np.frexp(totals / lengths)[1]).repeat(lengths)
    room = weights / units
    before = room.cumsum() - room
    before -= before[sides[:-1]].repeat(lengths)
    left = shares.repeat(lengths) / units - before
    # A multiplier that only rounding keeps off its bound would count as free, and set the margin.
    start = signs * units * np.where(left < 1e-11, 0.0, np.where(left > room - 1e-11, room, left))
    problems = c_svc_problem(rows, signs, weights)
    return problems._replace(linear=np.zeros(len(rows)), start=start, is_warm=False)


def svr_problem(rows: Indices, y: Vector, costs: Vector, epsilon: float) -> DualProblem:
    """Each row has two variables: one that pulls the function up, then one that pulls it down."""
    zeros = np.zeros(len(rows))
    linear = np.concatenate([y - epsilon, y + epsilon])
    low, high = np.concatenate([zeros, -costs]), np.concatenate([costs, zeros])
    return DualProblem(np.concatenate([rows, rows]), linear, low, high)


def nu_svr_problem(rows: Indices, y: Vector, costs: Vector, nu: float) -> DualProblem:
    start = _fill(costs, nu * costs.sum() / 2)
    return svr_problem(rows, y, costs, 0.0)._replace(
        start=np.concatenate([start, -start]), split=len(rows), is_warm=False
    )


def one_class_problem(rows: Indices, weights: Vector, nu: float) -> DualProblem:
    zeros = np.zeros(len(rows))
    return DualProblem(
        rows, zeros, zeros, weights, _fill(weights, nu * weights.sum()), is_warm=False
    )


def _fill(capacities: Vector, amount: float) -> Vector:
    """Pour `amount` into the first of the `capacities`."""
    return np.clip(amount - (capacities.cumsum() - capacities), 0, capacities)
