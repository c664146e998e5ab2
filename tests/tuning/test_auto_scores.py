"""Probabilities are rates, decisions follow the score, and the stated score holds on new rows."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

import svmith
from svmith import AutoSVC, AutoSVR


def rare_event(rows, labels=(0, 1), offset=3.0):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 3))
    happens = random.random(rows) < 1 / (1 + np.exp(offset - 1.5 * X[:, 0]))
    return X, np.where(happens, labels[1], labels[0])


@pytest.mark.parametrize(
    "options", [{}, {"scoring": "f1"}, {"class_weight": "balanced"}, {"C": 1.0, "kernel": "rbf"}]
)
def test_probabilities_are_true_rates_and_rank_well(options):
    X, y = rare_event(6000)
    chances = AutoSVC(**options).fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
    assert chances.mean() == pytest.approx(y[1000:].mean(), rel=0.25)
    peer = LogisticRegression().fit(X[:1000], y[:1000]).decision_function(X[1000:])
    margin = 0.08 if "C" in options else 0.02
    assert metrics.roc_auc_score(y[1000:], chances) > metrics.roc_auc_score(y[1000:], peer) - margin


@pytest.mark.parametrize("labels", [("ok", "fraud"), ("fine", "late")])
def test_f1_is_that_of_the_rarer_class_at_a_tuned_threshold(labels):
    X, y = rare_event(6000, labels)
    model = AutoSVC(scoring="f1").fit(X[:1000], y[:1000])
    predicted = model.predict(X[1000:])
    chances = model.predict_proba(X[1000:])[:, model.classes_.tolist().index(labels[1])]
    assert model.positive_ == labels[1]
    assert 0.05 < model.threshold_ < 0.4
    assert_array_equal(predicted == labels[1], chances >= model.threshold_)
    score = metrics.f1_score(y[1000:], predicted, pos_label=labels[1])
    assert score == pytest.approx(model.cv_score_, abs=2.5 * model.cv_error_)
    assert score > metrics.f1_score(y[1000:] == labels[1], chances > 0.5) + 0.05


@pytest.mark.parametrize(
    ("labels", "asked", "expected"),
    [((1, 0), None, 1), (("Yes", "No"), None, "Yes"), ((True, False), None, True), ((1, 2), 2, 2)],
)
def test_the_positive_class(labels, asked, expected):
    model = AutoSVC(positive=asked, kernel="linear").fit(*rare_event(100, labels, 1.5))
    assert model.positive_ == expected


def test_a_threshold_is_kept_changed_and_saved(tmp_path):
    X, y = rare_event(300)
    model = AutoSVC(threshold=0.1).fit(X, y)
    chances = model.predict_proba(X)[:, 1]
    assert_array_equal(model.predict(X), chances >= 0.1)
    svmith.save(model.set_threshold(0.3), tmp_path / "model")
    loaded = svmith.load(tmp_path / "model")
    assert loaded.threshold_ == 0.3
    assert_array_equal(loaded.predict(X), chances >= 0.3)


@pytest.mark.parametrize(
    ("options", "classes", "message"),
    [
        ({"positive": "maybe"}, 2, "'maybe' is not one of the labels"),
        ({"threshold": 0.3}, 3, "applies to two classes"),
        ({"threshold": 1.0}, 2, "between 0 and 1"),
    ],
)
def test_a_wrong_decision_rule_is_named(options, classes, message):
    with pytest.raises(ValueError, match=message):
        AutoSVC(**options).fit(rare_event(30)[0], np.arange(30) % classes)


def subjects(random):
    who = np.arange(100).repeat(4)
    X = random.normal(size=(100, 6))[who] + 0.3 * random.normal(size=(400, 6))
    return pd.DataFrame(X).add_prefix("m").assign(patient_id=who), random.permutation(100)[who] % 2


def unnamed_subjects(random):
    X, y = subjects(random)
    return X.assign(shop=X.pop("patient_id").map("S{}".format)), y


def series(random):
    X = pd.DataFrame(random.normal(size=(600, 4)).cumsum(axis=0)).add_prefix("m")
    X["stamp"] = pd.date_range("2024-03-01", periods=600, freq="min")
    return X, (random.permutation(30) % 2).repeat(20)


def near_copies(random):
    X, y = random.normal(size=(200, 6)), random.permutation(200) % 2
    return np.r_[X, X + 1e-3 * random.normal(size=X.shape)], np.r_[y, y]


def copies(random):
    X, y = random.integers(2, size=(80, 10)), random.permutation(80) % 2
    return X.repeat(6, axis=0), y.repeat(6)


@pytest.mark.parametrize(
    ("make", "kind", "column"),
    [
        (subjects, "group", "patient_id"),
        (unnamed_subjects, "group", "shop"),
        (series, "time", "stamp"),
        (near_copies, "near copies", None),
        (copies, "copies", None),
    ],
)
def test_relatives_do_not_flatter_the_score_of_random_labels(make, kind, column):
    X, y = make(np.random.default_rng(0))
    model = AutoSVC().fit(X, y)
    assert model.cv_score_ < 0.66
    assert (model.relatives_["kind"], model.relatives_["column"]) == (kind, column)
    assert model.relatives_["score"] > model.cv_score_ + 0.12
    assert any("independent=True" in note for note in model.notes_)
    assert AutoSVC(independent=True).fit(X, y).cv_score_ > model.cv_score_ + 0.12


def test_a_repeated_id_that_does_not_matter_changes_nothing():
    X, y = rare_event(400, offset=0)
    frame = pd.DataFrame(X).add_prefix("m").assign(patient_id=np.arange(400) // 4)
    assert AutoSVC().fit(frame, y).relatives_ is None


def test_a_date_that_predicts_within_its_range_stays_an_input():
    offsets = np.random.default_rng(0).uniform(0, 300, 400)
    frame = pd.DataFrame({"day": pd.Timestamp("2022") + pd.to_timedelta(offsets, "D")})
    y = np.sin(offsets / 20)
    model = AutoSVR().fit(frame[:300], y[:300])
    assert model.relatives_["score"] > 0.95 > model.cv_score_
    assert model.score(frame[300:], y[300:]) > 0.95


@pytest.mark.parametrize("options", [{}, {"cv": KFold(3, shuffle=True, random_state=0)}])
def test_a_table_of_counts_equals_its_rows(options):
    random = np.random.default_rng(0)
    cells = np.array(list(product(range(3), range(3), range(2))), float)
    picks, shares = random.integers(18, size=900), random.choice([0.1, 0.9], 18)
    y = random.random(900) < shares[picks]
    long = AutoSVC(**options).fit(cells[picks], y)
    assert long.cv_score_ == pytest.approx(0.9, abs=0.03)
    if not options:
        pairs, counts = np.unique(np.c_[picks, y], axis=0, return_counts=True)
        short = AutoSVC().fit(cells[pairs[:, 0]], pairs[:, 1] == 1, counts)
        assert short.cv_score_ == long.cv_score_
        assert_array_equal(short.predict(cells), shares > 0.5)


@pytest.mark.parametrize("by_weight", [False, True])
def test_oversampling_a_coarse_table_does_not_flatter_the_score(by_weight):
    random = np.random.default_rng(2)
    X = pd.DataFrame({name: random.choice(list("abcde"), 400) for name in "pqr"})
    y = random.random(400) < 0.08
    counts = np.where(y, 11, 1)
    rows = np.arange(400).repeat(counts)
    arguments = (X, y, counts) if by_weight else (X.iloc[rows], y[rows])
    assert AutoSVC(scoring="roc_auc").fit(*arguments).cv_score_ < 0.7


def test_random_labels_are_not_stated_below_chance():
    scores = []
    for random in map(np.random.default_rng, range(40)):
        X, y = random.normal(size=(40, 3)), random.permutation(40) % 2
        scores.append(AutoSVC(kernel="linear", scale="none", C=1.0).fit(X, y).cv_score_)
    assert np.mean(scores) == pytest.approx(0.5, abs=0.035)


def test_the_order_of_grouped_rows_plays_no_part():
    X, y = rare_event(150, offset=0)
    groups = np.array([f"g{row // 5}" for row in range(150)])
    order = np.random.default_rng(1).permutation(150)
    first = AutoSVC().fit(X, y, groups=groups)
    assert AutoSVC().fit(X[order], y[order], groups=groups[order]).cv_score_ == first.cv_score_


def test_the_baseline_of_f1_always_predicts_the_positive_class():
    X, y = np.random.default_rng(0).normal(size=(300, 4)), np.arange(300) % 5 == 0
    model = AutoSVC(scoring="f1").fit(X, y)
    assert model.baseline_score_ == pytest.approx(metrics.f1_score(y, np.ones(300, bool)))
    assert any("does not clearly beat" in note for note in model.notes_)


def test_notes_name_the_true_cause():
    X, y = rare_event(400)
    assert "trade accuracy for recall" in AutoSVC(class_weight="balanced").fit(X, y).notes_[0]
    lone = np.where(np.arange(400) == 7, "odd", "usual")
    assert any("nothing about 'odd'" in note for note in AutoSVC().fit(X, lone).notes_)
    skewed = np.exp(2 * X[:, 0] + np.random.default_rng(1).normal(size=400))
    notes = AutoSVR(kernel="linear").fit(X, skewed).notes_
    assert any("never negative" in note for note in notes)


def test_coarse_rows_in_groups_are_scored():
    random = np.random.default_rng(0)
    X = random.integers(2, size=(200, 2))
    assert AutoSVC().fit(X, X[:, 0] ^ X[:, 1], groups=np.arange(200) % 20).cv_score_ > 0.999


def test_large_weights_of_independent_rows_do_not_leak():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 5)), random.permutation(200) % 2
    assert AutoSVC(independent=True).fit(X, y, np.full(200, 1500)).cv_score_ < 0.62
