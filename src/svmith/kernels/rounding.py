"""The bound that decides where float32 suffices.

A sum of `weight[j] * K(i, j)` from float32 tiles is off by less than
`unit[i] * norm(weight * size)`. Rounding errors are independent, so they add in quadrature, and
`unit` is several standard deviations of one term's error. Equal rows round alike, which `size`
allows for.
"""

import math

import numpy as np

from svmith.kernels.kernel import POLY, RBF, Formula, Kernel, Vector
from svmith.runtime import inner

SPAN = 64  # the tiles sum a dot product in spans of so many columns, which keeps its error small
_EPSILON = 2.0**-24
_FLOOR = 24.0  # roundings' worth of error from exp2 and from the running sum
SMALLEST_UNIT = _EPSILON * _FLOOR


def magnitudes(kernel: Kernel, norms: Vector) -> Vector:
    """Numbers with |K(i, j)| <= magnitude[i] * magnitude[j], from the squared norms."""
    if kernel.name == "poly":
        with np.errstate(over="ignore"):
            return (norms + abs(kernel.coef0)) ** (kernel.degree / 2)
    return np.ones_like(norms) if kernel.name in ("rbf", "sigmoid") else np.sqrt(norms)


@inner
def unit(formula: Formula, n_dense: int, n_stored: int, norm: float) -> float:
    """A row's share of the bound, when the sum is taken at that row."""
    growth = np.sqrt(min(n_dense, 2 * SPAN) + n_dense // SPAN + n_stored + 2.0)
    if formula.kind == RBF:  # only centers near the row count, and they have about its norm
        return _EPSILON * (_FLOOR + growth * norm)
    root = np.sqrt(norm + abs(formula.coef0))
    if formula.kind == POLY:
        return _EPSILON * (_FLOOR + formula.degree * growth) * root ** float(formula.degree)
    return _EPSILON * (_FLOOR + growth * root)


def sizes(kernel: Kernel, norms: Vector) -> Vector:
    """Each row's share of the bound, when it is a term of the sum."""
    ordered = np.sort(norms)
    sample = ordered[:: len(norms) // 256 + 1]
    copies = ordered.searchsorted(sample, "right") - ordered.searchsorted(sample)
    alike = math.sqrt(copies.sum() / max(1, len(sample)))
    if kernel.name == "sigmoid":
        return alike * np.sqrt(np.maximum(1, norms + abs(kernel.coef0)))
    return alike * magnitudes(kernel, norms)
