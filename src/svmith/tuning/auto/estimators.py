"""AutoSVC and AutoSVR."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from svmith.data.columns import as_columns
from svmith.data.missing import mask_missing
from svmith.estimators.base import adopt_model, model_of
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.validation.parameters import (
    BOOLEAN,
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    RULES,
    Rule,
    check_parameters,
    draw_seed,
    either,
    keep_arguments,
    one_of,
    optional,
)
from svmith.kernels import Kernel, Vector
from svmith.kernels.definitions import PRECOMPUTED
from svmith.preprocessing.learned.scales import KERNELS
from svmith.preprocessing.scaling import SCALINGS
from svmith.runtime.threads import single_threaded_blas
from svmith.training.model import DecisionRule
from svmith.tuning.auto import reference
from svmith.tuning.auto.base import TableEstimator
from svmith.tuning.auto.intervals import intervals_of
from svmith.tuning.auto.job import Job
from svmith.tuning.auto.notes import write_notes
from svmith.tuning.auto.results import explaining_attributes, model_attributes, score_attributes
from svmith.tuning.auto.scores import log_odds, threshold_costs
from svmith.tuning.auto.settings import Request
from svmith.tuning.auto.table import encode_table, precomputed_table
from svmith.tuning.auto.target import Target, read_target
from svmith.tuning.summary import notebook_html

_THRESHOLD = Rule(lambda v: POSITIVE.accepts(v) and v < 1, "a number between 0 and 1")
_RULES: dict[str, Rule] = RULES | {
    "C": optional(POSITIVE),
    "gamma": optional(POSITIVE),
    "epsilon": optional(NON_NEGATIVE),
    "kernel": either(Rule(callable, "a function"), one_of("auto", *KERNELS, PRECOMPUTED.name)),
    "scale": one_of("auto", "learned", *SCALINGS),
    "class_weight": either(one_of("auto"), RULES["class_weight"]),
    "max_centers": optional(COUNT),
    "denoise": either(one_of("auto"), BOOLEAN),
    "target_transform": one_of("auto", "log", "clip", "none"),
    "threshold": optional(_THRESHOLD),
    "independent": BOOLEAN,
    "check": BOOLEAN,
}


class _Auto(TableEstimator):
    _losses: tuple[str, str]
    kernel: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.kernel == PRECOMPUTED.name:
            tags.input_tags.pairwise = True
            tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = False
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
        check_parameters(self, _RULES | {"loss": one_of("auto", *self._losses)})
        self._forget()
        request = Request(**self.get_params(deep=False))._replace(
            kernel=PRECOMPUTED.name if callable(self.kernel) else self.kernel,
            random_state=draw_seed(self.random_state),
        )
        job = Job(request, progress)
        columns = as_columns(X)
        target = read_target(
            self, mask_missing(y, request.missing), sample_weight, columns.shape[0]
        )
        _refuse_conflicts(request, target, has_rows=not self.__sklearn_tags__().input_tags.pairwise)
        with single_threaded_blas():
            if self.kernel == PRECOMPUTED.name:
                table = precomputed_table(columns, target.weights)
            else:
                table = encode_table(
                    columns,
                    target.weights,
                    request.roles,
                    request.missing,
                    with_text=request.allows_linear,
                    n_jobs=request.n_jobs,
                )
            if callable(self.kernel):
                scale = "none" if request.scale == "auto" else request.scale
                table = table.through(self.kernel, scale, target.weights, request.n_jobs)
            outcome = job.run(table, target, groups, times, lines)
            fitted = model_attributes(outcome, table, target, request)
            fitted |= score_attributes(outcome, table, target)
            fitted |= explaining_attributes(outcome, table)
        if self.kernel != PRECOMPUTED.name:
            fitted["plan_"] = fitted["plan_"].with_profile(table.columns)
        fitted["notes_"] = write_notes(outcome, fitted, target, request)
        self.__dict__.update(fitted, findings_=outcome.findings or [])
        job.tell(1.0, "Done")
        self._keep_columns(columns)
        return self

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """In a notebook: the fit's summary, or before that scikit-learn's diagram."""
        diagram: Callable[[], str] = super()._repr_html_
        return partial(notebook_html, self) if hasattr(self, "best_estimator_") else diagram

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self)} | html


class AutoSVC(ClassifierMixin, _Auto):
    __doc__ = reference.CLASSIFIER

    _losses = "hinge", "squared_hinge"
    classes_: NDArray[Any]
    positive_: Any
    threshold_: float | None

    def __init__(
        self,
        *,
        max_time: float | None = None,
        max_centers: int | None = None,
        scoring: Any = None,
        cv: Any = None,
        kernel: Any = "auto",
        scale: str = "auto",
        C: float | None = None,
        gamma: float | None = None,
        loss: str = "auto",
        denoise: bool | str = "auto",
        independent: bool = False,
        class_weight: dict[Any, float] | str | None = "auto",
        positive: Any = None,
        threshold: float | None = None,
        roles: Any = None,
        missing: Any = None,
        check: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def set_threshold(self, threshold: float) -> Self:
        """Predict the positive class from this probability on, without fitting again.

        `cv_score_` and `held_out_` still describe the threshold of the fit.
        """
        check_is_fitted(self, "best_estimator_")
        if self.positive_ is None:
            raise ValueError(
                f"A threshold applies to two classes, and this model has {len(self.classes_)}."
            )
        if not _THRESHOLD.accepts(threshold):
            raise ValueError(f"The threshold must be {_THRESHOLD.description}. Got {threshold!r}.")
        costs = threshold_costs(threshold, self.classes_.tolist().index(self.positive_))
        model = replace(model_of(self.best_estimator_), rule=DecisionRule(True, costs))
        adopt_model(self.best_estimator_, model)
        self.threshold_ = float(threshold)
        return self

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
    __doc__ = reference.REGRESSOR

    _losses = "epsilon_insensitive", "squared_epsilon_insensitive"

    def __init__(
        self,
        *,
        max_time: float | None = None,
        max_centers: int | None = None,
        scoring: Any = None,
        cv: Any = None,
        kernel: Any = "auto",
        scale: str = "auto",
        C: float | None = None,
        gamma: float | None = None,
        loss: str = "auto",
        denoise: bool | str = "auto",
        independent: bool = False,
        epsilon: float | None = None,
        target_transform: str = "auto",
        roles: Any = None,
        missing: Any = None,
        check: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Vector:
        """Return each row's lower and upper end, between which this share of new targets lie.

        The intervals come from the errors on held-out rows, and are wider where those were
        larger. The share holds over all rows that are like the held-out ones, not for each row.
        """
        rows = self._transform(X)
        return intervals_of(self).around(self.best_estimator_.predict(rows), rows, coverage)


def _refuse_conflicts(request: Request, target: Target, *, has_rows: bool) -> None:
    """Refuse parameters that contradict each other, or the target."""
    if request.kernel != "auto":
        kernel = Kernel(request.kernel)
        if request.gamma is not None and "gamma" not in kernel.parameters:
            raise ValueError(
                f"The {kernel.title} kernel has no gamma. Leave gamma out, or choose 'rbf'."
            )
        is_unscalable = request.scale == "learned" or not (
            has_rows or request.scale in ("auto", "none")
        )
        if kernel.is_precomputed and is_unscalable:
            raise ValueError(
                f"scale={request.scale!r} does not apply to this kernel. Leave scale out, or "
                "choose a built-in kernel."
            )
    if (
        request.target_transform in ("log", "clip")
        and target.y[target.weights > 0].min() < 0
        and request.denoise is not True
    ):
        raise ValueError(
            f"target_transform={request.target_transform!r} needs a target that is never "
            "negative. Leave it out, or shift the target."
        )
