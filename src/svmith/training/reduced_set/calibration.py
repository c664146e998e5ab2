"""Probabilities from class scores, by temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017).

A model that was fitted with class weights w estimates P(c | x) w_c, up to a factor. So the logits
are `slope * score_c - log(w_c)`. They give true rates, and the highest score stays the class with
the largest probability times its weight.
"""

import numpy as np
from scipy import optimize

from svmith.data.blocks import RowBlocks
from svmith.kernels import Indices, Vector
from svmith.training.model import Calibration, class_scores


def calibrate_scores(scores: Vector, rows: RowBlocks, class_weights: Vector | None) -> Calibration:
    """The calibration of rows x functions. The rows' weights include the `class_weights`."""
    if class_weights is None:
        class_weights = np.ones(rows.n_classes)
    offsets = np.log(class_weights[0] / class_weights)
    weights = rows.weights / class_weights[rows.targets]
    slope = fit_inverse_temperature(scores, rows.targets, weights, offsets)
    n_functions = scores.shape[1]
    return Calibration(np.full(n_functions, slope), offsets[-n_functions:])


def fit_inverse_temperature(
    scores: Vector, classes: Indices, weights: Vector, offsets: Vector | float = 0.0
) -> float:
    """The most likely slope in the logits `slope * scores + offsets`.

    As in Platt's method, the labels are smoothed by about one error, which keeps the slope finite.
    """
    scores = class_scores(scores)
    scores = scores - scores.max(axis=1, keepdims=True)
    spread = -np.average(scores.mean(axis=1), weights=weights)
    if not spread > 1e-100:
        return 1.0
    doubt = 2 / (len(scores) + 2)
    observed = (1 - doubt) * scores[np.arange(len(scores)), classes] + doubt * scores.mean(axis=1)

    def derivative(exponent: float) -> float:
        odds = np.exp(np.exp(exponent) / spread * scores + offsets)
        return float(weights @ (np.vecdot(odds, scores) / odds.sum(axis=1) - observed))

    low, high = -7.0, 12.0
    if derivative(low) >= 0:
        exponent = low
    elif derivative(high) <= 0:
        exponent = high
    else:
        exponent = optimize.brentq(derivative, low, high, xtol=1e-9)
    return float(np.exp(exponent) / spread)
