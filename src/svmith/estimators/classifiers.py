"""SVC and NuSVC."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from svmith.data.partitions.lazy import is_partitioned
from svmith.estimators.base import BaseSVM, ExactSVM
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.reference import documented
from svmith.estimators.validation.inputs import check_labels, check_weights
from svmith.estimators.validation.parameters import (
    RULES,
    draw_seed,
    formulation_of,
    keep_arguments,
    kernel_of,
    one_of,
    solver_options,
)
from svmith.kernels import Kernel, Vector
from svmith.training.classification import LabeledRows, fit_classifier
from svmith.training.model import KernelModel
from svmith.training.solving import SolverOptions
from svmith.training.warm_start import located


def _has_probabilities(estimator: CalibratedClassifier) -> bool:
    if not estimator._calibrates:
        raise AttributeError("predict_proba needs probability=True.")
    return True


class CalibratedClassifier(BaseSVM):
    """The parameter `probability`, and the methods that it turns on."""

    probability: bool
    random_state: Any

    @property
    def _calibrates(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    def _calibration_seed(self) -> int | None:
        return draw_seed(self.random_state) if self._calibrates else None

    def _model_in_use(self) -> KernelModel:
        """`probability` may have been set since the fit."""
        model = super()._model_in_use()
        if model.calibration is not None and not self._calibrates:
            rule = model.rule._replace(by_probability=False, costs=None)
            model = replace(model, calibration=None, rule=rule)
        return model

    @available_if(_has_probabilities)
    @by_partition
    def predict_proba(self, X: ArrayLike) -> Vector:
        """Return the probability of each class, in the order of `classes_`."""
        model = self._model_in_use()
        if model.calibration is None:
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        return model.predict_proba(*self._query(X))

    @available_if(_has_probabilities)
    @by_partition
    def predict_log_proba(self, X: ArrayLike) -> Vector:
        """Return the logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))


class BaseSVC(ClassifierMixin, CalibratedClassifier, ExactSVM):
    """One-vs-one classification, with the attributes and methods of `sklearn.svm.SVC`."""

    class_weight: Any
    decision_function_shape: str
    break_ties: bool

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the classifier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or the kernel between them for `kernel="precomputed"`.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row. One of 0 or less leaves it out.

        Returns
        -------
        self
        """
        if is_partitioned(X) and not hasattr(self, "nu"):
            return self._finish_fit(self._train_on_partitions(X, y, sample_weight))
        earlier = self._earlier_model()
        data, kernel, options = self._check_data(X, y, sample_weight)
        is_alike = earlier is not None and earlier.classes.tolist() == data.classes.tolist()
        start = located(earlier, data.X, data.codes) if is_alike else None
        seed = self._calibration_seed()
        model = fit_classifier(
            data, kernel, formulation_of(self), options, start=start, calibration_seed=seed
        )
        return self._finish_fit(model)

    def _check_data(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[LabeledRows, Kernel, SolverOptions]:
        X, deadline = self._begin_fit(X)
        weights = check_weights(sample_weight, X.shape[0])
        classes, codes, self.class_weight_ = check_labels(self, y, weights, self.class_weight)
        data = LabeledRows(X, codes, classes, weights, self.class_weight_)
        return data, kernel_of(self, X, weights * (codes >= 0)), solver_options(self, deadline)

    def _train_on_partitions(self, X: Any, y: Any, sample_weight: Any) -> KernelModel:
        # These modules load pandas, which a fit in memory does without.
        from svmith.estimators.dask.rows import PartitionedRows
        from svmith.training.partitioned import LabeledPartitions, fit_partitioned_classifier

        options = solver_options(self, self._start())
        rows = PartitionedRows(self, X, y, sample_weight, labels=True)
        self.shape_fit_ = rows.parts.shape
        self.class_weight_ = rows.factors

        def progress(size: int) -> None:
            print(f"[svmith] {size} of {rows.size} rows are in the working set")

        return fit_partitioned_classifier(
            LabeledPartitions(rows.parts, rows.read, rows.classes, rows.counts, rows.factors),
            rows.kernel(self),
            formulation_of(self),
            options,
            calibration_seed=self._calibration_seed(),
            progress=progress if self.verbose else None,
        )

    def _keep(self, model: KernelModel) -> None:
        super()._keep(model)
        self.classes_ = model.classes
        if not hasattr(self, "class_weight_"):
            self.class_weight_ = np.ones(len(model.classes))

    def _model_in_use(self) -> KernelModel:
        """`break_ties` may have been set since the fit."""
        model = super()._model_in_use()
        if model.rule.break_ties != self.break_ties:
            model = replace(model, rule=model.rule._replace(break_ties=bool(self.break_ties)))
        return model

    @property
    def probA_(self) -> Vector:
        """The slope of each pair's sigmoid, as in LIBSVM. Empty without `probability`."""
        return self._platt()[0]

    @property
    def probB_(self) -> Vector:
        """The offset of each pair's sigmoid, as in LIBSVM. Empty without `probability`."""
        return self._platt()[1]

    def _platt(self) -> tuple[Vector, Vector]:
        calibration = self._model_in_use().calibration
        return (np.empty(0), np.empty(0)) if calibration is None else calibration.to_platt()

    @by_partition
    def decision_function(self, X: ArrayLike) -> Vector:
        """Return one decision value for each row or, with more than two classes, several.

        With two classes, a positive value stands for `classes_[1]`. Otherwise the columns are
        the pairs (0, 1), (0, 2), ... for `decision_function_shape="ovo"`, and for "ovr" each
        class's number of wins, with ties broken by the size of the pairs' values.
        """
        by_pair = self.decision_function_shape == "ovo"
        return self._model_in_use().decision_function(*self._query(X), by_pair=by_pair)

    @by_partition
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's class, by the vote of the pairs of classes.

        With `probability=True`, it is the class with the largest probability times its class
        weight.
        """
        model = self._model_in_use()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError(
                "break_ties needs decision_function_shape='ovr'. Set that, or break_ties=False."
            )
        return model.predict(*self._query(X))


@documented
class SVC(BaseSVC):
    """C-support vector classification, with the interface of `sklearn.svm.SVC`.

    It minimizes |w|^2 / 2 + C * (the sum of the rows' losses) for each pair of classes, and
    predicts by the vote of the pairs. X is taken as given, so scale its columns first.
    """

    _rules = RULES | {"loss": one_of("hinge", "squared_hinge")}

    def __init__(
        self,
        *,
        C: float = 1.0,
        loss: str = "hinge",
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
        warm_start: bool = False,
    ) -> None:
        keep_arguments(self, locals())


@documented
class NuSVC(BaseSVC):
    """Nu-support vector classification, with the interface of `sklearn.svm.NuSVC`.

    This is `SVC` with `nu`, which bounds the share of margin errors, in place of C.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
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
        warm_start: bool = False,
    ) -> None:
        keep_arguments(self, locals())
