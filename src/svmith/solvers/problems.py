"""The general dual, and the five formulations as cases of it."""

from typing import NamedTuple

import numpy as np

from svmith.kernels import Indices, Vector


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


class DualSolution(NamedTuple):
    coef: Vector
    gradient: Vector  # linear - K @ coef
    levels: Vector  # the gradient at which each group is in balance; with one, the intercept
    n_iter: int
    violation: float
    stop: str  # "tol", or why it was not reached: "max_iter", "max_time" or "conditioning"
    direction: Vector | None = None  # w, for a linear kernel on up to a few thousand columns


def c_svc_problem(rows: Indices, signs: Vector, costs: Vector) -> DualProblem:
    """`costs` is C times each row's weight."""
    upper = signs * costs
    return DualProblem(rows, signs, np.minimum(upper, 0), np.maximum(upper, 0))


def nu_svc_problem(rows: Indices, signs: Vector, weights: Vector, nu: float) -> DualProblem:
    """The rows of either class must lie together."""
    split, share = int(np.argmax(signs != signs[0])), nu * weights.sum() / 2
    start = signs * np.concatenate([_fill(part, share) for part in np.split(weights, [split])])
    problem = c_svc_problem(rows, signs, weights)
    return problem._replace(linear=np.zeros(len(rows)), start=start, split=split)


def svr_problem(rows: Indices, y: Vector, costs: Vector, epsilon: float) -> DualProblem:
    """Each row has two variables: one that pulls the function up, then one that pulls it down."""
    zeros = np.zeros(len(rows))
    linear = np.concatenate([y - epsilon, y + epsilon])
    low, high = np.concatenate([zeros, -costs]), np.concatenate([costs, zeros])
    return DualProblem(np.concatenate([rows, rows]), linear, low, high)


def nu_svr_problem(rows: Indices, y: Vector, costs: Vector, nu: float) -> DualProblem:
    start = _fill(costs, nu * costs.sum() / 2)
    return svr_problem(rows, y, costs, 0.0)._replace(
        start=np.concatenate([start, -start]), split=len(rows)
    )


def one_class_problem(rows: Indices, weights: Vector, nu: float) -> DualProblem:
    zeros = np.zeros(len(rows))
    return DualProblem(rows, zeros, zeros, weights, _fill(weights, nu * weights.sum()))


def _fill(capacities: Vector, amount: float) -> Vector:
    """Pour `amount` into the first of the `capacities`."""
    return np.clip(amount - (capacities.cumsum() - capacities), 0, capacities)
