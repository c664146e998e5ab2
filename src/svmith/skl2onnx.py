"""Importing this module registers svmith's estimators with skl2onnx.

They then convert alone or as steps of any pipeline, with the outputs that skl2onnx gives their
namesakes in scikit-learn. The nodes are those of `svmith.export`, and compute in float64.
"""

from typing import Any

import numpy as np
from onnx import helper
from skl2onnx import update_registered_converter
from skl2onnx._parse import _parse_sklearn_classifier  # the only way to its option "zipmap"
from skl2onnx.common import data_types
from sklearn.base import ClassifierMixin, OutlierMixin, is_classifier

from svmith.data.names import listing
from svmith.estimators.fitted_pipeline import FittedPipeline
from svmith.estimators.stored import schema
from svmith.formats.inputs import inputs_of
from svmith.formats.onnx.graph import DOUBLE, STRING, Graph
from svmith.formats.onnx.inputs import MATRIX, input_names, preprocess
from svmith.formats.onnx.model import ML_OPSET, answers
from svmith.formats.pipeline.converting import plan_of_steps

_LOWEST_OPSET = 13
# The columns that skl2onnx makes of a binary decision value of scikit-learn's classifiers.
_BINARY_SIGNS = {"SVC": [1.0, -1.0], "NuSVC": [1.0, -1.0], "LinearSVC": [1.0]}
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "raw_scores": [True, False],
    "output_class_labels": [False, True],
    "nocl": [False],
}


def _parse_classifier(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    if not hasattr(model, "predict_proba"):  # decision values come as a plain matrix
        scope.add_options(id(model), {"zipmap": False})
    outputs = _parse_sklearn_classifier(scope, model, inputs, custom_parsers)
    if isinstance(outputs[1].type, data_types.SequenceType):  # ZipMap has only float32
        outputs[1].type.element_type.value_type = data_types.FloatTensorType()
    return outputs


def _set_shapes(operator: Any) -> None:
    model = operator.raw_operator
    n_rows = operator.inputs[0].get_first_dimension()
    is_double = any(isinstance(x.type, data_types.DoubleTensorType) for x in operator.inputs)
    real = data_types.DoubleTensorType if is_double else data_types.FloatTensorType
    types = [real([n_rows, model.n_features_in_ if hasattr(model, "transform") else 1])]
    if is_classifier(model):
        are_words = isinstance(model.classes_[0], str)
        label = data_types.StringTensorType if are_words else data_types.Int64TensorType
        if operator.scope_inst.get_options(model, {"zipmap": True})["zipmap"] is True:
            real = data_types.FloatTensorType
        types = [label([n_rows]), real([n_rows, None])]
    elif isinstance(model, OutlierMixin):
        types = [data_types.Int64TensorType([n_rows, 1]), real([n_rows, 1])]
    for output, kind in zip(operator.outputs, types, strict=True):
        output.type = kind


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model = operator.raw_operator
    if container.target_opset_onnx < _LOWEST_OPSET:
        raise ValueError(
            f"svmith's {type(model).__name__} needs opset {_LOWEST_OPSET} or later. Raise "
            "target_opset."
        )
    graph = Graph((), prefix=scope.get_unique_operator_name("svmith"))
    given = _given_columns(graph, operator)
    if hasattr(model, "transform"):
        values = [preprocess(graph, plan_of_steps([(operator.type, model)]), given)]
    else:
        found = {key: value for key, (value, _, _) in answers(graph, model, given).items()}
        if is_classifier(model):
            is_raw = container.get_options(model, {"raw_scores": False})["raw_scores"]
            # skl2onnx's one-against-rest converter reads the second column of an output so named.
            is_member = operator.outputs[1].raw_name.startswith("proba_")
            values = [found["label"], _class_scores(graph, model, found, is_raw, is_member)]
        else:
            values = [graph.Reshape(value, [-1, 1]) for value in found.values()]
    results = []
    for value, output in zip(values, operator.outputs, strict=True):
        kind = output.type.to_onnx_type().tensor_type.elem_type
        results.append(value if kind == STRING else graph.Cast(value, to=kind))

    container.initializers.extend(graph.constants)
    for node in graph.nodes:
        attributes = {x.name: helper.get_attribute_value(x) for x in node.attribute}
        version = ML_OPSET if node.domain else _LOWEST_OPSET
        ends = list(node.input), list(node.output)
        container.add_node(node.op_type, *ends, node.domain, version, **attributes)
    for value, output in zip(results, operator.outputs, strict=True):
        container.add_node("Identity", value, output.full_name)


def _given_columns(graph: Graph, operator: Any) -> dict[str, str]:
    """Match skl2onnx's values to the inputs that `svmith.export` would declare."""
    given = {variable.raw_name: variable for variable in operator.inputs}
    wanted = input_names(inputs_of(operator.raw_operator).plan)
    if wanted is None:
        parts = [graph.Cast(variable.full_name, to=DOUBLE) for variable in operator.inputs]
        return {MATRIX: graph.Concat(*parts, axis=1)}
    if absent := [name for name in wanted.values() if name not in given]:
        raise ValueError(
            f"This {type(operator.raw_operator).__name__} reads categories or dates, so it needs "
            f"one input for each column. Add {listing(absent)} to initial_types."
        )
    return {name: given[name].full_name for name in wanted.values()}


def _class_scores(
    graph: Graph, model: Any, found: dict[str, str], is_raw: bool, is_member: bool
) -> str:
    """The probabilities, or else the decision values in the layout that skl2onnx gives them."""
    if "probabilities" in found and not (is_raw and "scores" in found):
        return found["probabilities"]
    if len(model.classes_) > 2:
        return found["scores"]
    signs = [-1.0, 1.0]
    if not (is_raw or is_member):
        signs = _BINARY_SIGNS.get(type(model).__name__, signs)
    return graph.Mul(graph.Reshape(found["scores"], [-1, 1]), np.array(signs))


for _name in schema.ESTIMATORS:
    _kind = schema.stored_class(_name)
    if _kind is not FittedPipeline:
        _classifies = issubclass(_kind, ClassifierMixin)
        update_registered_converter(
            _kind,
            f"Svmith{_name}",
            _set_shapes,
            _convert,
            parser=_parse_classifier if _classifies else None,
            options=_CLASSIFIER_OPTIONS if _classifies else None,
        )
