"""What the estimators with few centers share: fitted attributes and prediction."""

import math
import warnings
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse, special
from scipy.spatial.distance import cdist
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import euclidean_distances
from sklearn.utils import check_random_state

from svmith.data.partitions.lazy import by_partition
from svmith.estimators.base import BaseSVM, sparse_like
from svmith.estimators.inputs import check_rows
from svmith.estimators.parameters import RULES, Rule
from svmith.estimators.sparse_inputs import class_numbers, row_weights
from svmith.kernels import Kernel, KernelExpansion, Matrix, Vector
from svmith.runtime.deadline import Deadline
from svmith.solvers.reduced_set.blocks import RowBlocks
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.temperature import class_scores, probabilities

_FAINT = 1e-25  # RBF votes below this are recomputed from logarithms
_LEAST_LOG = math.log(1e-250)


def _optional(rule: Rule) -> Rule:
    return (lambda value: value is None or rule[0](value)), f"None or {rule[1]}"


_COUNT: Rule = (lambda v: RULES["degree"][0](v) and v > 0, "a whole number above 0")
_OWN_RULES: dict[str, Rule] = {
    "C": _optional(RULES["C"]),
    "gamma": _optional(RULES["gamma"]),
    "D": _optional(RULES["C"]),
    "max_centers": _optional(_COUNT),
    "n_candidates": _COUNT,
    "multi_class": (lambda v: isinstance(v, str) and v in ("one", "rest"), "'one' or 'rest'"),
    "refit": RULES["shrinking"],
}


class BaseSparseSVM(BaseSVM):
    """A kernel expansion on few centers."""

    max_centers: int | None
    random_state: Any
    verbose = False
    tol = 1e-6  # of predicted values

    _rules = RULES | _OWN_RULES

    def _begin_partitions(
        self, X: Any, y: Any, sample_weight: Any, *, labels: bool
    ) -> tuple[Any, Kernel, Deadline]:
        """Rows that stay in their Dask partitions, the kernel for them, and the clock."""
        from svmith.estimators.partitioned import PartitionedRows

        deadline = self._start()
        rows = PartitionedRows(self, X, y, sample_weight, labels=labels)
        return rows, rows.kernel(self._first_kernel()), deadline

    def _first_kernel(self) -> Any:
        """The kernel's parameters, with the gamma from which a search would start."""
        gamma = getattr(self, "gamma", None)
        return SimpleNamespace(**vars(self) | {"gamma": "scale" if gamma is None else gamma})

    def _seed(self) -> int:
        state = self.random_state
        return 0 if state is None else int(check_random_state(state).randint(2**31 - 1))

    def _store(self, X: Matrix, centers: Centers, weights: Vector, intercept: Vector) -> None:
        """Keep the functions with these centers x outputs weights, in the order of X's rows."""
        order = np.argsort(centers.numbers)
        kernel, points, numbers = centers.kernel, centers.points[order], centers.numbers[order]
        self.support_, weights = numbers.astype(np.int32), weights[order]
        if sparse.issparse(X):
            points = sparse_like(X, points)
        elif sparse.issparse(points):
            points = points.toarray()
        self.centers_, self.n_centers_, coef = points, len(order), None
        self.alpha_ = weights[:, 0] if weights.shape[1] == 1 else weights
        self.intercept_ = intercept
        if kernel.name == "precomputed":
            self.centers_, points = np.empty((0, 0)), numbers
        elif kernel.name == "linear":
            coef = np.ascontiguousarray((points.T @ weights).T)
        self._expansion = KernelExpansion(kernel, points, weights, intercept, coef)

    def _report(self, *, finished: bool) -> None:
        self.fit_status_ = int(not finished)
        if not finished:
            cause = (
                "The path ran out of steps. Lower D, or raise gamma."
                if self.max_time is None
                else f"The fit was cut short to keep max_time={self.max_time}. Raise max_time."
            )
            message = f"{cause} The model is the best so far, with {self.n_centers_} centers."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    @property
    def gamma_(self) -> float:
        """The gamma that was used; 0 for a kernel that has none."""
        return self._expansion.kernel.gamma

    @property
    def support_vectors_(self) -> Matrix:  # type: ignore[override]
        """`centers_`, under the name that the exact estimators use."""
        return self.centers_


class BaseSparseSVC(ClassifierMixin, BaseSparseSVM):
    """One score for each class, of which the highest wins."""

    class_weight: Any
    classes_: NDArray[Any]
    _votes: bool  # the published model, whose scores are sums of non-negative votes
    _sharpness: float

    def _begin_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[RowBlocks, Vector, Deadline]:
        """The checked rows, their weights without the classes' factors, and the clock."""
        X, deadline = self._begin_fit(X)
        weights = row_weights(sample_weight, X.shape[0])
        codes, costs = class_numbers(self, y, weights)
        return RowBlocks(X, codes, costs, len(self.classes_), self.n_jobs), weights, deadline

    def _scores(self, X: Any, *, signs_only: bool = False) -> Vector:
        """One column for two classes, else one for each class."""
        self._check_fitted()
        signs_only = signs_only and len(self.intercept_) == 1
        scores = self._values(X, lambda values: values, signs_only=signs_only)
        if not self._votes:
            return scores
        if self.kernel == "rbf" and self.n_centers_:
            far = np.flatnonzero(scores.max(axis=1) < _FAINT)
            if len(far):
                scores[far] = self._faint_votes(check_rows(self, X, reset=False)[far])
        return scores[:, 1:] - scores[:, :1] if scores.shape[1] == 2 else scores

    def _faint_votes(self, X: Matrix) -> Vector:
        """The classes' scores from logarithms, scaled up together where they would underflow."""
        gamma, weights = self._expansion.kernel.gamma, self._expansion.weights

        def votes(rows: Matrix) -> Vector:
            if sparse.issparse(rows) or sparse.issparse(self.centers_):
                logs = -gamma * euclidean_distances(rows, self.centers_, squared=True)
            else:
                logs = -gamma * cdist(rows, self.centers_, "sqeuclidean")
            top = logs.max(axis=1, keepdims=True)
            return np.exp(logs - top) @ weights * np.exp(np.maximum(top, _LEAST_LOG))

        step = 2**20 // self.n_centers_ + 1
        return np.concatenate([votes(X[at : at + step]) for at in range(0, X.shape[0], step)])

    @by_partition
    def decision_function(self, X: ArrayLike) -> Vector:
        """Each class's score. With two classes, one value that is positive for `classes_[1]`."""
        scores = self._scores(X)
        return np.ascontiguousarray(scores[:, 0] if scores.shape[1] == 1 else scores)

    @by_partition
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Each row's class with the highest score, which is also the most probable one."""
        winners = class_scores(self._scores(X, signs_only=True)).argmax(axis=1)
        return self.classes_[winners]

    @by_partition
    def predict_proba(self, X: ArrayLike) -> Vector:
        """The probability of each class, in the order of `classes_`."""
        return probabilities(self._scores(X), self._sharpness)

    @by_partition
    def predict_log_proba(self, X: ArrayLike) -> Vector:
        """The logarithm of `predict_proba`."""
        scores = class_scores(self._scores(X))
        return special.log_softmax(self._sharpness * scores, axis=1)
