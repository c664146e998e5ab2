"""Coupling the probabilities within pairs of classes into one distribution.

With r[i, j] the probability of class i within its pair with j, the distribution p minimizes

    the sum over i < j of (r[j, i] p[i] - r[i, j] p[j])^2.

This is the second method of Wu, Lin and Weng, "Probability estimates for multi-class
classification by pairwise coupling", JMLR 5, 2004.
"""

import numpy as np
from scipy.special import expit

from svmith.kernels import Vector
from svmith.runtime import jit

LEAST_PAIRWISE = 1e-7  # the smallest probability of a class within a pair


def pairwise_probabilities(log_odds: Vector, n_classes: int) -> Vector:
    """Return rows x classes, given the log odds of each pair's positive class."""
    positive = np.clip(expit(log_odds), LEAST_PAIRWISE, 1 - LEAST_PAIRWISE)
    if n_classes == 2:
        return np.column_stack([1 - positive, positive])
    coupled = np.empty((len(log_odds), n_classes))
    _couple(np.ascontiguousarray(positive), np.empty((n_classes, n_classes + 1)), coupled)
    return coupled


@jit(allocates=False)
def _couple(pairwise: Vector, Q: Vector, out: Vector) -> None:
    """With the objective as p'Qp, p is proportional to the solution of (Q + 11')p = 1."""
    k = len(Q)
    for row in range(len(pairwise)):
        for i in range(k):
            Q[i, i] = Q[i, k] = 1.0  # the last column is the right-hand side
        pair = 0
        for i in range(k):
            for j in range(i + 1, k):
                r = pairwise[row, pair]
                Q[i, i] += (1 - r) ** 2
                Q[j, j] += r * r
                Q[i, j] = 1 - r * (1 - r)
                pair += 1
        for i in range(k):  # symmetric elimination, in the upper triangle
            for j in range(i + 1, k):
                factor = Q[i, j] / Q[i, i]
                source = Q[i][j:]
                target = Q[j][j:]
                for c in range(len(source)):
                    target[c] -= factor * source[c]
        p = out[row]
        total = 0.0
        for i in range(k - 1, -1, -1):
            rest = Q[i, k]
            for j in range(i + 1, k):
                rest -= Q[i, j] * p[j]
            p[i] = max(rest / Q[i, i], 1e-15)
            total += p[i]
        for i in range(k):
            p[i] /= total
