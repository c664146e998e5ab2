import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import norm

import svmith
from svmith import AutoSVR

QUICK = {"kernel": "rbf", "scale": "standard", "C": 4.0, "gamma": 0.1, "check": False}


def noisy(n_rows, seed):
    """The mean follows one column, and the size of the noise another."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n_rows, 3))
    spread = 0.3 * np.exp(1.2 * X[:, 1])
    return X, 2 * X[:, 0] + spread * random.normal(size=n_rows), spread


def covered(ends, y):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


@pytest.fixture(scope="module")
def model():
    return AutoSVR(**QUICK).fit(*noisy(1500, 0)[:2])


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.97])
def test_intervals_are_near_those_of_the_true_distribution(model, coverage):
    X, y, spread = noisy(6000, 1)
    ends = model.predict_interval(X, coverage)
    error = 3 * math.sqrt(coverage * (1 - coverage) / 1000)
    assert covered(ends, y).mean() == pytest.approx(coverage, abs=error)
    assert_allclose(ends.mean(axis=1), model.predict(X), atol=1e-12)
    widths, true_widths = np.diff(ends)[:, 0], 2 * norm.ppf(0.5 + coverage / 2) * spread
    assert widths.mean() == pytest.approx(true_widths.mean(), rel=0.15)
    assert np.corrcoef(widths, true_widths)[0, 1] > 0.9


def test_a_constant_scale_gives_the_textbook_split_conformal_interval():
    X, y, _ = noisy(120, 0)
    K = X @ X.T  # offers the scale no columns, and a target of noise no trend
    y = np.random.default_rng(1).normal(size=len(y))
    model = AutoSVR(kernel="precomputed", C=1e-4, check=False).fit(K, y)
    errors = np.sort(abs(model.held_out_["actual"] - model.held_out_["predicted"]))
    rank = math.ceil(0.8 * (len(errors) + 1))
    reach = np.diff(model.predict_interval(K, 0.8)).mean() / 2
    assert errors[rank - 3] <= reach <= errors[rank + 1]


def test_groups_widen_the_intervals_to_suit_new_groups():
    def clinics(n_groups, seed):
        random = np.random.default_rng(seed)
        groups = np.arange(n_groups).repeat(8)
        X = random.normal(size=(n_groups, 5))[groups] + random.normal(0, 0.01, (len(groups), 5))
        return X, random.normal(size=n_groups)[groups] + random.normal(0, 0.1, len(X)), groups

    X, y, groups = clinics(100, 0)
    X_new, y_new, _ = clinics(500, 1)
    options = QUICK | {"gamma": 1.0}
    apart = AutoSVR(**options).fit(X, y, groups=groups)
    mixed = AutoSVR(**options, independent=True).fit(X, y)
    assert 0.84 < covered(apart.predict_interval(X_new), y_new).mean() < 0.97
    assert covered(mixed.predict_interval(X_new), y_new).mean() < 0.5
    with pytest.raises(ValueError, match="too few for a coverage"):  # 800 rows, but 100 groups
        apart.predict_interval(X_new, 0.995)


def test_times_give_the_errors_of_forecasts():
    random = np.random.default_rng(0)
    times = np.arange(1200)
    # Each stretch of 20 rows has an effect of its own, which its neighbors in X give away.
    stretches = times // 20
    X = random.normal(size=(60, 6))[stretches] + random.normal(0, 0.01, (1200, 6))
    y = random.normal(size=60)[stretches] + random.normal(0, 0.1, 1200)
    model = AutoSVR(**QUICK | {"gamma": 1.0}).fit(X, y, times=times)
    later = random.normal(size=(2000, 6)), random.normal(size=2000)
    assert covered(model.predict_interval(later[0], 0.8), later[1]).mean() > 0.7


def test_weights_decide_whose_errors_count():
    X, y, _ = noisy(1000, 0)
    is_wild = np.arange(1000) % 2 == 0
    y = y + is_wild * np.random.default_rng(1).normal(0, 10, 1000)
    model = AutoSVR(epsilon=0.1, **QUICK).fit(X, y, np.where(is_wild, 0.001, 1.0))
    X, y, _ = noisy(3000, 2)
    assert covered(model.predict_interval(X), y).mean() == pytest.approx(0.9, abs=0.04)


def test_a_positive_target_has_no_negative_ends():
    X, y, _ = noisy(400, 0)
    model = AutoSVR(target_transform="log", **QUICK).fit(sparse.csr_array(X), np.exp(2 * y))
    ends = model.predict_interval(X, 0.99)
    assert ends.min() == 0
    assert np.corrcoef(np.diff(ends)[:, 0], model.predict(X))[0, 1] > 0.5


def test_intervals_survive_saving_and_far_rows(model, tmp_path):
    X = np.array([[0.0, 0, 0], [0, 1, 0], [0, 1e9, 0]])
    svmith.save(model, tmp_path / "model")
    ends = svmith.load(tmp_path / "model").predict_interval(X)
    assert ends.tolist() == model.predict_interval(X).tolist()
    assert np.diff(ends)[2] < 2 * np.diff(ends)[1]


def test_a_file_with_intervals_of_other_columns_is_refused(tmp_path):
    model = AutoSVR(**QUICK).fit(*noisy(50, 0)[:2])
    model.intervals_ = model.intervals_._replace(columns=np.array([0, 1, 7]))
    svmith.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="a column of the intervals is out of range"):
        svmith.load(tmp_path / "model")


@pytest.mark.parametrize("coverage", [0, 1, 90, np.nan, "0.9"])
def test_a_coverage_must_be_a_share(model, coverage):
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(np.zeros((1, 3)), coverage)


def test_without_held_out_rows_there_are_no_intervals():
    model = AutoSVR(**QUICK).fit([[0.0], [1.0]], [0.0, 1.0])
    with pytest.raises(ValueError, match="has no prediction intervals"):
        model.predict_interval([[0.5]])
