"""Forward selection of centers, in rounds that each double the model.

It follows Keerthi, Chapelle and DeCoste (2006), "Building support vector machines with reduced
classifier complexity", but adds many centers at once, on a quadratic model of the objective.
"""

import numpy as np
from scipy import linalg

from svmith.data.blocks import RowBlocks
from svmith.kernels import Indices, Vector
from svmith.runtime.compiler import clock
from svmith.runtime.deadline import Deadline
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.objective import ReducedSet, loss_and_gradient, loss_hessian
from svmith.solvers.reduced_set.weights import fit_weights, subsample_easy_rows

# Between these two, half of a pool of candidates is kept.
_SMALLEST_POOL = 500
_MOST_REJECTS = 750
_PASSES_PER_ROUND = 10
_ROUND_GROWTH = 5  # a round takes up to this many times as long as the one before


def _round_sizes(n_centers: int) -> list[int]:
    halvings = max(3, (n_centers // 64).bit_length() - 1)
    return sorted({max(1, n_centers >> shift) for shift in range(halvings + 1)})


def select_centers(
    model: ReducedSet,
    rows: RowBlocks,
    n_centers: int,
    random: np.random.Generator,
    deadline: Deadline,
) -> tuple[ReducedSet, Vector, bool]:
    """Give an empty model up to `n_centers` of the rows.

    Also returns the Hessian of its loss, and False if time ended the growth early.
    """
    chosen = np.empty(0, np.intp)
    hessian = np.empty(0)
    duration = 0.0
    for size in _round_sizes(min(n_centers, rows.size)):
        if len(chosen) and deadline.remaining < _ROUND_GROWTH * duration:
            return model, hessian, False
        began = clock()
        limit = deadline if len(chosen) else Deadline()  # any model beats none
        model, chosen, hessian = _add_centers(model, rows, chosen, size - len(chosen), random)
        fewer = subsample_easy_rows(rows, model, random)
        model, _ = fit_weights(
            model, fewer, model.hessian(hessian), passes=_PASSES_PER_ROUND, deadline=limit
        )
        duration = clock() - began
    return model, hessian, True


def _add_centers(
    model: ReducedSet, rows: RowBlocks, chosen: Indices, count: int, random: np.random.Generator
) -> tuple[ReducedSet, Indices, Vector]:
    """Draw candidates where the model errs, and keep those that lower the objective most."""
    residuals = model.residuals(model.scores(rows), rows)
    held = len(model.coef)
    # The smallest of these keys are a draw without replacement, in proportion to `need`.
    need = rows.weights * (np.minimum(np.abs(residuals).max(axis=1), 1) + 1e-6)
    keys = random.exponential(size=rows.size) / need
    keys[chosen] = np.inf
    drawn = min(max(_SMALLEST_POOL, count + min(count, _MOST_REJECTS)), rows.size - len(chosen))
    pool = np.append(chosen, np.argsort(keys, kind="stable")[:drawn])

    centers = Centers.among(model.centers.kernel, rows, pool)
    wide = model._replace(centers=centers, coef=np.pad(model.coef, ((0, drawn), (0, 0))))
    gradient = rows.total(lambda block: loss_and_gradient(wide, block), len(pool))[1]
    gradient[1:] += centers.penalty @ wide.weights
    hessian = loss_hessian(centers, rows, residuals, random)
    added = _best_additions(wide.hessian(hessian), gradient, held, count)

    kept = np.append(np.arange(held), held + added)
    model = model._replace(centers=centers.take(kept[1:] - 1), coef=wide.coef[kept])
    return model, pool[kept[1:] - 1], hessian[np.ix_(kept, kept)]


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
    pivots = schur.diagonal().copy()
    columns = np.empty((count, len(schur)))
    picks: list[int] = []
    for at in range(count):
        gains = np.einsum("ij,ij->j", slopes, slopes) / np.maximum(pivots, floor)
        best = int(gains.argmax())
        if pivots[best] == np.inf:  # nothing gains any more
            break
        picks.append(best)
        root = np.sqrt(max(pivots[best], floor[best]))
        columns[at] = column = (schur[best] - columns[:at, best] @ columns[:at]) / root
        slopes -= slopes[:, best, None] / root * column
        pivots -= column * column
        pivots[best] = np.inf
    return np.array(picks, np.intp)
