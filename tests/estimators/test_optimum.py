"""Every formulation reaches the optimum of its dual, judged in float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import assert_optimal, duals, expansion, gram, solve
from samples import CLASSIFIERS, CONVEX_KERNELS, ESTIMATORS, KERNELS, make, outputs, sample
from scipy import sparse

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning", "error::sklearn.exceptions.ConvergenceWarning"
)


def check(name, X, y, weight=None, **params):
    """Fit, then judge the multipliers and the outputs computed from them."""
    if name in CLASSIFIERS:
        params["decision_function_shape"] = "ovo"
    model = make(name, **{"gamma": 1 / X.shape[1], **params}).fit(X, y, sample_weight=weight)
    assert_optimal(model, X, y, weight)
    expected = expansion(model, X, y, X[:200])
    assert_allclose(outputs(model, X[:200]), expected, rtol=1e-6, atol=model.tol)
    return model


@pytest.mark.parametrize("kernel", [*CONVEX_KERNELS, "precomputed"])
@pytest.mark.parametrize("name", ESTIMATORS)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 2**16),
    rows=st.integers(12, 50),
    columns=st.integers(1, 20),
    classes=st.integers(2, 3),
    C=st.sampled_from([0.03, 1.0, 30.0]),
    nu=st.sampled_from([0.35, 0.5, 0.65]),
    width=st.sampled_from([0.3, 1.0, 3.0]),
    degree=st.integers(1, 4),
    weighted=st.booleans(),
)
def test_matches_a_qp_solver(
    name, kernel, seed, rows, columns, classes, C, nu, width, degree, weighted
):
    X, y = sample(name, rows, max(columns, classes), classes=classes, seed=seed)
    weight = np.random.default_rng(seed).uniform(0.7, 1.3, rows) if weighted else None
    gamma = 1 / (width * X.shape[1] * 3)
    if kernel == "precomputed":
        X = gram(X, X, gamma=gamma)
    params = {"gamma": gamma, "degree": degree, "coef0": 1.0, "C": C, "nu": nu, "tol": 1e-6}
    model = check(name, X, y, weight, kernel=kernel, **params)
    for dual in duals(model, X, y, weight):
        best = solve(dual)
        assert dual.objective(dual.alpha) == pytest.approx(dual.objective(best), 1e-6, 1e-6)
        assert_allclose(dual.scores(dual.alpha), dual.scores(best), rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("gamma", [1e-6, 1e-3, 1.0, 1e4])
@pytest.mark.parametrize("C", [1e-3, 1.0, 1e3, 1e6])
@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR"])
def test_any_c_and_gamma(name, C, gamma):
    check(name, *sample(name, 150), C=C, gamma=gamma)


@pytest.mark.parametrize("gamma", [1e-4, 1.0, 1e4])
@pytest.mark.parametrize("nu", [0.3, 0.999])
@pytest.mark.parametrize("name", ["NuSVC", "NuSVR", "OneClassSVM"])
def test_any_nu_and_gamma(name, nu, gamma):
    check(name, *sample(name, 150), nu=nu, gamma=gamma)


@pytest.mark.parametrize("C", [1e-3, 1e3, 1e6])
@pytest.mark.parametrize("kernel", ["linear", "poly"])
@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR"])
def test_any_c_with_other_kernels(name, kernel, C):
    check(name, *sample(name, 150), kernel=kernel, C=C, coef0=1.0, degree=2)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_sigmoid_ends_at_a_stationary_point(name):
    X, y = sample(name, 150)
    assert np.linalg.eigvalsh(gram(X, X, "sigmoid", 0.1, coef0=-1.0))[0] < -1
    check(name, X, y, kernel="sigmoid", gamma=0.1, coef0=-1.0)


def offset(X, rng):
    return X + 1e7 * rng.normal(size=X.shape[1])


def far_outliers(X, rng):
    X[:3] *= [[1e3], [1e6], [1e9]]
    return X


def distant_clusters(X, rng):
    return X + 1e4 * rng.integers(3, size=(len(X), 1))


def heavy_duplicates(X, rng):
    return np.round(X / 2)


def one_hot(X, rng):
    levels = [np.eye(25)[rng.zipf(1.5, len(X)) % 25] for _ in range(3)]
    return np.hstack([X, *[(part - part.mean(0)) / (part.std(0) + 1e-9) for part in levels]])


def wide(X, rng):
    return X @ rng.normal(size=(X.shape[1], 300)) / 2 + rng.normal(size=(len(X), 300))


@pytest.mark.parametrize("rows", [120, 2100])
@pytest.mark.parametrize(
    "distort", [offset, far_outliers, distant_clusters, heavy_duplicates, one_hot, wide]
)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_awkward_rows(name, distort, rows):
    X, y = sample(name, rows)
    check(name, distort(X, np.random.default_rng(0)), y, C=10.0)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *[
            (name, {"kernel": kernel, "coef0": 1.0})
            for name in ESTIMATORS
            for kernel in KERNELS[:2]
        ],
        *[(name, {"tol": 1e-7}) for name in ESTIMATORS],
        ("SVC", {"C": 1e4, "gamma": 1e-3}),
        ("SVC", {"C": 1e6, "gamma": 1e-5}),
        ("SVC", {"C": 1e3}),
        ("SVC", {"gamma": 100.0}),
        ("SVC", {"shrinking": False}),
        ("SVC", {"class_weight": {0: 1e-2, 1: 1e2}}),
        ("SVC", {"kernel": "sigmoid", "gamma": 0.05, "coef0": -1.0}),
        ("SVR", {"C": 1e4, "gamma": 1e-3}),
        ("SVR", {"epsilon": 0.0}),
        ("OneClassSVM", {"nu": 0.01}),
    ],
    ids=str,
)
def test_thousands_of_rows(name, params):
    check(name, *sample(name, 2500, 6), **params)


@pytest.mark.parametrize("columns", [8, 150])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_many_classes_with_weights(name, columns):
    X, y = sample(name, 2000, columns, classes=5)
    check(name, X, y, np.random.default_rng(0).uniform(0.0, 3.0, len(y)), C=10.0, cache_size=1)


@pytest.mark.parametrize("kernel", CONVEX_KERNELS)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_wide_sparse_rows(name, kernel):
    X, y = sample(name, 600, 10)
    noise = sparse.random(600, 900, density=0.01, random_state=0)
    check(name, sparse.hstack([X, noise], "csr"), y, kernel=kernel, gamma=0.05, coef0=1.0)


@pytest.mark.parametrize("scale", [1e-3, 1e5])
@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
def test_targets_in_any_unit(name, scale):
    X, y = sample(name, 1500)
    check(name, X, scale * (y + 20), C=scale)
