"""Numbers and dates as they are, with the median in place of a missing value."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svmith.preprocessing.inputs import Inputs, Positions, TrainingInputs
from svmith.preprocessing.interfaces import GraphInputs
from svmith.preprocessing.invariants import require_numbers, require_sorted_positions
from svmith.preprocessing.scaling import Vector


class Numbers(NamedTuple):
    """One output for each column of numbers or dates that varies. A date is its days since 1970."""

    columns: Positions
    fill: Vector
    required: Positions | None = None  # the outputs that a converted pipeline does not impute

    @classmethod
    def fit(cls, inputs: TrainingInputs) -> Numbers:
        return cls(inputs.summary.columns, inputs.summary.medians)

    @property
    def sources(self) -> Positions:
        return self.columns

    @property
    def replacements(self) -> Vector:
        """What a missing value becomes. Where it stays NaN, the estimator refuses the row."""
        if self.required is None:
            return self.fill
        return np.where(np.isin(np.arange(len(self.fill)), self.required), np.nan, self.fill)

    def transform(self, inputs: Inputs) -> Any:
        values = inputs.numbers(self.columns)
        if sparse.issparse(values):
            missing = np.isnan(values.data)
            values.data[missing] = self.replacements[values.indices[missing]]
        else:
            np.copyto(values, self.replacements, where=np.isnan(values))
        return values

    def check(self, n_inputs: int) -> None:
        require_sorted_positions(self.columns, n_inputs)
        require_numbers(self.fill, self.columns.shape, "the imputed values")
        if self.required is not None:
            require_sorted_positions(self.required, len(self.columns))

    def to_onnx(self, graph: Any, inputs: GraphInputs) -> str:
        values = inputs.numbers(self.columns)
        return str(graph.Where(graph.Equal(values, values), values, self.replacements))
