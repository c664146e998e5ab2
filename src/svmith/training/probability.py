"""Probabilities: a sigmoid for each pair of classes, and their coupling into one distribution."""

import numpy as np
from scipy.special import expit

from svmith.kernels import Vector
from svmith.runtime import jit

_PRIOR_SLOPE = 1.5  # in log odds for each standard deviation of the decision values
_LEAST_SLOPE = 0.05
_PRIOR_ROWS = 10.0  # the weight of the belief that the sigmoids need no sharpening
_BINS = 256
LEAST_PAIRWISE = 1e-7  # the smallest probability of a class within a pair


def fit_sigmoid(values: Vector, signs: Vector, weights: Vector) -> tuple[float, float]:
    """Platt's A and B, with P(positive) = 1 / (1 + exp(A * value + B)), from held-out values.

    A weak prior and a floor keep A negative, so that a few unlucky rows cannot invert a model.
    """
    return _fit_sigmoid(values, signs, weights, np.zeros((2, 2 * _BINS)))


@jit(allocates=False)
def _fit_sigmoid(
    values: Vector, signs: Vector, weights: Vector, bins: Vector
) -> tuple[float, float]:
    total = mean = variance = n_positive = 0.0
    for i in range(len(values)):
        total, mean = total + weights[i], mean + weights[i] * values[i]
        n_positive += signs[i] > 0
    mean /= total
    for i in range(len(values)):
        variance += weights[i] * (values[i] - mean) ** 2 / total
    spread = np.sqrt(variance) if variance > 1e-18 else np.inf
    high, low = (n_positive + 1) / (n_positive + 2), 1 / (len(values) - n_positive + 2)
    # Either class's rows are pooled in bins, which are finest near the decision boundary.
    mass, moment, middle = bins[0], bins[1], 0.0 if abs(mean) < 4 * spread else mean
    for i in range(len(values)):
        away, weight = (values[i] - middle) / spread, weights[i] * len(values) / total
        at = int((1 + away / (0.5 + abs(away))) * (_BINS - 1) / 2) + _BINS * (signs[i] > 0)
        mass[at] += weight
        moment[at] += weight * (values[i] - mean) / spread
    slope, offset, d_slope, d_offset, best = _PRIOR_SLOPE, 0.0, 0.0, 0.0, np.inf
    for _ in range(100):  # Newton's method, halving any step that does not descend
        # The prior acts on log(slope), so it yields to data that call for a steep sigmoid.
        loss = np.log(slope / _PRIOR_SLOPE) ** 2 / 2
        g_slope, g_offset = np.log(slope / _PRIOR_SLOPE) / slope, 0.0
        h_slope, h_both, h_offset = 1 / slope**2, 0.0, 1e-9
        for at in range(len(mass)):
            if mass[at] == 0:
                continue
            z, target = moment[at] / mass[at], high if at >= _BINS else low
            logit, weight = slope * z + offset, mass[at]
            small = np.exp(-abs(logit))
            p = (1 if logit > 0 else small) / (1 + small)
            loss += weight * (max(logit, 0.0) + np.log(1 + small) - target * logit)
            error, curvature = weight * (p - target), weight * p * (1 - p)
            g_slope, g_offset = g_slope + error * z, g_offset + error
            h_slope, h_both = h_slope + curvature * z * z, h_both + curvature * z
            h_offset += curvature
        if loss > best + 1e-9:
            d_slope, d_offset = d_slope / 2, d_offset / 2
            slope, offset = slope - d_slope, offset - d_offset
            continue
        d_slope = (h_both * g_offset - h_offset * g_slope) / (h_slope * h_offset - h_both**2)
        d_slope = max(d_slope, max(_LEAST_SLOPE, slope / 4) - slope)
        d_offset = -(g_offset + h_both * d_slope) / h_offset
        slope, offset, best = slope + d_slope, offset + d_offset, loss
        if -(g_slope * d_slope + g_offset * d_offset) < 1e-3:
            break
    return -slope / spread, slope * mean / spread - offset


def sharpness(log_odds: Vector, weights: Vector) -> float:
    """The factor for all pairs' A and B that gives held-out rows their most likely classes.

    `log_odds` has each row's own class against every other. Each sigmoid concedes a share to
    the losing class, about 1 / (the pair's rows), and over many rivals those shares add up.
    """
    weights, factor = weights / weights.mean(), 1.0
    for _ in range(20):  # Newton's method, with a prior on log(factor) for rows that never lose
        odds = np.exp(np.minimum(-factor * log_odds, 300))
        pulls = odds / (1 + odds.sum(axis=1, keepdims=True)) * log_odds
        means = pulls.sum(axis=1)
        slope = _PRIOR_ROWS * np.log(factor) / factor - weights @ means
        curvature = _PRIOR_ROWS / factor**2 + weights @ ((pulls * log_odds).sum(axis=1) - means**2)
        step = max(-slope / curvature, -factor / 2)
        factor += step
        if abs(step) < 0.02 * factor:
            break
    return float(factor)


def pairwise_probabilities(log_odds: Vector, n_classes: int) -> Vector:
    """Return rows x classes, given the log odds of each pair's positive class."""
    positive = np.clip(expit(log_odds), LEAST_PAIRWISE, 1 - LEAST_PAIRWISE)
    if n_classes == 2:
        return np.column_stack([1 - positive, positive])
    coupled = np.empty((len(log_odds), n_classes))
    _couple(np.ascontiguousarray(positive), np.empty((n_classes, n_classes + 1)), coupled)
    return coupled


@jit(allocates=False)
def _couple(duels: Vector, Q: Vector, out: Vector) -> None:
    """Minimize the sum of (r_ji p_i - r_ij p_j)^2 over distributions p (Wu, Lin and Weng, 2004).

    With that sum as p'Qp, p is proportional to the solution of (Q + 11')p = 1.
    """
    k = len(Q)
    for row in range(len(duels)):
        pair, p, total = 0, out[row], 0.0
        for i in range(k):
            Q[i, i] = Q[i, k] = 1.0
        for i in range(k):
            for j in range(i + 1, k):
                r = duels[row, pair]
                Q[i, i], Q[j, j], Q[i, j] = Q[i, i] + (1 - r) ** 2, Q[j, j] + r * r, 1 - r * (1 - r)
                pair += 1
        for i in range(k):  # symmetric elimination, in the upper triangle
            for j in range(i + 1, k):
                factor, source, target = Q[i, j] / Q[i, i], Q[i][j:], Q[j][j:]
                for c in range(len(source)):
                    target[c] -= factor * source[c]
        for i in range(k - 1, -1, -1):
            rest = Q[i, k]
            for j in range(i + 1, k):
                rest -= Q[i, j] * p[j]
            p[i] = max(rest / Q[i, i], 1e-15)
            total += p[i]
        for i in range(k):
            p[i] /= total
