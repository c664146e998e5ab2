"""Fitted scikit-learn SVMs as svmith's."""

import copy
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import svmith
from svmith.estimators.base import adopt_model, sparse_like
from svmith.kernels import Kernel, KernelExpansion
from svmith.training.linear import linear_expansion
from svmith.training.model import Calibration, KernelModel, Kind
from svmith.training.pairs import from_dual_coef

_KINDS: dict[str, Kind] = {
    "SVC": "pairs",
    "NuSVC": "pairs",
    "OneClassSVM": "one_class",
    "SVR": "regression",
    "NuSVR": "regression",
}
_LINEAR_KINDS: dict[str, Kind] = {"LinearSVC": "scores", "LinearSVR": "regression"}
_KEPT = ("n_iter_", "fit_status_", "shape_fit_", "class_weight_", "feature_names_in_")


def from_sklearn(model: Any) -> Any:
    """Convert a fitted scikit-learn SVM, for faster prediction without training again.

    The result has the same parameters, attributes and labels. As in scikit-learn, a classifier's
    `predict` is the vote of its pairs even with ``probability=True``.

    Parameters
    ----------
    model : estimator
        A fitted estimator of `sklearn.svm`, a `Pipeline` that ends in one, or a search whose
        ``best_estimator_`` is either.

    Returns
    -------
    estimator
        svmith's class of the same name, or a pipeline of the same earlier steps that ends in it.

    Raises
    ------
    ValueError
        If the model is of another kind, is not fitted, or has a callable kernel.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from_sklearn(SVC().fit([[0], [1]], ["no", "yes"])).predict([[0.9]]).tolist()
    ['yes']
    """
    if hasattr(model, "best_estimator_"):
        return from_sklearn(model.best_estimator_)
    if isinstance(model, Pipeline):
        *steps, (name, last) = model.steps
        pipeline = copy.copy(model)
        pipeline.steps = [*steps, (name, from_sklearn(last))]
        return pipeline
    kinds = _KINDS | _LINEAR_KINDS
    if isinstance(model, tuple(getattr(svmith, name) for name in kinds)):
        return model
    kind = next((kind for kind in kinds if isinstance(model, getattr(svm, kind))), None)
    if kind is None:
        raise ValueError(
            f"from_sklearn cannot convert a {type(model).__name__}. Give a fitted estimator of "
            "sklearn.svm, or a pipeline or search that ends in one."
        )
    check_is_fitted(model, msg="This %(name)s is not fitted yet. Call fit before converting it.")
    if callable(getattr(model, "kernel", None)):
        raise ValueError(
            "A model with a callable kernel cannot be converted, because scikit-learn does not "
            f"give out its support vectors. Fit svmith.{kind} with that kernel instead."
        )
    record = _linear_model(kind, model) if kind in _LINEAR_KINDS else _model(kind, model)
    converted = adopt_model(getattr(svmith, kind)(), record, model.n_features_in_)
    parameters = model.get_params().keys() & converted.get_params().keys() - {"probability"}
    for name in (*sorted(parameters), *_KEPT):
        if hasattr(model, name):
            setattr(converted, name, copy.deepcopy(getattr(model, name)))
    return converted


def _linear_model(kind: str, model: Any) -> KernelModel:
    coef = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    coef = np.array(coef, np.float64, order="F", ndmin=2)
    expansion = linear_expansion(coef, np.zeros(len(coef)) + model.intercept_)
    return KernelModel(_LINEAR_KINDS[kind], expansion, np.array(getattr(model, "classes_", ())))


def _model(kind: str, model: Any) -> KernelModel:
    if Kernel(model.kernel).is_precomputed:
        centers = model.support_.astype(np.intp)
    elif sparse.issparse(model.support_vectors_):
        centers = sparse_like(model.support_vectors_, model.support_vectors_.sorted_indices())
    else:
        centers = np.array(model.support_vectors_, np.float64, order="C")
    # No public attribute holds the number that gamma="scale" stood for.
    gamma = model._gamma if isinstance(model.gamma, str) else model.gamma
    kernel = Kernel(model.kernel, float(gamma), int(model.degree), float(model.coef0))
    coef = model.dual_coef_.toarray() if sparse.issparse(model.dual_coef_) else model.dual_coef_
    classes = np.array(getattr(model, "classes_", ()))
    if len(classes) and not len(classes) == len(model.n_support_) == len(coef) + 1:
        raise ValueError(
            f"The model lists {len(classes)} classes but was trained on {len(coef) + 1}, because "
            "some had no weight, so its labels are unreliable. Fit it again without their rows."
        )
    weights = from_dual_coef(np.array(coef, np.float64), model.n_support_[: len(classes)])
    expansion = KernelExpansion(kernel, centers, weights, np.array(model.intercept_, np.float64))
    calibration = None
    if hasattr(model, "predict_proba"):
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # deprecated in 1.9
            if len(model.probA_):
                calibration = Calibration.of_platt(np.array(model.probA_), np.array(model.probB_))
    return KernelModel(_KINDS[kind], expansion, classes, calibration, support=model.support_.copy())
