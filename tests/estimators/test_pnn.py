import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp, softmax
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

from svmith import PNNClassifier

ROWS, LABELS = [[0], [1], [3]], ["A", "A", "B"]
DISTANCES = ["squared", "plain"]


def textbook(X, y, Z, gamma, distance):
    lengths = np.linalg.norm(Z[:, None] - X, axis=2) ** (2 if distance == "squared" else 1)
    parts = [lengths[:, y == label] for label in np.unique(y)]
    return np.transpose([logsumexp(-gamma * d, axis=1) - np.log(d.shape[1]) for d in parts])


@pytest.mark.parametrize(
    ("distance", "scores", "share"),
    [("squared", [9 / 32, 1 / 2], 16 / 25), ("plain", [3 / 8, 1 / 2], 4 / 7)],
)
def test_worked_example(distance, scores, share):
    model = PNNClassifier(np.log(2), distance=distance).fit(ROWS, LABELS)
    assert_allclose(np.exp(model.log_scores([[2]])), [scores])
    assert_allclose(model.predict_proba([[2]]), [[1 - share, share]])


def test_far_rows_do_not_underflow():
    model = PNNClassifier(np.log(2)).fit(ROWS, LABELS)
    assert_allclose(model.log_scores([[100]]), [[-6794.228664, -6521.821822]])
    assert model.predict([[100], [-100], [1e9], [-1e9]]).tolist() == ["B", "A", "B", "A"]


@given(
    n_rows=st.integers(3, 300),
    n_columns=st.integers(1, 30),
    power=st.integers(-3, 4),
    distance=st.sampled_from(DISTANCES),
    container=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_matches_its_definition(n_rows, n_columns, power, distance, container):
    rng, gamma = np.random.default_rng(n_rows), 10.0**power
    y = np.arange(n_rows) % 3
    X = (rng.normal(size=(n_rows, n_columns)) + y[:, None]) * (
        rng.random((n_rows, n_columns)) < 0.6
    )
    Z = rng.normal(size=(40, n_columns)) * np.geomspace(0.1, 100, 40)[:, None]
    model = PNNClassifier(gamma, distance=distance).fit(container(X), y)
    expected = textbook(X, y, Z, gamma, distance)
    assert_allclose(model.log_scores(container(Z)), expected, rtol=1e-9, atol=1e-9)
    assert_allclose(model.predict_proba(container(Z)), softmax(expected, axis=1), atol=1e-6)
    assert_array_equal(model.predict(Z), expected.argmax(axis=1))


def test_one_far_class_keeps_its_log_probability():
    model = PNNClassifier(1.0).fit([[0], [40]], [0, 1])
    assert_allclose(model.predict_log_proba([[0]]), [[0, -1600]], atol=1e-12)


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("priors", ["uniform", "empirical"])
def test_a_weight_counts_as_copies(distance, priors):
    rng = np.random.default_rng(0)
    X, y, counts = rng.normal(size=(60, 3)), rng.integers(3, size=60), rng.integers(4, size=60)
    model = PNNClassifier(distance=distance, priors=priors)
    weighted = model.fit(X, y, sample_weight=counts).predict_log_proba(X * 5)
    copied = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict_log_proba(X * 5)
    assert_allclose(weighted, copied, atol=1e-9)


def test_empirical_priors_weigh_classes_by_size():
    model = PNNClassifier(np.log(2), priors="empirical").fit(ROWS, LABELS)
    assert_allclose(model.predict_proba([[2]]), [[9 / 17, 8 / 17]])


@pytest.mark.parametrize("distance", DISTANCES)
def test_the_default_gamma_serves_in_any_unit(distance):
    X, y = load_wine(return_X_y=True)
    X, model = scale(X), PNNClassifier(distance=distance)
    shares = model.fit(X[::2], y[::2]).predict_proba(X[1::2])
    assert model.score(X[1::2], y[1::2]) > 0.9
    assert_allclose(model.fit(1e3 * X[::2], y[::2]).predict_proba(1e3 * X[1::2]), shares, atol=1e-9)


@pytest.mark.parametrize("options", [{"gamma": 0}, {"distance": "l1"}, {"priors": None}])
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        PNNClassifier(**options).fit(ROWS, LABELS)


@pytest.mark.parametrize("distance", DISTANCES)
def test_overflowing_distances_are_refused(distance):
    with pytest.raises(ValueError, match="Scale the columns"):
        PNNClassifier(1.0, distance=distance).fit([[0], [1e200]], [0, 1]).predict([[-1e200]])


@pytest.mark.parametrize("distance", DISTANCES)
def test_check_estimator(distance):
    results = check_estimator(PNNClassifier(distance=distance), on_skip=None)
    assert {result["status"] for result in results} <= {"passed", "skipped"}
