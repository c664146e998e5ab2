"""AutoSVC and AutoSVR."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from svmith.data.columns import as_columns
from svmith.data.missing import mask_missing
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.stored.pickling import StoredEstimator
from svmith.estimators.validation.parameters import (
    BOOLEAN,
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    RULES,
    Rule,
    check_parameters,
    either,
    keep_arguments,
    one_of,
    optional,
)
from svmith.kernels import Matrix, Vector
from svmith.preprocessing.preprocessor import Preprocessor
from svmith.preprocessing.scaling import SCALINGS
from svmith.tuning.auto.examples import read_target
from svmith.tuning.auto.job import Job
from svmith.tuning.auto.judge import log_odds
from svmith.tuning.auto.setting import Wishes
from svmith.tuning.summary import notebook_html

_RULES: dict[str, Rule] = RULES | {
    "C": optional(POSITIVE),
    "gamma": optional(POSITIVE),
    "epsilon": optional(NON_NEGATIVE),
    "kernel": one_of("auto", "rbf", "linear"),
    "scale": one_of("auto", *SCALINGS),
    "class_weight": either(one_of("auto"), RULES["class_weight"]),
    "max_centers": optional(COUNT),
    "check": BOOLEAN,
}
_DOCS = """

    X may be an array, a sparse matrix or a data frame with numbers, text, dates and gaps.

    Parameters
    ----------
    max_time : float, default=None
        Seconds for the whole of `fit`, compilation aside. With None the work is bounded by a
        count of operations, so that equal seeds give equal models.
    max_centers : int, default=None
        Return a small model with at most this many centers, and state what that costs.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is {score}. A callable sees only held-out predictions.
    cv : int, splitter or iterable of (train, test), default=None
        The folds of `cv_score_`; each gets a search of its own. None takes five folds of a small
        table, and holds out one part of a large one. A splitter must respect `groups` and `times`.
    kernel : {{"auto", "rbf", "linear"}}, default="auto"
    scale : {{"auto", "standard", "symmetric", "unit", "meanabs", "none"}}, default="auto"
        The normalization of the numeric columns.
    C, gamma : float, default=None
        As in `{exact}`, on the scaled columns. None searches.
    {parameter}
    roles : dict, default=None
        Overrules the role of some columns: 'number', 'category', 'date', 'date:FORMAT', 'id',
        'text' or 'ignore'.
    missing : list or dict, default=None
        Values that stand for a missing one, as in `read_table`. A list holds for y too.
    check : bool, default=True
        Look for faults in the data, for `findings_`.
    random_state : int or RandomState, default=None
        Seeds the folds and samples. None is a fixed seed.
    n_jobs : int, default=None
        Threads; None uses all usable cores. Without `max_time` it never changes the model.

    Attributes
    ----------
    best_params_ : dict
        `scale`, `kernel`, `C`, `gamma` (None for the linear kernel), {keys}.
    cv_score_ : float
        The score on rows that the scored models, their preprocessing and the choice of their
        settings never saw. NaN if no rows can be held out.
    cv_error_ : float
        Its standard error. NaN if the held-out rows share one group or time.
    baseline_score_ : float
        The score, on the same rows, of always predicting {baseline}.
    scoring_ : str
        The name of the score.
    validation_ : str
        Which rows were held out, in words.
    held_out_ : dict of arrays
        Up to 5,000 of those rows: `rows` (their numbers in X), `actual`, `predicted`, `weights`
        and, for classes, `probabilities`.
    trials_ : list of dict
        Every setting tried: `scale`, `kernel`, `C`, `gamma`, `epsilon`, `balance` (0 for plain and
        1 for balanced class weights), `denoise`, `rows` (the size of the sample) and `score`.
        The best of these scores is optimistic.
    scaling_scores_ : dict
        The best of those scores for each normalization, on the first sample.
    findings_ : list of dict
        What `svmith check` finds in the data.
    notes_ : list of str
        What else a user should know about this fit, in plain words.
    plan_ : Preprocessor
        The fitted preprocessing.
    best_estimator_ : {exact} or Sparse{exact}
        The model, on the rows that `plan_.transform` gives.
    n_centers_ : int
        Its number of support vectors or centers.
    exact_ : dict or None
        With a small model, the exact one that it was compared with: its held-out `score`, its
        `centers`, and the `rows` that it was fitted on.
    n_rows_ : int
        The rows of X that have a target and a positive weight.
    n_features_in_, feature_names_in_{classes}
        As in scikit-learn.
    """


class _Auto(StoredEstimator):
    random_state: Any
    plan_: Preprocessor
    best_estimator_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        times: ArrayLike | None = None,
        lines: ArrayLike | None = None,
        progress: Callable[[float, str], object] | None = None,
    ) -> Self:
        """Check the data, choose a setting, score it, and fit it on all rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Rows whose target is None or NaN are left out.
        sample_weight : array-like of shape (n_samples,), default=None
            For the fits and the scores. A weight of k counts as k copies of the row.
        groups : array-like of shape (n_samples,), default=None
            No fold is scored on a group that it was trained on.
        times : array-like of shape (n_samples,), default=None
            Numbers or dates. Every fold is trained on rows before those that it is scored on.
        lines : array-like of shape (n_samples,), default=None
            Each row's line in its file, for `findings_`.
        progress : callable, default=None
            Called with the share of the work that is done, from 0 to 1, and the current step in
            words.

        Returns
        -------
        self
        """
        check_parameters(self, _RULES)
        if vars(self)["kernel"] == "linear" and vars(self)["gamma"] is not None:
            raise ValueError("The linear kernel has no gamma. Leave gamma out, or choose 'rbf'.")
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        state, wishes = self.random_state, self.get_params(deep=False)
        seed = 0 if state is None else int(check_random_state(state).randint(2**31 - 1))
        job = Job(Wishes(**wishes | {"random_state": seed}), progress)
        columns = as_columns(X)
        target = read_target(
            self, mask_missing(y, wishes["missing"]), sample_weight, columns.shape[0]
        )
        self.__dict__.update(job.run(columns, target, groups, times, lines))
        self.n_features_in_ = columns.shape[1]
        if columns.names is not None:
            self.feature_names_in_ = np.array(columns.names, dtype=object)
        return self

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """In a notebook: the fit's summary, or before that scikit-learn's diagram."""
        diagram: Callable[[], str] = super()._repr_html_
        return partial(notebook_html, self) if hasattr(self, "best_estimator_") else diagram

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self)} | html

    def _transform(self, X: Any) -> Matrix:
        check_is_fitted(self, "best_estimator_")
        columns = as_columns(X)
        by_position = columns.names is None or self.plan_.names is None
        if by_position and columns.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {columns.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Give the columns that it was fitted on."
            )
        return self.plan_.transform(columns)

    @by_partition
    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's most probable class, or its value. A frame's columns match by name."""
        rows = self._transform(X)
        return self.best_estimator_.predict(rows)


class AutoSVC(ClassifierMixin, _Auto):
    __doc__ = "A classifier that prepares, checks, tunes and calibrates itself." + _DOCS.format(
        score="accuracy",
        exact="SVC",
        parameter='class_weight : "auto", "balanced", dict or None, default="auto"\n'
        '        "auto" weights the classes where the score gains by it, or where the model would\n'
        "        otherwise predict one class.",
        keys="`class_weight` and `denoise`",
        baseline="the largest class",
        classes=", classes_",
    )

    def __init__(
        self,
        *,
        max_time: float | None = None,
        max_centers: int | None = None,
        scoring: Any = None,
        cv: Any = None,
        kernel: str = "auto",
        scale: str = "auto",
        C: float | None = None,
        gamma: float | None = None,
        class_weight: dict[Any, float] | str | None = "auto",
        roles: Any = None,
        missing: Any = None,
        check: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        keep_arguments(self, locals())

    @by_partition
    def predict_proba(self, X: Any) -> Vector:
        """The probability of each class, in the order of `classes_`."""
        rows = self._transform(X)
        return self.best_estimator_.predict_proba(rows)

    @by_partition
    def predict_log_proba(self, X: Any) -> Vector:
        """The logarithm of `predict_proba`."""
        rows = self._transform(X)
        return self.best_estimator_.predict_log_proba(rows)

    @by_partition
    def decision_function(self, X: Any) -> Vector:
        """The log odds of `classes_[1]`, or with more classes the log probability of each."""
        return log_odds(self.predict_proba(X))


class AutoSVR(RegressorMixin, _Auto):
    __doc__ = "A regressor that prepares, checks and tunes itself." + _DOCS.format(
        score="R squared",
        exact="SVR",
        parameter="epsilon : float, default=None\n"
        "        As in `SVR`, in the target's units. None searches.",
        keys="and `epsilon`",
        baseline="the mean",
        classes="",
    )

    def __init__(
        self,
        *,
        max_time: float | None = None,
        max_centers: int | None = None,
        scoring: Any = None,
        cv: Any = None,
        kernel: str = "auto",
        scale: str = "auto",
        C: float | None = None,
        gamma: float | None = None,
        epsilon: float | None = None,
        roles: Any = None,
        missing: Any = None,
        check: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        keep_arguments(self, locals())
