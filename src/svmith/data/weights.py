"""Users' row and class weights as arrays. Infinity passes here; a fit refuses it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def row_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64]:
    """One weight for each row. A weight of 0 or less becomes 0, which leaves the row out."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows. "
            "Pass one weight for each row."
        )
    if np.isnan(weights).any():
        raise ValueError("sample_weight holds NaN. Give every row a finite weight.")
    if not (weights > 0).any():
        raise ValueError("Every sample weight is zero or negative. Give some rows a positive one.")
    return np.maximum(weights, np.zeros(n_rows))


def class_factors(class_weight: Any, classes: Any, totals: NDArray[Any]) -> NDArray[np.float64]:
    """What None, "balanced" or a dict comes to, for classes with these total row weights."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        if np.isinf(totals).any():
            raise ValueError('class_weight="balanced" needs finite sample weights.')
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    given = {} if class_weight is None else class_weight
    if not isinstance(given, Mapping):
        raise ValueError(f'class_weight must be None, "balanced" or a dict, not {class_weight!r}.')
    labels = classes.tolist() if isinstance(classes, np.ndarray) else classes
    if (unknown := set(given) - set(labels)) and set(labels) - set(given):
        raise ValueError(
            f"class_weight names {sorted(unknown, key=str)}, but the classes are {labels}. "
            "Use the labels as they are in y."
        )
    return np.array([given.get(label, 1.0) for label in labels], float)
