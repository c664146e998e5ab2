"""What ruins a plain SVM on real tables must not ruin the default model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import laplacian_kernel

import svmith
from svmith import AutoSVC, AutoSVR
from svmith.tuning.auto import job
from svmith.tuning.auto.target import tame_range


def normal(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def ring(X):
    return X[:, 0] ** 2 + X[:, 1] ** 2 > 1.4


def days(offsets):
    return pd.Timestamp("2022-01-03") + pd.to_timedelta(offsets, "D")


def test_far_cells_and_codes_cost_no_accuracy():
    X = normal(900, 3)
    dirty = X[:400] * [3, 0.5, 100]
    dirty[3, 0] = 1e9
    dirty[::30, 1] = -9999
    model = AutoSVC().fit(dirty, ring(X[:400]))
    assert model.score(X[400:] * [3, 0.5, 100], ring(X[400:])) > 0.92


def test_useless_columns_get_no_weight_and_no_importance():
    X = pd.DataFrame(normal(1500, 25)).add_prefix("m").assign(constant=1)
    y = X.m7 * X.m21 > 0
    model = AutoSVC().fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.9
    assert set(np.argsort(model.column_weights_)[-2:]) == {7, 21}
    assert model.feature_importances_[[7, 21]].sum() > 0.9
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.column_weights_[-1] == model.feature_importances_[-1] == 0


def test_importances_are_the_shares_of_a_linear_functions_variance():
    X = normal(600, 3) * [1, 100, 0.01]
    model = AutoSVR(kernel="linear").fit(X, X @ [3, 0.04, 0] + 0.1 * normal(600, 1, 1)[:, 0])
    assert_allclose(model.feature_importances_, [9 / 25, 16 / 25, 0], atol=0.07)


def test_a_wide_table_is_screened_inside_the_folds():
    X, y = normal(600, 1500), np.arange(600) % 2
    assert np.mean([AutoSVC().fit(x, y[:100]).cv_score_ for x in np.split(X[:300], 3)]) < 0.58
    X[:, :8] += y[:, None]
    assert AutoSVC().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.8


def test_fine_structure_is_found():
    X = np.random.default_rng(0).random((1200, 2))
    y = np.sin(20 * X[:, 0]) * np.sin(20 * X[:, 1])
    assert AutoSVR().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.8


@pytest.mark.parametrize(("wild", "offset"), [(999, 0), (-999, 0), (9999, 10), (14, 0)])
def test_wild_targets_are_shrugged_off(wild, offset):
    X = np.random.default_rng(0).uniform(-2, 2, (1000, 2))
    y = offset + np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + 0.1 * normal(1000, 1)[:, 0]
    y[:8] = wild
    assert AutoSVR().fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.9


def test_far_targets_that_the_columns_explain_are_kept():
    X = np.c_[normal(600, 1), np.arange(600) % 30 == 0]
    y = X[:, 0] - 500 * X[:, 1]
    model = AutoSVR().fit(X[:400], y[:400])
    assert not model.best_params_["denoise"]
    assert model.score(X[400:], y[400:]) > 0.95


def test_a_long_tail_is_not_wild():
    for seed in range(20):
        y = np.exp(2 * normal(300, 1, seed)[:, 0])
        assert tame_range(y) == (y.min(), y.max())


@pytest.mark.parametrize("floor", [0.0, 1.0])
def test_a_long_tailed_target_keeps_its_sum_and_its_sign(floor, tmp_path):
    X = normal(4800, 3)
    y = (np.exp(X[:, 0] + 0.5 * X[:, 1] + 0.6 * X[:, 2]) - floor).clip(0)
    model = AutoSVR().fit(X[:800, :2], y[:800])
    predicted = model.predict(X[800:, :2])
    assert predicted.min() >= 0
    assert predicted.sum() == pytest.approx(y[800:].sum(), rel=0.12)
    svmith.save(model, tmp_path / "model")
    assert_array_equal(svmith.load(tmp_path / "model").predict(X[800:, :2]), predicted)
    again = AutoSVR(**model.best_params_).fit(X[:800, :2], y[:800])
    assert_allclose(again.predict(X[800:, :2]), predicted, rtol=0.1, atol=0.1)


def test_a_date_that_says_nothing_does_not_spoil_later_rows():
    X = normal(800, 2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(day=days(np.arange(800) // 4))
    model = AutoSVC().fit(frame[:400], ring(X[:400]))
    assert model.score(frame[400:], ring(X[400:])) > 0.92
    assert model.relatives_ is None


@pytest.mark.parametrize("kernel", ["auto", "rbf", "linear"])
def test_a_trend_ends_with_its_last_date(kernel):
    frame = pd.DataFrame({"day": days(np.arange(0, 420, 7))})
    model = AutoSVR(kernel=kernel).fit(frame, np.arange(60.0))
    assert model.predict(pd.DataFrame({"day": days([420, 7000])})) == pytest.approx(59, abs=5)


def test_the_weekday_serves_when_the_date_orders_the_folds():
    dates = days(np.arange(400))
    y = np.array([50, 48, 52, 55, 70, 90, 30])[dates.dayofweek] + 3 * normal(400, 1)[:, 0]
    frame = pd.DataFrame({"day": dates})
    assert AutoSVR().fit(frame[:350], y[:350], times=dates[:350]).score(frame[350:], y[350:]) > 0.9


@pytest.mark.parametrize("kind", [AutoSVC, AutoSVR])
def test_a_kernel_function_and_its_matrix_give_one_model(kind):
    X = normal(300, 2)
    y, weights = ring(X) * 1, np.arange(200) % 9 > 0
    by_function = kind(kernel=laplacian_kernel).fit(X[:200], y[:200], weights)
    by_matrix = kind(kernel="precomputed").fit(laplacian_kernel(X[:200]), y[:200], weights)
    predicted = by_matrix.predict(laplacian_kernel(X[200:], X[:200]))
    assert np.mean(abs(predicted - y[200:]) < 0.5) > 0.88
    assert_allclose(by_function.predict(X[200:]), predicted, atol=0.01)
    assert weights[by_matrix.best_estimator_.support_].all()


def test_threads_and_the_order_of_rows_do_not_change_a_learned_model():
    X = normal(500, 4)
    first = AutoSVC().fit(X, ring(X))
    second = AutoSVC(n_jobs=1).fit(X[::-1], ring(X)[::-1])
    assert first.best_params_["scale"] == "learned"
    assert (first.best_params_, first.cv_score_) == (second.best_params_, second.cv_score_)


@pytest.mark.parametrize(("paired", "kind"), [(200, svmith.SVC), (45, svmith.SparseSVC)])
def test_many_classes_get_a_model_and_an_honest_score(monkeypatch, paired, kind):
    monkeypatch.setattr(job, "_PAIRED_CLASSES", paired)
    y = np.arange(1500) % 50
    X = 1.5 * normal(50, 8, 1)[y] + normal(1500, 8)
    model = AutoSVC().fit(X[:500], y[:500])
    assert type(model.best_estimator_) is kind
    assert model.score(X[500:], y[500:]) == pytest.approx(model.cv_score_, abs=0.08)
    assert model.cv_score_ > 0.5
