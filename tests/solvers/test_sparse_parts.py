import tracemalloc

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from svmith.data.blocks import RowBlocks
from svmith.kernels import Kernel
from svmith.runtime.deadline import Deadline
from svmith.solvers.reduced_set import movement
from svmith.solvers.reduced_set.centers import Centers
from svmith.solvers.reduced_set.lbfgs import minimize_lbfgs
from svmith.solvers.reduced_set.objective import ReducedSet, count_outputs
from svmith.solvers.reduced_set.products import combine_rows


def blocks(count, classes=2):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(count, 3)), rng.uniform(1, 2, count)
    return RowBlocks(X, np.arange(count) % classes, weights, classes)


def test_a_sample_keeps_rare_classes_and_class_totals_in_any_order():
    rows = blocks(70_000)._replace(targets=(np.arange(70_000) < 5).astype(np.intp))
    sample, complete = rows.sample(200, seed=1)
    assert not complete
    assert sample.targets.sum() == 5
    assert_array_equal(rows.X[sample.numbers], sample.X)
    totals = np.bincount(rows.targets, rows.weights)
    assert_allclose(np.bincount(sample.targets, sample.weights), totals)
    assert_array_equal(rows.take(np.arange(70_000)[::-1]).sample(200, seed=1)[0].X, sample.X)


def test_a_sum_sees_every_row_in_memory_that_does_not_grow():
    peaks = []
    for rows in (blocks(40_000)._replace(n_jobs=1), blocks(400_000)._replace(n_jobs=1)):
        tracemalloc.start()
        (total,) = rows.total(lambda block: [block.weights @ (block.X * block.X)], 3)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert_allclose(total, rows.weights @ rows.X**2)
    assert peaks[1] < 1.5 * peaks[0]


@seed(0)
@settings(max_examples=30, deadline=None)
@given(rows=st.integers(0, 150), width=st.integers(1, 200), count=st.integers(1, 9))
def test_combined_rows_match_a_product_at_any_shape(rows, width, count):
    rng = np.random.default_rng(0)
    matrix, factors = rng.random((90, width), np.float32), rng.normal(size=(rows, count))
    which = rng.integers(90, size=rows)
    assert_allclose(combine_rows(factors, matrix, which), factors.T @ matrix[which], atol=1e-4)


def test_descent_finds_rosenbrocks_minimum():
    def objective(point):
        return optimize.rosen(point), optimize.rosen_der(point)

    found = minimize_lbfgs(
        objective, np.copy, np.zeros(4), tol=0, max_evaluations=200, deadline=Deadline()
    )
    assert_allclose(found.point, 1, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern"])
def test_the_gradient_of_a_move_matches_differences(kernel, classes, monkeypatch):
    rows = blocks(50, classes)
    # Whole numbers keep the kinks of the Manhattan distance away from the differences.
    rows = rows._replace(X=rows.X.round())
    coef = np.random.default_rng(1).normal(size=(5, count_outputs(rows)))
    points = rows.X[:4] + np.array([[0.2], [0.4], [0.6], [0.8]])
    centers = Centers(Kernel(kernel, 0.4), points, np.arange(4))
    model = ReducedSet(centers, coef, C=0.1)

    def compare(objective, precondition, start, **options):
        steps = 1e-2 * np.eye(len(start))
        slopes = [(objective(start + s)[0] - objective(start - s)[0]) / 2e-2 for s in steps]
        assert_allclose(objective(start)[1], slopes, atol=1e-2)
        return minimize_lbfgs(objective, precondition, start, **options)

    monkeypatch.setattr(movement, "minimize_lbfgs", compare)
    assert movement.move_centers(model, rows, np.eye(5), passes=5, deadline=Deadline())[1].gain > 0
