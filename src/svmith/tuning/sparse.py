"""SparseSVCCV."""

import copy
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv

from svmith.data.blocks import RowBlocks
from svmith.estimators.sparse import SparseSVC
from svmith.estimators.sparse_base import BaseSparseSVC
from svmith.estimators.validation.parameters import ParameterError, keep_arguments, resolve_kernel
from svmith.kernels import Indices, Kernel, Vector
from svmith.runtime.cluster import chosen_cluster
from svmith.runtime.compiler import clock
from svmith.runtime.deadline import Deadline
from svmith.runtime.threads import fan_out, single_threaded_blas

_PAPER_GAMMAS, _PAPER_DS = 2.0 ** np.arange(-10, 11), 2.0 ** np.arange(11)
_GAMMA_FACTORS = 2.0 ** np.arange(-3, 4)  # on gamma="scale"
_SEARCH_SHARE = 0.75  # of `max_time`


class SparseSVCCV(BaseSparseSVC):
    """`SparseSVC` with gamma and D chosen by cross-validation.

    One path for each gamma and fold gives the published model at every D. With `max_centers`
    and without `Ds`, gamma is chosen for the most accurate model of that size instead.

    Parameters
    ----------
    gammas : array-like, default=None
        None is the paper's 2**-10, ..., 2**10; where no D is searched, it is 'scale' times
        2**-3, ..., 2**3. Kernels without a gamma ignore it.
    Ds : array-like, default=None
        None is the paper's 2**0, ..., 2**10, unless `max_centers` is set.
    cv : int, splitter or iterable of splits, default=5
        As in `GridSearchCV`.
    scoring : str or callable, default=None
        As in `GridSearchCV`. None is accuracy, weighted as the rows are in the fit. Of equal
        scores, the one with the fewest centers wins.
    max_time : float, default=None
        Seconds for the search and the final fit. Gammas are tried outward from 'scale', and those
        not reached score NaN.
    max_centers, multi_class, n_candidates, kernel, degree, coef0
        As in `SparseSVC`.
    class_weight, random_state, n_jobs
        As in `SparseSVC`.

    Attributes
    ----------
    cv_results_, best_params_, best_score_, best_index_, best_estimator_, n_splits_
        As in `GridSearchCV`. `cv_results_` also has `mean_n_centers`.
    centers_, support_, alpha_, objective_
        These and the other attributes of `best_estimator_`.
    """

    gammas: ArrayLike | None
    Ds: ArrayLike | None
    cv: Any
    scoring: Any

    def __init__(
        self,
        *,
        gammas: ArrayLike | None = None,
        Ds: ArrayLike | None = None,
        cv: Any = 5,
        scoring: Any = None,
        max_centers: int | None = None,
        multi_class: str = "one",
        n_candidates: int = 2000,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search, then fit the best setting to all rows.

        Parameters
        ----------
        X, y, sample_weight
            As in `SparseSVC.fit`.
        groups : array-like of shape (n_samples,), default=None
            Passed to the splitter.

        Returns
        -------
        self
        """
        rows, weights, deadline = self._begin_rows(X, y, sample_weight)
        kernel = resolve_kernel(self._first_kernel(), rows.X, weights)
        gammas, Ds = self._grid(kernel)
        splits = self._splits(rows, np.asarray(y).ravel(), groups)
        folds = _Folds(self, rows, None if sample_weight is None else weights, Ds)
        results = np.full((len(gammas), len(Ds), len(splits), 2), np.nan)
        search, duration = Deadline(_SEARCH_SHARE * deadline.remaining), 0.0
        with single_threaded_blas():
            order = np.argsort(np.abs(np.log(gammas / (kernel.gamma or 1))), kind="stable")
            for at in [order] if self.max_time is None else order[:, None]:
                if duration and search.remaining < duration:
                    break
                began, trials = clock(), [kernel._replace(gamma=g) for g in gammas[at].tolist()]
                results[at] = folds.score(trials, splits, search).swapaxes(1, 2)
                duration = clock() - began
        self._keep_results(gammas, Ds, results.reshape(-1, len(splits), 2))

        left = self.max_time and max(deadline.remaining, 0.1 * self.max_time)
        best = self._candidate(**self.best_params_, max_time=left).fit(X, y, sample_weight)
        settings = best.get_params()
        self.__dict__.update(
            {key: value for key, value in vars(best).items() if key not in settings}
        )
        self.best_estimator_ = best.set_params(max_time=self.max_time)
        missed = np.isnan(results[:, 0, 0, 1]).sum()
        if missed or search.expired:
            self.fit_status_ = 1
            warnings.warn(
                f"The search stopped at max_time={self.max_time}, with {missed} of {len(gammas)} "
                "gammas untried. Raise max_time, or pass fewer gammas.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _candidate(self, **changes: Any) -> SparseSVC:
        model, own = SparseSVC(), self.get_params(deep=False)
        model.__dict__.update({name: own[name] for name in vars(model) if name in own} | changes)
        return model

    def _grid(self, kernel: Kernel) -> tuple[Vector, list[Any]]:
        on_path = self.Ds is not None or self.max_centers is None
        default = _PAPER_GAMMAS if on_path else (kernel.gamma or 1) * _GAMMA_FACTORS
        gammas = _positive("gammas", default if self.gammas is None else self.gammas)
        Ds = _positive("Ds", _PAPER_DS if self.Ds is None else self.Ds).tolist()
        return gammas if kernel.gamma else gammas[:1], Ds if on_path else [None]

    def _splits(self, rows: RowBlocks, y: Any, groups: Any) -> list[tuple[Indices, Indices]]:
        """The splitter's folds, without the rows that have no weight."""
        splits = [
            tuple(part[rows.weights[part] > 0] for part in map(np.asarray, split))
            for split in check_cv(self.cv, y, classifier=True).split(rows.X, y, groups)
        ]
        usable = [(train, test) for train, test in splits if len(train) and len(test)]
        if not usable:
            raise ValueError(
                f"cv={self.cv!r} gave no split with weighted rows on both sides. Pass another cv."
            )
        return usable

    def _keep_results(self, gammas: Vector, Ds: list[Any], results: Vector) -> None:
        scores, sizes = results[..., 0], results[..., 1].mean(axis=1)
        means = scores.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN for every setting. Use another.")
        losses = -np.nan_to_num(means.round(12), nan=-np.inf)
        params = [{"gamma": gamma, "D": D} for gamma in gammas.tolist() for D in Ds]
        self.cv_results_ = {
            "params": params,
            "param_gamma": np.repeat(gammas, len(Ds)),
            "param_D": np.tile(np.array(Ds, float), len(gammas)),
            **{f"split{at}_test_score": column.copy() for at, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": stats.rankdata(losses, "min").astype(np.int32),
            "mean_n_centers": sizes,
        }
        self.best_index_, self.n_splits_ = int(np.lexsort((sizes, losses))[0]), scores.shape[1]
        self.best_params_ = params[self.best_index_]
        self.best_score_ = float(means[self.best_index_])


def _positive(name: str, values: ArrayLike) -> Vector:
    grid = np.ravel(values)
    if not (len(grid) and grid.dtype.kind in "fiu" and (np.isfinite(grid) & (grid > 0)).all()):
        raise ParameterError(
            f"The {name!r} parameter of SparseSVCCV must be None or a list of numbers above 0. "
            f"Got {values!r} instead."
        )
    return np.unique(grid).astype(np.float64)


class _Folds:
    """Scores a kernel on each fold, at every D."""

    def __init__(
        self, search: SparseSVCCV, rows: RowBlocks, weights: Vector | None, Ds: list[Any]
    ) -> None:
        self.search, self.rows, self.weights, self.Ds = search, rows, weights, Ds
        self.seed = search._seed()
        self.scorer = None if search.scoring is None else check_scoring(search, search.scoring)

    def score(
        self, kernels: list[Kernel], splits: list[tuple[Indices, Indices]], deadline: Deadline
    ) -> Vector:
        """Kernels x folds x Ds x (score, number of centers)."""
        tasks = [(kernel, fold) for kernel in kernels for fold in range(len(splits))]
        if cluster := chosen_cluster():
            shared = cluster.send((self._for_workers(), splits))
            found = cluster.run(_sparse_fold, [(shared, *task) for task in tasks], deadline)
        else:
            work = partial(_sparse_fold, deadline, (self, splits))
            found = fan_out(lambda task: work(*task), tasks, self.search.n_jobs)
        return np.reshape(found, (len(kernels), len(splits), len(self.Ds), 2))

    def _for_workers(self) -> "_Folds":
        """A copy that uses one thread, without the splitter or an earlier fit."""
        plain = copy.copy(self)
        settings = self.search.get_params(deep=False) | {"cv": None, "n_jobs": 1}
        plain.search, plain.rows = SparseSVCCV(**settings), self.rows._replace(n_jobs=1)
        plain.search.classes_ = self.search.classes_
        return plain

    def _models(self, kernel: Kernel, train: RowBlocks, deadline: Deadline) -> Iterator[SparseSVC]:
        """The model at each D, up to the end of the path."""
        model = self.search._candidate(kernel=kernel.name, gamma=kernel.gamma)
        model.classes_, model.n_features_in_ = self.search.classes_, train.X.shape[1]
        if self.Ds == [None]:
            model._fit_small(train, kernel, model.max_centers, self.seed, deadline)
            yield model
            return
        path = model._solve_path(train, kernel, np.array(self.Ds), self.seed, deadline)
        sample = model._calibration_rows(train, self.seed) if self.scorer else None
        for at in range(len(self.Ds)):
            if at and (path.alphas[at - 1] == path.alphas[at:]).all():
                return
            model._keep_votes(train, path, at, sample)
            yield model

    def _score(self, model: SparseSVC, test: RowBlocks) -> float:
        labels = model.classes_[test.targets]
        if self.scorer is None:
            return float(test.weights @ (model.predict(test.X) == labels) / test.weights.sum())
        options = {} if self.weights is None else {"sample_weight": self.weights[test.numbers]}
        return float(self.scorer(model, test.X, labels, **options))


def _sparse_fold(
    deadline: Deadline,
    shared: tuple[_Folds, list[tuple[Indices, Indices]]],
    kernel: Kernel,
    fold: int,
) -> list[tuple[float, int]]:
    """A kernel's score and number of centers on one fold, at each D."""
    folds, splits = shared
    train, test = map(folds.rows.take, splits[fold])
    found = [
        (folds._score(fit, test), fit.n_centers_) for fit in folds._models(kernel, train, deadline)
    ]
    return found + found[-1:] * (len(folds.Ds) - len(found))
