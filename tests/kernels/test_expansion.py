from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import gram
from scipy import sparse

from svmith.kernels import Kernel, KernelExpansion, kernel_matrix
from svmith.kernels.kernel import KERNEL_NAMES

COMPUTED = [name for name in KERNEL_NAMES if name != "precomputed"]
CURVED = [name for name in COMPUTED if name != "linear"]


def reference(kernel, A, B):
    return gram(A, B, *kernel)


def table(rng, rows, columns, density):
    X = rng.normal(size=(rows, columns))
    X[:, 2:] *= rng.random((rows, columns))[:, 2:] < density
    return X


@seed(0)
@settings(max_examples=120, deadline=None)
@given(
    name=st.sampled_from(COMPUTED),
    shape=st.tuples(st.integers(1, 150), st.integers(1, 150), st.integers(1, 70)),
    density=st.sampled_from([0.05, 1.0]),
    shift=st.sampled_from([0.0, 0.3]),
)
def test_matrix_matches_its_definition(name, shape, density, shift):
    rng = np.random.default_rng(shape)
    A, B = (table(rng, rows, shape[2], density) + shift for rows in shape[:2])
    kernel = Kernel(name, 1 / shape[2], 3, 0.5)
    expected = reference(kernel, A, B)
    got = kernel_matrix(kernel, A, B)
    assert_allclose(got, expected, rtol=1e-12, atol=1e-13)
    assert_allclose(kernel_matrix(kernel, A, B, np.float32), expected, rtol=2e-5, atol=2e-5)
    assert_array_equal(kernel_matrix(kernel, sparse.csr_array(A), sparse.csr_array(B)), got)


@pytest.mark.parametrize("density", [0.05, 1.0])
@pytest.mark.parametrize("distance", [1e3, 1e9])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "matern"])
def test_distances_are_right_among_far_outliers(name, density, distance):
    X = table(np.random.default_rng(0), 100, 60, density)
    X[:6, 7] += distance
    X[6:9, 7] -= distance
    kernel = Kernel(name, 0.05)
    assert_allclose(kernel_matrix(kernel, X, X), reference(kernel, X, X), atol=1e-7)


@pytest.mark.parametrize("name", COMPUTED)
@pytest.mark.parametrize("weight", [1.0, 1e5])
@pytest.mark.parametrize("distinct", [1000, 5])
def test_sums_keep_their_accuracy_in_any_batch(name, weight, distinct):
    rng = np.random.default_rng(1)
    centers = rng.normal(size=(distinct, 6))[np.arange(1000) % distinct]
    X, weights = rng.normal(size=(300, 6)), weight * rng.random((1000, 3))
    X[0] *= 100
    kernel = Kernel(name, 0.1, 2, 1.0)
    expansion = KernelExpansion(kernel, centers, weights, np.arange(3.0))
    values = expansion.values(X, accuracy=1e-3)
    expected = reference(kernel, X, centers) @ weights + np.arange(3)
    assert_allclose(values, expected, atol=1e-3, rtol=1e-12)
    assert_allclose(expansion.values(X[5:6]), values[5:6], rtol=1e-13)


@seed(0)
@settings(max_examples=80, deadline=None)
@given(
    name=st.sampled_from(CURVED),
    n_centers=st.sampled_from([1, 33, 64, 250]),
    n_dense=st.sampled_from([2, 20, 64, 130, 1100]),
    n_sparse=st.sampled_from([0, 60]),
    container=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_a_few_rows_get_the_bits_that_they_get_in_a_batch(
    name, n_centers, n_dense, n_sparse, container
):
    rng = np.random.default_rng(n_dense)
    rows = rng.normal(size=(n_centers + 70, n_dense + n_sparse))
    rows[:, n_dense:] *= rng.random((len(rows), n_sparse)) < 0.05
    X, centers, weights = rows[:70], rows[70:], rng.normal(size=(n_centers, 2))
    kernel = Kernel(name, 1 / n_dense, 2, 0.5)
    expansion = KernelExpansion(kernel, centers, weights, np.ones(2))
    values = expansion.values(container(X))
    assert_allclose(values, reference(kernel, X, centers) @ weights + 1, atol=1e-3)
    for span in [slice(0, 1), slice(1, 2), slice(2, 5), slice(5, 8), slice(8, 24), slice(30, 31)]:
        assert_array_equal(expansion.values(container(X[span])), values[span])


@pytest.mark.parametrize("name", ["rbf", "laplacian", "matern"])
def test_a_long_sum_of_one_sign_keeps_its_accuracy(name):
    X = np.random.default_rng(0).normal(size=(20_000, 40))
    kernel, weights = Kernel(name, 0.005), np.ones((len(X), 1))
    values = KernelExpansion(kernel, X, weights, np.zeros(1)).values(X[:100], accuracy=5e-4)
    assert_allclose(values, reference(kernel, X[:100], X) @ weights, atol=5e-4, rtol=0)


def test_threads_can_share_a_model_for_single_rows():
    rng = np.random.default_rng(0)
    X, centers = rng.normal(size=(2, 400, 30))
    expansion = KernelExpansion(Kernel("rbf", 0.03), centers, centers[:, :1], np.zeros(1))
    with ThreadPoolExecutor(4) as pool:
        singles = list(pool.map(lambda row: expansion.values(row[None]), X))
    assert_array_equal(np.concatenate(singles), expansion.values(X))
