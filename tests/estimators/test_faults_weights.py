"""A weight of k means k copies of the row, and probabilities agree with labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_optimal, dense, expansion, gram
from samples import CLASSIFIERS, CONVEX_KERNELS, ESTIMATORS, KERNELS, make, outputs, sample
from scipy import sparse
from sklearn.metrics import log_loss

each_estimator = pytest.mark.parametrize("name", ESTIMATORS)
each_classifier = pytest.mark.parametrize("name", CLASSIFIERS)
each_container = pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])


@pytest.mark.parametrize("absent", [0.0, -1.0])
@pytest.mark.parametrize("kernel", [*CONVEX_KERNELS, "precomputed", gram])
@each_estimator
def test_rows_without_weight_are_absent_but_keep_their_numbers(name, kernel, absent):
    X, y = sample(name, 75)
    weight = np.where(np.arange(75) % 4 == 0, absent, 1.0)
    X = gram(X, X) if kernel == "precomputed" else X
    model = make(name, kernel=kernel, gamma=0.2).fit(X, y, sample_weight=weight)
    assert (weight[model.support_] > 0).all()
    assert model.n_support_.sum() == len(model.support_)
    assert_optimal(model, X, y, weight)
    if kernel in CONVEX_KERNELS:
        assert_array_equal(model.support_vectors_, X[model.support_])
    assert_allclose(outputs(model, X), expansion(model, X, y, X), atol=1e-6)


@each_container
@pytest.mark.parametrize("kernel", CONVEX_KERNELS)
@each_estimator
def test_weights_equal_copies_with_gamma_scale(name, kernel, container):
    X, y = sample(name, 70, 6, zeros=0.3)
    copies = np.random.default_rng(0).integers(0, 3, 70) + 3 * (X[:, 2] > 1.5)
    model = make(name, kernel=kernel, tol=1e-7, nu=0.47)
    expected = outputs(model.fit(np.repeat(X, copies, axis=0), np.repeat(y, copies)), X)
    model.fit(container(X), y, sample_weight=copies)
    assert_allclose(outputs(model, X), expected, atol=1e-4)


def test_balanced_class_weights_count_the_row_weights():
    X, y = sample("SVC", 90, classes=3)
    copies = 1 + y * (np.arange(90) % 3)
    model = make("SVC", class_weight="balanced", tol=1e-7)
    expected = outputs(model.fit(np.repeat(X, copies, axis=0), np.repeat(y, copies)), X)
    assert_allclose(outputs(model.fit(X, y, sample_weight=copies), X), expected, atol=1e-4)


@each_estimator
def test_no_weight_at_all_is_refused(name):
    with pytest.raises(ValueError, match="weight"):
        make(name).fit(*sample(name, 20), sample_weight=np.zeros(20))


@each_container
@pytest.mark.parametrize(("classes", "gone"), [(3, 0), (3, 2), (4, 1)])
@pytest.mark.parametrize("probability", [False, True])
@each_classifier
def test_a_class_without_weight_is_never_predicted(name, probability, classes, gone, container):
    X, y = sample(name, 120, classes=classes)
    X, kept = container(X + 6 * np.eye(4)[y]), y != gone
    model = make(name, probability=probability, random_state=0).fit(X, y, sample_weight=1.0 * kept)
    assert gone not in model.predict(X)
    assert_array_equal(model.predict(X[kept]), y[kept])
    assert len(model.n_support_) == len(model.classes_) == len(dense(model.dual_coef_)) + 1
    if probability:
        assert_array_equal(model.classes_[model.predict_proba(X[kept]).argmax(axis=1)], y[kept])
    if len(model.classes_) > 2:
        assert_array_equal(model.classes_[model.decision_function(X[kept]).argmax(1)], y[kept])


@pytest.mark.parametrize("sizes", [(60, 90), (40, 60, 60), (2, 2), (3, 3), (2, 2, 2), (1, 1)])
@pytest.mark.parametrize("kernel", [*KERNELS, "precomputed"])
@each_classifier
def test_probabilities_agree_with_labels_and_beat_chance(name, kernel, sizes):
    X, y = sample(name, 600, classes=len(sizes))
    X += 2 * np.eye(4)[y]
    train = np.concatenate([np.flatnonzero(y == label)[:n] for label, n in enumerate(sizes)])
    X = gram(X, X[train], gamma=0.02) if kernel == "precomputed" else X
    model = make(name, kernel=kernel, gamma=0.02, C=10.0, probability=True, random_state=0)
    proba = model.fit(X[train], y[train]).predict_proba(X)
    assert proba.min() >= 0
    assert_allclose(proba.sum(axis=1), 1.0)
    assert_array_equal(model.predict(X), proba.argmax(axis=1))
    assert proba[np.arange(600), y].mean() > 1 / len(sizes)
    assert_allclose(np.exp(model.predict_log_proba(X)), proba)
    assert_allclose(model.predict_proba(X[7:8]), proba[7:8], atol=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
@each_classifier
def test_probabilities_come_from_held_out_rows(name, classes):
    X, y = sample(name, 2400, classes=classes)
    y = np.where(np.arange(2400) % 3, y, np.random.default_rng(0).integers(classes, size=2400))
    model = make(name, C=100.0, nu=0.3, gamma=2.0, probability=True, random_state=0)
    model.fit(X[:400], y[:400])  # it memorizes them, so their own scores would promise certainty
    assert log_loss(y[400:], model.predict_proba(X[400:])) < np.log(classes)


def test_calibrated_labels_follow_the_class_weights():
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.arange(600) % 10 == 0
    X[y] += 1.0
    model = make("SVC", class_weight="balanced", gamma=0.1, probability=True, random_state=0)
    assert model.fit(X, y).predict(X[y]).mean() > 0.6
