"""How the numbers are stored changes nothing, and they are left as they were."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_optimal, dense, expansion, gram
from samples import CLASSIFIERS, ESTIMATORS, KERNELS, make, outputs, sample
from scipy import sparse

each_estimator = pytest.mark.parametrize("name", ESTIMATORS)


def csr_from(X, data, indices, indptr):
    """A CSR matrix on read-only buffers, unchecked, so that SciPy does not tidy them."""
    matrix = sparse.csr_matrix(X.shape)
    matrix.data, matrix.indices, matrix.indptr = map(read_only, (data, indices, indptr))
    return matrix


def read_only(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def unsorted(X):
    flipped = sparse.csr_matrix(X[:, ::-1])
    return csr_from(X, flipped.data, X.shape[1] - 1 - flipped.indices, flipped.indptr)


def split_entries(X):
    tidy = sparse.csr_matrix(X)
    return csr_from(X, np.repeat(tidy.data / 2, 2), np.repeat(tidy.indices, 2), 2 * tidy.indptr)


def long_indices(X):
    tidy = sparse.csr_matrix(X)
    return csr_from(X, tidy.data, tidy.indices.astype(np.int64), tidy.indptr.astype(np.int64))


def stored_zeros(X):
    full = sparse.csr_matrix(np.ones_like(X))
    return csr_from(X, X.ravel(), full.indices, full.indptr)


def strided(X):
    return np.repeat(X, 2, axis=1)[:, ::2]


def big_endian(X):
    return X.astype(">f8")


CONTAINERS = [
    *(np.asfortranarray, np.float32, np.float16, np.int8, np.ndarray.tolist),
    *(read_only, strided, big_endian, pd.DataFrame, pl.DataFrame),
    *(sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix),
    *(unsorted, split_entries, long_indices, stored_zeros),
]


def contents(data):
    if sparse.issparse(data) and data.format == "csr":
        return [part.tobytes() for part in (data.data, data.indices, data.indptr)]
    return dense(data).tobytes()


@pytest.mark.parametrize("kernel", KERNELS)
@each_estimator
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_every_container_gives_the_same_model(name, kernel):
    X, y = sample(name, 90, 12, classes=3, zeros=0.5)
    X, y = np.round(2 * X), read_only(y)  # whole numbers, which every dtype holds
    model = make(name, kernel=kernel, nu=0.7)
    expected, coef = outputs(model.fit(X, y), X), model.dual_coef_
    for container in CONTAINERS:
        data, label = container(X), container.__name__
        before = contents(data)
        assert_allclose(outputs(model.fit(X, y), data), expected, atol=1e-9, err_msg=label)
        assert_allclose(dense(model.fit(data, y).dual_coef_), coef, atol=1e-9, err_msg=label)
        assert_allclose(outputs(model, X), expected, atol=1e-9, err_msg=label)
        assert contents(data) == before, label


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@each_estimator
def test_a_model_neither_changes_nor_keeps_the_callers_arrays(name, kernel):
    X, y = sample(name, 60)
    X, weight = gram(X, X) if kernel == "precomputed" else X, np.linspace(0.0, 2.0, 60)
    given = [X.copy(), y.copy(), weight.copy()]
    model = make(name, kernel=kernel).fit(*given)
    expected = outputs(model, given[0])
    for array, original in zip(given, (X, y, weight), strict=True):
        assert_array_equal(array, original)
        array[...] = 0
    assert_array_equal(outputs(model, X), expected)


@pytest.mark.parametrize("kernel", KERNELS)
@each_estimator
def test_wide_sparse_rows_stay_sparse(name, kernel):
    X, y = sample(name, 300, 40, classes=3, zeros=0.5)
    narrow = sparse.csr_matrix(X)
    wide = sparse.csr_matrix((narrow.data, narrow.indices * 12_500, narrow.indptr), (300, 500_000))
    model = make(name, kernel=kernel, gamma=0.02, nu=0.7, tol=1e-6)
    expected = outputs(model.fit(narrow, y), narrow)
    model.fit(wide, y).predict(wide)  # compiles, which tracemalloc would slow down
    tracemalloc.start()
    try:
        found = outputs(model.fit(wide, y), wide)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 300 * 500_000 * 8 / 10
    assert_allclose(found, expected, atol=1e-3)


@each_estimator
def test_rows_without_entries_and_columns_unseen_in_training(name):
    X, y = sample(name, 200, 300, zeros=0.98)
    X[::7], X[:150, 250:] = 0.0, 0.0
    model = make(name, gamma=0.2).fit(sparse.csr_matrix(X[:150]), y[:150])
    assert_optimal(model, X[:150], y[:150])
    expected = expansion(model, X[:150], y[:150], X)
    assert_allclose(outputs(model, sparse.csr_matrix(X)), expected, atol=1e-3)


def shared_letters(A, B):
    return np.array([[len(set(a) & set(b)) for b in B] for a in A])


def sparse_product(A, B):
    return A @ B.T


@pytest.mark.parametrize("form", ["array", "sparse", "text"])
@each_estimator
def test_a_kernel_function_takes_any_rows(name, form):
    X, y = sample(name, 70, 12, zeros=0.3)
    words = ["".join(np.array(list("abcdefghijkl"))[row > 1.5]) + "z" for row in X]
    kernel, data = {
        "array": (lambda A, B: gram(A, B, gamma=0.05), X),
        "sparse": (sparse_product, sparse.csr_matrix(X)),
        "text": (shared_letters, words),
    }[form]
    model = make(name, kernel=kernel).fit(data[:50], y[:50])
    assert_optimal(model, data[:50], y[:50])
    assert_allclose(outputs(model, data), expansion(model, data[:50], y[:50], data), atol=1e-3)


@pytest.mark.parametrize(
    "labels", [["12", "3", "Ölbaum"], [-7, 0, 2**40], [False, True], [1.0, 2.0]], ids=str
)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_labels_of_any_type_survive_pickling(name, labels):
    X, y = sample(name, 90, classes=len(labels))
    numbered = make(name, probability=True, random_state=0).fit(X, y)
    named = make(name, probability=True, random_state=0).fit(X, [labels[i] for i in y])
    named = pickle.loads(pickle.dumps(named))
    assert named.classes_.tolist() == labels
    assert named.predict(X).tolist() == [labels[i] for i in numbered.predict(X)]
    assert_array_equal(named.predict_proba(X), numbered.predict_proba(X))
