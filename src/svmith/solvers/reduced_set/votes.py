"""The sparse SVM of Guo (2012): minimize |A alpha - 1|^2 over alpha >= 0, sum(alpha) <= D.

Each center votes for its own class. Against the rest, A has a row for each training row: its own
class's score minus all the others. Against one, it has a row for each training row and each
other class: the difference of the two scores. A is never built, only A'A and A'1.
"""

import numpy as np

from svmith.data.blocks import RowBlocks
from svmith.kernels import Indices, Vector
from svmith.solvers.reduced_set.centers import Centers

_BLOCK_VALUES = 2**22


def normal_equations(
    rows: RowBlocks, candidates: Centers, classes: Indices, against_rest: bool
) -> list[Vector]:
    """A'A, A'1 and 1'1, for candidates that are sorted by their `classes`."""
    terms = _against_rest if against_rest or rows.n_classes == 2 else _against_one
    return rows.total(
        lambda block: terms(block, candidates.features(block.X), classes),
        len(classes),
        _BLOCK_VALUES,
    )


def _against_rest(block: RowBlocks, K: Vector, classes: Indices) -> tuple[Vector, Vector, float]:
    roots = np.sqrt(block.weights)
    K *= roots[:, None]
    K *= (block.targets[:, None] == classes) * np.int8(2) - np.int8(1)
    return K.T @ K, roots @ K, block.weights.sum()


def _against_one(block: RowBlocks, K: Vector, classes: Indices) -> tuple[Vector, Vector, float]:
    # With O the entries of K whose row and center share a class, and M the mask of same-class
    # pairs of centers: A'A = k O'O - O'K - K'O + (K'K) * M, and A'1 = (k O - K)'1.
    k = block.n_classes
    roots = np.sqrt(block.weights)
    K *= roots[:, None]
    half = np.zeros((len(classes), len(classes)))
    linear = -(roots @ K)
    edges = np.searchsorted(classes, np.arange(k + 1))
    for label in range(k):
        own = slice(edges[label], edges[label + 1])
        members = block.targets == label
        theirs = K[members]
        half[own] = -theirs[:, own].T @ theirs
        half[own, own] = (K[:, own].T @ K[:, own] - (k - 2) * half[own, own]) / 2
        linear[own] += k * roots[members] @ theirs[:, own]
    return half + half.T, linear, (k - 1) * block.weights.sum()
