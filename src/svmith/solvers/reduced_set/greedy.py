"""Forward selection of centers, in rounds that each double the model."""

import numpy as np
from scipy import linalg

from svmith.data.blocks import RowBlocks
from svmith.kernels import Indices, Vector
from svmith.runtime.compiler import clock
from svmith.runtime.deadline import Deadline
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.improve import refit, thinned
from svmith.solvers.reduced_set.objective import SmallModel, hessian, loss_terms

_SMALLEST_POOL, _MOST_REJECTS = 500, 750  # between these, half of a pool is kept
_PASSES_PER_ROUND = 10
_ROUND_GROWTH = 5  # a round takes up to this many times as long as the one before


def round_sizes(n_centers: int) -> list[int]:
    halvings = max(3, (n_centers // 64).bit_length() - 1)
    return sorted({max(1, n_centers >> shift) for shift in range(halvings + 1)})


def grow(
    model: SmallModel,
    rows: RowBlocks,
    n_centers: int,
    random: np.random.Generator,
    deadline: Deadline,
) -> tuple[SmallModel, Vector, bool]:
    """Give an empty model up to `n_centers` of the rows.

    Also returns the Hessian of its loss, and False if time ended the growth early.
    """
    chosen, loss_hessian, duration = np.empty(0, np.intp), np.empty(0), 0.0
    for size in round_sizes(min(n_centers, rows.size)):
        if len(chosen) and deadline.remaining < _ROUND_GROWTH * duration:
            return model, loss_hessian, False
        began, limit = clock(), deadline if len(chosen) else Deadline()  # any model beats none
        model, chosen, loss_hessian = _add_centers(model, rows, chosen, size - len(chosen), random)
        near = thinned(rows, model, random)
        model, _ = refit(
            model, near, model.curvature(loss_hessian), passes=_PASSES_PER_ROUND, deadline=limit
        )
        duration = clock() - began
    return model, loss_hessian, True


def _add_centers(
    model: SmallModel, rows: RowBlocks, chosen: Indices, count: int, random: np.random.Generator
) -> tuple[SmallModel, Indices, Vector]:
    """Draw candidates where the model errs, and keep those that lower the objective most."""
    residuals, held = model.residuals(model.scores(rows), rows), len(model.coef)
    need = rows.weights * (np.minimum(np.abs(residuals).max(axis=1), 1) + 1e-6)
    tickets = random.exponential(size=rows.size) / need
    tickets[chosen] = np.inf
    drawn = min(max(_SMALLEST_POOL, count + min(count, _MOST_REJECTS)), rows.size - len(chosen))
    pool = np.append(chosen, np.argsort(tickets, kind="stable")[:drawn])

    centers = Centers.among(model.centers.kernel, rows, pool)
    wide = model._replace(centers=centers, coef=np.pad(model.coef, ((0, drawn), (0, 0))))
    gradient = rows.total(lambda block: loss_terms(wide, block), len(pool))[1]
    gradient[1:] += centers.penalty @ wide.coef[1:]
    loss_hessian = hessian(centers, rows, residuals, random)
    added = _best_additions(wide.curvature(loss_hessian), gradient, held, count)

    kept = np.append(np.arange(held), held + added)
    model = model._replace(centers=centers.take(kept[1:] - 1), coef=wide.coef[kept])
    return model, pool[kept[1:] - 1], loss_hessian[np.ix_(kept, kept)]


def _best_additions(curvature: Vector, gradient: Vector, held: int, count: int) -> Indices:
    """Greedily pick `count` more variables of a quadratic whose first `held` ones are free.

    This is a Cholesky factorization whose pivot is the variable that gains most once all those
    before it have adjusted.
    """
    factor = linalg.cholesky(curvature[:held, :held], lower=True, check_finite=False)
    cross, settled = (
        linalg.solve_triangular(factor, part, lower=True, check_finite=False)
        for part in (curvature[:held, held:], gradient[:held])
    )
    schur = curvature[held:, held:] - cross.T @ cross
    slopes = (gradient[held:] - cross.T @ settled).T.copy()
    floor = 1e-12 * curvature.diagonal()[held:]
    pivots, columns, picks = schur.diagonal().copy(), np.empty((count, len(schur))), []
    for at in range(count):
        gains = np.einsum("ij,ij->j", slopes, slopes) / np.maximum(pivots, floor)
        picks.append(best := int(gains.argmax()))
        if pivots[best] == np.inf:  # nothing gains any more
            return np.array(picks[:-1], np.intp)
        root = np.sqrt(max(pivots[best], floor[best]))
        columns[at] = column = (schur[best] - columns[:at, best] @ columns[:at]) / root
        slopes -= slopes[:, best, None] / root * column
        pivots -= column * column
        pivots[best] = np.inf
    return np.array(picks, np.intp)
