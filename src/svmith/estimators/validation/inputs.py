"""Checks on what users pass to `fit` and `predict`."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from svmith.data.partitions.lazy import gathered
from svmith.data.weights import class_factors, row_weights
from svmith.kernels import Indices, Kernel, Matrix, Vector
from svmith.runtime.memory import require_memory
from svmith.runtime.threads import fan_out

MOST_CLASSES = 2000
_FEW_CELLS = 10**5  # a larger frame may have sparse columns, which must stay so
_CSR = sparse.csr_array, sparse.csr_matrix


def check_rows(estimator: BaseEstimator, X: Any, *, reset: bool) -> Matrix:
    """Return X as finite float64, C-ordered or in canonical CSR form, and never change it.

    As in scikit-learn's `validate_data`, `reset` records X's columns on the estimator, and
    otherwise they are checked against those on record.
    """
    if not reset:
        return _converted_rows(estimator, X, reset=False)
    is_kernel = is_precomputed(estimator)
    if len(shape := getattr(X, "shape", ())) == 2 and not is_kernel:
        _require_room(X, getattr(estimator, "_bytes_per_entry", 20), *map(gathered, shape))
    rows = _converted_rows(estimator, X, reset=True)
    if is_kernel:
        _require_square(rows)
    return rows


def is_precomputed(estimator: Any) -> bool:
    """Whether X holds kernel values in place of rows."""
    return Kernel(getattr(estimator, "kernel", "")).is_precomputed


def _require_square(X: Matrix) -> None:
    if sparse.issparse(X):
        raise TypeError("A precomputed kernel cannot be sparse. Pass X.toarray().")
    if X.shape[0] != X.shape[1]:
        raise ValueError(
            f"A precomputed kernel must be a square matrix; X is {X.shape[0]}x{X.shape[1]}. "
            "Pass the kernel between all training rows."
        )


def _converted_rows(estimator: BaseEstimator, X: Any, *, reset: bool) -> Matrix:
    rows = _plain_rows(estimator, X, reset=reset)
    if rows is not None and is_finite(rows if type(rows) is np.ndarray else rows.data):
        if reset:
            estimator.n_features_in_ = rows.shape[1]
        return rows
    X = gathered(X)
    X = validate_data(estimator, X, accept_sparse="csr", dtype=np.float64, order="C", reset=reset)
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _plain_rows(estimator: BaseEstimator, X: Any, *, reset: bool) -> Matrix | None:
    """Return X if `validate_data` would only convert it, and otherwise None.

    That call costs more than a small prediction.
    """
    fitted = vars(estimator)
    if "feature_names_in_" in fitted:
        pandas = sys.modules.get("pandas")
        if reset or not pandas or type(X) is not pandas.DataFrame or X.size > _FEW_CELLS:
            return None
        if X.columns.tolist() != fitted["feature_names_in_"].tolist():
            return None
        X = X.to_numpy()
    is_array = type(X) is np.ndarray
    if not (is_array or (type(X) in _CSR and X.dtype == float and X.has_canonical_format)):
        return None
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "fiub":
        return None
    if not reset and X.shape[1] != fitted.get("n_features_in_"):
        return None
    return np.ascontiguousarray(X, np.float64) if is_array else X


def _require_room(X: Any, bytes_per_entry: int, n_rows: int, n_columns: int) -> None:
    """A kernel fit holds two to three copies of the entries, and numbers by row and column."""
    entries = 1.5 * X.nnz if sparse.issparse(X) else n_rows * n_columns
    require_memory(
        bytes_per_entry * entries + 200 * n_rows + 50 * n_columns,
        f"Fitting {n_rows:,} rows of {n_columns:,} columns",
        "Use fewer rows or columns, or SparseSVC(max_centers=...) on a folder of Parquet files "
        "or a Dask array, which it reads block by block.",
    )


def is_finite(array: Vector) -> bool:
    if array.size < 2**21:
        return np.count_nonzero(np.isfinite(array)) == array.size
    return all(fan_out(is_finite, np.array_split(array.ravel(), array.size // 2**20)))


def check_column(estimator: BaseEstimator, y: ArrayLike | None, n_rows: int) -> NDArray[Any]:
    """Return y as a 1-d array with one entry for each row."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    column = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(gathered(y), warn=True)
    if len(column) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(column)} "
            "targets. Pass one target for each row."
        )
    return column


def check_values(estimator: BaseEstimator, y: ArrayLike | None, n_rows: int) -> Vector:
    """Return a regression target as finite float64."""
    column = check_column(estimator, y, n_rows)
    if column.dtype.kind in "fiub" and np.isfinite(column).all():
        return column.astype(np.float64)
    return check_array(column, ensure_2d=False, dtype=np.float64, input_name="y")


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Vector:
    """Return a finite weight for each row. One of 0 or less becomes 0, which leaves the row out."""
    weights = row_weights(sample_weight, n_rows)
    if sample_weight is not None and np.isinf(weights).any():
        raise ValueError("sample_weight holds infinity. Give every row a finite weight.")
    return weights


def check_labels(
    estimator: BaseEstimator, y: ArrayLike | None, weights: Vector, class_weight: Any = None
) -> tuple[NDArray[Any], Indices, Vector]:
    """Return the classes with weight, each row's class (-1 if left out), and the class weights."""
    labels = check_column(estimator, y, len(weights))
    if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
        row = next(at for at, label in enumerate(labels) if not isinstance(label, str))
        raise ValueError(
            f"y holds text labels, but row {row} has {labels[row]!r}. Leave out the rows "
            "without a label, and write every label as text."
        )
    if labels.dtype.kind not in "iubU" and not _whole_numbers(labels):
        check_array(labels, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels)
    classes = np.unique(labels)
    codes = classes.searchsorted(labels)
    totals = np.bincount(codes, weights)
    factors = class_factors(class_weight, classes, totals)
    if not is_finite(factors):
        raise ValueError(f"class_weight={class_weight} is not finite. Give each class a number.")
    present = (totals > 0) & (factors > 0)
    n_present = np.count_nonzero(present)
    if n_present < 2:
        among = "" if present.all() else " among the rows with a positive weight"
        raise ValueError(
            f"y has only {n_present} class{among}: {classes[present].tolist()}. "
            "A classifier needs rows of at least two classes."
        )
    if n_present > MOST_CLASSES:
        raise ValueError(
            f"y has {n_present:,} classes, and the limit is {MOST_CLASSES:,}. "
            "If y is a quantity, use regression; otherwise merge the rare classes."
        )
    if n_present == len(classes) and np.count_nonzero(weights) == len(weights):
        return classes, codes, factors
    codes = np.where(present[codes] & (weights > 0), present.cumsum()[codes] - 1, -1)
    return classes[present], codes, factors[present]


def _whole_numbers(labels: NDArray[Any]) -> bool:
    return labels.dtype.kind == "f" and is_finite(labels) and np.array_equal(labels, labels.round())
