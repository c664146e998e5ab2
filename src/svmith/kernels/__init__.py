"""Kernel blocks and weighted kernel sums over dense, sparse or precomputed rows."""

from svmith.kernels.expansion import KernelExpansion, kernel_matrix
from svmith.kernels.kernel import Indices, Kernel, Matrix, Vector

__all__ = ["Indices", "Kernel", "KernelExpansion", "Matrix", "Vector", "kernel_matrix"]
