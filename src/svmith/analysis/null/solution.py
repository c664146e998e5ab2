"""The null-solution test of a labeled table."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from svmith.analysis.inputs import (
    Array,
    Labeled,
    class_members,
    class_sums,
    kernel_space,
    labeled,
    weigh,
)
from svmith.analysis.null.split import NullSolution
from svmith.data.columns import dense
from svmith.kernels import Kernel, Matrix
from svmith.runtime.threads import single_threaded_blas

_BLOCK_VALUES = 2**17


class WeightedProblem(NamedTuple):
    """Labeled rows with a kernel, and each row's penalty: C times its own and class's weight."""

    data: Labeled
    kernel: Kernel
    penalties: Array
    class_weights: Array

    def members(self) -> list[Array]:
        """The rows of each class that have a penalty."""
        codes = np.where(self.penalties > 0, self.data.codes, -1)
        return class_members(codes, len(self.data.labels))

    def pairs(self) -> Iterator[NullSolution]:
        """A test for each pair of classes. Where the centroids decide, its verdict is known."""
        X, _, labels = self.data
        members = self.members()
        present = [code for code, rows in enumerate(members) if len(rows)]
        settled = np.zeros((len(labels), len(labels)), dtype=bool)
        if self.kernel.is_linear and np.isfinite(self.penalties).all():
            settled = _centroids_rule_out(self.data, self.penalties, members)
        for a, b in combinations(present, 2):
            names = labels[a], labels[b]
            split = NullSolution(X, members[a], members[b], self.penalties, self.kernel, names)
            if settled[a, b] or settled[b, a]:
                split.known_verdict = False
            yield split

    def against_rest(self) -> Iterator[NullSolution]:
        """A test for each class against all others."""
        X, codes, labels = self.data
        for code, rows in enumerate(self.members()):
            if len(rows):
                rest = np.flatnonzero((codes != code) & (self.penalties > 0))
                yield NullSolution(X, rest, rows, self.penalties, self.kernel, (None, labels[code]))


def _centroids_rule_out(data: Labeled, penalties: Array, members: list[Array]) -> Array:
    """[a, b]: whether class a's centroid is so far from class b that their SVM is not null.

    Along the line between the centroids, with m their distance and s^2 the variance of b,
    Cantelli's inequality bounds T by b's total penalty times s^2 / (s^2 + m^2).
    """
    X, codes, labels = data
    count = len(labels)
    apart = np.zeros((count, count), dtype=bool)
    totals = np.bincount(codes, penalties, count)
    if count * X.shape[1] > max(4 * X.size, 10**6):
        return apart
    centroids = dense(class_sums(codes, penalties / np.where(totals, totals, 1)[codes], count) @ X)
    sample: Matrix = X[:: max(1, len(codes) // 256)]
    sizes = np.abs(centroids).max(axis=0)
    scale = np.maximum(sample.var(axis=0), 1e-12 * sizes**2) if isinstance(X, np.ndarray) else 1.0
    scale = np.maximum(scale, centroids.var(axis=0))
    step = max(64, _BLOCK_VALUES // count)
    for b, rows in enumerate(members):
        offsets = centroids[b] - centroids
        directions = np.divide(offsets, scale, out=np.zeros_like(offsets), where=scale > 0)
        distances = np.vecdot(directions, offsets)
        squares = np.zeros(count)
        for part in np.split(rows, range(step, len(rows), step)):
            squares += penalties[part] @ (X[part] @ directions.T - directions @ centroids[b]) ** 2
        clear = distances > 1e-9 * np.abs(directions) @ sizes  # of rounding in the centroids
        bound = squares * totals[b] < 0.99 * totals * (squares + totals[b] * distances**2)
        apart[:, b] = clear & bound & (totals <= totals[b])
    return apart


def state_problem(
    X: Any, y: Any, class_weight: Any, sample_weight: Any, C: float, *kernel_arguments: Any
) -> WeightedProblem:
    """Validate the arguments that the test and the repair share."""
    if not C > 0:
        raise ValueError(f"C must be above 0, not {C!r}.")
    data = labeled(X, y)
    row_weights, class_weights = weigh(data, class_weight, sample_weight)
    used = (row_weights > 0) & (class_weights > 0)[data.codes]
    if np.count_nonzero(np.bincount(data.codes[used])) < 2:
        raise ValueError("Fewer than two classes have rows with a weight above 0.")
    penalties = np.zeros(len(used))
    penalties[used] = C * row_weights[used] * class_weights[data.codes[used]]
    name, gamma, degree, coef0 = kernel_arguments
    kernel, rows = kernel_space(data.X, name, gamma, degree, coef0, row_weights)
    return WeightedProblem(data._replace(X=rows), kernel, penalties, class_weights)


def null_solution(
    X: Any,
    y: Any,
    class_weight: Any = None,
    sample_weight: Any = None,
    *,
    splits: str = "ovo",
    C: float = 1.0,
    kernel: Any = "linear",
    gamma: float | str = "scale",
    degree: int = 3,
    coef0: float = 0.0,
) -> NullSolution | list[NullSolution]:
    """Test, without training, whether the SVM is the constant classifier `w = 0`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    class_weight : dict, "balanced" or None
        As in `SVC`. `numpy.inf` means that the class must be classified without error.
    sample_weight : array-like of shape (n_samples,), optional
        Rows with a weight of 0 or less are left out. Weights may be infinite.
    splits : {"ovo", "ovr"}, default "ovo"
        With over two classes, test the pairs that `SVC` trains, or each class against the rest.
    C : float, default 1.0
        Scales the certificate. The verdict does not depend on it.
    kernel, gamma, degree, coef0
        As in `SVC`, but the default kernel is linear. It must be positive semidefinite.

    Returns
    -------
    NullSolution, or a list of them
        One result for two classes; otherwise one for each split, in the order of sorted labels.

    Examples
    --------
    >>> result = null_solution([[1], [0], [4]], [1, -1, -1])
    >>> result.is_null, round(result.ratio, 3)
    (True, 1.333)
    """
    if splits not in ("ovo", "ovr"):
        raise ValueError(f'splits must be "ovo" or "ovr", not {splits!r}.')
    problem = state_problem(X, y, class_weight, sample_weight, C, kernel, gamma, degree, coef0)
    two_classes = len(problem.data.labels) == 2
    with single_threaded_blas():
        tests = problem.pairs() if two_classes or splits == "ovo" else problem.against_rest()
        results = []
        for split in tests:
            split.verdict()
            split.release()
            results.append(split)
    return results[0] if two_classes else results
