"""Checks on the arrays of a loaded model. Compiled code trusts shapes and indices."""

from typing import Any

import numpy as np
from scipy import sparse


def require(condition: object, fault: str) -> None:
    """Raise ValueError with the `fault` unless the condition holds."""
    if not condition:
        raise ValueError(fault)


def require_numbers(array: Any, shape: tuple[int | None, ...], what: str) -> None:
    """Require finite float64 of a shape, in which None stands for any length."""
    values = array.data if sparse.issparse(array) else array
    require(type(values) is np.ndarray and values.dtype == np.float64, f"{what} is not float64")
    sides = zip(shape, array.shape, strict=False)
    fits = len(shape) == array.ndim and all(side in (None, found) for side, found in sides)
    require(fits, f"the shape {array.shape} of {what} does not fit the rest")
    require(np.isfinite(values).all(), f"{what} holds NaN or infinity")


def require_positions(array: Any, limit: int, what: str) -> None:
    """Require a vector of integers from 0 to below `limit`."""
    listed = type(array) is np.ndarray and array.ndim == 1 and array.dtype.kind == "i"
    require(listed and ((array >= 0) & (array < limit)).all(), f"{what} is out of range")


def require_sorted_positions(columns: Any, n_columns: int) -> None:
    """Require distinct positions of columns, in ascending order."""
    require_positions(columns, n_columns, "a column's number")
    require((np.diff(columns) > 0).all(), "its columns are out of order")
