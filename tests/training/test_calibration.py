"""Probabilities estimate true rates, and decisions follow the class weights."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from svmith import SVC, SVCCV, NuSVC, PrunedSVC
from svmith.training.calibration import fit_calibration, pairwise_margins


def blobs(sizes, columns, spread, seed=0):
    """Training rows with classes of these sizes, and new rows in the same proportions."""
    rng = np.random.default_rng(seed)
    centers = spread * rng.normal(size=(len(sizes), columns))
    y = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    truth = rng.choice(y, 1500)
    X, new = (centers[labels] + rng.normal(size=(len(labels), columns)) for labels in (y, truth))
    return X, y, new, truth


WEIGHTED = {"class_weight": "balanced", "probability": True}
FITS = {
    "SVC": lambda X, y: SVC(**WEIGHTED).fit(X, y),
    "squared": lambda X, y: SVC(loss="squared_hinge", **WEIGHTED).fit(X, y),
    "NuSVC": lambda X, y: NuSVC(nu=0.7, **WEIGHTED).fit(X, y),
    "PrunedSVC": lambda X, y: PrunedSVC(**WEIGHTED).fit(X, y),
    "SVCCV": lambda X, y: SVCCV([1], [0.1], cv=2, **WEIGHTED).fit(X, y),
    "Dask": lambda X, y: SVC(**WEIGHTED).fit(da.from_array(X, (200, -1)), y),
}


@pytest.mark.parametrize("sizes", [(540, 60), (480, 80, 40)])
@pytest.mark.parametrize("name", FITS)
def test_class_weights_move_the_decision_and_not_the_probabilities(name, sizes):
    X, y, new, truth = blobs(sizes, 5, 0.6)
    model = FITS[name](X, y)
    chances, predicted = model.predict_proba(new), model.predict(new)
    assert_allclose(chances.mean(axis=0), np.array(sizes) / 600, atol=0.03)
    assert_array_equal(predicted, (chances / sizes).argmax(axis=1))
    assert np.mean(predicted[truth == 1] == 1) > 0.45


def test_sample_weights_count_in_the_rates():
    X, y, new, _ = blobs((300, 300), 3, 0.0)
    model = SVC(probability=True).fit(X, y, sample_weight=np.where(y, 1.0, 4.0))
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("sizes", "spread", "options"),
    [
        ([2] * 50, 1.0, {}),
        ([2] * 50, 1.0, {"C": 10}),
        ([2] * 50, 0.5, {}),
        ([2] * 50, 2.0, {}),
        ([3] * 40, 1.0, {}),
        ([80, 40, 20, 10, 5, 3] + [2] * 12 + [1] * 12, 1.0, {"class_weight": "balanced"}),
    ],
)
def test_many_tiny_classes_are_as_sure_as_they_are_right(sizes, spread, options):
    X, y, new, truth = blobs(sizes, 20, spread)
    chances = SVC(probability=True, **options).fit(X, y).predict_proba(new)
    right = np.mean(chances.argmax(axis=1) == truth)
    assert right > SVC(**options).fit(X, y).score(new, truth) - 0.04
    assert chances.max(axis=1).mean() == pytest.approx(right, abs=0.15)


def test_the_sigmoid_is_a_logistic_regression_on_the_known_values():
    rng = np.random.default_rng(0)
    codes = (rng.random(4000) < 0.2).astype(np.intp)
    values = (codes - 0.7 + rng.normal(size=4000))[:, None]
    weights = rng.uniform(0.5, 2, 4000)
    margins = pairwise_margins(values, codes, 2)
    margins[3000:] = np.nan
    peer = LogisticRegression(alpha=0).fit(values[:3000], codes[:3000], weights[:3000])
    found = fit_calibration(margins, codes, weights)
    assert_allclose(np.ravel(found), [peer.coef_.item(), peer.intercept_.item()], atol=0.02)


def test_margins_are_each_class_against_its_rivals():
    values = np.array([[1.0, 2.0, 3.0]] * 3)  # of the pairs (0, 1), (0, 2) and (1, 2)
    assert pairwise_margins(values, np.arange(3), 3).tolist() == [[1, 2], [-1, 3], [-2, -3]]


def test_a_class_without_held_out_rows_gets_the_others_slope():
    rng = np.random.default_rng(0)
    codes = np.arange(200) % 2
    found = fit_calibration(1 + rng.normal(size=(200, 2)), codes, np.ones(200))
    assert found.slope[0] > 0
    assert_array_equal(found.slope, found.slope[0])
    assert_array_equal(found.offset[1:], 0)
