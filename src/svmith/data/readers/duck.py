"""Queries to DuckDB, on local files only."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_VECTOR_ROWS = 2048
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "disabled_optimizers": "common_subexpressions",  # slow on a table of many columns
}


def connect() -> Any:
    """Open a connection that fetches no extension, and writes and prints nothing."""
    import duckdb

    connection = duckdb.connect(config=_SETTINGS)
    connection.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
    return connection


def literal(path: Path) -> str:
    """Spell a path so that DuckDB does not take its brackets or stars for a pattern."""
    return glob.escape(str(path))


def fetch(result: Any, block_rows: int | None) -> Iterator[list[NDArray[Any]]]:
    """Yield a query's columns, whole or in blocks, with NaN, NaT or None for nulls."""
    if block_rows is None:
        columns = result.fetchnumpy()
        yield [_unmasked(columns.pop(name)) for name in list(columns)]
        return
    while len(chunk := result.fetch_df_chunk(max(1, block_rows // _VECTOR_ROWS))):
        arrays = [_from_series(column) for _, column in chunk.items()]
        for start in range(0, len(chunk), block_rows):
            yield [array[start : start + block_rows] for array in arrays]


def _unmasked(column: Any) -> NDArray[Any]:
    if not np.ma.isMaskedArray(column):
        return np.asarray(column)
    kind = column.dtype.kind
    dtype = np.float64 if kind in "iu" else object if kind == "b" else column.dtype
    values = column.data.astype(dtype, copy=False)
    values[column.mask] = np.nan if kind in "iuf" else None
    return values


def _from_series(column: pd.Series) -> NDArray[Any]:
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    if column.dtype.kind in "iuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    return column.to_numpy(dtype=object, na_value=None)
