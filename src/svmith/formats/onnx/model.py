"""A model and its preprocessing as one ONNX file."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from svmith import __version__
from svmith.data.output import whole_file
from svmith.formats.inputs import Inputs
from svmith.formats.onnx.decisions import decide
from svmith.formats.onnx.functions import function_values
from svmith.formats.onnx.graph import Graph, Output, declare
from svmith.formats.onnx.inputs import kernel_rows, list_inputs
from svmith.training.model import KernelModel

_OPSET = 18
_ML_OPSET = 2
_IR_VERSION = 8
_BLOCK_VALUES = 1 << 18


def write_onnx(model: KernelModel, inputs: Inputs, path: str, *, by_pair: bool = False) -> None:
    """Write the file. With `by_pair`, the output "scores" has a column for each pair of classes."""
    plan = inputs.plan
    columns = list_inputs(inputs)
    graph = Graph(name for name, _, _ in columns)

    def answer(rows: str) -> dict[str, Output]:
        outputs = decide(graph, function_values(graph, rows, model), model, by_pair=by_pair)
        if plan is not None and "probabilities" in outputs:
            del outputs["scores"]  # an Auto model's scores only restate its probabilities
        return outputs

    width = inputs.n_inputs if plan is None else len(plan.sources)
    linear = model.expansion.kernel.is_linear
    per_row = width + len(model.classes) ** 2 + (0 if linear else model.expansion.weights.shape[0])
    block_size = max(32, _BLOCK_VALUES // per_row)
    results = graph.in_blocks(kernel_rows(graph, inputs), width, block_size, answer)
    labels = _typed(model.classes) if len(model.classes) else np.array([-1, 1], np.int64)
    if "label" in results:
        kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
        results["label"] = graph.Gather(labels, results["label"][0]), kind, []
    outputs = [
        declare(graph.Identity(value, name=key), kind, tail, "rows")
        for key, (value, kind, tail) in results.items()
    ]
    declared = [declare(*entry, "rows") for entry in columns]
    opsets = {"": _OPSET} | {node.domain: _ML_OPSET for node in graph.nodes if node.domain}
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "svmith", declared, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        ir_version=_IR_VERSION,
        producer_name="svmith",
        producer_version=__version__,
    )
    facts = {"columns": inputs.names, "classes": labels.tolist() if len(model.classes) else None}
    helper.set_model_props(proto, {key: json.dumps(x) for key, x in facts.items() if x})
    with whole_file(path, "wb") as stream:
        stream.write(proto.SerializeToString())


def _typed(classes: NDArray[Any]) -> NDArray[Any]:
    """Labels as int64, float64 or bool if they are such, and otherwise as text."""
    plain = np.array(classes.tolist())
    if plain.dtype.kind in "ifb" and classes.dtype.kind not in "Mm":
        return plain.astype({"i": np.int64, "f": np.float64, "b": np.bool_}[plain.dtype.kind])
    return np.array([str(label) for label in classes], dtype=object)
