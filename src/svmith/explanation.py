"""explain: each of the user's columns' share of a prediction."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from svmith.analysis.shapley import N_ORDERS, shapley_values
from svmith.data.columns import dense
from svmith.data.sampling import systematic_sample
from svmith.estimators.base import BaseSVM, model_of
from svmith.estimators.pnn import PNNClassifier
from svmith.estimators.validation.inputs import check_rows, is_precomputed
from svmith.formats.pipeline.converting import without_pipeline
from svmith.kernels import Matrix, Vector
from svmith.runtime.memory import require_memory
from svmith.tuning.auto.estimators import AutoSVC
from svmith.tuning.auto.outliers import AutoOneClassSVM
from svmith.tuning.auto.scores import log_odds


class Explanation(NamedTuple):
    """What `explain` returns."""

    values: Vector
    base: Vector
    names: list[str]


def explain(model: Any, X: Any, *, background: Any = None) -> Explanation:
    """Share out each prediction among the columns of X, as Shapley values.

    A row's shares and its base add up to `predict` for a regressor, and otherwise to
    `decision_function`. A classifier's is taken for the predicted class, so with two classes its
    sign is reversed where `classes_[0]` is predicted. `PNNClassifier` uses `predict_log_proba`.

    The shares are exact if that function is linear. Otherwise they are estimates from fixed orders
    of the columns, so they repeat, and a row's shares do not depend on the other rows of X.

    Parameters
    ----------
    model : estimator
        Any fitted model of svmith, or a pipeline that `save` takes. A plain estimator with a
        precomputed or callable kernel is refused.
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        Rows as `predict` takes them.
    background : like X, optional
        The rows to compare with. Beyond 32, time grows with their number. By default an Auto
        estimator uses 32 of its training rows, another linear model a row of zeros, and any other
        model 32 of its centers.

    Returns
    -------
    values : ndarray of shape (n_samples, n_features)
        The shares. A category or a date has one, however it is encoded.
    base : ndarray of shape (n_samples,)
        The mean of the function over the background rows.
    names : list of str
        The columns of `values`, which are in the order of `fit`.

    Examples
    --------
    >>> from svmith import SVR
    >>> model = SVR(kernel="linear", C=100, epsilon=0).fit([[0, 0], [1, 0], [0, 1]], [5, 7, 4])
    >>> explanation = explain(model, [[2, 3]])
    >>> explanation.values.round(1), explanation.base.round(1)
    (array([[ 4., -3.]]), array([5.]))
    """
    explainer = Explainer(without_pipeline(model), background)
    rows = explainer.prepare(X)
    shape = rows.shape[0], len(explainer.names)
    what = f"Explaining {shape[0]:,} rows of {shape[1]:,} columns"
    require_memory(8 * shape[0] * shape[1], what, "Explain fewer rows at a time.")
    explanation = Explanation(np.empty(shape), np.empty(shape[0]), explainer.names)
    for at, (values, base) in enumerate(explainer.shares(rows)):
        explanation.values[at] = values
        explanation.base[at] = base
    return explanation


class Explainer:
    """Explains rows that are in the form which the model's kernel sees."""

    def __init__(self, model: Any, background: Any = None) -> None:
        self._given = svm = _fitted_svm(model)
        self._plan = plan = getattr(model, "plan_", None)
        names = plan.names if plan else list(getattr(svm, "feature_names_in_", ()))
        width = plan.n_inputs if plan else svm.n_features_in_
        self.names: list[str] = names or [f"feature {j + 1}" for j in range(width)]
        self._sources = plan.sources if plan else np.arange(width)
        # The copy takes rows without column names, and scores classes instead of pairs.
        self._svm = svm = copy.copy(svm)
        vars(svm).pop("feature_names_in_", None)
        if hasattr(svm, "decision_function_shape"):
            svm.decision_function_shape = "ovr"
        self._function, self._coef = _function(model, svm)
        if background is not None:
            self._background = self.prepare(background)
        elif (kept := getattr(model, "background_", None)) is not None:
            self._background = kept
        else:
            self._background = _default_background(svm)

    def prepare(self, X: Any) -> Matrix:
        if self._plan:
            return self._plan.transform(X)
        return check_rows(self._given, X, reset=False)

    def shares(self, rows: Matrix) -> Iterator[tuple[Vector, float]]:
        """Yield each row's shares and its base."""
        background = (sparse.csr_array if sparse.issparse(rows) else dense)(self._background)
        at_background = self._function(background)
        mean = np.ravel(background.mean(axis=0))
        codes = np.ones(rows.shape[0], np.intp)
        if is_classifier(self._svm):
            numbers = {label: code for code, label in enumerate(self._svm.classes_.tolist())}
            codes[:] = [numbers[label] for label in self._svm.predict(rows).tolist()]
        for at, (code, scores) in enumerate(zip(codes, self._function(rows), strict=True)):
            row = rows[at : at + 1]
            starts = _of_class(at_background, code)
            if self._coef is None:
                ends = starts, float(_of_class(scores[None], code)[0])
                function = partial(self._score, code)
                sources, values = shapley_values(function, row, background, ends, self._sources)
            else:
                sources = self._sources
                values = _of_class(self._coef, code) * (dense(row)[0] - mean)
            yield np.bincount(sources, values, len(self.names)), float(starts.mean())

    def _score(self, code: int, rows: Matrix) -> Vector:
        return _of_class(self._function(rows), code)


def _of_class(values: Vector, code: int) -> Vector:
    """One class's column. A single function counts for the class 1 and against the class 0."""
    return values[:, code] if values.ndim == 2 else values if code else -values


def _fitted_svm(model: Any) -> Any:
    if type(model).__module__.startswith("svmith."):
        check_is_fitted(model, msg="This %(name)s is not fitted yet. Call fit before explain.")
    svm = getattr(model, "best_estimator_", model)
    if not isinstance(svm, BaseSVM | PNNClassifier):
        raise ValueError(
            f"A {type(model).__name__} cannot be explained. Give a fitted model of svmith, a "
            "search of svmith with refit=True, or what svmith.from_sklearn returns."
        )
    if isinstance(svm, BaseSVM) and (is_precomputed(svm) or not hasattr(svm, "n_features_in_")):
        raise ValueError(
            "This model knows only kernel values, so it has no columns to share a prediction "
            "among. Fit it with a built-in kernel."
        )
    return svm


def _function(model: Any, svm: Any) -> tuple[Callable[[Matrix], Vector], Vector | None]:
    """What the shares add up to and, if that is linear, its coefficients by column."""
    if isinstance(model, AutoOneClassSVM):
        return model.decide_scaled, None
    if isinstance(model, AutoSVC):
        return lambda rows: log_odds(svm.predict_proba(rows)), None
    if isinstance(svm, PNNClassifier):
        return svm.predict_log_proba, None
    function = svm.predict if is_regressor(svm) else svm.decision_function
    record = model_of(svm)
    if record.expansion.coef is None or record.target is not None:
        return function, None
    coef = dense(record.expansion.coef)
    return function, coef[0] if len(coef) == 1 else coef.T if record.kind == "scores" else None


def _default_background(svm: Any) -> Matrix:
    expansion = model_of(svm).expansion if isinstance(svm, BaseSVM) else svm._expansion
    n_centers = expansion.centers.shape[0]
    if expansion.kernel.is_linear or not n_centers:
        return np.zeros((1, svm.n_features_in_))
    return expansion.centers[systematic_sample(np.ones(n_centers), min(n_centers, N_ORDERS))]
