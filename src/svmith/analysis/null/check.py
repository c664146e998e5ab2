"""Findings of null solutions, within a fixed amount of work."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from svmith.analysis.checks.finding import Finding, finding
from svmith.analysis.inputs import class_sample
from svmith.analysis.null.solution import Problem
from svmith.analysis.null.split import NullSolution
from svmith.data.names import first_few

_MAX_ROWS, _MAX_VALUES = 100_000, 2e6
_MAX_STEPS = 60
_WORK = 6e8  # for the pairs, and again for the splits against the rest; roughly nanoseconds


def null_splits(problem: Problem) -> Iterator[Finding]:
    """The pairs, and the classes against the rest, whose linear SVM is constant."""
    n_rows, many = len(problem.penalties), len(problem.data.labels) > 2
    problem = _sample(problem)
    sampled = len(problem.penalties) < n_rows
    source = " Estimated from a sample of the rows." if sampled else ""
    null, untested = _null_among(problem, problem.pairs())
    if null:
        named = first_few([f"{split.light!r} against {split.heavy!r}" for split in null])
        yield finding(
            "null_solution",
            True,
            f"A linear SVM is the constant classifier for {named}: at any C it always predicts "
            f"the second class, which surrounds the first.{source}",
            _advice(null, 'class_weight="balanced"' if many else None),
            splits=[_describe(split) for split in null],
            untested=untested,
            sampled=sampled,
        )
    null, untested = _null_among(problem, problem.against_rest() if many else ())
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


def _sample(problem: Problem) -> Problem:
    """Thin the large classes, and let the rows that stay carry their class's total penalty."""
    X, codes, _ = problem.data
    rows = class_sample(
        codes, int(min(_MAX_ROWS, max(2000, _MAX_VALUES * len(codes) / (X.size + 1))))
    )
    if len(rows) == len(codes):
        return problem
    kept = np.bincount(codes[rows], problem.penalties[rows])
    factors = np.bincount(codes, problem.penalties) / np.where(kept > 0, kept, 1.0)
    return problem._replace(
        data=problem.data._replace(X=X[rows], codes=codes[rows]),
        penalties=problem.penalties[rows] * factors[codes[rows]],
    )


def _null_among(problem: Problem, splits: Iterable[NullSolution]) -> tuple[list[NullSolution], int]:
    """The null splits, and how many were left open. The most lopsided are tested first."""
    X, work, null, untested = problem.data.X, _WORK, [], 0
    width = X.size / X.shape[0]
    row_cost = 100 + width * (150 if sparse.issparse(X) else 5 + min(width, 1500) / 25)
    for split in sorted(splits, key=lambda split: min(split.totals) / max(split.totals)):
        verdict = split.known_verdict
        for _ in range(_MAX_STEPS):
            if verdict is not None or work <= 0:
                break
            verdict = split.verdict(max_steps=1)
            work -= 3e5 + 80 * X.shape[1] + split.n_rows * row_cost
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
        return "The classes' centroids coincide, so no weights help. Use the RBF kernel."
    if weights is None:
        factors = zip(null[0].classes, null[0].factors or (), strict=True)
        by_label = ", ".join(f"{label!r}: {factor:.6g}" for label, factor in factors)
        weights = f"the class weights multiplied by {{{by_label}}}"
    return (
        f"Use the RBF kernel, or repair the linear SVM with {weights}. Scaling the columns "
        "cannot help; better features can."
    )
