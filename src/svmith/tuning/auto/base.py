"""What the estimators of raw tables share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from svmith.data.columns import Columns, as_columns
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.stored.pickling import StoredEstimator
from svmith.kernels import Matrix
from svmith.preprocessing.preprocessor import Preprocessor


class TableEstimator(StoredEstimator):
    """Predicts with `best_estimator_`, on the rows that `plan_` prepares."""

    random_state: Any
    plan_: Preprocessor
    best_estimator_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)

    def _keep_columns(self, columns: Columns) -> None:
        self.n_features_in_ = columns.shape[1]
        if columns.names is not None:
            self.feature_names_in_ = np.array(columns.names, dtype=object)

    def _transform(self, X: Any) -> Matrix:
        check_is_fitted(self, "best_estimator_")
        columns = as_columns(X)
        by_position = columns.names is None or self.plan_.names is None
        if by_position and columns.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {columns.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Give the columns that it was fitted on."
            )
        return self.plan_.transform(columns)

    @by_partition
    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's class or value. A data frame's columns match by name."""
        rows = self._transform(X)
        return self.best_estimator_.predict(rows)
