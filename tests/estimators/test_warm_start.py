"""A warm start reaches the optimum that a cold fit does, whatever has changed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_optimal, gram
from samples import ESTIMATORS, make, outputs, sample
from scipy import sparse
from sklearn.base import clone

import svmith

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
each_estimator = pytest.mark.parametrize("name", ESTIMATORS)


def warm(name, **params):
    model = make(name, **{"gamma": 0.2, "tol": 1e-6, "warm_start": True} | params)
    return model.set_params(decision_function_shape="ovo") if "SVC" in name else model


def refit_and_compare(model, X, y, weight=None):
    """Return the share of a cold fit's steps that the refit took."""
    cold = clone(model).fit(X, y, sample_weight=weight)
    model.fit(X, y, sample_weight=weight)
    if not callable(model.kernel):
        assert_optimal(model, X, y, weight)
    assert_allclose(outputs(model, X), outputs(cold, X), atol=1000 * model.tol)
    return np.sum(model.n_iter_) / np.sum(cold.n_iter_)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@each_estimator
def test_any_change_of_data_or_parameters_is_safe(name, kernel):
    X, y = sample(name, 240, classes=3, zeros=0.2)
    weight = np.random.default_rng(0).integers(0, 4, 240).astype(float)
    model = warm(name, kernel=kernel).fit(X[:200], y[:200])
    for rows, target, weights in [
        (X, y, None),
        (X[:99:-1], y[:99:-1], None),
        (X, y, weight),
        (sparse.csr_array(X), y, None),
        (np.tile(X[:60], (3, 1)), np.tile(y[:60], 3), None),
        (X + 0.01, y, None),
        (X, np.r_[y[20::-1], y[21:]], None),
        (X, y + 5, None),
        (X[:, :3], y, None),
        (*sample(name, 30, 3, seed=1), None),
    ]:
        refit_and_compare(model, rows, target, weights)
    for params in [{"C": 20.0}, {"C": 0.05}, {"nu": 0.45}, {"nu": 0.7}, {"kernel": "poly"}]:
        if params.keys() <= model.get_params().keys():
            refit_and_compare(model.set_params(**params), X, y)


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_the_loss_may_change_and_the_margin_may_become_hard(name):
    X, y = sample(name, 80)
    model = warm(name, gamma=3.0, C=0.1).fit(X, y)
    refit_and_compare(model.set_params(C=1e9), X, y)
    cold = clone(model).set_params(C=np.inf).fit(X, y)
    model.set_params(C=0.1).fit(X, y).set_params(C=np.inf).fit(X, y)
    assert_allclose(outputs(model, X), outputs(cold, X), atol=1e-4)
    model.set_params(C=1.0, loss=f"squared_{model.loss}").fit(X, y)
    assert_allclose(outputs(model, X), outputs(clone(model).fit(X, y), X), atol=1e-4)


@each_estimator
def test_a_loaded_model_finds_its_support_vectors_among_shuffled_rows(name, tmp_path):
    X, y = sample(name, 1010)
    svmith.save(warm(name, tol=1e-3).fit(X[:1000], y[:1000]), tmp_path / "m")
    model = svmith.load(tmp_path / "m")
    order = np.random.default_rng(0).permutation(1010)
    assert refit_and_compare(model, X[order], y[order]) < 1
    assert refit_and_compare(model, X, y) < 0.05
    assert refit_and_compare(model.set_params(warm_start=False), X, y) == 1


@pytest.mark.parametrize("kernel", ["precomputed", gram])
@each_estimator
def test_a_kernel_matrix_or_function_starts_from_the_same_row_numbers(name, kernel):
    X, y = sample(name, 120)
    model = warm(name, kernel=kernel)
    for count in (100, 120, 70, 70):
        rows = X[:count] if callable(kernel) else gram(X[:count], X[:count])
        share = refit_and_compare(model, rows, y[:count])
    assert share < 0.05


def test_probabilities_and_balanced_weights_follow_the_new_rows():
    X, y = sample("SVC", 400, classes=3)
    model = warm("SVC", probability=True, class_weight="balanced", gamma="scale")
    model.fit(X[:300], y[:300]).fit(X, y)
    assert_allclose(model.predict_proba(X), clone(model).fit(X, y).predict_proba(X), atol=1e-2)
