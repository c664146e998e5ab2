"""The kernel functions."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

LINEAR, POLY, RBF, SIGMOID, PRECOMPUTED = range(5)
KERNEL_NAMES = ("linear", "poly", "rbf", "sigmoid", "precomputed")

Vector = NDArray[np.float64]
Indices = NDArray[np.intp]
Matrix = Any  # a float64 NumPy array, or a SciPy sparse matrix in canonical CSR form


class Kernel(NamedTuple):
    """A kernel by its scikit-learn name and parameters."""

    name: str = "rbf"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def scale(self) -> float:
        """The factor on rows that takes gamma out of the formula."""
        if self.name == "rbf":  # K(z, z') = 2 ** (-|z - z'|^2 / 2)
            return math.sqrt(2 * self.gamma * math.log2(math.e))
        return math.sqrt(self.gamma) if self.name in ("poly", "sigmoid") else 1.0


class Formula(NamedTuple):
    """A kernel on scaled rows, as compiled code reads it."""

    kind: int
    degree: int
    coef0: float
    differences: bool  # RBF from explicit differences, for rows too far apart for dot products


def overflow_error(kernel: Kernel) -> ValueError:
    return ValueError(
        f"The {kernel.name} kernel overflows: X holds values too large for it, and the results "
        "are not finite. Scale the columns (for example with StandardScaler)"
        + (", or lower gamma or degree." if kernel.name == "poly" else ".")
    )
