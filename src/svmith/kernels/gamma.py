"""The values of gamma that have names.

"scale" follows the spread of the data: the number of columns times the mean of |entry - mean|**p,
where p is 1 for the Manhattan distance and 2 otherwise. Two rows are then one to two spreads
apart, in that distance or the squared Euclidean one. "auto" takes the mean to be 1.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from svmith.kernels.definitions import POWERS, PRECOMPUTED
from svmith.kernels.kernel import Kernel, Matrix, Vector, overflow_error


def resolve_kernel(
    name: Any,
    gamma: Any,
    degree: int,
    coef0: float,
    X: Matrix,
    weights: Vector | None = None,
    measure: Callable[[int], float] | None = None,
) -> Kernel:
    """An estimator's kernel arguments, with a number for gamma. A function counts as precomputed.

    For rows that lie elsewhere, `measure(power)` gives their `entry_spread`, and X their width.
    """
    kernel = Kernel(PRECOMPUTED.name if callable(name) else name, 0.0)
    if "gamma" not in kernel.parameters:
        return kernel
    if isinstance(gamma, str):
        power = POWERS[kernel.definition.reduction]
        if gamma == "auto":
            spread = 1.0
        elif measure:
            spread = measure(power)
        else:
            spread = entry_spread(X, np.ones(X.shape[0]) if weights is None else weights, power)
        if not math.isfinite(spread):
            raise overflow_error(kernel)
        gamma = kernel.definition.default_gamma(X.shape[1] * spread) if spread > 1e-300 else 1.0
        # Rounded, so that dense and sparse input, which sum in other orders, get one gamma.
        gamma = f"{gamma:.11e}"
    return Kernel(name, float(gamma), int(degree), float(coef0))


@np.errstate(over="ignore", invalid="ignore")
def entry_spread(X: Matrix, weights: Vector, power: int, mean: float | None = None) -> float:
    """The mean of |entry - mean|**power, for a power of 1 or 2, with rows counted by weight."""
    shares = weights / (weights.sum() * X.shape[1])
    if sparse.issparse(X):
        lengths = np.diff(X.indptr)
        each = np.repeat(shares, lengths)
        if mean is None:
            mean = (each * X.data).sum()
        zeros = (shares * (X.shape[1] - lengths)).sum()
        spread = (each * np.abs(X.data - mean) ** power).sum() + zeros * np.abs(mean) ** power
    else:
        step = 2**16 // X.shape[1] + 1
        spans = [slice(first, first + step) for first in range(0, len(X), step)]
        if mean is None:
            mean = sum(np.einsum("i,ij->", shares[span], X[span]) for span in spans)
        spread = 0.0
        for span in spans:
            part = X[span] - mean
            sums = np.einsum("ij,ij->i", part, part) if power == 2 else np.abs(part).sum(axis=1)
            spread += (sums * shares[span]).sum()
    # Constant entries leave only the rounding of their mean.
    return 0.0 if spread < np.abs(1e-14 * mean) ** power else float(spread)
