"""Class weights, or rows to drop, that turn a constant SVM into one that predicts both classes."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmith.analysis.feature_space import kernel_sums
from svmith.analysis.inputs import Array, take
from svmith.analysis.null.program import Offsets
from svmith.analysis.null.solution import WeightedProblem, state_problem
from svmith.analysis.null.split import NullSolution, null_verdict
from svmith.kernels.source import KernelSource
from svmith.runtime.threads import single_threaded_blas
from svmith.solvers.problem import c_svc_problem
from svmith.solvers.solve import DualSolver

_CLEAR = 0.01  # a decision value that no solver at its default tolerance puts on the other side


class Repair(NamedTuple):
    """What to change: fit `SVC(class_weight=class_weight)` on `X[keep], y[keep]`.

    Attributes
    ----------
    class_weight : dict or None
        Weights by label, including those that were passed in. None means no weights.
    keep : ndarray of bool
        The rows to train on.
    repaired : list of tuple
        The pairs of labels whose SVM was constant. Empty if nothing needed repair.
    """

    class_weight: dict[Any, float] | None
    keep: Array
    repaired: list[tuple[Any, Any]]


def repair_null_solution(
    X: Any,
    y: Any,
    method: str = "reweight",
    *,
    class_weight: Any = None,
    sample_weight: Any = None,
    C: float = 1.0,
    kernel: Any = "linear",
    gamma: float | str = "scale",
    degree: int = 3,
    coef0: float = 0.0,
) -> Repair:
    """Change a null problem so that its SVM predicts both classes.

    With over two classes this holds for every pair that was null. To repair one class against
    the rest, pass `y == label`. A problem that is not null comes back unchanged.

    Parameters
    ----------
    X, y, class_weight, sample_weight, kernel, gamma, degree, coef0
        As in `null_solution`.
    method : {"reweight", "drop"}, default "reweight"
        "reweight" gives every class the same total penalty. "drop" removes few rows of the heavy
        class and keeps the penalties, so it also works when those are infinite.
    C : float, default 1.0
        The C of the SVM that will be fitted. A smaller one needs a stronger repair.

    Returns
    -------
    Repair

    Raises
    ------
    ValueError
        If `method` cannot repair the problem. The message says why.
    """
    if method not in ("reweight", "drop"):
        raise ValueError(f'method must be "reweight" or "drop", not {method!r}.')
    problem = state_problem(X, y, class_weight, sample_weight, C, kernel, gamma, degree, coef0)
    weights = problem.class_weights
    keep = np.ones(len(problem.penalties), dtype=bool)
    with single_threaded_blas():
        null = [split.classes for split in problem.pairs() if split.is_null]
        if null and method == "drop":
            keep = _rows_to_keep(problem, null)
        elif null:
            weights = weights * _balancing_factors(problem, null)
    changed = class_weight is not None or (null and method == "reweight")
    by_label = dict(zip(problem.data.labels, weights.tolist(), strict=True))
    return Repair(by_label if changed else None, keep, null)


def _balancing_factors(problem: WeightedProblem, pairs: list[tuple[Any, Any]]) -> Array:
    """A multiplier for each class, with which the SVMs of these pairs predict both classes."""
    totals = np.bincount(problem.data.codes, problem.penalties)
    if np.isinf(totals).any():
        raise ValueError(
            f"Class {problem.data.labels[totals.argmax()]!r} has an infinite penalty, which no "
            'weight can match. Use method="drop", or make the penalty finite.'
        )
    factors = totals.max() / np.where(totals > 0, totals, totals.max())
    balanced = problem._replace(penalties=problem.penalties * factors[problem.data.codes])
    common = 1.0
    for split in balanced.pairs():
        if split.classes in pairs:
            if split.factors is None:
                raise _same_centroid(split)
            common = max(common, min(split.factors))
    return common * factors


def _same_centroid(split: NullSolution) -> ValueError:
    first, second = split.classes
    return ValueError(
        f"Classes {first!r} and {second!r} have the same centroid, so no direction favors either "
        "and no repair exists. Add features that tell them apart, or change the kernel."
    )


def _rows_to_keep(problem: WeightedProblem, pairs: list[tuple[Any, Any]]) -> Array:
    """Drop rows pair by pair, and start over after each drop, which can upset other pairs."""
    left = problem._replace(penalties=problem.penalties.copy())
    pairs = list(pairs)
    while split := next((s for s in left.pairs() if _is_constant(left, s, pairs)), None):
        pairs.append(split.classes)
        left.penalties[_rows_to_drop(left, split)] = 0.0
    return left.penalties == problem.penalties


def _is_constant(
    problem: WeightedProblem, split: NullSolution, pairs: list[tuple[Any, Any]]
) -> bool:
    return split.is_null or (
        split.classes in pairs and not all(_predicted(problem, *_light_and_heavy(problem, split)))
    )


def _light_and_heavy(problem: WeightedProblem, split: NullSolution) -> tuple[Array, Array]:
    members = dict(zip(problem.data.labels, problem.members(), strict=True))
    return members[split.light], members[split.heavy]


def _rows_to_drop(problem: WeightedProblem, split: NullSolution) -> Array:
    """The shortest prefix of an order of the heavy rows without which both classes appear."""
    light, heavy = _light_and_heavy(problem, split)

    def frees_light(order: Array, count: int) -> bool:
        return _predicted(problem, light, order[count:])[0]

    best = heavy
    for order in _orders(problem, split, light, heavy):
        count = bisect_left(range(len(best)), True, 1, key=partial(frees_light, order))
        if count < len(best) and all(_predicted(problem, light, order[count:])):
            best = order[:count]
    if len(best) == len(heavy):
        raise ValueError(
            f"Dropping rows of class {split.heavy!r} never makes the SVM predict both it and "
            f"class {split.light!r}: the class would be emptied, or the penalties are too small "
            'for the scale of X. Raise C, scale the columns, or use method="reweight".'
        )
    return best


def _orders(
    problem: WeightedProblem, split: NullSolution, light: Array, heavy: Array
) -> Iterator[Array]:
    """The heavy rows, those furthest toward the light class first, by two measures."""
    kernel = problem.kernel
    rows = np.r_[heavy, light]
    X = take(kernel, problem.data.X, rows)
    count = len(heavy)
    mass = problem.penalties[rows]
    if np.isinf(mass[:count]).any():
        mass[:count] = 1.0
    mass[:count] /= mass[:count].sum()
    mass[count:] /= mass[count:].sum()
    signs = np.where(np.arange(len(rows)) < count, -1.0, 1.0)
    if null_verdict(kernel, X, signs, mass).is_null:
        raise _same_centroid(split)
    toward = kernel_sums(kernel, X, (signs * mass)[:, None])[:count, 0]
    yield heavy[np.argsort(-toward, kind="stable")]
    if kernel.is_linear:  # Fisher's direction, which does not depend on the columns' units
        offsets = Offsets(X[:count], X[count:], mass[count:])
        away = offsets.normal_solver(mass[:count], 1.0)(offsets.combine(mass[:count]))
        yield heavy[np.argsort(offsets.project(away), kind="stable")]


def _predicted(problem: WeightedProblem, light: Array, heavy: Array) -> tuple[bool, bool]:
    """Whether the SVM of these rows clearly predicts a light row, and a heavy row, correctly."""
    kernel = problem.kernel
    rows = np.r_[light, heavy]
    X = take(kernel, problem.data.X, rows)
    penalties = problem.penalties[rows]
    signs = np.where(np.arange(len(rows)) < len(light), 1.0, -1.0)
    split = null_verdict(kernel, X, signs, penalties)
    if split.is_null:
        return split.heavy == 1, split.heavy == -1
    # The classes' multipliers have equal sums, so this cap on infinite penalties never binds.
    dual = c_svc_problem(np.arange(len(rows)), signs, np.minimum(penalties, 2 * min(split.totals)))
    solution = DualSolver(KernelSource(kernel, X)).solve(dual)
    margins = signs * (signs - solution.gradient[0] + solution.intercept[0])
    return margins[signs > 0].max() > _CLEAR, margins[signs < 0].max() > _CLEAR
