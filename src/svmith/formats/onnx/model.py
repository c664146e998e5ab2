"""A whole blueprint as one ONNX file."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from svmith import __version__
from svmith.data.output import whole_file
from svmith.formats.blueprint import Blueprint
from svmith.formats.onnx.decisions import decide
from svmith.formats.onnx.functions import function_values
from svmith.formats.onnx.graph import Graph, declare
from svmith.formats.onnx.inputs import kernel_rows, list_inputs

_OPSET, _ML_OPSET, _IR_VERSION = 18, 2, 8
_BLOCK_VALUES = 1 << 18


def write_onnx(blueprint: Blueprint, path: str) -> None:
    parts, plan, inputs = blueprint.parts, blueprint.plan, list_inputs(blueprint)
    graph = Graph(name for name, _, _ in inputs)
    width = blueprint.n_inputs if plan is None else len(plan.sources)
    linear = parts.expansion.kernel.name == "linear"
    per_row = width + len(parts.classes) ** 2 + (0 if linear else parts.expansion.weights.shape[0])
    results = graph.in_blocks(
        kernel_rows(graph, blueprint),
        width,
        max(32, _BLOCK_VALUES // per_row),
        lambda rows: decide(graph, function_values(graph, rows, blueprint), blueprint),
    )
    labels = _typed(parts.classes) if len(parts.classes) else np.array([-1, 1], np.int64)
    if "label" in results:
        kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
        results["label"] = graph.Gather(labels, results["label"][0]), kind, []
    outputs = [
        declare(graph.Identity(value, name=key), kind, tail, "rows")
        for key, (value, kind, tail) in results.items()
    ]
    declared = [declare(*entry, "rows") for entry in inputs]
    opsets = {"": _OPSET} | ({"ai.onnx.ml": _ML_OPSET} if plan and plan.categories else {})
    model = helper.make_model(
        helper.make_graph(graph.nodes, "svmith", declared, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        ir_version=_IR_VERSION,
        producer_name="svmith",
        producer_version=__version__,
    )
    facts = {"columns": blueprint.names, "classes": labels.tolist() if len(parts.classes) else None}
    helper.set_model_props(model, {key: json.dumps(x) for key, x in facts.items() if x})
    with whole_file(path, "wb") as stream:
        stream.write(model.SerializeToString())


def _typed(classes: NDArray[Any]) -> NDArray[Any]:
    """Labels as int64, float64 or bool if they are such, and otherwise as text."""
    plain = np.array(classes.tolist())
    if plain.dtype.kind in "ifb" and classes.dtype.kind not in "Mm":
        return plain.astype({"i": np.int64, "f": np.float64, "b": np.bool_}[plain.dtype.kind])
    return np.array([str(label) for label in classes], dtype=object)
