"""Seconds to spend: by the clock under `max_time`, and otherwise by a count of operations."""

import numpy as np
from scipy import sparse

from svmith.kernels import Matrix
from svmith.runtime.deadline import Deadline

# Nominal seconds on two cores. They set the scale of the default's effort, and need not be exact.
_PER_PAIR, _PER_STEP, _PER_VALUE = 1e-4, 4e-7, 1.5e-11


class Budget:
    """What is left for a step. Spending by a part counts against the whole."""

    def __init__(self, seconds: float, *, timed: bool, whole: Budget | None = None) -> None:
        self.timed, self.deadline = timed, Deadline(seconds if timed else None)
        self._seconds, self._spent, self._whole = seconds, 0.0, whole

    @property
    def remaining(self) -> float:
        return self.deadline.remaining if self.timed else self._seconds - self._spent

    @property
    def max_time(self) -> float | None:
        """For an estimator that has to end within this budget."""
        return max(self.remaining, 1e-3) if self.timed else None

    @property
    def used(self) -> float:
        """The share that is gone."""
        return min(1.0, 1 - self.remaining / self._seconds) if self._seconds > 0 else 1.0

    def part(self, share: float) -> Budget:
        return Budget(share * self.remaining, timed=self.timed, whole=self)

    def charge(self, nominal: float) -> None:
        self._spent += nominal
        if self._whole:
            self._whole.charge(nominal)


def row_cost(X: Matrix) -> float:
    """The work of one kernel value, in dense columns. It follows the values, not their storage."""
    some = X[:500]
    stored = some.count_nonzero() if sparse.issparse(some) else np.count_nonzero(some)
    return 10 + min(X.shape[1], 20 + 6 * stored / some.shape[0])


def fit_cost(n_rows: int, n_classes: int, n_support: float, n_iter: float, width: float) -> float:
    """The nominal seconds of an exact fit that took `n_iter` steps over all pairs of classes."""
    k = max(n_classes, 2)
    columns = n_support * (k - 1) + n_iter / 2  # of the kernel, each over the rows of one pair
    values = columns * 2 * n_rows / k
    return _PER_PAIR * k * (k - 1) / 2 + _PER_STEP * n_iter + _PER_VALUE * width * values
