"""The squared hinge with an L1 penalty, by a proximal Newton method on a working set of columns.

Each step replaces the loss by its quadratic model, which leaves the lasso

    minimize  |v|_1 + v'Hv / 2 - linear'v,     H = Z' diag(curvatures) Z,

as in Yuan, Ho and Lin, "An improved GLMNET for L1-regularized logistic regression", JMLR 13, 2012.
With H = AA', that is the dual of a regression on the rows of A with epsilon = 1, so
`coordinate.py` solves it. Where that is slow, the system on the nonzero weights is solved exactly.

The dual is that of `problem.py` without |Z'b|^2 / 2, subject to |Z'b| <= 1 in each column.
"""

import math

import numpy as np
from scipy import linalg, sparse

from svmith.kernels import Indices, Matrix, Vector
from svmith.runtime import jit
from svmith.runtime.deadline import Deadline
from svmith.solvers.linear_svm.coordinate import Steps, descend, new_state
from svmith.solvers.linear_svm.hessian import (
    Gram,
    NewtonSystem,
    cholesky,
    cholesky_solve,
    factor_cycles,
)
from svmith.solvers.linear_svm.newton import RowLoss, line_search
from svmith.solvers.linear_svm.problem import (
    LEAST_GAP,
    Limits,
    Loss,
    Progress,
    Solution,
    relative_gap,
)
from svmith.solvers.linear_svm.rows import (
    ONE_LANE,
    Entries,
    Rows,
    add_rows,
    entries_of,
    measure_rows,
)

_NEW_COLUMNS = 100  # may enter the working set in a step, or as many as have a weight
_MOST_ROUNDS = 20  # of coordinate descent and exact solves, for one lasso
_MOST_SWEEPS = 200  # in a round
_NONE = np.empty(0)
_STEP_ACCURACY = 0.1
_ROUGH_STEPS = 20  # after which steps get ever more exact, since rough ones crawl along valleys
_OVERRELAXATION = 1.5
_CONTINUATION = 8.0


def columns_of(rows: Rows) -> Matrix | None:
    """Return Z' by rows, or None if Z is so narrow that its Gram matrix serves better."""
    n_rows, width = rows.shape
    if rows.gram_cycles + 10 * factor_cycles(width, rows) < 40 * rows.pass_cycles:
        return None
    if rows.entries.is_dense:
        constant = np.full((1, n_rows), rows.bias)
        return np.concatenate([rows.X.T, constant], out=np.empty((width, n_rows)))
    # SciPy would hold two copies at once, to add the constant.
    kind = np.int32 if rows.size < 2**31 else np.int64
    values, numbers = np.empty(rows.size), np.empty(rows.size, kind)
    starts = np.zeros(width + 1, kind)
    _transpose(rows.entries, values, numbers, starts)
    values[-n_rows:] = rows.bias
    numbers[-n_rows:] = np.arange(n_rows)
    starts[-1] = rows.size
    return sparse.csr_array((values, numbers, starts), (width, n_rows))


@jit(allocates=False)
def _transpose(entries: Entries, values: Vector, rows: Indices, starts: Indices) -> None:
    for column in entries.columns:
        starts[column + 2] += 1
    for at in range(2, len(starts)):
        starts[at] += starts[at - 1]
    for row in range(len(entries.starts) - 1):
        for entry in range(entries.starts[row], entries.starts[row + 1]):
            place = starts[entries.columns[entry] + 1]
            values[place] = entries.values[entry]
            rows[place] = row
            starts[entries.columns[entry] + 1] += 1


@np.errstate(all="ignore")
def solve_l1(
    rows: Rows, columns: Matrix | None, loss: Loss, start: Vector, limits: Limits
) -> Solution:
    """Solve one problem. `columns` is what `columns_of` gives."""
    row_loss = RowLoss(NewtonSystem(rows, limits.deadline), loss)
    gram = Gram(rows)
    by_column = None if columns is None else entries_of(columns)
    w = start.copy()
    scores = rows.times(w) if w.any() else np.zeros(rows.shape[0])
    point = row_loss.at(scores)
    chosen = (w != 0).nonzero()[0]
    progress = Progress()
    bound = 0.0
    n_iter = 0
    penalty = math.inf
    while True:
        pulls = rows.combine(point.b)
        support = chosen[w[chosen] != 0]
        violators = ((pulls > 1) | (pulls < -1)).nonzero()[0]
        objective = point.value + float(np.abs(w[support]).sum())
        # Scaled down, b is feasible. Its target'b is 2 loss + w'Z'b, and its ridge term the loss.
        steepest = float(np.abs(pulls[violators]).max(initial=1))
        scale = 1 / steepest
        dual = scale * (2 * point.value + float(w[support] @ pulls[support]))
        bound = max(bound, dual - scale**2 * point.value)
        gap = relative_gap(objective - bound, objective)
        stop = limits.stop(gap, n_iter)
        if stop == "tol" and n_iter == 0 < limits.max_iter and gap > LEAST_GAP:
            stop = None  # just above `l1_min_c`, w = 0 is within tol, but a weight should show
        if stop or progress.has_stalled(objective, gap):
            return Solution(w, n_iter, gap, stop or "conditioning")

        # The penalty comes down to 1 as fast as the steps follow it, which keeps them sparse.
        penalty = max(1.0, min(penalty, steepest / _CONTINUATION))
        entering = violators[(w[violators] == 0) & (np.abs(pulls[violators]) > penalty)]
        if len(entering) > (room := max(_NEW_COLUMNS, len(support))):
            entering = entering[np.argpartition(-np.abs(pulls[entering]), room)[:room]]
        chosen = np.sort(np.concatenate([support, entering]))
        old = w[chosen]
        pulls = pulls[chosen] / penalty
        violation = np.where(old == 0, np.abs(pulls) - 1, np.abs(pulls - np.sign(old)))
        if by_column is None:
            A = cholesky(gram.at(point.curvatures)[np.ix_(chosen, chosen)] / penalty)
        else:
            A = _weighted(columns, by_column, chosen, point.curvatures / penalty)
        # A violation widens the gap by at most itself times |w|_1, which is below the objective.
        accuracy = max(_STEP_ACCURACY * float(violation.max(initial=0)), limits.tol / 2)
        accuracy *= 0.5 ** min(max(n_iter - _ROUGH_STEPS, 0), _ROUGH_STEPS)
        step = None
        if columns is None and len(entering) == 0 < len(support) and _is_regular(A):
            # With the signs settled, a direct step can be finer than the rounding of w.
            step = linalg.cho_solve((A, True), pulls - np.sign(old), check_finite=False)
        if step is None or not (old * (old + step) > 0).all():
            step = _solve_lasso(A, rows, old, pulls, accuracy, limits.deadline)
        if by_column is None:
            whole = np.zeros(len(w))
            whole[chosen] = step
            changes = rows.times(whole)
        else:
            changes = np.zeros(len(scores))
            add_rows(by_column, chosen, step, changes)

        # A whole step is preferred, since it leaves exact zeros.
        length = 1.0
        before = point.value + penalty * np.abs(old).sum()
        point = row_loss.at(scores + changes)
        if not point.value + penalty * np.abs(old + step).sum() <= before * (1 + LEAST_GAP):
            length = _step_length(row_loss, scores, changes, old, step, penalty)
            point = row_loss.at(scores + length * changes)
        w[chosen] = old + length * step
        scores += length * changes
        n_iter += 1


def _is_regular(factor: Vector) -> bool:
    """Whether no column repeats others. Among equal optima, rounding would steer a direct step."""
    return bool((factor.diagonal() ** 2 > 1e-12 * np.vecdot(factor, factor)).all())


def _step_length(
    loss: RowLoss, scores: Vector, changes: Vector, w: Vector, step: Vector, penalty: float
) -> float:
    def derivatives(length: float) -> tuple[float, float]:
        first, second = loss.derivatives(scores, changes, length)
        return first + penalty * float(np.sign(w + length * step) @ step), second

    return line_search(derivatives, derivatives(1e-12)[0])


def _weighted(columns: Matrix, entries: Entries, chosen: Indices, curvatures: Vector) -> Matrix:
    """Return the chosen columns on the rows with a curvature, times its root."""
    if entries.is_dense:
        active = curvatures.nonzero()[0]
        return columns[chosen].take(active, axis=1) * np.sqrt(curvatures[active])
    most = int((entries.starts[chosen + 1] - entries.starts[chosen]).sum()) + 1
    parts = (
        np.empty(most),
        np.empty(most, np.int32),
        np.zeros(len(chosen) + 1, columns.indptr.dtype),
    )
    count = _filter(entries, chosen, np.sqrt(curvatures), *parts)
    shape = len(chosen), len(curvatures)
    return sparse.csr_array((parts[0][:count], parts[1][:count], parts[2]), shape)


@jit(allocates=False)
def _filter(
    entries: Entries, chosen: Indices, roots: Vector, values: Vector, rows: Indices, starts: Indices
) -> int:
    count = 0
    for at in range(len(chosen)):
        for entry in range(entries.starts[chosen[at]], entries.starts[chosen[at] + 1]):
            root = roots[entries.columns[entry]]
            values[count] = root * entries.values[entry]
            rows[count] = entries.columns[entry]
            count += root != 0
        starts[at + 1] = count
    return count


def _solve_lasso(
    A: Matrix, rows: Rows, w: Vector, pulls: Vector, accuracy: float, deadline: Deadline
) -> Vector:
    """Return the step s that minimizes |w + s|_1 + |A's|^2 / 2 - pulls's."""
    entries = entries_of(A)
    size, length = A.shape
    state = new_state(size, length, 1, 0)
    v = state.b
    v[:] = w
    norms = np.empty(size)
    measure_rows(entries, 0, size, norms)
    steps = Steps(norms, 0.0, 0.0, _OVERRELAXATION)
    loss = Loss(np.full(size, 1e100), pulls, False, 1.0)  # state.W is A's, and starts at 0
    sweep_cycles = (0.7 if entries.is_dense else 3.0) * len(entries.values) + 60.0 * size
    spent = 0.0
    for _ in range(_MOST_ROUNDS):
        support_size = max(int(np.count_nonzero(v)), size // 2)
        price = factor_cycles(support_size, rows) + 1e5
        price += sweep_cycles * support_size / 8 + (0 if entries.is_dense else 2e6)
        goals = -math.inf, accuracy, int(size * min(price / sweep_cycles, _MOST_SWEEPS))
        *_, visits, is_met = descend(
            entries, loss, steps, state, size, 1e30, goals, _NONE, ONE_LANE
        )
        if is_met or deadline(math.nan):
            break
        spent += sweep_cycles * (visits / size + 1)
        if spent >= price:
            spent = 0.0
            _solve_on_support(A, v, state.W, pulls)
    return v - w


def _solve_on_support(A: Matrix, v: Vector, image: Vector, pulls: Vector) -> None:
    """Minimize over the nonzero v, and drop any that reaches 0. `image` is A'(v - w)."""
    support = v.nonzero()[0]
    part = A[support]
    H = part @ part.T
    H = H.toarray() if sparse.issparse(H) else H
    values = v[support]
    downhill = pulls[support] - part @ image - np.sign(values)
    for _ in range(_MOST_ROUNDS):
        free = values.nonzero()[0]
        if len(free) == 0:
            break
        step = cholesky_solve(H[np.ix_(free, free)], downhill[free])
        reaches = np.where(step * values[free] < 0, -values[free] / step, np.inf)
        length = min(1.0, reaches.min())
        values[free] = np.where(reaches <= length, 0, values[free] + length * step)
        downhill -= length * (H[:, free] @ step)
        if length == 1:
            break
    image += (values - v[support]) @ part
    v[support] = values
