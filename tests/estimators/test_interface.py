"""Parameters, methods and fitted attributes, against the classes of sklearn.svm."""

import pickle
import time

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_feasible, dense, duals, gram
from samples import CLASSIFIERS, CONVEX_KERNELS, ESTIMATORS, make, outputs, sample
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

each_estimator = pytest.mark.parametrize("name", ESTIMATORS)
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:sklearn")

METHODS = ["predict", "decision_function", "score_samples"]
CALIBRATION = {"probA_", "probB_"}  # sklearn.svm is dropping these


def fit_both(name, X, y, **params):
    params = {"tol": 1e-8, "nu": 0.43, **params}
    return make(name, **params).fit(X, y), make(name, sklearn.svm, **params).fit(X, y)


def assert_same_outputs(ours, theirs, X):
    for method in METHODS:
        if hasattr(theirs, method):
            found, expected = getattr(ours, method)(X), getattr(theirs, method)(X)
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            if found.dtype.kind == "f":
                assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
            else:  # one-class support vectors lie on the boundary, so their label may differ
                clear = np.abs(outputs(theirs, X)).reshape(len(found), -1).min(axis=1) > 1e-3
                assert_array_equal(found[clear], expected[clear])


@each_estimator
def test_parameters_and_defaults(name):
    ours, theirs = make(name).get_params(), make(name, sklearn.svm).get_params()
    if "probability" in theirs:
        theirs["probability"] = False
    assert set(ours) - set(theirs) == {
        "n_jobs",
        "max_time",
        "warm_start",
        *["loss"] * (name in ("SVC", "SVR")),
    }
    assert {key: ours[key] for key in theirs} == theirs


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
@each_estimator
def test_tags(name, kernel):
    ours, theirs = (
        get_tags(make(name, kernel=kernel)),
        get_tags(make(name, sklearn.svm, kernel=kernel)),
    )
    assert ours.estimator_type == theirs.estimator_type
    assert ours.input_tags.pairwise == theirs.input_tags.pairwise
    assert ours.input_tags.sparse >= theirs.input_tags.sparse


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", CONVEX_KERNELS)
@pytest.mark.parametrize(
    ("name", "classes"), [(name, 2) for name in ESTIMATORS] + [(name, 4) for name in CLASSIFIERS]
)
def test_fitted_attributes(name, classes, kernel, container):
    X, y = sample(name, 60, 8, classes=classes, zeros=0.2)
    ours, theirs = fit_both(name, container(X), y, kernel=kernel)
    names = {key for key in dir(theirs) if key.endswith("_") and key[0] != "_"} - CALIBRATION
    for key in sorted(names):
        assert hasattr(ours, key) == hasattr(theirs, key), key
        if not hasattr(theirs, key):
            continue
        found, expected = getattr(ours, key), getattr(theirs, key)
        assert sparse.issparse(found) == sparse.issparse(expected), key
        assert np.shape(found) == np.shape(expected), key
        if isinstance(expected, np.ndarray):
            assert found.dtype == expected.dtype, key
        if key != "n_iter_":
            assert_allclose(dense(found), dense(expected), rtol=2e-3, atol=2e-3, err_msg=key)
    assert_same_outputs(ours, theirs, container(X))


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *[(name, {"gamma": gamma}) for name in ESTIMATORS for gamma in ("auto", 0.7)],
        *[(name, {"kernel": "poly", "degree": 2, "coef0": 3.0}) for name in ESTIMATORS],
        *[(name, {"kernel": "sigmoid", "gamma": 0.02, "coef0": -0.5}) for name in ESTIMATORS],
        *[(name, {"shrinking": False, "cache_size": 0.01}) for name in ESTIMATORS],
        *[(name, {"decision_function_shape": "ovo"}) for name in CLASSIFIERS],
        *[(name, {"break_ties": True}) for name in CLASSIFIERS],
        *[(name, {"C": 7}) for name in ("SVC", "SVR", "NuSVR")],
        *[(name, {"nu": 0.77}) for name in ("NuSVC", "NuSVR", "OneClassSVM")],
        ("SVC", {"class_weight": {0: 3.0, 2: 0.4}}),
        ("SVC", {"class_weight": "balanced"}),
        ("SVR", {"epsilon": 0.6}),
        ("SVR", {"epsilon": 0.0}),
        ("SVR", {"kernel": "poly", "degree": 1}),
    ],
    ids=str,
)
def test_each_parameter_means_the_same(name, params):
    X, y = sample(name, 200, classes=3)
    assert_same_outputs(*fit_both(name, X[:80], y[:80], **params), X[80:])


@each_estimator
def test_precomputed_kernels(name):
    X, y = sample(name, 120, classes=3)
    K = gram(X, X[:80], gamma=0.2)
    ours, theirs = fit_both(name, K[:80], y[:80], kernel="precomputed")
    assert_array_equal(ours.support_, theirs.support_)
    assert ours.support_vectors_.shape == theirs.support_vectors_.shape
    assert_same_outputs(ours, theirs, K[80:])
    with pytest.raises(ValueError, match=r"square|\b120\b"):
        ours.fit(K, y)
    with pytest.raises(ValueError, match="80"):
        ours.fit(K[:80], y[:80]).predict(K[:, :79])


@each_estimator
def test_methods(name):
    ours, theirs = make(name), make(name, sklearn.svm)
    for key in dir(theirs):
        if key[0] != "_" and key[-1] != "_" and callable(getattr(theirs, key, None)):
            assert callable(getattr(ours, key, None)), key
    assert not hasattr(ours, "predict_proba")
    with pytest.raises(NotFittedError):
        ours.predict([[0.0]])


BAD_VALUES = {
    "C": [0, -1.0, np.nan, "1"],
    "nu": [0, 1.5],
    "epsilon": [-0.1],
    "kernel": ["gauss", None],
    "gamma": [-1.0, "big", np.inf],
    "degree": [-1, 2.5],
    "coef0": [np.nan],
    "tol": [0, -1e-3],
    "cache_size": [0],
    "max_iter": [-2, 1.5],
    "class_weight": ["even"],
    "decision_function_shape": ["all"],
    "probability": ["yes"],
    "shrinking": ["no"],
    "loss": ["squared", None],
    "n_jobs": [0, 1.5],
    "max_time": [-1, "1 s"],
    "warm_start": ["yes"],
}


@each_estimator
def test_a_bad_parameter_is_named(name):
    X, y = sample(name, 20)
    for key in BAD_VALUES.keys() & make(name).get_params():
        for value in BAD_VALUES[key]:
            with pytest.raises(ValueError, match=key):
                make(name, **{key: value}).fit(X, y)


@each_estimator
def test_a_second_fit_forgets_the_first(name):
    X, y = sample(name, 60, 3)
    model = make(name, kernel="linear").fit(*sample(name, 50, 5, classes=3, seed=1))
    model.predict(np.ones((1, 5)))
    model.set_params(kernel="rbf").fit(X, y)
    assert not hasattr(model, "coef_")
    assert_array_equal(outputs(model, X), outputs(clone(model).fit(X, y), X))
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X), outputs(model, X))


@each_estimator
def test_weights_are_routed_through_a_pipeline(name):
    X, y = sample(name, 60)
    weight, scaled = np.linspace(0.1, 3.0, 60), StandardScaler().fit_transform(X)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            make(name).set_fit_request(sample_weight=True),
        ).fit(X, y, sample_weight=weight)
        found = outputs(pipeline, X)
    assert_allclose(found, outputs(make(name).fit(scaled, y, sample_weight=weight), scaled))


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_cross_validation_slices_a_precomputed_kernel(name):
    X, y = sample(name, 60)
    found = cross_val_predict(make(name, kernel="precomputed", tol=1e-7), gram(X, X), y)
    assert_allclose(found, cross_val_predict(make(name, gamma=1.0, tol=1e-7), X, y), atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@each_estimator
def test_max_iter_stops_with_a_feasible_model(name, kernel):
    X, y = sample(name, 400)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = make(name, kernel=kernel, gamma=0.3, max_iter=3).fit(X, y)
    assert np.all(model.n_iter_ == 3)
    assert model.fit_status_ == 1
    assert_feasible(*duals(model, X, y))
    assert np.isfinite(outputs(model, X)).all()


@each_estimator
def test_max_time_returns_the_model_so_far(name):
    X, y = sample(name, 60_000, 60)
    model = make(name, C=100.0, max_time=0.1, n_jobs=1)
    clone(model).set_params(max_time=None).fit(X[:3000], y[:3000])  # compiles
    start = time.process_time()
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.fit(X, y)
    assert time.process_time() - start < 2  # a whole fit takes many times as long
    assert outputs(model, X[:50]).std() > 0


@each_estimator
def test_verbose_shows_progress_toward_tol(name, capfd):
    X, y = sample(name, 300)
    make(name).fit(X, y)  # may say that it compiles
    capfd.readouterr()
    make(name).fit(X, y)
    assert capfd.readouterr() == ("", "")
    make(name, verbose=True).fit(X, y)
    assert "tol" in "".join(capfd.readouterr())


def test_probabilities_of_many_small_classes_are_as_sure_as_they_are_right():
    X, y = make_blobs(2400, 8, centers=30, cluster_std=3.0, random_state=0)
    model = make("SVC", probability=True).fit(X[:900], y[:900])
    stated = model.predict_proba(X[900:]).max(axis=1).mean()
    assert stated == pytest.approx(model.score(X[900:], y[900:]), abs=0.05)


def test_a_frame_with_other_columns_is_refused_at_any_size():
    X, y = make_blobs(40, 3, random_state=0)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = make("SVC").fit(frame, y)
    np.testing.assert_array_equal(model.predict(frame[:1]), make("SVC").fit(X, y).predict(X[:1]))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a", "c"]][:1])
    with pytest.raises(ValueError, match="NaN"):
        model.predict(frame[:1] * np.nan)


@pytest.mark.parametrize("gap", [None, np.nan, 1])
def test_text_labels_with_a_gap_name_its_row(gap):
    with pytest.raises(ValueError, match="row 2 has"):
        make("SVC").fit(np.eye(4), np.array(["a", "b", gap, "a"], object))


def _bell(A, B, gamma=0.3):
    return gram(dense(A), dense(B), gamma=gamma)


def _whole_tables_only(A, B):
    assert len(B) == 1100
    return _bell(A, B)


@pytest.mark.parametrize(
    ("function", "container", "narrowed"),
    [
        (_bell, np.asarray, True),
        (_bell, sparse.csr_array, True),
        (lambda A, B: _bell(A, B, 0.3 / B.var()), np.asarray, False),
        (lambda A, B: _bell(A, B) + (np.eye(len(A)) if A is B else 0), np.asarray, False),
        (_whole_tables_only, np.asarray, False),
    ],
)
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_a_kernel_function_gets_fewer_rows_only_if_that_is_safe(
    name, function, container, narrowed
):
    (X, y), seen = sample(name, 1100), []

    def recorded(A, B):
        seen.append(B.shape[0])
        return function(A, B)

    rows, new = container(X), container(X[:50] + 0.1)
    model = make(name, kernel=recorded, tol=1e-6).fit(rows, y)
    expected = make(name, kernel="precomputed", tol=1e-6).fit(function(rows, rows), y)
    assert_allclose(outputs(model, new), outputs(expected, function(new, rows)), atol=1e-4)
    assert seen[-1] == (len(model.support_) if narrowed else 1100)


def test_a_row_on_the_boundary_is_no_outlier():
    X = np.ones((4, 2))
    model = make("OneClassSVM", gamma=1.0).fit(X)
    assert model.decision_function(X[:1]).tolist() == [0.0]
    assert model.predict([[1.0, 1.0], [3.0, 1.0]]).tolist() == [1, -1]
