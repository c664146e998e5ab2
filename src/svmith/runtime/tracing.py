"""Running a NumPy formula on symbols, to translate it into vector instructions or a graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


class Traced(NDArrayOperatorsMixin):
    """A symbol on which each operator or ufunc calls `emit(ufunc_name, *operands)`.

    The operands are the `value`s of symbols, or plain numbers. `emit` returns the result's value.
    """

    def __init__(self, emit: Callable[..., Any], value: Any) -> None:
        self.emit = emit
        self.value = value

    def __array_ufunc__(self, ufunc: np.ufunc, _: str, *operands: Any) -> Traced:
        values = [each.value if isinstance(each, Traced) else each for each in operands]
        return Traced(self.emit, self.emit(ufunc.__name__, *values))
