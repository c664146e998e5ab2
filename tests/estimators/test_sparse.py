import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import dense, gram
from samples import KERNELS, outputs, sample
from scipy import optimize, sparse, special
from sklearn import svm
from sklearn.datasets import load_digits, make_friedman1, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from svmith import SVC, SparseSVC, SparseSVR
from svmith.data.blocks import RowBlocks
from svmith.kernels import Kernel
from svmith.training.reduced_set.fit import fit_reduced_regressor

MODELS = {
    "small": lambda **options: SparseSVC(max_centers=10, **options),
    "published": lambda **options: SparseSVC(D=8, **options),
    "refit": lambda **options: SparseSVC(D=8, refit=True, **options),
    "regression": lambda **options: SparseSVR(max_centers=10, **options),
}


def rows_for(kind, *args, **options):
    return sample("SVR" if kind == "regression" else "SVC", *args, classes=3, **options)


@pytest.mark.parametrize("model", [SparseSVC(), SparseSVC(D=8), SparseSVR()], ids=repr)
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(model):
    check_estimator(model)


@pytest.mark.parametrize("kind", ["small", "regression"])
def test_weights_minimize_the_stated_objective(kind):
    X, y = rows_for(kind, 200)
    weights = np.random.default_rng(0).uniform(0.5, 2, 200)
    options = {"epsilon": 0.2} if kind == "regression" else {}
    model = MODELS[kind](C=2, gamma=0.2, **options).fit(X, y, weights)
    K, penalty = gram(X, model.centers_, gamma=0.2), gram(model.centers_, model.centers_, gamma=0.2)

    def objective(flat):
        coef = flat.reshape(len(penalty) + 1, -1)
        scores = K @ coef[1:] + coef[0]
        excess = abs(scores - y[:, None]) - 0.2 if options else 1 - (2 * np.eye(3)[y] - 1) * scores
        return np.vdot(coef[1:], penalty @ coef[1:]) / 2 + 2 * (weights @ excess.clip(0) ** 2).sum()

    fitted = np.append(model.intercept_, model.alpha_)
    assert model.objective_ == pytest.approx(objective(fitted), rel=1e-4)
    assert objective(fitted) < optimize.minimize(objective, fitted).fun * 1.001
    expected = K @ model.alpha_ + model.intercept_
    assert_allclose(outputs(model, X), expected, atol=1e-8)


def test_a_tenth_of_the_support_vectors_is_nearly_as_accurate():
    X, y = load_digits(return_X_y=True)
    exact = svm.SVC(C=10).fit(X[::2], y[::2])
    small = SparseSVC(max_centers=len(exact.support_) // 10).fit(X[::2], y[::2])
    assert len(small.centers_) == len(exact.support_) // 10
    assert small.score(X[1::2], y[1::2]) > exact.score(X[1::2], y[1::2]) - 0.015


@pytest.mark.parametrize("kernel", ["laplacian", "matern"])
def test_other_kernels_of_a_distance_move_and_search_as_rbf_does(kernel):
    X = np.random.default_rng(0).uniform(0, 4, (3000, 2))
    board = X.astype(int).sum(axis=1) % 2
    X[:, 1] += 200  # which makes "scale" far too small
    train, test = slice(1500), slice(1500, None)
    chosen, wide = (
        SparseSVC(kernel=kernel, max_centers=24, gamma=g).fit(X[train], board[train])
        for g in (None, "scale")
    )
    exact = SVC(kernel=kernel, gamma=chosen.gamma_, C=10).fit(X[train], board[train])
    assert chosen.gamma_ > 5 * wide.gamma_
    assert np.abs(chosen.centers_ - X[chosen.support_]).mean() > 0.01
    assert chosen.score(X[test], board[test]) > exact.score(X[test], board[test]) - 0.02
    assert chosen.score(X[test], board[test]) > wide.score(X[test], board[test]) + 0.1


def test_the_plain_functions_give_the_estimators_models():
    X, y = sample("SVR", 200)
    rows = RowBlocks(X, 50 * y + 7, np.ones(200), 0)
    fit = fit_reduced_regressor(rows, Kernel("matern", 0.5), 6)
    estimator = SparseSVR(max_centers=6, kernel="matern", gamma=0.5).fit(X, rows.targets)
    assert_allclose(fit.model.predict(X, 1e-6), estimator.predict(X))
    assert fit.objective == pytest.approx(estimator.objective_)


def test_gamma_is_chosen_unless_it_is_given():
    X = np.random.default_rng(0).uniform(0, 6, (3000, 2))
    board = X.astype(int).sum(axis=1) % 2
    chosen, given = (
        SparseSVC(max_centers=40, gamma=g).fit(X[:2000], board[:2000]) for g in (None, "scale")
    )
    assert given.gamma_ == pytest.approx(1 / (2 * X[:2000].var()))
    assert chosen.gamma_ > 5 * given.gamma_
    assert chosen.score(X[2000:], board[2000:]) > 0.9 > given.score(X[2000:], board[2000:])


@pytest.mark.parametrize("kind", ["small", "regression"])
def test_the_chosen_gamma_repeats_the_fit(kind):
    X, y = rows_for(kind, 700)
    chosen = MODELS[kind]().fit(X, y)
    assert_array_equal(MODELS[kind](gamma=chosen.gamma_).fit(X, y).alpha_, chosen.alpha_)


def test_a_row_costs_one_byte():
    X, y = make_moons(900_000, noise=0.3, random_state=0)
    model, peaks = SparseSVC(max_centers=2, C=1, gamma="scale", n_jobs=1).fit(X[:200], y[:200]), []
    for count in (150_000, 900_000):
        tracemalloc.start()
        model.fit(X[:count], y[:count])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 2 * 750_000


def test_a_class_without_weight_is_left_out():
    X, y = sample("SVC", 150, classes=3)
    weighted = SparseSVC(max_centers=5, gamma=0.2, class_weight={1: 0}).fit(X, y)
    assert_array_equal(
        weighted.alpha_, SparseSVC(max_centers=5, gamma=0.2).fit(X[y != 1], y[y != 1]).alpha_
    )


def test_regression_beats_random_centers():
    X, y = make_friedman1(2000, 6, noise=0.5, random_state=0)
    rival = make_pipeline(Nystroem(gamma=1, n_components=20, random_state=0), Ridge(1e-3))
    ours = SparseSVR(max_centers=20, gamma=1).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
    assert 1 - ours < (1 - rival.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])) / 3


@pytest.mark.parametrize("kind", ["small", "published", "refit"])
def test_probabilities_are_calibrated_and_agree_with_predict(kind):
    X, y = make_moons(3000, noise=0.35, random_state=0)
    model = MODELS[kind](gamma=1).fit(X[:1500], y[:1500])
    shares, labels = model.predict_proba(X[1500:]), model.predict(X[1500:])
    assert_array_equal(shares.argmax(axis=1), labels)
    assert shares.max(axis=1).mean() == pytest.approx((labels == y[1500:]).mean(), abs=0.03)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(("columns", "zeros"), [(4, 0.3), (200, 0.95)])
def test_order_container_copies_and_threads_do_not_matter(kind, columns, zeros):
    X, y = rows_for(kind, 150, columns, zeros=zeros)
    rng = np.random.default_rng(0)
    counts = rng.integers(3, size=150)
    copies = rng.permutation(np.repeat(np.arange(150), counts))
    weighted = MODELS[kind](n_jobs=1).fit(X, y, counts)
    copied = MODELS[kind]().fit(sparse.csr_matrix(X[copies]), y[copies])
    assert sparse.isspmatrix_csr(copied.centers_)
    assert_allclose(outputs(weighted, X), outputs(copied, sparse.csr_array(X)), atol=1e-9)


def test_rows_beyond_the_sample_count_and_threads_do_not_matter():
    X, y = make_moons(40_000, noise=0.3, random_state=0)
    one, two = (SparseSVC(max_centers=6, C=1, gamma=1, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.alpha_, two.alpha_)
    hinge = (1 - (2 * y - 1) * one.decision_function(X)).clip(0)
    norm = one.alpha_ @ gram(one.centers_, one.centers_) @ one.alpha_
    assert one.objective_ == pytest.approx(norm / 2 + hinge @ hinge, rel=1e-4)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_learns(kind, kernel):
    X, y = rows_for(kind, 200)
    X -= X.mean(axis=0)
    model = MODELS[kind](kernel=kernel, gamma=0.1, coef0=0.5).fit(X, y)
    assert model.score(X, y) > (0.2 if kind == "regression" else 0.8)


@pytest.mark.parametrize("kind", MODELS)
def test_precomputed_and_callable_kernels(kind):
    X, y = rows_for(kind, 120)
    given = MODELS[kind](kernel="precomputed").fit(gram(X, X, gamma=0.2), y)
    called = MODELS[kind](kernel=lambda A, B: gram(A, B, gamma=0.2)).fit(X, y)
    assert_allclose(outputs(called, X[:9]), outputs(given, gram(X[:9], X, gamma=0.2)), atol=1e-9)
    assert called.score(X, y) > 0.7


def test_unmoved_centers_are_the_rows_of_support():
    X, y = sample("SVC", 200)
    model = SparseSVC(max_centers=7, kernel="poly").fit(X, y)
    assert_array_equal(dense(model.centers_), X[model.support_])


@pytest.mark.parametrize("kind", ["small", "published", "refit"])
@pytest.mark.parametrize("rates", [(0.93, 0.07), (0.7, 0.25, 0.05)])
def test_class_weights_shift_decisions_but_probabilities_stay_true(kind, rates):
    rng = np.random.default_rng(0)
    y = rng.choice(len(rates), 6000, p=rates)
    X = rng.normal(size=(6000, 3)) + np.eye(3)[y]
    truth = special.softmax(X[3000:, : len(rates)] + np.log(rates), axis=1)
    rarest = []
    for class_weight in (None, "balanced"):
        model = MODELS[kind](gamma=0.1, class_weight=class_weight).fit(X[:3000], y[:3000])
        shares, labels = model.predict_proba(X[3000:]), model.predict(X[3000:])
        assert_allclose(shares.mean(axis=0), rates, atol=0.04)
        assert np.abs(shares - truth).mean() < 0.04
        assert_array_equal((shares * model.class_weight_).argmax(axis=1), labels)
        rarest.append((labels == len(rates) - 1).mean())
    assert rarest[1] > rarest[0] + 0.1


@pytest.mark.parametrize(("shift", "scale"), [(1e7, 1.0), (0.0, 1e-40), (0.0, 1e40)])
def test_units_do_not_matter(shift, scale):
    X, y = sample("SVR", 300)
    X, y = X * scale + shift, y * scale + shift
    assert SparseSVR(max_centers=10).fit(X, y, np.full(300, scale)).score(X, y) > 0.9


def test_constant_rows_or_targets():
    assert_allclose(SparseSVR().fit(sample("SVR")[0], np.full(80, 3.0)).predict([[0] * 4]), 3)
    assert SparseSVC().fit(np.ones((9, 2)), [0, 1, 1] * 3).predict([[1, 1]]) == 1


@pytest.mark.parametrize("kind", ["small", "regression"])
def test_out_of_time_gives_a_model_and_says_so(kind):
    X, y = rows_for(kind, 300)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = MODELS[kind](max_time=1e-9).fit(X, y)
    assert model.fit_status_ == 1
    assert np.ptp(outputs(model, X), axis=0).all()


@pytest.mark.parametrize(
    "options",
    [{"max_centers": 0}, {"max_centers": 2.5}, {"D": 0}, {"multi_class": "ovr"}, {"C": -1}],
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=f"'{next(iter(options))}' parameter of SparseSVC"):
        SparseSVC(**options).fit(*sample("SVC"))


def test_the_callers_targets_and_weights_stay_as_they_were():
    X, y = sample("SVR")
    weights, before = np.full(len(y), 2.0), y.copy()
    SparseSVR(max_centers=3).fit(X, y, weights)
    SparseSVC(max_centers=3, class_weight={True: 5}).fit(X, y > y.mean(), weights)
    assert_array_equal(y, before)
    assert (weights == 2).all()
