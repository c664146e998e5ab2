"""What must hold of a loaded model. Compiled code trusts shapes and indices, so a file may not."""

import math
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from svmith.estimators.base import BaseSVM
from svmith.estimators.pnn import PNNClassifier
from svmith.kernels.expansion import KernelExpansion
from svmith.kernels.kernel import KERNEL_NAMES, Kernel
from svmith.preprocessing.invariants import require, require_numbers, require_positions
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.training.model import KernelModel, PositiveTarget
from svmith.tuning.auto.intervals import Intervals

_WIDEST = 1 << 31


def check_sparse(data: Any, indices: Any, indptr: Any, shape: Any, *, by_rows: bool) -> None:
    """Require canonical compressed rows or columns, before SciPy's own loops see them."""
    major, minor = shape if by_rows else shape[::-1]
    require(0 <= minor <= _WIDEST and data.dtype.kind in "biuf", "a sparse matrix is too wide")
    require_positions(indices, minor, "an index of a sparse matrix")
    require_positions(indptr, len(indices) + 1, "a pointer of a sparse matrix")
    lengths = np.diff(indptr)
    whole = len(lengths) == major and indptr[0] == 0 and data.shape == (indptr[-1],)
    require(whole and indices.shape == data.shape and (lengths >= 0).all(), "bad sparse pointers")
    falls = np.flatnonzero(np.diff(indices) <= 0) + 1
    require(np.isin(falls, indptr).all(), "a sparse matrix has unsorted or repeated entries")


def check_record(record: Any) -> None:
    if isinstance(record, Kernel):
        require(record.name in KERNEL_NAMES, f"the kernel {record.name!r} is unknown")
        numbers = record.gamma, record.degree, record.coef0
        valid = all(map(math.isfinite, numbers)) and record.gamma >= 0
        require(valid and 0 <= record.degree < _WIDEST, "a kernel parameter is out of range")
    elif isinstance(record, KernelExpansion):
        _check_expansion(record)
    elif isinstance(record, KernelModel):
        _check_model(record)
    elif isinstance(record, Preprocessor):
        record.check()


def _check_expansion(expansion: KernelExpansion) -> None:
    require(isinstance(expansion.kernel, Kernel), "the kernel is missing")
    require_numbers(expansion.weights, (expansion.centers.shape[0], None), "the weights")
    n_outputs = expansion.weights.shape[1]
    require(n_outputs, "it has no decision function")
    require_numbers(np.ravel(expansion.intercept), (n_outputs,), "the intercept")
    if expansion.kernel.is_precomputed:
        require_positions(expansion.centers, _WIDEST, "a support vector's number")
        return
    require_numbers(expansion.centers, (None, None), "the support vectors")
    require(getattr(expansion.centers, "format", "csr") == "csr", "the centers are not in rows")
    if expansion.coef is not None:
        require_numbers(expansion.coef, (n_outputs, expansion.centers.shape[1]), "the coefficients")


def _check_model(model: KernelModel) -> None:
    """Require as many functions, sigmoids and costs as the classes call for."""
    require(isinstance(model.expansion, KernelExpansion), "the support vectors are missing")
    require(model.classes.ndim == 1, "the classes are not a list")
    n_centers, n_functions = model.expansion.weights.shape
    n_classes = len(model.classes)
    expected = {
        "pairs": math.comb(n_classes, 2),
        "scores": 1 if n_classes == 2 else n_classes,
        "votes": n_classes,
        "regression": int(n_classes == 0),
        "one_class": int(n_classes == 0),
    }
    require(model.kind in expected, f"the kind of model {model.kind!r} is unknown")
    require(n_functions == expected[model.kind], "the number of classes does not fit the rest")
    rule = model.rule
    if model.calibration is not None or rule.by_probability:
        require(model.calibration is not None and n_classes, "the calibration is missing")
        for numbers in model.calibration or ():
            require_numbers(numbers, (n_functions,), "the calibration")
    if rule.costs is not None:
        require_numbers(rule.costs, (n_classes,), "the costs")
        require((rule.costs > 0).all(), "a cost is not positive")
    if rule.tie_order is not None:
        require(sorted(rule.tie_order) == list(range(n_classes)), "bad order of voting")
    if model.target is not None:
        valid = isinstance(model.target, PositiveTarget) and all(map(math.isfinite, model.target))
        require(valid, "the transform of the target is not finite")
    if model.support is not None:
        require(model.support.shape == (n_centers,), "the support vectors are miscounted")


def check_estimator(model: Any) -> None:
    """Require that an estimator's parts, each sound alone, agree on columns and classes."""
    parts = list(vars(model).values())
    width: Any = getattr(model, "n_features_in_", None)
    require(isinstance(width, int) and width > 0, "the number of columns is missing")
    for plan in (part for part in parts if isinstance(part, Preprocessor)):
        require(plan.n_inputs == model.n_features_in_, "its columns are miscounted")
        width = len(plan.sources)
    for part in parts:
        if isinstance(part, KernelModel):
            _check_width(part.expansion, width)
        elif isinstance(part, KernelExpansion):
            _check_width(part, width)
        elif isinstance(part, Intervals):
            part.check(width)
        elif hasattr(part, "n_features_in_"):
            require(part.n_features_in_ == width, "its parts disagree on the number of columns")
    if getattr(model, "background_", None) is not None:
        require_numbers(model.background_, (None, width), "the background rows")
    if isinstance(model, BaseSVM):
        _check_kind(model)
    elif isinstance(model, PNNClassifier):
        n_functions = model._expansion.weights.shape[1]
        require(model.classes_.shape == (n_functions,), "its classes are miscounted")


def _check_width(expansion: KernelExpansion, width: int) -> None:
    if expansion.kernel.is_precomputed:
        require_positions(expansion.centers, width, "a support vector's number")
    else:
        require(expansion.centers.shape[1] == width, "the support vectors have the wrong width")


def _check_kind(estimator: Any) -> None:
    model = estimator._model
    require(isinstance(model, KernelModel), "the support vectors are missing")
    _check_model(model)  # a migration may have made it
    classes = estimator.classes_ if is_classifier(estimator) else ()
    require(np.array_equal(classes, model.classes), "its list of classes does not fit the rest")
