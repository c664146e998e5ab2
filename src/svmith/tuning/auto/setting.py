"""What the user fixed, and what the search chooses."""

import math
from typing import Any, NamedTuple

import numpy as np

from svmith.analysis.inputs import LINEAR
from svmith.analysis.pruning import confused_rows, confusion
from svmith.kernels import Indices, Matrix, Vector

_NEIGHBORS = 5


class Wishes(NamedTuple):
    """An Auto estimator's parameters."""

    max_time: float | None
    max_centers: int | None
    scoring: Any
    cv: Any
    kernel: str
    scale: str
    C: float | None
    gamma: float | None
    check: bool
    random_state: int
    n_jobs: int | None
    epsilon: float | None = None
    class_weight: Any = None
    roles: Any = None
    missing: Any = None


class Setting(NamedTuple):
    """One way to fit. The class weights are those that balance the classes, ** `balance`."""

    scale: str
    kernel: str
    C: float
    gamma: float  # 0 for the linear kernel
    epsilon: float = 0.0
    balance: float = 0.0
    denoise: bool = False

    def at(self, C: float) -> Setting:
        return Setting(self.scale, self.kernel, C, *self[3:])


def power_of_two(value: float) -> float:
    """The nearest one. Settings lie on this lattice, so that searches can share their trials."""
    return 2.0 ** round(math.log2(value)) if 1e-300 < value < 1e300 else 1.0


def class_weights(factors: Vector, codes: Indices, weights: Vector, balance: float) -> Vector:
    """The user's `factors` for the classes, times what `balance` asks for on these rows."""
    totals = np.bincount(codes, weights, len(factors))
    shares = np.where(totals > 0, totals * np.count_nonzero(totals) / totals.sum(), 1.0)
    return factors * shares**-balance / ((totals * shares**-balance).sum() / totals.sum())


def trusted_rows(X: Matrix, codes: Indices, n_jobs: int | None) -> Vector:
    """0 for the rows that lie among other classes, and 1 for the rest."""
    return 1.0 - confused_rows(confusion(LINEAR, X, codes, _NEIGHBORS, n_jobs), codes, 0.0)
