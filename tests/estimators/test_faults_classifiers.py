"""NuSVC's refinement, the repair that a null SVC suggests, and labels from probabilities."""

import ast
import re

import numpy as np
import pytest
from samples import sample
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from svmith import SVC, NuSVC
from svmith.estimators.base import NullSolutionWarning


@pytest.mark.parametrize("tol", [2.0, 50.0])
def test_nu_svc_ends_with_a_loose_tol(tol):
    X, y = sample("NuSVC", 100)
    assert NuSVC(tol=tol, nu=0.3).fit(X, y).score(X, y) > 0.7


@pytest.mark.parametrize(("weight", "unit"), [(1e-12, 1), (1, 1e-6), (1e-4, 1e-4)])
def test_nu_svc_ignores_the_units_of_weights_and_columns(weight, unit):
    X, y = sample("NuSVC", 200)
    model = NuSVC(kernel="linear").fit(X * unit, y, np.full(len(y), weight))
    expected = NuSVC(kernel="linear").fit(X, y).decision_function(X)
    assert model.fit_status_ == 0
    np.testing.assert_allclose(model.decision_function(X * unit), expected, atol=0.01)


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "poly"])
@pytest.mark.parametrize("unit", [0.01, 100])
def test_the_suggested_class_weight_repairs_a_null_model(unit, kernel, probability):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(135, 2)) * unit, np.repeat(["a", "b"], [120, 15])
    model, weight = SVC(kernel=kernel, C=0.1, probability=probability), rng.uniform(0.5, 2, 135)
    with pytest.warns(NullSolutionWarning, match="w = 0") as caught:
        model.fit(X, y, weight)
    assert np.ptp(model.decision_function(X)) == 0
    assert set(model.predict(X)) == {"a"}
    repair = ast.literal_eval(re.search(r"\{.*\}", str(caught[0].message))[0])
    assert set(model.set_params(class_weight=repair).fit(X, y, weight).predict(X)) == {"a", "b"}


def test_probabilities_keep_the_accuracy_of_balanced_classes_at_a_small_c():
    X, y = load_wine(return_X_y=True)
    X, model = scale(X), SVC(C=0.01, class_weight="balanced", probability=True)
    assert model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93


@pytest.mark.parametrize("sizes", [(1, 50), (50, 2), (30, 1, 30), (2, 30, 30)])
def test_probabilities_keep_a_class_of_one_or_two_rows(sizes):
    rng, classes = np.random.default_rng(0), np.arange(len(sizes))
    centers, y, truth = 2 * rng.normal(size=(3, 10)), classes.repeat(sizes), classes.repeat(50)
    X, new = (centers[labels] + rng.normal(size=(len(labels), 10)) for labels in (y, truth))
    plain, calibrated = (
        SVC(C=10, probability=p).fit(X, y).score(new, truth) for p in (False, True)
    )
    assert calibrated > plain - 0.04
