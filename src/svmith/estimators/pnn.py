"""The probabilistic neural network: a Parzen density for each class."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from svmith.estimators.dask.methods import by_partition
from svmith.estimators.stored.pickling import StoredEstimator
from svmith.estimators.validation.inputs import check_labels, check_rows, check_weights
from svmith.estimators.validation.parameters import (
    POSITIVE,
    RULES,
    Rule,
    check_parameters,
    either,
    one_of,
)
from svmith.kernels import Kernel, KernelExpansion, Matrix, Vector
from svmith.kernels.log_sums import DISTANCES, distances, log_sums, row_blocks
from svmith.preprocessing.scaling import fit_scaling
from svmith.runtime.threads import fan_out

_TRUSTED = -800 * math.log(2)  # the tiles floor each term at 2^-900


_RULES: dict[str, Rule] = {
    "gamma": either(one_of("scott"), POSITIVE),
    "distance": one_of(*DISTANCES),
    "priors": one_of("uniform", "empirical"),
    "n_jobs": RULES["n_jobs"],
}


class PNNClassifier(ClassifierMixin, StoredEstimator):
    """A probabilistic neural network (Specht, 1990): a kernel density estimate for each class.

    A class's score at x is the mean, over its training rows, of ``exp(-gamma * d(x, row))``.
    The probabilities are the scores' shares. They stay right far from the data, where the
    scores themselves underflow. Scale the columns first.

    Parameters
    ----------
    gamma : float or "scott", default="scott"
        How fast a row's influence fades. "scott" gives the kernel the width that Scott's rule
        gives a density estimate.
    distance : {"squared", "plain"}, default="squared"
        Whether d is the squared Euclidean distance or the distance itself.
    priors : {"uniform", "empirical"}, default="uniform"
        "empirical" multiplies each score by its class's share of the training weight.
    n_jobs : int, default=None
        Threads for prediction. None uses all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    class_prior_ : ndarray of shape (n_classes,)
        The prior probability of each.
    gamma_ : float
        The gamma in use.
    n_features_in_, feature_names_in_
        The number of columns seen in `fit`, and their names if they had any.

    Examples
    --------
    >>> model = PNNClassifier(gamma=np.log(2)).fit([[0], [1], [3]], ["a", "a", "b"])
    >>> model.predict_proba([[2], [100]]).round(2)
    array([[0.36, 0.64],
           [0.  , 1.  ]])
    """

    def __init__(
        self,
        gamma: float | str = "scott",
        *,
        distance: str = "squared",
        priors: str = "uniform",
        n_jobs: int | None = None,
    ) -> None:
        self.gamma = gamma
        self.distance = distance
        self.priors = priors
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Keep the training rows. The arguments are those of `SVC.fit`."""
        check_parameters(self, _RULES)
        rows = check_rows(self, X, reset=True)
        weights = check_weights(sample_weight, rows.shape[0])
        self.classes_, codes, _ = check_labels(self, y, weights)
        kept = np.flatnonzero(codes >= 0)
        kept = kept[np.argsort(codes[kept], kind="stable")]
        rows = rows[kept]
        codes = codes[kept]
        weights = weights[kept]
        totals = np.bincount(codes, weights)
        priors = totals if self.priors == "empirical" else np.ones(len(totals))
        self.class_prior_ = priors / priors.sum()
        if isinstance(self.gamma, str):
            self.gamma_ = _scott_gamma(rows, weights, self.distance)
        else:
            self.gamma_ = float(self.gamma)
        shares = sparse.csc_array((weights / totals[codes], (np.arange(len(codes)), codes)))
        kernel = Kernel("rbf", self.gamma_)
        self._expansion = KernelExpansion(kernel, rows, shares, np.zeros(len(totals)))
        return self

    @by_partition
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the most probable class of each row."""
        best = self._log_joint(X, every_class=False).argmax(axis=1)
        return self.classes_[best]

    @by_partition
    def predict_proba(self, X: ArrayLike) -> Vector:
        """Return the probability of each of `classes_`, as an array of rows x classes."""
        return softmax(self._log_joint(X, every_class=False), axis=1)

    @by_partition
    def predict_log_proba(self, X: ArrayLike) -> Vector:
        """Return the logarithms of the probabilities, finite even where those round to 0."""
        return log_softmax(self._log_joint(X, every_class=True), axis=1)

    @by_partition
    def log_scores(self, X: ArrayLike) -> Vector:
        """Return the logarithm of each class's mean kernel value, as rows x classes."""
        return self._log_joint(X, every_class=True) - np.log(self.class_prior_)

    def _log_joint(self, X: Any, *, every_class: bool) -> Vector:
        """The logarithm of prior x score, as rows x classes.

        Rows whose scores underflow are computed again from logarithms. Without `every_class`, that
        is done only where the best score underflows, so a negligible one may come out too high.
        """
        check_is_fitted(self, "_expansion")
        X = check_rows(self, X, reset=False)
        expansion = self._expansion
        if self.distance == "squared":
            scores = expansion.values(X, accuracy=0.0, n_jobs=self.n_jobs, then=np.log)
            decisive = scores.min(axis=1) if every_class else scores.max(axis=1)
            far = np.flatnonzero(decisive < _TRUSTED)
        else:
            scores = np.empty((X.shape[0], len(self.classes_)))
            far = np.arange(X.shape[0])

        def measure(block: slice) -> None:
            lengths = distances(X[far[block]], expansion.centers, self.distance)
            scores[far[block]] = log_sums(lengths, expansion.weights, np.array([self.gamma_]))[0].T

        fan_out(measure, row_blocks(len(far), expansion.centers.shape[0]), self.n_jobs)
        return scores + np.log(self.class_prior_)


def _scott_gamma(X: Matrix, weights: Vector, distance: str) -> float:
    """The gamma at which the kernel's variance along each of d columns is var / n^(2 / (d + 4))."""
    factors = fit_scaling(X, "standard", weights).factor
    if not (d := np.count_nonzero(factors)):
        return 1.0
    with np.errstate(over="ignore", divide="ignore"):
        variance = np.mean(factors[factors > 0] ** -2.0) / max(1, weights.sum()) ** (2 / (d + 4))
        gamma = 0.5 / variance if distance == "squared" else np.sqrt((d + 1) / variance)
    if not 0 < gamma < math.inf:
        raise ValueError(
            "The columns of X are too large or too small for their squares to fit in float64. "
            "Scale them (for example with StandardScaler)."
        )
    return float(gamma)
