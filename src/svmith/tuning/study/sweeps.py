"""The study's three classifiers on one split, each for all gammas and problems at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.kernels import Indices, Kernel, Matrix, Vector
from svmith.kernels.log_sums import distances, log_sums, row_blocks
from svmith.training.grid import Fold, evaluate_gamma_path
from svmith.training.pairs import vote
from svmith.training.solving import Formulation, SolverOptions

Hits = NDArray[np.bool_]  # gammas x problems x test rows: whether the answer was right
Answers = NDArray[np.generic]  # the same shape: a class number, or membership of one class


class Split(NamedTuple):
    """Scaled rows, the training rows first.

    With `against_rest`, each of three or more classes is a two-class problem of its own.
    Otherwise there is one problem: to name the class.
    """

    X: Matrix
    codes: Indices
    n_train: int
    n_classes: int
    against_rest: bool


class Settings(NamedTuple):
    """What the study holds fixed."""

    n_neighbors: int
    distance: str
    C: float


def sweep(
    split: Split, gammas: dict[str, Vector], settings: Settings
) -> tuple[dict[str, Hits], bool]:
    """The hits of each classifier that `gammas` names, at its rising gammas. KNN has one.

    The flag says whether every SVM reached its optimum.
    """
    X, codes, n_train, n_classes, against_rest = split
    answers: dict[str, list[Answers]] = {name: [] for name in gammas}
    train, test = X[:n_train], X[n_train:]
    if "pnn" in gammas or "knn" in gammas:
        for block in row_blocks(test.shape[0], n_train):
            lengths = distances(test[block], train, settings.distance)
            if "pnn" in gammas:
                answers["pnn"].append(_pnn(split, lengths, gammas["pnn"]))
            if "knn" in gammas:
                answers["knn"].append(_knn(split, lengths, min(settings.n_neighbors, n_train)))
    exact = True
    if "svm" in gammas:
        found, exact = _svm(split, gammas["svm"], settings.C)
        answers["svm"].append(found)
    truth = codes[n_train:] == np.arange(n_classes)[:, None] if against_rest else codes[n_train:]
    hits = {name: np.concatenate(parts, axis=2) == truth for name, parts in answers.items()}
    return hits, exact


def _knn(split: Split, lengths: Vector, count: int) -> Answers:
    """Of equally near rows the earlier one votes. Overwrites `lengths`."""
    votes = np.zeros((1, split.n_classes, len(lengths)), int)
    rows = np.arange(len(lengths))
    for _ in range(count):
        nearest = lengths.argmin(axis=1)
        votes[0, split.codes[nearest], rows] += 1
        lengths[rows, nearest] = np.inf
    return 2 * votes > count if split.against_rest else votes.argmax(axis=1, keepdims=True)


def _pnn(split: Split, lengths: Vector, gammas: Vector) -> Answers:
    n_train = split.n_train
    codes = split.codes[:n_train]
    entries = np.ones(n_train), (np.arange(n_train), codes)
    sums = log_sums(lengths, sparse.csc_array(entries, shape=(n_train, split.n_classes)), gammas)
    sizes = np.bincount(codes, minlength=split.n_classes)[:, None]
    if not split.against_rest:
        return (sums - np.log(np.maximum(sizes, 1))).argmax(axis=1, keepdims=True)
    # A class's mean exceeds the mean of the rest just if it exceeds the mean of all.
    sums = np.exp(sums - sums.max(axis=1, keepdims=True))
    return (sums * n_train > sums.sum(axis=1, keepdims=True) * sizes) | (sizes == n_train)


def _svm(split: Split, gammas: Vector, C: float) -> tuple[Answers, bool]:
    X, codes, n_train, n_classes, against_rest = split
    rows = np.arange(len(codes))
    folds = [Fold((rows < n_train).astype(float), rows[n_train:])]
    if against_rest:
        folds = [folds[0]._replace(y=(codes == code).astype(np.intp)) for code in range(n_classes)]
        n_classes = 2
    kernels = [Kernel("rbf", gamma) for gamma in gammas]
    options = SolverOptions(n_jobs=1)
    answers = []
    exact = True
    path = evaluate_gamma_path(X, codes, n_classes, kernels, folds, Formulation(C), options)
    for results in path:
        answers.append([vote(result.values[:, 0], n_classes) for result in results])
        exact = exact and all(result.converged.all() for result in results)
    return np.array(answers), exact
