"""The inverse of a positive definite matrix, computed while other threads run.

SciPy's Python wrappers of LAPACK hold the GIL, and a call through ctypes does not.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import NDArray


@cache
def _routine(name: str) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(address)


def invert_definite(matrix: NDArray[np.float32]) -> NDArray[np.float32] | None:
    """Return the inverse of a symmetric matrix, or None if it is not positive definite."""
    work = np.array(matrix, np.float32, order="C")
    size = ctypes.byref(ctypes.c_int(len(work)))
    status = ctypes.c_int()
    for name in ("spotrf", "spotri"):
        # LAPACK's lower triangle is the upper one of a matrix in C order.
        _routine(name)(b"L", size, work.ctypes.data, size, ctypes.byref(status))
        if status.value:
            return None
    return np.where(_upper_triangle(len(work)), work, work.T)


def _upper_triangle(size: int) -> NDArray[np.bool_]:
    numbers = np.arange(size, dtype=np.int16)
    return numbers[:, None] <= numbers
