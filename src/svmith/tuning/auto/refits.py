"""A fitted Auto estimator's setting, fitted again on folds of a sample, to explain the model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmith.data.columns import as_columns
from svmith.kernels import Matrix, Vector
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.tuning.auto.budget import Budget
from svmith.tuning.auto.choice import Choice
from svmith.tuning.auto.duels import filled
from svmith.tuning.auto.examples import gather, read_target
from svmith.tuning.auto.fitting import Fitter
from svmith.tuning.auto.setting import Setting, Wishes
from svmith.tuning.auto.splits import INNER_FOLDS, Folds
from svmith.tuning.auto.tables import encode

_MOST_ROWS, _FEW_ROWS = 6000, 1500  # up to the second, every fold is used


class Refit(NamedTuple):
    """One fold. X, y and `weights` are its held-out rows, with classes as numbers."""

    fitter: Fitter
    plan: Preprocessor
    X: Matrix
    y: NDArray[Any]
    weights: Vector

    def fit(self, max_centers: int | None = None) -> Any:
        """The exact model of the fold's training rows, or a small one."""
        fitter, budget = self.fitter, Budget(np.inf, timed=False)
        if max_centers is None:
            return fitter.exact(budget)
        return fitter.small(budget, max_centers, fitter.setting.gamma)


def refits(model: Any, X: Any, y: Any, weights: Any, groups: Any, times: Any) -> Iterator[Refit]:
    """The folds, given what `model` was fitted on. They keep copies, groups and times apart."""
    columns, best = as_columns(X), model.best_params_
    target = read_target(model, y, weights, columns.shape[0])
    by_label = best.get("class_weight") or {}
    factors = np.array([by_label.get(label, 1.0) for label in target.classes.tolist()])
    encoded = encode(columns, target.weights)
    examples = gather(columns, encoded, target._replace(factors=factors), groups, times, 0)
    examples = examples.sampled(_MOST_ROWS)
    wishes = Wishes(**model.get_params() | {"random_state": 0})
    setting = Setting(
        best["scale"], best["kernel"], best["C"], best["gamma"] or 0.0, best.get("epsilon", 0.0)
    )
    choice = Choice(setting, filled(np.full((2, len(factors), len(factors)), np.nan)))
    splits = Folds(examples, INNER_FOLDS).splits()
    for train, test in splits[: 1 if examples.size > _FEW_ROWS else None]:
        fitter, held = Fitter(examples.take(train), choice, wishes), examples.take(test)
        yield Refit(
            fitter, fitter.plan, fitter.plan.transform(held.columns()), held.y, held.weights
        )
