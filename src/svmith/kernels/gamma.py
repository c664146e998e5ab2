"""The values of gamma that have names."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from svmith.kernels.kernel import Kernel, Matrix, Vector, overflow_error


def named_gamma(
    name: str, kernel: str, X: Matrix, weights: Vector, measure: Callable[[], float] | None = None
) -> float:
    """What "scale" or "auto" comes to for these weighted rows, or for the variance `measure()`."""
    variance = 1.0
    if name == "scale":
        variance = measure() if measure else entry_variance(X, weights)
    if not math.isfinite(variance):
        raise overflow_error(Kernel(kernel))
    # Rounded, so that dense and sparse input, which sum in other orders, get one gamma.
    return float(f"{1 / (X.shape[1] * variance):.11e}") if variance > 1e-300 else 1.0


def entry_variance(X: Matrix, weights: Vector) -> float:
    """Of all entries, with each row counted by its weight."""
    total = weights.sum() * X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(X):
            lengths = np.diff(X.indptr)
            each = np.repeat(weights / total, lengths)
            mean = (each * X.data).sum()
            zeros = (weights / total * (X.shape[1] - lengths)).sum()
            variance = (each * (X.data - mean) ** 2).sum() + zeros * mean**2
        else:
            step = 2**16 // X.shape[1] + 1
            spans = [slice(first, first + step) for first in range(0, len(X), step)]
            mean, variance = sum(np.einsum("i,ij->", weights[s] / total, X[s]) for s in spans), 0.0
            for span in spans:
                part = X[span] - mean
                variance += (np.einsum("ij,ij->i", part, part) * (weights[span] / total)).sum()
        return 0.0 if variance < (1e-14 * mean) ** 2 else float(variance)
