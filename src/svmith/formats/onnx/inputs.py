"""The graph's inputs, and the preprocessing plan that turns them into the kernel's rows."""

from __future__ import annotations

import numpy as np

from svmith.data.cells import GAPS, match_categories
from svmith.formats.inputs import Inputs
from svmith.formats.onnx.graph import DOUBLE, FLOAT, STRING, Graph, Output
from svmith.preprocessing.preprocessor import Levels, Plan

_MATRIX = "X"
_TYPES = {"number": FLOAT, "date": DOUBLE, "category": STRING}


def list_inputs(inputs: Inputs) -> list[Output]:
    """One matrix of all columns, or one input for each column in use if some hold no numbers."""
    plan = inputs.plan
    if plan is None or not any(role.kind in ("category", "date", "text") for role in plan.roles):
        return [(_MATRIX, FLOAT, [inputs.n_inputs])]
    return [(_name(plan, j), _TYPES[plan.roles[j].kind], [1]) for j in np.unique(plan.sources)]


def _name(plan: Plan, position: int) -> str:
    return plan.roles[position].name or f"column {position + 1}"


def kernel_rows(graph: Graph, inputs: Inputs) -> str:
    """The float64 matrix that `Plan.transform` gives."""
    plan = inputs.plan
    if plan is None:
        return graph.Cast(_MATRIX, to=DOUBLE)
    parts = []
    if len(plan.numbers):
        if list_inputs(inputs) == [(_MATRIX, FLOAT, [plan.n_inputs])]:
            numbers = graph.Cast(graph.Gather(_MATRIX, plan.numbers, axis=1), to=DOUBLE)
        else:
            columns = [graph.Cast(_name(plan, j), to=DOUBLE) for j in plan.numbers]
            numbers = graph.Concat(*columns, axis=1)
        known = graph.Equal(numbers, numbers)
        parts.append(filled := graph.Where(known, numbers, plan.fill))
        if len(plan.flagged):
            parts.append(
                graph.Cast(graph.Not(graph.Gather(known, plan.flagged, axis=1)), to=DOUBLE)
            )
        if len(plan.waves):  # a cosine is a sine, a quarter turn on
            days = graph.Gather(filled, plan.waves.repeat(2), axis=1)
            angles = graph.Mul(days, 2 * np.pi / plan.periods.repeat(2))
            parts.append(graph.Sin(graph.Add(angles, np.tile([0, np.pi / 2], len(plan.waves)))))
    parts += [_one_hot(graph, _name(plan, levels.column), levels) for levels in plan.categories]
    rows = graph.Concat(*parts, axis=1)
    if plan.scaling.method == "none":
        return rows
    return graph.Mul(graph.Sub(rows, plan.scaling.offset), plan.scaling.factor)


def _one_hot(graph: Graph, column: str, levels: Levels) -> str:
    """ONNX matches text exactly, so the usual other spellings are listed beside each category."""
    others = {
        spelling
        for value in levels.values
        for spelling in (value.lower(), value.upper(), value.title(), value.capitalize())
    }
    others |= {f"{value}.0" for value in levels.values if value.lstrip("-").isdigit()}
    spellings = sorted((others | set(levels.values)) - GAPS)
    codes = dict(zip(spellings, match_categories(spellings, levels.values).tolist(), strict=True))
    codes |= dict.fromkeys(sorted(GAPS), len(levels.values) if levels.gap else -1)
    code = graph.LabelEncoder(
        column,
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=-1,
    )
    return graph.Cast(graph.Equal(code, np.arange(len(levels.values) + levels.gap)), to=DOUBLE)
