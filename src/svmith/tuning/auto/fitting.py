"""A chosen setting as a fitted model: exact where the budget allows, and otherwise small."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from svmith.estimators.base import NullSolutionWarning, adopt_model, model_of
from svmith.estimators.classifiers import SVC
from svmith.estimators.regressors import SVR
from svmith.estimators.sparse import SparseSVC, SparseSVR
from svmith.kernels import Matrix, Vector
from svmith.preprocessing.preprocessor import fit_preprocessor
from svmith.training.model import Calibration, DecisionRule
from svmith.tuning.auto.budget import Budget, fit_cost, row_cost
from svmith.tuning.auto.choice import Choice
from svmith.tuning.auto.duels import platt_coefficients
from svmith.tuning.auto.examples import Examples
from svmith.tuning.auto.setting import Wishes, class_weights, trusted_rows
from svmith.tuning.auto.trials import target_unit

_PILOTED_ROWS = 12_000
_GROWTH = 4  # from one pilot fit to the next
_POWERS = 1.4, 2.2  # of the rows, that the time of a fit grows with
_PILOT_SHARE, _SAFE_SHARE = 0.1, 0.7  # of the budget
_MOST_DENOISED = 100_000  # rows, whose neighbors take quadratic time


class Fitter:
    """Fits models of one setting to some examples, which its own plan prepares.

    Classifiers are fitted to class numbers. A model's `support_` counts in the user's rows.
    """

    def __init__(self, examples: Examples, choice: Choice, wishes: Wishes) -> None:
        self.examples, self.choice, self.wishes = examples, choice, wishes
        self.setting = choice.setting
        columns = examples.columns()
        weights = examples.weights if np.ptp(examples.weights) else None
        try:
            plan = fit_preprocessor(columns, weights, examples.plan.roles)
        except ValueError:  # no column varies among these rows, so any encoding will do
            plan = examples.plan
        encoded = plan.encode(columns)
        self.plan = plan.scaled(encoded, self.setting.scale, weights)
        self.X = self.plan.apply_steps(encoded, copy=False)
        self.least_small_seconds = 0.5 + 2e-6 * examples.size + 5e-8 * self.X.size
        self._pilot = examples.size, np.inf  # the rows and seconds of the last one
        self.factors = examples.factors
        if examples.n_classes:
            balance = self.setting.balance
            self.factors = class_weights(self.factors, examples.y, examples.weights, balance)

    @cached_property
    def trusted(self) -> Vector:
        if self.setting.denoise and self.examples.size <= _MOST_DENOISED:
            return trusted_rows(self.X, self.examples.y, self.wishes.n_jobs)
        return np.ones(self.examples.size)

    def exact(self, budget: Budget, size: int | None = None) -> Any:
        """The exact model on all examples, or on a sample of `size`."""
        setting, examples = self.setting, self.examples
        places, weights = examples.sample(size or examples.size)
        model: Any
        shared: dict[str, Any] = {"C": setting.C, "gamma": setting.gamma or "scale"}
        if examples.n_classes:
            model = SVC(**shared)
        else:
            model = SVR(epsilon=setting.epsilon, tol=1e-3 * target_unit(examples), **shared)
        self._fit(model, places, weights, budget)
        n_iter, width = np.sum(model.n_iter_), row_cost(self.X)
        budget.charge(fit_cost(len(places), examples.n_classes, len(model.support_), n_iter, width))
        if examples.n_classes:
            A, B = platt_coefficients(self.choice.sigmoids, model.classes_)
            changes = {"calibration": Calibration.of_platt(A, B), "rule": DecisionRule(True)}
            adopt_model(model, replace(model_of(model), support=model.support_, **changes))  # type: ignore[arg-type]
        return model

    def largest_exact(self, budget: Budget) -> Any:
        """The exact model on all examples, or if that would overrun the budget, on a sample.

        Fits on growing samples foretell the time, and always leave a model in hand. They leave
        most of the budget to a small model, unless it is too short for one.
        """
        size = total = self.examples.size
        if budget.timed or total > _PILOTED_ROWS:
            while size // _GROWTH >= min(self.choice.n_rows / 2, 1000) and size > 400:
                size = -(-size // _GROWTH)
        # At first a fixed overhead hides how fast the time grows.
        model, power, last = None, _POWERS[0], None
        while True:
            before = budget.remaining
            trial = self.exact(budget, size)
            left, seconds = budget.remaining, max(before - budget.remaining, 1e-6)
            if size == total or left <= 0:
                return model if model is not None and budget.timed and trial.fit_status_ else trial
            if last:
                power = np.clip(np.log(seconds / last[1]) / np.log(size / last[0]) + 0.3, *_POWERS)
            model = trial
            last = self._pilot = size, seconds
            reach = size * (_SAFE_SHARE * left / seconds) ** (1 / power)
            if reach < total and (left > self.least_small_seconds or not budget.timed):
                reach *= (_PILOT_SHARE / _SAFE_SHARE) ** (1 / power)
            if reach < min(total, 1.7 * size):
                return model
            size = int(min(total, _GROWTH * size, reach))

    def larger_exact(self, budget: Budget) -> Any | None:
        """After `largest_exact`: spend what is left on a larger sample, if it allows one."""
        size, seconds = self._pilot
        reach = size * (_SAFE_SHARE * max(budget.remaining, 0) / seconds) ** (1 / _POWERS[1])
        if reach < 1.2 * size:
            return None
        model = self.exact(budget, int(reach))
        return None if model.fit_status_ else model

    def small(self, budget: Budget, max_centers: int | None, gamma: float | None = None) -> Any:
        """A model with few centers. Each must cover more ground, so it finds its own gamma."""
        kind, wishes = SparseSVC if self.examples.n_classes else SparseSVR, self.wishes
        model = kind(
            max_centers=max_centers,
            C=wishes.C,
            gamma=gamma or wishes.gamma,
            random_state=wishes.random_state,
        )
        return self._fit(model, np.arange(self.examples.size), self.examples.weights, budget)

    def outputs(self, model: Any, X: Matrix) -> Vector:
        """The probabilities of all classes, or the values, at rows that the plan has prepared."""
        if not self.examples.n_classes:
            return model.predict(X)
        outputs = np.zeros((X.shape[0], self.examples.n_classes))
        outputs[:, model.classes_] = model.predict_proba(X)
        return outputs

    def _fit(self, model: Any, places: Any, weights: Vector, budget: Budget) -> Any:
        X = self.X if len(places) == self.examples.size else self.X[places]
        y, weights = self.examples.y[places], weights * self.trusted[places]
        if self.examples.n_classes and (self.factors != 1).any():
            model.class_weight = {code: self.factors[code] for code in np.unique(y).tolist()}
        model.kernel = self.setting.kernel
        model.n_jobs, model.max_time = self.wishes.n_jobs, budget.max_time
        with warnings.catch_warnings():  # the job's notes tell what matters of these
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.simplefilter("ignore", NullSolutionWarning)
            model.fit(X, y, weights)
        model.max_time, model.support_ = None, self.examples.rows[places[model.support_]]
        return model
