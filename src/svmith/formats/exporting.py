"""A fitted model as a file for another runtime."""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import Any

from svmith.formats.blueprint import blueprint_of

FORMATS = ("libsvm", "onnx")


def export(model: Any, path: str | os.PathLike[str], format: str | None = None) -> list[str]:
    """Write a fitted model, with its preprocessing, for LIBSVM or an ONNX runtime.

    Parameters
    ----------
    model : estimator
        One of the five SVMs, `PrunedSVC`, a sparse model, a grid search or an Auto estimator.
    path : path-like
        The file to write, whole or not at all.
    format : {"libsvm", "onnx"}, optional
        May be left out if `path` ends in ``.onnx``, ``.libsvm`` or ``.model``.

    Returns
    -------
    list of str
        The files written. For LIBSVM, `path` is followed by ``PATH.range`` if the model scales
        its columns, and by ``PATH.labels`` if its labels are not whole numbers.

    Raises
    ------
    ValueError
        If the model is not fitted, or the format cannot express it.
    OSError
        If a file cannot be written.
    """
    name = os.fspath(path)
    if choose_format(name, format) == "libsvm":
        from svmith.formats.libsvm.exporting import write_libsvm

        return write_libsvm(blueprint_of(model), name)
    if find_spec("onnx") is None:
        raise ValueError("Export to ONNX needs the package onnx: pip install 'svmith[onnx]'.")
    from svmith.formats.onnx.model import write_onnx

    write_onnx(blueprint_of(model), name)
    return [name]


def choose_format(path: str, format: str | None) -> str:
    suffix = os.path.splitext(path)[1][1:].lower()
    chosen = format.lower() if format else "libsvm" if suffix == "model" else suffix
    if chosen not in FORMATS:
        cause = f"The format '{format}' is unknown" if format else f"'{path}' names no format"
        raise ValueError(f"{cause}. Give the format libsvm or onnx.")
    return chosen
