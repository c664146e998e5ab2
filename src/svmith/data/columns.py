"""Arrays and data frames of any library, seen as columns of numbers, dates or text."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.cells import (
    MISSING,
    Parsed,
    as_text,
    category_key,
    decimal_mark,
    is_word,
    parse_numbers,
)


class Text(NamedTuple):
    """A column as its distinct values, so that each is parsed once."""

    codes: NDArray[np.intp]  # for each row, its place in `values`; -1 is a missing value
    values: list[str]
    declared: bool = False  # its type says that these are categories

    def spread(self, per_value: NDArray[Any], missing: Any) -> NDArray[Any]:
        """Return, for each row, the entry of its value."""
        return np.append(per_value, np.array(missing, dtype=per_value.dtype))[self.codes]

    def strings(self) -> NDArray[np.object_]:
        """Return each row's text, or None."""
        return self.spread(np.array(self.values, dtype=object), None)

    def counts(self, weights: NDArray[np.float64] | None = None) -> NDArray[Any]:
        """Return how many rows, or how much weight, each value has."""
        return np.bincount(self.codes + 1, weights, len(self.values) + 1)[1:]

    def numbers(self, decimal: str | None, unit: str | None = None) -> Parsed:
        """Return each row's number. The `decimal` mark holds unless the cells show another."""
        mark = "." if self.declared else decimal_mark(self.values, decimal)
        parsed = parse_numbers(self.values, mark, unit)
        values = self.spread(parsed.values, np.nan)
        return parsed._replace(values=values, bad=self.spread(parsed.bad, False))

    def respelled(self, values: Sequence[str | None]) -> Text:
        """Give each value another spelling, or None to make it missing. Equal ones are joined."""
        codes, distinct = pd.factorize(np.array(values, dtype=object))
        return Text(self.spread(codes, -1), distinct.tolist(), self.declared)

    def without(self, words: Collection[str]) -> Text:
        """Make these words missing values."""
        if (words := set(words)).isdisjoint(self.values):
            return self
        return self.respelled([None if value in words else value for value in self.values])

    def ranks(self) -> NDArray[np.intp]:
        """Return the place of each row's text among the sorted values, or -1 if it is missing."""
        return self.spread(np.argsort(np.array(self.values, object)).argsort(), -1)

    def present(self) -> Text:
        """Drop the values that no row has."""
        counts = self.counts()
        if counts.all():
            return self
        return self.respelled([x if n else None for x, n in zip(self.values, counts, strict=True)])

    def merged(self) -> Text:
        """Join the spellings of each category under the most common one, and drop unused ones.

        Declared categories stay apart. So does letter case if it sets apart codes such as AaBb.
        """
        counts = self.counts()
        used = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
        spellings = Counter(self.values[index].casefold() for index in used)
        twins = [value for value in self.values if spellings[value.casefold()] > 1]
        fold = all(len(x) <= 2 or (is_word(x) and not any(map(str.isdigit, x))) for x in twins)
        usual: dict[str, str] = {}
        values: list[str | None] = [None] * len(self.values)
        for index in used:
            value = self.values[index]
            key = value if self.declared else category_key(value, fold)
            values[index] = usual.setdefault(key, value)
        return self.respelled(values)

    def joined_spellings(self) -> str:
        """Name two spellings that `merged` joins though both are common, or return ""."""
        common = np.flatnonzero(self.counts() >= max(5, len(self.codes) / 20))
        kept = self.merged().values if len(common) > 1 else self.values
        for value in (self.values[index] for index in common if self.values[index] not in kept):
            for other in kept:
                if value.casefold() == other.casefold():
                    return f"has both '{other}' and '{value}', read as one"
        return ""


# An array holds numbers. A pandas SparseArray holds numbers around zeros.
type Column = Text | NDArray[Any] | pd.arrays.SparseArray | pd.arrays.DatetimeArray


class Columns(NamedTuple):
    """A user's rows. Plain numbers are in `matrix`; otherwise `get` gives each column."""

    names: list[str] | None
    shape: tuple[int, int]
    matrix: Any  # an array of numbers, a CSR matrix, or None
    get: Callable[[int], Column]
    row_number: Callable[[int], int] = lambda row: row + 1  # what messages call a row
    units: Mapping[int, str] = {}  # by position, those that a reader took off the numbers
    date_order: str | None = None  # as the user gave it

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
        return self._replace(
            shape=shape, matrix=matrix, get=get, row_number=lambda row: self.row_number(rows[row])
        )


def as_columns(X: Any) -> Columns:
    """View an array, a sparse matrix, a data frame, a dict, or a list of rows or of dicts."""
    if isinstance(X, Columns):
        return X
    if isinstance(X, Mapping) and not sparse.issparse(X):  # of columns, or of one row's cells
        has_columns = 2 * sum(map(pd.api.types.is_list_like, X.values())) >= len(X)
        X = pd.DataFrame(dict(X) if has_columns else [X])
    elif isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        X = pd.DataFrame(list(X))
    if isinstance(X, pd.DataFrame):
        named = not all(isinstance(name, int | np.integer) for name in X.columns)
        names = [str(name) for name in X.columns] if named else None
        series = [column for _, column in X.items()]
        columns = Columns(names, X.shape, None, lambda j: as_column(series[j]))
        units, order = X.attrs.get("svmith", ({}, None))  # see `Table.features`
        units = {j: units[name] for j, name in enumerate(names or ()) if name in units}
        return columns._replace(units=units, date_order=order)
    if not (isinstance(X, np.ndarray | list | tuple) or sparse.issparse(X)):
        import narwhals as nw

        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return Columns(frame.columns, frame.shape, None, lambda j: _from_narwhals(frame[:, j]))
    return _from_matrix(X)


def as_column(values: Any) -> Column:
    """View one pandas series, array or list. Words such as NA are still there in its text."""
    series = values if isinstance(values, pd.Series) else pd.Series(values, copy=False)
    if isinstance(series.dtype, pd.SparseDtype):
        if series.dtype.fill_value == 0:
            return series.array
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.ArrowDtype):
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
        return as_text_column(series, [""])
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    return series.to_numpy(dtype=np.float64, na_value=np.nan)


def as_text_column(values: Any, missing: Collection[str] | None = None) -> Text:
    """View any column as text without stray spaces, in which the `missing` words are missing.

    By default those are the usual words, or none in declared categories.
    """
    text = values if isinstance(values, Text) else _factorize(values)
    return text.without(missing or ([""] if text.declared else MISSING))


def _factorize(values: Any) -> Text:
    if isinstance(values, list | tuple):
        values = np.array(values, dtype=object)
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # cells that hold lists or dicts
        codes, distinct = pd.factorize(np.array([as_text(value) for value in values], object))
    texts = [(x if type(x) is str else as_text(x)).strip() for x in distinct.tolist()]
    text = Text(codes, texts, isinstance(values.dtype, pd.CategoricalDtype))
    return text if len(set(texts)) == len(texts) else text.respelled(texts)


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
        return as_text_column(series.cast(nw.String).to_numpy(), [""])._replace(declared=True)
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
