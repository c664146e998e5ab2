"""Kernel blocks and weighted kernel sums over dense, sparse or precomputed rows."""

from svmith.kernels.expansion import KernelExpansion
from svmith.kernels.gradient import kernel_gradient
from svmith.kernels.kernel import Indices, Kernel, Matrix, Vector
from svmith.kernels.matrix import KernelAgainst, kernel_matrix
from svmith.kernels.tiles.rows import estimate_cost

__all__ = [
    "Indices",
    "Kernel",
    "KernelAgainst",
    "KernelExpansion",
    "Matrix",
    "Vector",
    "estimate_cost",
    "kernel_gradient",
    "kernel_matrix",
]
