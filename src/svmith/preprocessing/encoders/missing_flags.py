"""Indicators of missing values, since the absence of a number can be informative."""

from typing import Any, NamedTuple

import numpy as np

from svmith.data.columns import dense
from svmith.preprocessing.inputs import Inputs, Positions, TrainingInputs
from svmith.preprocessing.interfaces import GraphInputs
from svmith.preprocessing.invariants import require_sorted_positions

_MIN_MISSING_SHARE = 0.05


class MissingFlags(NamedTuple):
    """One 0/1 output for each column of numbers or dates that often lacks a value."""

    columns: Positions

    @classmethod
    def fit(cls, inputs: TrainingInputs) -> MissingFlags:
        summary = inputs.summary
        return cls(summary.columns[summary.missing_shares >= _MIN_MISSING_SHARE])

    @property
    def sources(self) -> Positions:
        return self.columns

    def transform(self, inputs: Inputs) -> Any:
        return np.isnan(dense(inputs.numbers(self.columns)))

    def check(self, n_inputs: int) -> None:
        require_sorted_positions(self.columns, n_inputs)

    def to_onnx(self, graph: Any, inputs: GraphInputs) -> str:
        values = inputs.numbers(self.columns)
        return str(graph.Where(graph.Equal(values, values), 0.0, 1.0))
