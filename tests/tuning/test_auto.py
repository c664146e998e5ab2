import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics, svm
from sklearn.datasets import make_blobs, make_circles, make_friedman1, make_moons
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import svmith
from svmith import AutoSVC, AutoSVR
from svmith.tuning.auto import job

QUICK = {"kernel": "rbf", "scale": "standard", "check": False}


def noise(rows, columns=10, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, columns)), random.permutation(rows) % 2


@parametrize_with_checks([kind(C=4.0, gamma=0.1, **QUICK) for kind in (AutoSVC, AutoSVR)])
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


def test_a_messy_frame_is_learned_saved_and_matched_by_name(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "customer id": np.arange(300),
            "color": random.choice(["red", "green", "blue"], 300),
            "size": random.normal(size=300) * 1e4,
            "day": pd.date_range("2020-01-01", periods=300).astype(str),
            "constant": 1,
        }
    )
    y = np.where((frame.color == "red") ^ (frame["size"] > 0), "yes", "no").astype(object)
    frame.loc[:9, "size"], y[10], y[11], y[12:14] = np.nan, None, "single", "double"
    shares = []
    model = AutoSVC().fit(frame[:240], y[:240], progress=lambda share, _: shares.append(share))
    assert model.score(frame[240:], y[240:]) > 0.85
    assert model.classes_.tolist() == ["double", "no", "single", "yes"]
    assert model.n_rows_ == 239
    assert "1 row without a target" in model.notes_[0]
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)
    assert any("customer id" in item["message"] for item in model.findings_)
    new = frame[240:].assign(color="violet")[["day", "size", "color"]]
    svmith.save(model, tmp_path / "model.svmith")
    probabilities = svmith.load(tmp_path / "model.svmith").predict_proba(new)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(new))


def test_the_model_is_the_exact_svm_of_its_parameters():
    X, y = make_moons(200, noise=0.3, random_state=0)
    model = AutoSVC(**QUICK).fit(X, y)
    rows, best = model.plan_.transform(X), model.best_params_
    oracle = svm.SVC(C=best["C"], gamma=best["gamma"]).fit(rows, y)
    assert_allclose(
        model.best_estimator_.decision_function(rows), oracle.decision_function(rows), atol=0.02
    )
    assert_allclose(rows[model.best_estimator_.support_], model.best_estimator_.support_vectors_)


def test_the_search_widens_far_from_its_start():
    X = np.random.default_rng(0).random((900, 2))
    y = (X * 6).astype(int).sum(axis=1) % 2
    assert AutoSVC(**QUICK).fit(X[:700], y[:700]).score(X[700:], y[700:]) > 0.8


@pytest.mark.parametrize("copies", [1, 4])
def test_the_score_of_noise_stays_at_chance(copies):
    scores = []
    for seed in range(5):
        X, y = noise(80, seed=seed)
        scores.append(AutoSVC(**QUICK).fit(X.repeat(copies, axis=0), y.repeat(copies)).cv_score_)
    assert np.mean(scores) < 0.56


def test_a_held_out_label_cannot_reach_its_own_prediction():
    X, y = make_moons(120, noise=0.4, random_state=0)
    cv = [(np.arange(90), np.arange(90, 120))]
    first = AutoSVC(cv=cv, **QUICK).fit(X, y).held_out_
    second = AutoSVC(cv=cv, **QUICK).fit(X, np.r_[y[:90], 1 - y[90:]]).held_out_
    assert_allclose(first["probabilities"], second["probabilities"], atol=0.01)


@pytest.mark.parametrize("copies_of_columns", [1, 4])
def test_repeats_of_coarse_columns_are_not_copies(copies_of_columns):
    X = np.random.default_rng(0).integers(2, size=(200, 2))
    model = AutoSVC(**QUICK).fit(np.tile(X, copies_of_columns), X[:, 0] ^ X[:, 1])
    assert model.cv_score_ == pytest.approx(1)


def test_copies_do_not_make_columns_look_coarse():
    X, y = noise(100, 9)
    assert AutoSVC(**QUICK).fit((X > 0).repeat(4, axis=0), y.repeat(4)).cv_score_ < 0.65


def test_the_order_of_coarse_rows_changes_nothing():
    X, y = noise(200, 3)
    X, y = X > 0, y | (X[:, 0] > 0)
    first, second = (AutoSVC(**QUICK).fit(X[::step], y[::step]) for step in (1, -1))
    assert first.trials_ == second.trials_


def test_groups_keep_subjects_out_of_their_own_score():
    centers, labels = noise(40)
    groups = np.arange(240) % 40
    X, y = centers[groups] + 0.01 * noise(240, seed=1)[0], labels[groups]
    assert AutoSVC(independent=True, **QUICK).fit(X, y).cv_score_ > 0.95
    model = AutoSVC(**QUICK).fit(X, y, groups=groups.astype(str))
    assert model.cv_score_ < 0.7
    assert model.cv_error_ > 0.04


def test_a_large_table_of_few_groups_is_scored_on_several():
    X, y = make_moons(1500, noise=0.3, random_state=0)
    groups = np.arange(1500) % 5
    model = AutoSVC(C=1.0, gamma=1.0, **QUICK).fit(X, y, groups=groups)
    assert len(set(groups[model.held_out_["rows"]])) == 5
    assert 0 < model.cv_error_ < 0.03


def test_the_baseline_does_not_know_the_future():
    X, y = noise(90, 2)[0], np.arange(90.0)
    times = pd.Categorical(pd.Timestamp("2020") + pd.to_timedelta(y // 2, "D"))
    cv = TimeSeriesSplit(2, test_size=25)  # the second fold parts two rows of one day
    model = AutoSVR(cv=cv, C=1.0, gamma=1.0, **QUICK).fit(X, y, times=times)
    guesses = np.repeat([y[:40].mean(), y[:64].mean()], 25)
    assert model.baseline_score_ == pytest.approx(metrics.r2_score(y[40:], guesses))


@pytest.mark.parametrize("name", ["groups", "times"])
def test_two_groups_or_times_still_get_a_search_and_a_score(name):
    X, y = make_moons(200, noise=0.15, random_state=0)
    model = AutoSVC(**QUICK).fit(X, y, **{name: np.arange(200) % 2})
    assert model.cv_score_ > 0.92
    assert len(model.trials_) > 5


@pytest.mark.parametrize("rows", [300, 2000])
def test_times_never_train_on_the_future(rows):
    steps = np.random.default_rng(0).permutation(rows)
    X, y = steps[:, None] / rows, np.sin(steps * 60 / rows)
    days = (pd.Timestamp("2020-01-01") + pd.to_timedelta(steps, "D")).strftime("%d/%m/%Y")
    fixed = {"C": 4.0, "gamma": 100.0, "epsilon": 0.05, **QUICK}
    assert AutoSVR(**fixed).fit(X, y).cv_score_ > 0.9
    model = AutoSVR(**fixed).fit(X, y, times=days)
    assert model.cv_score_ < 0.6
    assert steps[model.held_out_["rows"]].min() >= 0.4 * rows


def test_order_storage_threads_and_weights_as_copies_change_nothing():
    X, y = make_moons(150, noise=0.3, random_state=0)
    counts = np.random.default_rng(0).integers(3, size=150)
    rows = np.random.default_rng(1).permutation(np.arange(150).repeat(counts))
    expected = AutoSVC(**QUICK).fit(X, y, counts)
    for X_fit in X[rows], sparse.csr_array(X[rows]):
        model = AutoSVC(n_jobs=1, **QUICK).fit(X_fit, y[rows])
        assert (model.best_params_, model.cv_score_) == (expected.best_params_, expected.cv_score_)
        assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("scoring", ["f1", "roc_auc", "neg_log_loss", "balanced_accuracy"])
def test_the_score_is_that_of_the_held_out_predictions(scoring):
    X, y = make_blobs([130, 30], cluster_std=2.0, random_state=0)
    model = AutoSVC(scoring=scoring, gamma=0.5, cv=KFold(3, shuffle=True, random_state=0), **QUICK)
    held = model.fit(X, y).held_out_
    expected = {
        "f1": metrics.f1_score(y, held["predicted"]),
        "roc_auc": metrics.roc_auc_score(y, held["probabilities"][:, 1]),
        "neg_log_loss": -metrics.log_loss(y, held["probabilities"]),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, held["predicted"]),
    }
    assert model.cv_score_ == pytest.approx(expected[scoring])
    assert model.cv_score_ > model.baseline_score_


def test_probabilities_are_near_the_true_ones():
    X, _ = noise(2500, 2)
    truth = 1 / (1 + np.exp(1 - 2 * X[:, 0]))
    y = np.random.default_rng(1).random(2500) < truth
    model = AutoSVC(**QUICK).fit(X, y)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.09
    n_held = len(model.held_out_["rows"])
    variance = 0.8 * 0.2 * (1 / n_held + 1 / 2000)  # of the held-out and of the training rows
    assert model.cv_error_ == pytest.approx(np.sqrt(variance), rel=0.35)


def test_many_classes_are_as_often_right_as_stated():
    X, y = make_blobs(2500, 6, centers=20, cluster_std=3.0, random_state=0)
    model = AutoSVC(gamma=0.1, **QUICK).fit(X[:500], y[:500])
    stated = model.predict_proba(X[500:]).max(axis=1).mean()
    assert stated == pytest.approx(model.score(X[500:], y[500:]), abs=0.04)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_null_solution_is_repaired_without_a_price_in_accuracy(kernel):
    random = np.random.default_rng(0)
    y = np.arange(600) < 60
    X = random.uniform(size=(600, 2)) * np.where(y, 0.5, 1)[:, None] ** [1, 0]
    model = AutoSVC(**QUICK | {"kernel": kernel}).fit(X, y)
    assert metrics.roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.7
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.1, abs=0.02)
    assert model.score(X, y) > 0.89
    assert any("AUC" in note and "threshold" in note for note in model.notes_)
    balanced = AutoSVC(scoring="balanced_accuracy", **QUICK | {"kernel": kernel}).fit(X, y)
    assert metrics.balanced_accuracy_score(y, balanced.predict(X)) > 0.65


def test_denoising_is_tried_only_where_labels_look_noisy():
    X, y = make_blobs(400, centers=[[0, 0], [7, 0]], random_state=0)
    flipped = y ^ (np.random.default_rng(0).random(400) < 0.15)
    for labels, expected in (y, False), (flipped, True):
        model = AutoSVC(kernel="rbf", scale="standard", gamma=1.0).fit(X, labels)
        assert any(trial["denoise"] for trial in model.trials_) == expected
        assert model.score(X, y) > 0.97


@pytest.mark.parametrize(("unit", "offset"), [(1e-7, 0), (1e6, 1e10)])
def test_regression_is_free_of_the_targets_units(unit, offset):
    X, y = make_friedman1(300, 5, noise=0.5, random_state=0)
    y = y * unit + offset
    model = AutoSVR(**QUICK).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.93
    assert model.cv_score_ > 0.9 > 0.01 > abs(model.baseline_score_)


def test_one_wild_target_does_not_ruin_a_regression():
    X, y = make_friedman1(400, 5, noise=0.5, random_state=0)
    y[0] = 999_999
    assert AutoSVR(**QUICK).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.5


def test_a_setting_with_an_undefined_score_never_wins():
    X = np.random.default_rng(0).uniform(-1, 1, (120, 1))
    y = X[:, 0].clip(0) + 0.01  # some settings predict below 0, where the deviance is undefined
    model = AutoSVR(scoring="neg_mean_poisson_deviance", scale="standard", check=False).fit(X, y)
    assert any(np.isnan(trial["score"]) for trial in model.trials_)
    assert model.score(X, y) > 0.9


def test_a_loss_of_zero_is_a_score():
    model = AutoSVR(scoring="neg_mean_absolute_error", **QUICK).fit(noise(40)[0], np.ones(40))
    assert model.cv_score_ == pytest.approx(0)


def test_text_is_no_regression_target():
    with pytest.raises(ValueError, match="'low'"):
        AutoSVR().fit([[0], [1]], ["low", "high"])


@pytest.mark.parametrize("kind", [AutoSVC, AutoSVR])
def test_max_centers_holds_and_its_cost_is_stated(kind):
    X, y = make_circles(1600, noise=0.15, factor=0.4, random_state=0)
    model = kind(max_centers=8, gamma=1.0, **QUICK).fit(X, y)
    assert model.n_centers_ <= 8 < model.exact_["centers"]
    assert model.cv_score_ > model.exact_["score"] - 0.08
    assert model.best_estimator_.shape_fit_[0] == 1600
    assert any("support vectors" in note for note in model.notes_)


@pytest.mark.parametrize("share", [0.9, 3.0])
def test_the_model_that_max_centers_leaves_is_the_kind_that_was_scored(share):
    X, y = make_moons(150, noise=0.4, random_state=0)
    fixed = {"C": 1.0, "gamma": 1.0, **QUICK}
    exact = AutoSVC(**fixed).fit(X, y)
    model = AutoSVC(max_centers=int(share * exact.n_centers_), **fixed).fit(X, y)
    assert (model.exact_ or {"score": model.cv_score_})["score"] == exact.cv_score_
    assert ("costs nothing" if share > 1 else "a difference of") in model.notes_[-1]


def test_a_fit_past_the_budget_turns_to_a_small_model(monkeypatch):
    monkeypatch.setattr(job, "_NOMINAL_SECONDS", 1e-3)
    monkeypatch.setattr(job, "_LEAST_SMALL_SECONDS", -1.0)
    X, y = make_friedman1(5200, 5, noise=0.2, random_state=0)
    model = AutoSVR(C=4.0, gamma=0.1, epsilon=0.1, **QUICK).fit(X, y)
    assert model.cv_score_ > model.exact_["score"] > 0.8
    assert model.best_estimator_.shape_fit_[0] == 5200
    assert any("too long" in note for note in model.notes_)


@pytest.mark.parametrize("rows", [40, 3000])
def test_no_time_at_all_still_leaves_a_model(rows):
    X, y = make_blobs(rows, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    model = AutoSVC(max_time=1e-6).fit(X, y)
    assert model.score(X, y) > 0.9
    assert any("cut short" in note for note in model.notes_)


def test_a_table_that_cannot_fit_in_memory_is_refused_before_it_is_encoded():
    X = np.broadcast_to(np.arange(100_000.0)[:, None], (100_000, 2_000_000))
    with pytest.raises(MemoryError, match=r"100,000 rows of 2,000,000 columns.*SparseSVC"):
        AutoSVC().fit(X, np.arange(100_000) % 2)


def test_a_fold_too_small_to_search_takes_the_first_guess():
    model = AutoSVC().fit([[0.0], [0.2], [1.0]], ["a", "a", "b"])
    assert model.predict([[0.1]]).tolist() == ["a"]
    assert np.isfinite(model.cv_score_)


def test_two_rows_give_a_model_and_no_score():
    model = AutoSVC().fit([[0.0], [1.0]], ["a", "b"])
    assert model.predict([[0.1], [0.9]]).tolist() == ["a", "b"]
    assert np.isnan(model.cv_score_)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"scoring": "acuracy"}, {}, "'acuracy' is unknown.*accuracy"),
        ({"scoring": "f1"}, {}, "'f1' cannot be used for 3 classes"),
        ({"scale": "log"}, {}, "'scale' parameter"),
        ({"cv": 1}, {}, "at least 2 folds"),
        ({}, {"groups": np.zeros(30)}, "one group"),
        ({"cv": [(np.r_[:20], np.r_[20:30])]}, {"groups": np.arange(30) % 3}, "same group"),
        ({"cv": KFold(3)}, {"times": np.arange(30)}, "later than those it tests"),
        ({}, {"groups": [1, 2]}, "X has 30 rows"),
        ({}, {"times": ["early", "late"] * 15}, "numbers or dates"),
        ({}, {"times": np.r_[np.nan, :29]}, "row 1 is missing"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        AutoSVC(**options).fit(*make_blobs(30, random_state=0), **arguments)


def test_a_gamma_for_the_linear_kernel_is_refused():
    with pytest.raises(ValueError, match="no gamma"):
        AutoSVC(kernel="linear", gamma=1.0).fit(np.eye(10), np.arange(10) % 2)
