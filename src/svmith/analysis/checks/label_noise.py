"""Which rows are probably mislabeled, told apart from rows where the classes merely overlap.

Every pair of a row and a class gets a margin that does not use the row's own label: the class's
score minus the best other score, from the nearest neighbors and a kernel ridge classifier. Let
p(m) be the share of the pairs at margin m whose row carries that class as its label. Overlap
makes p fall toward 0 as the margin falls. Labels that were replaced at random put a floor under
it, because they turn up deep inside other classes too. So the floor measures the label noise,
and a label at margin m is wrong with a probability of about floor / p(m).

The floor is the estimate from anchor points of Liu and Tao (2016), "Classification with noisy
labels by importance reweighting". It is an upper bound: overlap that never fades looks the same.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse

from svmith.analysis.inputs import Array
from svmith.kernels import Kernel, KernelAgainst, KernelExpansion, Matrix, kernel_matrix
from svmith.kernels.kernel import squared_norms
from svmith.runtime.threads import fan_out

_NEIGHBORS = 12
_NEIGHBOR_GROUPS = 96
_NEIGHBOR_SHARE = 0.4  # of a score; the rest is the ridge classifier's
_CENTERS = 160
_PENALTIES = (0.01, 0.1, 1.0, 10.0)

_LEAST_RATE = 0.005  # assumed, since a few wrong labels do not show as a floor
_MATERIAL_RATE = 0.015  # the least that is worth a warning
_HIGHEST_RATE = 0.25  # a higher floor means that the columns hardly predict the labels

# Bounds on the work.
_SAMPLE_ROWS = 8000
_SAMPLE_PAIRS = 2_000_000  # rows x classes
_NEIGHBOR_WORK = 300_000  # for each row: candidates x (columns + 30)
_SCAN_WORK = 2e8  # rows x (columns + classes)
_BLOCK_ROWS = 128
_SCAN_BLOCK_ROWS = 2**15


class LabelNoise(NamedTuple):
    """The rows whose labels are more likely wrong than right, most suspect first."""

    rate: float  # the estimated share of wrong labels
    noisy: bool  # whether that share is material, and explains most of the errors
    rows: Array
    suggested: Array  # the class code for each of `rows`
    probability: Array
    n_checked: int


def estimate_label_noise(X: Matrix, codes: Array, n_jobs: int | None = None) -> LabelNoise:
    """Judge scaled rows with class codes from 0. The work is bounded whatever the size of X."""
    n_classes = int(codes.max()) + 1
    width = X.size / len(codes) * (4 if sparse.issparse(X) else 1)
    n_sampled = min(len(codes), _SAMPLE_ROWS, max(500, _SAMPLE_PAIRS // n_classes))
    order = np.random.default_rng(0).permutation(len(codes))
    rows = order[:n_sampled]
    scanned = np.sort(order[n_sampled:][: int(_SCAN_WORK / (width + n_classes))])

    scores, ridge = _fit_ridge(X[rows], codes[rows], n_classes, n_jobs)
    # Of the rows outside the sample, only those that the ridge doubts most are judged in full.
    doubted = _most_doubted(ridge, X, codes, scanned, n_sampled, n_jobs)
    if len(doubted):
        rows = np.r_[rows, doubted]
        scores = np.r_[scores, ridge.values(X[doubted], n_jobs=n_jobs)]
    labels = codes[rows]
    n_candidates = int(min(n_sampled, max(500, _NEIGHBOR_WORK / (width + 30))))
    votes = _neighbor_votes(ridge.kernel, X[rows], labels, n_candidates, n_classes, n_jobs)
    scores += _NEIGHBOR_SHARE * (votes - scores)

    margins = _margins(scores)
    own_margins = margins[np.arange(len(rows)), labels]
    rate, probability = _noise_model(margins[:n_sampled], labels[:n_sampled], own_margins)
    suggested = scores.argmax(axis=1)
    is_right = (suggested == labels)[:n_sampled]
    # A class that is never recognized is a hard class, and not a list of mistakes.
    n_hits = np.bincount(suggested[:n_sampled], is_right, n_classes)
    n_guesses = np.bincount(suggested[:n_sampled], minlength=n_classes)
    recognized = (n_hits >= 3) & (n_hits > n_guesses / 2)
    is_suspect = (probability > 0.5) & (own_margins < 0) & (rate < _HIGHEST_RATE)
    noisy = rate >= _MATERIAL_RATE and rate >= 2 / 3 * (1 - is_right.mean())
    if n_classes == 2 or not noisy:
        is_suspect &= recognized[labels]
    suspects = np.flatnonzero(is_suspect)
    suspects = suspects[np.argsort(own_margins[suspects], kind="stable")]
    return LabelNoise(
        rate=rate,
        noisy=bool(noisy and len(suspects) >= 5),
        rows=rows[suspects],
        suggested=suggested[suspects],
        probability=probability[suspects],
        n_checked=n_sampled + len(scanned),
    )


def _margins(scores: Array) -> Array:
    """Each score minus the highest other score of its row."""
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return scores - np.where(scores == first[:, None], second[:, None], first[:, None])


def _noise_model(margins: Array, labels: Array, queries: Array) -> tuple[float, Array]:
    """The share of wrong labels, and the probability that a label at each query margin is one."""
    n_rows, n_classes = margins.shape
    order = np.argsort(margins, axis=None)
    is_label = (labels[:, None] == np.arange(n_classes)).ravel()[order].astype(float)
    n_others = n_classes - 1
    rate = n_others * _floor(is_label[: n_rows * n_others])
    floor = max(rate, _LEAST_RATE) / n_others
    places = np.searchsorted(margins.ravel()[order], queries).clip(max=len(order) - 1)
    # Isotonic regression fits steps to chance clusters, so each step is lowered by one label.
    fit = optimize.isotonic_regression(is_label)
    shares = fit.x - 1 / np.repeat(fit.weights, np.diff(fit.blocks))
    share = np.maximum(shares[places], floor)
    # By Bayes' rule, with share = floor * P(another class) + (1 - rate) * P(this class).
    return rate, floor / share * (1 - share) / (1 - min(floor, 0.5))


def _floor(is_label: Array) -> float:
    """The mean over the first half, or else the first quarter, if it does not rise there; or 0."""
    for length, n_errors in ((len(is_label) // 4, 1), (len(is_label) // 8, 2)):
        lower, upper = is_label[:length].sum(), is_label[length : 2 * length].sum()
        if upper - lower <= n_errors * np.sqrt(lower + upper):  # in standard errors
            return float((lower + upper) / max(1, 2 * length))
    return 0.0


def _fit_ridge(
    X: Matrix, codes: Array, n_classes: int, n_jobs: int | None
) -> tuple[Array, KernelExpansion]:
    """Leave-one-out scores of RBF ridge regression on the classes' indicators, and its model."""
    centers = X[:_CENTERS]
    spread = np.median(squared_norms(centers[1:] - centers[:-1]))
    kernel = Kernel("rbf", 1 / spread if spread > 0 else 1.0)
    basis = kernel_matrix(kernel, X, centers, n_jobs=n_jobs)
    # On these axes both the loss and the penalty are diagonal, so each penalty costs little.
    penalty_matrix = basis[:_CENTERS] + 1e-6 * np.eye(centers.shape[0])
    strengths, axes = linalg.eigh(basis.T @ basis, penalty_matrix, check_finite=False)
    features = basis @ axes
    shares = np.bincount(codes, minlength=n_classes) / len(codes)
    targets = (codes[:, None] == np.arange(n_classes)) - shares
    products = features.T @ targets
    squares = features**2

    def leave_one_out(penalty: float) -> tuple[Array, Array]:
        shrinkage = 1 / (strengths + penalty)
        coef = shrinkage[:, None] * products
        leverage = squares @ shrinkage
        return (targets - features @ coef) / (1 - leverage[:, None]), coef

    errors, coef = min(map(leave_one_out, _PENALTIES), key=lambda fit: np.vdot(fit[0], fit[0]))
    return targets - errors + shares, KernelExpansion(kernel, centers, axes @ coef, shares)


def _most_doubted(
    model: KernelExpansion, X: Matrix, codes: Array, rows: Array, count: int, n_jobs: int | None
) -> Array:
    """Up to `count` of the rows, those that the model misclassifies by the widest margin."""
    margins = np.empty(len(rows))
    for start in range(0, len(rows), _SCAN_BLOCK_ROWS):
        block = slice(start, start + _SCAN_BLOCK_ROWS)
        scores = model.values(X[rows[block]], accuracy=0.02, n_jobs=n_jobs)
        margins[block] = scores[np.arange(len(scores)), codes[rows[block]]] - scores.max(axis=1)
    worst = np.argsort(margins, kind="stable")[:count]
    return rows[worst[margins[worst] < 0]]


def _neighbor_votes(
    kernel: Kernel, X: Matrix, codes: Array, n_candidates: int, n_classes: int, n_jobs: int | None
) -> Array:
    """Each class's share of a row's near neighbors among the first rows, nearer ones counting more.

    The candidates are split into groups, each of which offers only its nearest row. That takes one
    pass over the kernel values, and seldom misses a neighbor.
    """
    n_groups = min(_NEIGHBOR_GROUPS, n_candidates)
    candidates = KernelAgainst(kernel, X[: n_candidates - n_candidates % n_groups], np.float32)
    weights = 1 / (3.0 + np.arange(min(_NEIGHBORS, n_groups - 1)))
    weights /= weights.sum()

    def vote(first: int) -> Array:
        similarity = candidates(X[first : first + _BLOCK_ROWS], 1)
        np.fill_diagonal(similarity[:, first:], -1.0)  # a row is not its own neighbor
        rows = np.arange(len(similarity))[:, None]
        by_group = similarity.reshape(len(rows), -1, n_groups)
        groups = np.argsort(-by_group.max(axis=1), axis=1)[:, : len(weights)]
        neighbors = by_group[rows, :, groups].argmax(axis=2) * n_groups + groups
        cells = (rows * n_classes + codes[neighbors]).ravel()
        return np.bincount(cells, np.tile(weights, len(rows)), len(rows) * n_classes)

    blocks = fan_out(vote, range(0, len(codes), _BLOCK_ROWS), n_jobs)
    return np.concatenate(blocks).reshape(-1, n_classes)
