"""T: how much of the heavy class's penalty can balance on the light class's centroid.

The light class is the one with the smaller total penalty. The SVM is constant if T reaches that
total. `null.program` states T as a linear program.
"""

import numpy as np

from svmith.analysis.inputs import Array
from svmith.analysis.null.program import BalanceProgram, Offsets, solve_by_simplex
from svmith.kernels import Matrix
from svmith.runtime.deadline import Deadline

NULL_RATIO = 1 - 1e-7


class ExplicitBalance:
    """T, given explicit features."""

    def __init__(self, features: Matrix, heavy: Array, light: Array, penalties: Array) -> None:
        self.offsets = Offsets(features[heavy], features[light], penalties[light])
        self.penalties = penalties[heavy]
        self.total = penalties[light].sum()
        self.hard = np.isinf(self.penalties)
        # No row needs more than the light total to balance it, so the cap keeps the verdict.
        self.program = BalanceProgram(
            self.offsets, np.where(self.hard, 2 * self.total, self.penalties)
        )

    def is_null(
        self, max_steps: int | None = None, deadline: Deadline | None = None
    ) -> bool | None:
        return self.program.reaches(NULL_RATIO * self.total, max_steps, deadline)

    def value(self) -> float:
        if self.hard.all():
            return np.inf if self.is_null() else 0.0
        if self.hard.any():
            return solve_by_simplex(self.offsets, self.penalties)[0]
        return self.program.value()

    def weights(self) -> Array:
        return self.program.weights

    def better_model(self, light_rows: Matrix) -> tuple[Array, float]:
        """w and b that beat w = 0, taking the light class as positive."""
        direction = self.program.direction
        along = self.offsets.project(direction)
        if self.hard.any():  # stretch until no row of infinite penalty has any loss
            stretch = max(1.0, (1 + 1e-9) / along[self.hard].min())
            direction, along = stretch * direction, stretch * along
        soft = ~self.hard
        gain = self.total - self.penalties[soft] @ np.maximum(0.0, 1 - along[soft])
        v = direction / self.offsets.scale
        height = 1 + v @ self.offsets.centroid
        step = min(gain / (v @ v), 2 / max(1.0, (height - light_rows @ v).max()))
        return -step * v, float(step * height - 1)


class PointwiseBalance:
    """T for a strictly positive definite kernel, where only coinciding rows can cancel."""

    def __init__(self, points: Array, heavy: Array, light: Array, penalties: Array) -> None:
        """`points` gives equal rows, and no others, the same number."""
        self.total = penalties[light].sum()
        self.points = points[heavy]
        self.capped = np.minimum(penalties[heavy], 2 * self.total)
        self.needed = np.bincount(points[light], penalties[light], len(points))
        offered = np.bincount(self.points, penalties[heavy], len(points))
        ratios = offered[points[light]] / self.needed[points[light]]
        self.ratio = float(ratios.min())
        self.row = light[ratios.argmin()]

    def is_null(self, max_steps: int | None = None, deadline: Deadline | None = None) -> bool:
        return self.ratio >= NULL_RATIO

    def value(self) -> float:
        return self.ratio * self.total

    def weights(self) -> Array:
        share = self.capped / np.bincount(self.points, self.capped)[self.points]
        return min(self.ratio, 1.0) * self.needed[self.points] * share
