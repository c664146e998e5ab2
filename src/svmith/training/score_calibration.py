"""From held-out class scores to probabilities that estimate the true rates.

The logits are `slope * score + offset`, with one slope for all classes and an offset for each:
bias-corrected temperature scaling (Alexandari, Kundaje and Shrikumar, ICML 2020). The offsets undo
what class weights and the penalty on the intercept did to the scores.
"""

import numpy as np
from scipy import optimize

from svmith.data.sampling import restore_class_totals, stratified_sample
from svmith.kernels import Indices, Vector
from svmith.runtime.threads import single_threaded_blas
from svmith.training.calibration import fit_sigmoid
from svmith.training.model import Calibration

_MOST_SCORES = 2**18  # are enough for so few parameters, if each class keeps some rows
_ROWS_PER_CLASS = 10
_PLAIN_SLOPE = 2.0  # where no row was held out


def fit_score_calibration(scores: Vector, codes: Indices, weights: Vector) -> Calibration:
    """Fit on rows x functions, of which two classes have one. `weights` are the sample weights."""
    if scores.shape[1] == 1:
        slope, offset = fit_sigmoid(scores[:, 0].copy(), 2.0 * codes - 1, weights)
        return Calibration(np.array([slope]), np.array([offset]))
    n_classes = scores.shape[1]
    rows = np.flatnonzero(weights)
    if len(rows) == 0:
        return Calibration.of_temperature(_PLAIN_SLOPE, n_classes)
    totals = np.bincount(codes, weights, n_classes)
    size = _MOST_SCORES // n_classes
    rows = rows[stratified_sample(codes[rows], size, min_per_class=_ROWS_PER_CLASS)]
    codes = codes[rows]
    weights = restore_class_totals(codes, weights[rows], totals * len(rows) / totals.sum())
    scores = scores[rows] - scores[rows].max(axis=1, keepdims=True)
    spread = -float(scores.mean())
    spread = spread if spread > 1e-9 else np.inf
    scores /= spread
    # As in Platt's method, the labels are smoothed by about one error, so the slope stays finite.
    doubt = 1 / (len(rows) + 2)
    own = (1 - doubt) * scores[np.arange(len(rows)), codes] + doubt * scores.mean(axis=1)
    counts = (1 - doubt) * np.bincount(codes, weights, n_classes) + doubt * len(rows) / n_classes
    units = 1 / np.sqrt(1 + np.append(counts, len(rows)) / 4)  # give all a like curvature

    def loss(parameters: Vector) -> tuple[float, Vector]:
        """The negative log likelihood, with a standard normal prior on the offsets."""
        offsets = (parameters * units)[:-1]
        slope = np.exp(parameters[-1] * units[-1])
        odds = np.exp(slope * scores + (offsets - offsets.max()))
        sums = odds.sum(axis=1)
        value = weights @ (np.log(sums) + offsets.max() - slope * own)
        by_offset = (weights / sums) @ odds - counts + offsets
        by_slope = slope * (weights @ (np.vecdot(odds, scores) / sums - own))
        return value + offsets @ (offsets / 2 - counts), np.append(by_offset, by_slope) * units

    start = np.append(np.zeros(n_classes), 1.5) / units
    bounds = optimize.Bounds(-20 / units, 20 / units)
    with single_threaded_blas():
        found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5)
    *offsets, exponent = found.x * units
    return Calibration(np.full(n_classes, np.exp(exponent) / spread), np.array(offsets))
