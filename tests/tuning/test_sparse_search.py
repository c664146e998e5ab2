import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import gram
from samples import sample
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.utils.estimator_checks import check_estimator

from svmith import SparseSVC, SparseSVCCV


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    check_estimator(SparseSVCCV(gammas=[0.1, 1], Ds=[4, 16], cv=2))


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_one_path_scores_as_separate_fits_do(scoring):
    X, y = sample("SVC", 90, classes=3)
    y, groups, options = np.array(list("abc"))[y], np.arange(90) // 9, {"cv": GroupKFold(3)}
    ours = SparseSVCCV(gammas=[0.1, 1], Ds=[1, 4, 32], scoring=scoring, **options)
    ours.fit(X, y, groups=groups)
    grid = [{name: [value] for name, value in p.items()} for p in ours.cv_results_["params"]]
    theirs = GridSearchCV(SparseSVC(), grid, scoring=scoring, **options).fit(X, y, groups=groups)
    for key in ("mean_test_score", "std_test_score", "split2_test_score"):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-6)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    alone = SparseSVC(**ours.best_params_).fit(X, y)
    assert_array_equal(ours.alpha_, alone.alpha_)
    assert_array_equal(ours.predict_proba(X), ours.best_estimator_.predict_proba(X))


def test_max_centers_tunes_gamma_for_the_small_model():
    X, y = make_moons(90, noise=0.15, random_state=0)
    model = SparseSVCCV(max_centers=6, gammas=[1e-4, 2], cv=2).fit(X, y)
    assert model.best_params_ == {"gamma": 2, "D": None}
    assert len(model.centers_) == 6


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_max_centers_with_a_kernel_that_has_no_gamma(kernel):
    X, y = sample("SVC")
    X = X @ X.T if kernel == "precomputed" else X
    search = SparseSVCCV(kernel=kernel, max_centers=4, cv=2).fit(X, y)
    assert len(search.cv_results_["params"]) == 1
    assert_array_equal(search.alpha_, SparseSVC(kernel=kernel, max_centers=4).fit(X, y).alpha_)


def test_a_precomputed_kernel_scores_as_its_rows_do():
    X, y = sample("SVC")
    given = SparseSVCCV(kernel="precomputed", Ds=[1, 8]).fit(gram(X, X, gamma=0.5), y)
    plain = SparseSVCCV(gammas=[0.5], Ds=[1, 8]).fit(X, y)
    assert_allclose(given.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])


def test_out_of_time_keeps_the_first_gamma():
    with pytest.warns(ConvergenceWarning, match="20 of 21 gammas untried"):
        model = SparseSVCCV(max_time=1e-9).fit(*sample("SVC"))
    assert model.best_params_["gamma"] == 0.125


@pytest.mark.parametrize("options", [{"gammas": []}, {"Ds": [0, 1]}, {"gammas": ["scale"]}])
def test_bad_grids_are_named(options):
    with pytest.raises(ValueError, match=f"'{next(iter(options))}' parameter"):
        SparseSVCCV(**options).fit(*sample("SVC"))
