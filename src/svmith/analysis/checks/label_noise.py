"""Which rows are probably mislabeled, told apart from rows where classes merely overlap.

Two judges score each row without seeing its label: its nearest neighbors, and a kernel ridge
classifier. Their scores give class probabilities q. The observed labels are then modeled as drawn
from q, except that a share of them is replaced by a random other class. Overlap is explained by
q; only labels that q all but rules out raise that share.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.special import expit, softmax

from svmith.analysis.feature_space import squared_norms
from svmith.analysis.inputs import Array
from svmith.analysis.neighbors import nearest_neighbors
from svmith.data.columns import dense
from svmith.kernels import Kernel, KernelExpansion, Matrix, kernel_matrix

_NEIGHBORS = 12
_CENTERS = 400
_SAMPLE_ROWS, _SAMPLE_WORK = 8000, 4e9  # rows^2 x (columns + 30)
_SCAN_WORK = 2e8  # rows x (columns + classes)
_MATERIAL = 0.015  # the least share of wrong labels that is worth a warning
_FIT_VALUES = 200_000
_SHARPNESS, _CONVICTION = 16.0, 3.0  # a weak log-normal prior on the sum of the judges' weights


class LabelNoise(NamedTuple):
    rate: float  # the estimated share of wrong labels
    noisy: bool  # whether that share is both material and well supported
    rows: Array  # those more likely wrong than right, most likely first
    suggested: Array  # the class code for each of `rows`
    probability: Array
    n_checked: int


def estimate_label_noise(X: Matrix, codes: Array, n_jobs: int | None = None) -> LabelNoise:
    """Judge scaled rows with class codes from 0. The work is bounded whatever the size of X."""
    n_rows, n_classes = len(codes), int(codes.max()) + 1
    width = X.size / n_rows * (10 if sparse.issparse(X) else 1)
    order = np.random.default_rng(0).permutation(n_rows)
    size = int(min(n_rows, _SAMPLE_ROWS, max(500, np.sqrt(_SAMPLE_WORK / (width + 30)))))
    sample, rest = order[:size], order[size : size + int(_SCAN_WORK / (width + n_classes))]
    scores, model = _ridge(X[sample], codes[sample], n_classes, n_jobs)
    # Of the other rows, only those that the ridge doubts most get a search for neighbors.
    doubted = _most_doubted(model, X, codes, np.sort(rest), size, n_jobs)
    rows = np.r_[sample, doubted]
    if len(doubted):
        scores = np.r_[scores, model.values(X[doubted], n_jobs=n_jobs)]
    labels = codes[rows]
    votes = _votes(X[rows], labels, size, n_classes, n_jobs)
    prior = np.log(np.bincount(codes[sample], minlength=n_classes) + 1.0)
    judges = np.stack([scores, votes, np.broadcast_to(prior, votes.shape)])
    fitted = min(size, max(2000, _FIT_VALUES // n_classes))
    weights, rate, evidence = _fit_noise(judges[:, :fitted], labels[:fitted])
    truth = softmax(np.tensordot(weights, judges, 1), axis=1)
    own, suggested = truth[np.arange(len(rows)), labels], truth.argmax(axis=1)
    # A few wrong labels do not move the estimate, so some are always deemed possible.
    assumed = max(rate, 0.01)
    wrong = assumed / (n_classes - 1) * (1 - own)
    probability = wrong / (wrong + (1 - assumed) * own)
    suspects = np.flatnonzero((probability > 0.5) & (suggested != labels))
    suspects = suspects[np.argsort(own[suspects], kind="stable")]
    predictable = _kappa(labels[:size], suggested[:size], n_classes) >= 0.45
    supported = evidence >= 30 or (evidence >= 10 and predictable and rate >= 0.03)
    noisy = bool(supported and rate >= _MATERIAL and len(suspects) >= 3)
    if n_classes == 2 or not noisy:
        # A class that is hardly ever recognized is a hard class, not a list of mistakes.
        confirmed = np.bincount(labels[:size], (suggested == labels)[:size], n_classes)
        known = confirmed > 0.1 * np.bincount(labels[:size], minlength=n_classes)
        suspects, noisy = suspects[known[labels[suspects]]], noisy and bool(known.all())
    listed = rows[suspects], suggested[suspects], probability[suspects]
    return LabelNoise(rate, noisy, *listed, n_checked=size + len(rest))


def _kappa(labels: Array, guesses: Array, n_classes: int) -> float:
    """Cohen's kappa: agreement as a share of the way from chance to perfect."""
    chance = np.bincount(labels, minlength=n_classes)[guesses].mean() / len(labels)
    return float(((labels == guesses).mean() - chance) / max(1 - chance, 1e-12))


def _ridge(
    X: Matrix, codes: Array, n_classes: int, n_jobs: int | None
) -> tuple[Array, KernelExpansion]:
    """Leave-one-out scores of RBF ridge regression on the classes' indicators, and its model."""
    centers = X[:_CENTERS]
    spread = np.median(squared_norms(centers[1:] - centers[:-1]))
    kernel = Kernel("rbf", 1 / spread if spread > 0 else 1.0)
    basis = kernel_matrix(kernel, X, centers, n_jobs=n_jobs)
    # A pivoted Cholesky factor picks the independent centers, and its inverse whitens them.
    factor, pivots, rank, _ = lapack.dpstrf(basis[:_CENTERS], tol=1e-6)
    whiten = np.zeros((len(pivots), rank))
    whiten[pivots[:rank] - 1] = np.triu(lapack.dtrtri(factor[:rank, :rank])[0])
    strengths, turn = np.linalg.eigh(whiten.T @ (basis.T @ basis) @ whiten)
    features = basis @ (whiten @ turn)
    shares = np.bincount(codes, minlength=n_classes) / len(codes)
    targets = (codes[:, None] == np.arange(n_classes)) - shares
    products, squares = features.T @ targets, features**2

    def left_out(penalty: float) -> tuple[float, Array, Array]:
        shrink = 1 / (strengths + penalty)
        coef = shrink[:, None] * products
        errors = (targets - features @ coef) / (1 - squares @ shrink)[:, None]
        return float((errors**2).sum()), targets - errors, coef

    _, scores, coef = min(map(left_out, (0.01, 0.1, 1.0, 10.0)), key=lambda trial: trial[0])
    return scores + shares, KernelExpansion(kernel, centers, whiten @ (turn @ coef), shares)


def _most_doubted(
    model: KernelExpansion, X: Matrix, codes: Array, rows: Array, count: int, n_jobs: int | None
) -> Array:
    margins = np.empty(len(rows))
    for start in range(0, len(rows), 2**15):
        part = rows[start : start + 2**15]
        scores = model.values(X[part], accuracy=0.02, n_jobs=n_jobs)
        margins[start : start + 2**15] = scores[np.arange(len(part)), codes[part]] - scores.max(1)
    worst = np.argsort(margins, kind="stable")[:count]
    return rows[worst[margins[worst] < 0]]


def _votes(X: Matrix, codes: Array, among: int, n_classes: int, n_jobs: int | None) -> Array:
    """Each class's share of a row's neighbors, nearer ones counting more."""
    count = min(_NEIGHBORS, among - 1)
    found = nearest_neighbors(X, count, n_jobs=n_jobs, among=among).rows
    weights = 1 / np.arange(3.0, count + 3)
    entries = np.tile(weights / weights.sum(), len(codes))
    places = np.arange(len(codes)).repeat(count), codes[found].ravel()
    return dense(sparse.coo_array((entries, places), shape=(len(codes), n_classes)))


def _fit_noise(judges: Array, labels: Array) -> tuple[Array, float, float]:
    """The judges' weights and the noise rate of greatest likelihood, and twice the gain in
    log-likelihood over a rate of 0."""
    from scipy.optimize import minimize

    rows, others = np.arange(len(labels)), judges.shape[2] - 1
    relative = judges - judges[:, rows, labels][:, :, None]
    relative = relative.swapaxes(1, 2).reshape(len(judges), -1)  # sums run fastest along the rows

    def loss(point: Array) -> tuple[float, Array]:
        weights, rate = point[:-1], expit(point[-1])
        truth = softmax((weights @ relative).reshape(others + 1, -1), axis=0)
        own = truth[labels, rows]
        seen = (1 - rate) * own + rate / others * (1 - own)
        pull = truth * ((1 - rate - rate / others) * own / seen)
        by_rate = ((own - (1 - own) / others) / seen).sum() * rate * (1 - rate)
        gradient = np.append(relative @ pull.ravel(), by_rate)
        # On separable classes a blunt q without noise fits as well as a sharp q with it.
        sharpness = weights[0] + weights[1]
        excess = np.log(sharpness / _SHARPNESS)
        gradient[:2] += 2 * _CONVICTION * excess / sharpness
        return -np.log(seen).sum() + _CONVICTION * excess**2, gradient

    def best(start: list[float], low: float, high: float) -> tuple[float, Array]:
        bounds = [(0.01, None), (0.01, None), (None, None), (low, high)]
        result = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-6})
        return result.fun, result.x

    noisy, point = best([8.0, 8.0, 0.0, -3.0], -12.0, -0.4)
    rate, guesses = float(expit(point[-1])), np.tensordot(point[:-1], judges, 1).argmax(axis=1)
    predictable = _kappa(labels, guesses, others + 1) >= 0.25
    if predictable and rate < _MATERIAL:  # no evidence could make it matter
        return point[:-1], rate, 0.0
    clean, blunt = best([2.0, 2.0, 0.0, -20.0], -20.0, -20.0)
    evidence = 2 * (clean - noisy)
    # Labels that the features barely predict cannot be told from wrong ones.
    if evidence < 30 and not predictable:
        return blunt[:-1], 0.0, 0.0
    return point[:-1], rate, evidence
