"""The error bound that decides where float32 suffices.

A sum of `weight[j] * K(i, j)` from float32 tiles is off by less than
`unit[i] * norm(weight * size)`. Rounding errors are independent, so they add in quadrature, and
`unit` is several standard deviations of one term's error. Equal rows round alike, which `size`
allows for. Each kernel's own part of the bound is in its definition.

The rounding of row i itself is the same in every term. It matters where the weights have one sign,
as in a one-class SVM, so the bound is at least `unit[i] * SHARED * abs(sum)`.
"""

import math

import numpy as np

from svmith.kernels.definitions import BASE_ERROR
from svmith.kernels.kernel import Kernel, Vector

SPAN = 64  # the tiles sum the columns in spans of this many, which keeps the error small
EPSILON = 2.0**-24
SHARED = 0.1
SMALLEST_UNIT = EPSILON * BASE_ERROR


@np.errstate(over="ignore")
def magnitudes(kernel: Kernel, norms: Vector) -> Vector:
    """Numbers with |K(i, j)| <= magnitude[i] * magnitude[j], from the encoded rows' norms."""
    return kernel.definition.magnitude(norms, kernel)


@np.errstate(over="ignore")
def sizes(kernel: Kernel, norms: Vector) -> Vector:
    """Each row's factor in the bound, when it is a term of the sum."""
    ordered = np.sort(norms)
    sample = ordered[:: len(norms) // 256 + 1]
    copies = ordered.searchsorted(sample, "right") - ordered.searchsorted(sample)
    mean_copies = copies.sum() / max(1, len(sample))
    size = kernel.definition.error_size or kernel.definition.magnitude
    return math.sqrt(mean_copies) * size(norms, kernel)
