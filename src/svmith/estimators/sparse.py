"""SparseSVC and SparseSVR."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from svmith.data.blocks import RowBlocks
from svmith.data.partitions.lazy import is_partitioned
from svmith.estimators.base import NullSolutionWarning
from svmith.estimators.dask.methods import by_partition
from svmith.estimators.sparse_base import BaseSparseSVC, BaseSparseSVM
from svmith.estimators.validation.compact_targets import compact_weights, reduced_values
from svmith.estimators.validation.parameters import draw_seed, keep_arguments, kernel_of
from svmith.kernels import Kernel, Vector
from svmith.runtime.deadline import Deadline
from svmith.solvers.reduced_set.centers import Centers
from svmith.training.reduced_set.fit import (
    ReducedFit,
    fit_reduced_classifier,
    fit_reduced_regressor,
)
from svmith.training.reduced_set.published import fit_vote_path


class SparseSVC(BaseSparseSVC):
    """A kernel classifier with few centers (a reduced-set SVM), which is small and predicts fast.

    Without `D`, it is the most accurate model found with at most `max_centers` centers, under the
    squared hinge loss. The centers are selected greedily among the rows. With the RBF, Laplacian
    or Matern kernel they are then moved, so they need not be training rows.

    With `D`, it is the sparse SVM of Guo (2012), in which each center votes for its own class.

    Parameters
    ----------
    max_centers : int, default=None
        The most centers to use. Without `D`, None takes about 4 sqrt(n_samples), up to 650, and
        no model gets more than 6,000. With `D`, the budget is lowered if it would need more.
    D : float, default=None
        Selects Guo's model, with this budget for the sum of `alpha_`.
    multi_class : {'one', 'rest'}, default='one'
        With `D`: a row's own class must beat each other class, or the sum of the others.
    refit : bool, default=False
        With `D`: keep the centers, and fit signed weights and intercepts with the squared hinge.
    n_candidates : int, default=2000
        With `D`: if there are more distinct rows, centers come from a sample of about this size.
    C : float, default=None
        The weight of the loss against the regularizer. None chooses it on held-out rows.
    kernel : str or callable, default='rbf'
        As in `SVC`. A callable is evaluated on all pairs of training rows.
    degree, coef0
        As in `SVC`.
    gamma : float, 'scale' or 'auto', default=None
        As in `SVC`. For the RBF, Laplacian and Matern kernels, None chooses gamma on held-out
        rows, which takes about three times as long. With `D` or another kernel, None is 'scale'.
    class_weight : dict or 'balanced', default=None
        A factor on the weight of each class's rows. It shifts `predict` toward the heavier classes.
        `predict_proba` still estimates the true rates.
    random_state : int or RandomState, default=None
        Seeds the samples of rows. None is a fixed seed.
    n_jobs : int, default=None
        Threads; None uses all usable cores. It never changes the model.
    max_time : float, default=None
        A time limit in seconds. If it is reached, `fit` keeps the best model so far and warns.

    Attributes
    ----------
    centers_ : {ndarray, sparse matrix} of shape (n_centers, n_features)
        Empty for a precomputed or callable kernel.
    support_ : ndarray of shape (n_centers,)
        The rows of X that the centers are or, if they have moved, started from.
    alpha_ : ndarray of shape (n_centers,) or (n_centers, n_classes)
        The centers' weights. In Guo's model each is one positive vote; otherwise they are
        signed, with one column for each class if there are more than two.
    intercept_ : ndarray
        The constant of each score. Zeros in Guo's model.
    objective_ : float
        The value of the training objective.
    C_ : float or None
        The C that was used. None in Guo's model.
    gamma_ : float
        The gamma that was used.
    n_centers_ : int
        The number of centers.
    fit_status_ : int
        1 if the fit was cut short, else 0.
    classes_, class_weight_, shape_fit_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(500, noise=0.1, random_state=0)
    >>> model = SparseSVC(max_centers=8).fit(X, y)
    >>> model.centers_.shape, model.score(X, y) > 0.98
    ((8, 2), True)
    """

    D: float | None
    refit: bool
    gamma: float | str | None
    C: float | None

    def __init__(
        self,
        *,
        max_centers: int | None = None,
        D: float | None = None,
        multi_class: str = "one",
        refit: bool = False,
        n_candidates: int = 2000,
        C: float | None = None,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str | None = None,
        coef0: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the classifier. The arguments are those of `SVC.fit`."""
        if is_partitioned(X):
            rows, kernel, deadline = self._begin_partitions(X, y, sample_weight, labels=True)
        else:
            rows, weights, deadline = self._begin_rows(X, y, sample_weight)
            kernel = kernel_of(self, rows.X, weights)
        seed = draw_seed(self.random_state)
        if self.D is None:
            fit = self._fit_weights(rows, kernel, self.max_centers, seed, deadline)
        else:
            fit = self._fit_votes(rows, kernel, seed, deadline)
        self._finish_fit(fit)
        if not self.n_centers_ and self.D is not None:
            warnings.warn(self._null_message(kernel), NullSolutionWarning, stacklevel=2)
        return self

    def _fit_weights(
        self,
        rows: RowBlocks,
        kernel: Kernel,
        centers: int | Centers | None,
        seed: int,
        deadline: Deadline,
    ) -> ReducedFit:
        return fit_reduced_classifier(
            rows,
            kernel,
            centers,
            class_weights=self.class_weight_,
            C=self.C,
            search_gamma=self.gamma is None,
            seed=seed,
            deadline=deadline,
        )

    def _fit_votes(
        self, rows: RowBlocks, kernel: Kernel, seed: int, deadline: Deadline
    ) -> ReducedFit:
        ((fit, centers),) = fit_vote_path(
            rows,
            kernel,
            np.array([self.D], float),
            self._vote_settings(),
            class_weights=self.class_weight_,
            calibrate=True,
            seed=seed,
            deadline=Deadline((0.5 if self.refit else 0.9) * deadline.remaining),
        )
        if not (self.refit and len(centers.numbers)):
            return fit
        refitted = self._fit_weights(rows, kernel, centers, seed, deadline)
        return refitted._replace(finished=refitted.finished and fit.finished)

    def _null_message(self, kernel: Kernel) -> str:
        against_rest = self.multi_class == "rest" and len(self.classes_) > 2
        cause = (
            "near every row, the other classes together outweigh its own"
            if against_rest
            else "the kernel sees no difference between the classes"
        )
        remedies = ["use multi_class='one'"] if against_rest else []
        if kernel.is_shift_invariant:
            remedies.append(f"raise gamma above {kernel.gamma:g}")
        remedies.append("add columns that tell the classes apart")
        return (
            f"The optimum is alpha = 0, so the model has no centers and always predicts "
            f"{self.classes_.tolist()[0]!r}: {cause}. No D changes that; {', or '.join(remedies)}."
        )


class SparseSVR(RegressorMixin, BaseSparseSVM):
    """The most accurate kernel regressor found with at most `max_centers` centers.

    Centers are selected and moved as in `SparseSVC`. The loss is the square of the error beyond
    `epsilon`.

    Parameters
    ----------
    max_centers : int, default=None
        The most centers to use. None takes about 4 sqrt(n_samples), up to 650.
    C : float, default=None
        The weight of the loss against the regularizer. None chooses it on held-out rows.
    epsilon : float, default=0.0
        Errors up to this size cost nothing.
    kernel, degree, gamma, coef0, random_state, n_jobs, max_time
        As in `SparseSVC`.

    Attributes
    ----------
    centers_, support_, alpha_, intercept_, objective_, C_, gamma_, n_centers_, fit_status_
        As in `SparseSVC`.
    """

    gamma: float | str | None
    C: float | None
    epsilon: float

    def __init__(
        self,
        *,
        max_centers: int | None = None,
        C: float | None = None,
        epsilon: float = 0.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str | None = None,
        coef0: float = 0.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        keep_arguments(self, locals())

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the regressor. The arguments are those of `SVR.fit`."""
        if is_partitioned(X):
            rows, kernel, deadline = self._begin_partitions(X, y, sample_weight, labels=False)
            span = rows.span
        else:
            table, deadline = self._begin_fit(X)
            weights = compact_weights(sample_weight, table.shape[0])
            values, span = reduced_values(self, y, weights)
            rows = RowBlocks(table, values, weights, 0, self.n_jobs)
            kernel = kernel_of(self, table, weights)
        fit = fit_reduced_regressor(
            rows,
            kernel,
            self.max_centers,
            span=span,
            C=self.C,
            epsilon=self.epsilon,
            search_gamma=self.gamma is None,
            seed=draw_seed(self.random_state),
            deadline=deadline,
        )
        self._finish_fit(fit)
        return self

    @by_partition
    def predict(self, X: ArrayLike) -> Vector:
        """The fitted function at each row."""
        return self._model_in_use().predict(*self._query(X))
