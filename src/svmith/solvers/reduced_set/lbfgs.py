"""L-BFGS from a given estimate of the inverse Hessian, which SciPy's cannot take.

See Liu and Nocedal (1989), "On the limited memory BFGS method for large scale optimization". The
line search backtracks until Armijo's condition holds.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from svmith.kernels import Vector
from svmith.runtime.compiler import clock
from svmith.runtime.deadline import Deadline

_MEMORY = 10
_SUFFICIENT_DECREASE = 1e-4
_SHORTEST_BACKTRACK = 0.05


class Minimum(NamedTuple):
    """The best point that was found."""

    point: Vector
    value: float
    gain: float  # by which share the value fell


class _Update(NamedTuple):
    """A past step, with the change that it made in the plain and the preconditioned gradient."""

    step: Vector
    change: Vector
    preconditioned_change: Vector
    curvature: float


def minimize_lbfgs(
    objective: Callable[[Vector], tuple[float, Vector]],
    precondition: Callable[[Vector], Vector],
    point: Vector,
    *,
    tol: float,
    max_evaluations: int,
    deadline: Deadline,
) -> Minimum:
    """Lower a non-negative objective until two steps in a row each gain under `tol` of it."""
    began = clock()
    value, gradient = objective(point)
    duration = clock() - began
    first_value = value
    preconditioned = precondition(gradient)
    history: deque[_Update] = deque(maxlen=_MEMORY)
    direction = -preconditioned
    length = 1.0
    n_small_gains = 0
    for _ in range(max_evaluations):
        slope = float(gradient @ direction)
        if not -slope > 1e-12 * value or deadline(value) or deadline.remaining < duration:
            break
        step = length * direction
        new_value, new_gradient = objective(point + step)
        if not new_value <= value + _SUFFICIENT_DECREASE * length * slope:
            if -length * slope < 1e-7 * value:  # below the noise of float32 kernels
                break
            vertex = -length * slope / (2 * (new_value - value - length * slope))  # of a parabola
            length *= vertex if vertex > _SHORTEST_BACKTRACK else _SHORTEST_BACKTRACK
            continue
        change = new_gradient - gradient
        new_preconditioned = precondition(new_gradient)
        if (curvature := float(step @ change)) > 0:
            history.append(_Update(step, change, new_preconditioned - preconditioned, curvature))
        n_small_gains = n_small_gains + 1 if value - new_value < tol * value else 0
        point = point + step
        value, gradient = new_value, new_gradient
        preconditioned = new_preconditioned
        if n_small_gains == 2:
            break
        direction = _direction(gradient, preconditioned, history)
        length = 1.0
    return Minimum(point, value, 1 - value / first_value if first_value > 0 else 0.0)


def _direction(gradient: Vector, preconditioned: Vector, history: deque[_Update]) -> Vector:
    """The two-loop recursion. The preconditioner is linear, so its past results serve again."""
    plain = -gradient
    direction = -preconditioned
    shares = []
    for update in reversed(history):
        shares.append(update.step @ plain / update.curvature)
        plain -= shares[-1] * update.change
        direction -= shares[-1] * update.preconditioned_change
    if history:
        last = history[-1]
        direction *= last.curvature / (last.change @ last.preconditioned_change)
    for update, share in zip(history, reversed(shares), strict=True):
        direction += (share - update.change @ direction / update.curvature) * update.step
    return direction
