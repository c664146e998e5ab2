"""The scaler of the normalization study that scikit-learn lacks."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from svmith.estimators.scaling import Scaling, fit_scaling


class MeanAbsScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Subtract each column's mean, and divide by its mean absolute deviation.

    Outliers weigh less in that deviation than in the standard one. A column that is constant
    in the training rows maps to 0.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of each column.
    scale_ : ndarray of shape (n_features,)
        The mean of ``abs(x - mean_)`` in each column.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they had any.

    Examples
    --------
    >>> MeanAbsScaler().fit([[0], [1], [2], [9]]).transform([[9], [-3]]).ravel()
    array([ 2., -2.])
    """

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the means and deviations. A weight of k counts as k copies of the row."""
        rows = validate_data(self, X, dtype=np.float64)
        _, self.mean_, factor = fit_scaling(rows, "meanabs", sample_weight)
        self.scale_ = _reciprocal(factor)
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return the scaled rows."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return Scaling("meanabs", self.mean_, _reciprocal(self.scale_)).apply(rows)

    def inverse_transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return scaled rows in their original units."""
        check_is_fitted(self)
        return check_array(X, dtype=np.float64) * self.scale_ + self.mean_


def _reciprocal(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.divide(1.0, values, out=np.zeros_like(values), where=values != 0)
