"""All that an exporter needs to know about how a fitted model predicts."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from svmith.estimators.base import BaseSVM
from svmith.estimators.sparse_base import BaseSparseSVC, BaseSparseSVM
from svmith.formats.assembly import parts_of
from svmith.formats.parts import Parts
from svmith.kernels import Indices
from svmith.preprocessing.preprocessor import Plan


class Blueprint(NamedTuple):
    """Preprocessing, functions, and the rule that turns their values into a class.

    The rules are "vote", "margins" (a vote whose ties go by the size of the values),
    "probability", and "scores". With "scores", `parts` has a function for each class, or one
    for two classes, and the probabilities are the softmax of `sharpness` times their values.
    """

    parts: Parts
    n_inputs: int
    names: list[str] | None
    plan: Plan | None
    first_index: int  # of the first column in LIBSVM text
    rule: str = "vote"
    order: Indices | None = None  # in which classes win a tied vote, if not their own
    by_pairs: bool = False  # whether `decision_function` has a column for each pair
    sharpness: float = 1.0
    positive: bool = False  # whether the scores are sums of non-negative votes


def blueprint_of(model: Any) -> Blueprint:
    """Refuse, with the cause, a model that no format can hold."""
    inner = model
    if type(model).__module__.startswith("svmith."):
        check_is_fitted(model, msg="This %(name)s is not fitted yet. Call fit before exporting.")
        if hasattr(model, "best_params_") and not hasattr(model, "best_estimator_"):
            raise ValueError("This search kept no model to export. Fit it with refit=True.")
        inner = getattr(model, "best_estimator_", model)
    if not isinstance(inner, BaseSVM):
        raise ValueError(
            f"A {type(model).__name__} cannot be exported: only svmith's SVMs can. Convert a "
            "scikit-learn SVM with svmith.from_sklearn, or keep the model with svmith.save."
        )
    return _of_svm(inner, model)


def _of_svm(svm: Any, model: Any) -> Blueprint:
    if callable(svm.kernel):
        raise ValueError(
            "A model with a callable kernel cannot be exported, since neither format holds Python "
            "code. Use a built-in kernel, or 'precomputed'."
        )
    names = getattr(model, "feature_names_in_", None)
    inputs = (
        model.n_features_in_,
        None if names is None else list(names),
        getattr(model, "plan_", None),
        getattr(model, "source_", {}).get("habits", {}).get("first_index", 1),
    )
    if isinstance(svm, BaseSparseSVC):
        parts = Parts("SVC", svm._expansion, svm.classes_)
        return Blueprint(parts, *inputs, "scores", sharpness=svm._sharpness, positive=svm._votes)
    parts = Parts("SVR", svm._expansion) if isinstance(svm, BaseSparseSVM) else parts_of(svm)
    if not (k := len(parts.classes)):
        return Blueprint(parts, *inputs)
    order = vars(svm).get("_voting_order")
    rule = "margins" if svm.break_ties and k > 2 else "vote"
    if order is None and len(parts.prob_a):
        rule = "probability"
    order = None if np.array_equal(order, np.arange(k)) else order
    return Blueprint(parts, *inputs, rule, order, svm.decision_function_shape == "ovo")
