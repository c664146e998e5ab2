"""Fits that would never end, and floating point that would give wrong answers silently."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_optimal, dense, duals, gram, kkt_violation
from samples import CLASSIFIERS, CONVEX_KERNELS, ESTIMATORS, KERNELS, make, outputs, sample
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

each_estimator = pytest.mark.parametrize("name", ESTIMATORS)
each_container = pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
NAMES_OVERFLOW = r"(?i)overflow|large|scal"


def assert_optimal_or_warns(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    assert np.isfinite(outputs(model, X)).all()
    if not any(issubclass(item.category, ConvergenceWarning) for item in caught):
        for dual in duals(model, X, y):
            rounding = 1e-15 * np.abs(dual.K).max() * dual.alpha.sum()  # the judge's own
            assert kkt_violation(dual) <= model.tol + rounding


@each_container
@each_estimator
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_linear_kernel_in_raw_units(name, container):
    X, y = sample(name, 250, 3)
    X = container(X * [0.05, 30.0, 5e3] + [1.0, 200.0, 2e4])
    model = make(name, kernel="linear").fit(X, y)
    assert_optimal(model, X, y)
    from_w = X @ dense(model.coef_)[0] + model.intercept_
    assert_allclose(outputs(model, X), from_w, atol=1e-6 * np.abs(model.intercept_[0]))


@each_container
@each_estimator
def test_polynomial_kernel_in_raw_units_ends(name, container):
    X, y = sample(name, 100, 2)
    model = make(name, kernel="poly", gamma=1.0, coef0=1.0)
    assert_optimal_or_warns(model, container(X * [20.0, 300.0] + [70.0, 900.0]), y)


@pytest.mark.parametrize("C", [1e10, np.inf])
@pytest.mark.parametrize("kernel", CONVEX_KERNELS)
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_huge_c_gives_the_hard_margin(kernel, C):
    X, y = sample("SVC", 70)
    X[:, 2] += 8 * y
    assert_optimal(make("SVC", kernel=kernel, gamma=0.1, coef0=1.0, C=C).fit(X, y), X, y)


@pytest.mark.parametrize("C", [1e10, np.inf])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_huge_c_ends_on_rows_that_no_model_fits(name, kernel, C):
    X, y = sample(name, 60, 2)
    X, y = np.r_[X, X[:5]], np.r_[y, 1 - y[:5]]
    try:
        assert_optimal_or_warns(make(name, kernel=kernel, gamma=0.1, C=C), X, y)
    except ValueError as error:  # without a bound on C there is no optimum to return
        if np.isfinite(C) or "C" not in str(error):
            raise


@each_estimator
def test_a_tol_below_rounding_error_ends(name):
    assert_optimal_or_warns(make(name, gamma=0.3, tol=1e-30), *sample(name, 300))


@pytest.mark.parametrize("kernel", CONVEX_KERNELS)
def test_nu_too_small_for_any_margin_is_reported(kernel):
    X, y = sample("NuSVC", 60)
    model = make("NuSVC", kernel=kernel, nu=0.2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises((ValueError, UserWarning), match="nu"):
            model.fit(np.r_[X, X], np.r_[y, 1 - y])


def test_infeasible_nu_is_refused():
    X, _ = sample("NuSVC", 60)
    with pytest.raises(ValueError, match=r"nu=0\.5"):
        make("NuSVC", nu=0.5).fit(X, np.arange(60) < 6)


@each_container
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_model_that_predicts_one_class_warns(kernel, container):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = np.arange(200) % 10 == 0
    params = {"kernel": kernel, "gamma": 0.05, "coef0": 0.5}
    with pytest.warns(UserWarning, match=r"null|constant|(one|single|same) class"):
        make("SVC", **params).fit(container(X), y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        make("SVC", **params).fit(container(X + 3.0 * y[:, None]), y)


@pytest.mark.parametrize("kernel", CONVEX_KERNELS)
@each_estimator
def test_duplicates_with_conflicting_targets(name, kernel):
    X, y = sample(name, 70)
    X, y = np.r_[X, X[:15], X[:8]], np.r_[y, 1 - y[:15], y[:8]]
    model = make(name, kernel=kernel, gamma=0.3, C=50.0, nu=0.7, tol=1e-5)
    assert_optimal(model.fit(X, y), X, y)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR", "OneClassSVM"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_identical_rows(name, kernel):
    X, y = np.full((30, 3), 2.0), sample(name, 30)[1]
    assert_optimal(make(name, kernel=kernel, gamma=0.1).fit(X, y), X, y)
    assert np.isfinite(outputs(make(name, kernel=kernel).fit(X, y), X)).all()


@pytest.mark.parametrize(
    ("container", "shift"),
    [(np.asarray, 2.0**31), (sparse.csr_matrix, 2.0**31), (np.float32, 2.0**14)],
)
@each_estimator
def test_rbf_ignores_a_large_offset(name, container, shift):
    X, y = sample(name, 120, 30, zeros=0.9)
    X = np.round(X * 64) / 64  # stays exact after the shift
    shifted = container(X + shift * np.eye(30)[3])
    model = make(name, gamma=0.1, tol=1e-6)
    expected = outputs(model.fit(X[:90], y[:90]), X)
    assert_allclose(outputs(model.fit(shifted[:90], y[:90]), shifted), expected, atol=1e-4)


@each_container
@pytest.mark.parametrize("kernel", ["linear", "poly"])
@each_estimator
def test_a_kernel_that_overflows_in_fit_is_refused(name, kernel, container):
    X, y = sample(name, 40)
    with pytest.raises(ValueError, match=NAMES_OVERFLOW):
        make(name, kernel=kernel, gamma=1.0).fit(container(X * 1e170), y)


@each_container
@each_estimator
def test_a_kernel_that_overflows_in_predict_is_refused(name, container):
    X, y = sample(name, 40)
    model = make(name, kernel="poly").fit(X, y)
    with pytest.raises(ValueError, match=NAMES_OVERFLOW):
        model.predict(container(X * 1e130))


@each_container
@pytest.mark.parametrize("far", [1e20, 1e100])
@each_estimator
def test_rbf_gives_the_intercept_far_from_the_data(name, far, container):
    X, y = sample(name, 40)
    model = make(name).fit(X, y)
    assert_allclose(outputs(model, container(X * far)), model.intercept_[0], atol=1e-9)


@each_estimator
def test_a_kernel_function_that_returns_nan_is_refused(name):
    model = make(name, kernel=lambda A, B: np.where(gram(A, B) > 0.5, np.nan, 0.1))
    with pytest.raises(ValueError, match=r"NaN|finite"):
        model.fit(*sample(name, 30))


@each_container
@pytest.mark.parametrize("kernel", KERNELS)
@each_estimator
def test_a_row_does_not_depend_on_its_batch(name, kernel, container):
    X, y = sample(name, 1500, 12, classes=3, zeros=0.5)
    model = make(name, kernel=kernel, gamma=0.03, nu=0.7).fit(container(X[:200]), y[:200])
    whole = outputs(model, container(X))
    for rows in (slice(1), slice(5, 24), slice(517), slice(None, None, -1)):
        assert_allclose(outputs(model, container(X[rows])), whole[rows], rtol=0, atol=1e-6)
    beside = outputs(model, container(np.r_[np.full((1, 12), 1e8), X[:30]]))
    assert_allclose(beside[1:], whole[:30], rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_break_ties_follows_the_decision_function(name):
    X, y = sample(name, 100, 6, classes=6)
    new = np.random.default_rng(0).normal(size=(4000, 6))
    model = make(name, kernel="linear", decision_function_shape="ovo").fit(X, y)
    first, second = np.triu_indices(6, 1)
    votes = np.eye(6)[np.where(model.decision_function(new) > 0, first, second)].sum(axis=1)
    assert_array_equal(model.predict(new), votes.argmax(axis=1))
    model.set_params(decision_function_shape="ovr", break_ties=True)
    chosen = model.predict(new)
    assert (chosen != votes.argmax(axis=1)).any()
    assert_array_equal(chosen, model.decision_function(new).argmax(axis=1))
    assert_array_equal(votes[np.arange(len(new)), chosen], votes.max(axis=1))
