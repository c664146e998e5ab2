"""Training through pruning: from the rows near the other class outward, without confused rows."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.analysis.inputs import as_rows, take
from svmith.analysis.pruning import class_geometry, confused_rows, confusion, near_any_class
from svmith.kernels import Indices, Kernel, Matrix, Vector
from svmith.solvers.problem import DualSolution
from svmith.solvers.solve import DualSolver
from svmith.training.classification import LabeledRows, fit_classifier
from svmith.training.constraint_generation import solve_from_subset, solve_on
from svmith.training.model import KernelModel
from svmith.training.pairs import PairBatch
from svmith.training.solving import Formulation, SolverOptions

Mask = NDArray[np.bool_]
Splitter = Callable[[Matrix, Indices], Iterable[tuple[Indices, Indices]]]

_QUANTILES = (0.75, 0.5, 0.25)  # of the negative confusion degrees: the thresholds tried beside 0
_EVIDENCE = 1.0  # standard errors by which a threshold must beat removing nothing


class PruningSettings(NamedTuple):
    """The parameters of `PrunedSVC`. `space` is the kernel in which distances are measured."""

    rule: str | None
    add_back: bool
    n_neighbors: int
    space: Kernel


def fit_pruned_classifier(
    data: LabeledRows,
    kernel: Kernel,
    formulation: Formulation,
    options: SolverOptions,
    pruning: PruningSettings,
    removed: Mask,
    calibration_seed: int | None = None,
) -> tuple[KernelModel, Mask]:
    """Fit C-SVC without the `removed` rows, which still count in the probabilities.

    Each pair, and each of its calibration folds, is pruned on its own. Returns the model, and
    the rows that took part in the final solve of some pair.
    """
    X = as_rows(data.X)
    took_part = np.zeros(len(removed), bool)

    def solve_pair(solver: DualSolver, pair: PairBatch) -> DualSolution:
        allowed = (pair.weights > 0) & ~removed[pair.numbers]
        weights = pair.weights * allowed
        # The published order measures the classes before the confused rows go.
        members = _near(X, pair._replace(weights=weights) if pruning.add_back else pair, pruning)
        members = members[allowed[members]]
        for sign in np.setdiff1d((-1, 1), pair.signs[members]):  # never leave a class empty
            members = np.r_[members, np.flatnonzero(allowed & (pair.signs == sign))]
        problem = formulation.classification(pair.rows, pair.signs, weights)
        if pruning.add_back:
            members, solution = solve_from_subset(solver, problem, members)
        else:
            solution = solve_on(solver, problem, members)
        if pair.weights.all():  # no row is held out
            took_part[pair.numbers[members]] = True
        return solution

    def solve(solver: DualSolver, batch: PairBatch) -> DualSolution:
        pairs = map(batch.pair, range(len(batch.offsets) - 1))
        return DualSolution.join([solve_pair(solver, pair) for pair in pairs])

    model = fit_classifier(
        data, kernel, formulation, options, calibration_seed=calibration_seed, solve=solve
    )
    return model, took_part


def find_confused(
    data: LabeledRows,
    kernel: Kernel,
    formulation: Formulation,
    options: SolverOptions,
    pruning: PruningSettings,
    threshold: float | Splitter,
) -> tuple[float | None, Mask]:
    """Return a threshold, and the rows whose confusion degree is below minus that threshold.

    If folds are given in place of a threshold, they choose one, or None to remove no rows.
    """
    used = np.flatnonzero(data.codes >= 0)
    X = take(kernel, as_rows(data.X), used)
    rows = data._replace(X=X, codes=data.codes[used], weights=data.weights[used])
    _, degrees = _degrees(rows, pruning, options.n_jobs)
    chosen: float | None = None
    if not callable(threshold):
        chosen = threshold
    elif (degrees < 0).any():
        candidates = [*np.quantile(-degrees[degrees < 0], _QUANTILES).tolist(), 0.0]
        splits = threshold(X, rows.codes)
        chosen = _best_threshold(rows, kernel, formulation, options, pruning, candidates, splits)
    confused = np.zeros(len(data.codes), bool)
    if chosen is not None:
        confused[used] = confused_rows(degrees, rows.codes, chosen)
    return chosen, confused


def _best_threshold(
    data: LabeledRows,
    kernel: Kernel,
    formulation: Formulation,
    options: SolverOptions,
    pruning: PruningSettings,
    candidates: list[float],
    splits: Iterable[tuple[Indices, Indices]],
) -> float | None:
    """Return the one with the best held-out accuracy, if it clearly beats removing nothing."""
    thresholds = [np.inf, *candidates]
    hits = np.zeros((len(thresholds), len(data.codes)))
    for train, test in splits:
        present, codes = np.unique(data.codes[train], return_inverse=True)
        if len(present) < 2 or len(test) == 0:
            continue
        X = take(kernel, data.X, train)
        fold = LabeledRows(X, codes, present, data.weights[train], data.class_weights[present])
        held = data.X[np.ix_(test, train)] if kernel.is_precomputed else data.X[test]
        usable, degrees = _degrees(fold, pruning, options.n_jobs)
        for at, threshold in enumerate(thresholds):
            if options.deadline and options.deadline.expired:
                return None
            kept = usable & ~confused_rows(degrees, codes, threshold)
            cleaned = fold._replace(codes=np.where(kept, codes, -1))
            model = fit_classifier(cleaned, kernel, formulation, options)
            hits[at, test] += model.predict(held, n_jobs=options.n_jobs) == data.codes[test]
    gains = (hits - hits[0]) * data.weights * data.class_weights[data.codes]
    best = int(gains.sum(axis=1).argmax())
    is_clear = gains[best].sum() > _EVIDENCE * np.linalg.norm(gains[best])
    return thresholds[best] if is_clear else None


def _degrees(
    data: LabeledRows, pruning: PruningSettings, n_jobs: int | None
) -> tuple[Mask, Vector]:
    """Return the rows that can be trained on, and their confusion degrees; 0 for the others."""
    space = pruning.space
    usable = np.ones(len(data.codes), bool)
    if pruning.rule and not pruning.add_back:  # the published order: geometry first
        geometry = class_geometry(space, data.X, data.codes, data.weights)
        usable = near_any_class(geometry, pruning.rule)
    rows = np.flatnonzero(usable)
    degrees = np.zeros(len(usable))
    X = take(space, data.X, rows)
    degrees[rows] = confusion(space, X, data.codes[rows], pruning.n_neighbors, n_jobs)
    return usable, degrees


def _near(X: Matrix, pair: PairBatch, pruning: PruningSettings) -> Indices:
    """Return the pair's variables that have weight, and that the geometric rule keeps."""
    places = np.flatnonzero(pair.weights)
    codes = (pair.signs[places] > 0).astype(np.intp)
    if not pruning.rule or not 0 < codes.sum() < len(codes):
        return places
    rows = take(pruning.space, X, pair.numbers[places])
    geometry = class_geometry(pruning.space, rows, codes, pair.weights[places])
    return places[near_any_class(geometry, pruning.rule)]
