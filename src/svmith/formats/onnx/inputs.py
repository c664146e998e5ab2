"""The graph's inputs, and the preprocessing that turns them into the kernel's rows."""

from collections.abc import Mapping
from itertools import zip_longest

import numpy as np

from svmith.data.missing import missing_codes
from svmith.formats.inputs import Inputs
from svmith.formats.onnx.graph import DOUBLE, FLOAT, STRING, Graph, Output
from svmith.formats.onnx.precision import float64_columns
from svmith.preprocessing.inputs import VERBATIM, Positions
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.training.model import KernelModel

MATRIX = "X"
_TYPES = {"date": DOUBLE, "category": STRING}


def input_names(plan: Preprocessor | None) -> dict[int, str] | None:
    """The name of each column in use by its position, or None if the input is one matrix."""
    if plan is None or not any(
        x.kind in ("category", "date", "text", "dropped") for x in plan.roles
    ):
        return None
    return {j: plan.roles[j].name or f"column {j + 1}" for j in np.unique(plan.sources).tolist()}


def list_inputs(model: KernelModel, inputs: Inputs) -> list[Output]:
    """One matrix of all columns, or one input for each column in use if some hold no numbers."""
    plan = inputs.plan
    precise = float64_columns(model.expansion, plan)
    if plan is None or (names := input_names(plan)) is None:
        return [(MATRIX, DOUBLE if precise else FLOAT, [inputs.n_inputs])]
    return [
        (name, _TYPES.get(plan.roles[j].kind, DOUBLE if j in precise else FLOAT), [1])
        for j, name in names.items()
    ]


def preprocess(graph: Graph, plan: Preprocessor | None, given: Mapping[str, str]) -> str:
    """The float64 matrix that `plan.transform` gives. `given` has the value for each input."""
    if plan is None:
        return graph.Cast(given[MATRIX], to=DOUBLE)
    columns = _GraphInputs(graph, plan, given)
    rows = graph.Concat(*(encoder.to_onnx(graph, columns) for encoder in plan.encoders), axis=1)
    for step in plan.steps:
        rows = step.to_onnx(graph, rows)
    return rows


class _GraphInputs:
    """The graph's inputs as encoders ask for them."""

    def __init__(self, graph: Graph, plan: Preprocessor, given: Mapping[str, str]) -> None:
        self.graph = graph
        self.plan = plan
        self.given = given
        self.names = input_names(plan) or {}

    def numbers(self, positions: Positions) -> str:
        graph = self.graph
        if self.names:
            columns = [graph.Cast(self.given[self.names[j]], to=DOUBLE) for j in positions]
            values = graph.Concat(*columns, axis=1)
        else:
            values = graph.Cast(graph.Gather(self.given[MATRIX], positions, axis=1), to=DOUBLE)
        # Each round takes out the next declared code of every column, in either precision.
        for codes in zip_longest(
            *(missing_codes(self.missing(j)) for j in positions), fillvalue=np.nan
        ):
            for dtype in (np.float32, np.float64):
                is_code = graph.Equal(values, np.array(codes, dtype).astype(np.float64))
                values = graph.Where(is_code, np.nan, values)
        return values

    def missing(self, position: int) -> tuple[str, ...]:
        return (self.plan.roles[position].missing or ()) if self.plan.roles else ()

    def is_verbatim(self, position: int) -> bool:
        return self.plan.roles[position].spelling == VERBATIM

    def text(self, position: int) -> str:
        return self.graph.Cast(self.given[self.names[position]], to=STRING)
