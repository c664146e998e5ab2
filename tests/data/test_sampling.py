"""Folds, samples, row hashes and equal rows, against their definitions."""

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from svmith.data import sampling

class_codes = st.lists(st.integers(0, 4), min_size=1, max_size=80).map(np.array)


@seed(0)
@settings(max_examples=40, deadline=None)
@given(class_codes, st.integers(2, 7), st.sampled_from([None, 0, 1]))
def test_folds_are_even_overall_and_within_each_class(y, n_folds, random_seed):
    folds = sampling.assign_folds(y.astype(str), n_folds, seed=random_seed)
    for rows in [y >= 0, *(y == code for code in np.unique(y))]:
        assert np.ptp(np.bincount(folds[rows], minlength=n_folds)) <= 1
    splits = sampling.fold_splits(folds)
    assert len(splits) == min(n_folds, len(y))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(y)))
    assert all(sorted([*train, *test]) == list(range(len(y))) for train, test in splits)


def test_folds_share_out_each_decile_of_a_numeric_target():
    y = np.random.default_rng(0).lognormal(size=200)
    folds = sampling.assign_folds(y, 5, numeric=True)
    for decile in np.argsort(y).reshape(10, 20):
        assert_array_equal(np.bincount(folds[decile]), [4] * 5)


@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize("random_seed", [None, 3])
def test_groups_stay_whole_and_a_rare_class_reaches_every_fold(numeric, random_seed):
    groups = np.random.default_rng(0).integers(40, size=400)
    y = np.zeros(400, int)
    y[[np.flatnonzero(groups == group)[-1] for group in range(5)]] = 1
    folds = sampling.assign_folds(y, 5, numeric=numeric, groups=groups, seed=random_seed)
    assert all(len(set(folds[groups == group])) == 1 for group in range(40))
    assert set(folds[y == 1]) == set(range(5))


@pytest.mark.parametrize("random_seed", [None, 0])
def test_a_sample_keeps_shares_rare_classes_and_total_weights(random_seed):
    codes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2, 3], [7000, 2967, 30, 3]))
    rows = sampling.stratified_sample(codes, 1000, min_per_class=10, seed=random_seed)
    assert (np.diff(rows) > 0).all()
    counts = np.bincount(codes[rows])
    assert_allclose(counts[:2], [700, 297], atol=40 if random_seed is None else 1)
    assert_array_equal(counts[2:], [10, 3])
    weights = sampling.restore_class_totals(codes[rows], np.ones(len(rows)), np.bincount(codes))
    assert_allclose(np.bincount(codes[rows], weights), np.bincount(codes))


@seed(0)
@settings(max_examples=40, deadline=None)
@given(
    arrays(
        np.float64,
        array_shapes(min_dims=2, max_dims=2, max_side=12),
        elements=st.sampled_from([0.0, -0.0, 1.0, -1.0, 2.5]),
    )
)
def test_equal_rows_are_found_in_any_container(X):
    listed = X.tolist()
    expected = [listed.index(row) for row in listed]
    for given_X in (X, X.astype(np.float32), np.asfortranarray(X), sparse.coo_matrix(X)):
        assert_array_equal(sampling.hash_rows(given_X), sampling.hash_rows(X))
        assert_array_equal(sampling.first_equal_rows(given_X), expected)


def test_the_target_and_the_seed_enter_the_hash():
    X = np.ones((3, 2))
    hashes = sampling.hash_rows(X, np.array([0, 1, 0]))
    assert hashes[0] == hashes[2] != hashes[1]
    assert sampling.hash_rows(X, seed=1)[0] != sampling.hash_rows(X)[0]


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_hash_collision_does_not_merge_rows(monkeypatch, container):
    monkeypatch.setattr(sampling, "hash_rows", lambda X: np.zeros(3, np.uint64))
    X = container([[1.0, 0.0], [0.0, 1.0], [1.0, 0.0]])
    assert_array_equal(sampling.first_equal_rows(X), [0, 1, 0])
