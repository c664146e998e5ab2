"""Findings of null solutions, within a fixed amount of work."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from svmith.analysis.checks.finding import Finding, finding
from svmith.analysis.inputs import Array, even_sample
from svmith.analysis.null.solution import WeightedProblem
from svmith.analysis.null.split import NullSolution
from svmith.data.names import first_few
from svmith.data.sampling import restore_class_totals
from svmith.runtime.deadline import Deadline

_MAX_ROWS = 100_000
_MAX_VALUES = 2e6
_MAX_STEPS = 60
_WORK = 6e8  # for the pairs, and again for the splits against the rest; roughly nanoseconds
_NO_CHANGE = "svmith fit and the Auto estimators need no change."


def null_splits(problem: WeightedProblem, deadline: Deadline) -> Iterator[Finding]:
    """The pairs, and the classes against the rest, whose linear SVM is constant."""
    n_rows = len(problem.penalties)
    many = len(problem.data.labels) > 2
    problem = _sample(problem)
    sampled = len(problem.penalties) < n_rows
    source = " Estimated from a sample of the rows." if sampled else ""
    null, untested = _null_among(problem, problem.pairs(), deadline)
    if null:
        named = first_few([f"{split.light!r} against {split.heavy!r}" for split in null])
        yield finding(
            "null_solution",
            False,
            f"A plain linear SVM is the constant classifier for {named}: at any C it always "
            f"predicts the second class, which surrounds the first.{source}",
            _advice(null, 'class_weight="balanced"' if many else None),
            splits=[_describe(split) for split in null],
            untested=untested,
            sampled=sampled,
        )
    null, untested = _null_among(problem, problem.against_rest() if many else (), deadline)
    if null:
        named = first_few([repr(split.classes[1]) for split in null])
        yield finding(
            "null_one_against_rest",
            False,
            f"A linear SVM of one class against the rest is the constant classifier for {named}. "
            f"This affects one-against-rest models; SVC trains pairs.{source}",
            _advice(null, 'class_weight="balanced" in each split'),
            splits=[_describe(split) for split in null],
            untested=untested,
            sampled=sampled,
        )


def _sample(problem: WeightedProblem) -> WeightedProblem:
    """Thin the large classes, and let the rows that stay carry their class's total penalty."""
    X, codes, _ = problem.data
    size = int(min(_MAX_ROWS, max(2000, _MAX_VALUES * len(codes) / (X.size + 1))))
    if len(codes) <= size:
        return problem
    rows = even_sample(codes, size)
    rows = rows[problem.penalties[rows] > 0]
    totals: Array = np.bincount(codes, problem.penalties)
    return problem._replace(
        data=problem.data._replace(X=X[rows], codes=codes[rows]),
        penalties=restore_class_totals(codes[rows], problem.penalties[rows], totals),
    )


def _null_among(
    problem: WeightedProblem, splits: Iterable[NullSolution], deadline: Deadline
) -> tuple[list[NullSolution], int]:
    """The null splits, and how many were left open. The most lopsided are tested first."""
    X = problem.data.X
    width = X.size / X.shape[0]
    row_cost = 100 + width * (150 if sparse.issparse(X) else 5 + min(width, 1500) / 25)
    work_left = _WORK
    null = []
    untested = 0
    for split in sorted(splits, key=lambda split: min(split.totals) / max(split.totals)):
        verdict = split.known_verdict
        for _ in range(_MAX_STEPS):
            if verdict is not None or work_left <= 0 or deadline.expired:
                break
            verdict = split.verdict(max_steps=1, deadline=deadline)
            work_left -= 3e5 + 80 * X.shape[1] + split.n_rows * row_cost
        if verdict:
            null.append(split)
        untested += verdict is None
        split.release()
    return null, untested


def _describe(split: NullSolution) -> dict[str, Any]:
    """None stands for the rest. `weight` multiplies the penalties of the class never predicted."""
    light_weight = max(split.totals) / min(split.totals)
    return {
        "never_predicted": split.light,
        "always_predicted": split.heavy,
        "weight": light_weight if split.factors else None,
    }


def _advice(null: list[NullSolution], weights: str | None) -> str:
    if not any(split.factors for split in null):
        return f"{_NO_CHANGE} For a plain SVC, use the RBF kernel: no class weights help."
    if weights is None:
        factors = zip(null[0].classes, null[0].factors or (), strict=True)
        by_label = ", ".join(f"{label!r}: {factor:.6g}" for label, factor in factors)
        weights = f"the class weights multiplied by {{{by_label}}}"
    return f"{_NO_CHANGE} For a plain SVC, use the RBF kernel, or {weights}."
