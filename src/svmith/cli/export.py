"""`svmith export`."""

import shlex
from typing import Annotated, Any

from cyclopts import Parameter

from svmith.cli.messages import say
from svmith.data.output import check_outputs
from svmith.report.words import printable


def export(
    model: str,
    /,
    *,
    output: Annotated[str, Parameter(name=["--output", "-o"])],
    format: str | None = None,
) -> None:
    """Write a model, with its preprocessing, for LIBSVM or an ONNX runtime.

    Parameters
    ----------
    model
        A model file from 'svmith fit' or svmith.save.
    output
        The file to write. For LIBSVM, the scaling goes to OUTPUT.range, and labels that are not
        whole numbers to OUTPUT.labels.
    format
        libsvm or onnx. May be left out if the output ends in .libsvm, .model or .onnx.
    """
    from svmith.estimators.base import model_of
    from svmith.formats import exporting
    from svmith.formats.inputs import inputs_of
    from svmith.formats.model_file.archive import load

    if output == "-":
        raise ValueError("export writes files, not standard output. Give -o a file name.")
    chosen = exporting.choose_format(output, format)
    check_outputs([output + suffix for suffix in ("", *exporting.COMPANIONS)], [model])
    fitted = load(model)
    written = exporting.export(fitted, output, chosen)
    print("\n".join(map(printable, written)))
    svm = model_of(exporting.exported_svm(fitted))
    inputs = inputs_of(fitted)
    notes = _libsvm_notes(svm, inputs, written) if chosen == "libsvm" else _onnx_notes(svm, inputs)
    for note in notes:
        say(note)


def _libsvm_notes(svm: Any, inputs: Any, written: list[str]) -> list[str]:
    from svmith.data.names import listing

    path, plan, notes = written[0], inputs.plan, []
    model, data = shlex.quote(path), "DATA"
    if inputs.names:
        notes.append(f"Indices from 1 stand for the columns {listing(inputs.names)}.")
    if plan is not None:
        notes.append(f"Scale with: svm-scale -r {shlex.quote(f'{path}.range')} DATA > SCALED")
        data = "SCALED"
        if len(plan.sources) > len(plan.numbers):
            notes.append("LIBSVM has no missing values, so rows must be complete.")
    coupled = svm.kind == "pairs" and svm.rule.by_probability and len(svm.classes) > 2
    coupled &= svm.rule.costs is None
    notes.append(f"Predict with: svm-predict {'-b 1 ' * coupled}{data} {model} OUTPUT")
    if f"{path}.labels" in written:
        notes.append(f"LIBSVM's labels are numbers: '{path}.labels' names their classes.")
    return notes


def _onnx_notes(svm: Any, inputs: Any) -> list[str]:
    from svmith.formats.onnx.graph import DOUBLE, FLOAT
    from svmith.formats.onnx.inputs import list_inputs

    kinds: dict[int, str] = {FLOAT: "float32", DOUBLE: "float64"}
    dates = {role.name for role in getattr(inputs.plan, "roles", ()) if role.kind == "date"}
    return [
        f"Input '{name}': rows x {width}, {kinds.get(kind, 'text')}"
        + " days since 1970" * (name in dates)
        for name, kind, (width,) in list_inputs(svm, inputs)
    ]
