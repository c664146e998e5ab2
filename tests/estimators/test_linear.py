"""The linear estimators' guarantees and interfaces. Their optima are tested with the solvers."""

import _thread
import pickle
import signal
import threading
import tracemalloc

import dask.array as da
import numpy as np
import onnxruntime
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from samples import sample
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

import svmith
from svmith import LinearSVC, LinearSVCCV, LinearSVR, LinearSVRCV, l1_min_c

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

MODELS = [
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
    LinearSVR(),
    LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.2),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def documents(n_rows=600, n_words=900, n_classes=10, length=12):
    """Unit rows of word counts, in which each class favors some words."""
    random = np.random.default_rng(0)
    y = random.integers(n_classes, size=n_rows)
    words = (n_words * random.random((n_rows, length)) ** 3).astype(int)
    words[:, :3] = (words[:, :3] // 8 + y[:, None] * 37) % n_words
    cells = np.arange(words.size, dtype=np.int32) // length, words.ravel().astype(np.int32)
    return normalize(sparse.csr_array((np.ones(words.size), cells), (n_rows, n_words))), y


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def expected_failures(estimator):
    reason = "It compares two solves to 1e-7, far below tol. test_weights_are_copies covers this."
    failures = {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}
    if getattr(estimator, "probability", False):
        failures["check_classifiers_train"] = "As in SVC, predict follows the probabilities."
    return failures


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [*MODELS[:5], LinearSVC(probability=True), LinearSVCCV([1.0], cv=2), LinearSVRCV([1.0], cv=2)],
    expected_failed_checks=expected_failures,
)
def test_common_checks(estimator, check):
    check(estimator)


@each_model
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_objective_is_scikit_learns(model, n_classes):
    X, y = sample("SVC", classes=n_classes)
    weights = np.linspace(0.5, 2, len(y))
    model = clone(model).set_params(tol=1e-10, intercept_scaling=2.0, C=0.3)
    if isinstance(model, LinearSVC):
        model.set_params(class_weight={0: 3.0, 1: 0.5})
    kind = getattr(sklearn.svm, type(model).__name__)
    peer = kind(**{name: getattr(model, name) for name in kind().get_params()})
    peer.set_params(tol=1e-7, max_iter=10**6, random_state=0).fit(X, y, weights)
    model.fit(X, y, weights)
    assert model.coef_.shape == peer.coef_.shape
    assert_allclose(model.coef_, peer.coef_, atol=1e-3)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-3)


@each_model
def test_weights_are_copies(model):
    X, y = sample("SVC", classes=3)
    counts = np.arange(len(y)) % 4
    model = clone(model).set_params(tol=1e-12)
    weighted = model.fit(X, y, counts).coef_
    assert_allclose(model.fit(X.repeat(counts, 0), y.repeat(counts)).coef_, weighted, atol=1e-5)


@each_model
@pytest.mark.parametrize("is_text", [False, True])
def test_no_container_changes_the_model_or_is_changed(model, is_text):
    X, y = documents() if is_text else sample("SVC", 200, 9, classes=3, zeros=0.2)
    X = X.toarray() if is_text else X
    expected = clone(model).fit(X, y).coef_
    padded = sparse.csr_array(np.where(np.arange(X.shape[1]) % 7, X, 1.0))
    padded.data = X[padded.nonzero()]  # now it stores some zeros
    padded.indices, padded.indptr = (x.astype(np.int64) for x in (padded.indices, padded.indptr))
    for array in X, padded.data, padded.indices, padded.indptr:
        array.flags.writeable = False
    for given in X, np.asfortranarray(X), sparse.csc_matrix(X), padded:
        assert_array_equal(clone(model).fit(given, y).coef_, expected)


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
@pytest.mark.parametrize("n_classes", [2, 10])
def test_threads_do_not_change_the_model(model, n_classes):
    for X, y in (
        documents(12_000, n_classes=n_classes),
        sample("SVC", 30_000, 10, classes=n_classes),
    ):
        one, two = (clone(model).set_params(n_jobs=count, C=0.1).fit(X, y) for count in (1, 2))
        assert_array_equal(one.coef_, two.coef_)


# With an L1 penalty, each thread also holds the columns that have a weight.
@pytest.mark.parametrize("model", [*MODELS[:2], LinearSVC("l1", C=0.01, n_jobs=1)], ids=repr)
def test_memory_stays_within_twice_the_data_and_the_weights(model):
    X, y = documents(10_000, 20_000, length=100)
    model = (
        clone(model).set_params(n_jobs=model.n_jobs or 2).fit(X, y)
    )  # compilation is not to be counted
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * (X.data.nbytes + X.indices.nbytes + model.coef_.nbytes)


@each_model
@pytest.mark.parametrize("limit", [{"max_iter": 0}, {"max_iter": 1}, {"max_time": 1e-9}], ids=str)
@pytest.mark.parametrize("is_text", [False, True])
def test_a_limit_gives_a_warning_and_a_usable_model(model, limit, is_text):
    X, y = documents() if is_text else sample("SVC", classes=3)
    model = clone(model).set_params(tol=1e-5, **limit)
    with pytest.warns(ConvergenceWarning, match=f"reached {next(iter(limit))}="):
        model.fit(X, y)
    assert model.fit_status_ == 1
    assert model.n_iter_ == limit.get("max_iter", model.n_iter_)
    assert np.isfinite(outputs(model, X)).all()


def test_ctrl_c_ends_a_fit():
    X, y = documents(20_000, n_classes=60)
    LinearSVC(loss="hinge").fit(X[:500], y[:500])
    model = LinearSVC(loss="hinge", C=1e4, tol=1e-12, max_iter=-1, max_time=60)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job's is off
    threading.Timer(0.2, _thread.interrupt_main).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not hasattr(model, "coef_")


def test_extreme_values_are_solved_or_refused():
    X, y = sample("SVC")
    stamps = np.column_stack([X, 1.7e9 + 1e7 * np.sin(np.arange(len(y)))])
    for model in MODELS[:4]:
        assert clone(model).fit(stamps, y).score(stamps, y) > 0.85
        assert not clone(model).fit(0 * X, y).coef_.any()
        with pytest.raises(ValueError, match="overflow"):
            clone(model).fit(X * 1e160, y)


@pytest.mark.parametrize("class_weight", [None, {0: 20.0}])
@pytest.mark.parametrize("rates", [[0.1, 0.9], [0.1, 0.3, 0.6]])
def test_probabilities_estimate_the_true_rates(rates, class_weight):
    random = np.random.default_rng(0)
    y = random.choice(len(rates), 6000, p=rates)
    X = random.normal(size=(len(y), len(rates))) + 1.5 * np.eye(len(rates))[y]
    truth = normalize(np.exp(1.5 * X) * rates, "l1")
    model = LinearSVC(probability=True, class_weight=class_weight).fit(X[:3000], y[:3000])
    found = model.predict_proba(X[3000:])
    assert log_loss(y[3000:], found) < log_loss(y[3000:], truth[3000:]) + 0.02
    assert_allclose(found.mean(axis=0), rates, atol=0.02)
    assert_array_equal(model.predict(X[3000:]), (found * model.class_weight_).argmax(axis=1))


def test_probabilities_come_from_held_out_rows():
    X, _ = documents()
    noise = np.random.default_rng(1).integers(4, size=X.shape[0])
    model = LinearSVC(C=10, probability=True).fit(X[:400], noise[:400])
    assert model.predict_proba(X[400:]).max(axis=1).mean() < 0.35


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_l1_min_c_is_where_the_first_weight_appears(n_classes, fit_intercept):
    X, y = documents(100, 200, n_classes)
    options = {"fit_intercept": fit_intercept, "intercept_scaling": 3.0}
    least = l1_min_c(X, y, **options)
    assert least == pytest.approx(sklearn.svm.l1_min_c(X, y, **options))
    assert l1_min_c(X.toarray(), y, loss="log") == pytest.approx(
        sklearn.svm.l1_min_c(X, y, loss="log")
    )
    for factor in 0.999, 1.001:
        model = LinearSVC("l1", C=factor * least, **options).fit(X, y)
        assert (model.coef_.any() or model.intercept_.any()) == (factor > 1)


@pytest.mark.parametrize(
    ("search", "is_text"),
    [
        (LinearSVCCV(class_weight="balanced"), True),
        (LinearSVCCV(scoring="f1_macro", loss="hinge"), False),
        (LinearSVCCV(penalty="l1"), False),
        (LinearSVCCV(multi_class="crammer_singer"), False),
        (LinearSVRCV(), True),
    ],
)
def test_a_path_scores_as_a_grid_search_does(search, is_text):
    X, y = documents(n_classes=4) if is_text else sample("SVC", 300, classes=3)
    Cs = [3.0, 0.05, 0.4]
    search = clone(search).set_params(Cs=Cs, cv=3, tol=1e-5).fit(X, y)
    grid = GridSearchCV(clone(search.best_estimator_), {"C": Cs}, cv=3, scoring=search.scoring)
    expected = grid.fit(X, y).cv_results_
    assert search.cv_results_["params"] == expected["params"]
    assert_allclose(search.cv_results_["mean_test_score"], expected["mean_test_score"], atol=4e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model", [LinearSVC(probability=True), LinearSVC("l1"), LinearSVR(), LinearSVCCV()], ids=repr
)
def test_every_format_gives_the_same_answers(model, n_classes, tmp_path):
    X, y = sample("SVC", classes=n_classes)
    X = X.astype(np.float32)  # which ONNX takes
    model = clone(model).fit(X, y)
    if getattr(model, "penalty", "") == "l1":
        model.sparsify()
    expected = model.predict(X)
    svmith.save(model, tmp_path / "model.svmith")
    for copy in svmith.load(tmp_path / "model.svmith"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(outputs(copy, X), outputs(model, X))
    assert_allclose(model.predict(da.from_array(X, chunks=(30, -1))).compute(), expected)
    svmith.export(model, tmp_path / "model.libsvm")
    assert_allclose(svmith.from_libsvm(tmp_path / "model.libsvm").predict(X), expected)
    svmith.export(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    answers = session.run(None, {session.get_inputs()[0].name: X})
    assert_allclose(answers[0], expected)
    if hasattr(model, "predict_proba"):
        assert_allclose(answers[1], model.predict_proba(X))


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("name", ["LinearSVC", "LinearSVR"])
def test_from_sklearn_keeps_the_parameters_and_the_answers(name, fit_intercept):
    X, y = documents()
    peer = getattr(sklearn.svm, name)(C=0.5, fit_intercept=fit_intercept).fit(X, y)
    model = svmith.from_sklearn(peer)
    assert type(model) is getattr(svmith, name)
    assert peer.get_params().items() <= model.get_params().items()
    assert_allclose(outputs(model, X), outputs(peer, X))


def test_new_weights_take_effect_if_they_fit():
    X, y = sample("SVC")
    model = LinearSVC().fit(X, y)
    model.coef_ = [[1.0, 0, 0, 0]]
    model.intercept_ = 2.0
    assert_allclose(model.decision_function(X), X[:, 0] + 2)
    with pytest.raises(ValueError, match=r"coef_ of shape \(1, 4\)"):
        model.coef_ = [[1.0]]
