import pickle

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_optimal, gram
from samples import sample
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from svmith import SVC, PrunedSVC, confusion_degree, prune

LINE, SIDES = np.array([[0.0], [1], [5], [6], [10], [11]]), np.array([1, 1, 1, -1, -1, -1])


def as_svc(model):
    """The fitted attributes under the name by which the oracles know the formulation."""
    plain = SVC()
    vars(plain).update(vars(model))
    return plain


def scrambled(rows=400, classes=3):
    X, y = make_blobs(2 * rows, 6, centers=classes, cluster_std=3.0, random_state=0)
    noisy = y[:rows].copy()
    noisy[::6] = (noisy[::6] + 1) % classes
    return X[:rows], noisy, X[rows:], y[rows:]


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([PrunedSVC(tol=1e-9)])
def test_estimator_protocol(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("options", "w", "b", "kept"),
    [
        ({"C": 10}, -2, 11, 2),
        ({"C": 0.1}, -2 / 9, 11 / 9, 6),
        ({"C": 0.1, "add_back": False}, -0.1, 0.55, 2),
    ],
)
def test_worked_example(options, w, b, kept):
    model = PrunedSVC(kernel="linear", tol=1e-9, **options).fit(LINE, SIDES)
    assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((w, b))
    assert model.keep_.sum() == kept


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize(
    ("rule", "space", "container"),
    [
        ("lens", "input", np.asarray),
        ("slab", "input", sparse.csr_matrix),
        ("lens", "kernel", np.asarray),
    ],
)
def test_default_reaches_the_full_optimum(kernel, rule, space, container):
    X, y = sample("SVC", 240, classes=3, zeros=0.1)
    weight = np.arange(240) % 4 * 0.5
    model = PrunedSVC(kernel=kernel, gamma=0.2, rule=rule, space=space, class_weight={0: 2})
    model.fit(container(X), y, weight)
    assert_optimal(as_svc(model), X, y, weight)
    assert model.keep_[model.support_].all()
    assert not model.keep_[weight == 0].any()


def test_published_form_trains_on_what_prune_keeps():
    X, y, new, _ = scrambled(classes=2)
    model = PrunedSVC(add_back=False, denoise=True, threshold=0.1, tol=1e-6).fit(X, y)
    keep = prune(X, y, epsilon=0.1).keep
    peer = sklearn.svm.SVC(gamma=1 / (6 * X.var()), tol=1e-6).fit(X[keep], y[keep])
    assert_array_equal(model.keep_, keep)
    assert_allclose(model.decision_function(new), peer.decision_function(new), atol=1e-4)


def test_fixed_threshold_gives_the_optimum_without_the_confused_rows():
    X, y, _, _ = scrambled()
    model = PrunedSVC(gamma=0.02, denoise=True, threshold=0.2).fit(X, y)
    assert_array_equal(model.confused_, confusion_degree(X, y) < -0.2)
    assert_optimal(as_svc(model), X, y, 1.0 * ~model.confused_)


@pytest.mark.parametrize("cv", [5, KFold(3)])
def test_denoise_helps_on_scrambled_labels(cv):
    X, y, new, truth = scrambled()
    model = PrunedSVC(C=100, gamma=0.02, denoise=True, cv=cv, probability=True).fit(X, y)
    assert model.threshold_ is not None
    assert model.confused_[::6].mean() > 0.5
    model = pickle.loads(pickle.dumps(model))
    assert model.score(new, truth) > SVC(C=100, gamma=0.02).fit(X, y).score(new, truth) + 0.05


def test_denoise_leaves_clean_data_alone():
    X, y = make_blobs(300, 3, centers=2, cluster_std=2.0, random_state=0)
    model = PrunedSVC(denoise=True).fit(X, y)
    assert model.threshold_ is None
    assert not model.confused_.any()


def test_precomputed_kernel_with_text_labels_and_a_lone_row():
    X, y, new, _ = scrambled(150)
    y = np.array(["a", "b", "c", "lone"])[np.r_[3, y[1:]]]
    options = {"C": 100, "gamma": 0.02, "denoise": True, "space": "kernel", "tol": 1e-6}
    direct = PrunedSVC(**options).fit(X, y)
    model = PrunedSVC(kernel="precomputed", **options).fit(gram(X, X, gamma=0.02), y)
    assert model.confused_.any()
    assert_array_equal(model.confused_, direct.confused_)
    assert_array_equal(model.predict(gram(new, X, gamma=0.02)), direct.predict(new))


@pytest.mark.parametrize(
    "setting", [{"rule": "ball"}, {"space": "outer"}, {"threshold": -1}, {"cv": 1}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        PrunedSVC(denoise=True, **setting).fit(*scrambled(60)[:2])
