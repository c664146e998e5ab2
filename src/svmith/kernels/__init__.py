"""Kernel blocks and weighted kernel sums over dense, sparse or precomputed rows."""

from svmith.kernels.expansion import KernelExpansion
from svmith.kernels.kernel import Indices, Kernel, Matrix, Vector
from svmith.kernels.matrix import KernelAgainst, kernel_matrix

__all__ = [
    "Indices",
    "Kernel",
    "KernelAgainst",
    "KernelExpansion",
    "Matrix",
    "Vector",
    "kernel_matrix",
]
