"""Fitted scikit-learn SVMs as svmith's."""

from __future__ import annotations

import copy
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from svmith.estimators.base import sparse_like
from svmith.formats.assembly import ESTIMATORS, assemble
from svmith.formats.parts import Parts, pair_weights
from svmith.kernels import Kernel, KernelExpansion

_RECORD = ("support_", "n_iter_", "fit_status_", "shape_fit_", "class_weight_", "feature_names_in_")


def from_sklearn(model: Any) -> Any:
    """Convert a fitted scikit-learn SVM, for faster prediction without training again.

    The result has the same parameters, attributes and labels. As in scikit-learn, a classifier's
    `predict` is the vote of its pairs even with ``probability=True``.

    Parameters
    ----------
    model : estimator
        A fitted ``SVC``, ``NuSVC``, ``SVR``, ``NuSVR`` or ``OneClassSVM`` of `sklearn.svm`,
        a `Pipeline` that ends in one, or a search whose ``best_estimator_`` is either.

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
    if isinstance(model, tuple(ESTIMATORS.values())):
        return model
    kind = next((kind for kind in ESTIMATORS if isinstance(model, getattr(svm, kind))), None)
    if kind is None:
        raise ValueError(
            f"from_sklearn cannot convert a {type(model).__name__}. Give a fitted SVC, NuSVC, SVR, "
            "NuSVR or OneClassSVM of sklearn.svm, or a pipeline or search that ends in one."
        )
    check_is_fitted(model, msg="This %(name)s is not fitted yet. Call fit before converting it.")
    if callable(model.kernel):
        raise ValueError(
            "A model with a callable kernel cannot be converted, because scikit-learn does not "
            f"give out its support vectors. Fit svmith.{kind} with that kernel instead."
        )
    parts = _parts(kind, model)
    given = model.get_params().keys() & ESTIMATORS[kind]().get_params().keys() - {"probability"}
    state = {name: getattr(model, name) for name in (*given, *_RECORD) if hasattr(model, name)}
    return assemble(parts, model.n_features_in_, **copy.deepcopy(state))


def _parts(kind: str, model: Any) -> Parts:
    if model.kernel == "precomputed":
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
    weights = pair_weights(np.array(coef, np.float64), model.n_support_[: len(classes)])
    expansion = KernelExpansion(kernel, centers, weights, np.array(model.intercept_, np.float64))
    if not hasattr(model, "predict_proba"):
        return Parts(kind, expansion, classes)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # deprecated in 1.9
        return Parts(kind, expansion, classes, np.array(model.probA_), np.array(model.probB_))
