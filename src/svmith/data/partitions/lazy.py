"""Dask collections: recognizing one, and mapping a function over its partitions."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np


def is_partitioned(X: Any) -> bool:
    """Whether X is a Dask collection, or the path of Parquet files to be read as one."""
    return type(X) is not np.ndarray and (_is_lazy(X) or isinstance(X, str | os.PathLike))


def gathered(X: Any) -> Any:
    """X in memory, if it is a Dask collection."""
    return X.compute() if _is_lazy(X) else X


def _is_lazy(X: Any) -> bool:
    # Every xarray has Dask's protocol. One that is in memory has no chunks.
    return hasattr(type(X), "__dask_graph__") and (
        is_frame(X) or getattr(X, "chunks", ()) is not None
    )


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
    X = X if hasattr(X, "rechunk") else X.data  # an xarray holds a Dask array
    if np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    return X.rechunk({1: -1})


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "map_partitions")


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


class Output(NamedTuple):
    """What a function gives for each row. `columns` is None for a single value."""

    dtype: Any
    columns: list[Any] | None = None
    is_text: bool = False

    def empty(self) -> Any:
        return np.empty(0 if self.columns is None else (0, len(self.columns)), self.dtype)

    def labeled(self, values: Any, index: Any) -> Any:
        import pandas as pd

        if self.columns is None:
            return pd.Series(values, index, "string" if self.is_text else None)
        return pd.DataFrame(values, index, self.columns)


def map_rows(function: Callable[[Any], Any], X: Any, output: Output) -> Any:
    """Return the collection of `function(rows)` for the partitions of X, computing nothing."""
    import dask

    # As one node of the graph, the function and all that it holds reach each worker once.
    shared = dask.delayed(partial(partial, _apply, function, output))()
    if is_frame(X):
        meta = output.labeled(output.empty(), X._meta.index)
        return X.map_partitions(_call, shared, meta=meta, enforce_metadata=False)
    shape: dict[str, Any] = {"drop_axis": 1}
    if output.columns is not None:
        shape = {"chunks": (X.chunks[0], (len(output.columns),))}
    return X.map_blocks(_call, shared, dtype=output.dtype, meta=output.empty(), **shape)


def _call(rows: Any, function: Callable[[Any], Any]) -> Any:
    return function(rows)


def _apply(function: Callable[[Any], Any], output: Output, rows: Any) -> Any:
    values = np.asarray(function(rows)) if rows.shape[0] else output.empty()
    return output.labeled(values, rows.index) if hasattr(rows, "iloc") else values
