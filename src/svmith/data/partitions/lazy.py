"""Predictions and transforms on Dask collections: lazy, and partition by partition."""

import copy
import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

Method = TypeVar("Method", bound=Callable[..., Any])


def is_partitioned(X: Any) -> bool:
    """Whether X is a Dask collection, or the path of Parquet files to be read as one."""
    return type(X) is not np.ndarray and (
        hasattr(type(X), "__dask_graph__") or isinstance(X, str | os.PathLike)
    )


def gathered(X: Any) -> Any:
    """X in memory, if it is a Dask collection."""
    return X.compute() if hasattr(type(X), "__dask_graph__") else X


def as_collection(X: Any) -> Any:
    """X as a Dask frame, or as a Dask array whose chunks hold whole rows."""
    if isinstance(X, str | os.PathLike):
        return _read_parquet(os.path.expanduser(X))
    if getattr(X, "ndim", None) != 2:
        raise ValueError(
            f"X must be a Dask frame or a Dask array of rows x columns, but is a "
            f"{type(X).__name__} with {getattr(X, 'ndim', 'no')} dimensions. If it is one column, "
            "use X.to_frame() or X[:, None]."
        )
    if is_frame(X):
        return X
    if np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    return X.rechunk({1: -1})


def is_frame(X: Any) -> bool:
    return hasattr(X, "map_partitions")


def _read_parquet(path: str) -> Any:
    if not os.path.exists(path):
        raise FileNotFoundError(f"'{path}' does not exist. Give rows, or a Parquet file or folder.")
    try:
        import dask.dataframe
    except ImportError:
        raise ValueError(
            "A path is read through Dask. Install it: pip install 'svmith[dask]'"
        ) from None
    try:
        frame = dask.dataframe.read_parquet(path)
    except ValueError as error:
        raise ValueError(
            f"'{path}' cannot be read as Parquet ({str(error).splitlines()[0]}). For another kind "
            "of file, use svmith.read_table or Dask's own readers."
        ) from None
    if not len(frame.columns):
        raise ValueError(f"'{path}' holds no Parquet files. Give a folder that does.")
    return frame


def by_partition(method: Method) -> Method:
    """Let a fitted model's method of X answer a Dask collection with one, computing nothing."""

    @functools.wraps(method)
    def dispatch(self: Any, X: Any) -> Any:
        return _map(self, method.__name__, X) if is_partitioned(X) else method(self, X)

    return cast(Method, dispatch)


class _Answer(NamedTuple):
    """What a method gives for each row. `columns` is None for a single value."""

    dtype: Any
    columns: list[Any] | None
    is_text: bool = False

    @classmethod
    def of(cls, model: Any, method: str, names: list[Any]) -> "_Answer":
        from sklearn.base import is_outlier_detector

        classes = getattr(model, "classes_", None)
        if method.endswith("transform"):
            return cls(float, names)
        if classes is None:
            return cls(
                np.intp if method == "predict" and is_outlier_detector(model) else float, None
            )
        if method == "predict":
            return cls(classes.dtype, None, isinstance(classes[0], str))
        if method == "decision_function" and len(classes) == 2:
            return cls(float, None)
        if method == "decision_function" and vars(model).get("decision_function_shape") == "ovo":
            return cls(float, list(range(len(classes) * (len(classes) - 1) // 2)))
        return cls(float, classes.tolist())

    def nothing(self) -> Any:
        return np.empty(0 if self.columns is None else (0, len(self.columns)), self.dtype)


def _map(model: Any, method: str, given: Any) -> Any:
    import dask
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    X, fitted_names = as_collection(given), getattr(model, "feature_names_in_", None)
    if isinstance(given, str | os.PathLike) and fitted_names is not None:
        X = X[[name for name in fitted_names if name in X.columns]]
    if not is_frame(X) and X.shape[1] != getattr(model, "n_features_in_", X.shape[1]):
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(model).__name__} is expecting "
            f"{model.n_features_in_} features as input. Give the columns that it was fitted on."
        )
    answer = _Answer.of(model, method, list(X.columns if is_frame(X) else range(X.shape[1])))
    # One node of the graph, so each worker gets it once; a copy, so a later fit changes nothing.
    shared = dask.delayed(functools.partial(_Applier, copy.copy(model), method, answer))()
    if is_frame(X):
        meta = _labeled(answer.nothing(), X._meta.index, answer)
        return X.map_partitions(_apply, shared, meta=meta, enforce_metadata=False)
    shape: dict[str, Any] = {"drop_axis": 1}
    if answer.columns is not None:
        shape = {"chunks": (X.chunks[0], (len(answer.columns),))}
    return X.map_blocks(_apply, shared, dtype=answer.dtype, meta=answer.nothing(), **shape)


class _Applier(NamedTuple):
    model: Any
    method: str
    answer: _Answer


def _apply(rows: Any, applier: _Applier) -> Any:
    model, method, answer = applier
    values = np.asarray(getattr(model, method)(rows)) if rows.shape[0] else answer.nothing()
    return _labeled(values, rows.index, answer) if hasattr(rows, "iloc") else values


def _labeled(values: Any, index: Any, answer: _Answer) -> Any:
    import pandas as pd

    if answer.columns is None:
        return pd.Series(values, index, "string" if answer.is_text else None)
    return pd.DataFrame(values, index, answer.columns)
