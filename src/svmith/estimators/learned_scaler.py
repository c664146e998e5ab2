"""LearnedScaler."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from svmith.data.sampling import hash_rows
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.stored.pickling import StoredEstimator
from svmith.estimators.validation.inputs import (
    check_column,
    check_labels,
    check_rows,
    check_values,
    check_weights,
)
from svmith.estimators.validation.parameters import (
    RULES,
    check_parameters,
    draw_seed,
    keep_arguments,
    one_of,
)
from svmith.kernels import Matrix, Vector
from svmith.preprocessing.learned.ascent import Labelled
from svmith.preprocessing.learned.scales import KERNELS, ScaleLearner
from svmith.runtime.deadline import Deadline
from svmith.runtime.threads import single_threaded_blas

_RULES = RULES | {
    "kernel": one_of(*KERNELS),
    "task": one_of("auto", "classification", "regression"),
}
_MOST_NUMBERED_CLASSES = 20


class LearnedScaler(OneToOneFeatureMixin, TransformerMixin, StoredEstimator):
    """Scale each column by a weight that is learned from the labels.

    Each column first becomes the mean of its standardized rank and its standardized value, which
    far values cannot distort. The weights then maximize the marginal likelihood of a Gaussian
    process with the given kernel, so a column that says nothing gets little weight. They are
    learned on small batches from at most 10,000 rows. Sparse rows stay sparse.

    The labels leave their mark on the scaled rows. To score a model, put the scaler in a
    pipeline, so that each fold learns its own weights.

    Parameters
    ----------
    kernel : {"laplacian", "matern", "rbf", "linear"}, default="laplacian"
        The kernel of the SVM that will follow.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" takes text, or up to 20 different whole numbers, as classes.
    random_state : int or RandomState, default=None
        Seeds the batches. None is a fixed seed.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features,)
        The factor on each column. If the columns outnumber the rows, or 1,000, those that are
        least correlated with the labels get 0.
    gamma_ : float
        The kernel's gamma on the scaled rows, as learned with the weights. It is 0 for "linear".
    C_ : float
        The C that the learned noise level gives an SVM with a squared loss.
    steps_ : list
        The fitted maps and weights, which `transform` applies.
    n_features_in_, feature_names_in_
        The number of columns seen in `fit`, and their names if they had any.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 6))
    >>> scaler = LearnedScaler().fit(X, X[:, 1] * X[:, 4] > 0)
    >>> np.flatnonzero(scaler.weights_ > 1).tolist()
    [1, 4]
    """

    kernel: str
    task: str
    random_state: Any

    def __init__(
        self, kernel: str = "laplacian", *, task: str = "auto", random_state: Any = None
    ) -> None:
        keep_arguments(self, locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the weights.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Class labels or target values.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as a subject, may share an effect. The weights are then those
            that serve new groups.

        Returns
        -------
        self
        """
        check_parameters(self, _RULES)
        rows = check_rows(self, X, reset=True)
        weights = check_weights(sample_weight, rows.shape[0])
        targets, n_classes = self._targets(y, weights)
        seed = draw_seed(self.random_state)
        keys = hash_rows(rows, targets, seed)
        numbers = None
        if groups is not None:
            numbers = np.unique(check_column(self, groups, len(keys)), return_inverse=True)[1]
            keys += numbers.astype(np.uint64)
        # Sorting by hash shuffles the rows and merges their copies.
        used = np.flatnonzero(weights)
        _, firsts, copies = np.unique(keys[used], return_index=True, return_inverse=True)
        data = Labelled(rows, targets, n_classes, weights, numbers).take(used[firsts])
        data = data._replace(weights=np.bincount(copies, weights[used]))
        n_columns = rows.shape[1]
        with single_threaded_blas():
            learner = ScaleLearner(data, np.arange(n_columns), n_columns)
            learned = learner.learn(self.kernel, seed, Deadline(), thorough=True)
        self.steps_ = learned.steps
        self.weights_ = learned.weights
        self.gamma_ = learned.kernel.gamma
        self.C_ = 1 / (2 * learned.ridge)
        return self

    @by_partition
    def transform(self, X: ArrayLike) -> Matrix:
        """Return the scaled rows."""
        check_is_fitted(self)
        rows = check_rows(self, X, reset=False)
        maps, weighting = self.steps_
        return weighting.apply(maps.apply(rows), copy=False)

    def _targets(self, y: Any, weights: Vector) -> tuple[NDArray[Any], int]:
        """Class numbers and their count, or values and 0."""
        labels = check_column(self, y, len(weights))
        is_regression = self.task == "regression"
        if self.task == "auto" and labels.dtype.kind in "fiu":
            distinct = np.unique(labels[weights > 0])
            is_regression = len(distinct) > _MOST_NUMBERED_CLASSES or bool((distinct % 1).any())
        if is_regression:
            return check_values(self, labels, len(weights)), 0
        classes, codes, _ = check_labels(self, labels, weights)
        return codes, len(classes)
