"""Each linear objective against a conic solver's optimum, on scaled and unscaled columns."""

import clarabel
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import sparse

from svmith import LinearSVC, LinearSVR

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

SEEDS = st.integers(0, 2**31)
SHAPES = st.sampled_from([(12, 1), (60, 5), (150, 21), (25, 90), (70, 300)])
COSTS = st.sampled_from([0.01, 1.0, 100.0])
BIASES = st.sampled_from([0.0, 1.0, 30.0])
STYLES = st.sampled_from(["plain", "unscaled", "text"])


def sample(seed, shape, style, n_classes=2):
    """Rows, noisy class numbers, a noisy target, and weights of which some are 0."""
    random = np.random.default_rng(seed)
    X = random.normal(size=shape)
    if style == "text":
        X = np.abs(X) * (random.random(shape) < 0.15)
        X /= np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-9)
    scores = X @ random.normal(size=(shape[1], n_classes)) + random.normal(size=(len(X), n_classes))
    if style == "unscaled":
        X = (X + random.normal(0, 5, shape[1])) * 10 ** random.uniform(-2, 3, shape[1])
    codes = scores.argmax(axis=1)
    weights = random.choice([0, 0.5, 1, 3], len(X))
    codes[:n_classes] = np.arange(n_classes)
    weights[:n_classes] = 1
    return X, codes, 5 * scores[:, 0] + 3, weights


class Objective:
    """penalty(w) + costs @ slack**power, where slack[owners] >= needs - A @ w and slack >= 0."""

    def __init__(self, A, needs, owners, costs, power, l1=False):
        self.parts = sparse.csc_array(A), needs, owners, costs, power, l1

    def __call__(self, w):
        A, needs, owners, costs, power, l1 = self.parts
        slack = np.zeros(len(costs))
        np.maximum.at(slack, owners, needs - A @ w)
        return costs @ slack**power + (np.abs(w).sum() if l1 else w @ w / 2)

    def optimum(self):
        """The variables are w, the slacks, and bounds on |w|."""
        A, needs, owners, costs, power, l1 = self.parts
        d, n = A.shape[1], len(costs)
        eye = sparse.eye_array
        rows = [[-A, -eye(n).tocsr()[owners], None], [None, -eye(n), None]]
        rows += [[eye(d), None, -eye(d)], [-eye(d), None, -eye(d)]]
        G = sparse.block_array(rows, format="csc")
        if not l1:
            G = G[: -2 * d, :-d]
        squares = np.concatenate([np.full(d, 1.0 - l1), 2 * costs * (power == 2), np.zeros(d * l1)])
        linear = np.concatenate([np.zeros(d), costs * (power == 1), np.ones(d * l1)])
        limits = np.append(-needs, np.zeros(G.shape[0] - len(needs)))
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        settings.tol_gap_abs = settings.tol_feas = 1e-12
        program = sparse.diags_array(squares, format="csc"), linear, G, limits
        found = clarabel.DefaultSolver(*program, [clarabel.NonnegativeConeT(len(limits))], settings)
        return self(np.array(found.solve().x[:d]))


def fitted(kind, X, y, weights, bias, **parameters):
    """The rows with their constant feature, and the weights of each function on them."""
    model = kind(fit_intercept=bias > 0, intercept_scaling=bias or 1, **parameters)
    model.fit(X, y, weights)
    W = np.column_stack([np.atleast_2d(model.coef_), model.intercept_ / (bias or 1)])
    return np.column_stack([X, np.full(len(X), bias)]), W


@pytest.mark.parametrize(
    ("penalty", "loss"), [("l2", "squared_hinge"), ("l2", "hinge"), ("l1", "squared_hinge")]
)
@given(SEEDS, SHAPES, STYLES, COSTS, BIASES, st.sampled_from([2, 3, 10]))
@example(0, (25, 90), "unscaled", 100.0, 1.0, 10)  # the scores drift by more than tol allows
@example(12928654, (70, 300), "text", 100.0, 30.0, 10)  # rough L1 steps would crawl
def test_each_class_is_within_tol_of_its_optimum(penalty, loss, seed, shape, style, C, bias, k):
    X, codes, _, weights = sample(seed, shape, style, k)
    factors = np.linspace(0.5, 2, k)
    parameters = {"penalty": penalty, "loss": loss, "class_weight": dict(enumerate(factors))}
    Z, W = fitted(LinearSVC, X, codes, weights, bias, C=C, **parameters)
    for number in {1, k - 1}:
        signs = np.where(codes == number, 1.0, -1.0)
        costs = C * weights * np.where((signs > 0) | (k == 2), factors[codes], 1)
        rows = np.arange(len(X))
        power = 1 if loss == "hinge" else 2
        objective = Objective(signs[:, None] * Z, signs**2, rows, costs, power, penalty == "l1")
        assert objective(W[number if k > 2 else 0]) * (1 - 1.01e-4) <= objective.optimum()


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
@given(SEEDS, SHAPES, STYLES, COSTS, BIASES, st.sampled_from([0.0, 1.5]))
def test_regression_is_within_tol_of_its_optimum(loss, seed, shape, style, C, bias, epsilon):
    X, _, y, weights = sample(seed, shape, style)
    Z, (w,) = fitted(LinearSVR, X, y, weights, bias, C=C, loss=loss, epsilon=epsilon)
    needs = np.append(y, -y) - epsilon
    owners = np.tile(np.arange(len(y)), 2)
    objective = Objective(np.vstack([Z, -Z]), needs, owners, C * weights, 1 + ("squared" in loss))
    assert objective(w) * (1 - 1.01e-4) <= objective.optimum()


@given(SEEDS, st.sampled_from([(12, 1), (60, 5), (25, 90)]), STYLES, COSTS, BIASES)
def test_crammer_singer_is_within_tol_of_its_optimum(seed, shape, style, C, bias):
    X, codes, _, weights = sample(seed, shape, style, 4)
    parameters = {"multi_class": "crammer_singer", "class_weight": {1: 3.0}}
    Z, W = fitted(LinearSVC, X, codes, weights, bias, C=C, **parameters)
    rows, rivals = np.nonzero(codes[:, None] != np.arange(4))
    sides = np.eye(4)[codes[rows]] - np.eye(4)[rivals]
    A = (sides[:, :, None] * Z[rows, None]).reshape(len(rows), -1)
    objective = Objective(A, np.ones(len(rows)), rows, C * weights * np.where(codes == 1, 3, 1), 1)
    assert objective(W.ravel()) * (1 - 1.01e-4) <= objective.optimum()


@pytest.mark.parametrize("seed", range(20))
def test_float32_rounding_cannot_hide_the_cost_of_a_hard_margin(seed):
    """Three rows are solved to the last bit of float32, which times this C is far above tol."""
    X = np.random.default_rng(seed).normal(size=(3, 3000))
    Z, W = fitted(LinearSVC, X, np.arange(3), None, 0.0, C=1e3, loss="hinge")
    for w, signs in zip(W, 2 * np.eye(3) - 1, strict=True):
        optimum = signs @ np.linalg.solve(X @ X.T, signs) / 2  # every row lies on its margin
        objective = Objective(signs[:, None] * Z, np.ones(3), np.arange(3), np.full(3, 1e3), 1)
        assert objective(w) * (1 - 1.01e-4) <= optimum
