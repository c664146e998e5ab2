import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from svmith import MeanAbsScaler
from svmith.preprocessing.scaling import SCALINGS, fit_scaling

ROWS = arrays(float, (8, 3), elements=st.sampled_from([0.0, 0.0, 0.1, -2.5, 70.0]))


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("symmetric", [-1, -7 / 9, -5 / 9, 1, -5 / 3]),
        ("meanabs", [-1, -2 / 3, -1 / 3, 2, -2]),
        ("unit", [0, 1 / 9, 2 / 9, 1, -1 / 3]),
    ],
)
def test_the_worked_example_and_a_constant_column(method, expected):
    X = np.array([[0, 1, 2, 9, -3], [0.1, 0.1, 0.1, 0.1, 5]]).T
    assert_allclose(fit_scaling(X[:4], method).apply(X).T, [expected, [0] * 5])


@pytest.mark.parametrize(
    ("method", "oracle"), [("standard", StandardScaler()), ("symmetric", MinMaxScaler((-1, 1)))]
)
def test_agrees_with_scikit_learn_in_any_unit(method, oracle):
    X = np.random.default_rng(0).normal(1000, 3, (50, 4))
    for unit in (1, 1e-200, 1e200):
        scaled = fit_scaling(X * unit, method).apply(X * unit)
        assert_allclose(scaled, oracle.fit_transform(X), atol=1e-9)


@pytest.mark.parametrize("method", SCALINGS)
@given(X=ROWS, weights=arrays(int, 8, elements=st.integers(0, 3)).filter(np.any))
def test_weights_are_copies_and_sparse_rows_keep_their_distances(method, X, weights):
    expected = fit_scaling(X.repeat(weights, axis=0), method).apply(X)
    assert_allclose(fit_scaling(X, method, weights).apply(X), expected, atol=1e-9)
    scaled = fit_scaling(sparse.csr_matrix(X), method, weights).apply(sparse.csr_matrix(X))
    assert_allclose(pdist(scaled.toarray()), pdist(expected), atol=1e-8)


def test_the_scaler_is_an_estimator():
    check_estimator(MeanAbsScaler(), on_skip=None)
    scaler = MeanAbsScaler().fit([[0], [1], [2], [9]])
    assert_allclose([scaler.mean_, scaler.scale_], [[3], [3]])
    assert_allclose(scaler.inverse_transform(scaler.transform([[-3]])), [[-3]])
