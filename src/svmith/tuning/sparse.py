"""SparseSVCCV."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv

from svmith.data.blocks import RowBlocks
from svmith.estimators.base import adopt_model, model_of
from svmith.estimators.sparse import SparseSVC
from svmith.estimators.sparse_base import BaseSparseSVC
from svmith.estimators.validation.parameters import draw_seed, keep_arguments, kernel_of
from svmith.kernels import Indices, Kernel, Vector
from svmith.runtime.compiler import clock
from svmith.runtime.deadline import Deadline
from svmith.runtime.executor import Executor, choose_executor
from svmith.runtime.threads import single_threaded_blas
from svmith.training.model import KernelModel
from svmith.training.reduced_set.fit import fit_reduced_classifier
from svmith.training.reduced_set.published import VoteSettings, fit_vote_path
from svmith.tuning.scoring import Scorer
from svmith.tuning.search_cv import check_axis, search_results

_PAPER_GAMMAS = 2.0 ** np.arange(-10, 11)
_PAPER_DS = 2.0 ** np.arange(11)
_GAMMA_FACTORS = 2.0 ** np.arange(-3, 4)  # on gamma="scale"
_SEARCH_SHARE = 0.75  # of `max_time`
_SEARCH_PARAMETERS = ("gammas", "Ds", "cv", "scoring")


class SparseSVCCV(BaseSparseSVC):
    """`SparseSVC` with gamma and D chosen by cross-validation.

    By default it tunes the sparse SVM of Guo (2012). One solution path for each gamma and fold
    gives that model at every D. With `max_centers` and without `Ds`, it instead chooses gamma for
    the most accurate model of that size.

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
        """Search, then fit the best setting to all rows. The arguments are those of `SVCCV.fit`."""
        rows, weights, deadline = self._begin_rows(X, y, sample_weight)
        kernel = kernel_of(self, rows.X, weights)
        gammas, Ds = self._grid(kernel)
        executor = choose_executor(self.n_jobs)
        folds = _Folds(
            rows=rows._replace(n_jobs=executor.task_jobs),
            splits=self._splits(rows, np.asarray(y).ravel(), groups),
            Ds=Ds,
            settings=self._vote_settings(),
            seed=draw_seed(self.random_state),
            class_weights=self.class_weight_,
            scorer=Scorer(self.scoring, self.classes_),
            test_weights=rows.weights if self.scoring is None else weights,
        )
        search = Deadline(_SEARCH_SHARE * deadline.remaining)
        scores, sizes = _search(executor, folds, kernel, gammas, search)
        n_untried = int(np.isnan(sizes[:, 0, 0]).sum())
        was_cut_short = n_untried or search.expired
        self._keep_results(gammas, Ds, scores, sizes)

        settings = self.get_params(deep=False)
        best = SparseSVC(**{k: v for k, v in settings.items() if k not in _SEARCH_PARAMETERS})
        time_left = self.max_time and max(deadline.remaining, 0.1 * self.max_time)
        best.set_params(**self.best_params_, max_time=time_left).fit(X, y, sample_weight)
        self.best_estimator_ = best.set_params(max_time=self.max_time)
        self._keep(model_of(best))
        self.objective_ = best.objective_
        self.C_ = best.C_
        self.fit_status_ = 1 if was_cut_short else best.fit_status_
        if was_cut_short:
            warnings.warn(
                f"The search stopped at max_time={self.max_time}, with {n_untried} of "
                f"{len(gammas)} gammas untried. Raise max_time, or pass fewer gammas.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _grid(self, kernel: Kernel) -> tuple[Vector, list[Any]]:
        on_path = self.Ds is not None or self.max_centers is None
        default = _PAPER_GAMMAS if on_path else (kernel.gamma or 1) * _GAMMA_FACTORS
        gammas = _axis("gammas", default if self.gammas is None else self.gammas)
        Ds = _axis("Ds", _PAPER_DS if self.Ds is None else self.Ds).tolist()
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

    def _keep_results(self, gammas: Vector, Ds: list[Any], scores: Vector, sizes: Vector) -> None:
        scores = scores.reshape(-1, scores.shape[2])
        sizes = sizes.mean(axis=2).ravel()
        params = [{"gamma": gamma, "D": D} for gamma in gammas.tolist() for D in Ds]
        results = self.cv_results_ = search_results(params, scores) | {"mean_n_centers": sizes}
        self.n_splits_ = scores.shape[1]
        self.best_index_ = int(np.lexsort((sizes, results["rank_test_score"]))[0])
        self.best_params_ = params[self.best_index_]
        self.best_score_ = float(results["mean_test_score"][self.best_index_])


def _axis(name: str, values: ArrayLike) -> Vector:
    return np.unique(check_axis(name, values)).astype(np.float64)


class _Folds(NamedTuple):
    """All that a task needs to fit and score the models of one kernel on one fold."""

    rows: RowBlocks
    splits: list[tuple[Indices, Indices]]
    Ds: list[Any]  # [None] for the model with `max_centers`
    settings: VoteSettings
    seed: int
    class_weights: Vector
    scorer: Scorer
    test_weights: Vector  # of each row in a score

    def models(self, kernel: Kernel, train: RowBlocks, deadline: Deadline) -> Iterator[KernelModel]:
        """The model at each D, up to the end of the path."""
        options: dict[str, Any] = {
            "class_weights": self.class_weights,
            "seed": self.seed,
            "deadline": deadline,
        }
        if self.Ds == [None]:
            yield fit_reduced_classifier(train, kernel, self.settings.max_centers, **options).model
            return
        options["calibrate"] = self.scorer.metric is None
        for fit, _ in fit_vote_path(train, kernel, np.array(self.Ds), self.settings, **options):
            yield fit.model

    def score(self, model: KernelModel, test: RowBlocks) -> float:
        def estimator() -> SparseSVC:
            labeled = replace(model, classes=np.asarray(self.scorer.classes))
            return adopt_model(SparseSVC(n_jobs=test.n_jobs), labeled, test.X.shape[1])

        answers = {"predict": model.predict(test.X, SparseSVC.tol, test.n_jobs)}
        weights = self.test_weights[test.numbers]
        return self.scorer(test.targets, weights, answers, test.X, estimator)


def _search(
    executor: Executor, folds: _Folds, kernel: Kernel, gammas: Vector, deadline: Deadline
) -> Vector:
    """The scores and the numbers of centers, each as gammas x Ds x folds; NaN if not reached."""
    n_folds = len(folds.splits)
    results = np.full((2, len(gammas), len(folds.Ds), n_folds), np.nan)
    shared = executor.share(folds)
    order = np.argsort(np.abs(np.log(gammas / (kernel.gamma or 1))), kind="stable")
    # Under a time limit, one gamma runs at a time, and the next starts only if it can finish.
    batches = order[:, None] if np.isfinite(deadline.remaining) else order[None]
    duration = 0.0
    for batch in batches:
        if duration and deadline.remaining < duration:
            break
        began = clock()
        places = [(at, fold) for at in batch for fold in range(n_folds)]
        tasks = [(shared, kernel._replace(gamma=float(gammas[at])), fold) for at, fold in places]
        with single_threaded_blas():
            found = executor.map(_sparse_fold, tasks, deadline)
        for (at, fold), by_budget in zip(places, found, strict=True):
            results[:, at, :, fold] = np.transpose(by_budget)
        duration = clock() - began
    return results


def _sparse_fold(
    deadline: Deadline, folds: _Folds, kernel: Kernel, fold: int
) -> list[tuple[float, int]]:
    """A kernel's score and number of centers on one fold, at each D."""
    train, test = map(folds.rows.take, folds.splits[fold])
    found = [
        (folds.score(model, test), model.expansion.weights.shape[0])
        for model in folds.models(kernel, train, deadline)
    ]
    return found + found[-1:] * (len(folds.Ds) - len(found))
