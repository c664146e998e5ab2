"""Probabilities from scores by one positive factor, so that the best score stays the best."""

import numpy as np
from scipy import optimize, special

from svmith.kernels import Indices, Vector


def class_scores(scores: Vector) -> Vector:
    """One column for each class, where two classes share one score."""
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def probabilities(scores: Vector, sharpness: float) -> Vector:
    """The softmax of `sharpness * scores`. Rounding never hides which score is highest."""
    scores = class_scores(scores)
    shares: Vector = special.softmax(sharpness * scores, axis=1)
    hidden = np.flatnonzero(shares.argmax(axis=1) != scores.argmax(axis=1))
    shares[hidden, scores[hidden].argmax(axis=1)] = np.nextafter(shares[hidden].max(axis=1), 1)
    return shares


def fit_sharpness(scores: Vector, classes: Indices, weights: Vector) -> float:
    """The factor of greatest likelihood. One imagined error keeps it finite."""
    scores = class_scores(scores)
    scores = scores - scores.max(axis=1, keepdims=True)
    spread, doubt = -np.average(scores.mean(axis=1), weights=weights), 2 / (len(scores) + 2)
    if not spread > 1e-100:
        return 1.0
    observed = (1 - doubt) * scores[np.arange(len(scores)), classes] + doubt * scores.mean(axis=1)

    def slope(exponent: float) -> float:
        shares = np.exp(np.exp(exponent) / spread * scores)
        return float(weights @ ((shares * scores).sum(axis=1) / shares.sum(axis=1) - observed))

    low, high = -7.0, 12.0
    if slope(low) >= 0 or slope(high) <= 0:
        return float(np.exp(low if slope(low) >= 0 else high) / spread)
    return float(np.exp(optimize.brentq(slope, low, high, xtol=1e-9)) / spread)
