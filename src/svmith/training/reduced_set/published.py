"""Training the sparse SVM of Guo (2012), in which each center votes for its own class."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from svmith.data.blocks import RowBlocks
from svmith.kernels import Kernel, Vector
from svmith.runtime.compiler import clock
from svmith.runtime.deadline import Deadline
from svmith.runtime.threads import single_threaded_blas
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.homotopy import lasso_path
from svmith.solvers.reduced_set.votes import normal_equations
from svmith.training.model import KernelModel
from svmith.training.reduced_set.calibration import calibrate_scores
from svmith.training.reduced_set.fit import ReducedFit

_CALIBRATION_ROWS = 8192


class VoteSettings(NamedTuple):
    """What stays fixed along a path of budgets. The names are those of `SparseSVC`."""

    against_rest: bool
    n_candidates: int
    max_centers: int | None


def fit_vote_path(
    rows: RowBlocks,
    kernel: Kernel,
    budgets: Vector,
    settings: VoteSettings,
    *,
    class_weights: Vector | None,
    calibrate: bool,
    seed: int,
    deadline: Deadline,
) -> Iterator[tuple[ReducedFit, Centers]]:
    """Yield the model and its centers at each of the rising `budgets`, while it changes."""
    with single_threaded_blas():
        pool, pool_is_all = rows.sample(settings.n_candidates, seed)
        by_class = np.argsort(pool.targets, kind="stable")
        candidates = Centers.among(kernel, pool, by_class)
        classes = pool.targets[by_class]
        used_rows = pool if pool_is_all else rows
        finished = True
        if not pool_is_all and np.isfinite(deadline.remaining):
            began = clock()
            normal_equations(pool, candidates, classes, settings.against_rest)
            affordable = int(pool.size * 0.6 * deadline.remaining / max(clock() - began, 1e-6))
            if affordable < rows.size:
                used_rows, finished = rows.sample(max(affordable, settings.n_candidates), seed)
        gram, linear, constant = normal_equations(
            used_rows, candidates, classes, settings.against_rest
        )
        max_active = settings.max_centers or len(linear)
        path = lasso_path(gram, linear, budgets, max_active=max_active, deadline=deadline)
        objectives = np.vecdot(path.alphas @ gram - 2 * linear, path.alphas) + constant
    sample = rows.sample(_CALIBRATION_ROWS, seed)[0] if calibrate else None
    labels = np.arange(rows.n_classes)
    for at, alpha in enumerate(path.alphas):
        if at and (path.alphas[at - 1] == path.alphas[at:]).all():
            return
        used = np.flatnonzero(alpha)
        centers = candidates.take(used)
        votes = alpha[used, None] * (classes[used, None] == labels)
        calibration = None
        if sample is not None:
            calibration = calibrate_scores(_scores(centers, votes, sample), sample, class_weights)
        expansion, support = centers.expansion(rows.X, votes, np.zeros(rows.n_classes))
        model = KernelModel("votes", expansion, labels, calibration, support=support)
        objective = max(float(objectives[at]), 0.0)
        yield ReducedFit(model, objective, None, finished and path.finished), centers


def _scores(centers: Centers, votes: Vector, rows: RowBlocks) -> Vector:
    if not len(votes):
        return np.zeros((rows.size, rows.n_classes))
    with single_threaded_blas():
        spans = rows.spans(len(votes), 2**21)
        return np.concatenate([centers.features(rows.X[span]) @ votes for span in spans])
