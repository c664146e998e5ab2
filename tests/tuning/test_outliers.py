import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import svmith
from svmith import AutoOneClassSVM


def curved(n_rows, seed=0):
    """Rows near a parabola, in columns of unlike units."""
    random = np.random.default_rng(seed)
    x, noise, other = random.normal(size=(3, n_rows))
    return np.column_stack([1000 * x, x**2 + 0.1 * noise, 1e-3 * other])


def orders(n_rows=400):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "amount": random.normal(50, 5, n_rows),
            "weight": np.where(random.random(n_rows) < 0.1, np.nan, random.random(n_rows)),
            "shop": random.choice(list("abcdef"), n_rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n_rows), "D"),
        }
    )


@parametrize_with_checks([AutoOneClassSVM()])
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


def test_scores_are_logarithms_of_the_kernel_sums_however_far_the_row():
    model = AutoOneClassSVM().fit(X := curved(300))
    svm = model.best_estimator_
    assert_allclose(model.plan_.transform(X[svm.support_]), svm.support_vectors_)
    rows = np.vstack([X[:15], [[0, 30, 0], [0, 60, 0]]])
    distances = cdist(model.plan_.transform(rows), svm.support_vectors_, "cityblock")
    expected = logsumexp(-svm.gamma * distances, b=svm.dual_coef_, axis=1)
    assert_allclose(model.score_samples(rows), expected, rtol=1e-9)
    assert (model.predict(X) == np.sign(model.decision_function(X))).all()


def test_rows_off_the_curve_a_tight_clump_and_a_wild_cell_are_all_found():
    X = curved(1000)
    X[:20, :2] = np.random.default_rng(1).uniform([-500, 1.5], [500, 3], (20, 2))
    X[20:40] = [0, -10, 0] + 1e-4 * X[20:40]
    X[40, 1] = 1e9
    model = AutoOneClassSVM().fit(X)
    assert (model.predict(X[20:41]) < 0).all()
    assert model.score_samples(X).argmin() == 40
    ours, forest = (
        roc_auc_score(np.arange(1000) <= 40, -x.score_samples(X))
        for x in (model, IsolationForest(random_state=0).fit(X))
    )
    assert ours > forest + 0.05


def test_a_segment_larger_than_the_contamination_is_usual():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X[:150, 0] += 10
    X[-1, 1] = 10
    model = AutoOneClassSVM().fit(X)
    assert (model.predict(X[:150]) < 0).mean() < 0.35
    assert model.score_samples(X).argmin() == 999


@pytest.mark.parametrize(("n_rows", "share"), [(400, 0.05), (400, 0.3), (4000, 0.01)])
def test_the_chosen_share_is_flagged_of_training_rows_and_about_that_of_new_ones(n_rows, share):
    model = AutoOneClassSVM(contamination=share).fit(X := curved(n_rows))
    assert (model.predict(X) < 0).sum() == round(share * n_rows)
    assert (model.predict(curved(5000, 1)) < 0).mean() == pytest.approx(share, rel=0.4)


def test_the_rarer_a_category_the_more_unusual():
    frame = orders()
    frame.loc[:2, "shop"] = "rare"
    rows = frame.iloc[[200] * 3].assign(shop=["a", "rare", "never seen"])
    common, rare, unseen = AutoOneClassSVM().fit(frame).score_samples(rows)
    assert common > rare > unseen


def test_a_later_date_is_not_unusual():
    model = AutoOneClassSVM().fit(frame := orders())
    # 28 years bring back the weekday and the season.
    rows = frame.iloc[[-1, -1]].assign(day=frame["day"].max() + pd.to_timedelta([0, 10227], "D"))
    assert np.ptp(model.score_samples(rows)) < 0.01


def test_explain_names_the_odd_cell_of_a_training_row():
    frame = orders()
    frame.loc[0, "amount"], frame.loc[1, "weight"], frame.loc[2, "shop"] = 500, 4, "rare"
    values, _, names = svmith.explain(AutoOneClassSVM().fit(frame), frame[:3])
    assert [names[j] for j in values.argmin(axis=1)] == ["amount", "weight", "shop"]


def test_neither_order_nor_storage_nor_merging_of_copies_changes_the_scores():
    X, counts = curved(200), np.arange(200) % 4
    expected = AutoOneClassSVM().fit(X, sample_weight=counts).score_samples(X)
    copies = X.repeat(counts, axis=0)[::-1]
    for rows in (copies, sparse.csr_array(copies)):
        assert_allclose(AutoOneClassSVM().fit(rows).score_samples(X), expected, atol=1e-3)


def test_a_value_that_the_sample_lacks_still_counts():
    X = np.column_stack([curved(20_000), np.zeros(20_000)])
    X[7, -1] = 1
    assert AutoOneClassSVM().fit(X).score_samples(X).argmin() == 7


@pytest.mark.parametrize("share", [0, 0.6, "auto"])
def test_the_contamination_is_checked(share):
    with pytest.raises(ValueError, match="'contamination' parameter"):
        AutoOneClassSVM(contamination=share).fit(curved(20))
