"""The graph's inputs, and the preprocessing that turns them into the kernel's rows."""

from itertools import zip_longest

import numpy as np

from svmith.data.missing import missing_codes
from svmith.formats.inputs import Inputs
from svmith.formats.onnx.graph import DOUBLE, FLOAT, STRING, Graph, Output
from svmith.preprocessing.inputs import Positions
from svmith.preprocessing.preprocessor import Preprocessor

_MATRIX = "X"
_TYPES = {"number": FLOAT, "date": DOUBLE, "category": STRING}


def list_inputs(inputs: Inputs) -> list[Output]:
    """One matrix of all columns, or one input for each column in use if some hold no numbers."""
    plan = inputs.plan
    if plan is None or _takes_matrix(plan):
        return [(_MATRIX, FLOAT, [inputs.n_inputs])]
    return [(_name(plan, j), _TYPES[plan.roles[j].kind], [1]) for j in np.unique(plan.sources)]


def kernel_rows(graph: Graph, inputs: Inputs) -> str:
    """The float64 matrix that `Preprocessor.transform` gives."""
    plan = inputs.plan
    if plan is None:
        return graph.Cast(_MATRIX, to=DOUBLE)
    columns = _GraphInputs(graph, plan)
    rows = graph.Concat(*(encoder.to_onnx(graph, columns) for encoder in plan.encoders), axis=1)
    for step in plan.steps:
        rows = step.to_onnx(graph, rows)
    return rows


class _GraphInputs:
    """The graph's inputs as encoders ask for them."""

    def __init__(self, graph: Graph, plan: Preprocessor) -> None:
        self.graph = graph
        self.plan = plan

    def numbers(self, positions: Positions) -> str:
        graph = self.graph
        if _takes_matrix(self.plan):
            values = graph.Cast(graph.Gather(_MATRIX, positions, axis=1), to=DOUBLE)
        else:
            columns = [graph.Cast(_name(self.plan, j), to=DOUBLE) for j in positions]
            values = graph.Concat(*columns, axis=1)
        # Each round takes out the next declared code of every column, as float32 brings it in.
        for codes in zip_longest(
            *(missing_codes(self.missing(j)) for j in positions), fillvalue=np.nan
        ):
            is_code = graph.Equal(values, np.array(codes, np.float32).astype(np.float64))
            values = graph.Where(is_code, np.nan, values)
        return values

    def missing(self, position: int) -> tuple[str, ...]:
        return (self.plan.roles[position].missing or ()) if self.plan.roles else ()

    def text(self, position: int) -> str:
        return _name(self.plan, position)


def _takes_matrix(plan: Preprocessor) -> bool:
    return not any(role.kind in ("category", "date", "text") for role in plan.roles)


def _name(plan: Preprocessor, position: int) -> str:
    return plan.roles[position].name or f"column {position + 1}"
