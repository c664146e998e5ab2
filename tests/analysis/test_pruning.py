from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_classification
from sklearn.metrics.pairwise import pairwise_kernels

from svmith import confusion_degree, prune
from svmith.analysis.neighbors import nearest_neighbors

SIX = np.array([1, 1, 1, 0, 0, 0])


def textbook_confusion(distances, y, count):
    distances = distances + np.diag(np.full(len(y), np.inf))
    rows = np.argsort(distances, axis=1, kind="stable")[:, :count]
    near = np.take_along_axis(distances, rows, axis=1)
    near = np.maximum(near, 1e-6 * np.median(near[near > 0]))
    return (np.where(y[rows] == y[:, None], 1, -1) / near).sum(axis=1)


@pytest.mark.parametrize("rule", ["lens", "slab"])
def test_worked_example_of_the_geometry(rule):
    result = prune([[0], [1], [5], [6], [10], [11]], SIX, rule)
    assert result.reason.tolist() == [rule, rule, "", "", rule, rule]
    assert_allclose(result.centers, [[9], [2]])
    assert_allclose(result.radii, [2, 2])
    assert result.center_distances[0, 1] == pytest.approx(7)


def test_worked_example_of_the_confusion_degree():
    X = [[0], [1], [3], [4], [9], [10]]
    assert_allclose(confusion_degree(X, SIX, 2), [4 / 3, 3 / 2, -1 / 2, -4 / 3, 6 / 5, 7 / 6])
    for epsilon, dropped in ((0, [2, 3]), (1, [3])):
        reason = prune(X, SIX, None, epsilon=epsilon, n_neighbors=2).reason
        assert np.flatnonzero(reason == "confused").tolist() == dropped


@pytest.mark.parametrize(("rule", "counts"), [("lens", [56, 53, 50]), ("slab", [52, 48, 47])])
def test_iris_keeps_the_rows_that_any_pair_keeps(rule, counts):
    X, y = load_iris(return_X_y=True)
    union = np.zeros(150, dtype=bool)
    for pair, count in zip(combinations(range(3), 2), counts, strict=True):
        rows = np.isin(y, pair)
        keep = prune(X[rows], y[rows], rule).keep
        assert (~keep).sum() == count
        union[rows] |= keep
    assert_array_equal(prune(X, y, rule).keep, union)
    assert_array_equal(prune(sparse.csr_matrix(X), y, rule).keep, union)
    assert_array_equal(prune(X + 1e6, y, rule).keep, union)
    assert_array_equal(prune(X @ X.T, y, rule, kernel="precomputed").keep, union)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplacian"])
def test_kernel_space_matches_the_gram_matrix(kernel):
    X, y = make_classification(90, 5, n_informative=3, n_classes=3, random_state=0)
    gram = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.1, coef0=1)
    values, vectors = np.linalg.eigh(gram)
    features = vectors * np.sqrt(np.maximum(values, 0))
    options = {"kernel": kernel, "gamma": 0.1, "coef0": 1}
    result, expected = prune(X, y, epsilon=0, **options), prune(features, y, epsilon=0)
    assert_array_equal(result.reason, expected.reason)
    assert_allclose(result.radii, expected.radii)
    textbook = textbook_confusion(cdist(features, features), y, 5)
    assert_allclose(confusion_degree(X, y, **options), textbook, rtol=1e-6)


@seed(0)
@settings(max_examples=60, deadline=None)
@given(
    rows=st.sampled_from([2, 7, 40, 1100]),
    columns=st.sampled_from([1, 3, 14, 60]),
    count=st.integers(1, 8),
    density=st.sampled_from([0.03, 1.0]),
    container=st.sampled_from([np.asarray, sparse.csr_array]),
    outlier=st.sampled_from([0, 2.0**30]),
)
def test_neighbors_break_ties_by_row_number(rows, columns, count, density, container, outlier):
    rng, count = np.random.default_rng(rows + columns), min(count, rows - 1)
    X = rng.integers(0, 3, (rows, columns)) * (rng.random((rows, columns)) < density) * 1.0
    X[1:4, 0] += outlier
    distances = cdist(X, X) + np.diag(np.full(rows, np.inf))
    found = nearest_neighbors(container(X), count)
    assert_allclose(found.distances, np.sort(distances, axis=1)[:, :count])
    ordinary = found.distances[:, -1] < 1e6  # beyond, rounding makes and breaks ties
    expected = np.argsort(distances, axis=1, kind="stable")[:, :count]
    assert_array_equal(found.rows[ordinary], expected[ordinary])


def test_rows_with_nothing_in_common_tie():
    found = nearest_neighbors(sparse.eye_array(700, format="csr") * 0.3, 2)
    assert found.rows[:3].tolist() == [[1, 2], [0, 2], [0, 1]]
    assert (found.rows[3:] == [0, 1]).all()


def test_duplicates_get_a_finite_degree():
    X, y = np.array([[0.0], [0], [0], [1], [3]]), np.array([0, 0, 1, 1, 1])
    assert_allclose(confusion_degree(X, y, 2), textbook_confusion(cdist(X, X), y, 2))
    assert_allclose(confusion_degree(np.zeros((3, 1)), [0, 0, 1], 9), [0, 0, -2])


def test_no_class_is_emptied():
    X, y = [[0], [1], [2], [3], [4]], np.array([0, 1, 0, 1, 0])
    assert set(y[prune(X, y, None, epsilon=0, n_neighbors=2).keep]) == {0, 1}
    assert set(y[prune(X, y, kernel="rbf", gamma=50.0).keep]) == {0, 1}


@pytest.mark.parametrize("setting", [{"rule": "ball"}, {"epsilon": -1}, {"n_neighbors": 0}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        prune([[0], [1]], [0, 1], **setting)
