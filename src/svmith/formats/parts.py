"""An SVM as plain parts, which every import and export passes through."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.estimators.pairs import Terms, dual_coef_layout
from svmith.kernels import Indices, KernelExpansion, Matrix, Vector

# In the order of LIBSVM's option -s.
KINDS = ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR")
_NONE = np.empty(0)


class Parts(NamedTuple):
    """A fitted SVM. A classifier has a function for each pair, in scikit-learn's order and signs.

    `classes` need not be sorted: a tied vote goes to the earliest.
    """

    kind: str  # one of KINDS
    expansion: KernelExpansion
    classes: NDArray[Any] = _NONE
    prob_a: Vector = _NONE  # the pairs' sigmoids, or the scale of a regressor's Laplace noise
    prob_b: Vector = _NONE
    marks: Vector = _NONE  # a one-class model's decision values between tenths of probability

    @property
    def regresses(self) -> bool:
        return self.kind in ("SVR", "NuSVR")

    def with_expansion(self, **changes: Any) -> Parts:
        changes.setdefault("coef", None)
        return self._replace(expansion=replace(self.expansion, **changes))

    def reordered(self, order: Indices) -> Parts:
        """The same classifier, with the classes `classes[order]`."""
        pairs, signs = moved_pairs(order)
        old = self.expansion
        weights = sparse.csc_array(old.weights)[:, pairs] @ sparse.diags_array(signs)
        coef = None if old.coef is None else sparse.diags_array(signs) @ old.coef[pairs]
        moved = self.with_expansion(
            weights=weights, intercept=old.intercept[pairs] * signs, coef=coef
        )._replace(classes=self.classes[order])
        if len(self.prob_a):
            return moved._replace(prob_a=self.prob_a[pairs], prob_b=self.prob_b[pairs] * signs)
        return moved

    def by_class(self) -> tuple[Indices, Indices, Vector]:
        """The centers' numbers class by class, the count for each class, and `dual_coef_`.

        A center belongs to the class that its weight favors. That is an SVM's own layout; any
        other expansion fits it too, with a center listed once for each class that it favors.
        """
        entries, k = sparse.csc_array(self.expansion.weights).tocoo(copy=True), len(self.classes)
        entries.eliminate_zeros()
        if k < 2:
            return entries.row, np.array([entries.nnz]), entries.data[None]
        first, second = np.triu_indices(k, 1)
        owners = np.where((entries.data > 0) != (k == 2), first[entries.col], second[entries.col])
        n_centers = max(1, entries.shape[0])
        keys, places = np.unique(owners * n_centers + entries.row, return_inverse=True)
        codes, centers = np.divmod(keys, n_centers)
        terms = Terms(places, entries.data, np.bincount(entries.col, minlength=len(first)))
        return centers, np.bincount(codes, minlength=k), dual_coef_layout(terms, codes, k)


def _pair_numbers(a: Indices, b: Indices, n_classes: int) -> Indices:
    low, high = np.minimum(a, b), np.maximum(a, b)
    return low * (2 * n_classes - low - 1) // 2 + high - low - 1


def moved_pairs(order: Indices) -> tuple[Indices, Vector]:
    """For each pair of the classes in a new order: its old number, and -1 if its sides swapped."""
    first, second = order[np.array(np.triu_indices(len(order), 1))]
    return _pair_numbers(first, second, len(order)), np.where(first < second, 1.0, -1.0)


def pair_weights(dual_coef: Vector, counts: Indices) -> Matrix:
    """A column of weights for each function, from `dual_coef_` and each class's share of it."""
    k = len(counts)
    if k < 2:
        return np.ascontiguousarray(dual_coef.T)
    rows, centers = dual_coef.nonzero()
    own = np.repeat(np.arange(k), counts)[centers]
    places = centers, _pair_numbers(own, rows + (rows >= own), k)
    shape = dual_coef.shape[1], k * (k - 1) // 2
    return sparse.csc_array((dual_coef[rows, centers], places), shape)
