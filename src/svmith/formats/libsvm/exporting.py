"""Any of svmith's SVMs as a LIBSVM model, with its scaling and its labels beside it."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.data.names import listing
from svmith.data.output import whole_file, write_csv
from svmith.formats.blueprint import Blueprint
from svmith.formats.libsvm.model import LARGEST_INT, file_sign, write_model
from svmith.formats.libsvm.ranges import Ranges, write_ranges
from svmith.formats.libsvm.text import spread
from svmith.formats.parts import Parts
from svmith.preprocessing.preprocessor import Plan

_MOST_COEFFICIENTS = 200_000_000


def write_libsvm(blueprint: Blueprint, path: str) -> list[str]:
    """Write the model and the files that go with it, and return their names."""
    plan, first = blueprint.plan, blueprint.first_index
    ranges = None if plan is None else _ranges(plan, first)
    indices = np.arange(blueprint.n_inputs)
    if plan is not None:  # the flags of gaps go past the columns, where a complete row has zeros
        indices = np.append(plan.numbers, plan.n_inputs + np.arange(len(plan.flagged)))
    labels = blueprint.parts.classes
    numbers = _whole_numbers(labels)
    named = np.arange(len(labels)) if numbers is None else numbers
    parts = _as_pairs(blueprint._replace(parts=blueprint.parts._replace(classes=named)))
    centers, serial = parts.expansion.centers, parts.expansion.kernel.name == "precomputed"
    parts = parts.with_expansion(
        centers=centers + 1 if serial else spread(centers, indices + first)
    )
    written = [path]
    with ExitStack() as files:
        write_model(parts, files.enter_context(whole_file(path)))
        if ranges is not None:
            written.append(f"{path}.range")
            write_ranges(ranges, files.enter_context(whole_file(written[-1])))
        if numbers is None:
            written.append(f"{path}.labels")
            write_csv([{"number": named, "label": labels}], written[-1])
    return written


def _ranges(plan: Plan, first: int) -> Ranges:
    """The ranges that svm-scale maps to -1 and 1 just as the plan's scaling does."""
    if others := [role.name for role in plan.roles if role.kind in ("category", "date")]:
        raise ValueError(
            f"LIBSVM's files cannot express the encoding of the categories or dates in "
            f"{listing(others)}. Export to ONNX, or fit on columns of numbers only."
        )
    _, offset, factor = plan.scaling
    used = np.flatnonzero(factor[: len(plan.numbers)])
    middle, reach = offset[used], 1 / factor[used]
    return Ranges((-1, 1), plan.numbers[used] + first, middle - reach, middle + reach)


def _whole_numbers(labels: NDArray[Any]) -> NDArray[np.int64] | None:
    """The labels as LIBSVM would read them, if it can and they stay distinct."""
    with suppress(ValueError, TypeError):
        numbers = np.array([float(label) for label in labels.tolist()])
        whole = np.array_equal(numbers, numbers.round().clip(-LARGEST_INT, LARGEST_INT))
        if whole and len(set(numbers)) == len(numbers):
            return numbers.astype(np.int64)
    return None


def _as_pairs(blueprint: Blueprint) -> Parts:
    """Parts whose vote, or else whose probabilities, give the blueprint's labels."""
    parts, expansion = blueprint.parts, blueprint.parts.expansion
    k = len(parts.classes)
    if blueprint.rule == "margins":
        raise ValueError(
            "LIBSVM cannot express break_ties=True: its tied votes go to the first class. "
            "Export to ONNX, or set break_ties=False."
        )
    if expansion.coef is not None:  # one w stands for all of a function's support vectors
        parts = parts.with_expansion(
            centers=expansion.coef, weights=sparse.eye_array(expansion.coef.shape[0], format="csc")
        )
    if blueprint.rule == "scores":
        # The best class beats each other one. In LIBSVM a pair's tie goes to its second class.
        return _log_odds(_score_differences(parts), blueprint.sharpness, 0.0).reordered(
            np.arange(k)[::-1]
        )
    if blueprint.rule == "probability":
        return _log_odds(parts, -parts.prob_a, -file_sign(k) * parts.prob_b)
    return parts if blueprint.order is None else parts.reordered(blueprint.order)


def _score_differences(parts: Parts) -> Parts:
    weights, intercept, k = parts.expansion.weights, parts.expansion.intercept, len(parts.classes)
    if len(intercept) == 1:
        return parts
    weights = sparse.csc_array(weights)
    if weights.nnz * (k - 1) > _MOST_COEFFICIENTS:
        raise ValueError(
            f"LIBSVM needs a function for each pair of the {k} classes, which could take over "
            f"{_MOST_COEFFICIENTS:,} coefficients. Export to ONNX."
        )
    first, second = np.triu_indices(k, 1)[:: file_sign(k)]
    return parts.with_expansion(
        weights=weights[:, first] - weights[:, second],
        intercept=intercept[first] - intercept[second],
    )


def _log_odds(parts: Parts, slope: Any, offset: Any) -> Parts:
    """Make each function its pair's log odds, so that its vote agrees with its probability."""
    ones = np.ones(len(parts.expansion.intercept))
    return parts.with_expansion(
        weights=sparse.csc_array(parts.expansion.weights) @ sparse.diags_array(slope * ones),
        intercept=slope * parts.expansion.intercept + offset,
    )._replace(prob_a=-ones, prob_b=0 * ones)
