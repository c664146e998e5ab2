"""LinearSVC, LinearSVR and l1_min_c."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from svmith.estimators.base import BaseSVM
from svmith.estimators.classifiers import CalibratedClassifier
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.reference import documented_linear
from svmith.estimators.validation.inputs import check_labels, check_values, check_weights
from svmith.estimators.validation.parameters import (
    BOOLEAN,
    POSITIVE,
    RULES,
    ParameterError,
    draw_seed,
    either,
    keep_arguments,
    one_of,
    solver_options,
)
from svmith.kernels import Matrix, Vector
from svmith.training.classification import LabeledRows
from svmith.training.linear import (
    LinearFormulation,
    fit_linear_classifier,
    fit_linear_regressor,
    linear_expansion,
)
from svmith.training.model import KernelModel

_RULES = RULES | {
    "C": POSITIVE,
    "dual": either(one_of("auto"), BOOLEAN),
    "fit_intercept": BOOLEAN,
    "intercept_scaling": POSITIVE,
}


def linear_formulation(estimator: Any) -> LinearFormulation:
    """Return the linear SVM that the parameters describe, if scikit-learn has it too."""
    given = vars(estimator)
    penalty = given.get("penalty", "l2")
    dual = given.get("dual", "auto")
    squared = estimator.loss.startswith("squared")
    joint = given.get("multi_class") == "crammer_singer"
    remedy = ""
    if penalty == "l1" and not squared:
        remedy = "Use loss='squared_hinge' with penalty='l1'."
    elif dual != "auto" and (dual if penalty == "l1" else not (dual or squared)):
        remedy = "Leave dual at 'auto'."
    if remedy and not joint:
        raise ParameterError(
            f"Unsupported set of arguments: penalty={penalty!r}, loss={estimator.loss!r} and "
            f"dual={dual!r} do not go together. {remedy}"
        )
    return LinearFormulation(
        C=float(given.get("C", 1.0)),
        squared=squared,
        epsilon=given.get("epsilon", 0.0),
        bias=float(estimator.intercept_scaling) if estimator.fit_intercept else 0.0,
        l1=penalty == "l1" and not joint,
        crammer_singer=joint,
        seed=draw_seed(estimator.random_state),
    )


class BaseLinearSVM(BaseSVM):
    """A linear model, whose weights may be read and replaced as scikit-learn's may."""

    kernel = "linear"
    _bytes_per_entry = 8  # a fit makes at most one copy of X
    max_iter: int

    def _keep(self, model: KernelModel) -> None:
        self._model = model

    def _finish_fit(self, model: KernelModel) -> Self:
        """Keep a newly trained model, and warn if it is not within `tol` of the optimum."""
        report = model.report
        assert report is not None
        self._keep(model)
        self.n_iter_ = int(report.n_iter.max())
        gap = report.violation.max()
        stops = sorted(set(report.stop.tolist()) - {"tol"})
        self.fit_status_ = int(bool(stops))
        if self.verbose:
            print(f"[svmith] {self.n_iter_} iterations, duality gap {gap:.2g} (tol {self.tol:g})")
        for stop in stops:
            if stop == "conditioning":
                cause = "C or the columns' values are too large for float64"
                remedy = "Scale the columns (for example with StandardScaler), or lower C."
            else:
                cause = f"it reached {stop}={getattr(self, stop)}"
                remedy = f"Raise {stop}, or scale the columns (for example with StandardScaler)."
            warnings.warn(
                f"The fit stopped early, because {cause}. The model is the best so far, with a "
                f"duality gap of {gap:.2g} against tol={self.tol:g}. {remedy}",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    @property
    def coef_(self) -> Matrix:
        """The weight of each feature in each decision function."""
        coef: Any = self._model_in_use().expansion.coef
        return coef[0] if isinstance(self, RegressorMixin) else coef

    @coef_.setter
    def coef_(self, coef: Any) -> None:
        coef = coef if sparse.issparse(coef) else np.atleast_2d(coef)
        coef = check_array(coef, accept_sparse="csr", dtype=np.float64, input_name="coef_")
        self._set_weights(coef, self.intercept_)

    @property
    def intercept_(self) -> Vector:
        """The constant term of each decision function."""
        return self._model_in_use().expansion.intercept

    @intercept_.setter
    def intercept_(self, intercept: Any) -> None:
        expansion = self._model_in_use().expansion
        self._set_weights(expansion.coef, np.zeros_like(expansion.intercept) + intercept)

    def _set_weights(self, coef: Any, intercept: Vector) -> None:
        shape = len(self.intercept_), self.n_features_in_
        if coef.shape != shape or intercept.shape != shape[:1]:
            raise ValueError(
                f"This model needs a coef_ of shape {shape} and an intercept_ of shape "
                f"{shape[:1]}, not {coef.shape} and {intercept.shape}."
            )
        self._model = replace(self._model, expansion=linear_expansion(coef, intercept))


@documented_linear
class LinearSVC(ClassifierMixin, CalibratedClassifier, BaseLinearSVM):
    """Linear support vector classification, with the interface of `sklearn.svm.LinearSVC`.

    It minimizes the penalty on w plus C * (the sum of the rows' losses), for each class against
    the rest. The intercept is the weight of a constant feature, and is penalized like the others.
    It suits text and other wide sparse data, and any data with very many rows.
    """

    _rules = _RULES | {
        "penalty": one_of("l1", "l2"),
        "loss": one_of("hinge", "squared_hinge"),
        "multi_class": one_of("ovr", "crammer_singer"),
    }
    class_weight: Any

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        probability: bool = False,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the classifier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row. One of 0 or less leaves it out.

        Returns
        -------
        self
        """
        X, deadline = self._begin_fit(X)
        formulation = linear_formulation(self)
        weights = check_weights(sample_weight, X.shape[0])
        classes, codes, self.class_weight_ = check_labels(self, y, weights, self.class_weight)
        data = LabeledRows(X, codes, classes, weights, self.class_weight_)
        options = solver_options(self, deadline)
        seed = self._calibration_seed()
        return self._finish_fit(
            fit_linear_classifier(data, formulation, options, calibration_seed=seed)
        )

    def _keep(self, model: KernelModel) -> None:
        super()._keep(model)
        self.classes_ = model.classes

    @by_partition
    def decision_function(self, X: ArrayLike) -> Vector:
        """Return each class's score, or with two classes one that is positive for `classes_[1]`."""
        return self._model_in_use().decision_function(*self._query(X))

    @by_partition
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class with the highest score.

        With `probability=True`, it is the class with the largest probability times its class
        weight.
        """
        return self._model_in_use().predict(*self._query(X))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse array, which is smaller after an L1 penalty."""
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as a dense array again."""
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray(order="F")
        return self


@documented_linear
class LinearSVR(RegressorMixin, BaseLinearSVM):
    """Linear support vector regression, with the interface of `sklearn.svm.LinearSVR`.

    It minimizes |w|^2 / 2 + C * (the sum of the rows' losses), where an error within `epsilon`
    costs nothing. The intercept is the weight of a constant feature, and is penalized like the
    others, so center y or raise `intercept_scaling`.
    """

    _rules = _RULES | {"loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive")}

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the regressor.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Target values.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row. One of 0 or less leaves it out.

        Returns
        -------
        self
        """
        X, deadline = self._begin_fit(X)
        formulation = linear_formulation(self)
        target = check_values(self, y, X.shape[0])
        weights = check_weights(sample_weight, X.shape[0])
        options = solver_options(self, deadline)
        return self._finish_fit(fit_linear_regressor(X, target, weights, formulation, options))

    @by_partition
    def predict(self, X: ArrayLike) -> Vector:
        """Return each row's predicted value."""
        return self._model_in_use().predict(*self._query(X))


def l1_min_c(
    X: ArrayLike,
    y: ArrayLike,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """Return the C up to which an L1 penalty leaves every weight at 0, given no class weights.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Training rows.
    y : array-like of shape (n_samples,)
        Class labels.
    loss : {'squared_hinge', 'log'}, default='squared_hinge'
        The loss of `LinearSVC`, or that of logistic regression.
    fit_intercept, intercept_scaling
        As the model will have them.

    Returns
    -------
    float

    Examples
    --------
    >>> l1_min_c([[-1.0], [1.0]], ["no", "yes"])
    0.25
    """
    slopes = {"squared_hinge": 2.0, "log": 0.5}  # of each loss at a score of 0
    if loss not in slopes:
        raise ParameterError(f"loss must be 'squared_hinge' or 'log'. Got {loss!r} instead.")
    model = LinearSVC(fit_intercept=fit_intercept, intercept_scaling=intercept_scaling)
    rows, _ = model._begin_fit(X)
    n_rows = rows.shape[0]
    _, codes, _ = check_labels(model, y, np.ones(n_rows))
    members = sparse.csr_array((np.ones(n_rows), (codes, np.arange(n_rows))))
    sums = members @ rows
    sums = sums.toarray() if sparse.issparse(sums) else sums
    constants = linear_formulation(model).bias * np.bincount(codes)
    sums = np.column_stack([sums, constants])
    steepest = np.abs(2 * sums - sums.sum(axis=0)).max()  # each class less the rest
    if steepest == 0:
        raise ValueError(
            "Every weight is 0 at any C, because each column has the same sum in a class as in "
            "the rest. Use other columns."
        )
    return float(1 / (slopes[loss] * steepest))
