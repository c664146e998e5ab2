"""Cyclic features of dates: the season, the weekday and the hour, each as a point on a circle."""

from typing import Any, NamedTuple

import numpy as np

from svmith.data.columns import dense
from svmith.preprocessing.inputs import Inputs, Positions, TrainingInputs
from svmith.preprocessing.interfaces import GraphInputs
from svmith.preprocessing.invariants import require, require_numbers, require_positions
from svmith.preprocessing.scaling import Vector

_PERIODS = (365.2425, 7.0, 1.0)  # in days


class Cycles(NamedTuple):
    """Two outputs for each cycle: the sine and cosine of ``2 pi days / period``."""

    columns: Positions  # for each cycle, so a column may repeat
    periods: Vector
    fill: Vector

    @classmethod
    def fit(cls, inputs: TrainingInputs) -> Cycles:
        summary = inputs.summary
        columns, periods = [], []
        for position in inputs.positions("date").tolist():
            for period in _visible_periods(dense(inputs.numbers(np.array([position]))).ravel()):
                columns.append(position)
                periods.append(period)
        fill = summary.medians[np.searchsorted(summary.columns, columns)]
        return cls(np.array(columns, dtype=np.intp), np.array(periods), fill)

    @property
    def sources(self) -> Positions:
        return self.columns.repeat(2)

    def transform(self, inputs: Inputs) -> Any:
        distinct, places = np.unique(self.columns, return_inverse=True)
        days = dense(inputs.numbers(distinct))[:, places]
        angles = np.where(np.isnan(days), self.fill, days) * (2 * np.pi / self.periods)
        points = np.dstack([np.sin(angles), np.cos(angles)])
        return points.reshape(inputs.n_rows, 2 * len(self.columns))

    def check(self, n_inputs: int) -> None:
        require_positions(self.columns, n_inputs, "a column's number")
        require_numbers(self.periods, self.columns.shape, "the periods")
        require((self.periods > 0).all(), "a period is not positive")
        require_numbers(self.fill, self.columns.shape, "the imputed dates")

    def to_onnx(self, graph: Any, inputs: GraphInputs) -> str:
        days = inputs.numbers(self.sources)
        days = graph.Where(graph.Equal(days, days), days, self.fill.repeat(2))
        angles = graph.Mul(days, 2 * np.pi / self.periods.repeat(2))
        phases = np.tile([0, np.pi / 2], len(self.columns))  # cos(x) = sin(x + pi / 2)
        return str(graph.Sin(graph.Add(angles, phases)))


def _visible_periods(days: Vector) -> list[float]:
    """Return the cycles that the dates go round more than once, and are fine enough to show."""
    distinct = np.unique(days[~np.isnan(days)])
    if len(distinct) < 2:
        return []
    span = np.ptp(distinct)
    step = np.diff(distinct).min()
    return [period for period in _PERIODS if span > 1.5 * period and step < period / 2]
