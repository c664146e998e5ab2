"""What SVC and NuSVC share: fitting each pair of classes, and predicting from the pairs."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from svmith.data.partitions.lazy import by_partition, is_partitioned
from svmith.estimators.base import ExactSVM, make_expansion
from svmith.estimators.calibration import (
    FOLD_TOL,
    Calibration,
    deal_folds,
    decision_values,
    fit_sigmoids,
    fold_weights,
    join_sigmoids,
    near_margin,
)
from svmith.estimators.null_pairs import confirm_null, null_message
from svmith.estimators.validation.inputs import check_labels, check_weights
from svmith.kernels import Indices, Kernel, Matrix, Vector
from svmith.runtime.cluster import chosen_cluster
from svmith.runtime.deadline import Deadline
from svmith.solvers.problem import DualSolution, c_svc_problem
from svmith.solvers.solve import DualSolver
from svmith.solvers.thresholds import LARGE_PROBLEM
from svmith.training import model as record
from svmith.training.pairs import ClassPairs, Terms, to_dual_coef

_NEARLY_CONSTANT = 0.5  # the spread of decision values below which w may be 0


class _Fits(NamedTuple):
    """What is kept of the fits of a batch of pairs."""

    solution: DualSolution  # without the multipliers
    terms: Terms
    lowest: Vector  # of each pair's decision values on its own rows
    highest: Vector
    calibration: Calibration | None
    null: dict[int, Any]  # the exact test of each pair that it found null


def _has_probabilities(estimator: "BaseSVC") -> bool:
    if not estimator._calibrates:
        raise AttributeError("predict_proba needs probability=True.")
    return True


class BaseSVC(ClassifierMixin, ExactSVM):
    """One-against-one classification. A subclass says how the pairs are solved."""

    probability: bool
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any
    _spreads = True  # whether its pairs can be fitted in other processes

    def _solve_pairs(
        self, solver: DualSolver, rows: Indices, signs: Vector, weights: Vector, starts: Indices
    ) -> DualSolution:
        """Solve pairs that lie end to end. Their decision values are `signs - gradient + level`."""
        raise NotImplementedError

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any) -> bool:
        """Fit to rows in Dask partitions, and say so, if the formulation allows it."""
        return False

    def _check_feasible(self, totals: NDArray[Any]) -> None:
        """Refuse classes of these total weights, if the formulation has no solution on them."""

    @property
    def _calibrates(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the classifier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or the kernel between them for `kernel="precomputed"`.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row. One of 0 or less leaves it out.

        Returns
        -------
        self
        """
        if is_partitioned(X) and self._fit_partitions(X, y, sample_weight):
            return self
        X, deadline = self._begin_fit(X)
        weights = check_weights(sample_weight, X.shape[0])
        self.classes_, codes, self.class_weight_ = check_labels(self, y, weights, self.class_weight)
        pairs = ClassPairs(codes, len(self.classes_))
        solver, rows = self._make_solver(X, weights * (codes >= 0), pairs.order, deadline)
        weights = weights[pairs.order] * self.class_weight_[pairs.codes]
        self._check_feasible(np.bincount(pairs.codes, weights))
        folds = deal_folds(pairs.codes, self.random_state) if self._calibrates else None

        batches = pairs.batches(LARGE_PROBLEM)
        sizes = [int(pairs.sizes[batch.start]) for batch in batches]
        if len(batches) > 1 and self._spreads and (cluster := chosen_cluster()):
            plain = self._for_workers(solver.source.kernel)
            data, rest = cluster.send(X), cluster.send((plain, codes, weights, folds))
            order = np.argsort(sizes, kind="stable")[::-1]
            done = cluster.run(_fit_pairs, [(data, rest, batches[at]) for at in order], deadline)
            fits = [done[at] for at in np.argsort(order)]
        else:
            fit_batch = partial(self._fit_batch, X, solver, rows, pairs, weights, folds)
            fits = solver.map(lambda at: fit_batch(batches[at]), sizes)
        support, terms = Terms.join([fit.terms for fit in fits]).on_support()
        codes, found = pairs.codes[support], DualSolution.join([fit.solution for fit in fits])
        layout = to_dual_coef(terms, codes, pairs.n_classes)
        null = {pair: test for fit in fits for pair, test in fit.null.items()}
        if null:  # those pairs' multipliers cancel, and this makes them do so exactly
            terms.weights[
                np.isin(np.arange(len(terms.counts)), list(null)).repeat(terms.counts)
            ] = 0
        sigmoids = join_sigmoids([fit.calibration for fit in fits if fit.calibration])
        self.fit_status_ = int((found.stop != "tol").any())
        if null:
            by_label = dict(zip(self.classes_.tolist(), self.class_weight_.tolist(), strict=True))
            message = null_message(list(null.values()), by_label)
        else:
            message = self._constant_message(pairs, fits)
        solver.release()
        support, w = pairs.order[support], None if found.direction is None else found.direction[0]
        functions = terms.matrix(len(support)), found.intercept[0], w
        counts = np.bincount(codes, minlength=pairs.n_classes)
        model = record.KernelModel(
            "pairs",
            make_expansion(solver.source.kernel, X, support, *functions),
            self.classes_,
            record.Calibration(-sigmoids[:, 0], -sigmoids[:, 1]) if len(sigmoids) else None,
            record.DecisionRule(bool(len(sigmoids)), break_ties=self.break_ties),
            support=support,
            report=record.FitReport(
                found.n_iter[0], found.violation[0], found.stop[0], counts, layout, message
            ),
        )
        self._finish_fit(model)
        return self

    def _fit_batch(
        self,
        X: Matrix,
        solver: DualSolver,
        rows: Indices,
        pairs: ClassPairs,
        weights: Vector,
        folds: Indices | None,
        batch: slice,
    ) -> _Fits:
        """Solve, check and calibrate some pairs. The arrays follow `pairs.order`."""
        places, signs, starts = pairs.variables(batch)
        problems = rows[places], signs, weights[places], starts
        solutions = self._solve_pairs(solver, *problems)
        values, null = decision_values(solutions, signs), {}
        lowest, highest = (f.reduceat(values, starts[:-1]) for f in (np.minimum, np.maximum))
        for at in np.flatnonzero(highest - lowest < _NEARLY_CONSTANT).tolist():
            span, pair = slice(*starts[at : at + 2]), batch.start + at
            members = pairs.order[places[span]], signs[span], weights[places[span]]
            if test := self._make_null(
                X, solver, solutions, at, *members, [pairs.negative[pair], pairs.positive[pair]]
            ):
                null[pair] = test
        calibration = None
        if folds is not None:
            calibration = self._calibrate(solver, solutions, *problems[:3], folds[places])
        terms = Terms.of(places, solutions.coef, starts)
        return _Fits(
            solutions._replace(coef=np.empty((1, 0)), gradient=np.empty((1, 0))),
            terms,
            lowest,
            highest,
            calibration,
            null,
        )

    def _for_workers(self, kernel: Kernel) -> "BaseSVC":
        """A copy that holds only what `_fit_batch` needs, and uses one thread."""
        plain = type(self)(**self.get_params(deep=False))
        plain.set_params(kernel=kernel.name, gamma=kernel.gamma, n_jobs=1, random_state=None)
        plain.classes_ = self.classes_
        return plain

    def _make_null(
        self,
        X: Matrix,
        solver: DualSolver,
        solutions: DualSolution,
        at: int,
        rows: Indices,
        signs: Vector,
        weights: Vector,
        sides: list[int],
    ) -> Any:
        """If problem `at` is null, give it the exact null solution, and return the proof."""
        found, C = solutions.select([at]), getattr(self, "C", np.inf)
        squared_norm = (found.coef * (signs - found.gradient)).sum()
        if (
            np.inf == C
            or found.stop[0, 0] == "max_time"
            or squared_norm > 2 * self.tol * np.abs(found.coef).sum()
        ):
            return None
        labels = tuple(self.classes_[sides].tolist())
        if test := confirm_null(X, solver.source.kernel, rows, signs, C * weights, labels):
            proof: Any = test.certificate
            solutions.coef[0, slice(*solutions.offsets[at : at + 2])] = signs * proof.alpha[rows]
            solutions.group_intercepts[0, at] = proof.b
            solutions.stop[0, at] = "tol"
            if solutions.direction is not None:
                solutions.direction[0, at] = 0
        return test

    def _calibrate(
        self,
        solver: DualSolver,
        full: DualSolution,
        rows: Indices,
        signs: Vector,
        weights: Vector,
        folds: Indices,
    ) -> Calibration:
        """The sigmoids of the pairs that `full` solves."""
        values, costs = decision_values(full, signs), self._fold_costs(full, weights)
        rough = solver.with_tol(max(self.tol, FOLD_TOL * min(1.0, np.ptp(values) / 2)))

        def solve(near: Indices, held: Any, starts: Indices) -> DualSolution:
            kept = fold_weights(signs[near], (weights if costs is None else costs)[near], held)
            if costs is None:
                return self._solve_pairs(rough, rows, signs, kept, starts)
            return rough.solve(c_svc_problem(rows[near], signs[near], kept, starts))

        near = np.arange(len(rows)) if costs is None else near_margin(signs, values)
        variables = rows, signs, self._sigmoid_weights(rows, weights)
        return fit_sigmoids(solve, full, variables, folds, near)

    def _sigmoid_weights(self, rows: Indices, weights: Vector) -> Vector:
        return weights

    def _fold_costs(self, full: DualSolution, weights: Vector) -> Vector | None:
        """The costs of the C-SVC problems that `full` solves; None if there are no such."""
        return None

    def _constant_message(self, pairs: ClassPairs, fits: list[_Fits]) -> str:
        """Why the model is no classifier, or nothing if it is one."""
        lowest = np.concatenate([fit.lowest for fit in fits])
        highest = np.concatenate([fit.highest for fit in fits])
        if self.fit_status_ or ((lowest < 0) & (highest > 0)).all():
            return ""
        labels, k = self.classes_.tolist(), pairs.n_classes
        negative, positive = pairs.negative, pairs.positive
        if hasattr(self, "nu") and (lowest == highest).any():
            first = (lowest == highest).argmax()
            return (
                "The optimum is the null solution w = 0, which predicts one class, for "
                f"{labels[positive[first]]!r} against {labels[negative[first]]!r}: the classes "
                f"overlap too much for nu={self.nu}. Raise nu."
            )
        # A class that wins all of its pairs on all of their rows is predicted everywhere.
        sweeps = np.bincount(positive, lowest >= 0, k) + np.bincount(negative, highest <= 0, k)
        if sweeps.max() < k - 1:
            return ""
        return (
            f"The model predicts one class, {labels[sweeps.argmax()]!r}, for every training row. "
            "Try class_weight='balanced', scaled columns, or other values of "
            f"{'nu' if hasattr(self, 'nu') else 'C'} and gamma."
        )

    def _keep(self, model: record.KernelModel) -> None:
        super()._keep(model)
        self.classes_ = model.classes
        if not hasattr(self, "class_weight_"):
            self.class_weight_ = np.ones(len(model.classes))

    def _model_in_use(self) -> record.KernelModel:
        """`probability` and `break_ties` may have been set since the fit."""
        model = super()._model_in_use()
        if model.calibration is not None and not self._calibrates:
            rule = model.rule._replace(by_probability=False, costs=None)
            model = replace(model, calibration=None, rule=rule)
        if model.rule.break_ties != self.break_ties:
            model = replace(model, rule=model.rule._replace(break_ties=bool(self.break_ties)))
        return model

    @property
    def probA_(self) -> Vector:
        """The slope of each pair's sigmoid, as in LIBSVM. Empty without `probability`."""
        return self._platt()[0]

    @property
    def probB_(self) -> Vector:
        """The offset of each pair's sigmoid, as in LIBSVM. Empty without `probability`."""
        return self._platt()[1]

    def _platt(self) -> tuple[Vector, Vector]:
        calibration = self._model_in_use().calibration
        return (np.empty(0), np.empty(0)) if calibration is None else calibration.to_platt()

    @by_partition
    def decision_function(self, X: ArrayLike) -> Vector:
        """Decision values: one for each row with two classes, else one for each class or pair.

        With two classes, a positive value stands for `classes_[1]`. Otherwise the columns are
        the pairs (0, 1), (0, 2), ... for `decision_function_shape="ovo"`, and for "ovr" each
        class's number of wins, with ties broken by the size of the pairs' values.
        """
        by_pair = self.decision_function_shape == "ovo"
        return self._model_in_use().decision_function(*self._query(X), by_pair=by_pair)

    @by_partition
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Each row's class: the most probable with `probability=True`, else the pairs' vote."""
        model = self._model_in_use()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError(
                "break_ties needs decision_function_shape='ovr'. Set that, or break_ties=False."
            )
        return model.predict(*self._query(X))

    @available_if(_has_probabilities)
    @by_partition
    def predict_proba(self, X: ArrayLike) -> Vector:
        """The probability of each class, in the order of `classes_`."""
        model = self._model_in_use()
        if model.calibration is None:
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        return model.predict_proba(*self._query(X))

    @available_if(_has_probabilities)
    @by_partition
    def predict_log_proba(self, X: ArrayLike) -> Vector:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))


def _fit_pairs(deadline: Deadline, X: Matrix, setup: tuple[Any, ...], batch: slice) -> _Fits:
    """A cluster's task: one batch of pairs, on a solver of its own."""
    model, codes, weights, folds = setup
    pairs = ClassPairs(codes, len(model.classes_))
    solver, rows = model._make_solver(X, weights, pairs.order, deadline)
    fits: _Fits = model._fit_batch(X, solver, rows, pairs, weights, folds, batch)
    return fits
