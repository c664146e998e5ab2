"""A model and its preprocessing as one ONNX file."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from svmith import __version__
from svmith.data.output import whole_file
from svmith.estimators.base import model_of
from svmith.estimators.pnn import PNNClassifier
from svmith.formats.exporting import exported_svm
from svmith.formats.inputs import inputs_of
from svmith.formats.onnx.decisions import decide
from svmith.formats.onnx.functions import function_values, parzen_probabilities
from svmith.formats.onnx.graph import DOUBLE, INT64, Graph, Output, declare
from svmith.formats.onnx.inputs import list_inputs, preprocess
from svmith.training.model import KernelModel
from svmith.tuning.auto.estimators import AutoSVC
from svmith.tuning.auto.outliers import LEAST_SUM, AutoOneClassSVM

_OPSET = 18
ML_OPSET = 2
_IR_VERSION = 8
_BLOCK_VALUES = 1 << 18


def answers(graph: Graph, estimator: Any, given: Mapping[str, str]) -> dict[str, Output]:
    """Add a fitted estimator to the graph. `given` has the value for each of its inputs."""
    plan = inputs_of(estimator).plan
    width = estimator.n_features_in_ if plan is None else len(plan.sources)
    classes = getattr(estimator, "classes_", np.empty(0))
    if isinstance(estimator, PNNClassifier):
        expansion = estimator._expansion
        answer = partial(_parzen_answers, graph, estimator)
    elif isinstance(estimator, AutoOneClassSVM):
        expansion = estimator._expansion
        answer = partial(_outlier_answers, graph, estimator)
    else:
        svm = exported_svm(estimator)
        expansion = model_of(svm).expansion
        answer = partial(_svm_answers, graph, svm)
    n_centers = 0 if expansion.kernel.is_linear else expansion.weights.shape[0]
    block_size = max(32, _BLOCK_VALUES // (width + len(classes) ** 2 + n_centers))
    results = graph.in_blocks(preprocess(graph, plan, given), width, block_size, answer)
    if isinstance(estimator, AutoSVC):
        del results["scores"]  # its own only restate its probabilities
    if "label" in results:
        labels = _typed(classes) if len(classes) else np.array([-1, 1], np.int64)
        kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
        results["label"] = graph.Gather(labels, results["label"][0]), kind, []
    return results


def _svm_answers(graph: Graph, svm: Any, rows: str) -> dict[str, Output]:
    model = model_of(svm)
    by_pair = getattr(svm, "decision_function_shape", None) == "ovo"
    return decide(graph, function_values(graph, rows, model), model, by_pair=by_pair)


def _outlier_answers(graph: Graph, detector: AutoOneClassSVM, rows: str) -> dict[str, Output]:
    model = KernelModel("one_class", detector._expansion)
    sums = graph.Max(function_values(graph, rows, model), LEAST_SUM)
    return decide(graph, graph.Sub(graph.Log(sums), detector.offset_), model, by_pair=False)


def _parzen_answers(graph: Graph, pnn: PNNClassifier, rows: str) -> dict[str, Output]:
    chances = parzen_probabilities(graph, rows, pnn)
    return {
        "label": (graph.ArgMax(chances, axis=1, keepdims=0), INT64, []),
        "probabilities": (chances, DOUBLE, [len(pnn.classes_)]),
    }


def write_onnx(estimator: Any, path: str) -> None:
    """Write the file."""
    model = model_of(exported_svm(estimator))
    inputs = inputs_of(estimator)
    columns = list_inputs(model, inputs)
    graph = Graph(name for name, _, _ in columns)
    results = answers(graph, estimator, {name: name for name, _, _ in columns})
    outputs = [
        declare(graph.Identity(value, name=key), kind, tail, "rows")
        for key, (value, kind, tail) in results.items()
    ]
    declared = [declare(*entry, "rows") for entry in columns]
    opsets = {"": _OPSET} | {node.domain: ML_OPSET for node in graph.nodes if node.domain}
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "svmith", declared, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        ir_version=_IR_VERSION,
        producer_name="svmith",
        producer_version=__version__,
    )
    facts = {"columns": inputs.names, "classes": _typed(model.classes).tolist()}
    helper.set_model_props(proto, {key: json.dumps(x) for key, x in facts.items() if x})
    with whole_file(path, "wb") as stream:
        stream.write(proto.SerializeToString())


def _typed(classes: NDArray[Any]) -> NDArray[Any]:
    """Labels as int64, float64 or bool if they are such, and otherwise as text."""
    plain = np.array(classes.tolist())
    if plain.dtype.kind in "ifb" and classes.dtype.kind not in "Mm":
        return plain.astype({"i": np.int64, "f": np.float64, "b": np.bool_}[plain.dtype.kind])
    return np.array([str(label) for label in classes], dtype=object)
