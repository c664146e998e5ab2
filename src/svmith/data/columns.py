"""Arrays and data frames of any library, seen as columns of numbers, dates or text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.cells import GAPS, as_text, category_key, decimal_mark, parse_numbers


class Text(NamedTuple):
    """A column as its distinct values, so that each is parsed once."""

    codes: NDArray[np.intp]  # for each row, its place in `values`; -1 is a gap
    values: list[str]
    declared: bool = False  # its type says that these are categories

    def spread(self, per_value: NDArray[Any], gap: Any) -> NDArray[Any]:
        """Return, for each row, the entry of its value."""
        return np.append(per_value, np.array(gap, dtype=per_value.dtype))[self.codes]

    def strings(self) -> NDArray[np.object_]:
        """Return each row's text, or None."""
        return self.spread(np.array(self.values, dtype=object), None)

    def counts(self, weights: NDArray[np.float64] | None = None) -> NDArray[Any]:
        """Return how many rows, or how much weight, each value has."""
        return np.bincount(self.codes + 1, weights, len(self.values) + 1)[1:]

    def numbers(self, decimal: str | None) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Return each row's number, and which rows hold neither a number nor a gap."""
        values, bad = parse_numbers(self.values, decimal_mark(self.values, decimal))
        return self.spread(values, np.nan), self.spread(bad, False)

    def merged(self) -> Text:
        """Join the spellings of each category under the most common one."""
        counts, codes = self.counts(), np.full(len(self.values), -1, dtype=np.intp)
        groups: dict[str, int] = {}
        values: list[str] = []
        for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
            codes[index] = group = groups.setdefault(category_key(self.values[index]), len(groups))
            if group == len(values):
                values.append(self.values[index])
        return Text(self.spread(codes, -1), values, self.declared)


# An array holds numbers. A pandas SparseArray holds numbers around zeros.
Column: TypeAlias = Text | NDArray[Any] | pd.arrays.SparseArray | pd.arrays.DatetimeArray


class Columns(NamedTuple):
    """A user's rows. Plain numbers are in `matrix`; otherwise `get` gives each column."""

    names: list[str] | None
    shape: tuple[int, int]
    matrix: Any  # an array of numbers, a CSR matrix, or None
    get: Callable[[int], Column]
    row_number: Callable[[int], int] = lambda row: row + 1  # what messages call a row

    def name(self, position: int) -> str:
        """Return what messages call a column."""
        return self.names[position] if self.names else f"column {position + 1}"

    def take(self, rows: NDArray[np.intp]) -> Columns:
        """Return some of the rows. Messages still number them as in the whole table."""

        def get(position: int) -> Column:
            column = self.get(position)
            if isinstance(column, Text):
                return column._replace(codes=column.codes[rows])
            return column[rows]

        matrix = None if self.matrix is None else self.matrix[rows]
        shape = (len(rows), self.shape[1])
        return Columns(self.names, shape, matrix, get, lambda row: self.row_number(rows[row]))


def as_columns(X: Any) -> Columns:
    """View an array, a list of rows, a sparse matrix, or a pandas, polars or Arrow table."""
    if isinstance(X, Columns):
        return X
    if isinstance(X, pd.DataFrame):
        named = not all(isinstance(name, int | np.integer) for name in X.columns)
        names = [str(name) for name in X.columns] if named else None
        series = [column for _, column in X.items()]
        return Columns(names, X.shape, None, lambda j: as_column(series[j]))
    if not (isinstance(X, np.ndarray | list | tuple) or sparse.issparse(X)):
        import narwhals as nw

        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return Columns(frame.columns, frame.shape, None, lambda j: _from_narwhals(frame[:, j]))
    return _from_matrix(X)


def as_column(values: Any) -> Column:
    """View one pandas series, array or list."""
    series = values if isinstance(values, pd.Series) else pd.Series(values, copy=False)
    if isinstance(series.dtype, pd.SparseDtype):
        if series.dtype.fill_value == 0:
            return series.array
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind in "Mm":
        series = series.array.__arrow_array__().to_pandas(date_as_object=False)
    if series.dtype == object:
        kind = pd.api.types.infer_dtype(series)
        if kind in ("floating", "integer", "mixed-integer-float", "decimal"):
            series = pd.to_numeric(series)
    kind = series.dtype.kind
    if kind == "c":
        raise ValueError("Complex data not supported. Give the real and imaginary parts apart.")
    if kind == "M":
        return series.array
    if kind == "m":
        return series.dt.total_seconds().to_numpy()
    if kind not in "iuf":
        return as_text_column(series)
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    return series.to_numpy(dtype=np.float64, na_value=np.nan)


def as_text_column(values: Any) -> Text:
    """View any column as text, without stray spaces and with its gaps marked."""
    if isinstance(values, Text):
        return values
    if isinstance(values, list | tuple):
        values = np.array(values, dtype=object)
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # cells that hold lists or dicts
        codes, distinct = pd.factorize(np.array([as_text(value) for value in values], object))
    texts = [(x if type(x) is str else as_text(x)).strip() for x in distinct.tolist()]
    text = Text(codes, texts, isinstance(values.dtype, pd.CategoricalDtype))
    if GAPS.isdisjoint(texts) and len(set(texts)) == len(texts):
        return text
    codes, distinct = pd.factorize(np.array([None if x in GAPS else x for x in texts], object))
    return Text(text.spread(codes, -1), distinct.tolist(), text.declared)


def as_days(dates: Any, utc: bool = False) -> NDArray[np.float64]:
    """Return pandas timestamps as days since 1970 on their own clock or in UTC, or NaN."""
    if dates.tz is not None:
        dates = dates.tz_convert(None) if utc else dates.tz_localize(None)
    return (dates.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s") / 86400


def sparse_columns(columns: Sequence[Any], n_rows: int) -> sparse.csr_matrix:
    """Stack arrays and pandas sparse arrays side by side, without making the latter dense."""
    rows, values = [np.empty(0, np.intp)], [np.empty(0)]
    for column in columns:
        is_sparse = isinstance(column, pd.arrays.SparseArray)
        rows.append(column.sp_index.indices if is_sparse else np.flatnonzero(column))
        values.append(column.sp_values if is_sparse else column[rows[-1]])
    parts = (np.concatenate(values), np.concatenate(rows), np.cumsum([len(x) for x in rows]))
    return sparse.csc_matrix(parts, shape=(n_rows, len(columns)), dtype=np.float64).tocsr()


def sparse_frame(matrix: Any, names: Sequence[str]) -> pd.DataFrame:
    """Return a sparse matrix as a frame of sparse columns whose absent entries are zeros."""
    # DataFrame.sparse.from_spmatrix would make them NaN in pandas 3.0.
    matrix = matrix.tocsc()
    columns = (pd.arrays.SparseArray.from_spmatrix(matrix[:, j : j + 1]) for j in range(len(names)))
    return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


def _from_narwhals(series: Any) -> Column:
    import narwhals as nw

    if series.dtype == nw.Categorical or series.dtype == nw.Enum:
        return as_text_column(series.cast(nw.String).to_numpy())._replace(declared=True)
    if zone := getattr(series.dtype, "time_zone", None):
        return as_column(pd.to_datetime(series.to_numpy(), utc=True).tz_convert(zone))
    return as_column(series.to_numpy() if not series.dtype.is_nested() else series.to_list())


def _from_matrix(X: Any) -> Columns:
    array = X if sparse.issparse(X) else np.asarray(X)
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D table of rows and columns, got {array.ndim} dimensions. Reshape "
            "your data with reshape(-1, 1) for one column, or reshape(1, -1) for one row."
        )
    if sparse.issparse(X) and array.dtype.kind != "c":
        matrix = sparse.csr_matrix(array, dtype=np.float64)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return Columns(None, matrix.shape, matrix, lambda j: matrix[:, [j]].toarray().ravel())
    if np.ma.isMaskedArray(X) and array.dtype.kind in "iufb":
        array = np.ma.filled(X.astype(np.float64), np.nan)
    matrix = array if array.dtype.kind in "iufb" else None
    return Columns(None, array.shape, matrix, lambda j: as_column(array[:, j]))


def dense(X: Any) -> NDArray[Any]:
    """Return a sparse matrix as an array, and an array as it is."""
    return X.toarray() if sparse.issparse(X) else X
