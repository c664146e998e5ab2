"""Which input columns float32 is too coarse for.

float32 moves a value x by up to |x| / 2^24. That matters where the values lie close together and
far from 0, as Unix times do. The move is followed through the preprocessing, and compared with the
distance over which the kernel changes.
"""

import numpy as np
from scipy import sparse

from svmith.kernels import KernelExpansion, Vector
from svmith.preprocessing.encoders.numbers import Numbers
from svmith.preprocessing.piecewise import PiecewiseLinear
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.preprocessing.scaling import Scaling, column_ranges

_ROUNDING = 2.0**-24
_HARMLESS = 1e-4  # of that distance; about this share of the rows may then change their label


def float64_columns(expansion: KernelExpansion, plan: Preprocessor | None) -> set[int]:
    """Return the positions of the input columns that need float64."""
    kernel = expansion.kernel
    if kernel.is_precomputed:
        return set()
    centers = expansion.centers
    low = high = np.zeros(centers.shape[1])
    if centers.shape[0]:
        low, high = column_ranges(
            sparse.csr_matrix(centers) if sparse.issparse(centers) else centers
        )
    moves = _ROUNDING * np.abs(low / 2 + high / 2)
    if plan is not None:
        typical = _typical_rows(plan)
        moved = plan.apply_steps(typical * (1 + _ROUNDING))
        moved -= plan.apply_steps(typical * (1 - _ROUNDING))
        moves = np.maximum(moves, np.abs(moved).max(axis=0) / 2)
    if kernel.is_shift_invariant:
        outputs = np.flatnonzero(moves * kernel.scale > _HARMLESS)
    else:
        outputs = np.flatnonzero(moves > _HARMLESS * np.where(high > low, (high - low) / 4, 1.0))
    return set((outputs if plan is None else plan.sources[outputs]).tolist())


def _typical_rows(plan: Preprocessor) -> Vector:
    """Encoded rows from the middle of the data: the imputed values, and the steps' centers."""
    fills = [x.fill if isinstance(x, Numbers) else np.zeros(len(x.sources)) for x in plan.encoders]
    rows = [np.concatenate(fills)]
    for step in plan.steps:
        rows.append(step.offset if isinstance(step, Scaling) else rows[0].copy())
        if isinstance(step, PiecewiseLinear):
            rows[-1][step.columns] = np.median(step.knots, axis=1)
    return np.array(rows)
