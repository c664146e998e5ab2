"""A fitted model as a file for another runtime."""

import os
from importlib.util import find_spec
from typing import Any

from sklearn.utils.validation import check_is_fitted

from svmith.data.names import listing
from svmith.estimators.base import BaseSVM, model_of
from svmith.formats.inputs import inputs_of
from svmith.formats.pipeline.converting import without_pipeline

FORMATS = ("libsvm", "onnx")
COMPANIONS = (".range", ".labels")  # what a LIBSVM export may add to its path


def export(model: Any, path: str | os.PathLike[str], format: str | None = None) -> list[str]:
    """Write a fitted model, with its preprocessing, for LIBSVM or an ONNX runtime.

    Parameters
    ----------
    model : estimator
        Any of svmith's SVMs, searches or Auto estimators, or a `Pipeline` that `save` takes.
    path : path-like
        The file to write, whole or not at all.
    format : {"libsvm", "onnx"}, optional
        May be left out if `path` ends in ``.onnx``, ``.libsvm`` or ``.model``.

    Returns
    -------
    list of str
        The files written. For LIBSVM, `path` is followed by ``PATH.range`` if the model scales
        its columns, and by ``PATH.labels`` if its labels are not whole numbers. Any other file
        of those two names would belong to an earlier export, and is removed.

    Raises
    ------
    ValueError
        If the model is not fitted, or the format cannot express it.
    OSError
        If a file cannot be written.
    """
    name = os.fspath(path)
    chosen = choose_format(name, format)
    model = without_pipeline(model)
    svm = exported_svm(model)
    if chosen == "libsvm":
        from svmith.formats.libsvm.exporting import write_libsvm

        written = write_libsvm(model_of(svm), inputs_of(model), name, by_nu=hasattr(svm, "nu"))
    elif find_spec("onnx") is None:
        raise ValueError("Export to ONNX needs the package onnx: pip install 'svmith[onnx]'.")
    else:
        from svmith.formats.onnx.model import write_onnx

        write_onnx(model, name)
        written = [name]
    for companion in (name + suffix for suffix in COMPANIONS):
        if companion not in written and os.path.isfile(companion):
            os.remove(companion)
    return written


def exported_svm(model: Any) -> BaseSVM:
    """Return the SVM that an estimator predicts with, or refuse one that no format can hold."""
    svm = model
    if type(model).__module__.startswith("svmith."):
        check_is_fitted(model, msg="This %(name)s is not fitted yet. Call fit before exporting.")
        if hasattr(model, "best_params_") and not hasattr(model, "best_estimator_"):
            raise ValueError("This search kept no model to export. Fit it with refit=True.")
        svm = getattr(model, "best_estimator_", model)
    if not isinstance(svm, BaseSVM):
        raise ValueError(
            f"A {type(model).__name__} cannot be exported: only svmith's SVMs can. Convert a "
            "scikit-learn SVM with svmith.from_sklearn, or keep the model with svmith.save."
        )
    if (plan := getattr(model, "plan_", None)) and plan.texts:
        names = listing([plan.roles[encoder.column].name for encoder in plan.texts])
        raise ValueError(
            f"This model cannot be exported, since neither format can compute the n-grams of the "
            f"text in {names}. Use its .svmith file, or fit again with --ignore for that text."
        )
    if callable(svm.kernel):
        raise ValueError(
            "A model with a callable kernel cannot be exported, since neither format holds Python "
            "code. Use a built-in kernel, or 'precomputed'."
        )
    return svm


def choose_format(path: str, format: str | None) -> str:
    suffix = os.path.splitext(path)[1][1:].lower()
    chosen = format.lower() if format else "libsvm" if suffix == "model" else suffix
    if chosen not in FORMATS:
        cause = f"The format '{format}' is unknown" if format else f"'{path}' names no format"
        raise ValueError(f"{cause}. Give the format libsvm or onnx.")
    return chosen
