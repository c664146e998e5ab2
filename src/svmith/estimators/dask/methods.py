"""A fitted estimator's methods on Dask collections: lazy, and partition by partition."""

import copy
import functools
import math
import os
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from sklearn.base import is_outlier_detector
from sklearn.utils.validation import check_is_fitted

from svmith.data.partitions.lazy import Output, as_collection, is_frame, is_partitioned, map_rows


def by_partition[Method: Callable[..., Any]](method: Method) -> Method:
    """Let a fitted model's method of X answer a Dask collection with one, computing nothing."""

    @functools.wraps(method)
    def dispatch(self: Any, X: Any) -> Any:
        return _map(self, method.__name__, X) if is_partitioned(X) else method(self, X)

    return cast(Method, dispatch)


def _map(model: Any, method: str, given: Any) -> Any:
    check_is_fitted(model)
    X = as_collection(given)
    if isinstance(given, str | os.PathLike) and hasattr(model, "feature_names_in_"):
        X = X[[name for name in model.feature_names_in_ if name in X.columns]]
    if not is_frame(X) and X.shape[1] != getattr(model, "n_features_in_", X.shape[1]):
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(model).__name__} is expecting "
            f"{model.n_features_in_} features as input. Give the columns that it was fitted on."
        )
    output = _output(model, method, list(X.columns if is_frame(X) else range(X.shape[1])))
    # The graph holds a copy, so that a later fit changes nothing.
    return map_rows(functools.partial(_call, copy.copy(model), method), X, output)


def _call(model: Any, method: str, rows: Any) -> Any:
    return getattr(model, method)(rows)


def _output(model: Any, method: str, names: list[Any]) -> Output:
    """Return what the method gives for each row of a table with these columns."""
    classes = getattr(model, "classes_", None)
    if method.endswith("transform"):
        return Output(float, names)
    if classes is None:
        return Output(np.intp if method == "predict" and is_outlier_detector(model) else float)
    if method == "predict":
        return Output(classes.dtype, is_text=isinstance(classes[0], str))
    if method == "decision_function" and len(classes) == 2:
        return Output(float)
    if method == "decision_function" and vars(model).get("decision_function_shape") == "ovo":
        return Output(float, list(range(math.comb(len(classes), 2))))
    return Output(float, classes.tolist())
