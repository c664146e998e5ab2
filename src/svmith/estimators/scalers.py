"""Column scalers, for rows in memory or in Dask partitions."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from svmith.data.partitions.lazy import is_partitioned
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.stored.pickling import StoredEstimator
from svmith.estimators.validation.inputs import check_weights
from svmith.estimators.validation.parameters import check_parameters, one_of
from svmith.preprocessing.scaling import SCALINGS, Scaling, fit_scaling

_RULES = {"method": one_of(*SCALINGS[1:])}


class _BaseScaler(OneToOneFeatureMixin, TransformerMixin, StoredEstimator):
    method: str

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn each column's offset and scale.

        Parameters
        ----------
        X : {array-like, Dask collection, path of Parquet files} of shape (n_samples, n_features)
        y : ignored
            If it names a column of a Dask frame or of Parquet files, that column is left out.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        check_parameters(self, _RULES)
        if is_partitioned(X):
            from svmith.estimators.dask.scaling import fit_partitioned_scaling

            _, self.offset_, factor = fit_partitioned_scaling(self, X, y, sample_weight)
        else:
            rows = validate_data(self, X, dtype=np.float64)
            weights = check_weights(sample_weight, len(rows))
            _, self.offset_, factor = fit_scaling(rows, self.method, weights)
        self.scale_ = _reciprocal(factor)
        return self

    @by_partition
    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return the scaled rows."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return Scaling(self.method, self.offset_, _reciprocal(self.scale_)).apply(rows)

    @by_partition
    def inverse_transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return scaled rows in their original units."""
        check_is_fitted(self)
        return check_array(X, dtype=np.float64) * self.scale_ + self.offset_


class ColumnScaler(_BaseScaler):
    """Map each column to ``(x - offset_) / scale_``, without gathering a Dask collection.

    A column that is constant in the training rows maps to 0.

    Parameters
    ----------
    method : {'standard', 'symmetric', 'unit', 'meanabs'}, default='standard'
        'symmetric' and 'unit' map a column's range to [-1, 1] and [0, 1]. 'standard' and
        'meanabs' subtract the mean, and divide by the standard or the mean absolute deviation.

    Attributes
    ----------
    offset_, scale_ : ndarray of shape (n_features,)
        What is subtracted from each column, and what it is then divided by.
    n_features_in_, feature_names_in_
        The number of columns seen in `fit`, and their names if they had any.

    Examples
    --------
    >>> ColumnScaler("unit").fit([[2], [6]]).transform([[3], [8]]).ravel()
    array([0.25, 1.5 ])
    """

    def __init__(self, method: str = "standard") -> None:
        self.method = method


class MeanAbsScaler(_BaseScaler):
    """Subtract each column's mean, and divide by its mean absolute deviation.

    Outliers weigh less in that deviation than in the standard one. A column that is constant
    in the training rows maps to 0.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of each column.
    scale_ : ndarray of shape (n_features,)
        The mean of ``abs(x - mean_)`` in each column.
    n_features_in_, feature_names_in_
        The number of columns seen in `fit`, and their names if they had any.

    Examples
    --------
    >>> MeanAbsScaler().fit([[0], [1], [2], [9]]).transform([[9], [-3]]).ravel()
    array([ 2., -2.])
    """

    method = "meanabs"

    @property
    def mean_(self) -> NDArray[np.float64]:
        return self.offset_


def _reciprocal(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.divide(1.0, values, out=np.zeros_like(values), where=values != 0)
