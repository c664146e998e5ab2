"""Any of svmith's SVMs as a LIBSVM model, with its scaling and its labels beside it."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.names import listing
from svmith.data.output import whole_file, write_csv
from svmith.formats.inputs import Inputs
from svmith.formats.libsvm.model import LARGEST_INT, LibsvmModel, svm_type_of, write_model
from svmith.formats.libsvm.ranges import Ranges, write_ranges
from svmith.formats.libsvm.text import spread
from svmith.preprocessing.encoders import MissingFlags, Numbers
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.preprocessing.scaling import Scaling
from svmith.training.model import Calibration, KernelModel
from svmith.training.pairs import pair_classes

_MOST_COEFFICIENTS = 200_000_000


def write_libsvm(model: KernelModel, inputs: Inputs, path: str, *, by_nu: bool) -> list[str]:
    """Write the model and the files that go with it, and return their names."""
    preprocessor = inputs.plan
    first = inputs.first_index
    ranges = None if preprocessor is None else _ranges(preprocessor, first)
    indices = np.arange(inputs.n_inputs)
    if preprocessor is not None:
        # The flags of missing values go past the columns, where a complete row has zeros.
        n_flags = len(preprocessor.sources) - len(preprocessor.numbers)
        indices = np.append(preprocessor.numbers, preprocessor.n_inputs + np.arange(n_flags))
    labels = model.classes
    numbers = _whole_numbers(labels)
    named = np.arange(len(labels)) if numbers is None else numbers
    model = _as_libsvm(replace(model, classes=named))
    centers = model.expansion.centers
    if model.expansion.kernel.is_precomputed:
        model = model.with_expansion(centers=centers + 1)
    else:
        model = model.with_expansion(centers=spread(centers, indices + first))
    content = LibsvmModel(svm_type_of(model, by_nu=by_nu), model)
    written = [path]
    with ExitStack() as files:
        write_model(content, files.enter_context(whole_file(path)))
        if ranges is not None:
            written.append(f"{path}.range")
            write_ranges(ranges, files.enter_context(whole_file(written[-1])))
        if numbers is None:
            written.append(f"{path}.labels")
            write_csv([{"number": named, "label": labels}], written[-1])
    return written


def _ranges(preprocessor: Preprocessor, first: int) -> Ranges:
    """The ranges that svm-scale maps to -1 and 1 just as the preprocessor's scaling does."""
    if others := [role.name for role in preprocessor.roles if role.kind in ("category", "date")]:
        raise ValueError(
            f"LIBSVM's files cannot express the encoding of the categories or dates in "
            f"{listing(others)}. Export to ONNX, or leave them out of the fit (--ignore)."
        )
    if len(preprocessor.steps) != 1 or not isinstance(preprocessor.steps[0], Scaling):
        raise ValueError(
            "A LIBSVM range file can only shift and stretch each column, and this model does "
            "more. Export to ONNX, or fit with scale='standard' (--scale standard), which "
            "also keeps to LIBSVM's kernels."
        )
    _, offset, factor = preprocessor.steps[0]
    kinds = [type(encoder) for encoder in preprocessor.encoders]
    if (
        kinds not in ([Numbers], [Numbers, MissingFlags])
        or offset[len(preprocessor.numbers) :].any()
    ):
        raise ValueError(
            "A LIBSVM range file cannot reorder or repeat columns, or shift the flags of missing "
            "values, and this pipeline does. Export to ONNX."
        )
    used = np.flatnonzero(factor[: len(preprocessor.numbers)])
    middle = offset[used]
    reach = 1 / factor[used]
    return Ranges((-1, 1), preprocessor.numbers[used] + first, middle - reach, middle + reach)


def _whole_numbers(labels: NDArray[Any]) -> NDArray[np.int64] | None:
    """The labels as LIBSVM would read them, if it can and they stay distinct."""
    with suppress(ValueError, TypeError):
        numbers = np.array([float(label) for label in labels.tolist()])
        whole = np.array_equal(numbers, numbers.round().clip(-LARGEST_INT, LARGEST_INT))
        if whole and len(set(numbers)) == len(numbers):
            return numbers.astype(np.int64)
    return None


def _as_libsvm(model: KernelModel) -> KernelModel:
    """Return the model as LIBSVM runs it: one function, or a plain vote among pairs."""
    expansion = model.expansion
    rule = model.rule
    n_classes = len(model.classes)
    if model.target is not None:
        raise ValueError(
            "LIBSVM cannot express a model that transforms its predictions. Export to ONNX, or fit "
            "with target_transform='none' (--target-transform none)."
        )
    if rule.break_ties and not rule.by_probability and n_classes > 2:
        raise ValueError(
            "LIBSVM cannot express break_ties=True: its tied votes go to the first class. "
            "Export to ONNX, or set break_ties=False."
        )
    if expansion.coef is not None:  # one w stands for all of a function's support vectors
        identity = sparse.eye_array(expansion.coef.shape[0], format="csc")
        model = model.with_expansion(centers=expansion.coef, weights=identity)
    if model.kind in ("scores", "votes"):
        # The best class beats each other one. In LIBSVM a pair's tie goes to its second class.
        return _as_log_odds(model).reordered(np.arange(n_classes)[::-1])
    if rule.by_probability:
        return _as_log_odds(model)
    return model if rule.tie_order is None else model.reordered(rule.tie_order)


def _as_log_odds(model: KernelModel) -> KernelModel:
    """Give each pair a function whose sign follows the decision rule, and keep the probabilities.

    That function is the pair's log odds, plus the log ratio of its classes' costs.
    """
    n_classes = len(model.classes)
    positive, negative = pair_classes(n_classes)
    n_functions = len(model.expansion.intercept)
    slope, offset = model.calibration or Calibration.of_temperature(1.0, n_functions)
    weights = sparse.csc_array(model.expansion.weights) @ sparse.diags_array(slope)
    intercept = slope * model.expansion.intercept
    if model.kind != "pairs" and n_functions > 1:
        if weights.nnz * (n_classes - 1) > _MOST_COEFFICIENTS:
            raise ValueError(
                f"LIBSVM needs a function for each pair of the {n_classes} classes, which could "
                f"take over {_MOST_COEFFICIENTS:,} coefficients. Export to ONNX."
            )
        weights = weights[:, positive] - weights[:, negative]
        intercept = intercept[positive] - intercept[negative]
        offset = offset[positive] - offset[negative]
    shift = offset if model.rule.by_probability else np.zeros(len(offset))
    if model.rule.by_probability and model.rule.costs is not None:
        shift = shift + np.log(model.rule.costs[positive] / model.rule.costs[negative])
    calibration = model.calibration and Calibration(np.ones(len(offset)), offset - shift)
    model = model.with_expansion(weights=weights, intercept=intercept + shift)
    return replace(model, kind="pairs", calibration=calibration)
