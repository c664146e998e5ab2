"""L-BFGS from a given estimate of the inverse Hessian, which SciPy's cannot take."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from svmith.kernels import Vector
from svmith.runtime.compiler import clock
from svmith.runtime.deadline import Deadline

_MEMORY = 10
_SUFFICIENT_DECREASE = 1e-4


class Descent(NamedTuple):
    point: Vector
    value: float
    gain: float  # the share of the first value that was shed


def descend(
    objective: Callable[[Vector], tuple[float, Vector]],
    precondition: Callable[[Vector], Vector],
    point: Vector,
    *,
    tol: float,
    max_evaluations: int,
    deadline: Deadline,
) -> Descent:
    """Lower a non-negative objective until two steps running each gain under `tol` of it."""
    began = clock()
    value, gradient = objective(point)
    first, duration, newton = value, clock() - began, precondition(gradient)
    history: deque[tuple[Vector, Vector, Vector, float]] = deque(maxlen=_MEMORY)
    direction, length, idle = -newton, 1.0, 0
    for _ in range(max_evaluations):
        slope = float(gradient @ direction)
        if not -slope > 1e-12 * value or deadline(value) or deadline.remaining < duration:
            break
        step = length * direction
        new_value, new_gradient = objective(point + step)
        if not new_value <= value + _SUFFICIENT_DECREASE * length * slope:
            if -length * slope < 1e-7 * value:  # below the noise of float32 kernels
                break
            parabola = -length * slope / (2 * (new_value - value - length * slope))
            length *= parabola if parabola > 0.05 else 0.05
            continue
        change, new_newton = new_gradient - gradient, precondition(new_gradient)
        if (curvature := float(step @ change)) > 0:
            history.append((step, change, new_newton - newton, curvature))
        idle = idle + 1 if value - new_value < tol * value else 0
        point, value, gradient, newton = point + step, new_value, new_gradient, new_newton
        if idle == 2:
            break
        direction, length = _direction(newton, gradient, history), 1.0
    return Descent(point, value, 1 - value / first if first > 0 else 0.0)


def _direction(
    newton: Vector, gradient: Vector, history: deque[tuple[Vector, Vector, Vector, float]]
) -> Vector:
    """The two-loop recursion. The preconditioner is linear, so its past results serve again."""
    plain, direction, shares = -gradient, -newton, []
    for step, change, newton_change, curvature in reversed(history):
        shares.append(step @ plain / curvature)
        plain -= shares[-1] * change
        direction -= shares[-1] * newton_change
    if history:
        _, change, newton_change, curvature = history[-1]
        direction *= curvature / (change @ newton_change)
    for (step, change, _, curvature), share in zip(history, reversed(shares), strict=True):
        direction += (share - change @ direction / curvature) * step
    return direction
