"""The study's three classifiers on one split, each for all gammas and problems at once."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmith.estimators.pairs import ClassPairs, vote
from svmith.kernels import Indices, Kernel, Matrix, Vector
from svmith.kernels.log_sums import distances, log_sums, row_blocks
from svmith.kernels.source import KernelSource
from svmith.solvers.dual import DualSolver
from svmith.solvers.problems import DualProblem, c_svc_problem

Hits = NDArray[np.bool_]  # gammas x problems x test rows: whether the answer was right
Trail = list[tuple[float, Vector]]  # a problem's last two gammas, with their multipliers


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
    codes, n_train = split.codes[: split.n_train], split.n_train
    present, dense_codes = np.unique(codes, return_inverse=True)
    pairs, n_test = ClassPairs(dense_codes, len(present)), len(split.codes) - n_train
    X = split.X[np.r_[pairs.order, n_train : n_train + n_test]]
    if split.against_rest:
        answers = np.zeros((len(gammas), split.n_classes, n_test), bool)
        sides = [(np.arange(n_train), 2.0 * (pairs.codes == at) - 1) for at in range(len(present))]
    else:
        answers = np.zeros((len(gammas), 1, n_test), np.intp)
        sides = [pairs.lay_out([pair])[:2] for pair in range(len(pairs.pairs))]
    if len(present) == 1:
        classes = np.arange(split.n_classes)[:, None]
        answers[:] = classes == present if split.against_rest else present
        return answers, True
    # Test rows join each problem with bounds of 0, and get their decision values from it.
    held_out, zeros = np.arange(n_train, n_train + n_test), np.zeros(n_test)
    problems = [
        c_svc_problem(np.r_[rows, held_out], np.r_[signs, zeros], np.full(len(rows) + n_test, C))
        for rows, signs in sides
    ]
    values, exact = np.empty((len(problems), n_test)), True
    trails: list[Trail] = [[] for _ in problems]
    for at, gamma in enumerate(gammas):
        solver = DualSolver(KernelSource(Kernel("rbf", gamma), X), n_jobs=1)
        for number, (problem, trail) in enumerate(zip(problems, trails, strict=True)):
            solution = solver.solve(problem._replace(start=_forecast(problem, trail, gamma)))
            trail[:] = [*trail[-1:], (gamma, solution.coef)]
            values[number] = solution.levels[0] - solution.gradient[-n_test:]
            exact = exact and solution.stop == "tol"
        if split.against_rest:
            answers[at, present] = values > 0
        else:
            answers[at, 0] = present[vote(values.T, len(present))]
    return answers, exact


def _forecast(problem: DualProblem, trail: Trail, gamma: float) -> Vector | None:
    """A feasible start at `gamma`: the free multipliers go on along their line in log gamma."""
    if len(trail) < 2:
        return trail[0][1] if trail else None
    (first, before), (second, coef) = trail
    reach = min(math.log(gamma / second) / math.log(second / first), 9.0)
    below, above = problem.low - coef, problem.high - coef
    move = np.clip(reach * (coef - before), below, above) * (below * above < 0)
    ups, downs = np.maximum(move, 0), np.minimum(move, 0)
    rise, fall = ups.sum(), -downs.sum()
    if not (both := min(rise, fall)):
        return coef
    # Shortening the longer side keeps the sum at 0.
    return np.clip(coef + ups * (both / rise) + downs * (both / fall), problem.low, problem.high)
