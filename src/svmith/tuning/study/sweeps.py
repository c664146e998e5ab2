"""The study's three classifiers on one split, each for all gammas and problems at once."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.kernels import Indices, Kernel, KernelExpansion, Matrix, Vector
from svmith.kernels.log_sums import distances, log_sums, row_blocks
from svmith.kernels.source import KernelSource
from svmith.solvers.problem import DualProblem, c_svc_problem
from svmith.solvers.solve import DualSolver
from svmith.training.pairs import ClassPairs, Terms, vote

Hits = NDArray[np.bool_]  # gammas x problems x test rows: whether the answer was right
Trail = list[tuple[float, Vector]]  # the last two gammas, with their multipliers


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
    answers: dict[str, list[NDArray[np.generic]]] = {name: [] for name in gammas}
    train, test = X[:n_train], X[n_train:]
    for block in row_blocks(test.shape[0], n_train) if gammas.keys() - {"svm"} else ():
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


def _knn(split: Split, lengths: Vector, count: int) -> NDArray[np.generic]:
    """Of equally near rows the earlier one votes. Overwrites `lengths`."""
    votes, rows = np.zeros((1, split.n_classes, len(lengths)), int), np.arange(len(lengths))
    for _ in range(count):
        nearest = lengths.argmin(axis=1)
        votes[0, split.codes[nearest], rows] += 1
        lengths[rows, nearest] = np.inf
    return 2 * votes > count if split.against_rest else votes.argmax(axis=1, keepdims=True)


def _pnn(split: Split, lengths: Vector, gammas: Vector) -> NDArray[np.generic]:
    n_train, codes = split.n_train, split.codes[: split.n_train]
    entries = np.ones(n_train), (np.arange(n_train), codes)
    sums = log_sums(lengths, sparse.csc_array(entries, shape=(n_train, split.n_classes)), gammas)
    sizes = np.bincount(codes, minlength=split.n_classes)[:, None]
    if not split.against_rest:
        return (sums - np.log(np.maximum(sizes, 1))).argmax(axis=1, keepdims=True)
    # A class's mean exceeds the mean of the rest just if it exceeds the mean of all.
    sums = np.exp(sums - sums.max(axis=1, keepdims=True))
    return (sums * n_train > sums.sum(axis=1, keepdims=True) * sizes) | (sizes == n_train)


def _svm(split: Split, gammas: Vector, C: float) -> tuple[NDArray[np.generic], bool]:
    present, codes = np.unique(split.codes[: split.n_train], return_inverse=True)
    pairs, k = ClassPairs(codes, len(present)), len(present)
    X, X_test = split.X[pairs.order], split.X[split.n_train :]
    classes = np.arange(split.n_classes)[:, None]
    shape = len(gammas), len(classes) if split.against_rest else 1, X_test.shape[0]
    answers = np.zeros(shape, bool if split.against_rest else np.intp)
    if k == 1:
        answers[:] = classes == present if split.against_rest else present
        return answers, True
    if split.against_rest:
        rows, starts = np.tile(np.arange(len(codes)), k), len(codes) * np.arange(k + 1)
        signs = np.where(pairs.codes == classes[:k], 1.0, -1.0).ravel()
    else:
        rows, signs, starts = pairs.variables(slice(None))
    problems, exact = c_svc_problem(rows, signs, np.full(len(rows), C), starts), True
    trail: Trail = []
    for at, gamma in enumerate(gammas):
        kernel, start = Kernel("rbf", gamma), _forecast(problems, starts, trail, gamma)
        solver = DualSolver(KernelSource(kernel, X), n_jobs=1)
        found = solver.solve(problems._replace(start=start))
        trail, exact = [*trail[-1:], (gamma, found.coef[0])], exact and (found.stop == "tol").all()
        support, terms = Terms.of(rows, found.coef, starts).on_support()
        functions = terms.matrix(len(support)), found.intercept[0]
        values = KernelExpansion(kernel, X[support], *functions).values(X_test, n_jobs=1)
        if split.against_rest:
            answers[at, present] = values.T > 0
        else:
            answers[at, 0] = present[vote(values, k)]
    return answers, bool(exact)


def _forecast(problems: DualProblem, starts: Indices, trail: Trail, gamma: float) -> Vector | None:
    """A feasible start at `gamma`: the free multipliers go on along their line in log gamma."""
    if len(trail) < 2:
        return trail[0][1] if trail else None
    (first, before), (second, coef) = trail
    reach = min(math.log(gamma / second) / math.log(second / first), 9.0)
    below, above = problems.low - coef, problems.high - coef
    move = np.clip(reach * (coef - before), below, above) * (below * above < 0)
    # Shortening the longer of each problem's rises and falls keeps its sum at 0.
    sides = np.array([np.maximum(move, 0), np.minimum(move, 0)])
    lengths = np.abs(np.add.reduceat(sides, starts[:-1], axis=1))
    shares = lengths.min(axis=0) / np.where(lengths > 0, lengths, 1)
    move = (sides * shares.repeat(np.diff(starts), axis=1)).sum(axis=0)
    return np.clip(coef + move, problems.low, problems.high)
