"""The multiclass SVM of Crammer and Singer, "On the algorithmic implementation of multiclass
kernel-based vector machines", JMLR 2, 2001:

    minimize  |W|^2 / 2 + sum_i cost[i] * max_c (margin[i, c] - margin[i, y[i]]),

where margin[i, c] = z[i]'W[:, c] + (c != y[i]). In the dual, each row has a distribution p over the
classes, and W = Z'b with b[i] = cost[i] * (onehot(y[i]) - p[i]). As for the other losses, descent
in one row at a time comes first, and the augmented Lagrangian method of `newton.py` finishes.
"""

import math

import numpy as np
from numpy.typing import NDArray

from svmith.kernels import Indices, Vector
from svmith.runtime import inner, jit
from svmith.runtime.deadline import Deadline
from svmith.runtime.simd import total, zero_lanes
from svmith.solvers.linear_svm.coordinate import shuffle
from svmith.solvers.linear_svm.hessian import cholesky_solve, conjugate_gradients, factor_cycles
from svmith.solvers.linear_svm.newton import Point, solve_newton
from svmith.solvers.linear_svm.problem import Limits, Loss, Solution, relative_gap
from svmith.solvers.linear_svm.rows import ONE_LANE, Entries, Rows, add_row, row_product
from svmith.solvers.linear_svm.solve import descent_passes


@inner
def _project(p: Vector) -> None:
    """Replace p by the nearest distribution (Michelot, 1986)."""
    top = -np.inf
    for c in range(len(p)):
        top = max(top, p[c])
    level = -1.0  # relative to the top, which keeps large values from cancelling
    previous = len(p) + 1
    while True:
        mass = 0.0
        count = 0
        for c in range(len(p)):
            if p[c] - top > level:
                mass += p[c] - top
                count += 1
        if count >= previous or count == 0:
            break
        level = (mass - 1) / count
        previous = count
    for c in range(len(p)):
        p[c] = max(p[c] - top - level, 0.0)


@jit(allocates=False)
def _project_rows(P: Vector) -> None:
    for row in range(len(P)):
        _project(P[row])


@jit(allocates=False)
def _sweep(
    entries: Entries,
    norms: Vector,
    bias: float,
    codes: Indices,
    costs: Vector,
    P: Vector,
    W: Vector,
    is_live: NDArray[np.bool_],
    order: Indices,
    random: NDArray[np.uint64],
    slack: float,
    scratch: Vector,
) -> tuple[float, float, int]:
    """Step in each row of `order`, among its live classes. W has a row for each class.

    A class without probability is set aside if its margin trails by more than `slack`. Returns an
    estimate of the gap, the largest violation, and the number of products.
    """
    shuffle(order, len(order), random)
    gap = violation = 0.0
    products = 0
    for row in order:
        p = P[row]
        live = is_live[row]
        margins, aims = scratch[0], scratch[1]
        highest, lowest = -np.inf, np.inf
        mean = 0.0
        count = 0
        for c in range(len(p)):
            if live[c]:
                score = total(row_product(entries, row, W[c], ONE_LANE)) + bias * W[c, -1]
                margins[c] = margin = score + (c != codes[row])
                highest = max(highest, margin)
                lowest = min(lowest, margin) if p[c] > 0 else lowest
                mean += p[c] * margin
                aims[count] = p[c] + margin / (costs[row] * (norms[row] + bias**2) + 1e-100)
                count += 1
        products += count
        gap += costs[row] * (highest - mean)
        violation = max(violation, highest - lowest)
        _project(aims[:count])
        count = 0
        for c in range(len(p)):
            if live[c]:
                change = costs[row] * (p[c] - aims[count])
                p[c] = aims[count]
                count += 1
                if change != 0:
                    add_row(entries, row, zero_lanes(W, ONE_LANE) + change, W[c], ONE_LANE)
                    W[c, -1] += bias * change
                live[c] = p[c] > 0 or margins[c] >= lowest - slack
    return gap, violation, products


class _JointLoss:
    """The `SmoothedLoss` of all classes, which lie side by side in the weights and the scores."""

    def __init__(
        self, rows: Rows, codes: Indices, costs: Vector, n_classes: int, deadline: Deadline
    ) -> None:
        self.rows = rows
        self.n_scores = len(codes) * n_classes
        self.has_kinks = True
        self.costs = costs[:, None]
        self.is_own = codes[:, None] == np.arange(n_classes)
        self.anchors = self.is_own.astype(float)
        self._sharpness = 1.0
        self._deadline = deadline
        self._spent = 0.0

    def scores(self, w: Vector) -> Vector:
        return _times(self.rows, w).ravel()

    def combine(self, b: Vector) -> Vector:
        return _combine(self.rows, b)

    def margins(self, scores: Vector) -> Vector:
        return scores.reshape(self.is_own.shape) + ~self.is_own

    def point(self, margins: Vector, P: Vector) -> Point:
        """The curvatures are nonzero for the classes that share a row's probability."""
        behind = self.costs * (margins.max(axis=1, keepdims=True) - margins)
        is_shared = (P > 0) & (P < 1)
        return Point(
            float(behind[self.is_own].sum()),
            float(np.vdot(behind, P)),
            self.costs * (self.is_own - P),
            self._sharpness * self.costs * is_shared,
        )

    def at(self, scores: Vector) -> Point:
        margins = self.margins(scores)
        P = self.anchors + self._sharpness * margins
        _project_rows(P)
        return self.point(margins, P)

    def derivatives(self, scores: Vector, changes: Vector, length: float) -> tuple[float, float]:
        point = self.at(scores + length * changes)
        bent = _centered(point.curvatures, changes.reshape(point.b.shape))
        return -float(np.vdot(point.b, changes)), float(np.vdot(bent, changes))

    def sharpen(self, b: Vector, factor: float) -> None:
        self.anchors = self.is_own - b / np.where(self.costs > 0, self.costs, 1)
        self._sharpness *= factor

    def newton_step(self, point: Point, downhill: Vector, accuracy: float) -> Vector:
        active = point.curvatures.any(axis=1).nonzero()[0]
        if len(active) == 0:
            return downhill
        curvatures = point.curvatures[active]
        n_classes = curvatures.shape[1]
        rows = Rows(self.rows.X[active], self.rows.bias, self.rows.n_jobs)
        shares = (curvatures > 0) / np.count_nonzero(curvatures, axis=1)[:, None]
        price = factor_cycles(len(downhill), self.rows)
        if price > self._spent + 100 * n_classes * self.rows.pass_cycles + 1e8:

            def product(v: Vector) -> Vector:
                return v + _combine(rows, _centered(curvatures, _times(rows, v)))

            own = np.ascontiguousarray((curvatures * (1 - shares)).T)
            diagonal = 1 + np.mean([rows.gram_diagonal(factors) for factors in own], axis=0)
            step, count, _ = conjugate_gradients(
                product, diagonal.repeat(n_classes), downhill, accuracy, math.inf, self._deadline
            )
            self._spent += count * (n_classes * rows.pass_cycles + 2e5)
            return step
        matrix = np.zeros((rows.shape[1], n_classes) * 2)
        for c, other in zip(*np.nonzero(np.tril(shares.T @ shares)), strict=True):
            lower = np.tril(rows.gram(curvatures[:, c] * ((c == other) - shares[:, other])))
            matrix[:, c, :, other] = matrix[:, other, :, c] = lower + np.tril(lower, -1).T
        return cholesky_solve(matrix.reshape(len(downhill), -1) + np.eye(len(downhill)), downhill)


def _times(rows: Rows, w: Vector) -> Vector:
    W = w.reshape(rows.shape[1], -1)
    return rows.X @ W[:-1] + rows.bias * W[-1]


def _combine(rows: Rows, b: Vector) -> Vector:
    return np.vstack([rows.X.T @ b, rows.bias * b.sum(axis=0)]).ravel()


def _centered(curvatures: Vector, changes: Vector) -> Vector:
    """Apply each row's Hessian, which centers the changes of the classes with a curvature."""
    totals = np.maximum(curvatures.sum(axis=1, keepdims=True), 1e-300)
    return curvatures * (changes - np.vecdot(curvatures, changes)[:, None] / totals)


@np.errstate(all="ignore")
def solve_crammer_singer(
    rows: Rows, codes: Indices, costs: Vector, n_classes: int, limits: Limits, seed: int
) -> Solution:
    """Return the solution, whose w is columns x classes. A row with no cost may have any code."""
    loss = _JointLoss(rows, codes.clip(0), costs, n_classes, limits.deadline)
    n_rows, width = rows.shape
    solution = Solution(np.zeros(width * n_classes))
    passes = descent_passes(rows, Loss(costs, np.empty(0), False), 1.0, n_classes)
    most_products = min(passes, limits.max_iter / 2) * n_rows * n_classes
    P = loss.anchors.copy()
    W = np.zeros((n_classes, width))
    random = np.array([seed], np.uint64)
    scratch = np.empty((2, n_classes))
    is_live = np.repeat(costs[:, None] > 0, n_classes, axis=1)
    order = costs.nonzero()[0]
    slack = math.inf
    goal = math.inf
    products = 0
    while products < most_products and not solution.stop:
        estimate, slack, made = _sweep(
            rows.entries,
            rows.norms,
            rows.bias,
            codes,
            costs,
            P,
            W,
            is_live,
            order,
            random,
            slack,
            scratch,
        )
        products += made + 1000  # what the call costs
        order = order[np.count_nonzero(is_live[order], axis=1) > 1]
        if estimate > goal and products < most_products and not limits.deadline(solution.gap):
            continue
        w = W.T.ravel()
        margins = loss.margins(loss.scores(w))
        point = loss.point(margins, P)
        objective = point.value + float(w @ w) / 2
        gap = relative_gap(point.gap, objective)
        n_iter = int(min(math.ceil(products / (n_rows * n_classes)), limits.max_iter))
        solution = Solution(w, n_iter, gap, limits.stop(gap, n_iter))
        goal = max(point.gap / 10, limits.tol * objective / 2)
        lowest = np.where(P > 0, margins, np.inf).min(axis=1, keepdims=True)
        is_live = (margins >= lowest - slack) & (costs[:, None] > 0)
        order = (np.count_nonzero(is_live, axis=1) > 1).nonzero()[0]
        if gap == math.inf:
            break
    if not solution.stop:
        if solution.gap < 1:
            loss.anchors = P
        else:
            solution = solution._replace(w=np.zeros(width * n_classes))
        solution = solve_newton(loss, solution, limits)
    return solution._replace(w=solution.w.reshape(width, n_classes))
