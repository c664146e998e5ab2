"""An earlier model as the initial point of a fit on changed rows.

The solver makes any start feasible and goes on to the optimum, so this affects only the time.
See DeCoste and Wagstaff, "Alpha seeding for support vector machines", KDD 2000.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from svmith.data.sampling import hash_rows, ranks_within
from svmith.kernels import Indices, Matrix
from svmith.training.model import KernelModel
from svmith.training.pairs import group_by_class

_MOSTLY = 0.5


def located(
    model: KernelModel | None, X: Matrix, codes: Indices | None = None
) -> KernelModel | None:
    """Return the model with the numbers that its support vectors have among the rows X.

    They are found by value and class, so rows may be added, dropped or shuffled. One that is gone
    gets a number past the end. If most are gone, the columns were probably scaled anew, and all
    keep their numbers.
    """
    if model is None or model.expansion.kernel.is_precomputed:
        return model
    centers = model.expansion.centers
    if centers.shape[1] != X.shape[1] or not centers.shape[0]:
        return None
    own = None
    if codes is not None:
        numbers, counts, _ = group_by_class(model.expansion.weights, len(model.classes))
        own = np.zeros(centers.shape[0], np.intp)
        own[numbers] = np.arange(len(counts)).repeat(counts)
    support = _match(hash_rows(centers, own), hash_rows(X, codes))
    return replace(model, support=support) if np.mean(support < X.shape[0]) >= _MOSTLY else model


def _match(wanted: NDArray[np.uint64], keys: NDArray[np.uint64]) -> Indices:
    """Pair each wanted key with a copy of its own in `keys`, or else with their count."""
    order = keys.argsort(kind="stable")
    first, last = (keys[order].searchsorted(wanted, side) for side in ("left", "right"))
    places = first + ranks_within(np.unique(wanted, return_inverse=True)[1])
    return np.append(order, len(keys))[np.where(places < last, places, -1)]
