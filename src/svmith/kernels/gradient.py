"""The derivative of a weighted sum of kernel values with respect to the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmith.kernels.kernel import Kernel
from svmith.kernels.matrix import KernelAgainst
from svmith.runtime import jit
from svmith.runtime.simd import aligned_empty, lane_count, lanes, load, splat, total, where_greater


def kernel_gradient(
    kernel: Kernel, A: NDArray[Any], B: NDArray[Any], Q: NDArray[Any], K: NDArray[Any] | None = None
) -> NDArray[Any]:
    """The gradient of `sum(Q * K(A, B))` in A, for dense rows and a shift-invariant kernel.

    It is computed in Q's precision. Passing the kernel matrix `K` saves time for some kernels.
    Where two rows tie in a column, the Manhattan distance is given the derivative 0.
    """
    definition = kernel.definition
    if definition.slope is None:
        raise ValueError(f"The {kernel.title} kernel is not a function of a distance.")
    if K is not None and definition.is_exponential:
        slopes = K * Q.dtype.type(definition.slope(0.0))
    else:
        slopes = definition.slope(KernelAgainst(kernel, B, Q.dtype).reduced(A, 1))
    slopes = np.multiply(slopes, Q, out=slopes).astype(Q.dtype, copy=False)
    # A shift keeps large offsets from drowning the differences.
    center = np.sort(B[:: len(B) // 15 + 1], axis=0)
    center = center[len(center) // 2]
    A = (A - center).astype(Q.dtype, order="C")
    B = (B - center).astype(Q.dtype, copy=False)
    if kernel.metric == "euclidean":
        return kernel.scale**2 * (slopes @ B - (slopes @ np.ones(len(B), Q.dtype))[:, None] * A)
    width = lane_count(Q.dtype)
    padded = -(-len(B) // width) * width
    columns = aligned_empty((B.shape[1] + 1) * padded, Q.dtype).reshape(-1, padded)
    columns[:] = 0.0
    columns[:-1, : len(B)] = B.T
    sums = np.empty_like(A)
    _signed_sums(A, columns[:-1], np.ascontiguousarray(slopes), columns[-1], sums)
    return -kernel.scale * sums


@jit(allocates=False)
def _signed_sums(
    A: NDArray[Any],
    columns: NDArray[Any],
    weights: NDArray[Any],
    padded_weights: NDArray[Any],
    out: NDArray[Any],
) -> None:
    """out[i, k] = the sum over j of weights[i, j] * sign(A[i, k] - columns[k, j])."""
    length = len(padded_weights)
    for i in range(len(A)):
        for j in range(weights.shape[1]):
            padded_weights[j] = weights[i, j]
        for k in range(A.shape[1]):
            above = below = splat(out, 0.0)
            for j in range(0, length, lanes(out)):
                z = load(columns, k * length + j)
                weight = load(padded_weights, j)
                above = where_greater(A[i, k], z, above + weight, above)
                below = where_greater(z, A[i, k], below + weight, below)
            out[i, k] = total(above - below)
