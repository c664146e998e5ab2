"""From held-out decision values to probabilities that estimate the true rates.

Each pair of classes gets a sigmoid P(positive) = 1 / (1 + exp(-(slope * value + offset))) of
greatest likelihood, with the smoothed targets of Platt, "Probabilistic outputs for support vector
machines and comparisons to regularized likelihood methods", 1999. With three or more classes,
one factor then scales all log odds to suit the same rows.
"""

from itertools import pairwise

import numpy as np

from svmith.kernels import Indices, Vector
from svmith.runtime import jit
from svmith.training.model import Calibration
from svmith.training.pairs import ClassPairs, pair_numbers, pair_signs, rivals

_FEWEST_ROWS = 3  # of a class, from which held-out rows may move the boundaries of its pairs
_FEWEST_PAIR_ROWS = 5  # for a sigmoid of its own; a smaller pair takes the others' median slope
_PRIOR_SLOPE = 1.5  # in log odds for each standard deviation of the decision values
_LEAST_SLOPE = 0.05
_PRIOR_ROWS = 10.0  # the weight of the belief that the common factor is 1
_MOST_MARGINS = 2**20  # are enough to fit that one factor
_BINS = 256


def pairwise_margins(values: Vector, codes: Indices, n_classes: int) -> Vector:
    """Return each row's own class against each other class, given rows x pairs.

    The result is rows x (classes - 1), and a win is positive. It is all that calibration needs.
    """
    own = codes[:, None]
    others = rivals(codes, n_classes)
    taken = np.take_along_axis(values, pair_numbers(own, others, n_classes), axis=1)
    return taken * pair_signs(own, others, n_classes)


def fit_calibration(margins: Vector, codes: Indices, weights: Vector) -> Calibration:
    """Fit the pairs' sigmoids.

    Parameters
    ----------
    margins : ndarray of shape (n_rows, n_classes - 1)
        Held-out values, as `pairwise_margins` gives them. NaN stands for an unknown one.
    codes : ndarray of shape (n_rows,)
        Each row's class, or -1 to leave the row out.
    weights : ndarray of shape (n_rows,)
        The sample weights. Class weights do not belong in them.
    """
    n_classes = margins.shape[1] + 1
    pairs = ClassPairs(np.where(weights > 0, codes, -1), n_classes)
    counts = pairs.counts
    is_tiny = np.minimum(counts[pairs.positive], counts[pairs.negative]) < _FEWEST_ROWS

    slope = np.full(len(is_tiny), np.nan)
    offset = np.zeros(len(is_tiny))
    for span in pairs.batches(large=len(codes) + 1):
        places, signs, offsets = pairs.variables(span)
        rows = pairs.order[places]
        values = signs * margins[rows, pairs.rival_columns(span, places)]
        known = (~np.isnan(values)).nonzero()[0]
        values = values[known]
        signs = signs[known]
        shares = weights[rows[known]]
        edges = known.searchsorted(offsets).tolist()
        for pair, (first, last) in enumerate(pairwise(edges), span.start):
            if last - first < _FEWEST_PAIR_ROWS or signs[first] == signs[last - 1]:
                continue  # the rows are too few, or of one class
            sample = values[first:last], signs[first:last], shares[first:last]
            slope[pair], offset[pair] = fit_sigmoid(*sample)
            if is_tiny[pair]:
                slope[pair], offset[pair] = _through_zero(slope[pair], offset[pair], *sample[:2])
    if np.count_nonzero(unknown := np.isnan(slope)):
        slope[unknown] = _plain_slope(margins) if unknown.all() else np.median(slope[~unknown])
    if n_classes == 2:
        return Calibration(slope, offset)

    # The only row of a class cannot have been held out, so it counts only if all are such.
    rows = pairs.order[counts[pairs.codes] >= min(2, int(counts.max()))]
    rows = rows[~np.isnan(margins.sum(axis=1)[rows])]
    rows = rows[:: len(rows) * n_classes // _MOST_MARGINS + 1]
    own = codes[rows, None]
    others = rivals(codes[rows], n_classes)
    numbers = pair_numbers(own, others, n_classes)
    log_odds = slope[numbers] * margins[rows] + offset[numbers] * pair_signs(own, others, n_classes)
    factor = fit_common_factor(log_odds, weights[rows])
    return Calibration(factor * slope, factor * offset)


def _plain_slope(margins: Vector) -> float:
    """Return the slope that the prior alone gives to values of this size."""
    known = margins[~np.isnan(margins)]
    size = np.sqrt(np.mean(known**2)) if len(known) else 1.0
    return float(_PRIOR_SLOPE / size) if size > 1e-9 else 0.0


def _through_zero(
    slope: float, offset: float, values: Vector, signs: Vector
) -> tuple[float, float]:
    """Move a sigmoid's midpoint to the SVM's own boundary, if that parts the classes.

    One or two rows cannot show a better boundary than the SVM's. The larger class keeps at least
    its fitted log odds.
    """
    negative = values[signs < 0].mean()
    positive = values[signs > 0].mean()
    if not negative < 0 < positive:
        return slope, offset
    larger = positive if signs.sum() > 0 else negative
    return max(slope, slope + offset / larger), 0.0


def fit_common_factor(log_odds: Vector, weights: Vector) -> float:
    """Return the factor on all pairs' log odds that makes held-out rows' classes most likely.

    `log_odds` has each row's own class against every other. Each sigmoid concedes a share to the
    losing class, about 1 / (the pair's rows), and over many rivals those shares add up.
    """
    factor = 1.0
    if len(weights) == 0:
        return factor
    weights = weights / weights.mean()
    for _ in range(20):  # Newton's method, with a prior on log(factor) for rows that never lose
        odds = np.exp(np.minimum(-factor * log_odds, 300))
        pulls = odds / (1 + odds.sum(axis=1, keepdims=True)) * log_odds
        means = pulls.sum(axis=1)
        gradient = _PRIOR_ROWS * np.log(factor) / factor - weights @ means
        curvature = _PRIOR_ROWS / factor**2 + weights @ ((pulls * log_odds).sum(axis=1) - means**2)
        step = max(-gradient / curvature, -factor / 2)
        factor += step
        if abs(step) < 0.02 * factor:
            break
    return float(factor)


def fit_sigmoid(values: Vector, signs: Vector, weights: Vector) -> tuple[float, float]:
    """Return the slope and offset of the positive class's log odds, from held-out values.

    A weak prior and a floor keep the slope positive, so that a few unlucky rows cannot invert a
    model.
    """
    return _fit_sigmoid(values, signs, weights, np.zeros((2, 2 * _BINS)))


@jit(allocates=False)
def _fit_sigmoid(
    values: Vector, signs: Vector, weights: Vector, bins: Vector
) -> tuple[float, float]:
    total = mean = variance = n_positive = 0.0
    for i in range(len(values)):
        total += weights[i]
        mean += weights[i] * values[i]
        n_positive += signs[i] > 0
    mean /= total
    for i in range(len(values)):
        variance += weights[i] * (values[i] - mean) ** 2 / total
    spread = np.sqrt(variance) if variance > 1e-18 else np.inf
    positive_target = (n_positive + 1) / (n_positive + 2)
    negative_target = 1 / (len(values) - n_positive + 2)

    # Either class's rows are pooled in bins, which are finest near the decision boundary.
    mass = bins[0]
    moment = bins[1]
    middle = 0.0 if abs(mean) < 4 * spread else mean
    for i in range(len(values)):
        away = (values[i] - middle) / spread
        weight = weights[i] * len(values) / total
        at = int((1 + away / (0.5 + abs(away))) * (_BINS - 1) / 2) + _BINS * (signs[i] > 0)
        mass[at] += weight
        moment[at] += weight * (values[i] - mean) / spread

    # Newton's method on standardized values, halving any step that does not descend.
    slope = _PRIOR_SLOPE
    offset = slope_step = offset_step = 0.0
    best = np.inf
    for _ in range(100):
        # The prior acts on log(slope), so it yields to data that call for a steep sigmoid.
        loss = np.log(slope / _PRIOR_SLOPE) ** 2 / 2
        slope_gradient = np.log(slope / _PRIOR_SLOPE) / slope
        slope_curvature = 1 / slope**2
        offset_gradient = cross_curvature = 0.0
        offset_curvature = 1e-9
        for at in range(len(mass)):
            if mass[at] == 0:
                continue
            z = moment[at] / mass[at]
            target = positive_target if at >= _BINS else negative_target
            logit = slope * z + offset
            small = np.exp(-abs(logit))
            p = (1 if logit > 0 else small) / (1 + small)
            loss += mass[at] * (max(logit, 0.0) + np.log(1 + small) - target * logit)
            error = mass[at] * (p - target)
            curvature = mass[at] * p * (1 - p)
            slope_gradient += error * z
            offset_gradient += error
            slope_curvature += curvature * z * z
            cross_curvature += curvature * z
            offset_curvature += curvature
        if loss > best + 1e-9:
            slope_step /= 2
            offset_step /= 2
            slope -= slope_step
            offset -= offset_step
            continue
        best = loss
        determinant = slope_curvature * offset_curvature - cross_curvature**2
        slope_step = cross_curvature * offset_gradient - offset_curvature * slope_gradient
        slope_step = max(slope_step / determinant, max(_LEAST_SLOPE, slope / 4) - slope)
        offset_step = -(offset_gradient + cross_curvature * slope_step) / offset_curvature
        slope += slope_step
        offset += offset_step
        if -(slope_gradient * slope_step + offset_gradient * offset_step) < 1e-3:
            break
    return slope / spread, offset - slope * mean / spread
