"""What `svmith predict` writes beside a prediction: an interval, an outlier score, reasons."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_outlier_detector

from svmith.kernels import Matrix

_REASONS = 3


class ExtraColumns:
    """The columns that were asked for. Their modules load only then, to keep start-up short."""

    def __init__(self, model: Any, coverage: float | None, explain: bool) -> None:
        self._model = model
        self._coverage = coverage
        self._intervals = self._explainer = None
        if coverage is not None:
            from svmith.tuning.auto.intervals import intervals_of

            self._intervals = intervals_of(model)
        if explain:
            from svmith.explanation import Explainer

            self._explainer = Explainer(model)

    def columns(self, rows: Matrix, predicted: NDArray[Any]) -> dict[str, Any]:
        """Return the columns for encoded rows and their predictions."""
        columns: dict[str, Any] = {}
        if hasattr(self._model, "decide_scaled"):
            columns["outlier_score"] = -self._model.decide_scaled(rows)
        if self._intervals and self._coverage:
            ends = self._intervals.around(predicted, rows, self._coverage)
            columns |= {"lower": ends[:, 0], "upper": ends[:, 1]}
        if self._explainer:
            columns |= self._reasons(self._explainer, rows)
        return columns

    def _reasons(self, explainer: Any, rows: Matrix) -> dict[str, Any]:
        """The largest shares. For an outlier detector, those that make the row most unusual."""
        is_detector = is_outlier_detector(self._model)
        count = min(_REASONS, len(explainer.names))
        top = np.empty((rows.shape[0], count), np.intp)
        shares = np.empty(top.shape)
        for at, (values, _) in enumerate(explainer.shares(rows) if len(top) else ()):
            top[at] = np.argsort(values if is_detector else -np.abs(values), kind="stable")[:count]
            shares[at] = values[top[at]]
        shares = np.where(shares == 0, np.nan, -shares if is_detector else shares)
        names = np.where(np.isnan(shares), np.nan, np.array(explainer.names, object)[top])
        columns = {}
        for rank in range(count):
            columns[f"reason_{rank + 1}"] = names[:, rank]
            columns[f"share_{rank + 1}"] = shares[:, rank]
        return columns
