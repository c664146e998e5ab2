"""The exact grid search over C and gamma, with the interface of `GridSearchCV`."""

import time
import warnings
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted

from svmith.data.weights import class_factors
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.kernel_function import KernelFunction
from svmith.estimators.stored.pickling import StoredEstimator
from svmith.estimators.validation.inputs import (
    check_labels,
    check_rows,
    check_values,
    check_weights,
    is_precomputed,
)
from svmith.estimators.validation.parameters import (
    POSITIVE,
    ParameterError,
    check_parameters,
    formulation_of,
    kernel_of,
    solver_options,
)
from svmith.kernels import Indices, Kernel, Matrix, Vector
from svmith.training.grid import Fold, PathResult, evaluate_grid
from svmith.training.pairs import count_votes, vote
from svmith.tuning.scoring import Scorer

_SEARCH_PARAMETERS = ("Cs", "gammas", "cv", "scoring", "refit")


def search_results(params: list[dict[str, Any]], scores: Vector) -> dict[str, Any]:
    """Return `cv_results_` as `GridSearchCV` has it, given scores as settings x folds."""
    means = scores.mean(axis=1)
    if np.isnan(means).all():
        raise ValueError(
            "The score is undefined (NaN) on some fold for every setting. Use fewer folds, so "
            "that each has enough rows, or another score."
        )
    losses = np.nan_to_num(-means.round(12), nan=np.inf)
    return {
        **{f"param_{key}": np.array([each[key] for each in params], float) for key in params[0]},
        "params": params,
        **{f"split{fold}_test_score": column.copy() for fold, column in enumerate(scores.T)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32),
    }


def check_axis(name: str, values: Any) -> list[float]:
    """Return one axis of a grid as a list."""
    numbers: list[float] = np.atleast_1d(values).tolist()
    if not numbers or not all(map(POSITIVE.accepts, numbers)):
        raise ParameterError(
            f"The {name!r} parameter must be a list of numbers above 0. Got {values!r} instead."
        )
    return numbers


class SearchData(NamedTuple):
    """What `fit` was given, and its checked forms."""

    X: Any  # as the estimator takes it
    y: NDArray[Any]
    matrix: Matrix  # the rows, or the kernel between them
    targets: NDArray[Any]  # class numbers, or values
    weights: Vector


class GridSearch(StoredEstimator):
    """What the searches share. `_estimator` is the class whose parameters are searched."""

    _estimator: Any
    _default_Cs = 2.0 ** np.arange(-3, 14, 2)
    Cs: Any
    gammas: Any
    cv: Any
    scoring: Any
    refit: bool
    kernel: Any
    n_jobs: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self)
        tags.input_tags.sparse = not is_precomputed(self)
        return tags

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
            Training rows, or the kernel between them for `kernel="precomputed"`.
        y : array-like of shape (n_samples,)
            Class labels, or target values.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for both the fits and the scores.
        groups : array-like of shape (n_samples,), default=None
            For a splitter that keeps groups together.

        Returns
        -------
        self
        """
        model = self._candidate()
        check_parameters(self, model._rules)
        self.__dict__.pop("best_estimator_", None)
        data = self._check_data(X, y, sample_weight)
        cv = check_cv(self.cv, data.y, classifier=is_classifier(self))
        splits = list(cv.split(data.X, data.y, groups))
        if not splits:
            raise ValueError("cv gave no folds. Pass a number of folds, or a splitter.")
        Cs = check_axis("Cs", self._default_Cs if self.Cs is None else self.Cs)
        kernels, settings = self._kernels(model, data)

        scores, seconds = self._search(data, splits, Cs, kernels, settings)
        params = [{"C": C, **setting} for C in Cs for setting in settings]
        self.cv_results_ = {
            "mean_fit_time": seconds.mean(axis=1),
            "std_fit_time": seconds.std(axis=1),
            "mean_score_time": np.zeros(len(params)),  # shared, and counted with the fits
            "std_score_time": np.zeros(len(params)),
            **search_results(params, scores),
        }
        self.n_splits_ = len(splits)
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        self.best_params_ = params[self.best_index_]
        self.best_score_ = self.cv_results_["mean_test_score"][self.best_index_]
        if self.refit:
            began = time.perf_counter()
            self.best_estimator_ = model.set_params(**self.best_params_).fit(X, y, sample_weight)
            self.refit_time_ = time.perf_counter() - began
            self.n_iter_ = self.best_estimator_.n_iter_
            if is_classifier(self):
                self.classes_ = self.best_estimator_.classes_
        return self

    def _candidate(self, **setting: Any) -> Any:
        fixed = {k: v for k, v in self.get_params(False).items() if k not in _SEARCH_PARAMETERS}
        return self._estimator(**fixed, **setting)

    def _check_data(self, X: Any, y: Any, sample_weight: Any) -> SearchData:
        if callable(self.kernel):
            matrix = KernelFunction(self.kernel, X).gram(self.n_jobs)
        else:
            X = matrix = check_rows(self, X, reset=True)
        weights = check_weights(sample_weight, matrix.shape[0])
        if not is_classifier(self):
            values = check_values(self, y, len(weights))
            return SearchData(X, values, matrix, values, weights)
        # A class that `class_weight` leaves out is still scored, as in GridSearchCV.
        self.classes_, codes, _ = check_labels(self, y, weights)
        if isinstance(class_weight := vars(self)["class_weight"], dict):
            check_labels(self, y, weights, class_weight)
        return SearchData(X, np.asarray(y).ravel(), matrix, codes, weights)

    def _kernels(self, model: Any, data: SearchData) -> tuple[list[Kernel], list[dict[str, float]]]:
        """Return the kernels of the grid, and the parameters that give each."""
        kernel = kernel_of(model, data.matrix, data.weights)
        gammas = self.gammas
        if gammas is None:
            gammas = kernel.gamma * 2.0 ** np.arange(-8, 5, 2) if kernel.gamma else [1.0]
        gammas = check_axis("gammas", gammas)
        kernels = [kernel._replace(gamma=float(g)) if kernel.gamma else kernel for g in gammas]
        return kernels, [{"gamma": gamma} for gamma in gammas]

    @property
    def _n_classes(self) -> int | None:
        return len(self.classes_) if is_classifier(self) else None

    def _class_weights(self, codes: Indices, weights: Vector) -> Vector | None:
        if (class_weight := vars(self).get("class_weight")) is None:
            return None
        totals = np.bincount(codes + 1, weights, len(self.classes_) + 1)[1:]
        return class_factors(class_weight, self.classes_, totals).clip(0)

    def _paths(
        self, data: SearchData, folds: list[Fold], Cs: Vector, kernels: list[Kernel], predicts: bool
    ) -> Iterable[list[PathResult]]:
        """Return each kernel's held-out values, or if it `predicts` its predictions, by fold."""
        weighted = []
        for fold in folds:
            factors = self._class_weights(data.targets, fold.weights)
            weights = fold.weights if factors is None else fold.weights * factors[data.targets]
            weighted.append(fold._replace(weights=weights))
        evaluate = partial(
            evaluate_grid,
            data.matrix,
            data.targets,
            self._n_classes,
            folds=weighted,
            Cs=Cs,
            formulation=formulation_of(self),
            options=solver_options(self),
        )
        if predicts:
            return evaluate(kernels, then=partial(_predictions, self._n_classes))
        # A general scorer needs all the pairs' values, so one kernel's are held at a time.
        return (evaluate([kernel])[0] for kernel in kernels)

    def _answers(self, values: Vector) -> dict[str, NDArray[Any]]:
        """Return what an estimator's methods would, given rows x functions."""
        if not (n_classes := self._n_classes):
            return {"predict": values[:, 0]}
        scores = values[:, 0] if n_classes == 2 else count_votes(values, n_classes, break_ties=True)
        return {"predict": vote(values, n_classes), "decision_function": scores}

    def _search(
        self,
        data: SearchData,
        splits: list[tuple[Indices, Indices]],
        Cs: list[float],
        kernels: list[Kernel],
        settings: list[dict[str, float]],
    ) -> tuple[Vector, Vector]:
        """Return the score and the seconds of each setting, with C as the outer loop, by fold."""
        X, y, _, targets, weights = data
        numbers = np.arange(len(y))
        trained = [weights * np.bincount(numbers[train], minlength=len(y)) for train, _ in splits]
        folds = [
            Fold(own, numbers[test][weights[test] > 0])
            for own, (_, test) in zip(trained, splits, strict=True)
        ]
        scorer = Scorer(self.scoring, self.classes_ if is_classifier(self) else None)
        distinct = list(dict.fromkeys(kernels))
        rising, points = np.unique(Cs, return_inverse=True)
        results = self._paths(data, folds, rising, distinct, scorer.metric is not None)

        scores, seconds = np.full((2, len(rising), len(distinct), len(folds)), np.nan)
        unfinished = 0
        for at, paths in enumerate(results):
            for fold, path in enumerate(paths):
                test = folds[fold].test
                seconds[:, at, fold] = path.seconds / len(rising)
                unfinished += path.converged.tolist().count(False)
                if len(test) == 0:
                    continue
                if scorer.metric:
                    shares = weights[test] / weights[test].sum()
                    scores[:, at, fold] = scorer.metric(targets[test, None], path.values, shares)
                    continue
                rows = _safe_indexing(X, test)
                for point, C in enumerate(rising):
                    model = self._candidate(C=C, **settings[kernels.index(distinct[at])])
                    fit = partial(model.fit, X, y, trained[fold])
                    answers = self._answers(path.values[:, point])
                    scores[point, at, fold] = scorer(
                        targets[test], weights[test], answers, rows, fit
                    )
        if unfinished:
            warnings.warn(
                f"{unfinished} of the grid's {scores.size} fits stopped short of tol. Scale the "
                "columns, leave out the largest values of C, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        picked = np.ix_(points, np.array([distinct.index(kernel) for kernel in kernels]))
        return scores[picked].reshape(-1, len(folds)), seconds[picked].reshape(-1, len(folds))

    @property
    def _best(self) -> Any:
        check_is_fitted(self, "best_params_")
        if not hasattr(self, "best_estimator_"):
            raise NotFittedError("This search kept no model. Fit it again with refit=True.")
        return self.best_estimator_

    @by_partition
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the best model's predictions."""
        return self._best.predict(X)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the best model's score, by `scoring`."""
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(self._best, self.scoring)(self._best, X, y, **weighted))


def _predictions(n_classes: int | None, values: Vector) -> NDArray[Any]:
    """Return rows x Cs, given rows x Cs x functions."""
    if not n_classes:
        return values[:, :, 0]
    if n_classes == 2:
        return values[:, :, 0] >= 0
    by_pair = values.T.reshape(values.shape[2], values.shape[1] * len(values))
    return vote(by_pair.T, n_classes).reshape(values.shape[1], -1).T
