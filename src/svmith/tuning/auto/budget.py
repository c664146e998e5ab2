"""Seconds to spend: by the clock under `max_time`, and otherwise by a count of operations."""

from svmith.runtime.deadline import Deadline

# Nominal seconds on two cores. They set the scale of the default's effort, and need not be exact.
_PER_PAIR, _PER_STEP, _PER_VALUE = 1e-4, 4e-7, 1.5e-11


class Budget:
    """What is left for a step. Spending by a part counts against the whole."""

    def __init__(self, seconds: float, *, timed: bool, whole: Budget | None = None) -> None:
        self.timed = timed
        self.deadline = Deadline(seconds if timed else None)
        self._left = seconds
        self._whole = whole

    @property
    def remaining(self) -> float:
        return max(0.0, self.deadline.remaining if self.timed else self._left)

    def part(self, share: float) -> Budget:
        return Budget(share * self.remaining, timed=self.timed, whole=self)

    def charge(self, nominal: float) -> None:
        self._left -= nominal
        if self._whole:
            self._whole.charge(nominal)


def fit_cost(n_rows: int, n_classes: int, n_support: float, n_iter: float, width: float) -> float:
    """The nominal seconds of an exact fit that took `n_iter` steps over all pairs of classes.

    `width` is the cost of one kernel value.
    """
    k = max(n_classes, 2)
    columns = n_support * (k - 1) + n_iter / 2  # of the kernel, each over the rows of one pair
    values = columns * 2 * n_rows / k
    return _PER_PAIR * k * (k - 1) / 2 + _PER_STEP * n_iter + _PER_VALUE * width * values
