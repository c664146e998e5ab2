"""Held-out decision values as duels: each row's own class against every other class.

Duels take rows x classes numbers where all pairs would take rows x classes^2 / 2, and they are
all that calibration needs.
"""

from functools import cache
from itertools import combinations

import numpy as np
from scipy.special import expit, softmax

from svmith.kernels import Indices, Vector
from svmith.training.calibration import fit_common_factor, fit_sigmoid

_SOFTNESS = 0.15  # of the mean margin
_LEAST_MARGIN = 0.6  # narrower ones come of a tiny C, and change with the number of rows
_FLAT, _FLAT_SLOPE = 0.1, 10.0
_LOGIT_SPREAD = 1.5  # of an offset, in units of that of the log ratio of two counts
_PLAIN_SLOPE = -3.0  # of a pair that no held-out row tells about


@cache
def _opponents(n_classes: int) -> tuple[Indices, Vector]:
    """For a class and its rival: their pair's number, and the sign of a win in its values."""
    upper, pairs = np.triu_indices(n_classes, 1), np.zeros((n_classes, n_classes), np.intp)
    pairs[upper] = pairs.T[upper] = np.arange(len(upper[0]))
    signs = np.sign(np.arange(n_classes) - np.arange(n_classes)[:, None]).astype(np.float32)
    return pairs, -signs if n_classes == 2 else signs


def to_duels(values: Vector, codes: Indices, n_classes: int) -> Vector:
    """Rows x Cs x classes from rows x Cs x pairs. A win is positive; the own class has infinity."""
    (pairs, signs), rows = _opponents(n_classes), np.arange(len(codes))
    duels = values[rows[:, None], :, pairs[codes]].astype(np.float32) * signs[codes, :, None]
    duels[rows, codes] = np.inf
    return duels.swapaxes(1, 2)


def soft_hits(margins: Vector, shares: Vector) -> Vector:
    """Accuracy for each column of margins, with near misses and narrow wins counted in part.

    It ranks settings more steadily than a count, which few rows decide.
    """
    width = _SOFTNESS * np.maximum(shares @ np.abs(margins), _LEAST_MARGIN)
    return shares @ expit(margins / width)


def fit_sigmoids(duels: Vector, codes: Indices, weights: Vector) -> Vector:
    """Slopes and offsets: class a beats b with log odds `[0, a, b] * duel + [1, a, b]`."""
    n_classes = duels.shape[1]
    members = [np.flatnonzero(codes == code) for code in range(n_classes)]
    sigmoids = np.full((2, n_classes, n_classes), np.nan)
    for a, b in combinations(range(n_classes), 2):
        if len(members[a]) and len(members[b]):
            rows = np.concatenate([members[a], members[b]])
            signs = np.where(codes[rows] == a, 1.0, -1.0)
            values = np.concatenate([duels[members[a], b], -duels[members[b], a]], dtype=float)
            A, B = -np.array(fit_sigmoid(values, signs, weights[rows]))
            if -A > _FLAT_SLOPE and values.std() < _FLAT:
                # Nearly constant values shift from fit to fit, which a steep sigmoid would amplify.
                A, B = -_FLAT_SLOPE, B + (A + _FLAT_SLOPE) * values.mean()
            sigmoids[:, a, b], sigmoids[:, b, a] = (-A, -B), (-A, B)
    sigmoids = filled(sigmoids)
    # The SVM's own boundary moves only by what exceeds the offset's standard error.
    inverses = 1 / np.bincount(codes, minlength=n_classes).clip(1)
    error = _LOGIT_SPREAD * np.sqrt(inverses + inverses[:, None])
    sigmoids[1] -= sigmoids[1].clip(-error, error)
    if n_classes > 2:
        rivals = _log_odds(duels, codes, sigmoids)[np.arange(n_classes) != codes[:, None]]
        sigmoids *= fit_common_factor(rivals.reshape(len(codes), -1), weights)
    return sigmoids


def filled(sigmoids: Vector) -> Vector:
    """Give the pairs without a sigmoid the median slope of the others, and no offset."""
    unknown = np.isnan(sigmoids[0])
    slope = -_PLAIN_SLOPE if unknown.all() else np.median(sigmoids[0][~unknown])
    return np.where(unknown, np.array([slope, 0.0])[:, None, None], sigmoids)


def duel_probabilities(duels: Vector, codes: Indices, sigmoids: Vector) -> Vector:
    """Exact for two classes. For more, close enough to rank settings by."""
    return softmax(-_log_odds(duels, codes, sigmoids), axis=1)


def _log_odds(duels: Vector, codes: Indices, sigmoids: Vector) -> Vector:
    own = np.isinf(duels)
    return np.where(own, 0, np.where(own, 0, duels) * sigmoids[0, codes] + sigmoids[1, codes])


def platt_coefficients(sigmoids: Vector, present: Indices) -> tuple[Vector, Vector]:
    """`probA_` and `probB_` for an `SVC` of the classes `present`."""
    first, second = np.triu_indices(len(present), 1)
    slopes, offsets = sigmoids[:, present[first], present[second]]
    return -slopes, -offsets
