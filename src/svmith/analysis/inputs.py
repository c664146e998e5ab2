"""Users' arguments as the arrays that the analyses work on."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.columns import dense
from svmith.data.sampling import stratified_sample
from svmith.data.weights import class_factors, row_weights
from svmith.kernels import Kernel, Matrix
from svmith.kernels.definitions import PRECOMPUTED
from svmith.kernels.gamma import resolve_kernel

Array = NDArray[Any]
LINEAR = Kernel("linear")


class Labeled(NamedTuple):
    """Rows with their classes as numbers from 0."""

    X: Matrix
    codes: Array
    labels: list[Any]


def labeled(X: Any, y: Any) -> Labeled:
    """Validate rows and labels. The rows are a private float64 copy."""
    from sklearn.utils import check_X_y
    from sklearn.utils.multiclass import check_classification_targets

    X, y = check_X_y(X, y, accept_sparse="csr", dtype=np.float64, order="C", copy=True)
    if y.dtype.kind not in "iub":
        check_classification_targets(y)
    labels, codes = np.unique(y, return_inverse=True)
    if len(labels) < 2:
        raise ValueError(f"y holds one class, {labels.tolist()[0]!r}; at least two are needed.")
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        X.sum_duplicates()
    return Labeled(X, codes, labels.tolist())


def weigh(data: Labeled, class_weight: Any, sample_weight: Any) -> tuple[Array, Array]:
    """The weight of each row, and that of each class. Both may be infinite."""
    by_row = row_weights(sample_weight, len(data.codes))
    by_class = class_factors(class_weight, data.labels, np.bincount(data.codes, by_row))
    if not (by_class >= 0).all():
        raise ValueError(f"Class weights must be 0 or more; got {class_weight}.")
    return by_row, by_class


def kernel_space(
    X: Matrix, kernel: Any, gamma: Any, degree: int, coef0: float, weights: Array | None = None
) -> tuple[Kernel, Matrix]:
    """SVC's kernel arguments as a `Kernel` and its rows: for a function, the Gram matrix."""
    if callable(kernel):
        X = kernel(X, X)
        kernel = PRECOMPUTED.name
    if "gamma" in Kernel(kernel).parameters:
        is_valid = gamma in ("auto", "scale") if isinstance(gamma, str) else 0 < gamma < np.inf
        if not is_valid:
            raise ValueError(f'gamma must be "scale", "auto" or a positive number, not {gamma!r}.')
    if Kernel(kernel).is_precomputed:
        X = np.asarray(dense(X), dtype=float)
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel must be square; its shape is {X.shape}.")
    if weights is not None:
        weights = np.nan_to_num(weights, posinf=1)
    return resolve_kernel(kernel, gamma, degree, coef0, X, weights), X


def take(kernel: Kernel, X: Matrix, rows: Array) -> Matrix:
    """The training matrix of some rows."""
    return X[np.ix_(rows, rows)] if kernel.is_precomputed else X[rows]


def class_members(codes: Array, n_classes: int) -> list[Array]:
    """The row numbers of each class, ascending. A code of -1 is in no class."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.searchsorted(codes[order], np.arange(n_classes)))[1:]


def class_sums(codes: Array, weights: Array, n_classes: int) -> Matrix:
    """A sparse classes x rows matrix, whose product with rows gives each class's weighted sum."""
    places = codes, np.arange(len(codes))
    return sparse.csr_array((weights, places), shape=(n_classes, len(codes)))


def as_rows(X: Matrix) -> Matrix:
    """A sparse matrix as a CSR array, whose operators are those of a dense one."""
    return sparse.csr_array(X) if sparse.issparse(X) else X


def even_sample(codes: Array, size: int) -> Array:
    """About `size` row numbers, with up to half as many again from the small classes."""
    return stratified_sample(codes, size, min_per_class=max(2, size // (2 * (codes.max() + 1))))
