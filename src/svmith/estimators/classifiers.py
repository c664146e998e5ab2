"""SVC and NuSVC."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from svmith.estimators.base import BaseSVM, NullSolutionWarning
from svmith.estimators.inputs import check_labels, check_weights
from svmith.estimators.pairs import ClassPairs, dual_coef_layout, gather_support, tally, vote
from svmith.estimators.parameters import keep_arguments
from svmith.estimators.probability import fit_sigmoid, probabilities
from svmith.estimators.reference import documented
from svmith.kernels import Indices, Vector
from svmith.solvers.dual import DualSolver
from svmith.solvers.problems import DualSolution, c_svc_problem, nu_svc_problem

_FOLDS = 3  # for the decision values that the sigmoids are fitted to
_FOLD_TOL = 0.05  # far below those values' own sampling error


class _Pair(NamedTuple):
    """What is kept of one pair's fit."""

    solution: DualSolution  # without its long vectors
    term: tuple[Indices, Vector]
    lowest: float  # of the decision values on the pair's rows
    highest: float
    sigmoid: tuple[float, float] | None


def _has_probabilities(estimator: "BaseSVC") -> bool:
    if not estimator._calibrates:
        raise AttributeError("predict_proba needs probability=True.")
    return True


class BaseSVC(ClassifierMixin, BaseSVM):
    """One-against-one classification. A subclass says how one pair is solved."""

    probability: bool
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    def _solve_pair(
        self, solver: DualSolver, rows: Indices, signs: Vector, weights: Vector
    ) -> DualSolution:
        """A solution whose decision values are `signs - gradient + levels[0]`."""
        raise NotImplementedError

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
        X, watch = self._begin_fit(X)
        weights = check_weights(sample_weight, X.shape[0])
        self.classes_, codes, self.class_weight_ = check_labels(self, y, weights, self.class_weight)
        pairs = ClassPairs(codes, len(self.classes_))
        solver, rows = self._make_solver(X, weights * (codes >= 0), pairs.order, watch)
        weights = weights[pairs.order] * self.class_weight_[pairs.codes]
        self._check_feasible(np.bincount(pairs.codes, weights))
        folds = self._deal_folds(pairs.codes) if self._calibrates else None

        def fit_pair(pair: int) -> _Pair:
            places, signs = pairs.members(pair)
            problem = rows[places], signs, weights[places]
            solution = self._solve_pair(solver, *problem)
            values, used = signs - solution.gradient + solution.levels[0], solution.coef != 0
            term = places[used], solution.coef[used]
            sigmoid = None
            if folds is not None:
                sigmoid = self._calibrate(solver, *problem, folds[places], values.copy())
            brief = solution._replace(coef=term[1], gradient=term[1])
            return _Pair(brief, term, values.min(), values.max(), sigmoid)

        fits = solver.map(fit_pair, pairs.sizes)
        support, coefs = gather_support([fit.term for fit in fits])
        layout = dual_coef_layout(coefs, pairs.codes[support], pairs.n_classes)
        self.n_support_ = np.bincount(pairs.codes[support], minlength=pairs.n_classes).astype(
            np.int32
        )
        self.n_iter_ = np.array([fit.solution.n_iter for fit in fits], np.int32)
        sigmoids = np.array([fit.sigmoid for fit in fits if fit.sigmoid]).reshape(-1, 2)
        # As in LIBSVM, the sigmoid of two classes gives the first one's probability.
        self.probA_, self.probB_ = sigmoids[:, 0].copy(), sigmoids[:, 1] * self._sigmoid_sign
        solutions = [fit.solution for fit in fits]
        self._finish_fit(X, solver, solutions, pairs.order[support], coefs, layout)
        self._warn_if_constant(pairs, fits)
        return self

    @property
    def _sigmoid_sign(self) -> int:
        return -1 if len(self.classes_) == 2 else 1

    def _deal_folds(self, codes: Indices) -> Indices:
        """A stratified fold for each row, given their sorted classes."""
        seed = (
            0
            if self.random_state is None
            else check_random_state(self.random_state).randint(2**31 - 1)
        )
        return np.argsort(codes + np.random.default_rng(seed).random(len(codes))) % _FOLDS

    def _calibrate(
        self,
        solver: DualSolver,
        rows: Indices,
        signs: Vector,
        weights: Vector,
        folds: Indices,
        values: Vector,
    ) -> tuple[float, float]:
        """A pair's sigmoid. `values` starts as the full fit's, which stand where a fold cannot."""
        rough = solver.with_tol(max(self.tol, _FOLD_TOL * min(1.0, np.ptp(values) / 2)))
        for fold in range(_FOLDS):
            held = folds == fold
            if held.any() and abs(signs[~held].sum()) < (~held).sum():
                solution = self._solve_pair(rough, rows, signs, weights * ~held)
                if solution.stop == "tol":
                    values[held] = (signs - solution.gradient + solution.levels[0])[held]
        return fit_sigmoid(values, signs, weights)

    def _warn_if_constant(self, pairs: ClassPairs, fits: list[_Pair]) -> None:
        labels = self.classes_.tolist()
        null = [
            f"{labels[a]!r} against {labels[b]!r}"
            for (a, b), fit in zip(pairs.pairs, fits, strict=True)
            if fit.lowest == fit.highest
        ]
        if null and hasattr(self, "nu"):
            warnings.warn(
                f"The optimum is the null solution w = 0, which predicts one class, for "
                f"{', '.join(null[:5])}: the classes overlap too much for nu={self.nu}. Raise nu.",
                NullSolutionWarning,
                stacklevel=3,
            )
            return
        # A class that loses none of its pairs on any of their rows is predicted for them all.
        sweeps = np.zeros(pairs.n_classes, int)
        for (first, second), fit in zip(pairs.pairs, fits, strict=True):
            if pairs.n_classes == 2:
                sweeps[:] = fit.highest < 0, fit.lowest >= 0
            else:
                sweeps[first] += fit.lowest > 0
                sweeps[second] += fit.highest <= 0
        if sweeps.max() == pairs.n_classes - 1 and not self.fit_status_:
            label = labels[sweeps.argmax()]
            warnings.warn(
                f"The model predicts one class, {label!r}, for every training row. Try "
                "class_weight='balanced', scaled columns, or other values of "
                f"{'nu' if hasattr(self, 'nu') else 'C'} and gamma.",
                NullSolutionWarning,
                stacklevel=3,
            )

    def decision_function(self, X: ArrayLike) -> Vector:
        """Decision values: one for each row with two classes, else one for each class or pair.

        With two classes, a positive value stands for `classes_[1]`. Otherwise the columns are
        the pairs (0, 1), (0, 2), ... for `decision_function_shape="ovo"`, and for "ovr" each
        class's number of wins, with ties broken by the size of the pairs' values.
        """

        def shaped(values: Vector) -> Vector:
            if len(self.classes_) == 2:
                return values[:, 0]
            if self.decision_function_shape == "ovo":
                return values
            return tally(values, len(self.classes_), break_ties=True)

        return np.ascontiguousarray(self._values(X, shaped))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Each row's class: the most probable with `probability=True`, else the pairs' vote."""
        self._check_fitted()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError(
                "break_ties needs decision_function_shape='ovr'. Set that, or break_ties=False."
            )
        if self._calibrates and len(self.probA_):
            return self.classes_[self._values(X, lambda v: self._probabilities(v).argmax(axis=1))]
        k, ties = len(self.classes_), self.break_ties
        winners = self._values(X, lambda v: vote(v, k, break_ties=ties), signs_only=not ties)
        return self.classes_[winners]

    def _probabilities(self, values: Vector) -> Vector:
        return probabilities(
            values, self.probA_, self.probB_ * self._sigmoid_sign, len(self.classes_)
        )

    @available_if(_has_probabilities)
    def predict_proba(self, X: ArrayLike) -> Vector:
        """The probability of each class, in the order of `classes_`."""
        self._check_fitted()
        if not len(self.probA_):
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        return self._values(X, self._probabilities)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: ArrayLike) -> Vector:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))


@documented
class SVC(BaseSVC):
    """C-support vector classification, with the interface of `sklearn.svm.SVC`."""

    C: float

    def __init__(
        self,
        *,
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

    def _solve_pair(
        self, solver: DualSolver, rows: Indices, signs: Vector, weights: Vector
    ) -> DualSolution:
        return solver.solve(c_svc_problem(rows, signs, min(self.C, 1e200) * weights))


@documented
class NuSVC(BaseSVC):
    """Nu-support vector classification, with the interface of `sklearn.svm.NuSVC`."""

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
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

    def _check_feasible(self, totals: NDArray[Any]) -> None:
        light, heavy = totals.argmin(), totals.argmax()
        limit, labels = 2 * totals[light] / (totals[light] + totals[heavy]), self.classes_.tolist()
        if self.nu > limit * (1 + 1e-12):
            raise ValueError(
                f"nu={self.nu} is infeasible: class {labels[light]!r} weighs {totals[light]:g} "
                f"against {totals[heavy]:g} for class {labels[heavy]!r}. Set nu to at most "
                f"{np.floor(limit * 1e6) / 1e6:g}, or use class_weight='balanced'."
            )

    def _solve_pair(
        self, solver: DualSolver, rows: Indices, signs: Vector, weights: Vector
    ) -> DualSolution:
        # A fold may hold a little less of the lighter class than nu needs.
        nu = min(self.nu, 1 - abs((signs * weights).sum()) / weights.sum())
        problem, steps, tol = nu_svc_problem(rows, signs, weights, nu), 0, solver.tol
        while True:
            solution = solver.with_tol(tol).solve(problem)
            margin = signs[0] * (solution.levels[1] - solution.levels[0]) / 2
            steps += solution.n_iter
            # Decision values are divided by the margin, and so is their violation.
            if solution.violation <= solver.tol * margin or solution.stop != "tol" or tol < 1e-9:
                break
            tol = 0.8 * solver.tol * max(margin, tol)
            problem = problem._replace(start=solution.coef, is_warm=True)
        if margin <= max(solution.violation, 1e-12) and solution.stop == "tol":
            heavier = np.copysign([1.0], (signs * weights).sum())  # no margin: the optimum is w = 0
            return DualSolution(np.zeros(len(rows)), signs, heavier, steps, 0.0, "tol")
        scale = 1 / margin if margin > 0 else 1.0
        return DualSolution(
            solution.coef * scale,
            signs + solution.gradient * scale,
            solution.levels.mean(keepdims=True) * scale,
            steps,
            solution.violation * scale,
            solution.stop,
            None if solution.direction is None else solution.direction * scale,
        )
