"""Independent float64 judges of a fitted SVM: textbook duals, KKT conditions and a QP solver."""

from itertools import combinations
from typing import NamedTuple

import clarabel
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

ROUNDING = 1e-9  # relative distance at which a multiplier counts as on its bound


def dense(matrix):
    """Sparse or dense rows as a float64 array."""
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=float)


def gram(A, B, kernel="rbf", gamma=1.0, degree=3, coef0=0.0):
    """A kernel matrix. Distances come from explicit differences, free of cancellation."""
    A, B = dense(A), dense(B)
    if kernel == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if kernel == "laplacian":
        return np.exp(-gamma * cdist(A, B, "cityblock"))
    if kernel == "matern":
        r = gamma * cdist(A, B)
        return (1 + r) * np.exp(-r)
    if kernel == "tanimoto":
        union = cdist(A, B, "sqeuclidean") + A @ B.T
        return np.divide(A @ B.T, union, out=np.ones_like(union), where=union > 0)
    if kernel == "linear":
        return A @ B.T
    inner = gamma * (A @ B.T) + coef0
    return {"poly": lambda: inner**degree, "sigmoid": lambda: np.tanh(inner)}[kernel]()


def model_gram(model, A, B):
    """The kernel matrix that an estimator's parameters describe. Its gamma must be a number."""
    if model.kernel == "precomputed":
        return dense(A)
    if callable(model.kernel):
        return dense(model.kernel(A, B))
    return gram(A, B, model.kernel, model.gamma, model.degree, model.coef0)


class Dual(NamedTuple):
    """Minimize c'Kc / 2 + linear'a over 0 <= a <= upper, with signs'a = balance.

    Variable i adds signs[i] * a[i] to c[rows[i]]. The nu forms also fix sum(a) = total.
    `alpha` and `intercept` are the model's answer, whose outputs are divided by `margin`.
    """

    K: np.ndarray
    rows: np.ndarray
    signs: np.ndarray
    linear: np.ndarray
    upper: np.ndarray
    alpha: np.ndarray
    intercept: float
    balance: float = 0.0
    total: float | None = None
    margin: float | None = None

    def scores(self, alpha):
        """Kc at each variable's row."""
        return (self.K @ np.bincount(self.rows, self.signs * alpha, len(self.K)))[self.rows]

    def objective(self, alpha):
        return (self.signs * alpha) @ self.scores(alpha) / 2 + self.linear @ alpha


def coefficients(model, y):
    """One row of signed multipliers for each output, with one column for each training row."""
    packed = dense(model.dual_coef_)
    count = len(getattr(model, "classes_", "01"))
    coef = np.zeros((count * (count - 1) // 2, len(y)))
    if count == 2:
        coef[0, model.support_] = packed[0]
        return coef
    labels = np.searchsorted(model.classes_, np.asarray(y)[model.support_])
    for pair, (i, j) in enumerate(combinations(range(count), 2)):
        coef[pair, model.support_] = (labels == i) * packed[j - 1] + (labels == j) * packed[i]
    return coef


def expansion(model, X, y, new):
    """Outputs on `new` rows from `dual_coef_` and `intercept_`, with one column for each pair."""
    return (model_gram(model, new, X) @ coefficients(model, y).T + model.intercept_).squeeze()


def duals(model, X, y, weight=None):
    """The problems that a fitted model claims to have solved, one for each pair of classes."""
    name, K = type(model).__name__, model_gram(model, X, X)
    weight = np.ones(len(K)) if weight is None else np.maximum(weight, 0.0)
    coef, intercept, rows = coefficients(model, y), model.intercept_, np.flatnonzero(weight)
    assert not coef[:, weight == 0].any()
    if name == "OneClassSVM":
        ones, balance = np.ones(len(rows)), model.nu * weight.sum()
        return [Dual(K, rows, ones, 0 * ones, weight[rows], coef[0, rows], intercept[0], balance)]
    if name.endswith("SVR"):
        signs, rows = np.repeat([1.0, -1.0], len(rows)), np.tile(rows, 2)
        alpha, linear = np.maximum(signs * coef[0, rows], 0.0), -signs * y[rows]
        dual = Dual(K, rows, signs, linear, model.C * weight[rows], alpha, intercept[0])
        if name == "SVR":
            return [dual._replace(linear=linear + model.epsilon)]
        # With multipliers to spare, the tube has no width and their total does not bind.
        total = model.C * model.nu * weight.sum()
        return [dual if alpha.sum() < total * (1 - ROUNDING) else dual._replace(total=total)]
    found, labels = [], np.searchsorted(model.classes_, y)
    for pair, (i, j) in enumerate(combinations(range(len(model.classes_)), 2)):
        used = rows[np.isin(labels[rows], [i, j])]
        signs = np.where(labels[used] == (j if len(coef) == 1 else i), 1.0, -1.0)
        alpha = signs * coef[pair, used]
        dual = Dual(K, used, signs, 0 * signs, weight[used], alpha, intercept[pair])
        if name == "SVC":
            upper = model.C * weight[used] * model.class_weight_[labels[used]]
            found.append(dual._replace(linear=dual.linear - 1, upper=upper))
        else:
            total = model.nu * weight[used].sum()
            margin = total / alpha.sum()
            scaled = {"alpha": margin * alpha, "intercept": margin * intercept[pair]}
            found.append(dual._replace(total=total, margin=margin, **scaled))
    return found


def solve(dual):
    """The optimal multipliers, from Clarabel's interior-point method."""
    n = len(dual.rows)
    Q = np.outer(dual.signs, dual.signs) * dual.K[np.ix_(dual.rows, dual.rows)]
    sums, values = [dual.signs], [dual.balance]
    if dual.total is not None:
        sums, values = [*sums, np.ones(n)], [*values, dual.total]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    solution = clarabel.DefaultSolver(
        sparse.csc_matrix(np.triu(Q)),
        dual.linear,
        sparse.csc_matrix(np.vstack([*sums, -np.eye(n), np.eye(n)])),
        np.r_[values, np.zeros(n), dual.upper],
        [clarabel.ZeroConeT(len(sums)), clarabel.NonnegativeConeT(2 * n)],
        settings,
    ).solve()
    assert "Solved" in str(solution.status)
    return np.array(solution.x)


def kkt_violation(dual):
    """The gap of the most violating pair, or the error of the intercept or margin if larger."""
    level = -dual.scores(dual.alpha) - dual.signs * dual.linear
    below, above = dual.alpha < dual.upper * (1 - ROUNDING), dual.alpha > 0
    rises, falls = np.where(dual.signs > 0, below, above), np.where(dual.signs > 0, above, below)

    def interval(group):
        """The values that the multiplier of a group's equality constraint may take."""
        return level[rises & group].max(initial=-np.inf), level[falls & group].min(initial=np.inf)

    if dual.total is None:
        low, high = interval(True)
        return max(low - high, low - dual.intercept, dual.intercept - high)
    (low, high), (low_2, high_2) = interval(dual.signs > 0), interval(dual.signs < 0)
    misses = [(low + low_2) / 2 - dual.intercept, dual.intercept - (high + high_2) / 2]
    if dual.margin is not None:
        misses += [(low_2 - high) / 2 - dual.margin, dual.margin - (high_2 - low) / 2]
    return max(low - high, low_2 - high_2, *misses)


def assert_feasible(dual):
    assert dual.alpha.min() >= 0
    assert (dual.alpha <= dual.upper * (1 + ROUNDING)).all()
    slack = ROUNDING * dual.alpha.sum()
    assert abs(dual.signs @ dual.alpha - dual.balance) <= slack
    assert dual.total is None or abs(dual.alpha.sum() - dual.total) <= slack


def assert_optimal(model, X, y, weight=None):
    """The multipliers meet every constraint, and the KKT conditions within the model's tol."""
    for dual in duals(model, X, y, weight):
        assert_feasible(dual)
        # Without a tube, NuSVR's two groups of multipliers, each within tol, are judged as one.
        groups = 2 if type(model).__name__ == "NuSVR" and dual.total is None else 1
        violation = kkt_violation(dual)
        assert violation <= 1.001 * groups * model.tol
