import pickle

import clarabel
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import PolynomialFeatures

from svmith import null_solution
from svmith.analysis.null import program as null_program
from svmith.analysis.null.split import null_verdict
from svmith.kernels import Kernel

X3, Y3 = np.array([[1.0], [0.0], [4.0]]), np.array([1, -1, -1])


def best_objective(X, signs, penalties):
    """The primal optimum, from a general QP solver."""
    n, d = X.shape
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
    margins = signs[:, None] * np.c_[X, np.ones(n)]
    return (
        clarabel.DefaultSolver(
            sparse.csc_matrix(np.diag(np.r_[np.ones(d), np.zeros(n + 1)])),
            np.r_[np.zeros(d + 1), penalties],
            sparse.csc_matrix(-np.block([[margins, np.eye(n)], [0 * margins, np.eye(n)]])),
            -np.r_[np.ones(n), np.zeros(n)],
            [clarabel.NonnegativeConeT(2 * n)],
            settings,
        )
        .solve()
        .obj_val
    )


def verify(result, X, signs, penalties, gram=None):
    """Check the certificate against the textbook objectives."""
    null_objective = 2 * min(penalties[signs > 0].sum(), penalties[signs < 0].sum())
    alpha, w, b, _ = result.certificate
    if result.is_null:
        assert (alpha >= 0).all()
        assert (alpha <= penalties).all()
        assert_allclose((alpha * signs) @ np.c_[X, np.ones(len(X))], 0, atol=1e-8 * null_objective)
        assert alpha.sum() == pytest.approx(null_objective, rel=2e-7)
        return
    scores, norm = (X @ w, w @ w) if gram is None else (gram @ w, w @ gram @ w)
    loss = 1 - signs * (scores + b)
    assert norm / 2 + penalties[loss > 0] @ loss[loss > 0] < null_objective


def random_problem(seed):
    """Continuous or gridded rows, some with collinear columns, some with row weights."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(4, 30), rng.integers(1, 4)
    X = rng.normal(size=(n, d)) if seed % 2 else rng.integers(0, 3, (n, d)) * 0.7
    if seed % 5 == 0:
        X = np.c_[X, X.sum(axis=1), np.full(n, 0.1)]
    signs = np.where(rng.permutation(n) < rng.integers(1, n // 2 + 1), 1, -1)
    return X, signs * rng.choice([-1, 1]), np.exp(rng.normal(size=n) * (seed % 3 == 0))


def test_worked_example():
    result = null_solution(X3, Y3)
    assert result.is_null
    assert result.ratio == pytest.approx(4 / 3)
    assert_allclose(result.certificate.alpha, [1, 3 / 4, 1 / 4])
    assert result.certificate.b == -1
    assert result.interval == pytest.approx((4 / 3, np.inf))
    assert result.factors == (1, 2)
    assert (result.light, result.heavy, result.corollary) == (1, -1, "Theorem 3")
    assert null_solution(X3, Y3, {1: 1.5}).ratio == pytest.approx(8 / 9)
    assert null_solution(X3, Y3, "balanced").ratio == pytest.approx(2 / 3)
    assert null_solution(X3, Y3, kernel="rbf").ratio == 0


def test_no_factor_helps_when_the_centroids_coincide():
    result = null_solution([[2], [0], [4]], Y3, {1: 2})
    assert (result.is_null, result.factors) == (True, None)
    assert result.corollary == "Corollaries 2 and 4"
    assert result.ratio == pytest.approx(1)
    assert result.interval == pytest.approx((1, 1))


def test_centroid_outside_the_hull():
    result = null_solution([[5], [0], [4]], Y3)
    assert (result.is_null, result.corollary) == (False, "Corollaries 1 and 3")
    assert result.ratio == pytest.approx(0, abs=1e-12)


def test_verdicts_agree_with_a_qp_solver():
    null = 0
    for seed in range(1000):
        X, signs, weights = random_problem(seed)
        result = null_solution(sparse.csr_matrix(X) if seed % 7 == 0 else X, signs, None, weights)
        verify(result, X, signs, weights)
        gain = 1 - best_objective(X, signs, weights) / (2 * min(result.totals))
        assert result.is_null == (gain < 1e-9), seed
        null += result.is_null
    assert 200 < null < 800


def test_verdicts_change_at_the_ends_of_the_interval():
    tested = 0
    for seed in range(90):
        X, signs, weights = random_problem(seed)
        low, high = null_solution(X, signs, None, weights).interval
        for end, inward in ((low, 1), (high, -1)):
            if not 1e-6 < end < 1e6 or high < 1.01 * low:
                continue
            for shift in (-1e-3, 0, 1e-6, 1e-3):
                penalties = weights * np.where(signs > 0, end * (1 + inward * shift), 1)
                result = null_solution(X, signs, None, penalties)
                assert result.is_null == (shift <= 0), (seed, shift)
                if shift != 1e-6:  # whose gain, near 1e-12, is below a QP solver's precision
                    verify(result, X, signs, penalties)
                    gain = 1 - best_objective(X, signs, penalties) / (2 * min(result.totals))
                    assert result.is_null == (gain < 1e-10), (seed, shift)
                tested += 1
    assert tested > 300


def test_simplex_takes_over_when_newton_runs_out(monkeypatch):
    problems = [random_problem(seed) for seed in range(20)]
    ratios = [null_solution(X, signs, None, weights).ratio for X, signs, weights in problems]
    monkeypatch.setattr(null_program, "MAX_STEPS", 0)
    for (X, signs, weights), ratio in zip(problems, ratios, strict=True):
        result = null_solution(X, signs, None, weights)
        verify(result, X, signs, weights)
        assert result.ratio == pytest.approx(ratio, abs=1e-7)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_ratio_ignores_units_and_offsets(container):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), np.arange(200) < 30
    moved = X @ rng.normal(size=(3, 3)) * [1e-8, 1, 1e8] + [0, 1.7e9, 0]
    ratio = null_solution(X, y).ratio
    assert null_solution(container(moved), y).ratio == pytest.approx(ratio, rel=1e-5)


@pytest.mark.parametrize("share", [0.05, 0.45])
def test_wide_sparse_rows(share):
    X = sparse.random_array((4000, 450), density=0.03, rng=0, format="csr")
    signs = np.where(np.random.default_rng(0).random(4000) < share, 1, -1)
    result = null_solution(X, signs)
    assert result.is_null == (share < 0.1)
    verify(result, X.toarray(), signs, np.ones(4000))


def test_infinite_penalties():
    verdicts = set()
    for seed in range(80):
        X, signs, weights = random_problem(seed)
        hard = (signs < 0) & ((np.arange(len(X)) % 2 == 0) | (seed % 4 < 2))
        result = null_solution(X, signs, None, np.where(hard, np.inf, weights))
        verify(result, X, signs, np.where(hard, np.inf, weights))
        assert result.is_null == (result.ratio >= 1 - 1e-7)
        assert result.is_null == null_solution(X, signs, None, np.where(hard, 1e4, weights)).is_null
        verdicts.add(result.is_null)
    assert verdicts == {True, False}
    result = null_solution(X3, Y3, {-1: np.inf})
    assert (result.ratio, result.corollary, result.factors) == (np.inf, "Corollary 5", None)
    assert not null_solution(X3, Y3, C=np.inf).is_null


@pytest.mark.parametrize("form", ["poly", "precomputed", "function"])
@pytest.mark.parametrize("spread", [1.0, 3.0])
def test_polynomial_kernel_equals_its_monomials(form, spread):
    X, signs = np.random.default_rng(1).normal(size=(120, 2)), np.where(np.arange(120) < 15, 1, -1)
    X[:15] *= spread

    def gram(A, B):
        return pairwise_kernels(A, B, "poly", gamma=0.5, degree=2, coef0=1)

    rows, kernel = (gram(X, X) if form == "precomputed" else X), {"function": gram}.get(form, form)
    result = null_solution(rows, signs, kernel=kernel, gamma=0.5, degree=2, coef0=1)
    monomials = PolynomialFeatures(2).fit_transform(X)
    assert result.is_null == (spread == 1)
    assert result.ratio == pytest.approx(null_solution(monomials, signs).ratio, abs=1e-6)
    verify(result, monomials, signs, np.ones(120), gram(X, X))


def test_rbf_is_null_only_when_every_light_row_is_duplicated():
    X, y = np.array([[0.0], [1], [-0.0], [0], [1], [1], [1], [2]]), np.r_[1, 1, [-1] * 6]
    result = null_solution(X, y, kernel="rbf")
    assert result.ratio == 2
    verify(result, pairwise_kernels(X, metric="rbf"), y, np.ones(8))
    result = null_solution(X, y, {1: 2.5}, kernel="rbf")
    assert (result.is_null, result.certificate.row) == (False, 0)


def test_each_split_matches_its_own_test():
    rng = np.random.default_rng(2)
    y = np.repeat(list("abcd"), [120, 12, 40, 30])
    X = rng.normal(size=(len(y), 2)) + 4 * (y == "c")[:, None]
    pairs = null_solution(X, y)
    for pair in pairs:
        rows = np.isin(y, pair.classes)
        signs = np.where(y == pair.classes[1], 1, -1)
        best = best_objective(X[rows], signs[rows], np.ones(rows.sum()))
        assert pair.is_null == (best > 2 * min(pair.totals) - 1e-8)
    assert [pair.classes for pair in pairs if pair.is_null][:1] == [("a", "b")]
    for split in null_solution(X, y, splits="ovr"):
        assert split.ratio == pytest.approx(null_solution(X, y == split.classes[1]).ratio)
    assert not any(split.is_null for split in null_solution(*load_iris(return_X_y=True)))


def test_weights_equal_repeated_and_absent_rows():
    X, signs = np.random.default_rng(3).normal(size=(60, 2)), np.arange(60) < 12
    counts = np.arange(len(X)) % 3
    repeated = null_solution(np.repeat(X, counts, axis=0), np.repeat(signs, counts))
    assert null_solution(X, signs, None, counts).ratio == pytest.approx(repeated.ratio)


def test_result_outlives_its_input():
    X = X3.copy()
    result = null_solution(X, Y3)
    X[:] = 0
    assert result.ratio == pytest.approx(4 / 3)
    assert pickle.loads(pickle.dumps(result)).interval[0] == pytest.approx(4 / 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [1, 1, 1]}, "one class"),
        ({"splits": "all"}, "splits"),
        ({"class_weight": {7: 2}}, "classes are"),
        ({"class_weight": {1: -1}}, "0 or more"),
        ({"sample_weight": [0, 1, 1]}, "Fewer than two"),
        ({"sample_weight": [1, 1]}, "3 rows"),
        ({"kernel": "cubic"}, "kernel must"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": "sigmoid", "gamma": 1.0, "coef0": -1.0}, "positive semidefinite"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        null_solution(**{"X": X3, "y": Y3, **arguments})


class Countdown:
    """A deadline that expires after it has been asked a number of times."""

    def __init__(self, looks):
        self.looks = looks

    @property
    def expired(self):
        self.looks -= 1
        return self.looks < 0

    @property
    def remaining(self):
        return 0.0 if self.expired else 100.0


@pytest.mark.parametrize("route", ["newton", "conjugate gradients", "simplex", "cholesky"])
def test_every_route_stops_at_the_deadline_and_can_go_on(monkeypatch, route):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    if route == "conjugate gradients":
        X = sparse.hstack([sparse.csr_array(X), sparse.csr_array((3000, 1600))], "csr")
    if route == "simplex":
        monkeypatch.setattr(null_program, "MAX_STEPS", 0)
    kernel = Kernel("poly", degree=2) if route == "cholesky" else Kernel("linear")
    test = null_verdict(kernel, X, np.where(np.arange(3000) < 300, 1, -1), np.ones(3000))
    assert test.verdict(deadline=Countdown(2 if route == "newton" else 3)) is None
    assert test.verdict(deadline=Countdown(10**6)) is True


def test_the_search_for_class_weights_stops_at_the_deadline():
    X = np.random.default_rng(0).normal(size=(20, 2))[np.r_[0:20, 0:20, 0:5]]
    test = null_verdict(Kernel("rbf"), X, np.where(np.arange(45) < 40, -1, 1), np.ones(45))
    assert test.is_null
    for looks in range(3):
        with pytest.raises(TimeoutError):
            test.find_factors(Countdown(looks))
    assert test.find_factors(Countdown(10**6)) == test.factors is not None
