"""Finding the class pairs whose optimum is w = 0, and telling the user."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from svmith.data.names import first_few
from svmith.kernels import Indices, Kernel, Matrix, Vector

if TYPE_CHECKING:
    from svmith.analysis.null.split import NullSolution

_MOST_ROWS = 2000  # for kernels whose features must be factored out of the kernel matrix


def confirm_null(
    X: Matrix, kernel: Kernel, rows: Indices, signs: Vector, costs: Vector, labels: tuple[Any, Any]
) -> "NullSolution | None":
    """The exact test of a pair whose fitted w is near 0. The negative class's label is first."""
    from svmith.analysis.null.split import null_verdict

    if kernel.name == "sigmoid" or (
        kernel.name not in ("linear", "rbf") and len(rows) > _MOST_ROWS
    ):
        return None
    sides, penalties = np.zeros((2, X.shape[0]))
    sides[rows], penalties[rows] = signs, costs
    test = null_verdict(kernel, X, sides, penalties, labels)
    with suppress(ValueError):  # the kernel is indefinite, so w has no meaning
        if test.is_null:
            return test
    return None


def null_message(tests: list["NullSolution"], class_weights: dict[Any, float]) -> str:
    named = [f"{test.light!r} against {test.heavy!r}" for test in tests]
    first, remedy = tests[0], "No class weights help: use the RBF kernel, or other features."
    if first.factors:
        factors = zip(first.classes, first.factors, strict=True)
        repaired = class_weights | {label: class_weights[label] * f for label, f in factors}
        weights = ", ".join(f"{label!r}: {w:.6g}" for label, w in repaired.items() if w != 1)
        remedy = f"class_weight={{{weights}}} repairs {named[0]}."
        if len(tests) > 1:
            remedy += " svmith.repair_null_solution finds weights for all pairs."
    return (
        f"The optimum is the null solution w = 0 for {first_few(named)}: at any C, "
        f"that model is constant and predicts one class. {remedy}"
    )
