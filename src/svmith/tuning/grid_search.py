"""The exact grid search over C and gamma, with the interface of `GridSearchCV`."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from svmith.data.partitions.lazy import by_partition
from svmith.estimators.stored.pickling import StoredEstimator
from svmith.estimators.validation.inputs import (
    check_rows,
    check_weights,
)
from svmith.estimators.validation.parameters import (
    RULES,
    ParameterError,
    check_parameters,
    one_of,
    resolve_kernel,
)
from svmith.kernels import Indices, Matrix, Vector
from svmith.training.pairs import vote
from svmith.tuning.grid import Fold, Grid
from svmith.tuning.held_out import (
    HeldOutRegressor,
    Metric,
)

_SEARCH_PARAMETERS = ("Cs", "gammas", "cv", "scoring", "refit")
_RULES = RULES | {"kernel": one_of("rbf", "linear", "poly", "sigmoid")}


def _predictions(n_classes: int | None, values: Vector) -> NDArray[Any]:
    """Rows x Cs, from rows x Cs x functions."""
    if not n_classes:
        return values[:, :, 0]
    if n_classes == 2:
        return values[:, :, 0] >= 0
    by_pair = values.T.reshape(values.shape[2], values.shape[1] * len(values))
    return vote(by_pair.T, n_classes).reshape(values.shape[1], -1).T


class GridSearch(StoredEstimator):
    _estimator: Any
    _metrics: dict[str, Metric]  # the first is the default
    Cs: Any
    gammas: Any
    cv: Any
    scoring: Any
    refit: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _model(self, **setting: Any) -> Any:
        fixed = {k: v for k, v in self.get_params(False).items() if k not in _SEARCH_PARAMETERS}
        return self._estimator(**fixed, **setting)

    def _axis(self, name: str, default: ArrayLike) -> list[Any]:
        given = getattr(self, name)
        values: list[Any] = np.atleast_1d(default if given is None else given).tolist()
        if not values or not all(isinstance(v, int | float) and 0 < v < np.inf for v in values):
            raise ParameterError(
                f"{name} must be a list of numbers above 0. Got {given!r} instead."
            )
        return values

    def _targets(self, y: Any, weights: Vector) -> tuple[NDArray[Any], NDArray[Any]]:
        """y as scorers see it, and as the grid does."""
        raise NotImplementedError

    def _fold_weights(self, targets: NDArray[Any], weights: Vector) -> Vector:
        return weights

    def _stand_in(self, rows: Matrix, values: Vector, train: Callable[[], Any]) -> Any:
        return HeldOutRegressor(rows, values, train)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score every setting on every fold, and refit the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for both the fits and the scores.
        groups : array-like of shape (n_samples,), default=None
            For a splitter that keeps groups together.

        Returns
        -------
        self
        """
        check_parameters(self, _RULES)
        self.__dict__.pop("best_estimator_", None)
        rows = check_rows(self, X, reset=True)
        weights = check_weights(sample_weight, rows.shape[0])
        y, targets = self._targets(y, weights)
        splits = list(check_cv(self.cv, y, classifier=is_classifier(self)).split(rows, y, groups))
        if not splits:
            raise ValueError("cv gave no folds. Pass a number of folds, or a splitter.")
        Cs, gammas = self._axis("Cs", 2.0 ** np.arange(-3, 14, 2)), self.gammas
        if gammas is None:
            scale = resolve_kernel(self._model(), rows, weights).gamma
            gammas = scale * 2.0 ** np.arange(-8, 5, 2) if scale else [1.0]
        gammas = self._axis("gammas", gammas)
        scores, seconds = self._search(rows, y, targets, weights, splits, Cs, gammas)
        self._report([{"C": C, "gamma": gamma} for C in Cs for gamma in gammas], scores, seconds)
        if self.refit:
            began = time.perf_counter()
            self.best_estimator_ = self._model(**self.best_params_).fit(X, y, sample_weight)
            self.refit_time_ = time.perf_counter() - began
            self.n_iter_ = self.best_estimator_.n_iter_
            if is_classifier(self):
                self.classes_ = self.best_estimator_.classes_
        return self

    def _search(
        self,
        X: Matrix,
        y: NDArray[Any],
        targets: NDArray[Any],
        weights: Vector,
        splits: list[tuple[Indices, Indices]],
        Cs: list[float],
        gammas: list[float],
    ) -> tuple[Vector, Vector]:
        """The score and the seconds of each setting (C first) on each fold."""
        model, numbers = self._model(), np.arange(len(y))
        trained = [weights * np.bincount(numbers[train], minlength=len(y)) for train, _ in splits]
        tested = [numbers[test][weights[test] > 0] for _, test in splits]
        folds = [
            Fold(self._fold_weights(targets, w), t) for w, t in zip(trained, tested, strict=True)
        ]
        kernels = [resolve_kernel(model.set_params(gamma=gamma), X, weights) for gamma in gammas]
        distinct = list(dict.fromkeys(kernels))
        rising, stages = np.unique(Cs, return_inverse=True)
        options = {
            name: getattr(model, name) for name in ("tol", "max_iter", "cache_size", "n_jobs")
        }
        grid = Grid(X, targets, len(self.classes_) if is_classifier(self) else None, **options)
        name = self.scoring or next(iter(self._metrics))
        metric = self._metrics.get(name) if isinstance(name, str) else None
        scorer = None if metric else check_scoring(model, self.scoring)
        scores, seconds = np.full((2, len(rising), len(distinct), len(folds)), np.nan)
        unfinished = 0
        # A general scorer needs all the pairs' values, so they are held for one kernel at a time.
        for batch in [distinct] if metric else [[kernel] for kernel in distinct]:
            then = partial(_predictions, grid.n_classes) if metric else None
            results = grid.evaluate(
                batch, folds, rising, epsilon=getattr(model, "epsilon", 0), then=then
            )
            for kernel, paths in zip(batch, results, strict=True):
                for fold, (path, test) in enumerate(zip(paths, tested, strict=True)):
                    at = slice(None), distinct.index(kernel), fold
                    seconds[at] = path.seconds / len(rising)
                    unfinished += path.converged.tolist().count(False)
                    if not metric:
                        reals = [self._model(C=C, gamma=kernel.gamma) for C in rising]
                        trains = [partial(real.fit, X, y, trained[fold]) for real in reals]
                        held = X[test], y[test], weights[test]
                        scores[at] = self._scores(scorer, held, path.values, trains)
                    elif len(test):
                        shares = weights[test] / weights[test].sum()
                        scores[at] = metric(targets[test, None], path.values, shares)
        if unfinished:
            warnings.warn(
                f"{unfinished} of the grid's {scores.size} fits stopped short of tol. Scale the "
                "columns, leave out the largest values of C, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        picked = np.ix_(stages, np.array([distinct.index(kernel) for kernel in kernels]))
        return scores[picked].reshape(-1, len(folds)), seconds[picked].reshape(-1, len(folds))

    def _scores(
        self, scorer: Any, held: tuple[Any, ...], values: Vector, trains: list[Any]
    ) -> list[float]:
        """A scorer's verdict on each C, given the held-out rows, targets and weights."""
        rows, truth, weights = held
        weighted = {"sample_weight": weights} if np.ptp(weights) else {}
        models = (self._stand_in(rows, values[:, at], train) for at, train in enumerate(trains))
        return [scorer(model, rows, truth, **weighted) for model in models]

    def _report(self, settings: list[dict[str, float]], scores: Vector, seconds: Vector) -> None:
        means = scores.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError(
                "The score is undefined on some fold for every setting. Use fewer folds, so that "
                "each has enough rows, or another score."
            )
        losses = np.nan_to_num(-means.round(12), nan=np.inf)
        self.cv_results_: dict[str, Any] = {
            "mean_fit_time": seconds.mean(axis=1),
            "std_fit_time": seconds.std(axis=1),
            "mean_score_time": np.zeros(len(means)),  # shared, and counted with the fits
            "std_score_time": np.zeros(len(means)),
            **{f"param_{key}": np.array([s[key] for s in settings]) for key in ("C", "gamma")},
            "params": settings,
            **{f"split{fold}_test_score": column for fold, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32),
        }
        self.best_index_, self.n_splits_ = int(losses.argmin()), scores.shape[1]
        self.best_params_, self.best_score_ = settings[self.best_index_], means[self.best_index_]

    @property
    def _best(self) -> Any:
        check_is_fitted(self, "best_params_")
        if not hasattr(self, "best_estimator_"):
            raise NotFittedError("This search kept no model. Fit it again with refit=True.")
        return self.best_estimator_

    @by_partition
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The best model's predictions."""
        return self._best.predict(X)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The best model's score, by `scoring`."""
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(self._best, self.scoring)(self._best, X, y, **weighted))
