"""A LIBSVM model as one of svmith's estimators."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

import svmith
from svmith.estimators.base import adopt_model
from svmith.formats.libsvm.model import ESTIMATOR_NAMES, read_model
from svmith.training.model import DecisionRule


def from_libsvm(path: str | os.PathLike[str], n_features: int | None = None) -> Any:
    """Read a LIBSVM model file as a fitted estimator that predicts the same labels.

    Parameters
    ----------
    path : path-like
        A model that ``svm-train`` or any program built on LIBSVM wrote.
    n_features : int, optional
        The number of columns of the rows to predict. The file does not record it, so the default
        is its highest index. Index 1 is the first column, unless the file uses index 0.

    Returns
    -------
    SVC, NuSVC, SVR, NuSVR or OneClassSVM
        `classes_` is sorted, as always. Training parameters such as `C` are not in the file, and
        keep their defaults.

    Raises
    ------
    ValueError
        If the file is damaged, is not a LIBSVM model, or knows only one class.
    OSError
        If it cannot be opened.
    """
    svm_type, model, *_ = read_model(path)
    if len(model.classes) == 1:
        raise ValueError(
            f"'{path}' knows only the class {model.classes[0]}, and predicts it for every row. "
            "Train it on at least two classes."
        )
    centers = model.expansion.centers
    is_precomputed = model.expansion.kernel.is_precomputed
    centers = centers - 1 if is_precomputed else centers[:, int(centers.indices.all()) :]
    needed = max(1, centers.max(initial=0) + 1 if is_precomputed else centers.shape[1])
    width = needed if n_features is None else n_features
    if width < needed:
        raise ValueError(f"n_features={width} is too few: '{path}' uses {needed} columns.")
    if not is_precomputed:
        centers.resize(centers.shape[0], width)
        centers = centers.toarray() if 2 * centers.nnz >= centers.shape[0] * width else centers
    model = model.with_expansion(centers=centers)
    if len(model.classes):
        order = np.argsort(model.classes)
        model = replace(model.reordered(order), rule=DecisionRule(tie_order=np.argsort(order)))
    return adopt_model(getattr(svmith, ESTIMATOR_NAMES[svm_type])(), model, width)
