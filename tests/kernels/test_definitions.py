"""What each kernel's definition claims, checked against other libraries and plain arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import gram
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import pairwise_kernels

from svmith.kernels import Kernel, KernelExpansion, estimate_cost, kernel_gradient, kernel_matrix
from svmith.kernels.family import KernelFamily
from svmith.kernels.gamma import resolve_kernel
from svmith.kernels.kernel import KERNEL_NAMES
from svmith.kernels.log_sums import faint_sums
from svmith.kernels.matrix import KernelAgainst
from svmith.kernels.source import KernelSource

COMPUTED = [name for name in KERNEL_NAMES if name != "precomputed"]
OF_DISTANCE = [name for name in COMPUTED if Kernel(name).is_shift_invariant]


def table(kind, n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    if kind == "positive":
        return np.exp(X)
    if kind == "close":  # clusters of almost equal rows
        return X[np.arange(n_rows) % 7] + 1e-4 * X
    if kind in ("one-hot", "standardized"):
        X[:, 1:] = rng.random((n_rows, n_columns - 1)) < 0.1
    return (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9) if kind == "standardized" else X


@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid", "laplacian"])
def test_kernels_equal_those_of_scikit_learn(name):
    X = table("normal", 70, 5)
    expected = pairwise_kernels(X, metric=name, filter_params=True, gamma=0.3, degree=2, coef0=-1)
    assert_allclose(kernel_matrix(Kernel(name, 0.3, 2, -1.0), X, X), expected, atol=1e-12)


def test_matern_is_that_of_smoothness_three_halves():
    X = table("close", 70, 5)
    expected = Matern(length_scale=3**0.5 / 0.4, nu=1.5)(X)
    assert_allclose(kernel_matrix(Kernel("matern", 0.4), X, X), expected, atol=1e-13)


def test_tanimoto_of_sets_is_the_jaccard_index_even_of_empty_ones():
    sets = np.random.default_rng(0).random((90, 200)) < 0.05
    sets[:2] = False
    X = sparse.csr_array(sets.astype(float))
    assert_allclose(kernel_matrix(Kernel("tanimoto"), X, X), 1 - cdist(sets, sets, "jaccard"))


@pytest.mark.parametrize("name", COMPUTED)
def test_the_diagonal_magnitudes_and_definiteness_are_as_claimed(name):
    X = table("normal", 40, 3)
    X[0] = 0
    kernel = Kernel(name, 2.0, 2, 0.5)
    K = gram(X, X, *kernel)
    assert_allclose(kernel.diagonal(X), K.diagonal())
    assert_allclose(kernel.diagonal(sparse.csr_array(X)), K.diagonal())
    magnitudes = KernelSource(kernel, X, shift=False).magnitudes
    assert (abs(K) <= np.outer(magnitudes, magnitudes) * (1 + 1e-12)).all()
    least = np.linalg.eigvalsh(K)[0]
    assert kernel.is_semidefinite == (least > -1e-9)
    assert least > 1e-6 or not kernel.is_strictly_definite
    assert kernel.is_shift_invariant == np.allclose(gram(X + 1, X + 1, *kernel), K)
    for parameter in ("degree", "gamma", "coef0"):
        changed = kernel_matrix(kernel._replace(**{parameter: 3}), X, X)
        assert (parameter in kernel.parameters) != np.allclose(changed, K)


def test_an_unknown_kernel_is_refused():
    with pytest.raises(ValueError, match=r"one of .*'matern'.*not 'gauss'"):
        kernel_matrix(Kernel("gauss"), np.eye(2), np.eye(2))


@settings(max_examples=150)
@given(
    name=st.sampled_from([name for name in COMPUTED if name != "linear"]),
    kind=st.sampled_from(["normal", "positive", "close", "one-hot", "standardized"]),
    n_columns=st.sampled_from([2, 9, 70, 300]),
    narrowing=st.sampled_from([0.01, 1.0, 30.0]),
)
def test_float32_sums_stay_within_the_error_bound(name, kind, n_columns, narrowing):
    X = table(kind, 400, n_columns)
    kernel = resolve_kernel(name, "scale", 3, 0.5, X)
    kernel = kernel._replace(gamma=kernel.gamma * narrowing)
    source = KernelSource(kernel, X)
    errors = KernelAgainst(kernel, X, np.float32)(X) - gram(X, X, *kernel)
    weights = np.random.default_rng(1).normal(size=400)
    assert (abs(errors @ weights) <= source.units * np.linalg.norm(weights * source.sizes)).all()


@pytest.mark.parametrize("name", OF_DISTANCE)
def test_a_float32_matrix_is_accurate_far_from_the_center(name):
    X = table("close", 100, 30)
    kernel = Kernel(name, 20.0)
    assert_allclose(kernel_matrix(kernel, X, X, np.float32), gram(X, X, *kernel), atol=1e-4)


@pytest.mark.parametrize("size", [1e-30, 1e25])
def test_tanimoto_is_right_beyond_the_range_of_float32(size):
    X = size * table("positive", 300, 4)
    weights = np.full((300, 1), 0.01)
    found = KernelExpansion(Kernel("tanimoto"), X, weights, np.zeros(1)).values(X)
    assert_allclose(found, gram(X, X, "tanimoto") @ weights, atol=1e-3)


@pytest.mark.parametrize("name", [*OF_DISTANCE, "tanimoto"])
def test_sparse_rows_of_a_million_columns_are_never_made_dense(name):
    rng = np.random.default_rng(0)
    narrow = sparse.csr_array(rng.normal(size=(300, 50)) * (rng.random((300, 50)) < 0.1))
    X = sparse.csr_array((narrow.data, narrow.indices * 20_000, narrow.indptr), (300, 10**6))
    kernel = Kernel(name, 0.2)
    assert KernelSource(kernel, X).layout.n_dense == 0
    assert_allclose(kernel_matrix(kernel, X, X), gram(narrow, narrow, *kernel), atol=1e-12)


@pytest.mark.parametrize("name", OF_DISTANCE)
@pytest.mark.parametrize("kind", ["normal", "one-hot"])
def test_gamma_scale_gives_a_useful_width_in_any_unit(name, kind):
    X = table(kind, 200, 40)
    kernel = resolve_kernel(name, "scale", 3, 0.0, X)
    K = gram(X, X, *kernel)
    assert 0.1 < np.median(K) < 0.5
    assert resolve_kernel(name, "scale", 3, 0.0, sparse.csr_array(X)) == kernel
    assert_allclose(gram(7 * X, 7 * X, *resolve_kernel(name, "scale", 3, 0.0, 7 * X)), K)


@pytest.mark.parametrize("names", [["rbf", "matern"], ["laplacian"]])
@pytest.mark.parametrize("kind", ["normal", "one-hot"])
def test_a_family_shares_its_distances(names, kind):
    X = table(kind, 101, 300)
    order = np.arange(101)[::-1]
    kernels = [Kernel(name, gamma) for name in names for gamma in (1e-9, 0.01, 3.0)]
    family = KernelFamily(kernels, X, order, 200.0, 1, 1)
    for kernel in kernels:
        source = family.source(kernel)
        assert source.is_stored
        assert source.kernel == kernel
        assert_allclose(source.rows().dense[:, :101], gram(X[order], X[order], *kernel), atol=1e-12)


@pytest.mark.parametrize("name", OF_DISTANCE)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_faint_sums_keep_their_ratios_where_the_kernel_underflows(name, container):
    centers = table("normal", 3, 4)
    X = centers * [[1.0], [30.0], [1e4]]
    kernel = Kernel(name, 0.5)
    sums = faint_sums(kernel, container(X), container(centers), np.eye(3))
    assert_allclose(sums[0], gram(X, centers, *kernel)[0])
    r = 0.5 * cdist(
        X, centers, {"rbf": "sqeuclidean", "laplacian": "cityblock"}.get(name, "euclid")
    )
    expected = softmax(np.log1p(r) - r if name == "matern" else -r, axis=1)
    assert_allclose(sums / sums.sum(axis=1, keepdims=True), expected, atol=1e-9)


@settings(max_examples=40)
@given(
    name=st.sampled_from(OF_DISTANCE),
    shape=st.tuples(st.integers(1, 70), st.integers(1, 140), st.integers(2, 40)),
    kind=st.sampled_from(["normal", "one-hot"]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_the_gradient_matches_central_differences(name, shape, kind, dtype):
    A = table(kind, shape[0], shape[2]).round(2) + 1000
    B = table(kind, shape[1], shape[2], seed=1).round(2) + 1000
    Q = np.random.default_rng(2).normal(size=shape[:2]).astype(dtype)
    kernel = Kernel(name, 1 / shape[2])
    expected = [
        (Q * (gram(A + step, B, *kernel) - gram(A - step, B, *kernel))).sum(axis=1) / 2e-5
        for step in 1e-5 * np.eye(shape[2])
    ]
    for K in (None, kernel_matrix(kernel, A, B, dtype)):
        assert_allclose(kernel_gradient(kernel, A, B, Q, K), np.transpose(expected), atol=1e-4)


def test_the_cost_follows_the_values_and_not_their_container():
    X = table("one-hot", 500, 400)
    assert estimate_cost(X) == estimate_cost(sparse.csr_array(X))
    assert estimate_cost(X) < estimate_cost(table("normal", 500, 400)) / 2
