"""PrunedSVC."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from svmith.analysis.inputs import LINEAR, Array, as_rows, take
from svmith.analysis.pruning import (
    check_settings,
    class_geometry,
    confused_rows,
    confusion,
    near_any_class,
)
from svmith.estimators.classifiers import SVC
from svmith.estimators.one_against_one import BaseSVC
from svmith.estimators.validation.parameters import (
    BOOLEAN,
    NON_NEGATIVE,
    check_parameters,
    keep_arguments,
    one_of,
    optional,
)
from svmith.kernels import Indices, Kernel, Matrix, Vector
from svmith.runtime.deadline import Deadline
from svmith.solvers.add_back import solve_from_subset, solve_on
from svmith.solvers.problem import DualSolution, c_svc_problem
from svmith.solvers.solve import DualSolver

_RULES = {
    "add_back": BOOLEAN,
    "denoise": BOOLEAN,
    "threshold": optional(NON_NEGATIVE),
    "space": one_of("input", "kernel"),
}
_QUANTILES = (0.75, 0.5, 0.25)  # of the negative confusion degrees: the thresholds tried beside 0
_EVIDENCE = 1.0  # standard errors by which a threshold must beat removing nothing


@dataclass
class _Training:
    """What the pairs of one fit share. Rows are those of X."""

    y: Any
    X: Matrix = None
    space: Kernel = LINEAR
    row_numbers: Any = None  # from the solver's numbers to those of X


class PrunedSVC(SVC):
    """An `SVC` trained through pruning: from the rows near the other class outward.

    By default the dropped rows that matter are added back, so the model is `SVC`'s optimum.
    `denoise=True` changes the model on purpose, by removing rows that lie among other classes.

    Parameters
    ----------
    rule : {"lens", "slab"} or None, default="lens"
        The geometric rule, as in `prune`, applied to each pair of classes.
    add_back : bool, default=True
        False gives the published form, which trains on the kept rows without checking the
        others. It can be far less accurate.
    denoise : bool, default=False
        Remove the rows whose `confusion_degree` is below `-threshold`.
    threshold : float, default=None
        For `denoise`: the `epsilon` of `prune`. None chooses it by cross-validation, and removes
        no rows unless that is clearly more accurate. Test folds are never pruned.
    n_neighbors : int, default=5
        For the confusion degree.
    space : {"input", "kernel"}, default="input"
        Where distances are measured. A precomputed or callable kernel always uses its own.
    cv : int or splitter, default=5
        The folds that choose `threshold`. A number gives shuffled, stratified folds.
    **others
        As in `SVC`. `gamma` and the class weights are fixed on all rows, before pruning.

    Attributes
    ----------
    keep_ : ndarray of bool, shape (n_samples,)
        The rows that took part in the final solve of some pair.
    confused_ : ndarray of bool, shape (n_samples,)
        The rows that `denoise` removed.
    threshold_ : float or None
        The threshold used, or None if no rows were to be removed.
    **others
        As in `SVC`.
    """

    _spreads = False  # its pairs record what they prune
    rule: str | None
    add_back: bool
    denoise: bool
    threshold: float | None
    n_neighbors: int
    space: str
    cv: Any

    def __init__(
        self,
        *,
        rule: str | None = "lens",
        add_back: bool = True,
        denoise: bool = False,
        threshold: float | None = None,
        n_neighbors: int = 5,
        space: str = "input",
        cv: Any = 5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Prune and fit. The arguments are those of `SVC.fit`."""
        check_parameters(self, _RULES)
        check_settings(self.rule, self.n_neighbors)
        self._training = _Training(y)
        try:
            return super().fit(X, y, sample_weight)
        finally:
            del self._training

    def _make_solver(
        self, X: Matrix, weights: Vector, kept: Indices, deadline: Deadline, *, shift: bool = True
    ) -> tuple[DualSolver, Indices]:
        solver, rows = super()._make_solver(X, weights, kept, deadline, shift=shift)
        kernel, training = solver.source.kernel, self._training
        training.X, training.row_numbers = as_rows(X), np.zeros(X.shape[0], np.intp)
        training.row_numbers[rows] = kept
        if self.space == "kernel" or kernel.name == "precomputed":
            training.space = kernel
        self.keep_, self.confused_ = np.zeros((2, X.shape[0]), dtype=bool)
        self.threshold_ = self.threshold if self.denoise else None
        if self.denoise:
            used = np.sort(kept)
            codes = np.searchsorted(self.classes_, np.asarray(training.y).ravel()[used])
            X = take(kernel, training.X, used)
            _, degrees = self._degrees(X, codes, weights[used])
            if self.threshold is None:
                self.threshold_ = self._choose_threshold(
                    kernel, X, codes, weights[used], degrees, deadline
                )
            if self.threshold_ is not None:
                self.confused_[used] = confused_rows(degrees, codes, self.threshold_)
        return solver, rows

    def _degrees(self, X: Matrix, codes: Array, weights: Vector) -> tuple[Array, Vector]:
        """The rows that can be trained on, and their confusion degrees; 0 for the others."""
        space, degrees = self._training.space, np.zeros(len(codes))
        usable = np.ones(len(codes), dtype=bool)
        if self.rule and not self.add_back:  # the published order: geometry first
            usable = near_any_class(class_geometry(space, X, codes, weights), self.rule)
        rows = np.flatnonzero(usable)
        X = take(space, X, rows)
        degrees[rows] = confusion(space, X, codes[rows], self.n_neighbors, self.n_jobs)
        return usable, degrees

    def _choose_threshold(
        self,
        kernel: Kernel,
        X: Matrix,
        codes: Array,
        weights: Vector,
        degrees: Vector,
        deadline: Deadline,
    ) -> float | None:
        """The threshold with the best held-out accuracy, if it clearly beats removing nothing."""
        if not (degrees < 0).any():
            return None
        thresholds = [np.inf, *np.quantile(-degrees[degrees < 0], _QUANTILES).tolist(), 0.0]
        model = SVC(
            C=self.C,
            kernel=kernel.name,
            gamma=kernel.gamma,
            degree=kernel.degree,
            coef0=kernel.coef0,
            **{name: getattr(self, name) for name in ("tol", "cache_size", "max_iter", "n_jobs")},
        )
        costs = weights * self.class_weight_[codes]
        hits = np.zeros((len(thresholds), len(codes)))
        for train, test in self._folds(X, codes):
            present, seen = np.unique(codes[train], return_inverse=True)
            if len(present) < 2 or not len(test):
                continue
            rows = take(kernel, X, train)
            held = X[np.ix_(test, train)] if kernel.name == "precomputed" else X[test]
            usable, fold_degrees = self._degrees(rows, seen, weights[train])
            for at, threshold in enumerate(thresholds):
                if deadline.expired:
                    return None
                model.max_time = None if self.max_time is None else max(deadline.remaining, 1e-3)
                keep = usable & ~confused_rows(fold_degrees, seen, threshold)
                with warnings.catch_warnings(action="ignore"):  # only the final fit's matter
                    model.fit(rows, codes[train], costs[train] * keep)
                hits[at, test] += model.predict(held) == codes[test]
        gains = (hits - hits[0]) * costs
        best = int(gains.sum(axis=1).argmax())
        clear = gains[best].sum() > _EVIDENCE * np.linalg.norm(gains[best])
        return thresholds[best] if clear else None

    def _folds(self, X: Matrix, codes: Array) -> list[tuple[Indices, Indices]]:
        if not isinstance(self.cv, Integral):
            return list(check_cv(self.cv).split(X, codes))
        if self.cv < 2:
            raise ValueError(f"cv must be at least 2 folds, or a splitter; got {self.cv}.")
        random = check_random_state(0 if self.random_state is None else self.random_state)
        folds = np.empty(len(codes), np.intp)
        folds[np.argsort(codes + random.random(len(codes)))] = np.arange(len(codes)) % int(self.cv)
        return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(self.cv)]

    # Each pair, and each of its folds, is pruned on its own and from all its rows.
    _fold_costs = BaseSVC._fold_costs

    def _solve_pairs(
        self, solver: DualSolver, rows: Indices, signs: Vector, weights: Vector, starts: Indices
    ) -> DualSolution:
        spans = map(slice, starts[:-1], starts[1:])
        return DualSolution.join(
            [self._solve_pair(solver, rows[s], signs[s], weights[s]) for s in spans]
        )

    def _solve_pair(
        self, solver: DualSolver, rows: Indices, signs: Vector, weights: Vector
    ) -> DualSolution:
        training = self._training
        numbers = training.row_numbers[rows]
        allowed = (weights > 0) & ~self.confused_[numbers]
        # The published order measures the classes before the confused rows go.
        first = self._near(numbers, signs, weights * allowed if self.add_back else weights)
        first = first[allowed[first]]
        for sign in np.setdiff1d((-1, 1), signs[first]):  # never leave a class empty
            first = np.r_[first, np.flatnonzero(allowed & (signs == sign))]
        problem = c_svc_problem(rows, signs, min(self.C, 1e200) * weights * allowed)
        if self.add_back:
            first, solution = solve_from_subset(solver, problem, first)
        else:
            solution = solve_on(solver, problem, first)
        if weights.all():  # and so not a fold of the calibration
            self.keep_[numbers[first]] = True
        return solution

    def _near(self, numbers: Indices, signs: Vector, weights: Vector) -> Indices:
        """The places of the pair's rows that the geometric rule keeps."""
        places, space = np.flatnonzero(weights), self._training.space
        codes = (signs[places] > 0).astype(np.intp)
        if not self.rule or not 0 < codes.sum() < len(codes):
            return places
        X = take(space, self._training.X, numbers[places])
        return places[near_any_class(class_geometry(space, X, codes, weights[places]), self.rule)]
