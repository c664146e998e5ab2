"""Finding the class pairs whose optimum is w = 0, and telling the user of a constant model."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from svmith.data.names import first_few
from svmith.kernels import Kernel, Matrix, Vector
from svmith.runtime.deadline import Deadline
from svmith.solvers.problem import DualSolution
from svmith.training.pairs import PairBatch, pair_classes

if TYPE_CHECKING:
    from svmith.analysis.null.split import NullSolution

_NEARLY_CONSTANT = 0.5  # the range of decision values below which w may be 0
_MOST_ROWS = 2000  # for kernels whose features must be factored out of the kernel matrix


def suspects(solution: DualSolution, signs: Vector, ranges: Vector, tol: float) -> list[int]:
    """Return the pairs whose w is 0 to within `tol`, given the range of their decision values."""
    found = []
    for at in (ranges < _NEARLY_CONSTANT).nonzero()[0].tolist():
        span = slice(*solution.offsets[at : at + 2])
        coef = solution.coef[0, span]
        squared_norm = (coef * (signs[span] - solution.gradient[0, span])).sum()
        if solution.stop[0, at] != "max_time" and squared_norm <= 2 * tol * np.abs(coef).sum():
            found.append(at)
    return found


def prove_null(
    X: Matrix, kernel: Kernel, pair: PairBatch, C: float, labels: list[Any], deadline: Deadline
) -> NullSolution | None:
    """Return the proof that a pair's optimum is w = 0, if any. The negative label comes first."""
    from svmith.analysis.null.split import null_verdict

    if not (kernel.is_semidefinite or kernel.is_precomputed):
        return None
    if len(pair.rows) > _MOST_ROWS and not (kernel.is_linear or kernel.is_strictly_definite):
        return None
    signs, costs = np.zeros((2, X.shape[0]))
    signs[pair.numbers] = pair.signs
    costs[pair.numbers] = C * pair.weights
    test = null_verdict(kernel, X, signs, costs, tuple(labels))
    with suppress(ValueError):  # a precomputed kernel is indefinite, so w has no meaning
        if test.verdict(deadline=deadline):
            return test
    return None


def make_exact(solution: DualSolution, at: int, pair: PairBatch, proof: NullSolution) -> None:
    """Replace the solution of problem `at` by the exact one that its proof holds."""
    certificate: Any = proof.certificate
    span = slice(*solution.offsets[at : at + 2])
    solution.coef[0, span] = pair.signs * certificate.alpha[pair.numbers]
    solution.gradient[0, span] = pair.signs
    solution.group_intercepts[0, at] = certificate.b
    solution.stop[0, at] = "tol"
    if solution.direction is not None:
        solution.direction[0, at] = 0


def null_message(
    proofs: list[NullSolution],
    classes: NDArray[Any],
    class_weights: Vector,
    deadline: Deadline | None,
) -> str:
    """Name the null pairs, and the class weights that repair the first."""
    named = [f"{proof.light!r} against {proof.heavy!r}" for proof in proofs]
    remedy = "No class weights help: use the RBF kernel, or other features."
    try:
        factors = proofs[0].find_factors(deadline)
    except TimeoutError:
        factors = None
        remedy = "svmith.repair_null_solution looks for class weights that repair it."
    if factors:
        repaired = dict(zip(classes.tolist(), class_weights.tolist(), strict=True))
        for label, factor in zip(proofs[0].classes, factors, strict=True):
            repaired[label] *= factor
        weights = ", ".join(f"{label!r}: {w:.6g}" for label, w in repaired.items() if w != 1)
        remedy = f"class_weight={{{weights}}} repairs {named[0]}."
        if len(proofs) > 1:
            remedy += " svmith.repair_null_solution finds weights for all pairs."
    return (
        f"The optimum is the null solution w = 0 for {first_few(named)}: at any C, "
        f"that model is constant and predicts one class. {remedy}"
    )


def constant_message(
    lowest: Vector, highest: Vector, classes: NDArray[Any], nu: float | None
) -> str:
    """Say why a model is no classifier, if so, given each pair's extreme values on its own rows."""
    if np.count_nonzero((lowest < 0) & (highest > 0)) == len(lowest):
        return ""
    labels = classes.tolist()
    k = len(labels)
    positive, negative = pair_classes(k)
    if nu is not None and (lowest == highest).any():
        first = (lowest == highest).argmax()
        return (
            "The optimum is the null solution w = 0, which predicts one class, for "
            f"{labels[positive[first]]!r} against {labels[negative[first]]!r}: the classes "
            f"overlap too much for nu={nu}. Raise nu."
        )
    # A class that wins all of its pairs on all of their rows is predicted everywhere.
    wins = np.bincount(positive, lowest >= 0, k) + np.bincount(negative, highest <= 0, k)
    if wins.max() < k - 1:
        return ""
    return (
        f"The model predicts one class, {labels[wins.argmax()]!r}, for every training row. "
        "Try class_weight='balanced', scaled columns, or other values of "
        f"{'C' if nu is None else 'nu'} and gamma."
    )
