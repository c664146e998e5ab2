"""The sparse SVM of Guo (2012): minimize |A alpha - 1|^2 over alpha >= 0, sum(alpha) <= D.

Each center votes for its own class. Against the rest, A has a row for each training row: its own
class's score minus all the others. Against one, it has a row for each training row and each
other class: the difference of the two scores. A is never built, only A'A and A'1.
"""

from typing import NamedTuple

import numpy as np

from svmith.data.blocks import RowBlocks
from svmith.kernels import Indices, Kernel, Vector
from svmith.runtime.compiler import clock
from svmith.runtime.deadline import Deadline
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.homotopy import lasso_path

_BLOCK_VALUES = 2**22


class VotePath(NamedTuple):
    """The solutions for several budgets: one row of `alphas`, and one objective, for each."""

    candidates: Centers
    classes: Indices
    alphas: Vector
    objectives: Vector
    n_steps: int
    finished: bool

    def votes(self, at: int, n_classes: int) -> Vector:
        """Candidates x classes: each candidate's weight in each class's score, at one budget."""
        return self.alphas[at, :, None] * (self.classes[:, None] == np.arange(n_classes))


def solve_published(
    rows: RowBlocks,
    kernel: Kernel,
    budgets: Vector,
    *,
    against_rest: bool,
    n_candidates: int,
    max_centers: int | None,
    seed: int,
    deadline: Deadline,
) -> VotePath:
    """Solve for each of the rising `budgets`, with centers from about `n_candidates` rows."""
    pool, is_everything = rows.sample(n_candidates, seed)
    by_class = np.argsort(pool.targets, kind="stable")
    candidates, classes = Centers.among(kernel, pool, by_class), pool.targets[by_class]
    terms = _against_rest if against_rest or rows.n_classes == 2 else _against_one

    def normal_equations(rows: RowBlocks) -> list[Vector]:
        return rows.total(
            lambda block: terms(block, candidates.features(block.X), classes),
            len(classes),
            _BLOCK_VALUES,
        )

    finished = True
    if is_everything:
        rows = pool
    elif np.isfinite(deadline.remaining):
        start = clock()
        normal_equations(pool)
        affordable = int(pool.size * 0.6 * deadline.remaining / max(clock() - start, 1e-6))
        if affordable < rows.size:
            rows, finished = rows.sample(max(affordable, n_candidates), seed)
    gram, linear, constant = normal_equations(rows)
    path = lasso_path(
        gram, linear, budgets, max_active=max_centers or len(linear), deadline=deadline
    )
    objectives = ((path.alphas @ gram - 2 * linear) * path.alphas).sum(axis=1) + constant
    finished = finished and path.finished
    return VotePath(candidates, classes, path.alphas, objectives.clip(0), path.n_steps, finished)


def _against_rest(block: RowBlocks, K: Vector, classes: Indices) -> tuple[Vector, Vector, float]:
    roots = np.sqrt(block.weights)
    K *= roots[:, None]
    K *= (block.targets[:, None] == classes) * np.int8(2) - np.int8(1)
    return K.T @ K, roots @ K, block.weights.sum()


def _against_one(block: RowBlocks, K: Vector, classes: Indices) -> tuple[Vector, Vector, float]:
    # With O the entries of K whose row and center share a class, and M the mask of same-class
    # pairs of centers: A'A = k O'O - O'K - K'O + (K'K) * M, and A'1 = (k O - K)'1.
    k, roots = block.n_classes, np.sqrt(block.weights)
    K *= roots[:, None]
    half, linear = np.zeros((len(classes), len(classes))), -(roots @ K)
    edges = np.searchsorted(classes, np.arange(k + 1))
    for label in range(k):
        own, members = slice(edges[label], edges[label + 1]), block.targets == label
        theirs = K[members]
        half[own] = -theirs[:, own].T @ theirs
        half[own, own] = (K[:, own].T @ K[:, own] - (k - 2) * half[own, own]) / 2
        linear[own] += k * roots[members] @ theirs[:, own]
    return half + half.T, linear, (k - 1) * block.weights.sum()
