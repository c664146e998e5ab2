"""Pruning a training set by class geometry and by confusion degree (after Ren, Zhu and Wu).

The geometric rules drop rows that are far from the other class's center, and so are unlikely to be
support vectors. The confusion degree of a row is the sum of +1 / distance over its nearest
neighbors of the same class and -1 / distance over the others.
"""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from svmith.analysis.feature_space import kernel_sums
from svmith.analysis.inputs import (
    LINEAR,
    Array,
    Labeled,
    class_members,
    class_sums,
    kernel_space,
    labeled,
    take,
)
from svmith.analysis.neighbors import nearest_neighbors
from svmith.data.columns import dense
from svmith.kernels import Kernel, Matrix

RULES = ("lens", "slab")


class Geometry(NamedTuple):
    """The classes as balls around their centers."""

    codes: Array
    centers: Array | None  # None in kernel space
    squares: Array  # rows x classes: squared distances to the centers
    radii: Array
    gaps: Array  # classes x classes: distances between the centers

    def near(self, rows: Array, other: int, rule: str) -> Array:
        """Which of these rows, all of one class, the rule keeps against class `other`."""
        own = self.codes[rows[0]]
        across = self.squares[rows, other]
        gap = self.gaps[own, other]
        if rule == "lens":
            limit = max(self.radii[own], gap) ** 2
        else:
            limit = self.squares[rows, own] + gap**2
        kept = across <= limit * (1 + 1e-10)  # rounding must not decide a row on the border
        kept[across.argmin()] = True
        return kept


class Pruning(NamedTuple):
    """The rows that `prune` keeps, and why the others went.

    Attributes
    ----------
    keep : ndarray of bool, shape (n_samples,)
    reason : ndarray of str, shape (n_samples,)
        "lens" or "slab" (too far from every other class), "confused", or "" for a kept row.
    confusion : ndarray of shape (n_samples,)
        The confusion degree, or NaN where it was not computed.
    classes : ndarray of shape (n_classes,)
    centers : ndarray of shape (n_classes, n_features), or None in kernel space
    radii : ndarray of shape (n_classes,)
        The mean distance of each class's rows from its center.
    center_distances : ndarray of shape (n_classes, n_classes)
    """

    keep: Array
    reason: Array
    confusion: Array
    classes: Array
    centers: Array | None
    radii: Array
    center_distances: Array


def class_geometry(kernel: Kernel, X: Matrix, codes: Array, weights: Array) -> Geometry:
    """Centers, radii and distances, for codes from 0 with no class missing."""
    means = class_sums(codes, weights / np.bincount(codes, weights)[codes], codes.max() + 1)
    centers = None
    if kernel.is_linear:
        centers = dense(means @ X)
        X = X - centers[0] if isinstance(X, np.ndarray) else X
        products = X @ dense(means @ X).T
    else:
        products = kernel_sums(kernel, X, means.T)
    between = means @ products
    norms = between.diagonal()
    squares = np.maximum(kernel.diagonal(X)[:, None] - 2 * products + norms, 0.0)
    radii = means @ np.sqrt(squares[np.arange(len(codes)), codes])
    gaps = np.sqrt(np.maximum(norms[:, None] + norms - between - between.T, 0.0))
    return Geometry(codes, centers, squares, radii, gaps)


def confusion(
    kernel: Kernel, X: Matrix, codes: Array, n_neighbors: int, n_jobs: int | None = None
) -> Array:
    """The confusion degree of each row."""
    rows, distances = nearest_neighbors(X, min(n_neighbors, len(codes) - 1), kernel, n_jobs)
    positive = distances[distances > 0]
    floor = 1e-6 * np.median(positive) if len(positive) else 1.0
    agreement = np.where(codes[rows] == codes[:, None], 1.0, -1.0)
    return (agreement / np.maximum(distances, floor)).sum(axis=1)


def confused_rows(degrees: Array, codes: Array, epsilon: float) -> Array:
    """The rows whose degree is below -epsilon, sparing each class's least confused row."""
    dropped = degrees < -epsilon
    for code in np.setdiff1d(codes, codes[~dropped]):
        rows = np.flatnonzero(codes == code)
        dropped[rows[degrees[rows].argmax()]] = False
    return dropped


def check_settings(rule: Any = None, n_neighbors: Any = 5, epsilon: Any = None) -> None:
    if rule is not None and rule not in RULES:
        raise ValueError(f'rule must be "lens", "slab" or None, not {rule!r}.')
    if not isinstance(n_neighbors, Integral) or n_neighbors < 1:
        raise ValueError(f"n_neighbors must be a whole number from 1, not {n_neighbors!r}.")
    if epsilon is not None and (isinstance(epsilon, str) or not epsilon >= 0):
        raise ValueError(f"epsilon must be 0 or more, or None, not {epsilon!r}.")


def _space(X: Any, y: Any, kernel: Any, *parameters: Any) -> tuple[Kernel, Labeled]:
    data = labeled(X, y)
    if kernel is None:
        return LINEAR, data
    space, rows = kernel_space(data.X, kernel, *parameters)
    return space, data._replace(X=rows)


def confusion_degree(
    X: Any,
    y: Any,
    n_neighbors: int = 5,
    *,
    kernel: Any = None,
    gamma: float | str = "scale",
    degree: int = 3,
    coef0: float = 0.0,
    n_jobs: int | None = None,
) -> Array:
    """Score how well each row's label agrees with its nearest neighbors.

    A neighbor at distance D adds 1/D if it has the row's label and -1/D otherwise, so a row
    among other classes scores below 0. The unit is 1/distance: scale the columns first.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    n_neighbors : int, default 5
        At most `n_samples - 1` are used. Ties in distance go to the lower row number.
    kernel, gamma, degree, coef0
        As in `SVC`, to measure distances in a kernel's feature space. Default: input space.
    n_jobs : int, optional
        Threads; all usable cores by default.

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    check_settings(n_neighbors=n_neighbors)
    space, data = _space(X, y, kernel, gamma, degree, coef0)
    return confusion(space, data.X, data.codes, n_neighbors, n_jobs)


def prune(
    X: Any,
    y: Any,
    rule: str | None = "lens",
    *,
    epsilon: float | None = None,
    n_neighbors: int = 5,
    kernel: Any = None,
    gamma: float | str = "scale",
    degree: int = 3,
    coef0: float = 0.0,
    n_jobs: int | None = None,
) -> Pruning:
    """Drop the rows far from the other classes and then, if asked, the confused ones.

    An SVM trained on the kept rows alone can be much worse than the full one. `PrunedSVC` adds
    back the rows that matter.

    Parameters
    ----------
    X, y, n_neighbors, kernel, gamma, degree, coef0, n_jobs
        As in `confusion_degree`.
    rule : {"lens", "slab"} or None, default "lens"
        "lens" drops a row that is further from the other class's center than both its own
        class's radius and the distance between the centers. "slab" drops a row that lies behind
        its own center, seen from the other. A row stays if any other class keeps it.
    epsilon : float, optional
        Also drop the rows whose confusion degree, among those that `rule` keeps, is below
        `-epsilon`. No class is emptied.

    Returns
    -------
    Pruning

    Examples
    --------
    >>> prune([[0], [1], [5], [6], [10], [11]], [1, 1, 1, 0, 0, 0]).reason.tolist()
    ['lens', 'lens', '', '', 'lens', 'lens']
    """
    check_settings(rule, n_neighbors, epsilon)
    space, (X, codes, labels) = _space(X, y, kernel, gamma, degree, coef0)
    geometry = class_geometry(space, X, codes, np.ones(len(codes)))
    reason = np.full(len(codes), rule or "", dtype="U8")
    degrees = np.full(len(codes), np.nan)
    if rule:
        reason[near_any_class(geometry, rule)] = ""
    if epsilon is not None:
        rows = np.flatnonzero(reason == "")
        degrees[rows] = confusion(space, take(space, X, rows), codes[rows], n_neighbors, n_jobs)
        reason[rows[confused_rows(degrees[rows], codes[rows], epsilon)]] = "confused"
    _, centers, _, radii, gaps = geometry
    return Pruning(reason == "", reason, degrees, np.array(labels), centers, radii, gaps)


def near_any_class(geometry: Geometry, rule: str) -> Array:
    """The rows that the rule keeps for at least one pair of classes."""
    kept = np.zeros(len(geometry.codes), dtype=bool)
    count = len(geometry.radii)
    for own, rows in enumerate(class_members(geometry.codes, count)):
        for other in set(range(count)) - {own}:
            kept[rows] |= geometry.near(rows, other, rule)
    return kept
