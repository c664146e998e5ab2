"""PrunedSVC."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv

from svmith.analysis.inputs import LINEAR
from svmith.analysis.pruning import check_settings
from svmith.data.sampling import assign_folds, fold_splits
from svmith.estimators.classifiers import SVC
from svmith.estimators.validation.parameters import (
    BOOLEAN,
    NON_NEGATIVE,
    RULES,
    draw_seed,
    formulation_of,
    keep_arguments,
    one_of,
    optional,
)
from svmith.kernels import Indices, Matrix
from svmith.training.pruning import PruningSettings, find_confused, fit_pruned_classifier


class PrunedSVC(SVC):
    """An `SVC` that starts from the rows near the other class, and drops the rest.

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
        The number of neighbors in the confusion degree.
    space : {"input", "kernel"}, default="input"
        Where distances are measured. A precomputed or callable kernel always uses its own.
    cv : int or splitter, default=5
        The folds that choose `threshold`. A number gives shuffled, stratified folds.
    **others
        As in `SVC`, but for `loss`. `gamma` and the class weights are fixed on all rows, before
        pruning.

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

    _rules = RULES | {
        "add_back": BOOLEAN,
        "denoise": BOOLEAN,
        "threshold": optional(NON_NEGATIVE),
        "space": one_of("input", "kernel"),
    }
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
        check_settings(self.rule, self.n_neighbors)
        data, kernel, options = self._check_data(X, y, sample_weight)
        space = kernel if self.space == "kernel" or kernel.is_precomputed else LINEAR
        pruning = PruningSettings(self.rule, self.add_back, self.n_neighbors, space)
        problem = data, kernel, formulation_of(self), options, pruning
        self.threshold_ = None
        self.confused_ = np.zeros(len(data.codes), bool)
        if self.denoise:
            threshold = self._folds if self.threshold is None else self.threshold
            self.threshold_, self.confused_ = find_confused(*problem, threshold)
        model, self.keep_ = fit_pruned_classifier(
            *problem, self.confused_, self._calibration_seed()
        )
        return self._finish_fit(model)

    def _folds(self, X: Matrix, codes: Indices) -> list[tuple[Indices, Indices]]:
        if not isinstance(self.cv, Integral):
            return list(check_cv(self.cv).split(X, codes))
        if self.cv < 2:
            raise ValueError(f"cv must be at least 2 folds, or a splitter; got {self.cv}.")
        return fold_splits(assign_folds(codes, int(self.cv), seed=draw_seed(self.random_state)))
