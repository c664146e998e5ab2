import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import f1_score, make_scorer
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.utils.estimator_checks import check_estimator

from svmith import SVC, SVCCV, SVRCV

CS, GAMMAS, TOL = [10.0, 1.5, 100.0], [0.3, 0.02], 1e-6


def classes(k, rows=150):
    return make_classification(rows, 6, n_informative=4, n_classes=k, flip_y=0.1, random_state=k)


def assert_same_search(ours, peer, X, y, options=(), atol=1e-4, **fit):
    options = dict(options)
    search = {key: options.pop(key) for key in ("cv", "scoring") if key in options}
    ours = ours(CS, GAMMAS, tol=TOL, **search, **options).fit(X, y, **fit)
    peer = GridSearchCV(peer(tol=TOL, **options), {"C": CS, "gamma": GAMMAS}, **search)
    peer.fit(X, y, **fit)
    assert ours.cv_results_.keys() == peer.cv_results_.keys()
    assert ours.cv_results_["params"] == peer.cv_results_["params"]
    for key in [key for key in peer.cv_results_ if key.endswith("score") and "rank" not in key]:
        assert_allclose(ours.cv_results_[key], peer.cv_results_[key], atol=atol, rtol=atol)
    assert ours.best_score_ == pytest.approx(peer.best_score_, abs=atol, rel=atol)
    assert ours.best_params_["C"] == ours.best_estimator_.C


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "balanced_accuracy", "class_weight": "balanced"},
        {"scoring": make_scorer(f1_score, average="macro"), "class_weight": {0: 3}},
        {"cv": ShuffleSplit(3, test_size=0.3, random_state=0), "kernel": "linear"},
        {"cv": TimeSeriesSplit(3), "kernel": "poly", "coef0": 1.0, "degree": 2},
    ],
)
def test_class_scores_equal_grid_search(k, options):
    assert_same_search(SVCCV, sklearn.svm.SVC, *classes(k), options)


def test_scorers_get_decision_values_or_the_real_model():
    X, y = classes(2)
    assert_same_search(SVCCV, sklearn.svm.SVC, X, y, {"scoring": "roc_auc"})
    options = {"scoring": lambda model, X, y: float(model.intercept_[0])}
    assert_same_search(SVCCV, sklearn.svm.SVC, X, y, options, atol=1e-3)


def test_groups_weights_sparse_rows_and_text_labels():
    X, y = classes(3)
    fit = {"groups": np.arange(150) // 7, "sample_weight": 1.0 + np.arange(150) % 3}
    X, y = sparse.csr_matrix(X * (abs(X) > 1)), np.array(["c", "a", "b"])[y]
    assert_same_search(SVCCV, sklearn.svm.SVC, X, y, {"cv": GroupKFold(3)}, **fit)


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_that_a_fold_lacks_is_never_predicted():
    X, y = classes(3)
    y[y > 0] += 1
    y[0] = 1
    assert_same_search(SVCCV, sklearn.svm.SVC, X, y)


@pytest.mark.parametrize(
    "scoring",
    [None, "neg_mean_absolute_error", "neg_root_mean_squared_error", "explained_variance"],
)
def test_regression_scores_equal_grid_search(scoring):
    X, y = make_friedman1(120, 5, noise=1.0, random_state=0)
    options, weights = {"scoring": scoring, "epsilon": 0.5}, 1.0 + np.arange(120) % 2
    assert_same_search(SVRCV, sklearn.svm.SVR, X, y, options, 1e-3, sample_weight=weights)


@pytest.mark.parametrize("cache_size", [200, 1])
@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_wide_rows_give_the_same_scores_with_shared_distances(name, cache_size):
    X, y = make_classification(330, 120, n_informative=8, n_classes=3, random_state=0)
    ours, options = SVCCV if name == "SVC" else SVRCV, {"cache_size": cache_size, "cv": 3}
    assert_same_search(ours, getattr(sklearn.svm, name), X / 6, y, options)


@pytest.mark.parametrize("scoring", ["accuracy", "f1_macro"])
def test_a_path_that_comes_to_rest_scores_every_later_value(scoring):
    (X, y), grid = classes(3, 90), {"C": [0.1, 10.0, 1e3, 1e4, 1e5], "gamma": [1.0, 0.05]}
    ours = SVCCV(*grid.values(), scoring=scoring, tol=TOL).fit(X, y)
    peer = GridSearchCV(sklearn.svm.SVC(tol=TOL), grid, scoring=scoring).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], peer.cv_results_["mean_test_score"])


def test_a_class_without_weight_counts_as_errors():
    X, y = classes(4)
    search = SVCCV([3.0], [0.3], cv=3, class_weight={0: 0}, tol=TOL).fit(X, y)
    model = SVC(C=3.0, gamma=0.3, class_weight={0: 0}, tol=TOL)
    assert search.best_score_ == pytest.approx(cross_val_score(model, X, y, cv=3).mean())
    assert search.classes_.tolist() == [1, 2, 3]


def test_scores_do_not_depend_on_threads_or_cache():
    X, y = make_classification(700, 60, n_informative=9, n_classes=3, random_state=0)
    options = {}, {"n_jobs": 1, "cache_size": 0.01}
    first, second = (SVCCV([1, 30], [0.003, 0.01], **o).fit(X, y).cv_results_ for o in options)
    assert_array_equal(first["mean_test_score"], second["mean_test_score"])


@pytest.mark.parametrize("grid", [{"Cs": []}, {"Cs": [0, 1]}, {"gammas": ["scale"]}])
def test_a_bad_grid_is_refused(grid):
    with pytest.raises(ValueError, match="must be a list of numbers above 0"):
        SVCCV(**grid).fit(*classes(2))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("search", [SVCCV, SVRCV])
def test_estimator_checks(search):
    reason = "equal only up to tol"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    estimator = search([1.0, 10.0], [0.1, 1.0], cv=2)
    check_estimator(estimator, expected_failed_checks=dict.fromkeys(names, reason))


@pytest.mark.parametrize("scoring", [None, "roc_auc", lambda model, X, y: model.intercept_[0]])
@pytest.mark.parametrize("kernel", ["precomputed", laplacian_kernel])
def test_a_kernel_matrix_or_function_is_searched(kernel, scoring):
    X, y = classes(2)
    X = laplacian_kernel(X) if kernel == "precomputed" else X
    options = {"kernel": kernel, "scoring": scoring}
    assert_same_search(SVCCV, sklearn.svm.SVC, X, y, options, atol=1e-3)


def test_a_search_on_a_kernel_matrix_can_be_nested():
    X, y = make_friedman1(90, random_state=0)
    on_matrix = cross_val_score(SVRCV(CS, kernel="precomputed"), laplacian_kernel(X), y, cv=2)
    on_rows = cross_val_score(SVRCV(CS, [0.1], kernel="laplacian"), X, y, cv=2)
    assert_allclose(on_matrix, on_rows, atol=1e-3)


@pytest.mark.parametrize("kernel", ["laplacian", "matern", "tanimoto", "sigmoid"])
def test_every_built_in_kernel_is_searched(kernel):
    assert_same_search(
        SVCCV, SVC, *classes(2), {"kernel": kernel}, atol=0.03 if kernel == "sigmoid" else 1e-4
    )


def test_a_score_of_decision_values_fits_no_further_model(monkeypatch):
    search = SVCCV(CS, GAMMAS, scoring="roc_auc", refit=False)
    monkeypatch.setattr(SVC, "fit", lambda *_: pytest.fail("a model was fitted"))
    assert search.fit(*classes(2)).best_score_ > 0.5
