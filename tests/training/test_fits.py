"""The training functions: their losses, and fits from a start."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose
from oracles import gram
from samples import sample
from sklearn.model_selection import GridSearchCV

from svmith import SVC, SVCCV, SVR, SVRCV
from svmith.kernels import Kernel
from svmith.training.classification import LabeledRows, fit_classifier
from svmith.training.regression import fit_one_class, fit_regressor
from svmith.training.solving import Formulation, SolverOptions

KERNEL, OPTIONS = Kernel("rbf", 0.3), SolverOptions(tol=1e-6)


def fit(kind, formulation, n_rows, start=None):
    X, y = sample(
        "SVR" if kind == "regression" else "SVC", 200, classes=kind if kind in (2, 4) else 2
    )
    X, y, weights = X[:n_rows], y[:n_rows], 1.0 + np.arange(n_rows) % 3
    if kind == "regression":
        return fit_regressor(X, y, weights, KERNEL, formulation, OPTIONS, start=start)
    if kind == "one_class":
        return fit_one_class(X, weights, KERNEL, formulation.nu, OPTIONS, start=start)
    data = LabeledRows(X, y, np.arange(kind), weights, np.ones(kind))
    return fit_classifier(data, KERNEL, formulation, OPTIONS, start=start)


@pytest.mark.parametrize(
    ("kind", "formulation"),
    [
        (2, Formulation(C=3)),
        (4, Formulation(C=3)),
        (4, Formulation(C=3, squared=True)),
        (4, Formulation(nu=0.3)),
        ("regression", Formulation(C=3)),
        ("regression", Formulation(nu=0.3)),
        ("one_class", Formulation(nu=0.3)),
    ],
)
def test_a_start_saves_steps_and_changes_no_answer(kind, formulation):
    new = sample("SVC", 50, seed=1)[0]
    cold = fit(kind, formulation, 150)
    again = fit(kind, formulation, 150, start=cold)
    assert again.report.n_iter.sum() <= cold.report.n_iter.sum() / 4
    other = formulation._replace(C=10, nu=formulation.nu and 0.2)
    for start in (cold, fit(kind, other, 100), fit(kind, other, 200)):
        warm = fit(kind, formulation, 150, start=start)
        found, expected = (model.expansion.values(new, accuracy=0) for model in (warm, cold))
        assert_allclose(found, expected, atol=1e-4)


def test_the_squared_hinge_is_a_hard_margin_on_a_kernel_with_a_ridge():
    X, y = sample("SVC", 120, classes=3)
    new, weights = sample("SVC", 50, seed=1)[0], 1.0 + np.arange(120) % 2
    options = {"tol": 1e-6, "decision_function_shape": "ovo"}
    ours = SVC(C=2, gamma=1.0, loss="squared_hinge", **options).fit(X, y, weights)
    ridged = gram(X, X) + np.diag(1 / (2 * 2 * weights))
    peer = sklearn.svm.SVC(C=1e9, kernel="precomputed", **options).fit(ridged, y)
    assert_allclose(ours.decision_function(new), peer.decision_function(gram(new, X)), atol=1e-4)


def test_the_squared_error_is_a_hard_tube_on_a_kernel_with_a_ridge():
    (X, y), new = sample("SVR", 120), sample("SVR", 50, seed=1)[0]
    ours = SVR(C=2, gamma=1.0, loss="squared_epsilon_insensitive", tol=1e-6).fit(X, y)
    ridged = gram(X, X) + np.eye(120) / (2 * 2)
    peer = sklearn.svm.SVR(C=1e9, kernel="precomputed", tol=1e-6).fit(ridged, y)
    assert_allclose(ours.predict(new), peer.predict(gram(new, X)), atol=1e-4)


@pytest.mark.parametrize(
    ("search", "loss"), [(SVCCV, "squared_hinge"), (SVRCV, "squared_epsilon_insensitive")]
)
def test_a_search_uses_the_squared_loss(search, loss):
    X, y = sample("SVC" if search is SVCCV else "SVR", 120)
    scoring = "roc_auc" if search is SVCCV else "r2"
    ours = search([0.1, 10], [0.05, 1], loss=loss, tol=1e-6, scoring=scoring, cv=3).fit(X, y)
    grid = {"C": [0.1, 10], "gamma": [0.05, 1]}
    peer = GridSearchCV(ours.best_estimator_, grid, scoring=scoring, cv=3).fit(X, y)
    assert ours.best_estimator_.loss == loss
    scores = [search.cv_results_["mean_test_score"] for search in (ours, peer)]
    assert_allclose(*scores, atol=1e-5)
